//! A batch, from its operations to their outcomes.

use std::sync::Arc;

use farlock_core::Result;
use farlock_core::backend::{Action, Name, Op, Outcome, Ticket};
use foldhash::{HashMap, HashSet};
use tokio::sync::oneshot;
use zookeeper_client::Error as Refusal;

use crate::errors::{self, disconnected};
use crate::link::Link;
use crate::node::Life;

/// An operation, and its outcome once that is known.
pub(crate) struct Job {
    pub(crate) op: Op,
    pub(crate) outcome: Option<Outcome>,
    /// Whether this batch made its claim's node, which proved the session alive.
    pub(crate) placed: bool,
}

impl Job {
    pub(crate) fn new(op: Op) -> Self {
        Self { op, outcome: None, placed: false }
    }

    fn ticket(&self) -> Option<Ticket> {
        match self.op.action {
            Action::Claim { .. } | Action::Release { .. } => None,
            Action::Check { ticket }
            | Action::Renew { ticket }
            | Action::Downgrade { ticket }
            | Action::Keep { ticket, .. } => Some(ticket),
        }
    }
}

impl Link {
    /// Runs a batch on the keeper's runtime, where neither a cancelled call nor a blocked
    /// application leaves it half done. One that is given up before its turn never starts.
    pub(crate) async fn submit(self: Arc<Self>, ops: Vec<Op>) -> Result<Vec<Outcome>> {
        let (mut reply, outcomes) = oneshot::channel();
        self.session.context.keeper().clone().spawn(async move {
            let names: Vec<Name> = ops.iter().map(|op| op.name.clone()).collect();
            let _turn = tokio::select! {
                biased;
                () = reply.closed() => return,
                turn = self.session.turns.take(&names) => turn,
            };
            let outcomes = self.in_turn(&names, self.apply(ops)).await;
            let _ = reply.send(outcomes);
        });
        outcomes.await.unwrap_or_else(|_| Err(disconnected()))
    }

    /// Does work on `names`, whose turn it must be. Before it, what earlier work left in doubt is
    /// found out; after it, waiters are told or given their watches.
    pub(crate) async fn in_turn<T>(
        self: &Arc<Self>,
        names: &[Name],
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.ended.is_cancelled() {
            return Err(disconnected());
        }
        let work = async {
            self.look_at(names.iter(), |line| line.in_doubt).await?;
            work.await
        };
        let result = self.while_up(work).await;
        let now = self.session.now();
        {
            let ledger = &mut *self.session.ledger.lock();
            for name in names {
                let Some(line) = ledger.lines.get_mut(name) else { continue };
                line.in_doubt = result.is_err();
                if result.is_ok() {
                    line.grant(ledger.client, &mut ledger.hints);
                    self.watch(name, line);
                }
                ledger.rest(name, now);
            }
        }
        self.session.pass_on_hints();
        result
    }

    async fn apply(&self, ops: Vec<Op>) -> Result<Vec<Outcome>> {
        let mut jobs: Vec<Job> = ops.into_iter().map(Job::new).collect();
        self.begin(&mut jobs);
        self.amend(&mut jobs).await?;

        // A name's later claims wait for its first, whose parent they need and whose transaction
        // may have to be sent again. Each of a name's claims needs a zxid of its own.
        let (mut first, mut later) = (Vec::new(), Vec::new());
        let (mut ranks, mut seen) = (HashMap::default(), HashSet::default());
        for job in jobs.iter_mut().filter(|job| job.outcome.is_none()) {
            match job.op.action {
                Action::Release { .. } => first.push((0, job)),
                Action::Claim { .. } if seen.insert((job.op.name.clone(), job.op.serial)) => {
                    match *ranks.entry(job.op.name.clone()).and_modify(|n| *n += 1).or_insert(0) {
                        0 => first.push((0, job)),
                        rank => later.push((rank, job)),
                    }
                }
                _ => {}
            }
        }
        later.sort_by_key(|(rank, _)| *rank);
        tokio::try_join!(self.write(first), self.make_room())?;
        self.write(later).await?;

        self.verify(&mut jobs).await?;
        self.poll(&jobs).await?;
        let open = jobs.iter().filter(|job| job.outcome.is_none());
        self.look_at(open.map(|job| &job.op.name), |line| line.stale && line.has_waiters()).await?;
        self.turn_away(&mut jobs).await?;

        let ledger = &mut *self.session.ledger.lock();
        let outcomes = jobs.into_iter().map(|job| {
            let ticket = job.ticket();
            job.outcome.unwrap_or_else(|| match ledger.lines.get_mut(&job.op.name) {
                Some(line) => {
                    line.grant(ledger.client, &mut ledger.hints);
                    line.standing(job.op.serial, ticket)
                }
                None => Outcome::Gone,
            })
        });
        Ok(outcomes.collect())
    }

    /// Answers the operations on claims that this client does not have, and notes renewals.
    fn begin(&self, jobs: &mut [Job]) {
        let now = self.session.now();
        let mut ledger = self.session.ledger.lock();
        for job in jobs {
            let Op { name, serial, action } = &job.op;
            let claim = ledger.claim(name, *serial);
            let found = claim.as_ref().and_then(|claim| Some(claim.place?.ticket));
            if job.ticket().is_some_and(|ticket| found != Some(ticket)) {
                job.outcome = Some(Outcome::Gone);
                continue;
            }
            if let (Action::Claim { .. } | Action::Renew { .. }, Some(claim)) = (action, claim)
                && !claim.revoked
            {
                claim.renewed = now;
            }
        }
    }

    /// Marks the lines that must be listed for the waiters that look.
    async fn poll(&self, jobs: &[Job]) -> Result<()> {
        let is_look =
            |job: &&Job| job.outcome.is_none() && matches!(job.op.action, Action::Check { .. });
        let waits = |Job { op, .. }: &&Job| {
            self.session
                .ledger
                .lock()
                .claim(&op.name, op.serial)
                .is_some_and(|claim| !claim.granted)
        };
        let looks: Vec<&Job> = jobs.iter().filter(is_look).filter(waits).collect();
        if !looks.is_empty() {
            // A server sends a watch's event before any later reply, so after this one read a
            // watch that is still silent means that its line has not moved, and not an outage.
            self.data(std::slice::from_ref(&self.session.layout.fence)).await?;
            let mut ledger = self.session.ledger.lock();
            looks.iter().for_each(|job| ledger.line(&job.op.name).poll());
        }
        Ok(())
    }

    /// Proves the session alive for those that renew, and reads their nodes and those of checked
    /// holders. Any write to a claim's node revokes it.
    async fn verify(&self, jobs: &mut [Job]) -> Result<()> {
        let (mut chosen, mut paths, mut renews) = (Vec::new(), Vec::new(), false);
        for job in jobs.iter_mut().filter(|job| job.outcome.is_none() && !job.placed) {
            let mut ledger = self.session.ledger.lock();
            let Some(claim) = ledger.claim(&job.op.name, job.op.serial) else { continue };
            match job.op.action {
                Action::Claim { .. } | Action::Renew { .. } => renews = true,
                Action::Check { .. } if claim.granted => {}
                _ => continue,
            }
            if let Some(path) = self.path(&job.op.name, claim, Life::Session) {
                paths.push(path);
                chosen.push(job);
            }
        }
        if renews {
            self.stamp().await?;
        }
        let replies = self.data(&paths).await?;
        let mut ledger = self.session.ledger.lock();
        for ((job, path), reply) in chosen.into_iter().zip(paths).zip(replies) {
            let line = ledger.line(&job.op.name);
            match (reply, line.claim(job.op.serial)) {
                (Ok((_, stat)), Some(claim)) => claim.revoked |= stat.version != 0,
                (Ok(_) | Err(Refusal::NoNode), _) => {
                    line.remove(job.op.serial);
                    line.stale = true;
                }
                (Err(refusal), _) => {
                    job.outcome = Some(Outcome::Failed(errors::at(&path, refusal)))
                }
            }
        }
        Ok(())
    }

    /// Takes back the new claims that may not wait. A node must join the queue to learn that.
    async fn turn_away(&self, jobs: &mut [Job]) -> Result<()> {
        let mut leaving: HashMap<Name, Vec<i32>> = HashMap::default();
        let (mut releases, mut worn_out) = (Vec::new(), Vec::new());
        for job in jobs.iter_mut().filter(|job| job.outcome.is_none()) {
            let Op { name, serial, action: Action::Claim { wait, .. } } = &job.op else { continue };
            let ledger = &mut *self.session.ledger.lock();
            let Some(line) = ledger.lines.get_mut(name) else { continue };
            line.grant(ledger.client, &mut ledger.hints);
            let ahead = leaving.get(name).map_or(&[][..], Vec::as_slice);
            job.outcome = line.refusal(name, *serial, *wait, ahead);
            if let Some(place) = line.claim(*serial).and_then(|claim| claim.place)
                && job.outcome.is_some()
            {
                let sequences = leaving.entry(name.clone()).or_default();
                sequences
                    .insert(sequences.partition_point(|&s| s < place.sequence), place.sequence);
                let action = Action::Release { unkeep: false };
                releases.push(Job::new(Op { action, ..job.op.clone() }));
                worn_out.extend(place.is_past_the_end().then(|| self.session.layout.parent(name)));
            }
        }
        self.write(releases.iter_mut().map(|job| (0, job)).collect()).await?;
        for job in releases {
            if let Some(Outcome::Failed(error)) = job.outcome {
                return Err(error);
            }
        }
        self.delete_each(worn_out).await
    }
}
