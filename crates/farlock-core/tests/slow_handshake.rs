//! Connecting can take longer than one attempt to renew is given.

use std::time::Duration;

use farlock_core::backend::{Backend, Connection, Context, async_trait};
use farlock_core::memory::Memory;
use farlock_core::{Clock, Locks, Options, Result};
use tokio::time::sleep;

const LEASE: Duration = Duration::from_secs(2);

struct FarAway(Memory);

#[async_trait]
impl Backend for FarAway {
    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        sleep(LEASE * 2 / 5).await;
        self.0.connect(context).await
    }
}

#[tokio::test(start_paused = true)]
async fn hold_is_renewed_over_a_slow_handshake() {
    let mut options = Options::default();
    (options.clock, options.lease) = (Clock::Tokio, LEASE);
    let locks = Locks::connect(FarAway(Memory::new()), options).await.unwrap();
    let guard = locks.mutex("x").await.unwrap();
    sleep(3 * LEASE).await;
    guard.unlock().await.unwrap();
}
