//! An entry: the callers that share one claim at a time, and that claim.

use std::collections::VecDeque;
use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Effects, Reply};
use crate::backend::{Name, Serial, Ticket};
use crate::hold::{End, Hold};
use crate::{Error, Mode, Moment, Result};

pub(super) type Key = usize;

/// Whom a caller shares a claim with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Party {
    /// Nobody.
    Alone,
    /// This client's other waiters for the same plain mutex, one after another.
    Relay,
    /// The same owner's other callers, all at once.
    Owner(u64),
}

pub(super) struct Entry {
    pub(super) name: Name,
    pub(super) outbox: usize,
    pub(super) party: Party,
    pub(super) mode: Mode,
    /// In order of arrival, and so of id.
    pub(super) waiters: VecDeque<Waiter>,
    /// Whether some waiter may have run out of patience. It spares a search on every answer.
    pub(super) impatient: bool,
    /// Whether its long wait has been logged.
    pub(super) reported: bool,
    /// An owner's lost holds stay here until their guards go, so that re-entry reports the loss.
    pub(super) holders: SmallVec<[Holder; 1]>,
    pub(super) claim: Option<Claim>,
}

pub(super) struct Waiter {
    pub(super) id: u64,
    pub(super) mode: Mode,
    pub(super) site: &'static Location<'static>,
    pub(super) hold: Arc<Hold>,
    pub(super) since: Moment,
    pub(super) patient: bool,
    pub(super) reply: Reply,
}

pub(super) struct Holder {
    pub(super) id: u64,
    pub(super) mode: Mode,
    pub(super) site: &'static Location<'static>,
    pub(super) hold: Arc<Hold>,
    /// Why the hold ended, once its guard has been told.
    pub(super) end: Option<End>,
}

#[derive(Default)]
pub(super) struct Claim {
    pub(super) serial: Serial,
    /// Known once the store has answered. Only then may the claim be renewed.
    pub(super) ticket: Option<Ticket>,
    pub(super) granted: bool,
    /// Whether the store may have it.
    pub(super) sent: bool,
    /// When the last confirmed claim or renewal was sent.
    pub(super) renewed: Moment,
    /// Since when the store has owed an answer, and why, if it said.
    pub(super) asked: Option<Moment>,
    pub(super) trouble: Option<Error>,
    pub(super) renewing: bool,
    pub(super) checking: bool,
    /// The answer that is on its way will not do, as when a hint came that may be newer.
    pub(super) look_again: bool,
    /// A grant that was pushed before the claim was answered.
    pub(super) pushed: Option<Ticket>,
    pub(super) run: Option<Run>,
    /// Lost or revoked: it is neither renewed nor handed on.
    pub(super) doomed: bool,
    pub(super) keep: Keep,
}

/// The holds that one claim has served.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) began: Moment,
    pub(super) pass: u8,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Keep {
    #[default]
    No,
    /// Asked of the store for a caller that may yet give up, so a release undoes it.
    Asked,
    Promised,
}

impl Entry {
    pub(super) fn live_holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(|holder| holder.end.is_none())
    }

    pub(super) fn is_held(&self) -> bool {
        self.live_holders().next().is_some()
    }

    pub(super) fn waiter_index(&self, id: u64) -> Option<usize> {
        self.waiters.binary_search_by_key(&id, |waiter| waiter.id).ok()
    }

    /// Answers and removes the waiters that are `chosen`.
    pub(super) fn dismiss(
        &mut self,
        effects: &mut Effects,
        result: &Result<bool>,
        chosen: impl Fn(&Waiter) -> bool,
    ) -> usize {
        let before = self.waiters.len();
        for waiter in std::mem::take(&mut self.waiters) {
            if chosen(&waiter) {
                effects.reply(Some(waiter.reply), result.clone());
            } else {
                self.waiters.push_back(waiter);
            }
        }
        before - self.waiters.len()
    }

    /// Tells the guards whose holds have ended.
    pub(super) fn notice_ends(&mut self, now: Moment, effects: &mut Effects) {
        for holder in self.holders.iter_mut().filter(|holder| holder.end.is_none()) {
            holder.end = holder.hold.ended_by(now);
            if let Some(end) = holder.end {
                effects.lost(holder.hold.clone(), self.name.clone(), end);
                if let Some(claim) = &mut self.claim {
                    claim.doomed |= end != End::MaxHold;
                }
            }
        }
    }

    pub(super) fn doom(&mut self, end: End) {
        self.live_holders().for_each(|holder| holder.hold.end(end));
        if let Some(claim) = &mut self.claim {
            claim.doomed = true;
        }
    }
}
