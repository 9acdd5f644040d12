//! The client under tokio's paused clock, against a faulty store in memory.

mod directed;
mod judge;
mod network;
mod order;
mod schedules;
mod store;
mod task;
mod world;
