//! The client's decisions, free of I/O.
//!
//! Each event is a method that takes the time, changes the state and records [`Effects`]. The
//! events come from callers (`callers`), the store (`answers`) and the keeper (`rounds`), and each
//! ends in `settle`, which alone grants, hands on and releases.

mod answers;
mod callers;
mod effects;
mod entry;
mod flights;
mod long_waits;
mod outbox;
mod polls;
mod rounds;
mod settle;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use callers::{Place, Request};
pub(crate) use effects::{Effects, Reply};
pub(crate) use entry::Party;
use entry::{Entry, Key};
pub(crate) use flights::{Departure, Lane};
use foldhash::HashMap;
pub(crate) use outbox::Carrier;
use outbox::Outbox;
use polls::Polls;
pub(crate) use polls::Pusher;
pub(crate) use rounds::Round;
use slab::Slab;

use crate::backend::{Capabilities, Name, Serial};
use crate::timing::Timing;
use crate::{Load, Moment};

pub(crate) struct State {
    timing: Timing,
    batch_limit: usize,
    claims_expire: bool,
    entries: Slab<Entry>,
    by_serial: HashMap<Serial, Key>,
    /// The entries that later callers of the same party join.
    by_party: HashMap<(Name, Party), Key>,
    /// One for each lane of ordinary operations, and a last one for renewals.
    outboxes: Vec<Outbox>,
    /// Whether the runtime that made the client still exists.
    has_caller: bool,
    polls: Polls,
    callers: usize,
    /// The source of serials, caller ids and flight ids.
    counter: u64,
    next_round: Moment,
    life: Life,
    effects: Effects,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Open,
    WaitingForHolders,
    Flushing { until: Moment },
    Closed,
}

impl State {
    pub(crate) fn new(timing: Timing, capabilities: Capabilities, carrier: Carrier) -> Self {
        let ordinary = (0..capabilities.lanes.max(1)).map(|_| Outbox::new(carrier));
        Self {
            timing,
            batch_limit: capabilities.batch.max(1),
            claims_expire: capabilities.claims_expire,
            entries: Slab::new(),
            by_serial: HashMap::default(),
            by_party: HashMap::default(),
            outboxes: ordinary.chain([Outbox::new(Carrier::Keeper)]).collect(),
            has_caller: carrier == Carrier::Caller,
            polls: Polls::default(),
            callers: 0,
            counter: 0,
            next_round: Moment::PAST,
            life: Life::Open,
            effects: Effects::default(),
        }
    }

    pub(crate) fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    pub(crate) fn has_caller(&self) -> bool {
        self.has_caller
    }

    pub(crate) fn timing(&self) -> Timing {
        self.timing
    }

    pub(crate) fn set_lease(&mut self, lease: Duration) {
        self.timing.lease = lease;
    }

    /// The index of the outbox for renewals, which is also the number of ordinary ones.
    pub(crate) fn renewals(&self) -> usize {
        self.outboxes.len() - 1
    }

    pub(crate) fn load(&self) -> Load {
        Load {
            callers: self.callers,
            claims: self.by_serial.len(),
            operations: self.outboxes.iter().map(Outbox::len).sum(),
        }
    }

    fn next_id(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}
