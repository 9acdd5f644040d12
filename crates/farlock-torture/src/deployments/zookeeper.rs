//! ZooKeeper, alone and as three.

use std::net::SocketAddr;

use farlock_testkit::zookeeper::{Ensemble, ZooKeeperServer};

use super::{Deployment, Nemesis, Servers, fell_one};

/// One server.
pub const ZOOKEEPER: Deployment =
    Deployment::new("zookeeper", || Box::new(ZooKeeperServer::start()));

/// Three servers.
pub const ENSEMBLE: Deployment = Deployment::new("ensemble", || Box::new(Ensemble::start()));

impl Servers for ZooKeeperServer {
    fn url(&self) -> String {
        self.url()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.address()]
    }

    /// Those of every namespace.
    fn records(&self, _namespace: &str) -> usize {
        self.nodes()
    }

    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        fell_one(nemesis, "the server", self);
    }

    fn wipe(&mut self) {
        Self::wipe(self);
        self.restart();
    }
}

impl Servers for Ensemble {
    fn url(&self) -> String {
        self.url()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        (0..3).map(|index| self.server(index).address()).collect()
    }

    fn records(&self, namespace: &str) -> usize {
        self.server(self.leader()).records(namespace)
    }

    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        let leader = self.leader();
        let (who, offsets): (_, &[usize]) = match nemesis.pick(6) {
            0..3 => ("the leader", &[0]),
            3 | 4 => ("a follower", &[1]),
            _ => ("both followers", &[1, 2]),
        };
        let chosen = offsets.iter().map(|offset| (leader + offset) % 3);
        if nemesis.pick(2) == 0 {
            nemesis.fault(format_args!("{who}: frozen"));
            chosen.clone().for_each(|index| self.server(index).freeze());
            nemesis.linger();
            chosen.for_each(|index| self.server(index).thaw());
        } else {
            nemesis.fault(format_args!("{who}: killed"));
            chosen.clone().for_each(|index| self.kill(index));
            nemesis.linger();
            chosen.for_each(|index| self.restart(index));
        }
        self.until_whole();
    }
}
