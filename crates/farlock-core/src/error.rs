//! The one error type.

use std::fmt::Display;
use std::sync::Arc;

/// A result whose error is farlock's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms of what the caller can do about it.
///
/// A busy lock is not an error: the `try_` methods return `Ok(None)` for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The hold ended before its guard was released. Someone else may have held the lock since.
    #[error("lock lost")]
    Lost,
    /// The store did not answer in time, or is in its restart grace. Try again later.
    #[error("store unavailable")]
    Unavailable,
    /// This backend, build or stored format cannot do what was asked.
    #[error("unsupported")]
    Unsupported,
    /// The URL, an option, the credentials or the server's set-up must change.
    #[error("misconfigured")]
    Misconfigured,
    /// The request can never succeed, such as an empty name or a read-to-write upgrade.
    #[error("invalid request")]
    Invalid,
    /// One of the stated [limits](crate::limits) on load was reached.
    #[error("limit reached")]
    Overloaded,
    /// What the store has for this lock is not something farlock wrote.
    #[error("damaged lock state")]
    Damaged,
    /// The client was shut down.
    #[error("client shut down")]
    Closed,
}

impl ErrorKind {
    /// An error of this kind. The cause must not contain a password.
    pub fn because(self, cause: impl Display) -> Error {
        Error { kind: self, cause: cause.to_string().into() }
    }
}

/// A [kind](ErrorKind) and a cause for people to read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}: {cause}")]
pub struct Error {
    kind: ErrorKind,
    cause: Arc<str>,
}

impl Error {
    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The message without its kind.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub(crate) fn closed() -> Self {
        ErrorKind::Closed.because("it takes no new requests")
    }

    pub(crate) fn unanswered(within: std::time::Duration) -> Self {
        ErrorKind::Unavailable.because(format_args!("no answer within {within:.0?}"))
    }
}
