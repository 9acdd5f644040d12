//! farlock's Redis backends. Applications turn on the `redis` feature of the `farlock` crate.

mod backend;
mod call;
mod cluster;
#[cfg(test)]
mod differential;
mod errands;
mod errors;
mod inspect;
mod listen;
mod listing;
mod location;
mod net;
mod node;
mod patience;
mod primary;
mod redlock;
mod remote;
mod replicas;
mod scripts;
mod sentinel;
mod site;
mod wire;

pub use backend::Redis;
pub use redlock::Redlock;
