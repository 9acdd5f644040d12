//! The suite catches backends that are broken on purpose.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use farlock_conformance::{Scene, cases, play};
use farlock_core::backend::{
    Action, Backend, Connection, Context, Op, Outcome, Selection, Ticket, async_trait,
};
use farlock_core::memory::Table;
use farlock_core::{Claimant, Clock, Mode, Queue, Result};
use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq)]
enum Defect {
    GrantsTwice,
    IgnoresTheOwnerOnRelease,
    RepeatsAFence,
    NeverExpires,
    Barges,
    KeepsReleasedClaims,
}

#[derive(Clone)]
struct Broken {
    defect: Option<Defect>,
    tables: Arc<Mutex<HashMap<String, Table>>>,
}

struct Access(Broken, Context);

#[async_trait]
impl Backend for Broken {
    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Access(self.clone(), context.clone())))
    }
}

impl Access {
    fn table<T>(&self, call: impl FnOnce(&mut Table) -> T) -> T {
        call(self.0.tables.lock().entry(self.1.options().namespace.clone()).or_default())
    }

    fn apply_one(&self, table: &mut Table, op: &Op) -> Outcome {
        let (now, claimant) = (Clock::System.now(), self.1.claimant());
        let lease = match self.0.defect {
            Some(Defect::NeverExpires) => Duration::MAX,
            _ => self.1.options().lease,
        };
        let front = |table: &mut Table| {
            table.list(now, Selection::Name(&op.name)).pop().map(|queue| queue.claims[0].clone())
        };
        let apply = |table: &mut Table, claimant: &Claimant, op: &Op| {
            table.apply(now, &Arc::new(claimant.clone()), lease, op)
        };
        match (self.0.defect, op.action) {
            (Some(Defect::IgnoresTheOwnerOnRelease), Action::Release { .. }) => {
                match front(table) {
                    Some(any) => {
                        apply(table, &any.claimant, &Op { serial: any.serial, ..op.clone() })
                    }
                    None => Outcome::Gone,
                }
            }
            (Some(Defect::KeepsReleasedClaims), Action::Release { .. }) => Outcome::Released,
            (Some(Defect::RepeatsAFence), Action::Claim { .. }) if front(table).is_none() => {
                *table = Table::default();
                apply(table, claimant, op)
            }
            (Some(Defect::Barges), Action::Claim { mode: Mode::Read, .. })
                if front(table).is_some_and(|front| front.mode == Mode::Read) =>
            {
                Outcome::Granted { ticket: 1 }
            }
            (defect, _) => match apply(table, claimant, op) {
                Outcome::Queued { ticket, .. } if defect == Some(Defect::GrantsTwice) => {
                    Outcome::Granted { ticket }
                }
                outcome => outcome,
            },
        }
    }
}

#[async_trait]
impl Connection for Access {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        Ok(self.table(|table| batch.iter().map(|op| self.apply_one(table, op)).collect()))
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        Ok(self.table(|table| table.list(Clock::System.now(), selection)))
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        Ok(self.table(|table| table.revoke(Clock::System.now(), name, ticket)))
    }

    async fn sweep(&mut self) -> Result<bool> {
        Ok(false)
    }

    async fn ping(&mut self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }
}

/// The case passes without the defect, and with it fails in the expected way.
fn assert_caught(defect: Defect, case: impl AsyncFn(&Scene), complaint: &str) {
    let store = |defect| {
        let backend = Broken { defect, tables: Arc::default() };
        move || backend.clone()
    };
    play(store(None), &case);
    let panic = catch_unwind(AssertUnwindSafe(|| play(store(Some(defect)), &case)));
    let panic = panic.expect_err("the defect went unnoticed");
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let message = text.or(panic.downcast_ref::<&str>().copied()).expect("a message");
    assert!(message.contains(complaint), "caught for another reason: {message}");
}

#[test]
fn granting_twice_is_caught() {
    let case = cases::mutex::mutex_excludes_other_clients;
    assert_caught(Defect::GrantsTwice, case, "got past a conflicting claim");
}

#[test]
fn ignoring_the_owner_on_release_is_caught() {
    let case = cases::faults::lost_release_reply_harms_nobody;
    assert_caught(Defect::IgnoresTheOwnerOnRelease, case, "a conflicting claim was granted");
}

#[test]
fn repeating_a_fence_is_caught() {
    assert_caught(Defect::RepeatsAFence, cases::mutex::fences_rise_from_hold_to_hold, "came after");
}

#[test]
fn never_expiring_is_caught() {
    let case = cases::leases::dead_holder_is_replaced_within_a_lease;
    assert_caught(Defect::NeverExpires, case, "still waiting");
}

#[test]
fn barging_is_caught() {
    let case = cases::rwlock::neither_readers_nor_writers_barge;
    assert_caught(Defect::Barges, case, "a conflicting claim was granted");
}

#[test]
fn leaving_claims_behind_is_caught() {
    let case = cases::input::namespaces_keep_locks_apart;
    assert_caught(Defect::KeepsReleasedClaims, case, "no claim is left");
}
