//! When to signal a command so that it is gone before its lock is.

use std::time::{Duration, Instant};

use farlock::{Clock, Error, ErrorKind, Held};
use farlock_core::Moment;

/// Timers stand still while the machine is suspended, so none is set for longer than this.
pub(super) const GLANCE: Duration = Duration::from_millis(100);

pub(super) struct Countdown {
    held: Held,
    /// The lease, or `max_hold` if that is shorter.
    span: Duration,
    capped_at: Option<Moment>,
    /// The last deadline seen while the lock was held. A revoked holder keeps its place until then.
    deadline: Moment,
}

impl Countdown {
    pub(super) fn new(held: &Held, lease: Duration, max_hold: Option<Duration>) -> Self {
        let now = Clock::System.now();
        Self {
            held: held.clone(),
            span: max_hold.map_or(lease, |max_hold| max_hold.min(lease)),
            capped_at: max_hold.map(|max_hold| now + max_hold),
            deadline: now,
        }
    }

    /// How long before the deadline SIGTERM goes out. It is late enough for the last renewal
    /// after an outage of a third of the lease.
    fn term_ahead(&self) -> Duration {
        self.span / 8
    }

    fn kill_ahead(&self) -> Duration {
        self.span / 40
    }

    /// The time between SIGTERM and SIGKILL.
    pub(super) fn notice(&self) -> Duration {
        self.term_ahead() - self.kill_ahead()
    }

    fn left(&mut self) -> Duration {
        let now = Clock::System.now();
        let left = self.held.deadline().saturating_duration_since(Instant::now());
        if self.held.is_held() {
            self.deadline = now + left;
        }
        self.deadline - Clock::System.now()
    }

    pub(super) fn until_term(&mut self) -> Duration {
        let left = self.left().saturating_sub(self.term_ahead());
        if self.held.is_held() { left } else { Duration::ZERO }
    }

    pub(super) fn until_kill(&mut self) -> Duration {
        self.left().saturating_sub(self.kill_ahead())
    }

    /// Completes when the lock is lost or about to be, with the reason.
    pub(super) async fn loss_nears(&mut self, name: &str) -> Error {
        while let left = self.until_term()
            && !left.is_zero()
        {
            let _ = tokio::time::timeout(left.min(GLANCE), self.held.lost()).await;
        }
        if !self.held.is_held() {
            return self.held.lost().await;
        }
        let capped = self.capped_at.is_some_and(|at| at - self.deadline < self.term_ahead());
        let why = if capped { "reached its --max-hold" } else { "could not be renewed in time" };
        ErrorKind::Lost.because(format_args!("the hold on {name:?} {why}"))
    }
}
