//! Runs client processes against real servers while it breaks both and the network between them,
//! and checks the history that the clients record. See `docs/testing.md`.

mod check;
pub mod client;
mod counter;
pub mod deployments;
mod gateway;
mod history;
mod nemesis;
mod recorder;
mod run;
mod timeline;

pub use check::{Rule, Violation};
pub use counter::Counter;
pub use gateway::Gateway;
pub use run::{Plan, Report, Subject};
