//! When waiting claims look at the store. Grants go in order, so of this client's waiters for
//! one name only those at the front need to look.

use std::collections::BTreeSet;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::entry::Key;
use super::{Carrier, State};
use crate::backend::{Name, Serial, Ticket};
use crate::timing::Timing;
use crate::{Moment, rule};

/// The most readers or permits that look along with a line's first waiter.
const LOOKING_TOGETHER: usize = 16;

/// Who passes on the store's wake-ups.
#[derive(Clone, Copy)]
pub(crate) enum Pusher {
    /// The backend, by means of its own.
    Backend,
    /// The task that calls [`Backend::listen`](crate::backend::Backend::listen).
    Listener,
}

#[derive(Default)]
pub(super) struct Polls {
    lines: HashMap<Name, Line>,
    /// For each [`Pusher`], whether it says that the store sends wake-ups.
    pushers: [bool; 2],
    /// Whether wake-ups get through.
    pushing: bool,
    /// No line is due before this.
    next: Moment,
    shared_grants: BTreeSet<Name>,
}

/// This client's waiting claims on one name.
#[derive(Default)]
struct Line {
    waiters: BTreeSet<(Ticket, Serial)>,
    /// Who was first at the last look, how many were ahead of it, and since when.
    first: Serial,
    ahead: u32,
    moved: Moment,
    due: Moment,
    /// How many more looks follow each other without a pause.
    eager_looks: u8,
}

/// When a waiter should look again.
pub(super) enum NextLook {
    Now,
    /// The keeper must wake sooner than it planned.
    Sooner,
    AsPlanned,
}

impl Line {
    fn plan(&mut self, now: Moment, timing: Timing, pushing: bool) {
        self.due = match pushing {
            true => now.next_beat(timing.slowest_poll()),
            false => timing.next_poll(now, self.ahead, now - self.moved),
        };
    }
}

impl Polls {
    /// Records where a claim stands.
    pub(super) fn stand(
        &mut self,
        now: Moment,
        timing: Timing,
        name: &Name,
        waiter: (Ticket, Serial),
        ahead: u32,
    ) -> NextLook {
        let line = self.lines.entry(name.clone()).or_default();
        line.waiters.insert(waiter);
        if line.waiters.first() != Some(&waiter) {
            return NextLook::AsPlanned;
        }
        if (line.first, line.ahead) != (waiter.1, ahead) {
            let has_come_to_the_front = ahead == 1 && line.ahead > 0;
            line.eager_looks = if has_come_to_the_front { Timing::EAGER_LOOKS } else { 0 };
            (line.first, line.ahead, line.moved) = (waiter.1, ahead, now);
        }
        line.plan(now, timing, self.pushing);
        let sooner = line.due < self.next;
        self.next = self.next.min(line.due);
        if self.pushing {
            return NextLook::AsPlanned;
        }
        if let Some(left) = line.eager_looks.checked_sub(1) {
            line.eager_looks = left;
            return NextLook::Now;
        }
        if sooner { NextLook::Sooner } else { NextLook::AsPlanned }
    }

    pub(super) fn leave(&mut self, name: &Name, ticket: Ticket, serial: Serial) {
        if let Some(line) = self.lines.get_mut(name) {
            line.waiters.remove(&(ticket, serial));
            if line.waiters.is_empty() {
                self.lines.remove(name);
            }
        }
    }

    pub(super) fn note_shared_grant(&mut self, name: &Name) {
        self.shared_grants.insert(name.clone());
    }

    pub(super) fn shrink(&mut self) {
        super::rounds::shrink(&mut self.lines);
    }
}

impl State {
    pub(crate) fn set_pushing(&mut self, now: Moment, pusher: Pusher, pushing: bool) {
        self.polls.pushers[pusher as usize] = pushing;
        self.review_pushing(now);
    }

    /// The caller's runtime has gone, and its listener with it.
    pub(crate) fn lose_caller(&mut self, now: Moment) {
        self.has_caller = false;
        self.set_pushing(now, Pusher::Listener, false);
    }

    /// A runtime that sends no batches hears no wake-ups either, and waiters may be on another.
    pub(super) fn review_pushing(&mut self, now: Moment) {
        let lanes = &self.outboxes[..self.renewals()];
        let is_heard = !self.has_caller || lanes.iter().all(|lane| lane.carrier == Carrier::Caller);
        let [by_backend, by_listener] = self.polls.pushers;
        let pushing = by_backend || (by_listener && is_heard);
        if std::mem::replace(&mut self.polls.pushing, pushing) != pushing {
            self.polls.lines.values_mut().for_each(|line| line.due = now);
            self.polls.next = now;
            self.effects.wake_keeper();
        }
    }

    /// Sends the polls that are due, and gives the time of the next.
    pub(super) fn poll(&mut self, now: Moment) -> Moment {
        let polls = &mut self.polls;
        let mut due = Vec::new();
        polls.next = Moment::NEVER;
        for (name, line) in &mut polls.lines {
            if line.due <= now {
                due.push(name.clone());
                line.plan(now, self.timing, polls.pushing);
            }
            polls.next = polls.next.min(line.due);
        }
        due.sort_unstable();
        due.iter().for_each(|name| self.look_at_front(now, name, LOOKING_TOGETHER));
        self.polls.next
    }

    /// After a poll found a reader or permits granted, asks for those that may have come in too.
    pub(super) fn look_behind_grants(&mut self, now: Moment) {
        for name in std::mem::take(&mut self.polls.shared_grants) {
            self.look_at_front(now, &name, usize::MAX);
        }
    }

    /// Asks for a line's first waiter, and for those that could come in with it, up to `most`.
    pub(super) fn look_at_front(&mut self, now: Moment, name: &Name, most: usize) {
        let Some(line) = self.polls.lines.get(name) else { return };
        let keys =
            line.waiters.iter().take(most).filter_map(|(_, serial)| self.by_serial.get(serial));
        let could_fit = rule::granted(keys.clone().map(|&key| self.entries[key].mode));
        let keys: SmallVec<[Key; 1]> = keys.take(could_fit).copied().collect();
        keys.into_iter().for_each(|key| self.look(now, key));
    }

    /// After this client's own release, unless the store will tell its waiters.
    pub(super) fn look_after_release(&mut self, now: Moment, name: &Name) {
        if !self.polls.pushing {
            self.look_at_front(now, name, LOOKING_TOGETHER);
        }
    }
}
