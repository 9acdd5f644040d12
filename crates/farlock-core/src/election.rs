//! Leader election: a mutex whose holder others can watch.

use crate::state::Party;
use crate::{Claimant, ErrorKind, Fence, Guard, Handle, Held, Lock, Locks, Mode, Result};

/// An election, from [`Locks::election`]. It is the mutex of the same name, and candidates lead
/// in order of arrival. Put what followers need, such as an address, in the client's
/// [label](crate::Options::label).
#[derive(Clone, Debug)]
pub struct Election {
    locks: Locks,
    name: String,
    seat: Handle,
}

/// Who leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    /// The leader's client.
    pub claimant: Claimant,
    /// Larger for each new leader.
    pub term: Fence,
}

impl Election {
    #[track_caller]
    pub(crate) fn new(locks: &Locks, name: &str) -> Self {
        let seat = Handle::new(locks, name, Mode::Exclusive, Party::Alone);
        Self { locks: locks.clone(), name: name.to_owned(), seat }
    }

    /// Waits until this caller leads, through any outage of the store.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future withdraws the candidate.
    pub async fn campaign(&self) -> Result<Leadership> {
        loop {
            match self.seat.lock().await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    tracing::warn!(election = ?self.name, %error, "still campaigning");
                }
                result => return result.map(Leadership),
            }
        }
    }

    /// Who leads now, if anyone. The answer can be out of date by the time it is read: only
    /// [`Leadership`] gives the right to act.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn leader(&self) -> Result<Option<Leader>> {
        let queue = self.locks.show(&self.name).await?;
        let holder = queue.holders().find(|holder| !holder.revoked);
        Ok(holder.map(|holder| Leader { claimant: holder.claimant.clone(), term: holder.fence }))
    }

    /// Watches who leads.
    pub fn follow(&self) -> Follower {
        Follower { election: self.clone(), last: None }
    }
}

/// The right to act as the leader. Dropping it resigns.
#[derive(Debug)]
#[must_use = "the leader resigns as soon as this is dropped"]
pub struct Leadership(Guard);

impl Leadership {
    /// The hold behind it: its fence is the term, and [`Held::lost`] says when to stop leading.
    pub fn held(&self) -> &Held {
        self.0.held()
    }

    /// Leads for as long as `work` takes, as [`Guard::run`] does and with its cancel safety.
    pub async fn run<W: Future>(self, work: impl FnOnce(Held) -> W) -> Result<W::Output> {
        self.0.run(work).await
    }

    /// Lets the next candidate lead, as [`Guard::unlock`] does and with its cancel safety.
    pub async fn resign(self) -> Result<()> {
        self.0.unlock().await
    }
}

/// Sees an election's leaders come and go, from [`Election::follow`].
#[derive(Debug)]
pub struct Follower {
    election: Election,
    last: Option<Option<Leader>>,
}

impl Follower {
    /// Gives the leader at once the first time, and after that waits until it changes. It looks
    /// twice a second or more, so it can miss a shorter term. It can be called again after an error.
    ///
    /// # Cancel safety
    ///
    /// A dropped call loses no change.
    pub async fn next(&mut self) -> Result<Option<Leader>> {
        loop {
            let leader = self.election.leader().await?;
            if self.last.as_ref() != Some(&leader) {
                return Ok(self.last.insert(leader).clone());
            }
            tokio::time::sleep(self.election.locks.client().timing().slowest_poll()).await;
        }
    }
}
