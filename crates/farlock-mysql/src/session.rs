//! One connection: setting it up, and its round trips.

use farlock_core::backend::async_trait;
use farlock_core::{ErrorKind, Finding, Result};
use farlock_sql::{Database, Dialect, FORMAT_QUERY, NOW, Reply, Server, Trip, check_format};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlQueryResult, MySqlRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row};

use crate::SCHEMA;
use crate::errors::{COMMAND_DENIED, CONFLICTS, NO_SUCH_TABLE, explain, number};
use crate::settings::{self, Settings};

const CLOCK: &str = "TIMESTAMPDIFF(MICROSECOND,'1970-01-01',UTC_TIMESTAMP(6))";

/// Overrides whatever of the server's defaults could change a statement's meaning. The short
/// waits keep statements that their client has given up on from piling up, and every search is by
/// key, so sampling the index for a plan is wasted.
const SET_UP: &str = "SET NAMES utf8mb4, autocommit=1, completion_type=0, time_zone='+00:00', \
    sql_mode='STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_safe_updates=0, sql_big_selects=1, \
    sql_select_limit=18446744073709551615, innodb_lock_wait_timeout=2, lock_wait_timeout=5, \
    eq_range_index_dive_limit=1";

/// Each needs the rights of its statement, and changes nothing.
const RIGHTS: &str = "EXPLAIN INSERT INTO farlock SELECT * FROM farlock WHERE FALSE;\
    EXPLAIN UPDATE farlock SET revoked=0 WHERE FALSE;EXPLAIN DELETE FROM farlock WHERE FALSE";

const ATTEMPTS: usize = 5;

pub(crate) struct Session {
    connection: MySqlConnection,
    /// See [`Server::is_fit`].
    is_fit: String,
}

impl Session {
    pub(crate) async fn open(options: MySqlConnectOptions) -> Result<(Self, Server)> {
        let options = options.disable_statement_logging().set_names(false).timezone(None);
        let options = options.pipes_as_concat(false).no_engine_substitution(false);
        let connection = options.found_rows(true).connect().await.map_err(explain)?;
        let mut session = Self { connection, is_fit: String::new() };
        let settings = session.settings(SET_UP).await?;
        settings.check()?;
        if !settings.has_table() {
            session.create_table().await?;
        }
        let isolation = settings.isolation();
        let set = format!("SET SESSION TRANSACTION ISOLATION LEVEL {isolation}, READ WRITE");
        for row in session.rows(format!("{set};{FORMAT_QUERY}")).await.map_err(explain)? {
            check_format(row.try_get_unchecked(0).map_err(explain)?)?;
        }
        session.rows(RIGHTS.to_owned()).await.map_err(explain)?;
        let server = settings.server();
        Ok((Self { is_fit: server.is_fit.clone(), ..session }, server))
    }

    async fn rows(&mut self, sql: String) -> sqlx::Result<Vec<MySqlRow>> {
        self.connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql))).await
    }

    async fn pairs(&mut self, sql: String) -> Result<Vec<(String, String)>> {
        let text = |row: &MySqlRow, column| {
            let bytes: Option<&[u8]> = row.try_get_unchecked(column).unwrap_or_default();
            String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
        };
        let rows = self.rows(sql).await.map_err(explain)?;
        Ok(rows.iter().map(|row| (text(row, 0), text(row, 1))).collect())
    }

    async fn settings(&mut self, first: &str) -> Result<Settings> {
        let pairs = self.pairs(format!("{first};{}", settings::QUERY)).await?;
        Ok(Settings(pairs.into_iter().collect()))
    }

    async fn create_table(&mut self) -> Result<()> {
        let Err(error) = self.rows(format!("SET SESSION TRANSACTION READ WRITE;{SCHEMA}")).await
        else {
            return Ok(());
        };
        if number(&error) != Some(COMMAND_DENIED) {
            return Err(explain(error));
        }
        match self.rows(FORMAT_QUERY.to_owned()).await.map_err(|error| (number(&error), error)) {
            Ok(_) => Ok(()),
            Err((Some(NO_SUCH_TABLE | COMMAND_DENIED), _)) => Err(ErrorKind::Misconfigured
                .because(format_args!(
                    "this user cannot see or create the table farlock ({error}). Ask your DBA to \
                     run this, and to grant SELECT, INSERT, UPDATE and DELETE on it:\n{SCHEMA}"
                ))),
            Err((_, error)) => Err(explain(error)),
        }
    }
}

/// The server runs all of it without waiting for the client, so a client that freezes holds no
/// row locks. The short time-outs end a transaction that an error or a full socket leaves open.
fn script(Trip { before, writes, after }: &Trip, is_fit: &str) -> String {
    let (before, after) = (before.as_deref(), after.as_deref());
    let (set, begin, commit) = match (before, &writes[..], after) {
        (None, [], Some(only)) => return only.replace(NOW, CLOCK),
        (None, [only], None) => return only.replace(NOW, CLOCK),
        (_, [] | [_], _) => ("", None, None),
        _ => (
            ",wait_timeout=1,net_write_timeout=1",
            Some("BEGIN"),
            Some("COMMIT;SET wait_timeout=DEFAULT,net_write_timeout=DEFAULT"),
        ),
    };
    // A bad value stops the script, which an administrator's rights would else let write to a
    // read-only server.
    let set = format!("SET {NOW}={CLOCK},sql_safe_updates=IF({is_fit},0,2){set}");
    let writes = writes.iter().map(String::as_str);
    let statements = [Some(&*set), before, begin].into_iter().flatten().chain(writes);
    statements.chain(commit).chain(after).collect::<Vec<_>>().join(";")
}

#[async_trait]
impl Database for Session {
    const DIALECT: Dialect = Dialect {
        greatest: "GREATEST",
        // A small table would else be scanned, which waits for the row locks of other names.
        by_key: "farlock FORCE INDEX (PRIMARY)",
        by_line: "farlock FORCE INDEX (farlock_line)",
        delete: "DELETE farlock FROM farlock FORCE INDEX (PRIMARY)",
        on_conflict: "ON DUPLICATE KEY UPDATE",
        proposed: ["VALUES(", ")"],
        member: ["(", ")"],
    };

    async fn run(&mut self, trip: &Trip) -> Result<Reply> {
        let mut attempts = 1..=ATTEMPTS;
        loop {
            let rollback = if attempts.next() == Some(1) { "" } else { "ROLLBACK;" };
            let mut sql = script(trip, &self.is_fit);
            sql.insert_str(0, rollback);
            let replies = self.connection.fetch_many(sqlx::raw_sql(AssertSqlSafe(sql)));
            match farlock_sql::reply(replies, MySqlQueryResult::rows_affected).await {
                Err(error)
                    if !attempts.is_empty()
                        && number(&error).is_some_and(|number| CONFLICTS.contains(&number)) => {}
                reply => return reply.map_err(explain),
            }
        }
    }

    async fn inspect(&mut self) -> Result<Vec<Finding>> {
        let mut findings = self.settings(RIGHTS).await?.findings();
        let about = "SELECT 'user', CURRENT_USER();SHOW SESSION STATUS LIKE 'Ssl_version'";
        for (name, value) in self.pairs(about.to_owned()).await? {
            findings.push(match &*name {
                "user" => Finding::fact(
                    "rights",
                    format!("{value} may SELECT, INSERT, UPDATE and DELETE"),
                ),
                _ if value.is_empty() => Finding::fact("encryption", "none"),
                _ => Finding::fact("encryption", value),
            });
        }
        Ok(findings)
    }
}
