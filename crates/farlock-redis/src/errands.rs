//! Listing, revoking and sweeping one hash, by whatever route leads to it.

use std::collections::BTreeMap;
use std::time::Duration;

use farlock_core::backend::{Selection, Ticket};
use farlock_core::{Queue, Result};

use crate::call::{Reply, Request};
use crate::errors::unreadable;
use crate::{listing, wire};

pub(crate) trait Route: Send {
    fn ask(&mut self, request: Request<'static>) -> impl Future<Output = Result<Reply>> + Send;
}

async fn errand(route: &mut impl Route, words: &[&str]) -> Result<Reply> {
    route.ask(Request::Errand(words.iter().map(ToString::to_string).collect())).await
}

pub(crate) async fn list(mut route: impl Route, selection: Selection<'_>) -> Result<Vec<Queue>> {
    // A scan can give a name twice.
    let mut queues = BTreeMap::new();
    let mut cursor = "0".to_owned();
    loop {
        let reply = match selection {
            Selection::Name(name) => errand(&mut route, &["show", name]).await?,
            Selection::Prefix(prefix) => errand(&mut route, &["scan", prefix, &cursor]).await?,
        };
        let page: Vec<u8>;
        (cursor, page) = reply.read()?;
        let listed = listing::queues(&page).ok_or_else(|| unreadable("the primary"))?;
        let in_use = |queue: &Queue| queue.damaged || !queue.claims.is_empty();
        let listed = listed.into_iter().filter(in_use);
        queues.extend(listed.map(|queue| (queue.name.clone(), queue)));
        if cursor == "0" {
            return Ok(queues.into_values().collect());
        }
    }
}

pub(crate) async fn revoke(mut route: impl Route, name: &str, ticket: Ticket) -> Result<bool> {
    match errand(&mut route, &["revoke", name, &ticket.to_string()]).await?.read::<i64>()? {
        ..0 => Err(wire::damaged(name)),
        revoked => Ok(revoked > 0),
    }
}

pub(crate) async fn sweep(mut route: impl Route, pause: Duration) -> Result<bool> {
    errand(&mut route, &["sweep", &pause.as_micros().to_string()]).await?.read()
}

pub(crate) async fn ping(mut route: impl Route) -> Result<Duration> {
    route.ask(Request::Hello).await?.grace_left()
}
