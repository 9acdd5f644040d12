//! Why farlock gives up, and the exit status that says so.

use std::io;

use farlock::ErrorKind;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// The answer is no: nothing was revoked, or the doctor has a fix to suggest.
pub(crate) const NO: u8 = 1;
pub(crate) const USAGE: u8 = 2;
// These four are from sysexits.h.
pub(crate) const UNAVAILABLE: u8 = 69;
pub(crate) const SYSTEM: u8 = 71;
pub(crate) const LOST: u8 = 74;
pub(crate) const BUSY: u8 = 75;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Lock(#[from] farlock::Error),
    #[error("the benchmark failed: {0}")]
    Bench(farlock_bench::Error),
    #[error("cannot {0}: {1}")]
    System(String, io::Error),
}

impl Failure {
    pub(crate) fn cannot<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Self {
        |error| Self::System(action.into(), error.into())
    }

    pub(crate) fn status(&self) -> u8 {
        match self {
            Self::Usage(_) => USAGE,
            Self::Lock(error) => match error.kind() {
                ErrorKind::Lost => LOST,
                ErrorKind::Misconfigured | ErrorKind::Invalid | ErrorKind::Unsupported => USAGE,
                _ => UNAVAILABLE,
            },
            Self::Bench(_) => UNAVAILABLE,
            Self::System(..) => SYSTEM,
        }
    }
}

/// The status that a shell gives a command which this signal killed.
pub(crate) fn killed_by(signal: i32) -> u8 {
    (128 + signal) as u8
}
