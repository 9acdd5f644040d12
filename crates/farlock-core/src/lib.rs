//! The traits, grant rule and client behind farlock.
//!
//! Applications depend on the `farlock` crate, which re-exports what they need from here.
//! This crate is for writing a backend: start at [`backend`].

mod acquire;
pub mod backend;
mod client;
mod clock;
mod election;
mod error;
mod fence;
mod guard;
mod handle;
mod hold;
pub mod limits;
mod listing;
mod lock;
mod locks;
pub mod memory;
mod options;
mod owner;
pub mod rule;
mod state;
mod store_url;
mod telemetry;
mod timing;

pub use clock::{Clock, Moment};
pub use election::{Election, Follower, Leader, Leadership};
pub use error::{Error, ErrorKind, Result};
pub use fence::Fence;
pub use guard::{Guard, Held};
pub use handle::{Handle, RwLock, Semaphore};
pub use listing::{ClaimInfo, Claimant, Finding, Load, Queue};
pub use lock::{Acquiring, Lock, LockExt};
pub use locks::Locks;
pub use options::Options;
pub use owner::Owner;
pub use rule::Mode;
pub use store_url::StoreUrl;
