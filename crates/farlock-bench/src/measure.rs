//! One timed run.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use crate::{Locker, Names, Result, Section, Workload};

/// What one run measured.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// Cycles finished in a second.
    pub rate: f64,
    /// How long each cycle waited for its lock, in microseconds. Waits that outlasted the run are
    /// here too, or starvation would not show.
    pub waits: Vec<u32>,
}

struct Run {
    workload: Workload,
    /// Sets this run's names apart from all earlier ones.
    prefix: u32,
    timed: Range<Instant>,
    occupancy: Vec<AtomicI64>,
}

/// Runs a workload on connected clients for `duration`, after a quarter as long to warm up.
/// Two holders at once is an error.
pub async fn drive(
    clients: &[Arc<dyn Locker>],
    workload: &Workload,
    duration: Duration,
) -> Result<Sample> {
    let start = Instant::now() + duration / 4;
    let shared = if let Names::Shared(names) = workload.names { names } else { 0 };
    let run = Arc::new(Run {
        workload: workload.clone(),
        prefix: fastrand::u32(..),
        timed: start..start + duration,
        occupancy: (0..shared).map(|_| AtomicI64::new(0)).collect(),
    });
    let mut tasks = JoinSet::new();
    for (task, client) in clients.iter().cycle().take(clients.len() * workload.tasks).enumerate() {
        tasks.spawn(run.clone().task(task, client.clone()));
    }
    let mut sample = Sample::default();
    for task in tasks.join_all().await {
        let (cycles, waits) = task?;
        sample.rate += f64::from(cycles) / duration.as_secs_f64();
        sample.waits.extend(waits);
    }
    Ok(sample)
}

impl Run {
    async fn task(
        self: Arc<Self>,
        task: usize,
        client: Arc<dyn Locker>,
    ) -> Result<(u32, Vec<u32>)> {
        let Workload { names, work, reads, .. } = self.workload;
        let mut name = match names {
            Names::Shared(_) => format!("{:08x}-", self.prefix),
            Names::Own | Names::Fresh => format!("{:08x}-{task}-", self.prefix),
        };
        let stem = name.len();
        let (mut cycles, mut waits) = (0, Vec::new());
        let mut began = Instant::now();
        for serial in 0usize.. {
            let number = match names {
                Names::Own => 0,
                Names::Fresh => serial,
                Names::Shared(names) => fastrand::usize(..names),
            };
            name.truncate(stem);
            write!(name, "{number}")?;
            let (occupancy, reads) = (self.occupancy.get(number), fastrand::u8(..100) < reads);
            let mut section = Section { occupancy, work, reads, entered: None, overlapped: false };
            client.cycle(&name, &mut section).await?;
            let entered = section.entered.ok_or("a cycle skipped its section")?;
            if section.overlapped {
                return Err(format!("two holders of {name} at once").into());
            }
            let ended = Instant::now();
            cycles += u32::from(self.timed.contains(&ended));
            if began >= self.timed.start || ended >= self.timed.end {
                waits.push((entered - began).as_micros().try_into().unwrap_or(u32::MAX));
            }
            if ended >= self.timed.end {
                break;
            }
            began = ended;
        }
        Ok((cycles, waits))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Contender, Farlock, Kind};

    fn contended() -> Workload {
        Workload { work: Duration::from_millis(1), ..Workload::new("", 2, 2, Names::Shared(1)) }
    }

    #[tokio::test]
    async fn a_lock_that_does_not_exclude_is_an_error() {
        struct NoLock;

        #[async_trait::async_trait]
        impl Locker for NoLock {
            async fn cycle(&self, _: &str, section: &mut Section<'_>) -> Result<()> {
                section.run().await;
                Ok(())
            }
        }

        let error = drive(&[Arc::new(NoLock)], &contended(), Duration::from_millis(50)).await;
        assert!(error.unwrap_err().to_string().contains("two holders"));
    }

    #[tokio::test]
    async fn every_kind_of_lock_can_be_measured() {
        for kind in Kind::ALL {
            let farlock = Farlock::at("memory:").taking(kind);
            let workload = Workload { reads: 50, ..contended() };
            let sample = farlock.run(&workload, Duration::from_millis(50)).await.unwrap();
            assert!(sample.waits.len() >= 4, "{kind:?}");
        }
    }
}
