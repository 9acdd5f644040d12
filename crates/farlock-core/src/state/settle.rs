//! Brings an entry's claim in line with what its callers want.

use super::effects::BUSY;
use super::entry::{Claim, Holder, Keep, Key, Run, Waiter};
use super::outbox::Job;
use super::{Party, Reply, State};
use crate::backend::{Action, Op};
use crate::timing::Timing;
use crate::{Error, Fence, Mode, Moment, Result};

impl State {
    /// `reply` goes with the release or downgrade that this causes, or is answered at once.
    pub(super) fn settle(&mut self, now: Moment, key: Key, mut reply: Option<Reply>) {
        self.entries[key].notice_ends(now, &mut self.effects);
        self.serve_waiters(now, key);
        if self.claim_is_spent(now, key) {
            self.retire(now, key, reply.take());
        } else if let Some(ticket) = self.downgrade_due(key) {
            self.entries[key].mode = Mode::Read;
            self.ask(now, key, Action::Downgrade { ticket }, reply.take());
        }
        self.effects.reply(reply, Ok(true));

        let entry = &self.entries[key];
        if entry.claim.is_some() {
            return;
        }
        if !entry.waiters.is_empty() {
            self.start_claim(now, key);
        } else if entry.holders.is_empty() {
            let entry = self.entries.remove(key);
            if entry.party != Party::Alone {
                self.by_party.remove(&(entry.name, entry.party));
            }
        }
    }

    /// Turns as many waiters into holders as a granted claim allows.
    fn serve_waiters(&mut self, now: Moment, key: Key) {
        let entry = &mut self.entries[key];
        let held = entry.is_held();
        let Some(claim) = entry.claim.as_mut().filter(|claim| claim.granted && !claim.doomed)
        else {
            return;
        };
        let Some(ticket) = claim.ticket.filter(|_| !entry.waiters.is_empty()) else { return };
        let fresh = now < self.timing.fresh_until(claim.renewed);
        let run = match (claim.run, entry.party) {
            (None, _) if fresh => Run { began: now, pass: 0 },
            (Some(run), Party::Owner(_)) if held => run,
            (Some(run), Party::Relay)
                if !held && fresh && run.pass < u8::MAX && now < run.began + Timing::RELAY_RUN =>
            {
                Run { pass: run.pass + 1, ..run }
            }
            _ => return,
        };
        (claim.run, entry.reported) = (Some(run), false);
        let served = if entry.party == Party::Relay { 1 } else { entry.waiters.len() };
        for waiter in entry.waiters.drain(..served) {
            waiter
                .hold
                .begin(Fence::of_pass(ticket, run.pass), self.timing.deadline(claim.renewed));
            let Waiter { id, mode, site, hold, .. } = waiter;
            entry.holders.push(Holder { id, mode, site, hold, end: None });
            self.effects.reply(Some(waiter.reply), Ok(true));
        }
        self.turn_away(key, &BUSY);
    }

    fn claim_is_spent(&self, now: Moment, key: Key) -> bool {
        let entry = &self.entries[key];
        let Some(claim) = entry.claim.as_ref().filter(|_| !entry.is_held()) else { return false };
        if claim.doomed {
            // Whoever still has a guard gets the rest of the lease to stop.
            entry.holders.is_empty() || now >= claim.renewed + self.timing.lease
        } else {
            claim.run.is_some() || entry.waiters.is_empty()
        }
    }

    fn downgrade_due(&self, key: Key) -> Option<u64> {
        let entry = &self.entries[key];
        let only_readers =
            entry.is_held() && entry.live_holders().all(|holder| holder.mode == Mode::Read);
        entry.claim.as_ref()?.ticket.filter(|_| only_readers && entry.mode.is_exclusive())
    }

    fn start_claim(&mut self, now: Moment, key: Key) {
        let serial = self.next_id();
        self.by_serial.insert(serial, key);
        let entry = &mut self.entries[key];
        entry.claim = Some(Claim { serial, ..Claim::default() });
        // An owner's last claim may have been downgraded while a writer waited for the next.
        if matches!(entry.party, Party::Owner(_))
            && let Some(writer) = entry.waiters.iter().find(|waiter| waiter.mode.is_exclusive())
        {
            entry.mode = writer.mode;
        }
        let wait = entry.waiters.iter().any(|waiter| waiter.patient);
        let mode = entry.mode;
        self.ask(now, key, Action::Claim { mode, wait }, None);
    }

    /// Gives up an entry's claim. Its holds have all ended by now.
    pub(super) fn retire(&mut self, now: Moment, key: Key, reply: Option<Reply>) {
        let entry = &mut self.entries[key];
        let Some(claim) = entry.claim.take() else { return self.effects.reply(reply, Ok(true)) };
        if !matches!(entry.party, Party::Owner(_)) {
            self.callers -= entry.holders.len();
            entry.holders.clear();
        }
        self.by_serial.remove(&claim.serial);
        let (name, outbox) = (entry.name.clone(), entry.outbox);
        if let Some(ticket) = claim.ticket.filter(|_| !claim.granted) {
            self.polls.leave(&name, ticket, claim.serial);
        }
        if claim.sent {
            let action = Action::Release { unkeep: claim.keep == Keep::Asked };
            let op = Op { name: name.clone(), serial: claim.serial, action };
            if claim.ticket.is_none() && self.outboxes[outbox].outage.is_none() {
                // The claim's answer may be held up, with its outbox behind it. This copy goes at
                // once; the other follows the claim, in case this one overtakes it.
                self.send(now, self.renewals(), Job::new(now, op.clone(), None));
            }
            let live_until = self.timing.deadline(claim.renewed);
            self.send(now, outbox, Job { live_until, ..Job::new(now, op, reply) });
            self.look_after_release(now, &name);
        } else {
            self.effects.reply(reply, Ok(true));
        }
        self.advance_shutdown();
    }

    /// Sends an operation on an entry's claim.
    pub(super) fn ask(&mut self, now: Moment, key: Key, action: Action, reply: Option<Reply>) {
        let renewals = self.renewals();
        let entry = &mut self.entries[key];
        let Some(claim) = &mut entry.claim else { return self.effects.reply(reply, Ok(false)) };
        claim.asked.get_or_insert(now);
        let outbox = if matches!(action, Action::Renew { .. }) { renewals } else { entry.outbox };
        let op = Op { name: entry.name.clone(), serial: claim.serial, action };
        self.send(now, outbox, Job::new(now, op, reply));
    }

    /// Answers the waiters that will wait no longer.
    pub(super) fn turn_away(&mut self, key: Key, reason: &Result<bool>) {
        let entry = &mut self.entries[key];
        if std::mem::take(&mut entry.impatient) {
            self.callers -= entry.dismiss(&mut self.effects, reason, |waiter| !waiter.patient);
        }
    }

    pub(super) fn refuse_waiters(&mut self, now: Moment, key: Key, error: &Error) {
        if let Some(entry) = self.entries.get_mut(key) {
            self.callers -= entry.dismiss(&mut self.effects, &Err(error.clone()), |_| true);
            self.settle(now, key, None);
        }
    }
}
