//! Logs who holds a lock that has long been awaited. A task that waits for a lock which it already
//! holds, for want of an `Owner`, would otherwise hang without a word.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Client;
use crate::backend::Selection;
use crate::{ClaimInfo, Queue};

/// The holder may be any client in this process.
static CLIENTS: Mutex<Vec<Weak<Client>>> = Mutex::new(Vec::new());

/// One name at a time, so that a crowd of waiters floods neither the log nor the store.
pub(super) async fn report(client: Arc<Client>) {
    register(&client);
    loop {
        tokio::time::sleep(client.timing().lease / 4).await;
        if !tracing::enabled!(tracing::Level::WARN) {
            continue;
        }
        let Some(name) = client.step(|state, now| state.take_long_wait(now)) else { continue };
        let queues = client.select(&name, |name| Selection::Name(name)).await.unwrap_or_default();
        if let Some(holder) = queues.iter().flat_map(Queue::holders).next() {
            log(&name, holder);
        }
    }
}

fn register(client: &Arc<Client>) {
    let mut clients = CLIENTS.lock();
    clients.retain(|client| client.strong_count() > 0);
    clients.push(Arc::downgrade(client));
}

fn log(name: &str, holder: &ClaimInfo) {
    let clients = CLIENTS.lock().clone();
    let mut clients = clients.iter().filter_map(Weak::upgrade);
    let local = clients.find(|client| client.context.claimant().id == holder.claimant.id);
    match local.and_then(|client| client.step(|state, _| state.site_of(holder.serial))) {
        Some(site) => tracing::warn!(
            lock = ?name, holder_site = %site, holder_age = ?holder.age,
            "long wait for a lock that this process holds; if the holder is the waiter's own \
             caller, take both through one Owner"
        ),
        None => tracing::warn!(
            lock = ?name, holder_host = ?holder.claimant.host, holder_pid = holder.claimant.pid,
            holder_label = ?holder.claimant.label, holder_age = ?holder.age,
            "long wait for a lock"
        ),
    }
}
