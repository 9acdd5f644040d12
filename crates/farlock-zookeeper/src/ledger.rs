//! This client's locks. A lock's line is changed only during a [turn](crate::turns) on its name.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use farlock_core::Moment;
use farlock_core::backend::{Hint, Name, Serial};
use foldhash::HashMap;
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::line::{Claim, Line};

/// When a session ends, the server logs the paths of all its ephemeral nodes in one transaction.
/// Over `jute.maxbuffer`, 1 MB by default, followers refuse that and no server can replay its log.
pub(crate) const SESSION_BYTES: usize = 900_000;

pub(crate) struct Ledger {
    /// Each claim holds the bytes of its path, out of [`SESSION_BYTES`].
    pub(crate) room: Arc<Semaphore>,
    pub(crate) client: Uuid,
    pub(crate) lines: HashMap<Name, Line>,
    /// Lines that have been without a claim, longest first. They remember that the lock has a
    /// parent, which spares its next claim from making one.
    idle: VecDeque<(Moment, Name)>,
    pub(crate) hints: Vec<Hint>,
}

impl Ledger {
    pub(crate) fn new(client: Uuid) -> Self {
        let room = Arc::new(Semaphore::new(SESSION_BYTES));
        Self { room, client, lines: HashMap::default(), idle: VecDeque::new(), hints: Vec::new() }
    }

    pub(crate) fn line(&mut self, name: &Name) -> &mut Line {
        self.lines.entry(name.clone()).or_default()
    }

    pub(crate) fn claim(&mut self, name: &str, serial: Serial) -> Option<&mut Claim> {
        self.lines.get_mut(name)?.claim(serial)
    }

    pub(crate) fn take_hints(&mut self) -> Vec<Hint> {
        std::mem::take(&mut self.hints)
    }

    /// The session has ended, and its nodes with it.
    pub(crate) fn lose_all(&mut self) {
        let claims = self.lines.values().flat_map(|line| &line.claims);
        self.hints.extend(claims.map(|claim| Hint::Gone(claim.serial)));
        (self.lines, self.idle) = Default::default();
    }

    /// Gives back what a line no longer needs, at the end of a turn.
    pub(crate) fn rest(&mut self, name: &Name, now: Moment) {
        let Some(line) = self.lines.get_mut(name) else { return };
        if !line.has_waiters() {
            (line.queue, line.watch) = Default::default();
        }
        if line.claims.is_empty() {
            line.idle_since = now;
            if !std::mem::replace(&mut line.listed_as_idle, true) {
                self.idle.push_back((now, name.clone()));
            }
        }
    }

    pub(crate) fn idle_lines(&self) -> usize {
        self.idle.len()
    }

    /// Forgets the lines that have been idle since before `cutoff`, and the oldest of any more
    /// than `limit`. Gives the names of those that have a parent.
    pub(crate) fn evict(&mut self, cutoff: Moment, limit: usize) -> Vec<Name> {
        let mut evicted = Vec::new();
        loop {
            let crowded = self.idle.len() > limit;
            let Some((_, name)) = self.idle.pop_front_if(|(since, _)| crowded || *since < cutoff)
            else {
                return evicted;
            };
            let Some(line) = self.lines.get_mut(&name) else { continue };
            if !line.claims.is_empty() {
                line.listed_as_idle = false;
            } else if !crowded && line.idle_since >= cutoff {
                self.idle.push_back((line.idle_since, name));
            } else if self.lines.remove(&name).is_some_and(|line| line.has_parent) {
                evicted.push(name);
            }
        }
    }

    /// Gives back the memory of a burst.
    pub(crate) fn shrink(&mut self) {
        self.lines.shrink_to(4 * self.lines.len().max(1024));
    }

    /// The locks with a claim that has not been renewed for a lease.
    pub(crate) fn overdue(&self, now: Moment, lease: Duration) -> Vec<Name> {
        self.names(|line| line.claims.iter().any(|claim| now >= claim.renewed + lease))
    }

    pub(crate) fn names(&self, chosen: impl Fn(&Line) -> bool) -> Vec<Name> {
        self.lines.iter().filter(|(_, line)| chosen(line)).map(|(name, _)| name.clone()).collect()
    }
}
