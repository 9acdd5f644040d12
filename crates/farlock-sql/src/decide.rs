//! What a lock's rows mean for the operations on it: an outcome, or what to write next.
//!
//! Nothing here takes back a claim that it has written. A stalled copy of a batch could otherwise
//! remove a claim that its retry has been granted. The client releases what it does not want.

use farlock_core::backend::{Action, Op, Outcome};
use farlock_core::{Mode, rule};
use uuid::Uuid;

use crate::queue::{Claim, Queue};
use crate::reads::Key;
use crate::record::{LockValue, lock_value};
use crate::writes::{Change, Writes};
use crate::{Micros, duration, micros};

/// How often a claim tries for a seat that looked free before it settles for the line.
const SEAT_TRIES: u8 = 3;

/// An operation on its way to an outcome.
pub(crate) struct Task<'a> {
    pub(crate) op: &'a Op,
    /// Its place in the batch.
    pub(crate) index: usize,
    pub(crate) value: LockValue,
    pub(crate) outcome: Option<Outcome>,
    /// Where its claim was last seen, if it was.
    pub(crate) in_line: Option<bool>,
    pub(crate) seat_tries: u8,
}

impl<'a> Task<'a> {
    pub(crate) fn new(op: &'a Op, index: usize, client: Uuid) -> Self {
        let value = lock_value(client, op.serial);
        Self { op, index, value, outcome: None, in_line: None, seat_tries: 0 }
    }
}

/// What holds for a whole round of a batch.
pub(crate) struct Round {
    /// By the store's clock, and no earlier than the batch was sent.
    pub(crate) began: Micros,
    pub(crate) lease: Micros,
    pub(crate) floor: i64,
    pub(crate) grace_left: Micros,
}

/// One lock in one round.
pub(crate) struct Decision<'a, 'k> {
    pub(crate) round: &'a Round,
    pub(crate) key: &'k Key,
    pub(crate) queue: &'a Queue<'a>,
    /// How many claims of a long line come before those of the tasks that are behind its front,
    /// or would come before a new one.
    pub(crate) counted: usize,
    pub(crate) writes: &'a mut Writes<'k>,
}

impl Decision<'_, '_> {
    /// Gives each task its outcome, or adds the writes that it still needs.
    pub(crate) fn decide(mut self, tasks: &mut [Task]) {
        let has_expired = self.queue.claims.iter().any(|claim| !claim.is_live());
        let mut must_expire = has_expired;
        // New claims take effect after what precedes them, and those that join do so together.
        let (mut is_settled, mut joining) = (true, Vec::new());
        // The rest need only wait for what may let them in.
        let mut is_moving = false;
        for task in tasks.iter_mut().filter(|task| task.outcome.is_none()) {
            let claims = &self.queue.claims;
            let found = claims.iter().position(|claim| claim.value == task.value);
            task.in_line = found.map(|index| !claims[index].is_seated()).or(task.in_line);
            let found = found.filter(|&index| claims[index].is_live());
            let joined = joining.len();
            task.outcome = match (task.op.action, found) {
                (Action::Release { .. }, None) if task.in_line.is_none() => Some(Outcome::Gone),
                (Action::Release { .. }, None) => Some(Outcome::Released),
                (Action::Release { unkeep }, Some(index)) => {
                    let outcome = self.release(&claims[index], unkeep);
                    must_expire |= outcome.is_none();
                    outcome
                }
                (Action::Claim { .. }, _) if self.round.grace_left > 0 => {
                    Some(Outcome::Failed(rule::in_grace(duration(self.round.grace_left))))
                }
                (Action::Claim { .. }, None) if has_expired || !is_settled => None,
                (Action::Claim { mode, wait }, None) => self.admit(task, mode, wait, &mut joining),
                (_, None) => Some(Outcome::Gone),
                (_, Some(_)) if is_moving => None,
                (_, Some(index)) if index >= self.queue.granted && has_expired => None,
                (action, Some(index)) => self.serve(action, index),
            };
            is_settled &= task.outcome.is_some() || joining.len() > joined;
            is_moving |= task.outcome.is_none()
                && matches!(task.op.action, Action::Release { .. } | Action::Downgrade { .. });
        }
        if must_expire && !is_settled {
            self.writes.expiries.push(self.key);
        }
    }

    fn release(&mut self, claim: &Claim, unkeep: bool) -> Option<Outcome> {
        if claim.record.expire_time == 0 && !unkeep {
            return Some(Outcome::Released);
        }
        self.writes.change(self.key, claim, Change::EndLease { unkeep });
        None
    }

    fn admit(
        &mut self,
        task: &mut Task,
        mode: Mode,
        wait: bool,
        joining: &mut Vec<Mode>,
    ) -> Option<Outcome> {
        let queue = self.queue;
        let ahead = queue.claims.iter().map(|claim| claim.mode).chain(joining.iter().copied());
        let length = if queue.is_whole { queue.front } else { self.counted } + joining.len();
        if let Err(refusal) = rule::admit(&task.op.name, mode, ahead.clone().next(), length) {
            return Some(Outcome::Failed(refusal));
        }
        let fits = || queue.is_whole && rule::granted(ahead.chain([mode])) > length;
        if !wait && !fits() {
            return Some(Outcome::Busy);
        }
        if length == 0 && task.seat_tries < SEAT_TRIES {
            task.seat_tries += 1;
            if queue.line_ticket != 0 {
                self.writes.reopenings.push((self.key, queue.line_ticket));
            }
            self.writes.seats.push((self.key, task.value, Some(mode)));
        } else {
            joining.push(mode);
            self.writes.joins.push((self.key, task.value, mode));
        }
        None
    }

    /// Answers for a live claim if it is as the action wants it.
    fn serve(&mut self, action: Action, index: usize) -> Option<Outcome> {
        let (round, claim) = (self.round, &self.queue.claims[index]);
        let (ticket, is_granted) = (claim.ticket(), index < self.queue.granted);
        match action {
            Action::Check { ticket: named }
            | Action::Renew { ticket: named }
            | Action::Downgrade { ticket: named }
            | Action::Keep { ticket: named, .. }
                if named != ticket =>
            {
                return Some(Outcome::Gone);
            }
            // The sweep may have removed a larger ticket of this lock just before this one was
            // written. The client gives such a claim up and makes another.
            Action::Claim { .. } if claim.record.ticket <= round.floor => {
                return Some(Outcome::Gone);
            }
            _ if claim.is_revoked() => return Some(Outcome::Revoked),
            Action::Claim { .. } | Action::Renew { .. }
                if claim.record.expire_time < round.began + round.lease =>
            {
                self.writes.renew(self.key, claim.value, ticket, !claim.is_seated());
            }
            Action::Keep { duration, .. }
                if is_granted && claim.record.keep_time < round.began + micros(duration) =>
            {
                self.writes.change(self.key, claim, Change::Keep(micros(duration)));
            }
            Action::Downgrade { .. } if is_granted && claim.mode.is_exclusive() => {
                self.writes.change(self.key, claim, Change::Downgrade);
            }
            _ if round.grace_left > 0 => {
                return Some(Outcome::Withheld { ticket, left: duration(round.grace_left) });
            }
            _ if is_granted => return Some(Outcome::Granted { ticket }),
            _ => {
                let ahead = match index < self.queue.front {
                    true => self.queue.turns_before(index),
                    false => (self.counted.max(index) + 1).saturating_sub(self.queue.granted),
                } as u32;
                return Some(Outcome::Queued { ticket, ahead });
            }
        }
        None
    }
}
