//! When waiting claims look at the store. Grants go in order, so of this client's waiters for
//! one name only the first needs to look.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::State;
use crate::backend::{Name, Serial, Ticket};
use crate::timing::Timing;
use crate::{Moment, rule};

#[derive(Default)]
pub(super) struct Polls {
    lines: HashMap<Name, Line>,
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
}

impl Line {
    fn plan(&mut self, now: Moment, timing: Timing, pushing: bool) {
        let pace =
            if pushing { timing.slowest_poll() } else { timing.poll(self.ahead, now - self.moved) };
        self.due = now.next_beat(pace);
    }
}

impl Polls {
    /// Records where a claim stands, and says whether the keeper must wake sooner than planned.
    pub(super) fn stand(
        &mut self,
        now: Moment,
        timing: Timing,
        name: &Name,
        waiter: (Ticket, Serial),
        ahead: u32,
    ) -> bool {
        let line = self.lines.entry(name.clone()).or_default();
        line.waiters.insert(waiter);
        if line.waiters.first() != Some(&waiter) {
            return false;
        }
        if (line.first, line.ahead) != (waiter.1, ahead) {
            (line.first, line.ahead, line.moved) = (waiter.1, ahead, now);
        }
        line.plan(now, timing, self.pushing);
        let sooner = line.due < self.next;
        self.next = self.next.min(line.due);
        sooner && !self.pushing
    }

    pub(super) fn leave(&mut self, name: &Name, ticket: Ticket, serial: Serial) {
        if let Some(line) = self.lines.get_mut(name) {
            line.waiters.remove(&(ticket, serial));
            if line.waiters.is_empty() {
                self.lines.remove(name);
            }
        }
    }

    /// The waiter that should look after this client's own release, unless the store will tell it.
    pub(super) fn first_to_tell(&self, name: &Name) -> Option<Serial> {
        let line = self.lines.get(name).filter(|_| !self.pushing)?;
        line.waiters.first().map(|&(_, serial)| serial)
    }

    pub(super) fn note_shared_grant(&mut self, name: &Name) {
        self.shared_grants.insert(name.clone());
    }

    pub(super) fn shrink(&mut self) {
        super::rounds::shrink(&mut self.lines);
    }
}

impl State {
    pub(crate) fn set_pushing(&mut self, now: Moment, pushing: bool) {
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
        for line in polls.lines.values_mut() {
            if line.due <= now {
                due.extend(line.waiters.first().map(|&(_, serial)| serial));
                line.plan(now, self.timing, polls.pushing);
            }
            polls.next = polls.next.min(line.due);
        }
        due.sort_unstable();
        self.look_at(now, due);
        self.polls.next
    }

    /// After a poll found a reader or permits granted, asks for those that may have come in too.
    pub(super) fn look_behind_grants(&mut self, now: Moment) {
        for name in std::mem::take(&mut self.polls.shared_grants) {
            let Some(line) = self.polls.lines.get(&name) else { continue };
            let serials = line.waiters.iter().map(|&(_, serial)| serial);
            let keys = serials.clone().filter_map(|serial| self.by_serial.get(&serial));
            let could_fit = rule::granted(keys.map(|&key| self.entries[key].mode));
            self.look_at(now, serials.take(could_fit).collect::<Vec<_>>());
        }
    }

    pub(super) fn look_at(&mut self, now: Moment, serials: impl IntoIterator<Item = Serial>) {
        for serial in serials {
            if let Some(&key) = self.by_serial.get(&serial) {
                self.look(now, key);
            }
        }
    }
}
