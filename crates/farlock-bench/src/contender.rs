//! What a lock implements to be measured.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use crate::{Result, Sample, Workload, drive};

/// A lock library or recipe, on one store.
#[async_trait]
pub trait Contender: Send + Sync {
    /// Its name in tables.
    fn name(&self) -> String;

    /// Connects one client, which `tasks` tasks will use at once.
    async fn client(&self, tasks: usize) -> Result<Arc<dyn Locker>>;

    /// Runs a workload. Only a contender in another process needs to replace this.
    async fn run(&self, workload: &Workload, duration: Duration) -> Result<Sample> {
        let mut clients = Vec::new();
        for _ in 0..workload.clients {
            clients.push(self.client(workload.tasks).await?);
        }
        let sample = drive(&clients, workload, duration).await;
        for client in clients {
            client.close().await?;
        }
        sample
    }
}

/// One client of a [`Contender`].
#[async_trait]
pub trait Locker: Send + Sync {
    /// Locks `name`, runs the section, and unlocks, waiting for each.
    async fn cycle(&self, name: &str, section: &mut Section<'_>) -> Result<()>;

    /// Disconnects.
    async fn close(&self) -> Result<()> {
        Ok(())
    }
}

/// The work under a lock. It notes when it began, and checks that it had the lock to itself.
pub struct Section<'a> {
    pub(crate) occupancy: Option<&'a AtomicI64>,
    pub(crate) work: Duration,
    pub(crate) reads: bool,
    pub(crate) entered: Option<Instant>,
    pub(crate) overlapped: bool,
}

impl Section<'_> {
    const WRITER: i64 = 1 << 32;

    /// Whether a read lock is enough.
    pub fn only_reads(&self) -> bool {
        self.reads
    }

    /// Does the work.
    pub async fn run(&mut self) {
        let entered = *self.entered.insert(Instant::now());
        let (weight, tolerated) =
            if self.reads { (1, Self::WRITER - 1) } else { (Self::WRITER, 0) };
        if let Some(occupancy) = self.occupancy {
            self.overlapped = occupancy.fetch_add(weight, SeqCst) > tolerated;
        }
        if self.work >= Duration::from_millis(1) {
            tokio::time::sleep(self.work).await;
        } else if !self.work.is_zero() {
            while entered.elapsed() < self.work {
                std::hint::spin_loop();
            }
        }
        if let Some(occupancy) = self.occupancy {
            occupancy.fetch_sub(weight, SeqCst);
        }
    }
}
