//! The operations that wait for one lane. With one batch in flight at a time, and each name
//! keeping to one outbox, a name's operations reach the store in order.

use std::collections::VecDeque;

use backon::ExponentialBackoff;

use super::Reply;
use crate::backend::Op;
use crate::{Error, Moment};

/// Whose runtime sends an outbox's batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Carrier {
    /// The application's, which spares a hop between threads.
    Caller,
    /// The keeper's, for renewals, and while the application's is blocked or gone.
    Keeper,
}

pub(super) struct Job {
    pub(super) op: Op,
    pub(super) reply: Option<Reply>,
    pub(super) since: Moment,
    pub(super) attempts: u32,
    /// For a release, when its claim may have expired by itself.
    pub(super) live_until: Moment,
}

impl Job {
    pub(super) fn new(now: Moment, op: Op, reply: Option<Reply>) -> Self {
        Self { op, reply, since: now, attempts: 0, live_until: Moment::NEVER }
    }
}

pub(super) struct Flight {
    pub(super) id: u64,
    pub(super) sent: Moment,
    pub(super) jobs: Vec<Job>,
}

/// A run of failed batches.
pub(super) struct Outage {
    pub(super) since: Moment,
    pub(super) error: Error,
    pub(super) backoff: ExponentialBackoff,
}

pub(super) struct Outbox {
    pub(super) carrier: Carrier,
    pub(super) queue: VecDeque<Job>,
    pub(super) flight: Option<Flight>,
    /// Jobs that failed alone. They wait for the keeper's next round, out of the others' way.
    pub(super) parked: Vec<Job>,
    /// When the next batch could first have left.
    pub(super) ready_at: Moment,
    pub(super) outage: Option<Outage>,
}

impl Outbox {
    pub(super) fn new(carrier: Carrier) -> Self {
        Self {
            carrier,
            queue: VecDeque::new(),
            flight: None,
            parked: Vec::new(),
            ready_at: Moment::PAST,
            outage: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        let flying = self.flight.as_ref().map_or(0, |flight| flight.jobs.len());
        self.queue.len() + self.parked.len() + flying
    }

    pub(super) fn jobs_mut(&mut self) -> impl Iterator<Item = &mut Job> {
        let flying = self.flight.iter_mut().flat_map(|flight| &mut flight.jobs);
        flying.chain(&mut self.parked).chain(&mut self.queue)
    }

    pub(super) fn put_back(&mut self, jobs: Vec<Job>) {
        jobs.into_iter().rev().for_each(|job| self.queue.push_front(job));
    }
}
