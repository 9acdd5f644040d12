//! Events from the store: the outcomes of operations, and hints.

use super::State;
use super::effects::BUSY;
use super::entry::Key;
use super::outbox::Job;
use super::polls::NextLook;
use crate::backend::{Action, Hint, Op, Outcome, Ticket};
use crate::hold::End;
use crate::{Error, ErrorKind, Fence, Moment, Result, rule};

pub(super) fn gone(op: &Op) -> Error {
    End::Gone.error(&op.name)
}

impl State {
    pub(super) fn answer(
        &mut self,
        now: Moment,
        outbox: usize,
        sent: Moment,
        job: Job,
        outcome: Outcome,
    ) {
        let key = self.by_serial.get(&job.op.serial).copied();
        if let Outcome::Failed(error) = &outcome
            && error.kind() == ErrorKind::Unavailable
        {
            if let Some(claim) = key.and_then(|key| self.entries[key].claim.as_mut()) {
                claim.trouble = Some(error.clone());
            }
            if self.is_worth_retrying(now, outbox, &job) {
                self.outboxes[outbox].parked.push(job);
            }
            return;
        }
        // The first attempt may have released it, or it may have expired since its guard went.
        let may_be_gone = matches!(job.op.action, Action::Release { .. })
            && (job.attempts > 1 || now >= job.live_until);
        let result = match &outcome {
            Outcome::Failed(error) => Err(error.clone()),
            Outcome::Gone if !may_be_gone => Err(gone(&job.op)),
            Outcome::Revoked => Err(End::Revoked.error(&job.op.name)),
            _ => Ok(true),
        };
        self.effects.reply(job.reply, result);
        if let Some(key) = key {
            self.learn(now, key, sent, job.op.action, job.attempts, outcome);
        }
    }

    /// Each call that is given up leaves a release, which must not pile up while its lock fails.
    fn is_worth_retrying(&self, now: Moment, outbox: usize, job: &Job) -> bool {
        let Action::Release { unkeep } = job.op.action else { return true };
        let is_spare_copy = outbox == self.renewals();
        let has_expired = self.claims_expire && !unkeep && now >= job.since + self.timing.lease;
        job.reply.is_some() || !(is_spare_copy || has_expired)
    }

    fn learn(
        &mut self,
        now: Moment,
        key: Key,
        sent: Moment,
        action: Action,
        attempts: u32,
        outcome: Outcome,
    ) {
        let Some(claim) = &mut self.entries[key].claim else { return };
        match action {
            Action::Renew { .. } => claim.renewing = false,
            Action::Check { .. } => claim.checking = false,
            _ => {}
        }
        // An answer that is still owed is not asked for again, so its time must go on running.
        (claim.asked, claim.trouble) = ((claim.renewing || claim.checking).then_some(now), None);
        let renews = matches!(action, Action::Claim { .. } | Action::Renew { .. });
        let has_lapsed = claim.ticket.is_some() && now >= claim.renewed + self.timing.lease;
        if let Some(ticket) = outcome.ticket().filter(|&ticket| ticket > Fence::MAX_TICKET) {
            let cause = format_args!("the store gave ticket {ticket}, too large for a fence");
            return self.refuse_waiters(now, key, &ErrorKind::Damaged.because(cause));
        }
        match outcome {
            // The store may have expired it and granted later tickets, and then forgotten both.
            _ if outcome.ticket().is_some() && has_lapsed && claim.run.is_none() => {
                self.lose(now, key);
            }
            Outcome::Granted { ticket } => {
                self.confirm(now, key, renews.then_some(sent));
                self.grant(key, ticket, !matches!(action, Action::Claim { .. }));
            }
            Outcome::Queued { ticket, ahead } => {
                self.confirm(now, key, renews.then_some(sent));
                self.queue(now, key, ticket, ahead, &BUSY);
            }
            Outcome::Withheld { ticket, left } => {
                self.confirm(now, key, renews.then_some(sent));
                self.queue(now, key, ticket, 0, &Err(rule::in_grace(left)));
            }
            Outcome::Busy => {
                claim.sent = attempts > 1;
                self.turn_away(key, &BUSY);
                self.lose(now, key);
            }
            Outcome::Revoked => self.entries[key].doom(End::Revoked),
            Outcome::Gone | Outcome::Released => self.lose(now, key),
            Outcome::Failed(error) => return self.refuse_waiters(now, key, &error),
        }
        if let Some(claim) = &mut self.entries[key].claim
            && std::mem::take(&mut claim.look_again)
        {
            self.look(now, key);
        }
        self.settle(now, key, None);
    }

    /// The store has started a new lease, no earlier than `sent`.
    fn confirm(&mut self, now: Moment, key: Key, sent: Option<Moment>) {
        let entry = &mut self.entries[key];
        let (Some(sent), Some(claim)) = (sent, &mut entry.claim) else { return };
        claim.renewed = claim.renewed.max(sent);
        let deadline = self.timing.deadline(claim.renewed);
        entry.live_holders().for_each(|holder| holder.hold.extend(now, deadline));
    }

    /// `polled` says that no wake-up told of it, so the waiters behind may have missed theirs.
    fn grant(&mut self, key: Key, ticket: Ticket, polled: bool) {
        let entry = &mut self.entries[key];
        let Some(claim) = entry.claim.as_mut().filter(|claim| !claim.granted) else { return };
        if let Some(queued_as) = claim.ticket.replace(ticket) {
            self.polls.leave(&entry.name, queued_as, claim.serial);
            if polled && !entry.mode.is_exclusive() {
                self.polls.note_shared_grant(&entry.name);
            }
        }
        claim.granted = true;
    }

    /// Waiters that will wait no longer are told the `reason`.
    fn queue(&mut self, now: Moment, key: Key, ticket: Ticket, ahead: u32, reason: &Result<bool>) {
        let entry = &mut self.entries[key];
        // A grant is never taken back: this answer is older than it, or the store has gone back
        // to a state in which claims that have since been given up are still ahead.
        let Some(claim) = entry.claim.as_mut().filter(|claim| !claim.granted) else { return };
        if claim.pushed == Some(ticket) {
            return self.grant(key, ticket, false);
        }
        let ticket = *claim.ticket.get_or_insert(ticket);
        match self.polls.stand(now, self.timing, &entry.name, (ticket, claim.serial), ahead) {
            NextLook::Now => claim.look_again = true,
            NextLook::Sooner => self.effects.wake_keeper(),
            NextLook::AsPlanned => {}
        }
        self.turn_away(key, reason);
    }

    /// The store does not have the claim. Holders have lost it; waiters make a new one.
    fn lose(&mut self, now: Moment, key: Key) {
        let entry = &mut self.entries[key];
        entry.doom(End::Gone);
        entry.notice_ends(now, &mut self.effects);
        self.retire(now, key, None);
    }

    pub(crate) fn hint(&mut self, now: Moment, hint: Hint) {
        let serial = match hint {
            Hint::Granted { serial, .. } | Hint::Look(serial) | Hint::Gone(serial) => serial,
            Hint::LookAtAll => {
                let keys: Vec<Key> = self.entries.iter().map(|(key, _)| key).collect();
                return keys.into_iter().for_each(|key| self.look_anew(now, key));
            }
        };
        let Some(&key) = self.by_serial.get(&serial) else { return };
        let Some(claim) = &mut self.entries[key].claim else { return };
        match hint {
            Hint::Granted { ticket, .. } if claim.ticket == Some(ticket) => {
                self.grant(key, ticket, false);
            }
            Hint::Granted { ticket, .. } => claim.pushed = Some(ticket),
            Hint::Gone(_) => self.lose(now, key),
            Hint::Look(_) | Hint::LookAtAll => self.look_anew(now, key),
        }
        self.settle(now, key, None);
    }

    /// Like `look`, but an answer that is already on its way will not do.
    fn look_anew(&mut self, now: Moment, key: Key) {
        match &mut self.entries[key].claim {
            Some(claim) if claim.checking || claim.ticket.is_none() => {
                claim.look_again = claim.sent;
            }
            _ => self.look(now, key),
        }
    }

    /// Asks how an answered claim stands.
    pub(super) fn look(&mut self, now: Moment, key: Key) {
        if let Some(claim) = &mut self.entries[key].claim
            && let Some(ticket) = claim.ticket.filter(|_| !claim.checking && !claim.doomed)
        {
            claim.checking = true;
            self.ask(now, key, Action::Check { ticket }, None);
        }
    }
}
