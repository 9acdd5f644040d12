//! The task that passes on the store's wake-ups.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Client;
use crate::backend::Context;
use crate::state::Pusher;

/// Listens on the caller's runtime, which spares each hand-off a hop between threads. The future
/// is for the keeper: it takes over once that runtime is gone, and dropping it ends both.
pub(super) fn start(
    client: Arc<Client>,
    caller: Option<&Handle>,
) -> impl Future<Output = ()> + use<> {
    let (mut on_caller, caller_is_gone) = oneshot::channel::<()>();
    if let Some(caller) = caller {
        let client = client.clone();
        caller.spawn(async move {
            tokio::select! {
                biased;
                () = on_caller.closed() => {}
                () = listen(&client) => {}
            }
        });
    }
    async move {
        let _ = caller_is_gone.await;
        client.step(|state, now| state.lose_caller(now));
        listen(&client).await;
    }
}

async fn listen(client: &Client) {
    let context = Context { pusher: Pusher::Listener, ..client.context.clone() };
    let mut backoff = client.timing().backoff();
    loop {
        let began = client.clock().now();
        if let Err(error) = client.backend.listen(&context).await {
            tracing::debug!(%error, "wake-ups stopped; waiters poll until they are back");
        }
        context.set_pushing(false);
        let timing = client.timing();
        if client.clock().now() > began + timing.slowest_poll() {
            backoff = timing.backoff();
        }
        tokio::time::sleep(backoff.next().unwrap_or_default()).await;
    }
}
