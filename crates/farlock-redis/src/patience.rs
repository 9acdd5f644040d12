//! How long to wait for one server among several, or for replicas, so that a batch still ends within
//! the client's limit.

use std::time::Duration;

use farlock_core::backend::{Action, Op, TimeLimits};
use farlock_core::{Options, Result};

use crate::errors::silent;
use crate::net::Address;

#[derive(Clone, Copy)]
pub(crate) struct Patience {
    urgent: Duration,
    pub(crate) ordinary: Duration,
}

impl Patience {
    pub(crate) fn new(options: &Options) -> Self {
        let limits = TimeLimits::of(options);
        Self { urgent: limits.renewals * 3 / 4, ordinary: limits.others * 3 / 4 }
    }

    pub(crate) fn shortest(self) -> Duration {
        self.urgent.min(self.ordinary)
    }

    pub(crate) fn for_batch(self, batch: &[Op]) -> Duration {
        // Releases, too, can travel with the renewals.
        let may_be_urgent =
            |op: &Op| matches!(op.action, Action::Renew { .. } | Action::Release { .. });
        if batch.iter().all(may_be_urgent) { self.shortest() } else { self.ordinary }
    }

    /// It leaves time to ask the authority.
    pub(crate) fn for_replicas(self) -> Duration {
        (self.shortest() / 4).clamp(Duration::from_millis(1), Duration::from_millis(200))
    }
}

pub(crate) async fn within<T>(
    limit: Duration,
    server: &Address,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(silent(server, limit)))
}
