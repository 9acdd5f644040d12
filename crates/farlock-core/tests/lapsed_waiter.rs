//! A replica with a slow clock can still have a waiter that its primary expired long ago, before it
//! granted later tickets. Taking the lock under that old ticket would make a fence fall.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use farlock_core::backend::{
    Action, Backend, Connection, Context, Op, Outcome, Selection, Ticket, async_trait,
};
use farlock_core::{Clock, ErrorKind, Fence, Lock, Locks, Options, Queue, Result};

const OLD: Ticket = 100;
const NEW: Ticket = 300;

#[derive(Clone, Default)]
struct Failover {
    promoted: Arc<AtomicBool>,
}

#[async_trait]
impl Backend for Failover {
    async fn connect(&self, _: &Context) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Connection for Failover {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let answer = |op: &Op| match (op.action, self.promoted.load(SeqCst)) {
            (Action::Claim { .. }, false) => Ok(Outcome::Queued { ticket: OLD, ahead: 1 }),
            (_, false) => Err(ErrorKind::Unavailable.because("cut off")),
            (Action::Claim { .. }, true) => Ok(Outcome::Granted { ticket: NEW }),
            (Action::Release { .. }, true) => Ok(Outcome::Released),
            (_, true) => Ok(Outcome::Granted { ticket: OLD }),
        };
        batch.iter().map(answer).collect()
    }

    async fn list(&mut self, _: Selection<'_>) -> Result<Vec<Queue>> {
        Ok(Vec::new())
    }

    async fn revoke(&mut self, _: &str, _: Ticket) -> Result<bool> {
        Ok(false)
    }

    async fn sweep(&mut self) -> Result<bool> {
        Ok(false)
    }

    async fn ping(&mut self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }
}

async fn fence_after_being_cut_off(seconds: u64) -> Fence {
    let mut options = Options::default();
    (options.clock, options.timeout) = (Clock::Tokio, Duration::from_secs(60));
    let store = Failover::default();
    let waiting =
        tokio::spawn(Locks::connect_lazy(store.clone(), options).unwrap().mutex("x").lock());
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    store.promoted.store(true, SeqCst);
    waiting.await.unwrap().unwrap().fence()
}

#[tokio::test(start_paused = true)]
async fn waiter_keeps_its_ticket_only_within_its_lease() {
    assert_eq!(fence_after_being_cut_off(8).await, Fence::of_ticket(OLD));
    assert_eq!(fence_after_being_cut_off(11).await, Fence::of_ticket(NEW));
}
