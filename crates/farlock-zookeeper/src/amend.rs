//! Changes to a granted claim: downgrades, and the persistent twin that outlasts its session.

use farlock_core::backend::{Action, Name, Op, Outcome};
use farlock_core::{Mode, Result};
use foldhash::HashMap;
use futures_util::future::join_all;
use zookeeper_client::{CreateMode, Error as Refusal};

use crate::batch::Job;
use crate::errors::{self, damaged, unavailable};
use crate::line::Place;
use crate::link::{Link, Reply, Step};
use crate::look::Children;
use crate::node::{self, Life};
use crate::note::Note;

/// A granted claim, as an amendment finds it.
#[derive(Clone, Copy)]
struct Hold {
    mode: Mode,
    place: Place,
    /// When its twin ends, if it has one.
    until: Option<i64>,
}

impl Link {
    /// Carries out the downgrades, keeps and undoings of keeps in a batch.
    pub(crate) async fn amend(&self, jobs: &mut [Job]) -> Result<()> {
        let mut by_name: HashMap<Name, Vec<&mut Job>> = HashMap::default();
        for job in jobs.iter_mut().filter(|job| job.outcome.is_none()) {
            if let Action::Downgrade { .. }
            | Action::Keep { .. }
            | Action::Release { unkeep: true } = job.op.action
            {
                by_name.entry(job.op.name.clone()).or_default().push(job);
            }
        }
        let names = by_name.into_iter().map(|(name, jobs)| async move {
            for job in jobs {
                if let Err(refusal) = self.amend_one(&job.op).await? {
                    job.outcome = self.explain(&job.op, refusal).await?;
                }
            }
            self.look_at([&name].into_iter(), |line| line.has_waiters()).await
        });
        join_all(names).await.into_iter().collect()
    }

    async fn amend_one(&self, op: &Op) -> Result<Reply<()>> {
        if let Action::Release { .. } = op.action {
            return self.unkeep(op).await;
        }
        let Some(hold) = self.hold(op).await? else { return Ok(Ok(())) };
        match op.action {
            Action::Keep { duration, .. } => {
                // Rounded up, and past the millisecond that the server's time was rounded down to.
                let millis = i64::try_from(duration.as_millis() + 2).unwrap_or(i64::MAX);
                let until = self.stamp().await?.mtime.saturating_add(millis);
                self.swap(op, hold, Hold { until: hold.until.max(Some(until)), ..hold }).await
            }
            _ if hold.mode.is_exclusive() => {
                self.swap(op, hold, Hold { mode: Mode::Read, ..hold }).await
            }
            _ => Ok(Ok(())),
        }
    }

    /// A swap insists on version 0 of the claim's node, which a revoked one has not.
    async fn explain(&self, op: &Op, refusal: Refusal) -> Result<Option<Outcome>> {
        match refusal {
            Refusal::BadVersion => {
                if let Some(claim) = self.session.ledger.lock().claim(&op.name, op.serial) {
                    claim.revoked = true;
                }
                Ok(None)
            }
            // The claim's node has gone, or only its twin.
            Refusal::NoNode | Refusal::NodeExists => {
                self.begin_look(vec![op.name.clone()]).await?;
                let is_there = self.session.ledger.lock().claim(&op.name, op.serial).is_some();
                let cause = format_args!("{:?} changed meanwhile", op.name);
                Ok(is_there.then_some(Outcome::Failed(unavailable(cause))))
            }
            refusal => {
                let parent = self.session.layout.parent(&op.name);
                Ok(Some(Outcome::Failed(errors::at(&parent, refusal))))
            }
        }
    }

    async fn hold(&self, op: &Op) -> Result<Option<Hold>> {
        let keeps = matches!(op.action, Action::Keep { .. });
        let found = (self.session.ledger.lock().claim(&op.name, op.serial))
            .filter(|claim| claim.granted && !claim.revoked)
            .map(|claim| {
                let was_kept = claim.kept;
                claim.kept |= keeps;
                (claim.mode, claim.place, was_kept)
            });
        let Some((mode, Some(place), was_kept)) = found else { return Ok(None) };
        if !was_kept {
            return Ok(Some(Hold { mode, place, until: None }));
        }
        let until = match self.client.get_data(&self.path_as(op, place, mode, Life::Kept)).await {
            Ok((data, _)) => Some(Note::decode(&data).until.unwrap_or_default()),
            Err(Refusal::NoNode) => None,
            Err(refusal) => return Err(self.failed(refusal)),
        };
        Ok(Some(Hold { mode, place, until }))
    }

    fn path_as(&self, op: &Op, place: Place, mode: Mode, life: Life) -> String {
        let node = node::name(self.session.id(op.serial), mode, life, place.sequence);
        self.session.layout.child(&op.name, &node)
    }

    fn note(&self, place: Place, until: Option<i64>) -> Vec<u8> {
        let (ticket, since) = (Some(place.ticket), Some(place.since));
        Note { ticket, since, until, ..Note::of(self.session.context.claimant()) }.encode()
    }

    /// Replaces a claim's nodes with others of the same sequence number, since modes and twins
    /// are read from names.
    async fn swap(&self, op: &Op, old: Hold, new: Hold) -> Result<Reply<()>> {
        let path = |hold: Hold, life| self.path_as(op, hold.place, hold.mode, life);
        let (note, twin_note) = (self.note(new.place, None), self.note(new.place, new.until));
        let mut steps = vec![
            Step::Delete(path(old, Life::Session), Some(0)),
            Step::Create(path(new, Life::Session), &note, CreateMode::Ephemeral),
        ];
        steps.extend(old.until.map(|_| Step::Delete(path(old, Life::Kept), None)));
        let twin = |_| Step::Create(path(new, Life::Kept), &twin_note, CreateMode::Persistent);
        steps.extend(new.until.map(twin));
        let swapped = self.change(steps).await?;
        if let Some(claim) = self.session.ledger.lock().claim(&op.name, op.serial)
            && swapped.is_ok()
        {
            claim.mode = new.mode;
        }
        Ok(swapped)
    }

    /// Finds the twin by listing, since the session that made it may have ended.
    async fn unkeep(&self, op: &Op) -> Result<Reply<()>> {
        let parent = self.session.layout.parent(&op.name);
        let names = match self.client.list_children(&parent).await {
            Err(refusal) if refusal != Refusal::NoNode => return Err(self.failed(refusal)),
            names => names,
        };
        let id = Some(self.session.id(op.serial));
        let twins = Children::parse(&parent, names).nodes.into_iter();
        let twins = twins.filter(|node| node.id == id && node.life == Life::Kept);
        self.delete_each(twins.map(|node| format!("{parent}/{}", node.name)).collect()).await?;
        Ok(Ok(()))
    }

    /// Deletes those of these kept nodes whose time is up, and says of each whether it is gone.
    pub(crate) async fn remove_lapsed(&self, paths: &[String]) -> Result<Vec<Result<bool>>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let now = self.stamp().await?.mtime;
        let removals = paths.iter().zip(self.data(paths).await?).map(async |(path, reply)| {
            let removed = match reply.map(|(data, stat)| (Note::decode(&data).until, stat)) {
                Ok((None, _)) => {
                    return Err(damaged(format_args!(
                        "{path:?} does not say when its min_hold ends; revoke the lock"
                    )));
                }
                Ok((Some(until), _)) if until > now => return Ok(false),
                Ok((_, stat)) => self.client.delete(path, Some(stat.version)).await,
                Err(refusal) => Err(refusal),
            };
            match removed {
                Ok(()) | Err(Refusal::NoNode) => Ok(true),
                Err(Refusal::BadVersion) => Ok(false),
                Err(refusal) => Err(errors::at(path, refusal)),
            }
        });
        Ok(join_all(removals).await)
    }
}
