//! The keeper: renews, watches deadlines and sweeps, whatever the application is doing.

use std::sync::Arc;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{Client, lane, long_waits};
use crate::state::{Carrier, Lane, Round};
use crate::{Clock, ErrorKind, Result};

/// The runtime that the keeper runs on.
pub(super) struct Home {
    handle: Handle,
    /// Dropping it stops the keeper's thread, if it has one.
    _stop: Option<oneshot::Sender<()>>,
}

impl Home {
    pub(super) fn new(clock: Clock) -> Result<Self> {
        if clock == Clock::Tokio {
            let handle =
                Handle::try_current().map_err(|error| ErrorKind::Misconfigured.because(error))?;
            return Ok(Self { handle, _stop: None });
        }
        let cannot_start = |error: &dyn std::fmt::Display| {
            ErrorKind::Overloaded.because(format_args!("cannot start the renewal thread: {error}"))
        };
        let (stop, stopped) = oneshot::channel();
        let (started, handle) = std::sync::mpsc::sync_channel(1);
        // The runtime is made on its own thread, since dropping one in async code panics.
        let thread = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
                runtime.shutdown_background();
            }
            Err(error) => drop(started.send(Err(error))),
        };
        let builder = std::thread::Builder::new().name("farlock-keeper".to_owned());
        builder.spawn(thread).map_err(|error| cannot_start(&error))?;
        let handle = handle.recv().map_err(|error| cannot_start(&error))?;
        Ok(Self { handle: handle.map_err(|error| cannot_start(&error))?, _stop: Some(stop) })
    }

    pub(super) fn handle(&self) -> &Handle {
        &self.handle
    }

    pub(super) fn run(self, keeper: impl Future<Output = ()> + Send + 'static) {
        self.handle.clone().spawn(async move {
            keeper.await;
            drop(self);
        });
    }
}

pub(super) async fn keep(client: Arc<Client>, listener: impl Future<Output = ()> + Send + 'static) {
    let mut helpers = JoinSet::new();
    for outbox in 0..client.lane_bells.len() {
        helpers.spawn(lane::carry(client.clone(), Lane { outbox, carrier: Carrier::Keeper }));
    }
    helpers.spawn(listener);
    helpers.spawn(sweep(client.clone()));
    helpers.spawn(long_waits::report(client.clone()));
    let flushed = loop {
        match client.step(|state, now| state.round(now)) {
            Round::Next(at) => {
                let _ = timeout(at - client.clock().now(), client.keeper_bell.notified()).await;
            }
            Round::Last(flushed) => break flushed,
        }
    };
    helpers.shutdown().await;
    for mut link in [&client.errands, &client.stand_in].into_iter().flat_map(|link| link.try_lock())
    {
        *link = Default::default();
    }
    let _ = timeout(client.timing().ordinary_attempt(), client.backend.close()).await;
    client.closed.send_replace(Some(flushed));
}

/// The first sweep is at once, so that a store with only short-lived clients is swept too.
async fn sweep(client: Arc<Client>) {
    loop {
        match client.errand(|connection| connection.sweep()).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::debug!(%error, "a sweep failed"),
        }
        sleep(client.timing().sweep()).await;
    }
}
