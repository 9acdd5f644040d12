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
            self.client.step(|state, _| state.take_over(self.lane.outbox));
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
        let mut link = Link::default();
        if lane.outbox == client.lane_bells.len() - 1 {
            // By the first renewal, the application may have used up the server's connections.
            link.warm_up(client, client.timing().renewal_attempt()).await;
        }
        loop {
            match client.step(|state, now| state.depart(now, lane)) {
                Departure::Batch { flight, ops, time_limit } => {
                    let timer = telemetry::Timer::start();
                    let result = link.apply(client, time_limit, &ops).await;
                    telemetry::batch(timer, ops.len(), result.as_ref().err());
                    client.step(|state, now| state.land(now, lane, flight, &ops, result));
                    if ops.len() > 1 {
                        // The tasks just woken fill the next batch. Otherwise the first of them
                        // would leave alone, and the rest wait out its round trip.
                        tokio::task::yield_now().await;
                    }
                }
                Departure::Idle => client.bell(lane).notified().await,
                Departure::BackOff(pause) => tokio::time::sleep(pause).await,
                Departure::Closed => return,
            }
        }
    }
}
