//! Events from the keeper's clock: renewals, deadlines, time-outs, take-overs and shutdown.
//!
//! A round visits every entry. That spares each lock and unlock a timer of its own.

use std::hash::Hash;

use foldhash::HashMap;

use super::entry::Key;
use super::{Carrier, Lane, Life, State};
use crate::backend::Action;
use crate::{Error, ErrorKind, Moment, Result};

pub(crate) enum Round {
    Next(Moment),
    /// The client has shut down, with or without flushing its releases.
    Last(Result<()>),
}

impl State {
    pub(crate) fn round(&mut self, now: Moment) -> Round {
        if now >= self.next_round {
            self.next_round = now + self.timing.tick();
            let keys: Vec<Key> = self.entries.iter().map(|(key, _)| key).collect();
            for key in keys {
                self.renew(now, key);
                self.time_out_waiters(now, key);
                self.settle(now, key, None);
            }
            (0..self.outboxes.len()).for_each(|outbox| self.tend_outbox(now, outbox));
            self.shrink();
        }
        match self.finish_shutdown(now) {
            Some(flushed) => Round::Last(flushed),
            None => Round::Next(self.poll(now).min(self.next_round)),
        }
    }

    fn renew(&mut self, now: Moment, key: Key) {
        let entry = &mut self.entries[key];
        entry.notice_ends(now, &mut self.effects);
        if let Some(claim) = &mut entry.claim
            && let Some(ticket) = claim.ticket.filter(|_| !claim.renewing && !claim.doomed)
            && now >= self.timing.renewal_due(claim.renewed)
        {
            claim.renewing = true;
            self.ask(now, key, Action::Renew { ticket }, None);
        }
    }

    fn time_out_waiters(&mut self, now: Moment, key: Key) {
        let timeout = self.timing.timeout;
        let overdue = |since: Moment| now >= since + timeout;
        let entry = &mut self.entries[key];
        let waited_enough = entry.waiters.front().is_some_and(|waiter| overdue(waiter.since));
        let Some(claim) = entry.claim.as_ref().filter(|_| waited_enough) else { return };
        let outage = self.outboxes[entry.outbox].outage.as_ref();
        if claim.asked.is_some_and(overdue) || outage.is_some_and(|outage| overdue(outage.since)) {
            let cause = outage.map(|outage| &outage.error).or(claim.trouble.as_ref());
            let error = Err(cause.cloned().unwrap_or_else(|| Error::unanswered(timeout)));
            self.callers -=
                entry.dismiss(&mut self.effects, &error, |waiter| overdue(waiter.since));
        }
    }

    fn tend_outbox(&mut self, now: Moment, index: usize) {
        let timing = self.timing;
        let outbox = &mut self.outboxes[index];
        let cause = outbox.outage.as_ref().map(|outage| outage.error.clone());
        for job in outbox.jobs_mut() {
            if job.reply.is_some() && now >= job.since + timing.timeout {
                let error = cause.clone().unwrap_or_else(|| Error::unanswered(timing.timeout));
                self.effects.reply(job.reply.take(), Err(error));
            }
        }
        // Calls that were given up during an outage must not pile up behind the stuck batch.
        outbox.queue.retain(|job| {
            job.reply.is_some()
                || matches!(job.op.action, Action::Release { .. })
                || self.by_serial.contains_key(&job.op.serial)
        });
        if outbox.queue.is_empty() {
            outbox.queue.shrink_to(self.batch_limit);
        }

        let expected_by = match &outbox.flight {
            Some(flight) => flight.sent + timing.ordinary_attempt(),
            None if outbox.queue.is_empty() => Moment::NEVER,
            None => outbox.ready_at,
        };
        if outbox.carrier == Carrier::Caller && now >= expected_by + timing.tick() {
            self.take_over(now, index);
        }
        let outbox = &mut self.outboxes[index];
        if !outbox.parked.is_empty() {
            if outbox.queue.is_empty() {
                outbox.ready_at = outbox.ready_at.max(now);
            }
            // At the front, enough of them would keep everything else from ever leaving.
            outbox.queue.extend(std::mem::take(&mut outbox.parked));
            self.wake(index);
        }
    }

    /// Gives back the memory of a burst.
    fn shrink(&mut self) {
        shrink(&mut self.by_serial);
        shrink(&mut self.by_party);
        self.polls.shrink();
        if is_roomy(self.entries.capacity(), self.entries.len()) {
            self.entries.shrink_to_fit();
        }
    }

    pub(crate) fn begin_shutdown(&mut self, now: Moment) {
        if self.life == Life::Open {
            self.life = Life::WaitingForHolders;
            let keys: Vec<Key> = self.entries.iter().map(|(key, _)| key).collect();
            let closed = Error::closed();
            keys.into_iter().for_each(|key| self.refuse_waiters(now, key, &closed));
            self.advance_shutdown();
        }
    }

    pub(super) fn advance_shutdown(&mut self) {
        if self.life != Life::Open && self.by_serial.is_empty() {
            self.effects.wake_keeper();
        }
    }

    fn finish_shutdown(&mut self, now: Moment) -> Option<Result<()>> {
        if self.life == Life::WaitingForHolders && self.by_serial.is_empty() {
            self.life = Life::Flushing { until: now + self.timing.timeout };
        }
        let Life::Flushing { until } = self.life else { return None };
        let flushed = match self.load().operations {
            0 => Ok(()),
            _ if now < until => return None,
            _ => Err(ErrorKind::Unavailable.because(
                "not every release was confirmed; those locks come free with their lease",
            )),
        };
        self.life = Life::Closed;
        for (index, outbox) in self.outboxes.iter_mut().enumerate() {
            for job in outbox.jobs_mut() {
                self.effects.reply(job.reply.take(), flushed.clone().map(|()| true));
            }
            for carrier in [Carrier::Caller, Carrier::Keeper] {
                self.effects.wake(Lane { outbox: index, carrier });
            }
        }
        Some(flushed)
    }
}

pub(super) fn shrink<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if is_roomy(map.capacity(), map.len()) {
        map.shrink_to_fit();
    }
}

fn is_roomy(capacity: usize, length: usize) -> bool {
    capacity > 4096 && capacity > 8 * length
}
