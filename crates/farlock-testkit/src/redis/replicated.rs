//! A pair that is failed over by hand.

use super::{Engine, RedisServer};
use crate::Proxy;

/// A primary and a replica behind one address that moves, as a managed service has them.
pub struct Replicated {
    /// Both of them.
    pub servers: Vec<RedisServer>,
    /// Where clients connect. Connections that are open stay with their server when it moves.
    pub front: Proxy,
    primary: usize,
}

impl Replicated {
    /// Starts both, and waits until the replica has caught up.
    pub fn start(engine: Engine) -> Self {
        let servers = vec![RedisServer::of(engine, &[]), RedisServer::of(engine, &[])];
        let pair = Self { front: Proxy::to(servers[0].address()), servers, primary: 0 };
        pair.rejoin();
        pair
    }

    /// The URL of the address that moves, without options.
    pub fn url(&self) -> String {
        format!("redis://{}", self.front.address())
    }

    /// The index of the server that the address leads to.
    pub fn primary(&self) -> usize {
        self.primary
    }

    /// Promotes the replica and moves the address. The old primary is not told.
    pub fn fail_over(&mut self) {
        self.primary = 1 - self.primary;
        self.servers[self.primary].promote();
        self.front.retarget(self.servers[self.primary].address());
    }

    /// Makes the other server a replica of the primary, as it must be after a restart or failover.
    pub fn rejoin(&self) {
        self.servers[1 - self.primary].follow(self.servers[self.primary].address());
        self.servers[self.primary].until_replicated(1);
    }
}
