//! The local clock that deadlines are measured on.

use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Which clock a client keeps time by, and so where its renewals run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clock {
    /// A monotonic clock that counts suspend. Renewals run on the client's own thread.
    #[default]
    System,
    /// tokio's clock, for tests that pause it. Renewals run on the caller's runtime, so blocking
    /// that runtime loses locks.
    Tokio,
}

/// A reading of a [`Clock`]. Its arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub(crate) u64);

impl Clock {
    /// The present.
    pub fn now(self) -> Moment {
        match self {
            Self::System => system_now(),
            Self::Tokio => reading(tokio::time::Instant::now().into_std()),
        }
    }

    pub(crate) fn instant_of(self, moment: Moment) -> Instant {
        // The instant is read first, so that a pause between the two readings errs early.
        let instant = match self {
            Self::System => Instant::now(),
            Self::Tokio => tokio::time::Instant::now().into_std(),
        };
        instant + (moment - self.now())
    }
}

#[cfg(unix)]
fn system_now() -> Moment {
    use rustix::time::{ClockId, clock_gettime};
    // Linux's monotonic clock stops during suspend; that of macOS does not.
    #[cfg(target_os = "linux")]
    let now = clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let now = clock_gettime(ClockId::Monotonic);
    Moment(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}

#[cfg(not(unix))]
fn system_now() -> Moment {
    reading(Instant::now())
}

fn reading(instant: Instant) -> Moment {
    // A paused clock can stand before the first reading, so that is not the zero of the scale.
    const FIRST_READING: Moment = Moment(1 << 60);
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    let later = FIRST_READING + instant.saturating_duration_since(*FIRST);
    Moment(later.0 - nanos(FIRST.saturating_duration_since(instant)))
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Moment {
    pub(crate) const PAST: Self = Self(0);
    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// The next multiple of `period`, so that timers of one period fire together.
    pub(crate) fn next_beat(self, period: Duration) -> Self {
        Self(self.0 - self.0 % nanos(period).max(1)) + period
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
