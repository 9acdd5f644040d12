//! Passes a server's wake-ups to the client.

use std::sync::atomic::Ordering;
use std::time::Duration;

use farlock_core::Result;
use farlock_core::backend::{Context, Hint};
use futures_util::StreamExt;

use crate::errors::explain;
use crate::patience::within;
use crate::site::Site;
use crate::wire;

/// How long a user without channel rights polls before it asks again.
const REFUSED_FOR: Duration = Duration::from_secs(60);

pub(crate) async fn listen(site: &Site, context: &Context) -> Result<()> {
    let (era, Some(address)) = (site.era(), site.publisher()) else { return Ok(()) };
    let failed = |error| explain(&address, &error);
    let patience = context.options().lease.min(context.options().timeout) / 2;
    let subscribe = async {
        let (mut sink, stream) = site.dialer.open_subscriber(&address).await?.split();
        match sink.subscribe(wire::wake_channel(context.claimant().id)).await {
            Err(error) if error.code() == Some("NOPERM") => Ok(None),
            result => result.map(|()| Some((sink, stream))).map_err(failed),
        }
    };
    let Some((mut sink, stream)) = within(patience, &address, subscribe).await? else {
        tokio::time::sleep(REFUSED_FOR).await;
        return Ok(());
    };
    context.set_pushing(true);
    let deliver = stream.for_each(async |message| {
        for hint in wire::hints(message.get_payload_bytes()) {
            context.hint(match hint {
                // This server may have been replaced by a replica that has another holder.
                Hint::Granted { serial, .. } if site.replicated.load(Ordering::SeqCst) => {
                    Hint::Look(serial)
                }
                hint => hint,
            });
        }
    });
    let watch = async {
        while site.era() == era {
            tokio::time::sleep(patience).await;
            within(patience, &address, async { sink.ping::<()>().await.map_err(failed) }).await?;
        }
        Ok(())
    };
    tokio::select! {
        () = deliver => Ok(()),
        ended = watch => ended,
    }
}
