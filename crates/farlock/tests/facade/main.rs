//! The facade, as applications use it.

#[cfg(feature = "blocking")]
mod blocking;
#[cfg(feature = "serde")]
mod config;
mod election;
mod logs;
#[cfg(feature = "metrics")]
mod metrics;
mod paused_clock;
#[cfg(feature = "redis")]
mod pod;
#[cfg(feature = "tower")]
mod tower;
mod urls;
