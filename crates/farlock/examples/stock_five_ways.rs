//! Deducts stock in MySQL five ways, and times each. Three are right without a distributed lock.
//!
//! `DATABASE_URL` names a MySQL database, in which this makes and drops `example_stock`. farlock
//! keeps its locks in the same database.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Instant;

use farlock::prelude::*;
use farlock::{Mysql, Options};
use futures_util::future::try_join_all;
use sqlx::mysql::MySqlPoolOptions;
use sqlx::{MySqlConnection, MySqlPool, query, query_as, query_scalar, raw_sql};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const STOCK: i64 = 500;
const BUYERS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    NoLock,
    SelectForUpdate,
    VersionColumn,
    ConditionalUpdate,
    Farlock,
}

async fn read_then_write(connection: &mut MySqlConnection, select: &'static str) -> Result<bool> {
    let stock: i64 = query_scalar(select).fetch_one(&mut *connection).await?;
    if stock > 0 {
        let update = query("UPDATE example_stock SET stock = ? WHERE id = 1").bind(stock - 1);
        update.execute(connection).await?;
    }
    Ok(stock > 0)
}

/// Sells one item, or says that none is left.
async fn sell(way: Way, database: &MySqlPool, locks: &Locks) -> Result<bool> {
    let unguarded = async || {
        let select = "SELECT stock FROM example_stock WHERE id = 1";
        read_then_write(&mut *database.acquire().await?, select).await
    };
    match way {
        Way::NoLock => unguarded().await,
        Way::SelectForUpdate => {
            let mut transaction = database.begin().await?;
            let select = "SELECT stock FROM example_stock WHERE id = 1 FOR UPDATE";
            let sold = read_then_write(&mut transaction, select).await?;
            transaction.commit().await?;
            Ok(sold)
        }
        Way::VersionColumn => loop {
            let select = query_as("SELECT stock, version FROM example_stock WHERE id = 1");
            let (stock, version): (i64, i64) = select.fetch_one(database).await?;
            if stock == 0 {
                return Ok(false);
            }
            let update = query(
                "UPDATE example_stock SET stock = ?, version = version + 1 \
                 WHERE id = 1 AND version = ?",
            );
            if update.bind(stock - 1).bind(version).execute(database).await?.rows_affected() == 1 {
                return Ok(true);
            }
        },
        Way::ConditionalUpdate => {
            let update =
                query("UPDATE example_stock SET stock = stock - 1 WHERE id = 1 AND stock > 0");
            Ok(update.execute(database).await?.rows_affected() == 1)
        }
        Way::Farlock => locks.mutex("example:stock:1").run(|_| unguarded()).await?,
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    use Way::*;
    let url = std::env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to a mysql:// URL")?;
    let database = MySqlPoolOptions::new().max_connections(BUYERS).connect(&url).await?;
    let locks = Locks::connect(Mysql::from_pool(&database), Options::default()).await?;
    let schema = "CREATE TABLE IF NOT EXISTS example_stock \
                  (id INT PRIMARY KEY, stock BIGINT NOT NULL, version BIGINT NOT NULL)";
    raw_sql(schema).execute(&database).await?;

    for way in [NoLock, SelectForUpdate, VersionColumn, ConditionalUpdate, Farlock] {
        query("REPLACE INTO example_stock VALUES (1, ?, 0)").bind(STOCK).execute(&database).await?;
        let (sold, began) = (AtomicI64::new(0), Instant::now());
        let buyer = async |_| -> Result<()> {
            // The bound only matters to the way that oversells.
            while sold.load(SeqCst) < 4 * STOCK && sell(way, &database, &locks).await? {
                sold.fetch_add(1, SeqCst);
            }
            Ok(())
        };
        try_join_all((0..BUYERS).map(buyer)).await?;
        let sold = sold.into_inner();
        let rate = sold as f64 / began.elapsed().as_secs_f64();
        println!("{:<18} sold {sold:>4} of {STOCK}, {rate:>5.0} a second", format!("{way:?}"));
        assert!(way == NoLock || sold == STOCK);
    }
    raw_sql("DROP TABLE example_stock").execute(&database).await?;
    Ok(locks.shutdown().await?)
}
