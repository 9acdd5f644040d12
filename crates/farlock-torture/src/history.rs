//! What happened in a run.

use std::collections::HashMap;
use std::fmt;

use farlock::Clock;
use farlock_core::Moment;
use serde::{Deserialize, Serialize};

/// Nanoseconds on the host's monotonic clock, which all its processes share.
pub(crate) type Time = u64;

pub(crate) fn now() -> Time {
    (Clock::System.now() - Moment::default()).as_nanos() as Time
}

pub(crate) const PERMITS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Mutex,
    FairMutex,
    Write,
    Read,
    /// So many of [`PERMITS`].
    Permits(u32),
}

impl Kind {
    /// How much of a lock it takes, out of [`PERMITS`]. Readers share one part among them all.
    pub(crate) fn weight(self) -> u32 {
        match self {
            Self::Mutex | Self::FairMutex | Self::Write => PERMITS,
            Self::Read => 0,
            Self::Permits(count) => count,
        }
    }

    pub(crate) fn is_exclusive(self) -> bool {
        matches!(self, Self::Mutex | Self::FairMutex | Self::Write)
    }

    pub(crate) fn conflicts_with(self, other: Self) -> bool {
        self.is_exclusive() || other.is_exclusive() || self.weight() + other.weight() > PERMITS
    }
}

/// One guard's hold on one lock.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub(crate) process: u32,
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) fence: Option<i64>,
    pub(crate) called: Time,
    /// The guard said that it was held after each of these times was read, so it was in between.
    pub(crate) from: Time,
    pub(crate) until: Time,
    /// From this time on, it only read.
    pub(crate) downgraded: Option<Time>,
    pub(crate) lost: bool,
}

impl Hold {
    pub(crate) fn kind_at(&self, time: Time) -> Kind {
        if self.downgraded.is_some_and(|at| at <= time) { Kind::Read } else { self.kind }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}'s {:?} on {:?}", self.process, self.kind, self.name)?;
        self.fence.map_or(Ok(()), |fence| write!(f, " with fence {fence}"))
    }
}

/// What a client says. Only the two uses of a counter are answered.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    /// A long hold is told several times, in case its process is killed.
    Hold(u64, Hold),
    Read {
        name: String,
        fence: i64,
    },
    Write {
        name: String,
        fence: i64,
        value: u64,
    },
    /// The client was told something that no fault excuses.
    Wrong(String),
    /// After the healing, it has had every lock and has nothing on its hands.
    Finished,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) began: Time,
    pub(crate) holds: HashMap<u64, Hold>,
    /// When a listing first showed the claim with this fence waiting.
    pub(crate) seen_waiting: HashMap<(String, i64), Time>,
    pub(crate) counters: HashMap<String, crate::Counter>,
    /// Faults and their ends.
    pub(crate) notes: Vec<(Time, String)>,
    pub(crate) faults: usize,
    pub(crate) wrongs: Vec<(Time, String)>,
    /// The numbers of the client processes that have not finished.
    pub(crate) unfinished: Vec<u32>,
    pub(crate) left_behind: Option<String>,
}
