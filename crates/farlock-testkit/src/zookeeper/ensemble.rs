//! Three servers that elect a leader.

use std::net::TcpStream;

use super::{TEST_SETTINGS, ZooKeeperServer};
use crate::{Port, wait_until};

/// Three servers, numbered from 0.
pub struct Ensemble {
    servers: [ZooKeeperServer; 3],
    _peer_ports: [[Port; 2]; 3],
}

impl Ensemble {
    /// Starts one, and waits until all its servers serve.
    pub fn start() -> Self {
        let peer_ports = [(); 3].map(|()| [Port::reserve(), Port::reserve()]);
        // A follower may lag by 2 s, and has 20 s to join.
        let mut settings = format!("{TEST_SETTINGS}syncLimit=20\ninitLimit=200\n");
        for (index, [quorum, election]) in peer_ports.iter().enumerate() {
            settings += &format!("server.{}=127.0.0.1:{quorum}:{election}\n", index + 1);
        }
        let mut servers = [1, 2, 3].map(|id| {
            let mut server = ZooKeeperServer::configure(&settings);
            server.main_class = "org.apache.zookeeper.server.quorum.QuorumPeerMain";
            std::fs::write(server.folder.path().join("data/myid"), id.to_string()).expect("an id");
            server
        });
        std::thread::scope(|scope| {
            for server in &mut servers {
                scope.spawn(|| server.restart());
            }
        });
        Self { servers, _peer_ports: peer_ports }
    }

    /// Its URL, with every host and without options.
    pub fn url(&self) -> String {
        let hosts = self.servers.each_ref().map(|server| server.address().to_string());
        format!("zookeeper://{}", hosts.join(","))
    }

    /// One server, for its address and to freeze or thaw it.
    pub fn server(&self, index: usize) -> &ZooKeeperServer {
        &self.servers[index]
    }

    /// Waits for a leader, and gives its number. A frozen server delays this by a second.
    pub fn leader(&self) -> usize {
        let mut leader = None;
        wait_until("the ensemble has a leader", || {
            leader = self.servers.iter().position(|s| s.mode().as_deref() == Some("leader"));
            leader.is_some()
        });
        leader.expect("a leader")
    }

    /// Kills one server, as a crash would.
    pub fn kill(&mut self, index: usize) {
        self.servers[index].kill();
    }

    /// Starts one server again with its data. It waits for the port only, since there may be no
    /// quorum to join.
    pub fn restart(&mut self, index: usize) {
        self.servers[index].launch(|address| TcpStream::connect(address).is_ok());
    }

    /// Waits until all three serve clients.
    pub fn until_whole(&self) {
        wait_until("the ensemble is whole", || self.servers.iter().all(|s| s.mode().is_some()));
    }
}
