//! A held lock.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::select_all;
use smallvec::{SmallVec, smallvec};
use tokio::sync::oneshot;
use tracing::Instrument;

use crate::backend::Name;
use crate::hold::Hold;
use crate::state::{Place, Reply, State};
use crate::{Error, ErrorKind, Fence, Locks, Mode, Moment, Result};

pub(crate) type Answer = oneshot::Receiver<Result<bool>>;

pub(crate) fn heard(answer: Result<Result<bool>, oneshot::error::RecvError>) -> Result<bool> {
    answer.unwrap_or_else(|_| Err(Error::closed()))
}

/// A guard's hold on one lock.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) locks: Locks,
    pub(crate) name: Name,
    pub(crate) mode: Mode,
    pub(crate) place: Place,
    pub(crate) hold: Arc<Hold>,
}

impl Part {
    fn loss(&self) -> Option<Error> {
        self.hold.ended_by(self.locks.client().clock().now()).map(|end| end.error(&self.name))
    }

    pub(crate) fn request(&self, event: impl FnOnce(&mut State, Moment, Reply)) -> Answer {
        let (reply, answer) = oneshot::channel();
        self.locks.client().step(|state, now| event(state, now, reply));
        answer
    }

    fn leave(&self, reply: Option<Reply>) {
        self.locks.client().step(|state, now| state.leave(now, self.place, reply));
        self.hold.wake();
        tracing::debug!(lock = ?self.name, "letting go");
    }
}

/// A view of a guard's hold, which can be cloned and does not keep the lock.
#[derive(Clone)]
pub struct Held {
    parts: SmallVec<[Part; 1]>,
}

impl Held {
    /// The fencing token. For a multi-lock, that of the member that was given first.
    pub fn fence(&self) -> Fence {
        self.fences().next().map_or(0.into(), |(_, fence)| fence)
    }

    /// Each member's name and fence, in the order in which they were given.
    pub fn fences(&self) -> impl Iterator<Item = (&str, Fence)> {
        self.parts.iter().map(|part| (&*part.name, part.hold.fence()))
    }

    /// Whether the lock is still held, by the local clock and without I/O. Once false, it stays so.
    pub fn is_held(&self) -> bool {
        self.loss().is_none()
    }

    /// When the hold ends unless it is renewed first. The store grants to nobody else before
    /// then. Once the lock is lost, it is not in the future.
    pub fn deadline(&self) -> Instant {
        let each = |part: &Part| part.locks.client().clock().instant_of(part.hold.deadline());
        self.parts.iter().map(each).min().unwrap_or_else(Instant::now)
    }

    /// Completes when the hold ends, with the reason. That is by the [deadline](Self::deadline),
    /// even if the store cannot be reached.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub fn lost(&self) -> impl Future<Output = Error> + Send + 'static + use<> {
        let each = |part: &Part| {
            let (hold, name) = (part.hold.clone(), part.name.clone());
            let clock = part.locks.client().clock();
            Box::pin(async move { hold.until_ended(clock).await.error(&name) })
        };
        let first = select_all(self.parts.iter().map(each));
        async move { first.await.0 }
    }

    fn loss(&self) -> Option<Error> {
        self.parts.iter().find_map(Part::loss)
    }
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.fences()).finish()
    }
}

/// A held lock, renewed for as long as this lives.
///
/// Dropping it releases the lock in the background, from any thread, with or without a runtime.
#[derive(Debug)]
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct Guard(Held);

impl Guard {
    pub(crate) fn of(part: Part) -> Self {
        Self(Held { parts: smallvec![part] })
    }

    pub(crate) fn join(guards: impl Iterator<Item = Self>) -> Self {
        Self(Held { parts: guards.flat_map(Self::into_parts).collect() })
    }

    pub(crate) fn parts(&self) -> &[Part] {
        &self.0.parts
    }

    fn into_parts(mut self) -> SmallVec<[Part; 1]> {
        std::mem::take(&mut self.0.parts)
    }

    /// A view of this hold to hand to other code.
    pub fn held(&self) -> &Held {
        &self.0
    }

    /// See [`Held::fence`].
    pub fn fence(&self) -> Fence {
        self.0.fence()
    }

    /// See [`Held::fences`].
    pub fn fences(&self) -> impl Iterator<Item = (&str, Fence)> {
        self.0.fences()
    }

    /// See [`Held::is_held`].
    pub fn is_held(&self) -> bool {
        self.0.is_held()
    }

    /// See [`Held::deadline`].
    pub fn deadline(&self) -> Instant {
        self.0.deadline()
    }

    /// See [`Held::lost`].
    pub fn lost(&self) -> impl Future<Output = Error> + Send + 'static + use<> {
        self.0.lost()
    }

    /// Releases the lock and waits until the store knows, or another task of this client has it.
    ///
    /// [`ErrorKind::Lost`] says that the hold had already ended. After
    /// [`ErrorKind::Unavailable`], the hold was good to the end and the release is still retried.
    ///
    /// # Cancel safety
    ///
    /// The release goes on if the future is dropped, polled or not.
    pub async fn unlock(self) -> Result<()> {
        if let Some(loss) = self.0.loss() {
            return Err(loss);
        }
        let leave = |part: Part| {
            let (reply, answer) = oneshot::channel();
            part.leave(Some(reply));
            answer
        };
        confirm_all(self.into_parts().into_iter().map(leave).collect()).await
    }

    /// Turns a write lock into a read lock with the same fence, and lets no writer in between.
    /// Of a multi-lock, every write member is downgraded.
    ///
    /// # Cancel safety
    ///
    /// Once polled, this is a read guard, and the store is told even if the future is dropped or
    /// reports [`ErrorKind::Unavailable`].
    pub async fn downgrade(&mut self) -> Result<()> {
        if let Some(loss) = self.0.loss() {
            return Err(loss);
        }
        if !self.parts().iter().any(|part| matches!(part.mode, Mode::Write | Mode::Read)) {
            return Err(ErrorKind::Invalid.because("only a read-write lock can be downgraded"));
        }
        let writers = self.0.parts.iter_mut().filter(|part| part.mode == Mode::Write);
        let downgrade = |part: &mut Part| {
            part.mode = Mode::Read;
            part.request(|state, now, reply| state.downgrade(now, part.place, reply))
        };
        confirm_all(writers.map(downgrade).collect()).await
    }

    /// Runs `work`, then unlocks. If the lock is lost first, the work is dropped at its current
    /// `await` and the error is [`ErrorKind::Lost`]. Work that finished always gives its result.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the work and then releases the lock. A request that the work had
    /// already sent may still take effect after that; see [`Guard::run_shielded`].
    pub async fn run<W: Future>(self, work: impl FnOnce(Held) -> W) -> Result<W::Output> {
        let held = self.0.clone();
        let span = tracing::info_span!("locked", holds = ?held);
        let output = tokio::select! {
            biased;
            loss = self.lost() => return Err(loss),
            output = async { work(held).await }.instrument(span) => output,
        };
        if let Err(error) = self.unlock().await {
            tracing::warn!(%error, "the work finished, but its unlock failed");
        }
        Ok(output)
    }

    /// Like [`Guard::run`], but on a task of its own. Use it in a web handler, which is dropped
    /// when its client hangs up, perhaps with a `COMMIT` in flight.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the work finishes before the lock is released, whatever happens to the future.
    /// Only the loss of the lock or the end of the runtime stops it.
    pub async fn run_shielded<F, W>(self, work: F) -> Result<W::Output>
    where
        F: FnOnce(Held) -> W + Send + 'static,
        W: Future<Output: Send + 'static> + Send + 'static,
    {
        tokio::spawn(self.run(work).in_current_span()).await.unwrap_or_else(|error| {
            match error.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(_) => {
                    Err(ErrorKind::Closed.because("the runtime stopped before the work finished"))
                }
            }
        })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.parts().iter().for_each(|part| part.leave(None));
    }
}

/// Waits for every answer. A loss is reported before any other error.
async fn confirm_all(answers: SmallVec<[Answer; 1]>) -> Result<()> {
    let mut result = Ok(());
    for answer in answers {
        if let Err(error) = heard(answer.await)
            && (result.is_ok() || error.kind() == ErrorKind::Lost)
        {
            result = Err(error);
        }
    }
    result
}
