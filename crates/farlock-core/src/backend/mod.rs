//! What a store implements.
//!
//! A backend only stores queues of claims. Waiting, retrying, reconnecting, renewal,
//! cancellation, re-entry and loss detection are the client's work.

mod context;
mod credentials;
mod location;
mod op;

use std::time::Duration;

pub use async_trait::async_trait;
pub use context::{Context, Hint};
pub use credentials::{Credentials, Login};
pub use location::{Form, Location};
pub use op::{Action, Name, Op, Outcome, Serial, Ticket};

use crate::timing::Timing;
use crate::{Finding, Options, Queue, Result};

/// One client's route to a store. Each client gets a value of its own.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// What this backend offers.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Opens a connection that is used only on the runtime that this is called on.
    ///
    /// This is the place to create missing tables, to refuse a newer stored format or an unsafe
    /// server, and to notice a restart. It is called several times at once and may be cancelled.
    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>>;

    /// Passes the store's wake-ups to [`Context::hint`] until the route to it fails, and is then
    /// called again. It runs on the caller's runtime, or on the keeper's once that is gone. Without
    /// it, waiters poll.
    async fn listen(&self, _context: &Context) -> Result<()> {
        std::future::pending().await
    }

    /// Ends what outlives single connections, such as a session. Called once, last of all.
    async fn close(&self) {}
}

/// One connection, with one call in flight at a time.
///
/// A connection is dropped once a call on it fails, times out or is cancelled, so no method needs
/// a time-out, a retry or cancel safety of its own. An error of kind
/// [`Unavailable`](crate::ErrorKind::Unavailable) means "outcome unknown, try again".
#[async_trait]
pub trait Connection: Send {
    /// Applies a batch and gives one outcome for each operation, in the same order.
    ///
    /// Releases come first in a batch and claims last. Operations on one name must take effect in
    /// the order given; the batch need not be atomic. Any operation may arrive again, late, or on
    /// another connection. A fault of one lock is that operation's [`Outcome::Failed`].
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>>;

    /// The selected locks that have live claims or are damaged, in any order.
    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>>;

    /// Revokes the granted claim with this ticket, whoever made it, and says whether there is one.
    ///
    /// A revoked claim is no longer renewed or [kept](Action::Keep), but stays in place until it
    /// is released or its lease ends.
    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool>;

    /// Removes a bounded share of what dead clients and unused names left behind, and says
    /// whether to call again at once. Every client calls it about once a lease.
    async fn sweep(&mut self) -> Result<bool>;

    /// Makes a round trip, and gives what is left of the restart grace.
    async fn ping(&mut self) -> Result<Duration>;

    /// Reports the server's version, this user's rights and the settings that promises rest on.
    async fn inspect(&mut self) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }
}

#[async_trait]
impl Backend for Box<dyn Backend> {
    fn capabilities(&self) -> Capabilities {
        (**self).capabilities()
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        (**self).connect(context).await
    }

    async fn listen(&self, context: &Context) -> Result<()> {
        (**self).listen(context).await
    }

    async fn close(&self) {
        (**self).close().await;
    }
}

/// How long the client lets one [`Connection::apply`] take. A backend that asks several servers
/// must give up on a silent one sooner, or it fails the others' operations too.
#[derive(Clone, Copy, Debug)]
pub struct TimeLimits {
    /// For a batch of renewals, which may also carry releases.
    pub renewals: Duration,
    /// For any other.
    pub others: Duration,
}

impl TimeLimits {
    /// The limits of a client with these options.
    pub fn of(options: &Options) -> Self {
        let timing = Timing { lease: options.lease, timeout: options.timeout, lag_percent: 0 };
        Self { renewals: timing.renewal_attempt(), others: timing.ordinary_attempt() }
    }
}

/// Which locks to list.
#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    /// The one with this name.
    Name(&'a str),
    /// Those whose names start with these bytes.
    Prefix(&'a str),
}

impl Selection<'_> {
    /// Whether `name` is selected.
    pub fn contains(self, name: &str) -> bool {
        match self {
            Self::Name(selected) => name == selected,
            Self::Prefix(prefix) => name.starts_with(prefix),
        }
    }
}

/// What a backend offers, as data that the client checks and plans by.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// How many batches to keep in flight, each on its own connection. A name keeps to one lane.
    pub lanes: usize,
    /// The most operations in one batch.
    pub batch: usize,
    /// Whether a batch costs a flush to disk. If so, the client lets it fill for a little longer.
    pub flushes: bool,
    /// Whether waiters have a place in line. Without it, the client refuses fair mutexes and
    /// semaphores.
    pub queues: bool,
    /// Whether a restart or failover can lose claims, so that `restart_grace` must cover the lease.
    pub can_forget: bool,
    /// How much of the lease may have run by the time that a confirmed claim or renewal was sent,
    /// in a store whose expiry hears of heartbeats late. Guards end that much sooner. At most 30.
    pub lag_percent: u8,
    /// Whether a claim that is not renewed ends by itself while its client lives, unlike one that
    /// lasts as long as a session. If so, a release that keeps failing is given up after a lease.
    pub claims_expire: bool,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            lanes: 2,
            batch: 256,
            flushes: false,
            queues: true,
            can_forget: false,
            lag_percent: 0,
            claims_expire: false,
        }
    }
}
