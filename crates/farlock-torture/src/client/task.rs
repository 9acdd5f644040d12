//! A task that takes every kind of lock at random, and often gives up halfway.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use farlock::{ErrorKind, Guard, Handle, Lock, Locks, Owner, Result};
use fastrand::Rng;
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::Brief;
use super::line::Line;
use super::turn::Turn;
use crate::Subject;
use crate::history::{Kind, Message, PERMITS, now};

const MS: Duration = Duration::from_millis(1);

/// A set of names, and a way of using them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Group {
    /// Few names and holds that outlast leases, so that most faults strike a holder with waiters.
    Slow,
    /// Few names and quick holds.
    Hot,
    /// Many names, so that they keep being created and swept.
    Wide,
}

pub(super) struct Task {
    pub(super) brief: Brief,
    pub(super) group: Group,
    pub(super) locks: Locks,
    pub(super) line: Line,
    pub(super) rng: Rng,
}

impl Task {
    /// It ends by taking the whole of each lock in its `share` of the group's names.
    pub(super) async fn work_until(
        mut self,
        finishing: Arc<AtomicBool>,
        share: impl Iterator<Item = usize>,
    ) {
        if self.brief.subject == Subject::SetNx {
            return self.use_set_nx_until(&finishing).await;
        }
        while !finishing.load(Ordering::SeqCst) {
            self.pause().await;
            let result = self.take_turn(&finishing).await;
            self.judge(result).await;
        }
        for number in share {
            let whole =
                if self.is_semaphore(number) { Kind::Permits(PERMITS) } else { Kind::Mutex };
            let handle = self.handle(&self.name(number), whole);
            while let Err(error) = handle.lock().await {
                self.judge(Err(error)).await;
            }
        }
    }

    async fn judge(&mut self, result: Result<()>) {
        if let Err(error) = result
            && !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Lost)
        {
            self.line.tell(&Message::Wrong(error.to_string())).await;
            sleep(100 * MS).await;
        }
    }

    pub(super) fn names(&self) -> usize {
        match self.group {
            Group::Slow | Group::Hot => 3,
            Group::Wide => 300,
        }
    }

    pub(super) fn name(&self, number: usize) -> String {
        format!("{:?}/{number}", self.group)
    }

    fn is_semaphore(&self, number: usize) -> bool {
        self.brief.has_queues && number % 3 == 2
    }

    fn up_to(&mut self, longest: Duration) -> Duration {
        longest.mul_f64(self.rng.f64())
    }

    fn one_in(&mut self, many: u32) -> bool {
        self.rng.u32(..many) == 0
    }

    pub(super) async fn pause(&mut self) {
        if !self.brief.pause.is_zero() {
            let longest = self.brief.pause / if self.group == Group::Wide { 1 } else { 8 };
            sleep(self.up_to(longest)).await;
        }
    }

    pub(super) fn hold_time(&mut self) -> Duration {
        match (self.group, self.one_in(8)) {
            (Group::Slow, true) => self.up_to(self.brief.lease * 2),
            (Group::Slow, false) => self.up_to(self.brief.lease / 3),
            (_, true) => self.up_to(3 * MS),
            (_, false) => Duration::ZERO,
        }
    }

    fn members(&mut self) -> Vec<(String, Kind)> {
        let (first, count) = (self.rng.usize(..self.names()), 1 + usize::from(self.one_in(6)));
        let member = |offset| {
            let number = (first + offset) % self.names();
            let kind = match self.rng.u32(..5) {
                _ if self.is_semaphore(number) => Kind::Permits(self.rng.u32(1..=PERMITS)),
                0 if self.brief.has_queues => Kind::FairMutex,
                0..=2 => Kind::Mutex,
                3 => Kind::Write,
                _ => Kind::Read,
            };
            (self.name(number), kind)
        };
        (0..count).map(member).collect()
    }

    fn handle(&self, name: &str, kind: Kind) -> Handle {
        match kind {
            Kind::Mutex => self.locks.mutex(name),
            Kind::FairMutex => self.locks.fair_mutex(name),
            Kind::Write => self.locks.rwlock(name).write(),
            Kind::Read => self.locks.rwlock(name).read(),
            Kind::Permits(count) => self.locks.semaphore(name, PERMITS).permits(count),
        }
    }

    async fn acquire(&mut self, handle: &Handle) -> Result<Option<Guard>> {
        let typical = self.hold_time() + 3 * MS;
        match self.rng.u32(..12) {
            0 => handle.try_lock().await,
            1 => handle.try_lock_for(self.up_to(typical)).await,
            2 => timeout(self.up_to(typical), handle.lock()).await.ok().transpose(),
            3 => handle.lock().now_or_never().transpose(),
            // Or soon every task would wait behind one client that is cut off.
            _ if self.group == Group::Wide && !self.one_in(2000) => {
                handle.try_lock_for(5 * MS).await
            }
            _ => handle.lock().await.map(Some),
        }
    }

    async fn take_turn(&mut self, finishing: &AtomicBool) -> Result<()> {
        let members = self.members();
        let mut handle = Handle::all(members.iter().map(|(name, kind)| self.handle(name, *kind)));
        let has_permits = members.iter().any(|(_, kind)| matches!(kind, Kind::Permits(_)));
        let reentrant = !has_permits && self.one_in(8);
        if reentrant {
            handle = handle.owned_by(&Owner::new());
        } else if self.one_in(30) {
            handle = handle.max_hold(self.hold_time() + MS);
        } else if self.one_in(200) {
            handle = handle.min_hold(self.up_to(20 * MS));
        }

        let called = now();
        let Some(mut guard) = self.acquire(&handle).await? else { return Ok(()) };
        // The outer guard goes, so the hold rests on the inner one.
        if reentrant {
            guard = handle.lock().await?;
        }
        let view = Some(guard.held().clone());
        let Some(mut turn) = Turn::begin(self.brief.number, &members, called, view) else {
            return Ok(());
        };
        let duration = self.hold_time() * u32::from(!finishing.load(Ordering::SeqCst));
        if self.group == Group::Wide && duration.is_zero() {
            tokio::task::yield_now().await;
        } else {
            turn.count(duration, &mut self.line).await;
        }
        if members.iter().any(|(_, kind)| *kind == Kind::Write) && self.one_in(3) {
            turn.look();
            turn.downgrade();
            let downgraded = guard.downgrade().await;
            self.judge(downgraded).await;
            turn.keep_for(duration, &mut self.line).await;
        }
        turn.look();
        let released = match self.rng.u32(..4) {
            0 => guard.unlock().now_or_never().unwrap_or(Ok(())),
            1 => {
                drop(guard);
                Ok(())
            }
            _ => guard.unlock().await,
        };
        turn.record(&mut self.line).await;
        released
    }
}
