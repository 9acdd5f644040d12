//! The MySQL and MariaDB backend of farlock: every kind of lock from one unique-key table.
//!
//! It needs MySQL 8 or MariaDB 10.6, or later, with a single writer.

mod errors;
mod session;
mod settings;
mod url;

use std::fmt;

use farlock_core::backend::{Backend, Capabilities, Connection, Context, Credentials, async_trait};
use farlock_core::{Result, StoreUrl};
use farlock_sql::{Notes, Table};
use session::Session;
use sqlx::mysql::{MySqlConnectOptions, MySqlPool};

/// The statement that creates farlock's table. A client runs it if the table is missing.
pub const SCHEMA: &str = include_str!("../schema.sql");

/// One client's route to a MySQL or MariaDB database.
pub struct Mysql {
    options: MySqlConnectOptions,
    credentials: Option<Credentials>,
    notes: Notes,
}

impl Mysql {
    /// From `mysql://USER:PASSWORD@HOST:PORT/DATABASE`, or the same with `mariadb://`.
    pub fn from_url(url: StoreUrl) -> Result<Self> {
        url::options(url).map(Self::from_options)
    }

    /// From sqlx's options, which must name a database.
    pub fn from_options(options: MySqlConnectOptions) -> Self {
        Self { options, credentials: None, notes: Notes::default() }
    }

    /// From the options that `pool` has now. The client opens connections of its own, so a pool
    /// that is exhausted or closed loses no lock.
    pub fn from_pool(pool: &MySqlPool) -> Self {
        Self::from_options((*pool.connect_options()).clone())
    }

    /// Asks `provider` for the login of each new connection.
    #[must_use]
    pub fn with_credentials(self, provider: Credentials) -> Self {
        Self { credentials: Some(provider), ..self }
    }
}

#[async_trait]
impl Backend for Mysql {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            lanes: 3,
            flushes: true,
            can_forget: true,
            claims_expire: true,
            ..Capabilities::default()
        }
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        // Setting the mode drops the driver's cached TLS set-up, so rotated certificates are read.
        let mut options = self.options.clone().ssl_mode(self.options.get_ssl_mode());
        if let Some(credentials) = &self.credentials {
            let login = credentials.fetch().await?;
            options = options.password(&login.password);
            if let Some(user) = &login.user {
                options = options.username(user);
            }
        }
        let (session, server) = Session::open(options).await?;
        Ok(Box::new(Table::open(session, server, context, self.notes.clone()).await?))
    }
}

/// sqlx's own would show the password.
impl fmt::Debug for Mysql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mysql")
            .field("host", &self.options.get_host())
            .field("port", &self.options.get_port())
            .field("database", &self.options.get_database())
            .finish_non_exhaustive()
    }
}
