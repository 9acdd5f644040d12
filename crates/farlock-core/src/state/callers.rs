//! Events from acquire futures and guards.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::effects::BUSY;
use super::entry::{Entry, Keep, Key, Waiter};
use super::{Life, Party, Reply, State};
use crate::backend::{Action, Name};
use crate::hold::{End, Hold};
use crate::{Error, ErrorKind, Mode, Moment, Result, limits};

pub(crate) struct Request {
    pub(crate) name: Name,
    pub(crate) mode: Mode,
    pub(crate) party: Party,
    pub(crate) site: &'static Location<'static>,
    pub(crate) patient: bool,
    pub(crate) hold: Arc<Hold>,
    pub(crate) reply: Reply,
}

/// Finds a caller in the state. Ids are never reused, so a stale place finds nobody.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    key: Key,
    id: u64,
}

impl State {
    pub(crate) fn enter(&mut self, now: Moment, request: Request) -> Result<Place> {
        let Request { name, mode, party, site, patient, hold, reply } = request;
        let party_key = (name, party);
        let joined = self.by_party.get(&party_key).copied();
        let re_entering = match (joined, party) {
            (Some(key), Party::Owner(_)) => self.check_re_entry(now, key, mode)?,
            _ => false,
        };
        // A holder's nested calls must go on working, or a shutdown would break the work that it
        // waits for.
        if self.life != Life::Open && !re_entering {
            return Err(Error::closed());
        }
        let load = self.load();
        if load.callers + load.operations >= limits::CLIENT_LOAD {
            return Err(ErrorKind::Overloaded.because(format_args!(
                "this client has {} guards, waiters and unanswered operations",
                limits::CLIENT_LOAD
            )));
        }
        let key = joined.unwrap_or_else(|| self.add_entry(party_key, mode));
        let id = self.next_id();
        self.callers += 1;
        let entry = &mut self.entries[key];
        entry.waiters.push_back(Waiter { id, mode, site, hold, since: now, patient, reply });
        entry.impatient |= !patient;
        self.settle(now, key, None);
        if !patient && joined.is_some() {
            self.hurry(now, key);
        }
        Ok(Place { key, id })
    }

    /// Whether the owner holds the lock, as opposed to still waiting for it.
    fn check_re_entry(&mut self, now: Moment, key: Key, mode: Mode) -> Result<bool> {
        let entry = &mut self.entries[key];
        entry.notice_ends(now, &mut self.effects);
        if let Some(end) = entry.holders.first().and_then(|holder| holder.end)
            && !entry.is_held()
        {
            return Err(end.error(&entry.name));
        }
        if mode.is_exclusive() && !entry.mode.is_exclusive() {
            return Err(ErrorKind::Invalid.because(format_args!(
                "this owner reads {:?} and cannot upgrade, since two upgrading readers would \
                 deadlock; release the read lock first, or take the write lock from the start",
                entry.name
            )));
        }
        Ok(entry.is_held())
    }

    fn add_entry(&mut self, (name, party): (Name, Party), mode: Mode) -> Key {
        let spread = foldhash::quality::FixedState::default().hash_one(&name);
        let key = self.entries.insert(Entry {
            name: name.clone(),
            outbox: spread as usize % self.renewals(),
            party,
            mode,
            waiters: VecDeque::with_capacity(1),
            impatient: false,
            reported: false,
            holders: SmallVec::new(),
            claim: None,
        });
        if party != Party::Alone {
            self.by_party.insert((name, party), key);
        }
        key
    }

    /// A waiter's time is up. It gets the store's next answer, so that "busy" is never a guess.
    pub(crate) fn lose_patience(&mut self, now: Moment, place: Place) {
        if let Some(entry) = self.entries.get_mut(place.key)
            && let Some(index) = entry.waiter_index(place.id)
        {
            if !entry.holders.is_empty() {
                // Busy for certain. Alone, so that a long line is not searched once for each waiter.
                return self.leave(now, place, None);
            }
            entry.waiters[index].patient = false;
            entry.impatient = true;
            self.hurry(now, place.key);
        }
    }

    fn hurry(&mut self, now: Moment, key: Key) {
        if self.entries[key].holders.is_empty() {
            self.look(now, key);
        } else {
            self.turn_away(key, &BUSY);
            self.settle(now, key, None);
        }
    }

    /// A waiter gives up or a guard goes. `reply` hears when the store knows.
    pub(crate) fn leave(&mut self, now: Moment, place: Place, reply: Option<Reply>) {
        let Some(entry) = self.entries.get_mut(place.key) else {
            return self.effects.reply(reply, Ok(true));
        };
        if let Some(index) = entry.holders.iter().position(|holder| holder.id == place.id) {
            let holder = entry.holders.remove(index);
            holder.hold.end(End::Released);
        } else if let Some(waiter) =
            entry.waiter_index(place.id).and_then(|index| entry.waiters.remove(index))
        {
            self.effects.reply(Some(waiter.reply), BUSY);
        } else {
            return self.effects.reply(reply, Ok(true));
        }
        self.callers -= 1;
        self.settle(now, place.key, reply);
    }

    pub(crate) fn downgrade(&mut self, now: Moment, place: Place, reply: Reply) {
        let Some(entry) = self.entries.get_mut(place.key) else {
            return self.effects.reply(Some(reply), Ok(true));
        };
        if let Some(holder) = entry.holders.iter_mut().find(|holder| holder.id == place.id) {
            holder.mode = Mode::Read;
        }
        self.settle(now, place.key, Some(reply));
    }

    /// Asks the store to keep a holder's claim. A release undoes it until it is promised.
    pub(crate) fn keep(&mut self, now: Moment, place: Place, duration: Duration, reply: Reply) {
        match self.mark_keep(place, Keep::Asked) {
            Some(ticket) => {
                self.ask(now, place.key, Action::Keep { ticket, duration }, Some(reply))
            }
            None => self.effects.reply(Some(reply), Ok(false)),
        }
    }

    pub(crate) fn promise_keep(&mut self, place: Place) {
        self.mark_keep(place, Keep::Promised);
    }

    fn mark_keep(&mut self, place: Place, keep: Keep) -> Option<u64> {
        let entry = self.entries.get_mut(place.key)?;
        entry.live_holders().find(|holder| holder.id == place.id)?;
        let claim = entry.claim.as_mut()?;
        claim.keep = claim.keep.max(keep);
        claim.ticket
    }
}
