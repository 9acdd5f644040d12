//! The facade with all its features, as applications use it.

mod blocking;
mod changing_store;
mod config;
mod election;
mod examples;
mod logs;
mod metrics;
mod paused_clock;
mod pod;
mod pools;
mod stores;
mod tower;
