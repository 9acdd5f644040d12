//! The deployments, each with the server faults that its promises cover.

mod redis;
mod sql;
mod zookeeper;

use std::net::SocketAddr;

use clap::builder::PossibleValue;
use tokio::runtime::Runtime;

pub use self::redis::*;
pub use self::sql::*;
pub use self::zookeeper::*;
pub use crate::nemesis::Nemesis;

pub(crate) const NAMESPACE: &str = "torture";

/// A way to run a store.
#[derive(Clone, Copy, Debug)]
pub struct Deployment {
    /// What the command calls it.
    pub name: &'static str,
    /// Starts its servers.
    pub start: fn() -> Box<dyn Servers>,
    /// Whether it has fair mutexes and semaphores.
    pub has_queues: bool,
}

impl Deployment {
    /// Every one.
    pub const ALL: &[Self] = &[
        REDIS,
        REDIS_SNAPSHOTS,
        REPLICATED,
        SENTINEL,
        CLUSTER,
        REDLOCK,
        MARIADB,
        MYSQL,
        MARIADB_REPLICATED,
        SQLITE,
        ZOOKEEPER,
        ENSEMBLE,
    ];

    const fn new(name: &'static str, start: fn() -> Box<dyn Servers>) -> Self {
        Self { name, start, has_queues: true }
    }
}

impl clap::ValueEnum for Deployment {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name.into())
    }
}

/// A deployment's running servers. No method may be called from async code.
pub trait Servers: Send + Sync {
    /// Their URL, without options.
    fn url(&self) -> String;

    /// Every address that a client may connect to.
    fn addresses(&self) -> Vec<SocketAddr>;

    /// Whether their replies send clients to each other's addresses.
    fn name_each_other(&self) -> bool {
        false
    }

    /// A count, read without farlock, that grows with what is stored for locks and claims.
    fn records(&self, namespace: &str) -> usize;

    /// Injects one fault, lets it last, and returns once the servers are whole again.
    fn upset(&mut self, nemesis: &mut Nemesis<'_>);

    /// Restarts them with none of farlock's data.
    fn wipe(&mut self) {
        panic!("these servers cannot be wiped");
    }
}

/// A server that can crash and freeze.
trait Server {
    fn freeze(&self);
    fn thaw(&self);
    fn kill(&mut self);
    fn restart(&mut self);
}

macro_rules! servers {
    ($($server:ty),*) => {$(
        impl Server for $server {
            fn freeze(&self) {
                Self::freeze(self);
            }
            fn thaw(&self) {
                Self::thaw(self);
            }
            fn kill(&mut self) {
                Self::kill(self);
            }
            fn restart(&mut self) {
                Self::restart(self);
            }
        }
    )*};
}

servers!(
    farlock_testkit::redis::RedisServer,
    farlock_testkit::mysql::MysqlServer,
    farlock_testkit::zookeeper::ZooKeeperServer
);

/// Freezes or kills some servers, and brings them back after `meanwhile`.
fn fell<'n, S: Server>(
    nemesis: &mut Nemesis<'n>,
    who: &str,
    servers: &mut [S],
    meanwhile: impl FnOnce(&mut Nemesis<'n>),
) {
    if nemesis.pick(3) == 0 {
        nemesis.fault(format_args!("{who}: frozen"));
        servers.iter().for_each(S::freeze);
        meanwhile(nemesis);
        servers.iter().for_each(S::thaw);
    } else {
        nemesis.fault(format_args!("{who}: killed"));
        servers.iter_mut().for_each(S::kill);
        meanwhile(nemesis);
        servers.iter_mut().for_each(S::restart);
    }
}

fn fell_one(nemesis: &mut Nemesis<'_>, who: &str, server: &mut impl Server) {
    fell(nemesis, who, std::slice::from_mut(server), Nemesis::linger);
}

pub(crate) fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime")
}
