//! Faults between a client and any backend.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use farlock_core::backend::{
    Action, Backend, Capabilities, Connection, Context, Op, Outcome, Selection, Ticket, async_trait,
};
use farlock_core::{ErrorKind, Queue, Result};
use parking_lot::Mutex;
use tokio::sync::watch;

type Pick = fn(&Action) -> bool;

#[derive(Clone, Copy, Default)]
struct Faults {
    cut: bool,
    listening_held_up: bool,
    hold_replies: Option<Pick>,
    lose_reply: Option<Pick>,
    /// How many batches have had their reply held or lost.
    caught: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Wire {
    faults: watch::Sender<Faults>,
    deaf: bool,
    context: Arc<OnceLock<Context>>,
    frozen: Arc<Mutex<Option<std::sync::mpsc::Sender<()>>>>,
    backend: Arc<OnceLock<Box<dyn Backend>>>,
}

impl Wire {
    /// A wire that discards every hint, while the client believes that it gets them.
    pub(crate) fn deaf() -> Self {
        Self { deaf: true, ..Self::default() }
    }

    pub(crate) fn around(&self, backend: Box<dyn Backend>) -> Self {
        self.backend.get_or_init(|| backend);
        self.clone()
    }

    /// Makes requests hang before they reach the backend.
    pub(crate) fn cut(&self) {
        self.faults.send_modify(|faults| faults.cut = true);
    }

    /// Keeps a new client from listening for hints, until the wire heals.
    pub(crate) fn hold_up_listening(&self) {
        self.faults.send_modify(|faults| faults.listening_held_up = true);
    }

    /// Stops the client as a crash or a long pause would. Blocking the keeper's thread also stops
    /// the heartbeats of a backend that has a session.
    pub(crate) async fn freeze(&self) {
        self.cut();
        let (thaw, thawed) = std::sync::mpsc::channel();
        let (frozen, is_frozen) = tokio::sync::oneshot::channel();
        *self.frozen.lock() = Some(thaw);
        self.context().keeper().spawn(async move {
            let _ = frozen.send(());
            let _ = thawed.recv_timeout(Duration::from_secs(120));
        });
        is_frozen.await.expect("a running keeper");
    }

    /// Holds the replies to batches with such an operation, until the wire heals.
    pub(crate) fn hold_replies(&self, pick: Pick) {
        self.faults.send_modify(|faults| faults.hold_replies = Some(pick));
    }

    /// Fails the next batch with such an operation after the store has applied it.
    pub(crate) fn lose_reply(&self, pick: Pick) {
        self.faults.send_modify(|faults| faults.lose_reply = Some(pick));
    }

    pub(crate) async fn until_a_reply_is_caught(&self) {
        let _ = self.faults.subscribe().wait_for(|faults| faults.caught > 0).await;
    }

    pub(crate) fn heal(&self) {
        self.faults.send_replace(Faults::default());
        *self.frozen.lock() = None;
    }

    /// Delivers an operation in the client's name, without its knowledge.
    pub(crate) async fn inject(&self, op: Op) -> Outcome {
        let connection = self.inner().connect(&self.passed_on(self.context())).await;
        connection.expect("a connection").apply(&[op]).await.expect("an outcome").remove(0)
    }

    fn inner(&self) -> &dyn Backend {
        &**self.backend.get().expect("a wire around a backend")
    }

    fn context(&self) -> &Context {
        self.context.get().expect("a connected client")
    }

    fn passed_on(&self, context: &Context) -> Context {
        self.context.get_or_init(|| context.clone());
        if self.deaf {
            let (claimant, options) = (context.claimant().clone(), context.options().clone());
            Context::detached(claimant, options, context.keeper().clone())
        } else {
            context.clone()
        }
    }

    async fn until(&self, ready: impl FnMut(&Faults) -> bool) {
        let _ = self.faults.subscribe().wait_for(ready).await;
    }
}

#[async_trait]
impl Backend for Wire {
    fn capabilities(&self) -> Capabilities {
        self.inner().capabilities()
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        self.until(|faults| !faults.cut).await;
        let inner = self.inner().connect(&self.passed_on(context)).await?;
        Ok(Box::new(Wired { wire: self.clone(), inner }))
    }

    async fn listen(&self, context: &Context) -> Result<()> {
        self.until(|faults| !faults.listening_held_up).await;
        context.set_pushing(self.deaf);
        self.inner().listen(&self.passed_on(context)).await
    }

    async fn close(&self) {
        self.inner().close().await;
    }
}

struct Wired {
    wire: Wire,
    inner: Box<dyn Connection>,
}

impl Wired {
    async fn reach(&mut self) -> &mut dyn Connection {
        self.wire.until(|faults| !faults.cut).await;
        &mut *self.inner
    }
}

#[async_trait]
impl Connection for Wired {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let outcomes = self.reach().await.apply(batch).await?;
        let picked =
            |pick: Option<Pick>| pick.is_some_and(|p| batch.iter().any(|op| p(&op.action)));
        let mut lost = false;
        self.wire.faults.send_if_modified(|faults| {
            lost = faults.lose_reply.take_if(|pick| picked(Some(*pick))).is_some();
            let caught = lost || picked(faults.hold_replies);
            faults.caught += usize::from(caught);
            caught
        });
        self.wire.until(|faults| !picked(faults.hold_replies)).await;
        if lost { Err(ErrorKind::Unavailable.because("the reply was lost")) } else { Ok(outcomes) }
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        self.reach().await.list(selection).await
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        self.reach().await.revoke(name, ticket).await
    }

    async fn sweep(&mut self) -> Result<bool> {
        self.reach().await.sweep().await
    }

    async fn ping(&mut self) -> Result<Duration> {
        self.reach().await.ping().await
    }
}

pub(crate) fn claims(action: &Action) -> bool {
    matches!(action, Action::Claim { .. })
}

pub(crate) fn releases(action: &Action) -> bool {
    matches!(action, Action::Release { .. })
}

pub(crate) fn renewals(action: &Action) -> bool {
    matches!(action, Action::Renew { .. })
}
