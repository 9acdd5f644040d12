//! What this client knows of one lock: its own claims, and the queue as it last listed it.
//!
//! Nothing joins a queue ahead of a claim, and a claim only ever weakens. An old listing that
//! includes a claim therefore errs towards making it wait.

use std::collections::VecDeque;

use farlock_core::backend::{Hint, Outcome, Serial, Ticket};
use farlock_core::{Error, Mode, Moment, rule};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use crate::errors::unavailable;
use crate::node::{self, Life, Node};

/// ZooKeeper's sequence numbers are 32 bits, and start again only with a new parent. Claims past
/// this one are turned away, so that the queue drains before the numbers wrap.
const LAST_SEQUENCE: i32 = 2_000_000_000;

/// A watched queue is still listed now and then, since no watch tells of a stray node.
const POLLS_A_LISTING: u8 = 8;

pub(crate) struct Claim {
    pub(crate) serial: Serial,
    pub(crate) mode: Mode,
    /// None until its node is known to exist.
    pub(crate) place: Option<Place>,
    pub(crate) renewed: Moment,
    pub(crate) granted: bool,
    pub(crate) revoked: bool,
    /// Whether it may have a kept twin.
    pub(crate) kept: bool,
    /// The client was told that it waits, and so must be told of its grant.
    announced: bool,
    _room: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) sequence: i32,
    pub(crate) ticket: Ticket,
    /// The server's time of its arrival.
    pub(crate) since: i64,
}

impl Place {
    pub(crate) fn is_past_the_end(self) -> bool {
        !(0..=LAST_SEQUENCE).contains(&self.sequence)
    }
}

/// What must change before this client's first waiter can be granted.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Blocker {
    Node(String),
    /// Permits come free when any node before this sequence number goes.
    AnyOf {
        before: i32,
        count: usize,
    },
}

pub(crate) struct Watch {
    pub(crate) blocker: Blocker,
    pub(crate) over: CancellationToken,
    pub(crate) _stop: DropGuard,
}

#[derive(Default)]
pub(crate) struct Line {
    /// In order of serial.
    pub(crate) claims: VecDeque<Claim>,
    /// In order of arrival. It is kept only while one of the claims waits.
    pub(crate) queue: VecDeque<Node>,
    pub(crate) has_parent: bool,
    /// This client made the parent, and has been alone under it since.
    pub(crate) is_private: bool,
    /// The queue must be listed before it grants anything.
    pub(crate) stale: bool,
    /// How many times it has been polled since it was listed.
    polls: u8,
    /// A write went unanswered.
    pub(crate) in_doubt: bool,
    /// Why the last listing could grant nothing.
    pub(crate) fault: Option<Error>,
    pub(crate) watch: Option<Box<Watch>>,
    /// When its last claim went, and whether the ledger has it down for removal.
    pub(crate) idle_since: Moment,
    pub(crate) listed_as_idle: bool,
}

impl Line {
    fn index(&self, serial: Serial) -> Result<usize, usize> {
        self.claims.binary_search_by_key(&serial, |claim| claim.serial)
    }

    pub(crate) fn claim(&mut self, serial: Serial) -> Option<&mut Claim> {
        self.index(serial).ok().map(|index| &mut self.claims[index])
    }

    /// Adds a claim that the line does not have.
    pub(crate) fn enrol(
        &mut self,
        serial: Serial,
        mode: Mode,
        now: Moment,
        room: OwnedSemaphorePermit,
    ) {
        let claim = Claim {
            serial,
            mode,
            place: None,
            renewed: now,
            granted: false,
            revoked: false,
            kept: false,
            announced: false,
            _room: room,
        };
        // Most locks have one claim, and a client may hold very many locks.
        self.claims.reserve_exact(usize::from(self.claims.is_empty()));
        self.claims.insert(self.claims.partition_point(|other| other.serial < serial), claim);
    }

    /// Forgets a claim whose node is gone or was never made.
    pub(crate) fn remove(&mut self, serial: Serial) {
        let claim = self.index(serial).ok().and_then(|index| self.claims.remove(index));
        if let Some(index) = claim.and_then(|claim| self.position(claim.place?)) {
            self.queue.remove(index);
        }
    }

    /// Where the ephemeral node of a claim is in the queue.
    fn position(&self, place: Place) -> Option<usize> {
        let key = (place.sequence, Life::Session);
        self.queue.binary_search_by_key(&key, |node| (node.sequence, node.life)).ok()
    }

    /// Takes in a listing, and forgets the claims that it lacks.
    pub(crate) fn listed(&mut self, client: Uuid, mut nodes: Vec<Node>, hints: &mut Vec<Hint>) {
        node::sort(&mut nodes);
        self.claims.retain_mut(|claim| {
            let Some(place) = claim.place else { return true };
            let start = nodes.partition_point(|node| node.sequence < place.sequence);
            let same_number = nodes[start..].iter().take_while(|n| n.sequence == place.sequence);
            let own = same_number.filter(|node| own_serial(node, client) == Some(claim.serial));
            match own.last() {
                // A downgrade may have gone unanswered.
                Some(node) => claim.mode = node.mode,
                None => {
                    hints.push(Hint::Gone(claim.serial));
                    return false;
                }
            }
            true
        });
        (self.queue, self.stale, self.polls) = (nodes.into(), false, 0);
    }

    /// One node for each claim in the queue.
    pub(crate) fn contenders(&self) -> impl Iterator<Item = &Node> + Clone {
        let ahead = std::iter::once(None).chain(self.queue.iter().map(Some));
        let is_twin = |node: &Node, ahead: Option<&Node>| ahead.is_some_and(|a| node.is_twin_of(a));
        self.queue.iter().zip(ahead).filter(move |(n, a)| !is_twin(n, *a)).map(|(node, _)| node)
    }

    /// Applies the grant rule to the queue.
    pub(crate) fn grant(&mut self, client: Uuid, hints: &mut Vec<Hint>) {
        if self.fault.is_some() || self.stale || self.queue.is_empty() {
            return;
        }
        let granted = rule::granted(self.contenders().map(|node| node.mode));
        let front = self.contenders().take(granted);
        let own: Vec<_> = front.filter_map(|node| self.own_waiter(node, client)).collect();
        for index in own {
            let claim = &mut self.claims[index];
            claim.granted = true;
            if let Some(place) = claim.place.filter(|_| claim.announced) {
                hints.push(Hint::Granted { serial: claim.serial, ticket: place.ticket });
            }
        }
    }

    fn own_waiter(&self, node: &Node, client: Uuid) -> Option<usize> {
        let index = self.index(own_serial(node, client)?).ok()?;
        let claim = &self.claims[index];
        let place = claim.place.filter(|place| !place.is_past_the_end())?;
        (!claim.granted && place.sequence == node.sequence).then_some(index)
    }

    /// The waiter of this client's that gets the lock, all to itself, when claim `serial` goes.
    pub(crate) fn heir(&self, serial: Serial, client: Uuid) -> Option<&Node> {
        let (holder, next) = (self.queue.front()?, self.queue.get(1)?);
        let is_heir = own_serial(holder, client) == Some(serial) && next.mode.is_exclusive();
        self.own_waiter(next, client).filter(|_| is_heir).map(|_| next)
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.claims.iter().rev().any(|claim| !claim.granted && claim.place.is_some())
    }

    /// Has the queue listed again, unless a watch will tell of all that can let a waiter in.
    /// Nothing tells of a `min_hold`'s end.
    pub(crate) fn poll(&mut self) {
        self.polls = self.polls.saturating_add(1);
        let is_watched = self.watch.as_ref().is_some_and(|watch| !watch.over.is_cancelled())
            && self.queue.iter().all(|node| node.life == Life::Session);
        self.stale |= !is_watched || self.polls >= POLLS_A_LISTING;
    }

    /// Grants go in order, so only the first of this client's waiters needs a watch. It needs
    /// none behind one of this client's own claims.
    pub(crate) fn blocker(&self, client: Uuid) -> Option<Blocker> {
        let first = self.queue.iter().position(|node| self.own_waiter(node, client).is_some())?;
        let waiter = &self.queue[first];
        if waiter.mode.is_permits() {
            return Some(Blocker::AnyOf { before: waiter.sequence, count: first });
        }
        let conflicts = |node: &&Node| waiter.mode != Mode::Read || node.mode != Mode::Read;
        let node = self.queue.range(..first).rev().find(conflicts)?;
        let is_own = own_serial(node, client).is_some_and(|serial| self.index(serial).is_ok());
        (!is_own).then(|| Blocker::Node(node.name.clone()))
    }

    /// Why a new claim may not stay, given that those at the `leaving` sequence numbers will not.
    pub(crate) fn refusal(
        &mut self,
        name: &str,
        serial: Serial,
        wait: bool,
        leaving: &[i32],
    ) -> Option<Outcome> {
        let claim = self.claim(serial)?;
        let (mode, granted, place) = (claim.mode, claim.granted, claim.place?);
        if granted {
            return None;
        }
        if let Some(fault) = &self.fault {
            return Some(Outcome::Failed(fault.clone()));
        }
        if place.is_past_the_end() {
            return Some(Outcome::Failed(unavailable(format_args!(
                "{name:?} has used up ZooKeeper's sequence numbers, and starts again once it is free"
            ))));
        }
        let ahead = self.contenders().take_while(|node| node.sequence < place.sequence);
        let ahead = ahead.filter(|node| leaving.binary_search(&node.sequence).is_err());
        let (ahead, length) = (ahead.clone().map(|node| node.mode), ahead.count());
        if let Err(refusal) = rule::admit(name, mode, ahead.clone().next(), length) {
            return Some(Outcome::Failed(refusal));
        }
        (!wait && rule::granted(ahead.chain([mode])) <= length).then_some(Outcome::Busy)
    }

    /// How a claim stands. With a `ticket`, the claim must have that one.
    pub(crate) fn standing(&mut self, serial: Serial, ticket: Option<Ticket>) -> Outcome {
        let Ok(index) = self.index(serial) else { return Outcome::Gone };
        let claim = &self.claims[index];
        match claim.place.filter(|place| ticket.is_none_or(|ticket| ticket == place.ticket)) {
            None => Outcome::Gone,
            Some(_) if claim.revoked => Outcome::Revoked,
            Some(place) if claim.granted => Outcome::Granted { ticket: place.ticket },
            Some(place) => self.fault.clone().map(Outcome::Failed).unwrap_or_else(|| {
                self.claims[index].announced = true;
                let ahead = self.position(place).unwrap_or_default() as u32;
                Outcome::Queued { ticket: place.ticket, ahead }
            }),
        }
    }
}

/// The serial of an ephemeral node of `client`'s.
pub(crate) fn own_serial(node: &Node, client: Uuid) -> Option<Serial> {
    node.id.filter(|id| id.client == client && node.life == Life::Session).map(|id| id.serial)
}
