//! Runs the [state](crate::state): the tasks, connections and thread around it.

mod keeper;
mod lane;
mod link;
mod listener;
mod long_waits;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use crate::backend::{Backend, Capabilities, Connection, Context, Selection};
use crate::state::{Carrier, Lane, State};
use crate::timing::Timing;
use crate::{Claimant, Clock, Error, Moment, Options, Queue, Result};
use link::Link;

pub(crate) struct Client {
    pub(crate) context: Context,
    pub(crate) capabilities: Capabilities,
    backend: Arc<dyn Backend>,
    state: Mutex<State>,
    /// For each outbox, one for each carrier.
    lane_bells: Vec<[Notify; 2]>,
    keeper_bell: Notify,
    /// For everything but batches, so that a long listing holds up no lock.
    errands: tokio::sync::Mutex<Link>,
    /// For all the outboxes that the keeper takes over while the caller's runtime is blocked, and
    /// so still has connections of its own open.
    stand_in: tokio::sync::Mutex<Link>,
    closed: watch::Sender<Option<Result<()>>>,
}

impl Client {
    pub(crate) fn start(backend: Box<dyn Backend>, options: Options) -> Result<Arc<Self>> {
        let capabilities = backend.capabilities();
        options.check(capabilities.can_forget)?;
        let caller = Handle::try_current().ok();
        let carrier = if caller.is_some() { Carrier::Caller } else { Carrier::Keeper };
        let lag_percent = capabilities.lag_percent;
        let timing = Timing { lease: options.lease, timeout: options.timeout, lag_percent };
        let state = State::new(timing, capabilities, carrier);
        let renewals = state.renewals();
        let home = keeper::Home::new(options.clock)?;
        let claimant = Claimant {
            id: Uuid::new_v4(),
            host: host_name(),
            pid: std::process::id(),
            label: options.label.clone(),
        };
        let client = Arc::new_cyclic(|client| Self {
            context: Context {
                client: client.clone(),
                ..Context::detached(claimant, options, home.handle().clone())
            },
            capabilities,
            backend: backend.into(),
            state: Mutex::new(state),
            lane_bells: (0..=renewals).map(|_| Default::default()).collect(),
            keeper_bell: Notify::new(),
            errands: Default::default(),
            stand_in: Default::default(),
            closed: watch::Sender::new(None),
        });
        home.run(keeper::keep(client.clone(), listener::start(client.clone(), caller.as_ref())));
        if let Some(caller) = caller {
            for outbox in 0..renewals {
                caller.spawn(lane::carry(client.clone(), Lane { outbox, carrier }));
            }
        }
        Ok(client)
    }

    pub(crate) fn clock(&self) -> Clock {
        self.context.options.clock
    }

    /// Feeds one event to the state, and carries out its effects.
    pub(crate) fn step<T>(&self, event: impl FnOnce(&mut State, Moment) -> T) -> T {
        let mut state = self.state.lock();
        let output = event(&mut state, self.clock().now());
        let effects = state.take_effects();
        drop(state);
        effects.perform(|lane| self.bell(lane).notify_one(), || self.keeper_bell.notify_one());
        output
    }

    fn bell(&self, lane: Lane) -> &Notify {
        &self.lane_bells[lane.outbox][lane.carrier as usize]
    }

    pub(crate) fn timing(&self) -> Timing {
        self.state.lock().timing()
    }

    /// Makes an idempotent call on the keeper's runtime, where the errands' connection lives.
    pub(crate) async fn errand<T, F>(self: &Arc<Self>, call: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'a> Fn(&'a mut dyn Connection) -> BoxFuture<'a, Result<T>> + Send + Sync + 'static,
    {
        let client = self.clone();
        let timeout = self.context.options.timeout;
        let errand = async move {
            let mut link = client.errands.lock().await;
            if client.closed.borrow().is_some() {
                return Err(Error::closed());
            }
            // The server may have closed a connection that lay idle.
            if link.is_connected()
                && let Ok(output) = link.call(&client, timeout / 2, &call).await
            {
                return Ok(output);
            }
            link.call(&client, timeout, &call).await
        };
        let bounded = async move {
            // A little longer than the call's own limit, whose error says more.
            let limit = timeout.saturating_add(timeout / 20);
            tokio::time::timeout(limit, errand).await.unwrap_or(Err(Error::unanswered(timeout)))
        };
        self.context.keeper.spawn(bounded).await.unwrap_or_else(|_| Err(Error::closed()))
    }

    pub(crate) async fn select(
        self: &Arc<Self>,
        text: &str,
        how: fn(&str) -> Selection<'_>,
    ) -> Result<Vec<Queue>> {
        let text: Arc<str> = text.into();
        self.errand(move |connection| {
            let text = text.clone();
            Box::pin(async move { connection.list(how(&text)).await })
        })
        .await
    }

    pub(crate) async fn until_closed(&self) -> Result<()> {
        let mut closed = self.closed.subscribe();
        let flushed = closed.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone());
        flushed.unwrap_or(Ok(()))
    }
}

fn host_name() -> String {
    let host = gethostname::gethostname().to_string_lossy().into_owned();
    host[..host.floor_char_boundary(255)].to_owned()
}
