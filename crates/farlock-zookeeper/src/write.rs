//! Creating and deleting claims' nodes, many to a transaction.

use farlock_core::backend::{Action, Name, Op, Outcome};
use farlock_core::{ErrorKind, Result};
use zookeeper_client::{CreateMode, Error as Refusal, Stat};

use crate::batch::Job;
use crate::errors::{self, unavailable, unexpected_reply};
use crate::layout::PARENT_MARK;
use crate::ledger::{Ledger, SESSION_BYTES};
use crate::line::{Claim, Place};
use crate::link::{Change, Fate, Link, Step};
use crate::node::{self, Life, Node};

/// The first attempt guesses which parents exist, and the second has looked. After that each
/// change goes alone, since something keeps failing its neighbours.
const SHARED_ATTEMPTS: usize = 2;
const ATTEMPTS: usize = 8;

/// A path's length field and sequence number, and what a downgrade can add to it.
const PATH_OVERHEAD: usize = 4 + 10 + 3;

impl Link {
    pub(crate) fn path(&self, name: &str, claim: &Claim, life: Life) -> Option<String> {
        let id = self.session.id(claim.serial);
        let node = node::name(id, claim.mode, life, claim.place?.sequence);
        Some(self.session.layout.child(name, &node))
    }

    /// Carries out releases and claims. Each comes with its transaction's group.
    pub(crate) async fn write(&self, mut pending: Vec<(usize, &mut Job)>) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            let (mut changes, mut changed) = (Vec::new(), Vec::new());
            {
                let mut ledger = self.session.ledger.lock();
                pending.retain_mut(|(group, job)| {
                    let Some(steps) = self.plan(&mut ledger, job, &mut changed) else {
                        return false;
                    };
                    let group = if attempt < SHARED_ATTEMPTS { *group } else { changes.len() };
                    changes.push(Change { steps, group });
                    true
                });
            }
            if changes.is_empty() {
                return Ok(());
            }
            // The listings leave right behind the writes, and so share their round trip.
            let committing = self.commit(&changes);
            let listing = self.begin_look(changed);
            let fates = committing.await?;
            let mut again = Vec::new();
            {
                let mut ledger = self.session.ledger.lock();
                for (((group, job), change), fate) in pending.into_iter().zip(&changes).zip(fates) {
                    if !self.record(&mut ledger, job, change, fate)? {
                        again.push((group, job));
                    }
                }
            }
            listing.await?;
            if again.is_empty() {
                return Ok(());
            }
            if attempt == SHARED_ATTEMPTS {
                // It notices if the whole namespace has been deleted.
                self.stamp().await?;
            }
            self.begin_look(again.iter().map(|(_, job)| job.op.name.clone()).collect()).await?;
            pending = again;
        }
        for (_, job) in pending {
            let cause = format_args!("the parent of {:?} keeps changing", job.op.name);
            job.outcome = Some(Outcome::Failed(unavailable(cause)));
        }
        Ok(())
    }

    /// The steps that a job still needs. `changed` gets the names that must be listed after them.
    fn plan(
        &self,
        ledger: &mut Ledger,
        job: &mut Job,
        changed: &mut Vec<Name>,
    ) -> Option<Vec<Step<'_>>> {
        let Op { name, serial, action } = &job.op;
        let Action::Claim { mode, .. } = *action else {
            return self.plan_release(ledger, job, changed);
        };
        let layout = &self.session.layout;
        let path = layout.child(name, &node::stem(self.session.id(*serial), mode, Life::Session));
        match ledger.claim(name, *serial).map(|claim| claim.place) {
            Some(Some(_)) => return None,
            Some(None) => {}
            None => {
                let bytes = (path.len() + PATH_OVERHEAD) as u32;
                let Ok(room) = ledger.room.clone().try_acquire_many_owned(bytes) else {
                    job.outcome =
                        Some(Outcome::Failed(ErrorKind::Overloaded.because(format_args!(
                            "the paths of this client's claims fill the {SESSION_BYTES} bytes that \
                         one ZooKeeper session can safely have; spread them over several clients"
                        ))));
                    return None;
                };
                ledger.line(name).enrol(*serial, mode, self.session.now(), room);
            }
        }
        let line = ledger.line(name);
        let create = Step::Create(path, &self.session.note, CreateMode::EphemeralSequential);
        if line.has_parent && line.is_private && line.claims.len() == 1 {
            // The write counts the parent's children, which spares a listing.
            return Some(vec![create, Step::Set(layout.parent(name), PARENT_MARK)]);
        }
        if line.has_parent {
            changed.push(name.clone());
            return Some(vec![create]);
        }
        Some(vec![Step::Create(layout.parent(name), PARENT_MARK, CreateMode::Container), create])
    }

    fn plan_release(
        &self,
        ledger: &mut Ledger,
        job: &mut Job,
        changed: &mut Vec<Name>,
    ) -> Option<Vec<Step<'_>>> {
        let (name, serial, client) = (&job.op.name, job.op.serial, ledger.client);
        let line = ledger.line(name);
        let Some(path) = line.claim(serial).and_then(|claim| self.path(name, claim, Life::Session))
        else {
            line.remove(serial);
            job.outcome = Some(Outcome::Gone);
            return None;
        };
        let mut steps = vec![Step::Delete(path, None)];
        match line.heir(serial, client) {
            // This spares a listing, whose cost grows with the queue.
            Some(heir) => steps.push(Step::Exists(self.session.layout.child(name, &heir.name))),
            None if line.has_waiters() => changed.push(name.clone()),
            None => {}
        }
        Some(steps)
    }

    /// Says whether the job is done with.
    fn record(
        &self,
        ledger: &mut Ledger,
        job: &mut Job,
        change: &Change<'_>,
        fate: Fate,
    ) -> Result<bool> {
        let Op { name, serial, action } = &job.op;
        let line = ledger.line(name);
        match (fate, action) {
            (Fate::Undone | Fate::Refused(Refusal::NoNode | Refusal::NodeExists), _) => {
                return Ok(false);
            }
            (Fate::Refused(refusal), _) => {
                let error = errors::at(&self.session.layout.parent(name), refusal);
                job.outcome = Some(Outcome::Failed(error));
            }
            (Fate::Done(receipt), Action::Claim { .. }) => {
                let (path, stamp) = receipt.created.ok_or_else(unexpected_reply)?;
                let place = self.place(&path, stamp)?;
                let made_parent = matches!(change.steps[..], [Step::Create(..), Step::Create(..)]);
                let is_alone = made_parent || receipt.children == Some(1);
                (line.has_parent, line.is_private, line.stale) = (true, is_alone, !is_alone);
                job.placed = true;
                if let Some(claim) = line.claim(*serial) {
                    (claim.place, claim.granted) = (Some(place), is_alone);
                }
            }
            (Fate::Done(_), _) => {
                line.remove(*serial);
                job.outcome = Some(Outcome::Released);
            }
        }
        Ok(true)
    }

    fn place(&self, path: &str, stamp: Stat) -> Result<Place> {
        let (parent, name) = path.rsplit_once('/').ok_or_else(unexpected_reply)?;
        let sequence = Node::parse(parent, name.to_owned())?.sequence;
        Ok(Place { sequence, ticket: self.namespace.ticket(stamp.mzxid), since: stamp.mtime })
    }
}
