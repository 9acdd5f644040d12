//! The SQLite backend of farlock: every kind of lock for the processes of one host, from a file.

mod session;

use std::path::PathBuf;

use farlock_core::backend::{Backend, Capabilities, Connection, Context, async_trait};
use farlock_core::{ErrorKind, Result, StoreUrl};
use farlock_sql::{Notes, Server, Table};
use percent_encoding::percent_decode_str;
use session::Session;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePool};

/// The statements that create farlock's table. A client runs them if the table is missing.
pub const SCHEMA: &str = include_str!("../schema.sql");

/// One client's route to an SQLite file.
pub struct Sqlite {
    options: SqliteConnectOptions,
    notes: Notes,
}

impl Sqlite {
    /// From `sqlite:PATH` or `sqlite://PATH`. The file is created on first use, but not its folder.
    pub fn from_url(mut url: StoreUrl) -> Result<Self> {
        let bad = |cause: &str| ErrorKind::Misconfigured.because(cause);
        let address = url.address();
        let path = percent_decode_str(address.strip_prefix("//").unwrap_or(address)).decode_utf8();
        let path = match &*path.map_err(|_| bad("the path's %-escapes are not UTF-8"))? {
            "" => return Err(bad("the URL names no file, as in sqlite:/var/lib/app/locks.db")),
            ":memory:" => return Err(session::not_a_file()),
            // A shell leaves a tilde alone in the middle of a word.
            path => match (path.strip_prefix("~/"), std::env::home_dir()) {
                (Some(in_home), Some(home)) => home.join(in_home),
                _ => PathBuf::from(path),
            },
        };
        let create = match url.take("mode").as_deref() {
            None | Some("rwc") => true,
            Some("rw") => false,
            Some(_) => return Err(bad("option mode must be rwc, or rw for a file that exists")),
        };
        url.finish()?;
        Ok(Self::from_options(SqliteConnectOptions::new().filename(path).create_if_missing(create)))
    }

    /// From sqlx's options, which must name a file.
    pub fn from_options(mut options: SqliteConnectOptions) -> Self {
        // Connections are opened later too, when the process may have changed its folder.
        let path = options.get_filename();
        if !path.to_string_lossy().starts_with("file:")
            && path.as_os_str() != ":memory:"
            && let Ok(path) = std::path::absolute(path)
        {
            options = options.filename(path);
        }
        Self { options, notes: Notes::default() }
    }

    /// From the options that `pool` has now. The client opens connections of its own, so a pool
    /// that is exhausted or closed loses no lock.
    pub fn from_pool(pool: &SqlitePool) -> Self {
        Self::from_options((*pool.connect_options()).clone())
    }
}

#[async_trait]
impl Backend for Sqlite {
    fn capabilities(&self) -> Capabilities {
        // The file has one writer at a time.
        Capabilities { lanes: 1, flushes: true, claims_expire: true, ..Capabilities::default() }
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        let session = Session::open(self.options.clone()).await?;
        let server = Server {
            identity: Vec::new(),
            is_fit: "TRUE".to_owned(),
            was_replica: false,
            forgetful_uptime: None,
        };
        Ok(Box::new(Table::open(session, server, context, self.notes.clone()).await?))
    }
}

/// sqlx's own would show an encryption key.
impl std::fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sqlite").field("file", &self.options.get_filename()).finish_non_exhaustive()
    }
}
