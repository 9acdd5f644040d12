//! Throwaway servers on loopback, and a proxy that breaks the way to them.
//!
//! Everything here panics when it fails, so a missing server fails a test and never skips it.

pub mod mysql;
mod port;
mod process;
mod proxy;
pub mod redis;
#[cfg(feature = "sql")]
pub mod sql;
mod tls;
pub mod zookeeper;

pub use port::Port;
pub use process::{Process, Scratch, program, wait_until};
pub use proxy::{Flow, Proxy};
pub use tls::Certificates;
