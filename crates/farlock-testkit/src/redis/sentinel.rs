//! A pair that Sentinels fail over.

use std::collections::HashMap;

use super::{Engine, RedisServer, addresses};
use crate::wait_until;

/// A primary, a replica and three Sentinels, which fail over after two seconds.
pub struct Sentinel {
    /// The primary and the replica, in that order at first.
    pub servers: Vec<RedisServer>,
    /// The Sentinels.
    pub sentinels: Vec<RedisServer>,
}

impl Sentinel {
    /// What the Sentinels call the primary.
    pub const NAME: &str = "locks";

    /// Starts all five, and waits until they know each other.
    pub fn start(engine: Engine) -> Self {
        let servers = vec![RedisServer::of(engine, &[]), RedisServer::of(engine, &[])];
        servers[1].follow(servers[0].address());
        servers[0].until_replicated(1);
        let (name, port) = (Self::NAME, servers[0].address().port());
        let configuration = format!(
            "sentinel monitor {name} 127.0.0.1 {port} 2\n\
             sentinel down-after-milliseconds {name} 2000\n\
             sentinel failover-timeout {name} 4000\n"
        );
        let sentinels: Vec<_> =
            (0..3).map(|_| RedisServer::sentinel(engine, &configuration)).collect();
        wait_until("the Sentinels know everyone", || {
            sentinels.iter().all(|sentinel| {
                let state: HashMap<String, String> = sentinel.query(&["SENTINEL", "MASTER", name]);
                state["num-slaves"] == "1" && state["num-other-sentinels"] == "2"
            })
        });
        Self { servers, sentinels }
    }

    /// The `redis+sentinel://` URL, without options.
    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/{}", addresses(&self.sentinels), Self::NAME)
    }

    /// The index of the server that a majority of the Sentinels names, if there is one.
    pub fn primary(&self) -> Option<usize> {
        let ask = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::NAME];
        let named: Vec<(String, u16)> =
            self.sentinels.iter().filter_map(|sentinel| sentinel.try_query(&ask).ok()).collect();
        self.servers.iter().position(|server| {
            named.iter().filter(|(_, port)| *port == server.address().port()).count() >= 2
        })
    }
}
