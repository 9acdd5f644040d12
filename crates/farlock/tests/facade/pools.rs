use std::time::Duration;

use farlock::prelude::*;
use farlock::{Mysql, Options, Sqlite};
use farlock_testkit::mysql::{Flavor, MysqlServer};
use sqlx::pool::PoolOptions;

fn options() -> Options {
    let mut options = Options::default();
    (options.lease, options.restart_grace) = (Duration::from_secs(2), Duration::ZERO);
    options.namespace = "pools".to_owned();
    options
}

async fn hold_for_three_leases(locks: Locks) {
    let guard = locks.mutex("x").await.unwrap();
    tokio::time::sleep(3 * locks.lease()).await;
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn exhausted_mysql_pool_loses_no_lock() {
    let url = MysqlServer::shared(Flavor::MariaDb).url();
    let pool = PoolOptions::new().max_connections(1).connect(&url).await.unwrap();
    let _only_connection = pool.acquire().await.unwrap();
    hold_for_three_leases(Locks::connect(Mysql::from_pool(&pool), options()).await.unwrap()).await;
}

#[tokio::test]
async fn exhausted_sqlite_pool_loses_no_lock() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}?mode=rwc", folder.path().join("app.db").display());
    let pool = PoolOptions::new().max_connections(1).connect(&url).await.unwrap();
    let _only_connection = pool.acquire().await.unwrap();
    hold_for_three_leases(Locks::connect(Sqlite::from_pool(&pool), options()).await.unwrap()).await;
}
