//! The validity of one guard's hold on one lock, readable without the client's state.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64};

use tokio::sync::Notify;

use crate::{Clock, Error, ErrorKind, Fence, Moment};

/// Why a hold ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum End {
    #[error("was released")]
    Released,
    #[error("could not be renewed within its lease")]
    Expired,
    #[error("reached its max_hold")]
    MaxHold,
    #[error("was revoked")]
    Revoked,
    #[error("is no longer in the store")]
    Gone,
}

impl End {
    pub(crate) fn error(self, name: &str) -> Error {
        ErrorKind::Lost.because(format_args!("the hold on {name:?} {self}"))
    }
}

#[derive(Debug)]
pub(crate) struct Hold {
    fence: AtomicI64,
    /// [`Moment::PAST`] before the grant and after the end, and then never extended.
    renewed_until: AtomicU64,
    capped_at: AtomicU64,
    end: OnceLock<End>,
    ended: Notify,
}

impl Hold {
    pub(crate) fn new() -> Self {
        Self {
            fence: 0.into(),
            renewed_until: Moment::PAST.0.into(),
            capped_at: Moment::NEVER.0.into(),
            end: OnceLock::new(),
            ended: Notify::new(),
        }
    }

    pub(crate) fn begin(&self, fence: Fence, deadline: Moment) {
        self.fence.store(fence.into(), Release);
        self.renewed_until.store(deadline.0, SeqCst);
    }

    pub(crate) fn fence(&self) -> Fence {
        self.fence.load(Acquire).into()
    }

    pub(crate) fn cap(&self, at: Moment) {
        self.capped_at.fetch_min(at.0, SeqCst);
    }

    pub(crate) fn extend(&self, now: Moment, deadline: Moment) {
        let _ = self
            .renewed_until
            .fetch_update(SeqCst, SeqCst, |until| (now.0 < until).then_some(until.max(deadline.0)));
    }

    pub(crate) fn deadline(&self) -> Moment {
        Moment(self.renewed_until.load(SeqCst).min(self.capped_at.load(SeqCst)))
    }

    /// Why the hold is over, if it is. Seeing it expired seals it, so that a renewal's answer that
    /// is being handled at that moment cannot bring it back.
    pub(crate) fn ended_by(&self, now: Moment) -> Option<End> {
        let capped_at = self.capped_at.load(SeqCst);
        let seal = |until: u64| (now.0 >= until.min(capped_at)).then_some(Moment::PAST.0);
        self.renewed_until.fetch_update(SeqCst, SeqCst, seal).ok()?;
        Some(*self.end.get_or_init(|| if now.0 >= capped_at { End::MaxHold } else { End::Expired }))
    }

    /// Ends the hold. [`Hold::wake`] follows, once the client's state is unlocked.
    pub(crate) fn end(&self, end: End) {
        self.end.get_or_init(|| end);
        self.renewed_until.store(Moment::PAST.0, SeqCst);
    }

    pub(crate) fn wake(&self) {
        self.ended.notify_waiters();
    }

    pub(crate) async fn until_ended(&self, clock: Clock) -> End {
        loop {
            let ended = self.ended.notified();
            let now = clock.now();
            if let Some(end) = self.ended_by(now) {
                return end;
            }
            let _ = tokio::time::timeout(self.deadline() - now, ended).await;
        }
    }
}
