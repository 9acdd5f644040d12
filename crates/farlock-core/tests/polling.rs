//! The pace of waiters that get no wake-ups, in simulated time.

use std::time::Duration;

use farlock_core::backend::{Backend, Connection, Context, async_trait};
use farlock_core::memory::Memory;
use farlock_core::{Clock, Locks, Options, Result};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

struct WithoutHints(Memory);

#[async_trait]
impl Backend for WithoutHints {
    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        let (claimant, options) = (context.claimant().clone(), context.options().clone());
        self.0.connect(&Context::detached(claimant, options, context.keeper().clone())).await
    }
}

/// Each client's first waiter always has one claim ahead, though the queue moves all the time.
#[tokio::test(start_paused = true)]
async fn clients_that_take_turns_keep_polling_quickly() {
    const TASKS: u32 = 10;
    const ROUNDS: u32 = 50;
    let store = Memory::new();
    let mut options = Options::default();
    options.clock = Clock::Tokio;
    let clients = [(); 2]
        .map(|()| Locks::connect_lazy(WithoutHints(store.clone()), options.clone()).unwrap());
    let task = async |(number, locks): (u32, &Locks)| {
        sleep(Duration::from_millis(number.into())).await;
        for round in 0..ROUNDS {
            let guard = locks.fair_mutex("x").await.unwrap();
            if (number, round) == (0, 0) {
                // The others line up meanwhile, from each client in turn.
                sleep(Duration::from_millis(TASKS.into())).await;
            }
            guard.unlock().await.unwrap();
        }
    };
    let began = Instant::now();
    join_all((0..TASKS).zip(clients.iter().cycle()).map(task)).await;
    let turn = began.elapsed() / (TASKS * ROUNDS);
    assert!(turn < Duration::from_millis(3), "a turn took {turn:?}");
}
