//! Redis, alone and with company.

use std::net::SocketAddr;

use farlock_testkit::redis::{Cluster, Engine, Independent, RedisServer, Replicated, Sentinel};
use farlock_testkit::wait_until;

use super::{Deployment, Nemesis, Servers, fell, fell_one};

/// One server that comes back empty.
pub const REDIS: Deployment = Deployment::new("redis", || Box::new(RedisServer::start()));

/// One server that comes back from a snapshot.
pub const REDIS_SNAPSHOTS: Deployment =
    Deployment::new("redis-snapshots", || Box::new(Snapshots(RedisServer::start())));

/// A primary and a replica behind an address that moves.
pub const REPLICATED: Deployment =
    Deployment::new("redis-replicated", || Box::new(Replicated::start(Engine::System)));

/// A primary, a replica and three Sentinels.
pub const SENTINEL: Deployment =
    Deployment::new("sentinel", || Box::new(Sentinel::start(Engine::System)));

/// Three shards, each with a replica.
pub const CLUSTER: Deployment =
    Deployment::new("cluster", || Box::new(Cluster::start(Engine::System)));

/// Five independent servers.
pub const REDLOCK: Deployment = Deployment {
    has_queues: false,
    ..Deployment::new("redlock", || Box::new(Independent::start(Engine::System)))
};

fn addresses<'a>(servers: impl IntoIterator<Item = &'a RedisServer>) -> Vec<SocketAddr> {
    servers.into_iter().map(RedisServer::address).collect()
}

fn records(servers: &[RedisServer], namespace: &str) -> usize {
    let primaries = servers.iter().filter(|server| is_primary(server));
    farlock_testkit::redis::records(primaries.map(RedisServer::url), namespace)
}

fn is_primary(server: &RedisServer) -> bool {
    server.info("role").as_deref() == Some("master")
}

fn until_paired(servers: &[RedisServer]) {
    let is_linked =
        |server: &&RedisServer| server.info("master_link_status").as_deref() == Some("up");
    wait_until("each primary has its replica", || {
        servers.iter().filter(is_linked).count() == servers.len() / 2
    });
}

impl Servers for RedisServer {
    fn url(&self) -> String {
        self.url()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.address()]
    }

    fn records(&self, namespace: &str) -> usize {
        records(std::slice::from_ref(self), namespace)
    }

    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        if nemesis.pick(2) == 0 {
            nemesis.fault("the server restarts at once");
            self.restart();
        } else {
            fell_one(nemesis, "the server", self);
        }
    }

    fn wipe(&mut self) {
        self.restart();
    }
}

struct Snapshots(RedisServer);

impl Servers for Snapshots {
    fn url(&self) -> String {
        self.0.url()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        self.0.addresses()
    }

    fn records(&self, namespace: &str) -> usize {
        self.0.records(namespace)
    }

    /// At the snapshot's age here, some claims in it have expired and some have not.
    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        nemesis.recorder.note("the server saves a snapshot");
        self.0.query::<()>(&["SAVE"]);
        nemesis.rest(nemesis.lease / 2);
        nemesis.fault("the server restarts from its snapshot");
        self.0.restart();
    }
}

impl Servers for Replicated {
    fn url(&self) -> String {
        self.url()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.front.address()]
    }

    fn records(&self, namespace: &str) -> usize {
        records(&self.servers, namespace)
    }

    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        let (primary, replica) = (self.primary(), 1 - self.primary());
        match nemesis.pick(4) {
            0 => fell_one(nemesis, "the replica", &mut self.servers[replica]),
            1 => fell_one(nemesis, "the primary", &mut self.servers[primary]),
            2 => {
                nemesis.fault("the primary is killed, and the replica promoted");
                self.servers[primary].kill();
                self.fail_over();
                self.servers[primary].restart();
            }
            _ => {
                nemesis.fault("the replica is promoted, and the primary is not told");
                self.fail_over();
                nemesis.linger();
            }
        }
        self.rejoin();
    }
}

impl Servers for Sentinel {
    fn url(&self) -> String {
        self.url()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        addresses(self.servers.iter().chain(&self.sentinels))
    }

    fn name_each_other(&self) -> bool {
        true
    }

    fn records(&self, namespace: &str) -> usize {
        records(&self.servers, namespace)
    }

    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        let Some(primary) = self.primary() else { return };
        match nemesis.pick(5) {
            0 => {
                let index = nemesis.pick(self.sentinels.len());
                fell_one(nemesis, "a Sentinel", &mut self.sentinels[index]);
            }
            1 => fell_one(nemesis, "the replica", &mut self.servers[1 - primary]),
            2 => fell_one(nemesis, "the primary", &mut self.servers[primary]),
            _ => fell_until_replaced(nemesis, &mut self.servers, primary),
        }
        // A restarted replica has forgotten its primary, and the Sentinels take long to tell it.
        wait_until("the pair is whole", || {
            let Some(primary) = self.primary().filter(|&i| is_primary(&self.servers[i])) else {
                return false;
            };
            let (other, port) =
                (&self.servers[1 - primary], self.servers[primary].address().port());
            let agreed = self.sentinels.iter().all(|sentinel| {
                let state = sentinel.try_query::<Vec<String>>(&["SENTINEL", "MASTER", Self::NAME]);
                state.is_ok_and(|state| {
                    state.contains(&port.to_string())
                        && state.iter().filter(|f| *f == "master").count() == 2
                })
            });
            if agreed && is_primary(other) {
                other.query::<()>(&["REPLICAOF", "127.0.0.1", &port.to_string()]);
            }
            other.info("master_link_status").as_deref() == Some("up")
        });
    }
}

/// Keeps a primary down until its replica has taken over, or it is clear that it will not.
fn fell_until_replaced(nemesis: &mut Nemesis<'_>, servers: &mut [RedisServer], primary: usize) {
    let wanted = servers.len() / 2;
    let (before, rest) = servers.split_at_mut(primary);
    let (primary, after) = rest.split_at_mut(1);
    fell(nemesis, "a primary, until it is replaced", primary, |nemesis| {
        let primaries = || before.iter().chain(&*after).filter(|server| is_primary(server)).count();
        let pause = || std::thread::sleep(std::time::Duration::from_millis(100));
        if (0..80).inspect(|_| pause()).any(|_| primaries() >= wanted) {
            nemesis.recorder.note("its replica has taken over");
        }
        nemesis.linger();
    });
}

impl Servers for Cluster {
    fn url(&self) -> String {
        self.url()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        addresses(&self.servers)
    }

    fn name_each_other(&self) -> bool {
        true
    }

    fn records(&self, namespace: &str) -> usize {
        records(&self.servers, namespace)
    }

    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        let index = nemesis.pick(self.servers.len());
        if is_primary(&self.servers[index]) && nemesis.pick(2) == 0 {
            fell_until_replaced(nemesis, &mut self.servers, index);
        } else if !is_primary(&self.servers[index]) && nemesis.pick(2) == 0 {
            nemesis.fault(format_args!("node {index} takes over by hand"));
            let _ = self.servers[index].try_query::<()>(&["CLUSTER", "FAILOVER"]);
            nemesis.linger();
        } else {
            fell_one(nemesis, &format!("node {index}"), &mut self.servers[index]);
        }
        until_paired(&self.servers);
    }
}

impl Servers for Independent {
    fn url(&self) -> String {
        self.url()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        addresses(&self.servers)
    }

    fn records(&self, namespace: &str) -> usize {
        records(&self.servers, namespace)
    }

    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        let count = [1, 1, 2, 2, 3, 5][nemesis.pick(6)];
        let first = nemesis.pick(self.servers.len() - count + 1);
        let range = first..first + count;
        fell(nemesis, &format!("servers {range:?}"), &mut self.servers[range], Nemesis::linger);
    }

    fn wipe(&mut self) {
        self.servers.iter_mut().for_each(RedisServer::restart);
    }
}
