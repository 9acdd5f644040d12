//! The workloads and reports behind `farlock bench`, and behind the comparison with other locks.

mod charts;
mod contender;
mod measure;
mod ours;
mod report;
mod results;
mod workload;

pub use charts::{rates_chart, throughput_chart, waits_chart};
pub use contender::{Contender, Locker, Section};
pub use measure::{Sample, drive};
pub use ours::{Farlock, Kind};
pub use report::Report;
pub use results::{Row, Schedule, compare, table};
pub use workload::{Names, Series, Workload};

/// Whatever a contender fails with.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// A result whose error is any [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
