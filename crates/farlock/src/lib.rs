//! Distributed locks behind one async API.
//!
//! ```
//! use farlock::prelude::*;
//!
//! # #[tokio::main] async fn main() -> farlock::Result<()> {
//! let locks = farlock::connect("memory:?namespace=shop").await?;
//!
//! let guard = locks.mutex("stock:1001").lock().await?; // renewed for as long as it lives
//! println!("writing under fence {}", guard.fence());
//! guard.unlock().await?; // dropping it releases too
//! # Ok(()) }
//! ```
//!
//! Each store is a feature: `redis`, `mysql`, `sqlite`, `zookeeper`. None is on by default, and
//! `memory:` is always there. The features `blocking`, `metrics`, `serde` and `tower` add what
//! they name.

#[cfg(feature = "blocking")]
pub mod blocking;
#[cfg(feature = "serde")]
mod config;
mod connect;
#[cfg(feature = "tower")]
pub mod tower;

#[cfg(feature = "serde")]
pub use config::Config;
pub use connect::{connect, connect_lazy};
pub use farlock_core::backend::{Credentials, Login};
pub use farlock_core::memory::Memory;
pub use farlock_core::{
    Acquiring, ClaimInfo, Claimant, Clock, Election, Error, ErrorKind, Fence, Finding, Follower,
    Guard, Handle, Held, Leader, Leadership, Load, Lock, LockExt, Locks, Mode, Options, Owner,
    Queue, Result, RwLock, Semaphore, limits,
};
#[cfg(feature = "mysql")]
pub use farlock_mysql::Mysql;
#[cfg(feature = "redis")]
pub use farlock_redis::{Redis, Redlock};
#[cfg(feature = "sqlite")]
pub use farlock_sqlite::Sqlite;
#[cfg(feature = "zookeeper")]
pub use farlock_zookeeper::ZooKeeper;

/// The SQL that creates farlock's tables, for those who manage their own schema.
pub mod schema {
    #[cfg(feature = "mysql")]
    pub use farlock_mysql::SCHEMA as MYSQL;
    #[cfg(feature = "sqlite")]
    pub use farlock_sqlite::SCHEMA as SQLITE;
}

/// The traits whose methods take locks, and the types that signatures most often name.
pub mod prelude {
    pub use crate::{Fence, Guard, Held, Lock, LockExt, Locks, Owner};
}

/// Compiles the code in the README and the guides.
#[cfg(all(doctest, feature = "redis"))]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/locks.md")]
#[doc = include_str!("../../../docs/services.md")]
struct Manual;
