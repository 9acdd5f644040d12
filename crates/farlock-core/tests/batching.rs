//! How tasks share round trips, in simulated time.

use std::time::Duration;

use farlock_core::backend::{
    Backend, Capabilities, Connection, Context, Op, Outcome, Selection, Ticket, async_trait,
};
use farlock_core::memory::Memory;
use farlock_core::{Clock, Locks, Options, Queue, Result};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

const ROUND_TRIP: Duration = Duration::from_millis(10);

struct Distant<T>(T);

#[async_trait]
impl Backend for Distant<Memory> {
    fn capabilities(&self) -> Capabilities {
        Capabilities { lanes: 1, ..self.0.capabilities() }
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Distant(self.0.connect(context).await?)))
    }
}

#[async_trait]
impl Connection for Distant<Box<dyn Connection>> {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        sleep(ROUND_TRIP).await;
        self.0.apply(batch).await
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        self.0.list(selection).await
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        self.0.revoke(name, ticket).await
    }

    async fn sweep(&mut self) -> Result<bool> {
        self.0.sweep().await
    }

    async fn ping(&mut self) -> Result<Duration> {
        self.0.ping().await
    }
}

#[tokio::test(start_paused = true)]
async fn tasks_that_start_out_of_step_come_to_share_each_round_trip() {
    const CYCLES: u32 = 50;
    for tasks in 1..=4 {
        let mut options = Options::default();
        options.clock = Clock::Tokio;
        let locks = Locks::connect_lazy(Distant(Memory::new()), options).unwrap();
        let task = async |number: u32| {
            sleep(ROUND_TRIP * number / tasks).await;
            for _ in 0..CYCLES {
                locks.mutex(number.to_string()).await.unwrap().unlock().await.unwrap();
            }
        };
        let began = Instant::now();
        join_all((0..tasks).map(task)).await;
        let trips = began.elapsed().div_duration_f32(ROUND_TRIP);
        assert!(trips <= (2 * CYCLES + 2) as f32, "{tasks} tasks took {trips} round trips");
    }
}
