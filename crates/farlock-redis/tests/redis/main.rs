//! The Redis backend on real servers.

mod conformance;
mod connecting;
mod damage;
mod restarts;

use farlock_core::{Locks, Result, StoreUrl};
use farlock_redis::Redis;

async fn connect(url: &str) -> Result<Locks> {
    let mut url: StoreUrl = url.parse()?;
    let options = url.take_options()?;
    Locks::connect(Redis::from_url(url)?, options).await
}
