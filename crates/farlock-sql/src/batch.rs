//! A batch's round trips.
//!
//! The first writes what each operation most likely needs, and reads the locks back. That settles
//! uncontended claims, releases, renewals and polls. Later ones write what the rows call for.

use farlock_core::backend::{Action, Op, Outcome};
use farlock_core::{ErrorKind, Result};

use crate::decide::{Decision, Round, Task};
use crate::queue::{Claim, Queue};
use crate::reads::Key;
use crate::record::LockValue;
use crate::table::Snapshot;
use crate::writes::Writes;
use crate::{Database, Table, Trip};

/// How many more rows than locks a read takes before it turns to the fronts of lines.
const SPARE_ROWS: usize = 40;

/// How much of a long line is read at first, and how much more each time that all of it is granted.
const DEPTH: usize = 8;

/// Only a lock that others keep changing at just the wrong moments needs this many.
const ROUNDS: usize = 24;

/// One lock's tasks, in the batch's order.
struct Lock<'a, 'op> {
    key: &'a Key,
    tasks: &'a mut [Task<'op>],
}

impl<'a> Lock<'a, '_> {
    fn open_tasks(&self) -> impl Iterator<Item = &Task<'_>> {
        self.tasks.iter().filter(|task| task.outcome.is_none())
    }

    fn is_open(&self) -> bool {
        self.open_tasks().next().is_some()
    }
}

fn is_release(task: &Task) -> bool {
    matches!(task.op.action, Action::Release { .. })
}

impl<D: Database> Table<D> {
    pub(crate) async fn apply_batch(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let task = |(index, op)| Task::new(op, index, self.client);
        let mut tasks: Vec<Task> = batch.iter().enumerate().map(task).collect();
        tasks.sort_by(|a, b| a.op.name.cmp(&b.op.name));
        let same_lock = |a: &Task, b: &Task| a.op.name == b.op.name;
        let keys: Vec<Key> = tasks.chunk_by(same_lock).map(|t| self.key(&t[0].op.name)).collect();
        let locks = keys.iter().zip(tasks.chunk_by_mut(same_lock));
        self.settle(locks.map(|(key, tasks)| Lock { key, tasks }).collect()).await?;

        self.placements.note(&tasks);
        tasks.sort_unstable_by_key(|task| task.index);
        let unsettled = || ErrorKind::Unavailable.because("the lock's rows kept changing");
        let outcome = |task: Task| task.outcome.unwrap_or_else(|| Outcome::Failed(unsettled()));
        Ok(tasks.into_iter().map(outcome).collect())
    }

    async fn settle(&mut self, mut locks: Vec<Lock<'_, '_>>) -> Result<()> {
        let (mut writes, mut before) = self.guess(&mut locks);
        let (mut depth, mut began) = (None, i64::MAX);
        for _ in 0..ROUNDS {
            if locks.is_empty() {
                break;
            }
            // Whether a release found its claim shows only before the write, so it reads nothing
            // back unless it missed.
            let reads_back = |lock: &&Lock| before.is_none() || !lock.tasks.iter().all(is_release);
            let keys: Vec<&Key> = locks.iter().filter(reads_back).map(|lock| lock.key).collect();
            let limit = keys.len() + SPARE_ROWS;
            let after = (!keys.is_empty()).then(|| match depth {
                None => self.reads.whole(&keys, limit),
                Some(depth) => self.reads.fronts(&keys, &open_claims(&locks), depth),
            });
            let statements =
                std::mem::take(&mut writes).statements(&self.writer, self.header.floor);
            let trip = Trip { before: before.take(), writes: statements, after };
            let [found, snapshot] = self.run(&trip).await?;
            began = began.min(self.header.now);
            if trip.before.is_some() {
                locks.iter_mut().for_each(|lock| confirm_releases(lock, &found));
            }

            let cut_at = snapshot.cut_at(limit).filter(|_| depth.is_none());
            let lengths = self.lengths(&locks, &snapshot, depth).await?;
            let (lease, floor) = (self.writer.lease, self.header.floor);
            let round = Round { began, lease, floor, grace_left: self.grace_left() };
            let mut is_too_shallow = cut_at.is_some();
            for lock in &mut locks {
                let was_read = trip.before.is_none() || !lock.tasks.iter().all(is_release);
                if !was_read || cut_at.is_some_and(|cut_at| *lock.key.bytes >= *cut_at) {
                    continue;
                }
                match Queue::of(snapshot.of(lock.key), depth.unwrap_or(usize::MAX)) {
                    Ok(queue) if queue.is_too_shallow() => is_too_shallow = true,
                    Ok(queue) => {
                        let seated = queue.claims.first().is_some_and(Claim::is_seated);
                        let counted = lengths.of(lock.key).first().filter(|_| !queue.is_whole);
                        let counted =
                            counted.map(|line| line.ticket as usize + usize::from(seated));
                        let length = counted.unwrap_or(0).max(queue.claims.len());
                        let (key, writes) = (lock.key, &mut writes);
                        Decision { round: &round, key, queue: &queue, length, writes }
                            .decide(lock.tasks);
                    }
                    Err(damage) => {
                        let failed = Outcome::Failed(damage.error(&lock.tasks[0].op.name));
                        for task in lock.tasks.iter_mut() {
                            task.outcome.get_or_insert_with(|| failed.clone());
                        }
                    }
                }
            }
            locks.retain(Lock::is_open);
            if is_too_shallow {
                depth = Some(depth.unwrap_or(1).saturating_mul(DEPTH).min(1 << 30));
            }
        }
        Ok(())
    }

    /// The first round's writes, and the query for the rows that its releases aim at.
    fn guess<'a>(&self, locks: &mut [Lock<'a, '_>]) -> (Writes<'a>, Option<String>) {
        let (mut writes, mut seats) = (Writes::default(), Vec::new());
        let lined_up = self.placements.lock();
        for lock in locks {
            let mut may_sit = self.grace_left() == 0;
            for task in lock.tasks.iter_mut() {
                let in_line = lined_up.contains(&task.op.serial);
                match task.op.action {
                    Action::Release { .. } if in_line => writes.leaves.push((lock.key, task.value)),
                    Action::Release { .. } => {
                        writes.seats.push((lock.key, task.value, None));
                        seats.push(lock.key);
                    }
                    Action::Renew { ticket } => writes.renew(lock.key, task.value, ticket, in_line),
                    Action::Claim { mode, .. } if std::mem::take(&mut may_sit) => {
                        writes.seats.push((lock.key, task.value, Some(mode)));
                    }
                    _ => {}
                }
            }
        }
        let releases = !seats.is_empty() || !writes.leaves.is_empty();
        let before = releases.then(|| self.reads.rows(&seats, &writes.leaves));
        (writes, before)
    }

    /// Counts the lines that a new claim wants to join and that were not read to their ends.
    async fn lengths(
        &mut self,
        locks: &[Lock<'_, '_>],
        snapshot: &Snapshot,
        depth: Option<usize>,
    ) -> Result<Snapshot> {
        let needs_count = |lock: &&Lock| {
            let Some(depth) = depth else { return false };
            let records = snapshot.of(lock.key);
            let is_new = |task: &Task| {
                matches!(task.op.action, Action::Claim { .. })
                    && records.iter().all(|record| record.slot != task.value)
            };
            records.len() > depth && lock.open_tasks().any(is_new)
        };
        let keys: Vec<&Key> = locks.iter().filter(needs_count).map(|lock| lock.key).collect();
        if keys.is_empty() {
            return Ok(Snapshot::default());
        }
        self.read(Vec::new(), self.reads.lengths(&keys)).await
    }
}

fn open_claims<'a>(locks: &[Lock<'a, '_>]) -> Vec<(&'a Key, LockValue)> {
    locks.iter().flat_map(|lock| lock.open_tasks().map(|task| (lock.key, task.value))).collect()
}

/// A claim that was where its release aimed, and not kept, is gone now.
fn confirm_releases(lock: &mut Lock, found: &Snapshot) {
    let claims = || found.of(lock.key).iter().filter_map(|record| Claim::of(record).ok()?);
    for task in lock.tasks.iter_mut().filter(|task| is_release(task)) {
        if let Some(claim) = claims().find(|claim| claim.value == task.value) {
            task.in_line = Some(!claim.is_seated());
            task.outcome = (claim.record.keep_time == 0).then_some(Outcome::Released);
        }
    }
}
