//! A batch's round trips.
//!
//! The first writes what each operation most likely needs, and reads the locks back. That settles
//! uncontended claims, releases, renewals and polls. Later ones write what the rows call for.

use farlock_core::backend::{Action, Name, Op, Outcome, Ticket};
use farlock_core::{Error, ErrorKind, Result};

use crate::decide::{Decision, Round, Task};
use crate::queue::{Claim, Queue};
use crate::reads::Key;
use crate::record::LockValue;
use crate::sighting::Sighting;
use crate::table::Snapshot;
use crate::writes::Writes;
use crate::{Database, Table, Trip};

/// How many rows a read of whole locks takes before it turns to the fronts of their lines.
const ROWS_PER_LOCK: usize = 4;
const SPARE_ROWS: usize = 96;

/// How much of a long line is read at first, and how much more each time that all of it is granted.
const DEPTH: usize = 8;

/// Only a lock that others keep changing at just the wrong moments needs this many.
const ROUNDS: usize = 24;

/// One lock's tasks, in the batch's order.
struct Lock<'a, 'op> {
    key: &'a Key,
    tasks: &'a mut [Task<'op>],
    /// See [`Decision::counted`].
    counted: Option<usize>,
}

impl<'a> Lock<'a, '_> {
    fn name(&self) -> &Name {
        &self.tasks[0].op.name
    }

    fn open_tasks(&self) -> impl Iterator<Item = &Task<'_>> {
        self.tasks.iter().filter(|task| task.outcome.is_none())
    }

    fn is_open(&self) -> bool {
        self.open_tasks().next().is_some()
    }

    fn fail(&mut self, error: &Error) {
        for task in self.tasks.iter_mut() {
            task.outcome.get_or_insert_with(|| Outcome::Failed(error.clone()));
        }
    }

    /// The ticket up to which the line must be counted, if it must.
    fn count_to(&self, queue: &Queue) -> Option<i64> {
        if queue.is_whole || self.counted.is_some() {
            return None;
        }
        let place = |task: &Task| queue.claims.iter().position(|claim| claim.value == task.value);
        let is_new = |task| is_claim(task) && place(task).is_none();
        if self.open_tasks().any(is_new) {
            return Some(i64::MAX);
        }
        let places = self.open_tasks().filter(|task| !is_release(task)).filter_map(place);
        let first = places.min().filter(|&first| first >= queue.front)?;
        Some(queue.claims[first].record.ticket)
    }
}

fn is_claim(task: &Task) -> bool {
    matches!(task.op.action, Action::Claim { .. })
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
        self.settle(locks.map(|(key, tasks)| Lock { key, tasks, counted: None }).collect()).await?;

        self.notes.note_places(&tasks);
        if tasks.iter().any(is_claim) {
            let lined_up = tasks.iter().find(|task| is_claim(task) && task.in_line == Some(true));
            self.crowded = lined_up.map(|task| task.op.name.clone());
        }
        tasks.sort_unstable_by_key(|task| task.index);
        let unsettled = || ErrorKind::Unavailable.because("the lock's rows kept changing");
        let outcome = |task: Task| task.outcome.unwrap_or_else(|| Outcome::Failed(unsettled()));
        Ok(tasks.into_iter().map(outcome).collect())
    }

    async fn settle(&mut self, mut locks: Vec<Lock<'_, '_>>) -> Result<()> {
        let (mut writes, mut before) = self.guess(&mut locks);
        if let [Lock { tasks: [task], .. }] = &mut locks[..]
            && before.take().is_some()
        {
            task.outcome = self.release_alone(std::mem::take(&mut writes)).await?;
        }
        let sighting = self
            .sighting
            .as_ref()
            .filter(|seen| matches!(&locks[..], [lock] if *lock.name() == seen.name));
        let is_short = sighting.is_some_and(|sighting| sighting.is_short_at(self.header.now));
        let mut depth = sighting.filter(|sighting| sighting.is_long).map(|_| DEPTH);
        let mut began = i64::MAX;
        for _ in 0..ROUNDS {
            locks.retain(Lock::is_open);
            if locks.is_empty() {
                break;
            }
            // Whether a release found its claim shows only before the write, so it reads nothing
            // back unless it missed.
            let skips_releases = before.is_some();
            let reads_back = |lock: &Lock| !(skips_releases && lock.tasks.iter().all(is_release));
            let keys: Vec<&Key> = locks.iter().filter(|l| reads_back(l)).map(|l| l.key).collect();
            let limit = keys.len() * ROWS_PER_LOCK + SPARE_ROWS;
            let last = last_checked(&locks).filter(|_| is_short);
            let after = (!keys.is_empty()).then(|| match depth {
                None => self.reads.whole(&keys, last, limit),
                Some(depth) => self.reads.fronts(&keys, &open_claims(&locks), depth),
            });
            let statements = std::mem::take(&mut writes).statements(&self.writer, &self.header);
            let trip = Trip { before: before.take(), writes: statements, after };
            let [found, snapshot] = self.run(&trip).await?;
            began = began.min(self.header.now);
            locks.iter_mut().for_each(|lock| confirm_releases(lock, &found));

            let cut_at = snapshot.cut_at(limit).filter(|_| depth.is_none());
            let mut is_too_shallow = cut_at.is_some();
            let is_read = |lock: &Lock| cut_at.is_none_or(|cut_at| *lock.key.bytes < *cut_at);
            let mut queues = Vec::new();
            for lock in locks.iter_mut().filter(|lock| reads_back(lock) && is_read(lock)) {
                match Queue::of(snapshot.of(lock.key), depth.unwrap_or(usize::MAX)) {
                    Ok(queue) if queue.is_too_shallow() => is_too_shallow = true,
                    Ok(queue) => queues.push((lock, queue)),
                    Err(damage) => lock.fail(&damage.error(lock.name())),
                }
            }
            self.count(&mut queues).await?;
            if let ([(lock, queue)], None) = (&queues[..], last) {
                // A new claim's count is that of the whole line.
                let length = lock.counted.filter(|_| lock.tasks.iter().any(is_claim));
                let is_long = !queue.is_whole && length.is_none_or(|length| length > SPARE_ROWS);
                self.sighting =
                    Some(Sighting { name: lock.name().clone(), is_long, at: self.header.now });
            }
            let (lease, floor) = (self.writer.lease, self.header.floor);
            let round = Round { began, lease, floor, grace_left: self.grace_left() };
            for (Lock { key, tasks, counted }, queue) in queues {
                let (counted, writes) = (counted.unwrap_or(0), &mut writes);
                Decision { round: &round, key, queue: &queue, counted, writes }.decide(tasks);
            }
            if is_too_shallow {
                depth = Some(depth.unwrap_or(1).saturating_mul(DEPTH).min(1 << 30));
            }
        }
        Ok(())
    }

    /// A lone release needs no query: the count of its rows tells whether it hit.
    async fn release_alone(&mut self, writes: Writes<'_>) -> Result<Option<Outcome>> {
        let writes = writes.statements(&self.writer, &self.header);
        let if_fit = |write| format!("{write} AND {}", self.reads.is_fit);
        let trip = Trip { writes: writes.into_iter().map(if_fit).collect(), ..Trip::default() };
        Ok((self.database.run(&trip).await?.matched == 1).then_some(Outcome::Released))
    }

    /// The first round's writes, and the query for the rows that its releases aim at.
    fn guess<'a>(&self, locks: &mut [Lock<'a, '_>]) -> (Writes<'a>, Option<String>) {
        let (mut writes, mut seats) = (Writes::default(), Vec::new());
        let lined_up = &self.notes.lock().lined_up;
        for lock in locks {
            let is_crowded = self.crowded.as_ref() == Some(lock.name());
            let mut may_sit = self.grace_left() == 0 && !is_crowded;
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

    /// Counts in long lines, for the limit on their length and so that waiters see them move.
    async fn count(&mut self, queues: &mut [(&mut Lock<'_, '_>, Queue<'_>)]) -> Result<()> {
        let lines =
            queues.iter().filter_map(|(lock, queue)| Some((lock.key, lock.count_to(queue)?)));
        let lines: Vec<_> = lines.collect();
        if !lines.is_empty() {
            let counts = self.read(Vec::new(), self.reads.counts(&lines)).await?;
            for (lock, queue) in queues {
                if let [count] = counts.of(lock.key) {
                    let seated = queue.claims.first().is_some_and(Claim::is_seated);
                    lock.counted = Some(count.ticket as usize + usize::from(seated));
                }
            }
        }
        Ok(())
    }
}

/// The last ticket that matters, if there are only polls left, which do not look behind them.
fn last_checked(locks: &[Lock<'_, '_>]) -> Option<Ticket> {
    locks.iter().flat_map(Lock::open_tasks).try_fold(0, |last, task| match task.op.action {
        Action::Check { ticket } => Some(ticket.max(last)),
        _ => None,
    })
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
