//! What farlock's MySQL and SQLite backends have in common. Applications have no use for it.
//!
//! One table holds everything. Each lock in use has a row of its own, which hands out its tickets
//! and has a *seat* for a claim that found the lock free. Claims that find it taken get rows of
//! their own, the *line*. The seat can only be taken while the line is empty, so whoever is in it
//! holds the lock, and an uncontended lock costs one row write to take and one to release.
//!
//! Every write is conditional and safe to repeat, and none is trusted: what became of an operation
//! is decided here, from rows read after the commit in the same round trip.

mod batch;
mod decide;
mod dialect;
mod notes;
mod queue;
mod reads;
mod record;
mod sighting;
mod sweep;
mod table;
mod writes;

use std::time::Duration;

pub use dialect::Dialect;
use farlock_core::backend::async_trait;
use farlock_core::{Finding, Result};
pub use notes::Notes;
pub use record::{Reply, check_format, reply};
pub use table::{Server, Table, replaced};

/// A time or a span by the store's clock, in microseconds.
pub type Micros = i64;

/// Stands in statements for the store's time, which is read once for a whole [`Trip`].
pub const NOW: &str = "@now";

/// What is sent in one round trip. Users' text appears in it only as hex literals.
#[derive(Debug, Default)]
pub struct Trip {
    /// A query to run first.
    pub before: Option<String>,
    /// Statements to commit together. No query runs inside their transaction, so a client that
    /// stops reading holds no row locks.
    pub writes: Vec<String>,
    /// A query to run after the commit.
    pub after: Option<String>,
}

/// One connection to a database that has the table.
#[async_trait]
pub trait Database: Send + 'static {
    /// How it spells things.
    const DIALECT: Dialect;

    /// Makes a round trip, and gives its [`reply`].
    async fn run(&mut self, trip: &Trip) -> Result<Reply>;

    /// See [`Connection::inspect`](farlock_core::backend::Connection::inspect).
    async fn inspect(&mut self) -> Result<Vec<Finding>>;
}

/// The query for the stored format's name. It works on every format, and so goes first.
pub const FORMAT_QUERY: &str = "SELECT mode FROM farlock WHERE lock_key = x''";

fn micros(duration: Duration) -> Micros {
    duration.as_micros().min(1 << 60) as Micros
}

fn duration(micros: Micros) -> Duration {
    Duration::from_micros(micros.try_into().unwrap_or(0))
}
