//! Redis servers, alone and as they are deployed.
//!
//! A deployment's servers are a public field, so that a test can kill, restart, freeze and thaw any.

mod bus;
mod cluster;
mod independent;
mod replicated;
mod sentinel;
mod server;

pub use cluster::Cluster;
pub use independent::Independent;
pub use replicated::Replicated;
pub use sentinel::Sentinel;
pub use server::{Engine, RedisServer};

/// `HOST:PORT,HOST:PORT...`
fn addresses(servers: &[RedisServer]) -> String {
    servers.iter().map(|server| server.address().to_string()).collect::<Vec<_>>().join(",")
}
