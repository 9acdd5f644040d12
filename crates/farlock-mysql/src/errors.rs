//! What the driver's and the server's errors mean for a caller.

use std::io;

use farlock_core::{Error, ErrorKind};
use sqlx::mysql::MySqlDatabaseError;

pub(crate) const NO_SUCH_TABLE: u16 = 1146;
pub(crate) const COMMAND_DENIED: u16 = 1142;

/// A deadlock, a lock wait time-out, and MariaDB's "record has changed since last read".
pub(crate) const CONFLICTS: [u16; 3] = [1213, 1205, 1020];

pub(crate) fn number(error: &sqlx::Error) -> Option<u16> {
    Some(error.as_database_error()?.try_downcast_ref::<MySqlDatabaseError>()?.number())
}

pub(crate) fn explain(error: sqlx::Error) -> Error {
    let misconfigured =
        |hint: &str| ErrorKind::Misconfigured.because(format_args!("{error}{hint}"));
    match (number(&error), &error) {
        // The bad value with which a script stops itself.
        (Some(1231), _) if error.to_string().contains("sql_safe_updates") => {
            farlock_sql::replaced()
        }
        (Some(1054 | 1136 | 1364 | 1406), _) => {
            misconfigured("; the table farlock is not as farlock's schema has it")
        }
        (Some(1044 | COMMAND_DENIED | 1143), _) => {
            misconfigured("; farlock needs SELECT, INSERT, UPDATE and DELETE on its table")
        }
        // The login, the host, the database, an expired or locked account, or no TLS.
        (Some(1045 | 1046 | 1049 | 1130 | 1251 | 1698 | 1820 | 1862 | 3118 | 3159 | 4151), _)
        | (_, sqlx::Error::Tls(_) | sqlx::Error::Configuration(_)) => misconfigured(""),
        // How rustls reports a certificate that it does not accept.
        (_, sqlx::Error::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
            misconfigured("")
        }
        (_, sqlx::Error::ColumnDecode { .. }) => {
            misconfigured("; the table farlock is not as farlock's schema has it")
        }
        _ => ErrorKind::Unavailable.because(error),
    }
}
