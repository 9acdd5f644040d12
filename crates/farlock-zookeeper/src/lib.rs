//! The ZooKeeper backend of farlock.
//!
//! A claim is an ephemeral sequential node, named so that Curator's locks count it as one of
//! theirs. The lease is the session time-out. Applications reach this crate through `farlock`'s
//! `zookeeper` feature.

mod address;
mod amend;
mod batch;
mod dial;
mod errors;
mod inspect;
mod layout;
mod ledger;
mod line;
mod link;
mod listing;
mod look;
mod namespace;
mod node;
mod note;
mod pulse;
mod session;
mod sweep;
mod turns;
mod write;

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use address::Address;
use farlock_core::backend::{
    Backend, Capabilities, Connection, Context, Credentials, Op, Outcome, Selection, Ticket,
    async_trait,
};
use farlock_core::{Finding, Queue, Result, StoreUrl};
use layout::Layout;
use session::{Route, Running};

/// One client's route to a ZooKeeper ensemble, and its one session there.
pub struct ZooKeeper {
    address: Address,
    running: OnceLock<Running>,
}

impl ZooKeeper {
    /// Reads `zookeeper://[user:password@]host[:port][,host[:port]...][/chroot]`, and the options
    /// `tls_ca`, `tls_cert` and `tls_key`. The shared options must have been taken already.
    pub fn from_url(url: StoreUrl) -> Result<Self> {
        Ok(Self { address: Address::from_url(url)?, running: OnceLock::new() })
    }

    /// Logs in with what `credentials` gives at each new connection.
    ///
    /// ZooKeeper's digest identity includes the password, so the namespace's ACL must list every
    /// password that is in use.
    pub fn with_credentials(mut self, credentials: Credentials) -> Self {
        self.address.credentials = Some(credentials);
        self
    }

    fn route(&self, context: &Context) -> Result<Route> {
        let layout = Layout::new(&self.address.chroot, &context.options().namespace)?;
        let start = || Running::start(self.address.clone(), layout, context.clone());
        Ok(self.running.get_or_init(start).route())
    }
}

impl fmt::Debug for ZooKeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ZooKeeper")
            .field("hosts", &self.address.hosts)
            .field("chroot", &self.address.chroot)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Backend for ZooKeeper {
    fn capabilities(&self) -> Capabilities {
        // A write proves the session alive, but does not restart its time-out: the leader hears
        // of a follower's clients every half tick. This covers that and the gap between packets.
        Capabilities { lanes: 3, flushes: true, lag_percent: 30, ..Capabilities::default() }
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        // Watches are set again after every reconnect, and polling would be no use until then.
        context.set_pushing(true);
        Ok(Box::new(self.route(context)?))
    }

    async fn close(&self) {
        if let Some(running) = self.running.get() {
            running.close().await;
        }
    }
}

#[async_trait]
impl Connection for Route {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        self.link().await?.submit(batch.to_vec()).await
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        self.errand(|link| async move { link.list(selection).await }).await
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        self.errand(|link| async move { link.revoke(name, ticket).await }).await
    }

    async fn sweep(&mut self) -> Result<bool> {
        let link = self.link().await?;
        link.while_up(link.sweep()).await
    }

    async fn ping(&mut self) -> Result<Duration> {
        self.errand(|link| async move { link.stamp().await }).await.map(|_| Duration::ZERO)
    }

    async fn inspect(&mut self) -> Result<Vec<Finding>> {
        self.errand(|link| async move { link.inspect().await }).await
    }
}
