//! One connection: setting it up, and its round trips.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use farlock_core::backend::async_trait;
use farlock_core::{Error, ErrorKind, Finding, Result};
use farlock_sql::{Database, Dialect, FORMAT_QUERY, NOW, Reply, Trip, check_format};
use sqlx::sqlite::{
    SqliteConnectOptions, SqliteConnection, SqliteLockingMode, SqliteQueryResult, SqliteSynchronous,
};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row};

use crate::SCHEMA;

const BUSY: i32 = 5;

/// How long to leave the file to other writers. SQLite's own waiting cannot be cancelled, and backs
/// off so far that busy clients would starve a renewal. With no back-off, many waiting clients
/// take the processor from the one that writes.
fn pauses() -> ExponentialBackoff {
    let builder = ExponentialBuilder::new().with_min_delay(Duration::from_micros(500));
    builder.with_max_delay(Duration::from_millis(8)).without_max_times().with_jitter().build()
}

pub(crate) struct Session {
    connection: SqliteConnection,
    file: PathBuf,
}

impl Session {
    pub(crate) async fn open(options: SqliteConnectOptions) -> Result<Self> {
        let file = options.get_filename().to_owned();
        let options = options
            .disable_statement_logging()
            .statement_cache_capacity(0)
            .shared_cache(false)
            .locking_mode(SqliteLockingMode::Normal)
            .synchronous(SqliteSynchronous::Extra)
            .pragma("fullfsync", "ON")
            .busy_timeout(Duration::ZERO)
            // So that the driver's thread never waits for a blocked runtime with the file locked.
            .row_buffer_size(usize::MAX >> 1);
        let mut pauses = pauses();
        let connection = loop {
            match options.connect().await {
                Err(error) if code(&error) == Some(BUSY) => {
                    tokio::time::sleep(pauses.next().unwrap_or_default()).await
                }
                connection => break connection.map_err(|error| explain(&file, &error))?,
            }
        };
        let mut session = Self { connection, file };
        if session.text("SELECT file FROM pragma_database_list").await?.is_none_or(|f| f.is_empty())
        {
            return Err(not_a_file());
        }
        if session.text("SELECT name FROM sqlite_schema WHERE name='farlock'").await?.is_none() {
            // An application's own database keeps its journal mode.
            if session.text("SELECT name FROM sqlite_schema").await?.is_none() {
                session.text("PRAGMA journal_mode=WAL").await?;
            }
            let writes = SCHEMA.split_terminator(";\n").map(str::to_owned).collect();
            session.run(&Trip { writes, ..Trip::default() }).await?;
        }
        if let Some(format) = session.text(FORMAT_QUERY).await? {
            check_format(format.as_bytes())?;
        }
        Ok(session)
    }

    /// The first column of the first row.
    async fn text(&mut self, sql: &'static str) -> Result<Option<String>> {
        let mut pauses = pauses();
        loop {
            let rows = self.connection.fetch_all(sqlx::raw_sql(sql)).await;
            let first =
                |rows: Vec<_>| rows.first().map(|row| Row::try_get_unchecked(row, 0)).transpose();
            match rows.and_then(first) {
                Ok(text) => return Ok(text),
                Err(error) => self.wait_if_busy(&error, &mut pauses).await?,
            }
        }
    }

    async fn wait_if_busy(
        &mut self,
        error: &sqlx::Error,
        pauses: &mut ExponentialBackoff,
    ) -> Result<()> {
        if code(error) != Some(BUSY) {
            return Err(explain(&self.file, error));
        }
        // Without WAL, a commit that readers hold up leaves its transaction open. Otherwise there
        // is none, and this fails.
        let _ = self.connection.execute(sqlx::raw_sql("ROLLBACK")).await;
        tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        Ok(())
    }
}

#[async_trait]
impl Database for Session {
    const DIALECT: Dialect = Dialect {
        greatest: "max",
        by_key: "farlock",
        by_line: "farlock INDEXED BY farlock_line",
        delete: "DELETE FROM farlock",
        on_conflict: "ON CONFLICT DO UPDATE SET",
        proposed: ["excluded.", ""],
        member: ["SELECT * FROM (", ")"],
    };

    async fn run(&mut self, Trip { before, writes, after }: &Trip) -> Result<Reply> {
        // The queries are inside the transaction, so that a trip is either done or not at all.
        let body = before.iter().chain(writes).chain(after).map(String::as_str);
        let script = match writes.is_empty() || body.clone().count() == 1 {
            true => body.collect::<Vec<_>>(),
            false => ["BEGIN IMMEDIATE"].into_iter().chain(body).chain(["COMMIT"]).collect(),
        }
        .join(";");
        let mut pauses = pauses();
        loop {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
            let sql = AssertSqlSafe(script.replace(NOW, &now.to_string()));
            let replies = self.connection.fetch_many(sqlx::raw_sql(sql));
            match farlock_sql::reply(replies, SqliteQueryResult::rows_affected).await {
                Ok(reply) => return Ok(reply),
                Err(error) => self.wait_if_busy(&error, &mut pauses).await?,
            }
        }
    }

    async fn inspect(&mut self) -> Result<Vec<Finding>> {
        let version = self.text("SELECT sqlite_version()").await?.unwrap_or_default();
        let journal = self.text("PRAGMA journal_mode").await?.unwrap_or_default();
        let fix = (journal != "wal").then(|| {
            "run PRAGMA journal_mode=WAL, or give the locks a file of their own: any long read \
             holds up renewals, and so can lose locks"
                .to_owned()
        });
        let write = "UPDATE farlock SET revoked=0 WHERE FALSE".to_owned();
        self.run(&Trip { writes: vec![write], ..Trip::default() }).await?;
        Ok(vec![
            Finding::fact("version", format!("SQLite {version}")),
            Finding::fact("rights", format!("may read and write {:?}", self.file)),
            Finding { fix, ..Finding::fact("journal_mode", journal) },
        ])
    }
}

pub(crate) fn not_a_file() -> Error {
    ErrorKind::Misconfigured.because(
        "an in-memory or temporary SQLite database cannot be shared; name a file, or use memory:",
    )
}

/// The primary result code.
fn code(error: &sqlx::Error) -> Option<i32> {
    Some(error.as_database_error()?.code()?.parse::<i32>().ok()? & 0xFF)
}

fn explain(file: &std::path::Path, error: &sqlx::Error) -> Error {
    let (kind, hint) = match code(error) {
        Some(1) => (ErrorKind::Misconfigured, "; is its table farlock as farlock's schema has it?"),
        // Not permitted, read-only, or cannot be opened.
        Some(3 | 8 | 14) => {
            (ErrorKind::Misconfigured, "; its folder must exist, and both must be writable")
        }
        Some(11) => (ErrorKind::Damaged, ""),
        // Not a database.
        Some(26) => (ErrorKind::Misconfigured, ""),
        _ => (ErrorKind::Unavailable, ""),
    };
    kind.because(format_args!("{file:?}: {error}{hint}"))
}
