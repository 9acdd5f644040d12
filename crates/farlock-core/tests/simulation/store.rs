//! A store with a clock of its own, which can restart and forget.

use std::sync::Arc;
use std::time::Duration;

use farlock_core::backend::{Action, Hint, Op, Outcome, Selection, Ticket};
use farlock_core::memory::Table;
use farlock_core::{Claimant, Clock, Mode, Moment, Queue, rule};
use uuid::Uuid;

type Change = Box<dyn Fn(&mut Table) + Send>;

pub(crate) struct Store {
    table: Table,
    /// Everything that happened to the table, so that a restart can go back to any point.
    journal: Vec<Change>,
    last_ticket: Ticket,
    lease: Duration,
    born: Moment,
    clock_rate: f64,
    grace_ends: Moment,
}

impl Store {
    pub(crate) fn new(lease: Duration, clock_rate: f64) -> Self {
        Self {
            table: Table::default(),
            journal: Vec::new(),
            last_ticket: 0,
            lease,
            born: Clock::Tokio.now(),
            clock_rate,
            grace_ends: Moment::default(),
        }
    }

    /// Nowhere near the clients' readings, so that comparing the two goes wrong at once.
    fn now(&self) -> Moment {
        Moment::default() + (Clock::Tokio.now() - self.born).mul_f64(self.clock_rate)
    }

    fn change<T>(&mut self, change: impl Fn(&mut Table, Moment) -> T + Send + 'static) -> T {
        let now = self.now();
        let output = change(&mut self.table, now);
        self.journal.push(Box::new(move |table| drop(change(table, now))));
        output
    }

    pub(crate) fn grace_left(&self) -> Duration {
        self.grace_ends - self.now()
    }

    pub(crate) fn apply(&mut self, claimant: &Arc<Claimant>, op: &Op) -> Outcome {
        if matches!(op.action, Action::Claim { .. }) && !self.grace_left().is_zero() {
            return Outcome::Failed(rule::in_grace(self.grace_left()));
        }
        let (claimant, op, lease) = (claimant.clone(), op.clone(), self.lease);
        let outcome = self.change(move |table, now| table.apply(now, &claimant, lease, &op));
        if let Some(ticket) = outcome.ticket() {
            self.last_ticket = self.last_ticket.max(ticket);
            if !self.grace_left().is_zero() {
                return Outcome::Withheld { ticket, left: self.grace_left() };
            }
        }
        outcome
    }

    pub(crate) fn revoke(&mut self, name: &str, ticket: Ticket) -> bool {
        let name = name.to_owned();
        self.change(move |table, now| table.revoke(now, &name, ticket))
    }

    pub(crate) fn sweep(&mut self) {
        self.change(Table::sweep);
    }

    pub(crate) fn list(&mut self, selection: Selection<'_>) -> Vec<Queue> {
        self.table.list(self.now(), selection)
    }

    pub(crate) fn stored_names(&self) -> usize {
        self.table.stored_names()
    }

    pub(crate) fn take_hints(&mut self) -> Vec<(Uuid, Hint)> {
        let hints = self.table.take_hints();
        if self.grace_left().is_zero() { hints } else { Vec::new() }
    }

    /// Comes back empty, or as it was a while ago.
    pub(crate) fn restart(&mut self, grace: Duration) {
        let forgotten = if fastrand::bool() { usize::MAX } else { fastrand::usize(..30) };
        self.journal.truncate(self.journal.len().saturating_sub(forgotten));
        self.table = Table::default();
        self.journal.iter().for_each(|change| change(&mut self.table));
        self.table.take_hints();
        let floor = self.last_ticket;
        self.change(move |table, now| use_up_tickets(table, now, floor));
        self.begin_grace(grace);
    }

    pub(crate) fn begin_grace(&mut self, grace: Duration) {
        self.grace_ends = self.now() + grace;
    }
}

/// Stands in for the clock that a real server draws its tickets from.
fn use_up_tickets(table: &mut Table, now: Moment, floor: Ticket) {
    let action = Action::Claim { mode: Mode::Exclusive, wait: false };
    let (nobody, op) = (Arc::default(), Op { name: "unused".into(), serial: 0, action });
    while let Outcome::Granted { ticket } = table.apply(now, &nobody, Duration::ZERO, &op)
        && ticket < floor
    {}
}
