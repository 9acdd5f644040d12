//! Queues as plain data: the reference for what every backend does.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use crate::backend::{Action, Hint, Name, Op, Outcome, Selection, Serial, Ticket};
use crate::{ClaimInfo, Claimant, Fence, Mode, Moment, Queue, rule};

/// One namespace's locks. It has no clock and does no I/O, so tests can compare a backend with it.
#[derive(Debug, Default)]
pub struct Table {
    lines: BTreeMap<Name, Line>,
    last_ticket: Ticket,
    hints: Vec<(Uuid, Hint)>,
}

#[derive(Debug, Default)]
struct Line {
    claims: VecDeque<Claim>,
    granted: usize,
    /// No claim ends before this.
    first_end: Moment,
}

#[derive(Debug)]
struct Claim {
    claimant: Arc<Claimant>,
    serial: Serial,
    ticket: Ticket,
    mode: Mode,
    arrived: Moment,
    lease_end: Moment,
    keep_end: Moment,
    granted: bool,
    revoked: bool,
}

impl Claim {
    fn end(&self) -> Moment {
        self.lease_end.max(self.keep_end)
    }
}

impl Table {
    /// An empty table whose tickets are larger than `floor`.
    pub fn above(floor: Ticket) -> Self {
        Self { last_ticket: floor, ..Self::default() }
    }

    /// Applies one operation of `claimant`'s.
    pub fn apply(
        &mut self,
        now: Moment,
        claimant: &Arc<Claimant>,
        lease: Duration,
        op: &Op,
    ) -> Outcome {
        let line = self.lines.entry(op.name.clone()).or_default();
        line.expire(now, &mut self.hints);
        let is_ours = |claim: &Claim| claim.serial == op.serial && claim.claimant.id == claimant.id;
        let found = match op.action {
            Action::Claim { .. } | Action::Release { .. } => line.claims.iter().position(is_ours),
            Action::Check { ticket }
            | Action::Renew { ticket }
            | Action::Downgrade { ticket }
            | Action::Keep { ticket, .. } => {
                line.position(ticket).filter(|&index| is_ours(&line.claims[index]))
            }
        };
        let outcome = match (found, op.action) {
            (Some(index), action) => line.change(now, index, action, lease, &mut self.hints),
            (None, Action::Claim { mode, wait }) => {
                self.last_ticket += 1;
                let claim = Claim {
                    claimant: claimant.clone(),
                    serial: op.serial,
                    ticket: self.last_ticket,
                    mode,
                    arrived: now,
                    lease_end: now + lease,
                    keep_end: Moment::PAST,
                    granted: false,
                    revoked: false,
                };
                line.join(&op.name, claim, wait)
            }
            (None, _) => Outcome::Gone,
        };
        if line.claims.is_empty() {
            self.lines.remove(&op.name);
        }
        outcome
    }

    /// See [`Connection::revoke`](crate::backend::Connection::revoke).
    pub fn revoke(&mut self, now: Moment, name: &str, ticket: Ticket) -> bool {
        let Some(line) = self.lines.get_mut(name) else { return false };
        line.expire(now, &mut self.hints);
        let Some(index) = line.position(ticket).filter(|&index| index < line.granted) else {
            return false;
        };
        let claim = &mut line.claims[index];
        (claim.revoked, claim.keep_end) = (true, Moment::PAST);
        self.hints.push((claim.claimant.id, Hint::Look(claim.serial)));
        line.shortened(now, index, &mut self.hints);
        true
    }

    /// The selected locks that have live claims, sorted by name.
    pub fn list(&mut self, now: Moment, selection: Selection<'_>) -> Vec<Queue> {
        let (Selection::Name(first) | Selection::Prefix(first)) = selection;
        let from_first = self.lines.range_mut(Name::from(first)..);
        from_first
            .take_while(|(name, _)| selection.contains(name))
            .filter_map(|(name, line)| {
                line.expire(now, &mut self.hints);
                let claims: Vec<_> = line.claims.iter().map(|claim| describe(now, claim)).collect();
                let name = name.to_string();
                (!claims.is_empty()).then_some(Queue { name, claims, damaged: false })
            })
            .collect()
    }

    /// Removes every claim that has ended.
    pub fn sweep(&mut self, now: Moment) {
        self.lines.retain(|_, line| {
            line.expire(now, &mut self.hints);
            !line.claims.is_empty()
        });
    }

    /// The hints that have come up since the last call, each with the id of the client to tell.
    pub fn take_hints(&mut self) -> Vec<(Uuid, Hint)> {
        std::mem::take(&mut self.hints)
    }

    /// How many names have something stored.
    pub fn stored_names(&self) -> usize {
        self.lines.len()
    }
}

type Hints = Vec<(Uuid, Hint)>;

impl Line {
    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.claims.binary_search_by_key(&ticket, |claim| claim.ticket).ok()
    }

    fn join(&mut self, name: &str, mut claim: Claim, wait: bool) -> Outcome {
        let front = self.claims.front().map(|front| front.mode);
        if let Err(refusal) = rule::admit(name, claim.mode, front, self.claims.len()) {
            return Outcome::Failed(refusal);
        }
        let modes = self.claims.iter().map(|claim| claim.mode).chain([claim.mode]);
        claim.granted = rule::granted(modes) > self.claims.len();
        if !claim.granted && !wait {
            return Outcome::Busy;
        }
        self.granted += usize::from(claim.granted);
        self.first_end = self.first_end.min(claim.end());
        self.claims.push_back(claim);
        self.standing(self.claims.len() - 1)
    }

    fn change(
        &mut self,
        now: Moment,
        index: usize,
        action: Action,
        lease: Duration,
        hints: &mut Hints,
    ) -> Outcome {
        let claim = &mut self.claims[index];
        match action {
            Action::Release { unkeep } => {
                claim.lease_end = Moment::PAST;
                if unkeep {
                    claim.keep_end = Moment::PAST;
                }
                self.shortened(now, index, hints);
                return Outcome::Released;
            }
            _ if claim.revoked => {}
            Action::Claim { .. } | Action::Renew { .. } => {
                claim.lease_end = claim.lease_end.max(now + lease);
            }
            Action::Keep { duration, .. } if claim.granted => {
                claim.keep_end = claim.keep_end.max(now + duration);
            }
            Action::Downgrade { .. } if claim.granted && claim.mode.is_exclusive() => {
                claim.mode = Mode::Read;
                self.grant(hints);
            }
            _ => {}
        }
        self.standing(index)
    }

    fn standing(&self, index: usize) -> Outcome {
        let Claim { ticket, granted, revoked, .. } = self.claims[index];
        match (revoked, granted) {
            (true, _) => Outcome::Revoked,
            (_, true) => Outcome::Granted { ticket },
            _ => Outcome::Queued { ticket, ahead: index as u32 },
        }
    }

    fn shortened(&mut self, now: Moment, index: usize, hints: &mut Hints) {
        match self.claims[index].end() {
            end if end > now => self.first_end = self.first_end.min(end),
            _ => {
                self.claims.remove(index);
                self.grant(hints);
            }
        }
    }

    fn expire(&mut self, now: Moment, hints: &mut Hints) {
        if now >= self.first_end {
            self.claims.retain(|claim| claim.end() > now);
            self.first_end = self.claims.iter().map(Claim::end).min().unwrap_or(Moment::NEVER);
            self.grant(hints);
        }
    }

    fn grant(&mut self, hints: &mut Hints) {
        self.granted = rule::granted(self.claims.iter().map(|claim| claim.mode));
        for claim in self.claims.range_mut(..self.granted).filter(|claim| !claim.granted) {
            claim.granted = true;
            let hint = Hint::Granted { serial: claim.serial, ticket: claim.ticket };
            hints.push((claim.claimant.id, hint));
        }
    }
}

fn describe(now: Moment, claim: &Claim) -> ClaimInfo {
    ClaimInfo {
        claimant: (*claim.claimant).clone(),
        serial: claim.serial,
        mode: claim.mode,
        fence: Fence::of_ticket(claim.ticket),
        granted: claim.granted,
        revoked: claim.revoked,
        age: now - claim.arrived,
        lease_left: Some(claim.end() - now),
    }
}
