//! Plain connections. The driver's Cluster and Sentinel clients resend and reconnect unseen, which
//! would hide a restart, so routing is done above this.

mod dialer;
mod socket;
mod tls;

use std::fmt;

pub(crate) use dialer::{Dialer, Settings};
pub(crate) use socket::Socket;
pub(crate) use tls::Tls;

/// Where a server listens. A Unix socket has its path for a host, and port zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    /// Reads `HOST:PORT` as servers write it. They leave out a host that is that of the `speaker`.
    pub(crate) fn announced(text: &str, speaker: &Self) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let host = if host.is_empty() { &speaker.host } else { host };
        Some(Self { host: host.to_owned(), port: port.parse().ok()? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { host, port: 0 } => f.write_str(host),
            Self { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self { host, port } => write!(f, "{host}:{port}"),
        }
    }
}
