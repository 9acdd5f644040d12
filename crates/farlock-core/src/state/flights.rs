//! Batches leaving and coming back.

use std::time::Duration;

use super::outbox::{Flight, Job, Outage};
use super::{Carrier, Life, State};
use crate::backend::{Action, Op, Outcome};
use crate::{Error, ErrorKind, Moment, Result};

/// The task that sends one outbox's batches from one runtime.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lane {
    pub(crate) outbox: usize,
    pub(crate) carrier: Carrier,
}

pub(crate) enum Departure {
    Batch { flight: u64, ops: Vec<Op>, time_limit: Duration },
    Idle,
    BackOff(Duration),
    Closed,
}

impl State {
    pub(super) fn send(&mut self, now: Moment, index: usize, job: Job) {
        let outbox = &mut self.outboxes[index];
        if outbox.queue.is_empty() && outbox.flight.is_none() {
            outbox.ready_at = outbox.ready_at.max(now);
            self.wake(index);
        }
        self.outboxes[index].queue.push_back(job);
    }

    pub(super) fn wake(&mut self, outbox: usize) {
        let carrier = self.outboxes[outbox].carrier;
        self.effects.wake(Lane { outbox, carrier });
        if carrier == Carrier::Keeper && outbox != self.renewals() {
            // The caller's lane takes its outbox back as soon as it runs.
            self.effects.wake(Lane { outbox, carrier: Carrier::Caller });
        }
    }

    pub(crate) fn depart(&mut self, now: Moment, lane: Lane) -> Departure {
        if self.life == Life::Closed {
            return Departure::Closed;
        }
        if lane.carrier == Carrier::Caller && self.outboxes[lane.outbox].carrier != lane.carrier {
            self.outboxes[lane.outbox].carrier = Carrier::Caller;
            self.review_pushing(now);
        }
        let outbox = &mut self.outboxes[lane.outbox];
        if outbox.carrier != lane.carrier || outbox.flight.is_some() || outbox.queue.is_empty() {
            return Departure::Idle;
        }
        if now < outbox.ready_at {
            return Departure::BackOff(outbox.ready_at - now);
        }
        let jobs = self.board(lane.outbox);
        if jobs.is_empty() {
            return Departure::Idle;
        }
        let ops = jobs.iter().map(|job| job.op.clone()).collect();
        let flight = self.next_id();
        self.outboxes[lane.outbox].flight = Some(Flight { id: flight, sent: now, jobs });
        let time_limit = if lane.outbox == self.renewals() {
            self.timing.renewal_attempt()
        } else {
            self.timing.ordinary_attempt()
        };
        Departure::Batch { flight, ops, time_limit }
    }

    pub(crate) fn has_queued(&self, lane: Lane) -> bool {
        !self.outboxes[lane.outbox].queue.is_empty()
    }

    fn board(&mut self, outbox: usize) -> Vec<Job> {
        let queue = &mut self.outboxes[outbox].queue;
        let mut jobs = Vec::with_capacity(queue.len().min(self.batch_limit));
        while jobs.len() < self.batch_limit
            && let Some(mut job) = queue.pop_front()
        {
            if !matches!(job.op.action, Action::Release { .. }) {
                let key = self.by_serial.get(&job.op.serial);
                let Some(claim) = key.and_then(|&key| self.entries[key].claim.as_mut()) else {
                    self.effects.reply(job.reply, Err(super::answers::gone(&job.op)));
                    continue;
                };
                claim.sent = true;
            }
            job.attempts = job.attempts.saturating_add(1);
            jobs.push(job);
        }
        // No other operation on a released claim gets this far, so this order is as good as the
        // order of arrival, and lets a backend serve each sort of operation in one step.
        jobs.sort_by_key(|job| match job.op.action {
            Action::Release { .. } => 0,
            Action::Claim { .. } => 2,
            _ => 1,
        });
        jobs
    }

    pub(crate) fn land(
        &mut self,
        now: Moment,
        lane: Lane,
        flight: u64,
        ops: &[Op],
        result: Result<Vec<Outcome>>,
    ) {
        let outbox = &mut self.outboxes[lane.outbox];
        let Some(flight) = outbox.flight.take_if(|current| current.id == flight) else {
            return self.release_late_copies(now, lane.outbox, ops);
        };
        outbox.ready_at = now;
        match result {
            Ok(outcomes) => {
                outbox.outage = None;
                for (job, outcome) in flight.jobs.into_iter().zip(outcomes) {
                    self.answer(now, lane.outbox, flight.sent, job, outcome);
                }
                self.look_behind_grants(now);
            }
            Err(error) => self.fail_flight(now, lane.outbox, flight, error),
        }
        if self.outboxes[lane.outbox].carrier != lane.carrier {
            self.wake(lane.outbox);
        }
        self.advance_shutdown();
    }

    /// A batch that was given up on may have re-created claims after their release.
    fn release_late_copies(&mut self, now: Moment, outbox: usize, ops: &[Op]) {
        for op in ops {
            if matches!(op.action, Action::Claim { .. }) && !self.by_serial.contains_key(&op.serial)
            {
                let action = Action::Release { unkeep: false };
                self.send(now, outbox, Job::new(now, Op { action, ..op.clone() }, None));
            }
        }
    }

    fn fail_flight(&mut self, now: Moment, index: usize, mut flight: Flight, error: Error) {
        let outbox = &mut self.outboxes[index];
        match &mut outbox.outage {
            Some(outage) => {
                outage.error = error.clone();
                outbox.ready_at = now + outage.backoff.next().unwrap_or_default();
            }
            // The first retry is immediate, since the usual cause is one stale connection.
            None => {
                let backoff = self.timing.backoff();
                outbox.outage = Some(Outage { since: flight.sent, error: error.clone(), backoff });
            }
        }
        // Waiting will not mend this, so callers hear now. Holds and releases go on trying.
        let mut refused = Vec::new();
        if error.kind() != ErrorKind::Unavailable {
            for job in &mut flight.jobs {
                self.effects.reply(job.reply.take(), Err(error.clone()));
                refused.extend(self.by_serial.get(&job.op.serial).copied());
            }
        }
        outbox.put_back(flight.jobs);
        for key in refused {
            self.refuse_waiters(now, key, &error);
        }
    }

    /// Gives an outbox to the keeper, which sends again what was in flight.
    pub(crate) fn take_over(&mut self, now: Moment, index: usize) {
        let outbox = &mut self.outboxes[index];
        outbox.carrier = Carrier::Keeper;
        if let Some(flight) = outbox.flight.take() {
            outbox.put_back(flight.jobs);
        }
        self.wake(index);
        self.review_pushing(now);
    }
}
