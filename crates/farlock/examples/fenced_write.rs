//! A holder pauses past the end of its hold, and then writes. No lock can stop that write, but the
//! database can, by its fence.
//!
//! `DATABASE_URL` names a MySQL database, in which this makes and drops `example_documents`.

mod common;

use std::time::Duration;

use farlock::prelude::*;
use sqlx::{MySqlPool, query, query_scalar, raw_sql};

/// Says whether the write was accepted.
async fn write(database: &MySqlPool, fence: Fence, text: &str) -> sqlx::Result<bool> {
    let update = query("UPDATE example_documents SET text = ?, fence = ? WHERE fence <= ?");
    let update = update.bind(text).bind(i64::from(fence)).bind(i64::from(fence));
    Ok(update.execute(database).await?.rows_affected() == 1)
}

#[tokio::main]
async fn main() -> common::Result {
    let url = std::env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to a mysql:// URL")?;
    let database = MySqlPool::connect(&url).await?;
    let schema = "DROP TABLE IF EXISTS example_documents;
                  CREATE TABLE example_documents (id INT PRIMARY KEY, text TEXT, fence BIGINT NOT NULL);
                  INSERT INTO example_documents VALUES (1, '', 0)";
    raw_sql(schema).execute(&database).await?;
    let (sleeper, successor) = (common::client().await?, common::client().await?);

    // `max_hold` stands for the pause: a frozen process's hold ends the same way, with its lease.
    let paused = sleeper.mutex("document:1").max_hold(Duration::from_millis(200)).await?;
    let current = successor.mutex("document:1").await?;
    assert!(write(&database, current.fence(), "new").await?);
    assert!(!write(&database, paused.fence(), "stale").await?);
    let text: String =
        query_scalar("SELECT text FROM example_documents").fetch_one(&database).await?;
    println!("the paused holder's write was refused; the document says {text:?}");
    assert_eq!(text, "new");

    drop((paused, current));
    raw_sql("DROP TABLE example_documents").execute(&database).await?;
    tokio::try_join!(sleeper.shutdown(), successor.shutdown())?;
    Ok(())
}
