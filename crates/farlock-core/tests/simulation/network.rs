//! A backend whose requests and replies are lost, late, repeated and out of order.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use farlock_core::backend::{
    Backend, Capabilities, Connection, Context, Op, Outcome, Selection, Ticket, async_trait,
};
use farlock_core::{Claimant, Error, ErrorKind, Queue, Result};
use tokio::time::{Instant, sleep};

use crate::store::Store;
use crate::world::{Condition, World, chance, one_of, up_to};

#[derive(Clone)]
pub(crate) struct Network {
    pub(crate) world: World,
    pub(crate) client: usize,
    pub(crate) capabilities: Capabilities,
}

fn injected() -> Error {
    ErrorKind::Unavailable.because("an injected fault")
}

impl Network {
    fn condition(&self) -> Condition {
        self.world.state().routes[self.client].condition
    }

    fn mishap(&self) -> bool {
        matches!(self.condition(), Condition::Flaky(probability) if chance(probability))
    }

    fn long_delay(&self) -> Duration {
        up_to(self.world.options.lease * one_of([1, 4, 16]) / 8)
    }

    /// Carries one message one way.
    async fn travel(&self) -> Result<()> {
        let latency = up_to(self.world.state().latency);
        if !latency.is_zero() {
            sleep(latency).await;
        }
        let fate = match self.mishap() {
            true => one_of([Some(Condition::Refused), Some(Condition::Silent), None]),
            false => Some(self.condition()),
        };
        match fate {
            Some(Condition::Refused) => return Err(injected()),
            Some(Condition::Silent) => pending().await,
            Some(_) => {}
            None => sleep(self.long_delay()).await,
        }
        Ok(())
    }

    async fn round_trip<T>(&self, act: impl FnOnce(&mut Store) -> T) -> Result<T> {
        self.travel().await?;
        let output = self.world.at_store(act);
        self.travel().await.map(|()| output)
    }
}

#[async_trait]
impl Backend for Network {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        self.round_trip(|_| ()).await?;
        Ok(Box::new(Line { network: self.clone(), claimant: context.claimant().clone().into() }))
    }

    async fn listen(&self, context: &Context) -> Result<()> {
        if !self.world.state().pushes {
            return pending().await;
        }
        self.world.state().routes[self.client].listener = Some(context.clone());
        context.set_pushing(true);
        while !self.mishap() {
            sleep(self.world.options.lease).await;
        }
        self.world.state().routes[self.client].listener = None;
        Err(injected())
    }

    async fn close(&self) {
        self.world.state().routes[self.client].listener = None;
    }
}

#[derive(Clone)]
struct Line {
    network: Network,
    claimant: Arc<Claimant>,
}

impl Line {
    /// An operation that fails alone may have taken effect or not.
    fn deliver(&self, batch: &[Op]) -> Vec<Outcome> {
        let Network { world, client, .. } = &self.network;
        let always_fails = world.state().always_fails;
        let deliver = |op: &Op| {
            let fails = self.network.mishap()
                || self.network.condition() == Condition::Failing
                || always_fails(op);
            let takes_effect = !fails || fastrand::bool();
            let outcome = takes_effect.then(|| world.at_store(|s| s.apply(&self.claimant, op)));
            let failed = if fails { ", reported as failed" } else { "" };
            world.note(format_args!("client {client}: {op:?} is {outcome:?}{failed}"));
            outcome.filter(|_| !fails).unwrap_or_else(|| Outcome::Failed(injected()))
        };
        batch.iter().map(deliver).collect()
    }

    fn deliver_late(&self, batch: &[Op]) {
        let (line, batch, delay) = (self.clone(), batch.to_vec(), self.network.long_delay());
        tokio::spawn(async move {
            sleep(delay).await;
            line.network.world.note("a late copy arrives");
            line.deliver(&batch);
        });
    }
}

#[async_trait]
impl Connection for Line {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let Network { world, client, .. } = &self.network;
        if self.network.mishap() {
            self.deliver_late(batch);
            if fastrand::bool() {
                return Err(injected());
            }
        }
        self.network.travel().await?;
        let outcomes = self.deliver(batch);
        self.network.travel().await?;
        world.note(format_args!("client {client} hears {outcomes:?}"));
        let route = &mut world.state().routes[*client];
        for (op, outcome) in batch.iter().zip(&outcomes) {
            if !matches!(outcome, Outcome::Failed(_)) {
                route.answered.insert(op.name.clone(), Instant::now());
            }
            if matches!(outcome, Outcome::Busy | Outcome::Queued { .. }) {
                route.told_taken.insert(op.name.clone(), Instant::now());
            }
        }
        Ok(outcomes)
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        self.network.round_trip(|store| store.list(selection)).await
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        self.network.round_trip(|store| store.revoke(name, ticket)).await
    }

    async fn sweep(&mut self) -> Result<bool> {
        self.network.round_trip(Store::sweep).await.map(|()| false)
    }

    async fn ping(&mut self) -> Result<Duration> {
        self.network.round_trip(|store| store.grace_left()).await
    }
}
