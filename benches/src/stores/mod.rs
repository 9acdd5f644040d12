//! The stores that can be started, each with its peers.

#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::any::Any;
use std::net::SocketAddr;
use std::time::Duration;

use farlock_bench::Contender;
use farlock_testkit::{Flow, Proxy};

#[derive(Clone, Copy)]
pub(crate) struct Store {
    pub(crate) name: &'static str,
    pub(crate) start: fn(&mut Network) -> Arena,
}

/// A running store.
pub(crate) struct Arena {
    /// farlock's URL for it, without options: farlock runs on its defaults.
    pub(crate) url: String,
    pub(crate) peers: Vec<Box<dyn Contender>>,
    pub(crate) _servers: Box<dyn Any>,
}

/// The way from contenders to servers.
pub(crate) struct Network {
    delay: Option<Duration>,
    proxies: Vec<Proxy>,
}

impl Network {
    pub(crate) fn delaying(delay: Option<Duration>) -> Self {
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

pub(crate) fn all() -> Vec<Store> {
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
