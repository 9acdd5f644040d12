//! Descriptions of what to lock. Making one costs no I/O, and bad input is reported on acquiring.

use std::time::Duration;

use smallvec::{SmallVec, smallvec};

use crate::acquire::{Member, acquire};
use crate::lock::granted;
use crate::state::Party;
use crate::{Acquiring, Guard, Lock, Locks, Mode, Owner};

/// A mutex, one side of a read-write lock, some permits, or several of those together.
///
/// Use it through [`Lock`] and [`LockExt`](crate::LockExt). Awaiting it is short for
/// [`Lock::lock`]. Any number of tasks may use one handle, and they exclude each other.
#[derive(Clone, Debug)]
#[must_use = "a handle locks nothing until it is awaited, locked or run"]
pub struct Handle {
    members: SmallVec<[Member; 1]>,
}

impl Handle {
    #[track_caller]
    pub(crate) fn new(locks: &Locks, name: &str, mode: Mode, party: Party) -> Self {
        Self { members: smallvec![Member::new(locks.clone(), name.into(), mode, party)] }
    }

    /// A multi-lock: all of `members` or none, over any names, modes and backends.
    ///
    /// Members are taken in order of name, so multi-locks cannot deadlock one another. A name
    /// given twice is taken once, in the stronger mode or with the permits added up. Each member
    /// has its own fence, and losing one loses the guard.
    pub fn all(members: impl IntoIterator<Item = Self>) -> Self {
        Self { members: members.into_iter().flat_map(|handle| handle.members).collect() }
    }

    /// Makes a mutex or read-write lock reentrant for `owner`. Semaphores refuse it.
    pub fn owned_by(self, owner: &Owner) -> Self {
        self.with(|member| member.party = Party::Owner(owner.0))
    }

    /// Ends each hold this long after its guard is returned, though the guard lives on: the fixed
    /// lease of other libraries.
    pub fn max_hold(self, duration: Duration) -> Self {
        self.with(|member| member.max_hold = Some(duration))
    }

    /// Keeps the lock taken until this long after the grant, even if it is released or the
    /// process ends, so that a short job started on many hosts runs once.
    pub fn min_hold(self, duration: Duration) -> Self {
        self.with(|member| member.min_hold = duration)
    }

    pub(crate) fn needing_a_queue(self) -> Self {
        self.with(|member| member.needs_queue = true)
    }

    fn with(mut self, change: impl FnMut(&mut Member)) -> Self {
        self.members.iter_mut().for_each(change);
        self
    }
}

impl Lock for Handle {
    fn try_lock_for(&self, wait: Duration) -> Acquiring<Option<Guard>> {
        acquire(self.members.clone(), wait, Ok)
    }

    fn lock(&self) -> Acquiring<Guard> {
        self.clone().into_future()
    }
}

impl IntoFuture for Handle {
    type Output = crate::Result<Guard>;
    type IntoFuture = Acquiring<Guard>;

    fn into_future(self) -> Self::IntoFuture {
        acquire(self.members, Duration::MAX, granted)
    }
}

/// A read-write lock, from [`Locks::rwlock`].
#[derive(Clone, Debug)]
pub struct RwLock(Handle);

impl RwLock {
    #[track_caller]
    pub(crate) fn new(locks: &Locks, name: &str) -> Self {
        Self(Handle::new(locks, name, Mode::Write, Party::Alone))
    }

    /// The side that readers share. A reader waits behind any writer that came before it.
    pub fn read(&self) -> Handle {
        self.write().with(|member| member.mode = Mode::Read)
    }

    /// The exclusive side. Its guard can [downgrade](Guard::downgrade).
    pub fn write(&self) -> Handle {
        self.0.clone()
    }

    /// Makes both sides reentrant for `owner`. A writer may also read; a reader that asks to write
    /// is refused at once.
    pub fn owned_by(self, owner: &Owner) -> Self {
        Self(self.0.owned_by(owner))
    }
}

/// A semaphore, from [`Locks::semaphore`]. As a [`Lock`] it takes one permit.
#[derive(Clone, Debug)]
pub struct Semaphore {
    one: Handle,
    limit: u32,
}

impl Semaphore {
    #[track_caller]
    pub(crate) fn new(locks: &Locks, name: &str, limit: u32) -> Self {
        let one = Handle::new(locks, name, Mode::Permits { count: 1, limit }, Party::Alone);
        Self { one: one.needing_a_queue(), limit }
    }

    /// Takes `count` permits together. Later claims wait behind it, however small.
    pub fn permits(&self, count: u32) -> Handle {
        self.one.clone().with(|member| member.mode = Mode::Permits { count, limit: self.limit })
    }
}

impl Lock for Semaphore {
    fn try_lock_for(&self, wait: Duration) -> Acquiring<Option<Guard>> {
        self.one.try_lock_for(wait)
    }
}
