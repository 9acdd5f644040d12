//! ZooKeeper's errors as farlock's.

use std::fmt::Display;

use farlock_core::{Error, ErrorKind};
use zookeeper_client::Error as Refusal;

/// What `refusal` of a request about `path` means.
pub(crate) fn at(path: &str, refusal: Refusal) -> Error {
    match refusal {
        Refusal::NoAuth | Refusal::InvalidAcl => misconfigured(format_args!(
            "ZooKeeper denies access to {path:?}; log in (zookeeper://user:password@host) as \
             someone whom its ACL gives the rights cdrwa"
        )),
        Refusal::AuthFailed => misconfigured(
            "ZooKeeper refused the login; farlock offers digest passwords and TLS certificates",
        ),
        Refusal::BadArguments(why) => misconfigured(format_args!("{path:?}: {why}")),
        Refusal::Unimplemented => {
            ErrorKind::Unsupported.because("this server is too old; farlock needs ZooKeeper 3.6")
        }
        Refusal::QuotaExceeded => {
            ErrorKind::Overloaded.because(format_args!("{path:?} is over its ZooKeeper quota"))
        }
        Refusal::NoChildrenForEphemerals => {
            damaged(format_args!("{path:?} is another program's ephemeral node"))
        }
        other => unavailable(format_args!("ZooKeeper: {other}")),
    }
}

pub(crate) fn unexpected_reply() -> Error {
    unavailable("ZooKeeper's reply does not match the request")
}

pub(crate) fn disconnected() -> Error {
    unavailable("the connection to ZooKeeper was lost")
}

pub(crate) fn newer_format(path: &str, format: u32) -> Error {
    ErrorKind::Unsupported.because(format_args!(
        "{path:?} is in farlock's ZooKeeper format {format}, and this version reads format {}; \
         upgrade farlock",
        crate::layout::FORMAT
    ))
}

pub(crate) fn unavailable(cause: impl Display) -> Error {
    ErrorKind::Unavailable.because(cause)
}

pub(crate) fn misconfigured(cause: impl Display) -> Error {
    ErrorKind::Misconfigured.because(cause)
}

pub(crate) fn damaged(cause: impl Display) -> Error {
    ErrorKind::Damaged.because(cause)
}
