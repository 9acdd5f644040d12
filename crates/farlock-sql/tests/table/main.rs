//! The table's logic on all three servers, through connections without a client.

mod damage;
mod model;
mod rows;

use std::sync::Arc;
use std::time::Duration;

use farlock_core::backend::{Action, Backend, Connection, Context, Op, Outcome, Serial, Ticket};
use farlock_core::{Claimant, Mode, Options};
use farlock_mysql::Mysql;
use farlock_sqlite::Sqlite;
use farlock_testkit::Scratch;
use farlock_testkit::mysql::{Flavor, MysqlServer};
use sqlx::{AssertSqlSafe, Connection as _, MySqlConnection, SqliteConnection};
use uuid::Uuid;

const LEASE: Duration = Duration::from_secs(3600);
const CLAIM: Action = Action::Claim { mode: Mode::Exclusive, wait: true };
const RELEASE: Action = Action::Release { unkeep: false };

macro_rules! on_each_server {
    ($($module:ident::$case:ident)*) => {
        on_each_server!(sqlite, Store::sqlite(), $($module::$case)*);
        on_each_server!(mariadb, Store::mysql(Flavor::MariaDb), $($module::$case)*);
        on_each_server!(conda_mysql, Store::mysql(Flavor::Mysql), $($module::$case)*);
    };
    ($server:ident, $store:expr, $($module:ident::$case:ident)*) => {
        mod $server {
            use super::*;
            $(
                #[tokio::test]
                async fn $case() {
                    $module::$case($store).await;
                }
            )*
        }
    };
}

on_each_server! {
    damage::damaged_rows_fail_their_own_lock_only
    damage::newer_format_is_refused_by_name
    damage::sweep_passes_over_a_ticket_from_the_far_future
    model::random_batches_match_the_memory_table
    rows::copies_of_a_claim_that_race_make_one
    rows::long_line_is_served_and_then_refused
    rows::sweep_clears_many_pages_in_all_namespaces
    rows::tickets_rise_when_the_clock_is_behind_the_swept_ones
}

/// An empty database.
struct Store {
    url: String,
    folder: Option<Scratch>,
}

impl Store {
    fn sqlite() -> Self {
        let folder = Scratch::new();
        Self { url: format!("sqlite:{}/locks.db", folder.path().display()), folder: Some(folder) }
    }

    fn mysql(flavor: Flavor) -> Self {
        Self { url: MysqlServer::shared(flavor).new_database().1, folder: None }
    }

    async fn connect(&self, id: Uuid, namespace: &str) -> farlock_core::Result<Client> {
        let url = self.url.parse()?;
        let backend: Box<dyn Backend> = match self.folder {
            Some(_) => Box::new(Sqlite::from_url(url)?),
            None => Box::new(Mysql::from_url(url)?),
        };
        let mut options = Options::default();
        (options.lease, options.namespace) = (LEASE, namespace.to_owned());
        let claimant = Claimant { id, ..Claimant::default() };
        let context =
            Context::detached(claimant.clone(), options, tokio::runtime::Handle::current());
        Ok(Client { connection: backend.connect(&context).await?, claimant: claimant.into() })
    }

    async fn client(&self) -> Client {
        self.connect(Uuid::new_v4(), "n").await.unwrap()
    }

    /// Runs one statement behind the backend's back, and gives its number if it has one.
    async fn sql(&self, sql: &str) -> Option<i64> {
        let sql = AssertSqlSafe(sql.to_owned());
        if self.folder.is_some() {
            let mut connection = SqliteConnection::connect(&self.url).await.unwrap();
            sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap().pop()
        } else {
            let mut connection = MySqlConnection::connect(&self.url).await.unwrap();
            sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap().pop()
        }
    }

    /// Sweeps as if every lease and pause had long ended.
    async fn sweep_later(&self, client: &mut Client) {
        self.sql("UPDATE farlock SET keep_time=0").await;
        self.sql("UPDATE farlock SET expire_time=1 WHERE lock_key<>x''").await;
        while client.connection.sweep().await.unwrap() {}
    }
}

struct Client {
    connection: Box<dyn Connection>,
    claimant: Arc<Claimant>,
}

impl Client {
    async fn batch(&mut self, ops: impl IntoIterator<Item = Op>) -> Vec<Outcome> {
        self.connection.apply(&Vec::from_iter(ops)).await.unwrap()
    }

    async fn send(&mut self, name: &str, serial: Serial, action: Action) -> Outcome {
        self.batch([op(name, serial, action)]).await.remove(0)
    }

    async fn hold(&mut self, name: &str, serial: Serial) -> Ticket {
        match self.send(name, serial, CLAIM).await {
            Outcome::Granted { ticket } => ticket,
            other => panic!("{name} was not granted: {other:?}"),
        }
    }
}

fn op(name: &str, serial: Serial, action: Action) -> Op {
    Op { name: name.into(), serial, action }
}

/// The literal of a lock's key in the namespace of [`Store::client`].
fn key(name: &str) -> String {
    format!("x'{}'", hex::encode(format!("n/{name}")))
}
