//! Measurements of how cost grows.

use std::time::{Duration, Instant};

use farlock::prelude::*;
use farlock_bench::{Contender, Farlock, Kind, Names, Result, Workload};
use farlock_benches::stores::Arena;
use futures_util::{StreamExt, TryStreamExt, stream};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Scale {
    /// One client holds 100,000 locks for five leases. Run it alone, since it reads the process's size
    Holds,
    /// The time of a hand-off among 10 fair waiters, and among 1,000
    Waiters,
    /// The store's size before and after a million names are used once
    Names,
}

impl Scale {
    pub(crate) async fn measure(self, arena: &Arena) -> Result<String> {
        match self {
            Self::Holds => holds(&farlock::connect(&arena.url).await?).await,
            Self::Waiters => waiters(&arena.url).await,
            Self::Names => names(arena).await,
        }
    }
}

async fn holds(locks: &Locks) -> Result<String> {
    const HOLDS: usize = 100_000;
    let resident = || memory_stats::memory_stats().map(|stats| stats.physical_mem).ok_or("no size");
    locks.mutex("warm-up").await?.unlock().await?;
    let before = resident()?;
    let acquire =
        stream::iter(0..HOLDS).map(|number| locks.mutex(format!("order:{number}")).lock());
    let guards: Vec<Guard> = acquire.buffer_unordered(1000).try_collect().await?;
    tokio::time::sleep(5 * locks.lease()).await;
    let each = resident()?.saturating_sub(before) / HOLDS;
    let unlocks = stream::iter(guards).map(Guard::unlock).buffer_unordered(1000);
    let lost = unlocks.filter(|unlock| std::future::ready(unlock.is_err())).count().await;
    locks.shutdown().await?;
    Ok(format!("{HOLDS} holds for five leases: {lost} lost, {each} bytes each"))
}

async fn waiters(url: &str) -> Result<String> {
    let fair = Farlock::at(url).taking(Kind::Fair);
    let hand_off = async |waiters: usize| {
        let workload = Workload::new("", 2, waiters / 2, Names::Shared(1));
        Result::Ok(1e6 / fair.run(&workload, Duration::from_secs(3)).await?.rate)
    };
    let (few, many) = (hand_off(10).await?, hand_off(1000).await?);
    Ok(format!("a hand-off: {few:.0} us among 10, {many:.0} us among 1000, {:.2}x", many / few))
}

async fn names(arena: &Arena) -> Result<String> {
    const NAMES: usize = 1_000_000;
    let locks = farlock::connect(&arena.url).await?;
    locks.ping().await?;
    let before = (arena.records)();
    let cycle = |number| locks.mutex(format!("order:{number}")).run(async |_| ());
    stream::iter(0..NAMES).map(cycle).buffer_unordered(256).try_collect::<()>().await?;
    let ended = Instant::now();
    while (arena.records)() > before && ended.elapsed() < 30 * locks.lease() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let (after, waited) = ((arena.records)(), ended.elapsed());
    locks.shutdown().await?;
    Ok(format!("{before} records before {NAMES} names, {after} at {waited:.0?} after the last"))
}
