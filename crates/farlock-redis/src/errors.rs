//! From the driver's errors to ones that say what to do.

use std::fmt::Display;

use farlock_core::{Error, ErrorKind};
use redis::RedisError;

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
            because(ErrorKind::Unavailable, &"this namespace's data has vanished")
        }
        (Some("FARLOCK_DAMAGED" | "WRONGTYPE"), _) => because(
            ErrorKind::Damaged,
            &"this namespace's key holds something that is not farlock's",
        ),
        (Some("NOAUTH"), _) => because(ErrorKind::Misconfigured, &"the server needs a password"),
        (Some("WRONGPASS"), _) | (_, redis::ErrorKind::AuthenticationFailed) => {
            because(ErrorKind::Misconfigured, &"the user name or password was refused")
        }
        (Some("NOPERM"), _) | (_, redis::ErrorKind::InvalidClientConfig) => {
            because(ErrorKind::Misconfigured, error)
        }
        _ if detail.contains("DB index") => because(ErrorKind::Misconfigured, &detail),
        _ => because(ErrorKind::Unavailable, error),
    }
}
