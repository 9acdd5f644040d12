//! The trait that every kind of lock implements.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use crate::{Error, Guard, Held, Result};

/// A future that acquires a lock. It borrows nothing, so it can be spawned, and does nothing
/// until it is polled.
pub type Acquiring<T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'static>>;

/// Something that can be locked.
///
/// # Cancel safety
///
/// Each future may be dropped at any point. That gives up its place in line, and releases the
/// lock if it had just been granted.
pub trait Lock: Send + Sync {
    /// Waits up to `wait` for other holders to finish, and gives `None` if they have not.
    ///
    /// A zero wait tries once. `None` always rests on an answer from the store: when there is
    /// none, the call takes up to the client's [`timeout`](crate::Options::timeout) and fails as
    /// [`Unavailable`](crate::ErrorKind::Unavailable).
    fn try_lock_for(&self, wait: Duration) -> Acquiring<Option<Guard>>;

    /// Takes the lock if that needs no wait.
    fn try_lock(&self) -> Acquiring<Option<Guard>> {
        self.try_lock_for(Duration::ZERO)
    }

    /// Waits in line for as long as it takes, while the store answers.
    fn lock(&self) -> Acquiring<Guard> {
        let acquiring = self.try_lock_for(Duration::MAX);
        Box::pin(async move { granted(acquiring.await?) })
    }
}

/// The end of a wait without a limit.
pub(crate) fn granted(guard: Option<Guard>) -> Result<Guard> {
    guard.ok_or_else(Error::closed)
}

impl<L: Lock + ?Sized> Lock for Box<L> {
    fn try_lock_for(&self, wait: Duration) -> Acquiring<Option<Guard>> {
        (**self).try_lock_for(wait)
    }
}

impl<L: Lock + ?Sized> Lock for Arc<L> {
    fn try_lock_for(&self, wait: Duration) -> Acquiring<Option<Guard>> {
        (**self).try_lock_for(wait)
    }
}

/// Runs work under any [`Lock`]: acquires, then does as [`Guard::run`] or
/// [`Guard::run_shielded`], whose results and cancel safety these share.
pub trait LockExt: Lock {
    /// Waits for the lock and runs `work` under it. The work is stopped if the lock is lost.
    fn run<F, W>(&self, work: F) -> impl Future<Output = Result<W::Output>> + Send + use<Self, F, W>
    where
        F: FnOnce(Held) -> W + Send,
        W: Future<Output: Send> + Send,
    {
        let acquiring = self.lock();
        async move { acquiring.await?.run(work).await }
    }

    /// Like [`LockExt::run`], but gives `None` if the lock is busy.
    fn try_run<F, W>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<Option<W::Output>>> + Send + use<Self, F, W>
    where
        F: FnOnce(Held) -> W + Send,
        W: Future<Output: Send> + Send,
    {
        self.try_run_for(Duration::ZERO, work)
    }

    /// Like [`LockExt::run`], but gives `None` if the lock is still busy after `wait`.
    fn try_run_for<F, W>(
        &self,
        wait: Duration,
        work: F,
    ) -> impl Future<Output = Result<Option<W::Output>>> + Send + use<Self, F, W>
    where
        F: FnOnce(Held) -> W + Send,
        W: Future<Output: Send> + Send,
    {
        let acquiring = self.try_lock_for(wait);
        async move {
            match acquiring.await? {
                Some(guard) => guard.run(work).await.map(Some),
                None => Ok(None),
            }
        }
    }

    /// Like [`LockExt::run`], but work that has begun finishes before the lock is released, even
    /// if the caller is dropped.
    fn run_shielded<F, W>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<W::Output>> + Send + use<Self, F, W>
    where
        F: FnOnce(Held) -> W + Send + 'static,
        W: Future<Output: Send + 'static> + Send + 'static,
    {
        let acquiring = self.lock();
        async move { acquiring.await?.run_shielded(work).await }
    }
}

impl<L: Lock + ?Sized> LockExt for L {}
