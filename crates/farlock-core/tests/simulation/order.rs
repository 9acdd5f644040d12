//! What a task asks for.

use std::task::Poll;
use std::time::Duration;

use farlock_core::{Handle, Locks, Mode, Owner};

use crate::world::{chance, one_of, up_to};

/// Some differ only in ways that a careless store would fold together.
pub(crate) const NAMES: [&str; 3] = ["a", "A", "a "];
const SEMAPHORE: &str = "a/";

#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub(crate) members: Vec<(&'static str, Mode)>,
    pub(crate) fair: bool,
    pub(crate) owner: Option<Owner>,
    pub(crate) max_hold: Option<Duration>,
    pub(crate) min_hold: Duration,
}

impl Order {
    pub(crate) fn draw(lease: Duration) -> Self {
        let mut names = [NAMES[0], NAMES[1], NAMES[2], SEMAPHORE];
        if chance(0.7) {
            fastrand::shuffle(&mut names);
        }
        let member = |&name: &&'static str| match name {
            SEMAPHORE => (name, Mode::Permits { count: fastrand::u32(1..=3), limit: 3 }),
            _ => (name, one_of([Mode::Exclusive, Mode::Exclusive, Mode::Write, Mode::Read])),
        };
        let members: Vec<_> = names[..one_of([1, 1, 1, 1, 2, 3])].iter().map(member).collect();
        let reentrant = members.len() == 1 && names[0] != SEMAPHORE && chance(0.3);
        Self {
            members,
            fair: chance(0.3),
            owner: reentrant.then(Owner::new),
            max_hold: chance(0.1).then(|| up_to(lease / 4) + lease / 100),
            min_hold: if chance(0.1) { up_to(lease / 4) } else { Duration::ZERO },
        }
    }

    pub(crate) fn handle(&self, locks: &Locks) -> Handle {
        let member = |&(name, mode): &(&str, Mode)| match mode {
            Mode::Exclusive if self.fair => locks.fair_mutex(name),
            Mode::Exclusive => locks.mutex(name),
            Mode::Write => locks.rwlock(name).write(),
            Mode::Read => locks.rwlock(name).read(),
            Mode::Permits { count, limit } => locks.semaphore(name, limit).permits(count),
        };
        let mut handle = Handle::all(self.members.iter().map(member)).min_hold(self.min_hold);
        if let Some(owner) = &self.owner {
            handle = handle.owned_by(owner);
        }
        if let Some(max_hold) = self.max_hold {
            handle = handle.max_hold(max_hold);
        }
        handle
    }
}

/// Polls a future at most `polls` times, each when it is woken. If it is still pending, it is
/// dropped `linger` later, having missed whatever came meanwhile.
pub(crate) async fn abandon<F: Future>(
    future: F,
    mut polls: usize,
    linger: Duration,
) -> Option<F::Output> {
    let mut future = Box::pin(future);
    let output = std::future::poll_fn(|context| {
        if polls == 0 {
            return Poll::Ready(None);
        }
        polls -= 1;
        match future.as_mut().poll(context) {
            Poll::Pending if polls == 0 => Poll::Ready(None),
            other => other.map(Some),
        }
    })
    .await;
    if output.is_none() && !linger.is_zero() {
        tokio::time::sleep(linger).await;
    }
    output
}
