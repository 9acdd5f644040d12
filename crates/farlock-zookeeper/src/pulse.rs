//! Noticing that this process has been paused.
//!
//! During a pause the leader's clock for the session runs on, and a write does not set it back.
//! A new handshake does, so a connection that a pause has touched must not confirm anything.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use farlock_core::{Clock, Moment};
use tokio::time::{MissedTickBehavior, interval};

/// Runs from before a connection's handshake to its end.
pub(crate) struct Pulse {
    clock: Clock,
    longest_gap: Duration,
    polled: Moment,
}

impl Pulse {
    pub(crate) fn start(clock: Clock, longest_gap: Duration) -> Self {
        Self { clock, longest_gap, polled: clock.now() }
    }

    /// Gives up `work`, without polling it again, after a gap.
    pub(crate) async fn unless_paused<F: Future>(&mut self, work: F) -> Option<F::Output> {
        let (mut work, mut beats) = (pin!(work), interval(self.longest_gap / 4));
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        poll_fn(|context| {
            let now = self.clock.now();
            if now > std::mem::replace(&mut self.polled, now) + self.longest_gap {
                return Poll::Ready(None);
            }
            while beats.poll_tick(context).is_ready() {}
            work.as_mut().poll(context).map(Some)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep};

    use super::*;

    const GAP: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_is_no_pause_but_a_gap_during_or_between_works_is() {
        let mut pulse = Pulse::start(Clock::Tokio, GAP);
        assert_eq!(pulse.unless_paused(sleep(10 * GAP)).await, Some(()));
        assert_eq!(pulse.unless_paused(advance(2 * GAP)).await, None);
        advance(2 * GAP).await;
        assert_eq!(pulse.unless_paused(async {}).await, None);
    }
}
