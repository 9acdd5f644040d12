//! The backend on real servers. Tests of MySQL itself have `conda_` in their paths.

mod conformance;
mod failover;
mod faults;
mod setup;
mod urls;

use std::time::{Duration, Instant};

use farlock_core::backend::{self, Action, Backend, Context, Op, Outcome};
use farlock_core::{Claimant, Error, ErrorKind, Lock, Locks, Mode, Options, Result, StoreUrl};
use farlock_mysql::Mysql;
use farlock_testkit::mysql::{Flavor, MysqlServer};
use farlock_testkit::{Flow, Proxy};
use futures_util::future::{join_all, try_join_all};
use sqlx::{Connection, MySqlConnection};
use tokio::time::{sleep, timeout};

/// What "at once" may take on a loaded machine.
const PROMPT: Duration = Duration::from_secs(5);

macro_rules! on_both_servers {
    ($($module:ident::$case:ident)*) => {
        on_both_servers!(mariadb, Flavor::MariaDb, $($module::$case)*);
        on_both_servers!(conda_mysql, Flavor::Mysql, $($module::$case)*);
    };
    ($server:ident, $flavor:expr, $($module:ident::$case:ident)*) => {
        mod $server {
            use super::*;
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $case() {
                    $module::$case($flavor).await;
                }
            )*
        }
    };
}

on_both_servers! {
    failover::stalled_replica_gives_no_overlap_and_rising_fences
    failover::former_primary_gets_the_grace_when_it_returns
    faults::client_frozen_after_an_error_holds_no_rows
    faults::deadlock_is_retried
    faults::killed_connections_and_restarts_are_absorbed
    faults::waiters_share_a_few_connections
    setup::credentials_are_fetched_for_each_connection
    setup::exhausted_pool_loses_no_lock
    setup::odd_server_settings_change_nothing
    setup::table_is_created_once_under_a_race
    setup::table_without_transactions_is_refused
    setup::user_without_rights_is_told_what_to_ask_for
}

async fn connect(url: &str) -> Result<Locks> {
    let mut url: StoreUrl = url.parse()?;
    let options = url.take_options()?;
    Locks::connect(Mysql::from_url(url)?, options).await
}

/// A connection without a client, which would hide an error by trying again.
async fn raw(url: &str) -> Box<dyn backend::Connection> {
    raw_through(&Mysql::from_url(url.parse().unwrap()).unwrap()).await
}

async fn raw_through(backend: &Mysql) -> Box<dyn backend::Connection> {
    let runtime = tokio::runtime::Handle::current();
    let context = Context::detached(Claimant::default(), Options::default(), runtime);
    backend.connect(&context).await.unwrap()
}

fn claim(name: &str, serial: u64) -> Op {
    Op { name: name.into(), serial, action: Action::Claim { mode: Mode::Exclusive, wait: true } }
}

async fn refusal(url: &str, kind: ErrorKind, cause: &str) -> Error {
    let error = connect(url).await.expect_err("a refusal");
    assert!(error.kind() == kind && error.cause().contains(cause), "{error}");
    error
}

async fn soon<F: IntoFuture>(future: F) -> F::Output {
    timeout(PROMPT, future).await.expect("an answer in time")
}

/// Two clients pass some locks back and forth, through their seats and their lines.
async fn contend(url: &str) {
    let (a, b) = (connect(url).await.unwrap(), connect(url).await.unwrap());
    let names = ["x", "X", "x ", "\\'", "\u{e9}", "e"];
    let held = try_join_all(names.map(|name| a.mutex(name).try_lock())).await.unwrap();
    let waiting = tokio::spawn(try_join_all(names.map(|name| b.mutex(name).lock())));
    let lined_up = async || a.list("").await.unwrap().iter().flat_map(|q| q.waiters()).count();
    soon(async { while lined_up().await < names.len() {} }).await;
    let fences: Vec<_> =
        held.into_iter().map(|guard| guard.expect("a free lock").fence()).collect();
    for (guard, earlier) in soon(waiting).await.unwrap().unwrap().into_iter().zip(fences) {
        assert!(guard.fence() > earlier);
        guard.unlock().await.unwrap();
    }
}
