//! From the driver's errors to ones that say what to do.

use std::fmt::Display;
use std::time::Duration;

use farlock_core::{Error, ErrorKind};
use redis::RedisError;

/// What Redis says, under the plain code `ERR`, of a wrong database or right.
const MISCONFIGURED: [&str; 4] =
    ["The user executing", "DB index", "SELECT is not allowed", "ACL failure"];

pub(crate) fn unreadable(server: impl Display) -> Error {
    ErrorKind::Unavailable.because(format_args!("Redis at {server}: unreadable reply"))
}

pub(crate) fn silent(server: impl Display, limit: Duration) -> Error {
    ErrorKind::Unavailable.because(format_args!("Redis at {server}: no answer within {limit:.0?}"))
}

pub(crate) fn misconfigured(cause: impl Display) -> Error {
    ErrorKind::Misconfigured.because(cause)
}

/// Quotes nothing of an answer to `AUTH`, in which a proxy may echo the password.
pub(crate) fn explain_login(server: impl Display, error: &RedisError) -> Error {
    let says = |words| error.detail().is_some_and(|detail| detail.contains(words));
    let (kind, cause) = match explain(&server, error).kind() {
        _ if says("without any password") => {
            (ErrorKind::Misconfigured, "a password was given, but it has none")
        }
        _ if says("unknown command") => (ErrorKind::Misconfigured, "it does not know AUTH"),
        _ if says("max number of clients") => (ErrorKind::Unavailable, "it has too many clients"),
        ErrorKind::Unavailable => (ErrorKind::Unavailable, "it answered the login with an error"),
        _ => (ErrorKind::Misconfigured, "the user name or password was refused"),
    };
    kind.because(format_args!("Redis at {server}: {cause}"))
}

/// The driver's messages never quote a URL or password.
pub(crate) fn explain(server: impl Display, error: &RedisError) -> Error {
    let because = |kind: ErrorKind, cause: &dyn Display| {
        kind.because(format_args!("Redis at {server}: {cause}"))
    };
    let detail = error.detail().unwrap_or_default();
    match (error.code(), error.kind()) {
        (Some("FARLOCK_FORMAT"), _) => because(
            ErrorKind::Unsupported,
            &format_args!(
                "this namespace is in storage format {}, and this version of farlock reads format \
                 1; upgrade farlock",
                detail.split(' ').next().unwrap_or_default()
            ),
        ),
        (Some("FARLOCK_RESET"), _) => {
            because(ErrorKind::Unavailable, &"it has been flushed or promoted, or a slot has moved")
        }
        (Some("FARLOCK_DAMAGED" | "WRONGTYPE"), _) => because(
            ErrorKind::Damaged,
            &"this namespace's key holds something that is not farlock's",
        ),
        (Some("READONLY"), _) => because(ErrorKind::Unavailable, &"it is no longer the primary"),
        (Some("OOM"), _) => because(
            ErrorKind::Unavailable,
            &"its memory is full, so it takes no new claims; free some or raise maxmemory",
        ),
        (Some("NOAUTH"), _) => because(ErrorKind::Misconfigured, &"the server needs a password"),
        (Some("WRONGPASS"), _) | (_, redis::ErrorKind::AuthenticationFailed) => {
            because(ErrorKind::Misconfigured, &"the user name or password was refused")
        }
        (Some("NOPERM"), _) | (_, redis::ErrorKind::InvalidClientConfig) => {
            because(ErrorKind::Misconfigured, error)
        }
        // The server goes on to quote the arguments, which may be a password.
        _ if detail.starts_with("unknown command") => {
            because(ErrorKind::Misconfigured, &detail.split(',').next().unwrap_or_default())
        }
        _ if MISCONFIGURED.iter().any(|words| detail.contains(words)) => {
            because(ErrorKind::Misconfigured, &detail)
        }
        _ if error.is_io_error() && error.to_string().to_lowercase().contains("certificate") => {
            because(
                ErrorKind::Misconfigured,
                &format_args!("TLS failed: {error}; check tls_ca, tls_cert and tls_key"),
            )
        }
        _ => because(ErrorKind::Unavailable, error),
    }
}
