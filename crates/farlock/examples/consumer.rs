//! Consumers of a queue that delivers each message twice. The lock keeps two consumers off one
//! account, a busy message goes back on the queue, and a marker that commits with the work makes
//! a redelivery harmless. The lock alone could not do that last part.

mod common;

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use farlock::prelude::*;
use futures_util::future::try_join_all;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePool};
use sqlx::{query, query_scalar, raw_sql};

#[derive(Clone, Copy)]
struct Deposit {
    id: i64,
    account: i64,
}

async fn handle(database: &SqlitePool, Deposit { id, account }: Deposit) -> sqlx::Result<()> {
    let done = query("SELECT 1 FROM done WHERE id = ?").bind(id).fetch_optional(database).await?;
    if done.is_some() {
        return Ok(());
    }
    let balance = query_scalar("SELECT balance FROM accounts WHERE id = ?").bind(account);
    let balance: i64 = balance.fetch_one(database).await?;
    let mut transaction = database.begin().await?;
    let update = query("UPDATE accounts SET balance = ? WHERE id = ?");
    update.bind(balance + 10).bind(account).execute(&mut *transaction).await?;
    query("INSERT INTO done VALUES (?)").bind(id).execute(&mut *transaction).await?;
    transaction.commit().await
}

#[tokio::main]
async fn main() -> common::Result {
    let folder = tempfile::tempdir()?;
    let file = SqliteConnectOptions::new().filename(folder.path().join("bank.db"));
    let database = SqlitePool::connect_with(file.create_if_missing(true)).await?;
    let schema = "CREATE TABLE done (id INTEGER PRIMARY KEY);
                  CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER);
                  INSERT INTO accounts VALUES (0, 0), (1, 0), (2, 0)";
    raw_sql(schema).execute(&database).await?;
    let deliveries = (0..30).flat_map(|id| [Deposit { id, account: id % 3 }; 2]);
    let queue = Mutex::new(VecDeque::from_iter(deliveries));

    let next = || queue.lock().unwrap().pop_front();
    let consumer = async |_| -> common::Result<usize> {
        let (locks, mut requeued) = (common::client().await?, 0);
        while let Some(deposit) = next() {
            let account = locks.mutex(format!("consumer:account:{}", deposit.account));
            match account.try_run(|_| handle(&database, deposit)).await? {
                Some(handled) => handled?,
                None => {
                    queue.lock().unwrap().push_back(deposit);
                    requeued += 1;
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            }
        }
        locks.shutdown().await?;
        Ok(requeued)
    };
    let requeued: usize = try_join_all((0..4).map(consumer)).await?.iter().sum();

    let balances: Vec<i64> =
        query_scalar("SELECT balance FROM accounts").fetch_all(&database).await?;
    println!("balances {balances:?} after {requeued} requeues");
    assert_eq!(balances, [100, 100, 100]);
    Ok(())
}
