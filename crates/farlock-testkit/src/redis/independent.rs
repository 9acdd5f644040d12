//! Servers for Redlock.

use super::{Engine, RedisServer, addresses};

/// Servers that know nothing of each other.
pub struct Independent {
    /// All of them.
    pub servers: Vec<RedisServer>,
}

impl Independent {
    /// Starts five.
    pub fn start(engine: Engine) -> Self {
        Self { servers: (0..5).map(|_| RedisServer::of(engine, &[])).collect() }
    }

    /// Their `redlock://` URL, without options.
    pub fn url(&self) -> String {
        format!("redlock://{}", addresses(&self.servers))
    }
}
