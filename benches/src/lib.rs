//! The stores that the benchmarks start, and the peers on each.

pub mod stores;
