//! The client that users hold.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::{Backend, Selection};
use crate::client::Client;
use crate::state::Party;
use crate::{
    Claimant, Election, Fence, Finding, Handle, Load, Mode, Options, Queue, Result, RwLock,
    Semaphore, limits, rule,
};

/// A client of one store. Make one for the process and clone it.
///
/// It has a few connections and one thread, however many locks it holds. They end after
/// [`Locks::shutdown`], or once the last clone, handle and guard is dropped.
#[derive(Clone)]
pub struct Locks(Arc<ShutDownOnDrop>);

/// The client's own tasks share it too, so its own count cannot tell when the users have gone.
struct ShutDownOnDrop(Arc<Client>);

impl Drop for ShutDownOnDrop {
    fn drop(&mut self) {
        self.0.step(|state, now| state.begin_shutdown(now));
    }
}

impl Locks {
    /// Connects to a backend, and waits out the restart grace if one is running.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future closes the client.
    pub async fn connect(backend: impl Backend, options: Options) -> Result<Self> {
        let locks = Self::connect_lazy(backend, options)?;
        loop {
            let grace = locks.ping().await?;
            if grace.is_zero() {
                return Ok(locks);
            }
            tracing::warn!(
                "waiting {grace:.1?}: the server has just restarted or been promoted, and may have \
                 forgotten locks that are still held (restart_grace=0 skips this in development)"
            );
            tokio::time::sleep(grace).await;
        }
    }

    /// Checks the options and returns at once, so that a service can start while its store is
    /// down. Calls report [`Unavailable`](crate::ErrorKind::Unavailable) until it is up.
    pub fn connect_lazy(backend: impl Backend, options: Options) -> Result<Self> {
        Ok(Self(Arc::new(ShutDownOnDrop(Client::start(Box::new(backend), options)?))))
    }

    /// An exclusive lock. Clients are served in order of arrival. The tasks of one client pass it
    /// among themselves for a few milliseconds before that client rejoins the queue.
    #[track_caller]
    pub fn mutex(&self, name: impl AsRef<str>) -> Handle {
        Handle::new(self, name.as_ref(), Mode::Exclusive, Party::Relay)
    }

    /// The same lock as [`Locks::mutex`], granted in strict order of arrival at the store among
    /// fair claims, across all tasks and clients.
    #[track_caller]
    pub fn fair_mutex(&self, name: impl AsRef<str>) -> Handle {
        Handle::new(self, name.as_ref(), Mode::Exclusive, Party::Alone).needing_a_queue()
    }

    /// A lock that readers share and a writer has alone. Neither side starves.
    #[track_caller]
    pub fn rwlock(&self, name: impl AsRef<str>) -> RwLock {
        RwLock::new(self, name.as_ref())
    }

    /// A semaphore of `limit` permits. While claims name different limits, the smallest counts.
    #[track_caller]
    pub fn semaphore(&self, name: impl AsRef<str>, limit: u32) -> Semaphore {
        Semaphore::new(self, name.as_ref(), limit)
    }

    /// An election among all who campaign under this name.
    #[track_caller]
    pub fn election(&self, name: impl AsRef<str>) -> Election {
        Election::new(self, name.as_ref())
    }

    /// The locks in use whose names start with `prefix`, sorted by name.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn list(&self, prefix: &str) -> Result<Vec<Queue>> {
        let mut queues = self.client().select(prefix, |prefix| Selection::Prefix(prefix)).await?;
        queues.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(queues)
    }

    /// One lock's holders and waiters. A free lock has none.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn show(&self, name: &str) -> Result<Queue> {
        limits::check_name(name)?;
        let found = self.client().select(name, |name| Selection::Name(name)).await?.pop();
        Ok(found.unwrap_or(Queue { name: name.to_owned(), claims: Vec::new(), damaged: false }))
    }

    /// Forbids a lock's holders to renew, and counts them. With a `fence`, only the holder that
    /// has it is revoked, which spares a healthy successor.
    ///
    /// A holder is told that it has lost the lock, but keeps its place until its guard drops or
    /// its lease ends, so revoking never makes two holders. It also ends a `min_hold`.
    ///
    /// # Cancel safety
    ///
    /// Once polled, it may take effect though the future is dropped.
    pub async fn revoke(&self, name: &str, fence: Option<Fence>) -> Result<usize> {
        limits::check_name(name)?;
        // Named by ticket, a retry cannot hit the successor of a holder that it already revoked.
        let fences = match fence {
            Some(fence) => vec![fence],
            None => self.show(name).await?.holders().map(|holder| holder.fence).collect(),
        };
        let mut revoked = 0;
        for fence in fences {
            let name: Arc<str> = name.into();
            let errand = self.client().errand(move |connection| {
                let name = name.clone();
                Box::pin(async move { connection.revoke(&name, fence.ticket()).await })
            });
            revoked += usize::from(errand.await?);
        }
        Ok(revoked)
    }

    /// Makes a round trip, and gives what is left of the restart grace: zero on a healthy store.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn ping(&self) -> Result<Duration> {
        self.client().errand(|connection| connection.ping()).await
    }

    /// Whether the store answers and would grant a lock now: for a readiness probe.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn health(&self) -> Result<()> {
        match self.ping().await? {
            Duration::ZERO => Ok(()),
            left => Err(rule::in_grace(left)),
        }
    }

    /// The server's version, this user's rights, and the settings that the promises rest on.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn inspect(&self) -> Result<Vec<Finding>> {
        self.client().errand(|connection| connection.inspect()).await
    }

    /// Refuses new claims and cancels waiters at once. The future then waits for the holders to
    /// finish and for the store to confirm their releases. Call it before the process exits, or
    /// a lock whose guard was only dropped may stay taken for a lease.
    ///
    /// # Cancel safety
    ///
    /// The shutdown goes on without the future, so it can be put under a time-out.
    pub fn shutdown(&self) -> impl Future<Output = Result<()>> + Send + 'static + use<> {
        let client = self.client().clone();
        client.step(|state, now| state.begin_shutdown(now));
        async move { client.until_closed().await }
    }

    /// Who this client is, as listings show it.
    pub fn claimant(&self) -> &Claimant {
        self.client().context.claimant()
    }

    /// The settings that this client was made with.
    pub fn options(&self) -> &Options {
        self.client().context.options()
    }

    /// The lease in force: that of the options, unless the store negotiated another.
    pub fn lease(&self) -> Duration {
        self.client().timing().lease
    }

    /// What this client has on its hands.
    pub fn load(&self) -> Load {
        self.client().step(|state, _| state.load())
    }

    pub(crate) fn client(&self) -> &Arc<Client> {
        &self.0.0
    }
}

impl fmt::Debug for Locks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locks")
            .field("claimant", self.claimant())
            .field("options", self.options())
            .finish()
    }
}
