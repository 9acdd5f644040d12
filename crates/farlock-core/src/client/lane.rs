//! The task that carries one outbox's batches to the store.

use std::sync::Arc;

use super::Client;
use super::link::Link;
use crate::state::{Carrier, Departure, Lane};
use crate::telemetry;

/// Hands the outbox to the keeper when the caller's runtime drops the lane, polled or not.
struct Post {
    client: Arc<Client>,
    lane: Lane,
}

impl Drop for Post {
    fn drop(&mut self) {
        if self.lane.carrier == Carrier::Caller {
            self.client.step(|state, now| state.take_over(now, self.lane.outbox));
        }
    }
}

pub(super) fn carry(client: Arc<Client>, lane: Lane) -> impl Future<Output = ()> {
    let post = Post { client, lane };
    async move { post.serve().await }
}

impl Post {
    async fn serve(&self) {
        let (client, lane) = (&*self.client, self.lane);
        let mut own = Link::default();
        let renews = lane.outbox == client.lane_bells.len() - 1;
        if renews {
            // By the first renewal, the application may have used up the server's connections.
            own.warm_up(client, client.timing().renewal_attempt()).await;
        }
        loop {
            let stands_in = lane.carrier == Carrier::Keeper
                && !renews
                && client.step(|state, _| state.has_caller());
            let mut shared = if stands_in { Some(client.stand_in.lock().await) } else { None };
            let link = shared.as_deref_mut().unwrap_or(&mut own);
            let pause = match client.step(|state, now| state.depart(now, lane)) {
                Departure::Batch { flight, ops, time_limit } => {
                    let timer = telemetry::Timer::start();
                    let result = link.apply(client, time_limit, &ops).await;
                    telemetry::batch(timer, ops.len(), result.as_ref().err());
                    let has_queued = client.step(|state, now| {
                        state.land(now, lane, flight, &ops, result);
                        state.has_queued(lane)
                    });
                    // The tasks just woken fill the next batch. Otherwise it would leave without
                    // them, and they would wait out its round trip, and again at every turn.
                    let others = (ops.len() - 1).max(has_queued.into());
                    let tasks_a_yield = if client.capabilities.flushes { 16 } else { usize::MAX };
                    for _ in 0..others.div_ceil(tasks_a_yield) {
                        tokio::task::yield_now().await;
                    }
                    continue;
                }
                Departure::Idle => None,
                Departure::BackOff(pause) => Some(pause),
                Departure::Closed => return,
            };
            drop(shared);
            match pause {
                None => client.bell(lane).notified().await,
                Some(pause) => tokio::time::sleep(pause).await,
            }
        }
    }
}
