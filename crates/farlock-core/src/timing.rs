//! Every interval that the client keeps, derived from the lease and the time-out.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::Moment;

const MILLISECOND: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) lease: Duration,
    pub(crate) timeout: Duration,
    pub(crate) lag_percent: u8,
}

impl Timing {
    /// How long one client's tasks pass a mutex among themselves before they rejoin the queue.
    pub(crate) const RELAY_RUN: Duration = Duration::from_millis(3);

    /// How many times in a row a waiter without wake-ups looks on coming to the front of a moving
    /// queue. The shortest pause that a timer gives is longer than many holds.
    pub(crate) const EAGER_LOOKS: u8 = 12;

    /// The period of the keeper's rounds.
    pub(crate) fn tick(self) -> Duration {
        (self.lease / 20).min(self.timeout / 10).clamp(MILLISECOND, 100 * MILLISECOND)
    }

    /// How long before a request was sent the store may have begun the lease that it confirms.
    fn lag(self) -> Duration {
        self.lease * self.lag_percent.into() / 100
    }

    /// The deadline of a hold that the store confirmed in answer to a request sent at `sent`.
    /// The margin covers clocks whose rates differ by 1%, and coarse timers.
    pub(crate) fn deadline(self, sent: Moment) -> Moment {
        sent + self.lease.saturating_sub(self.lag() + self.lease / 50 + 5 * MILLISECOND)
    }

    /// A tick early, so that the renewal leaves within a third of the lease. A lag brings it
    /// forward, so that an outage of a third of the lease still ends before the deadline.
    pub(crate) fn renewal_due(self, renewed: Moment) -> Moment {
        renewed + (self.lease / 3).saturating_sub(self.lag() / 2 + self.tick())
    }

    /// After this a grant is renewed before it becomes a guard, which would else start half spent.
    pub(crate) fn fresh_until(self, renewed: Moment) -> Moment {
        renewed + self.lease.saturating_sub(self.lag()) / 2
    }

    /// Short enough that a renewal stuck at the end of an outage of a third of the lease can
    /// still be sent again in time.
    pub(crate) fn renewal_attempt(self) -> Duration {
        (self.lease / 6).min(Duration::from_secs(5))
    }

    /// Short enough to leave a caller a second attempt, on a new connection.
    pub(crate) fn ordinary_attempt(self) -> Duration {
        (self.timeout / 3).min(Duration::from_secs(5))
    }

    pub(crate) fn backoff(self) -> ExponentialBackoff {
        // Jitter at most doubles a delay.
        ExponentialBuilder::new()
            .with_min_delay(2 * MILLISECOND)
            .with_max_delay((self.lease / 40).min(250 * MILLISECOND))
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(fastrand::u64(..))
            .build()
    }

    /// The longest that a waiter goes without looking, for expiries and lost wake-ups.
    pub(crate) fn slowest_poll(self) -> Duration {
        (self.lease / 4).min(500 * MILLISECOND)
    }

    /// When a waiter that gets no wake-ups looks next: by the time that it could be at the front,
    /// and less often the longer its queue stands still. Powers of two let the polls of many names
    /// share a batch.
    pub(crate) fn next_poll(self, now: Moment, ahead: u32, still_for: Duration) -> Moment {
        let millis = (still_for.as_millis() / 8).clamp(1, 1024);
        let pace = (MILLISECOND * (1 << millis.ilog2())).min(self.slowest_poll());
        // About the least that turns take in a store that is polled. A measured time would not do:
        // waiters that oversleep lengthen it, and then all sleep longer.
        let to_front = MILLISECOND * (ahead.saturating_sub(1).saturating_mul(3) / 4);
        (now + to_front.min(self.slowest_poll() - pace)).next_beat(pace)
    }

    pub(crate) fn sweep(self) -> Duration {
        self.lease.min(Duration::from_secs(30))
    }
}
