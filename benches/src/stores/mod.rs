//! The stores that can be started, each with its peers.

#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::net::SocketAddr;
use std::time::Duration;

use farlock_bench::Contender;
use farlock_testkit::{Flow, Proxy};

/// The one that farlock uses by default.
#[cfg(any(feature = "redis", feature = "mysql", feature = "sqlite"))]
const NAMESPACE: &str = "default";

/// A deployment that can be started.
#[derive(Clone, Copy)]
pub struct Store {
    /// Its name on the command line.
    pub name: &'static str,
    /// Starts its servers.
    pub start: fn(&mut Network) -> Arena,
}

/// A running store.
pub struct Arena {
    /// farlock's URL for it, without options: farlock runs on its defaults.
    pub url: String,
    /// The other locks on it.
    pub peers: Vec<Box<dyn Contender>>,
    /// Counts the fields, rows or nodes in the store. It owns the servers.
    pub records: Box<dyn Fn() -> usize>,
}

/// The way from contenders to servers.
pub struct Network {
    delay: Option<Duration>,
    proxies: Vec<Proxy>,
}

impl Network {
    /// A direct one, or one that delays every request.
    pub fn delaying(delay: Option<Duration>) -> Self {
        Self { delay, proxies: Vec::new() }
    }

    /// The address by which contenders reach `server`.
    pub(crate) fn route(&mut self, server: SocketAddr) -> SocketAddr {
        let Some(delay) = self.delay else { return server };
        let proxy = Proxy::to(server);
        proxy.set(Flow::Delayed(delay), Flow::Open);
        let address = proxy.address();
        self.proxies.push(proxy);
        address
    }
}

/// Every store that this build has.
pub fn all() -> Vec<Store> {
    [
        #[cfg(feature = "redis")]
        redis::STORES,
        #[cfg(feature = "mysql")]
        mysql::STORES,
        #[cfg(feature = "sqlite")]
        sqlite::STORES,
        #[cfg(feature = "zookeeper")]
        zookeeper::STORES,
    ]
    .concat()
}
