//! Reads farlock's table without farlock.

use sqlx::{AnyConnection, Connection};

/// How many rows `namespace` has in the MySQL or SQLite database at `url`.
pub fn records(url: &str, namespace: &str) -> usize {
    sqlx::any::install_default_drivers();
    let count = async {
        let mut connection = AnyConnection::connect(url).await?;
        // '0' is the character after '/'.
        let query =
            sqlx::query_scalar("SELECT COUNT(*) FROM farlock WHERE lock_key BETWEEN ? AND ?");
        let [first, last] = ['/', '0'].map(|end| format!("{namespace}{end}").into_bytes());
        let count = query.bind(first).bind(last).fetch_one(&mut connection).await;
        connection.close().await.and(count)
    };
    // On a thread of its own, so that the caller may be on a runtime or not.
    let run =
        || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(count);
    let count: sqlx::Result<i64> = std::thread::scope(|scope| scope.spawn(run).join().unwrap());
    count.expect("a count") as usize
}
