//! Three servers, one of which fails.

use std::sync::Arc;
use std::time::Duration;

use farlock_core::{Fence, Locks};
use farlock_testkit::zookeeper::Ensemble;
use parking_lot::Mutex;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::sleep;

use crate::site::*;

/// Takes a lock over and over, and notes each fence while it is held.
async fn contend(locks: Locks, fences: Arc<Mutex<Vec<Fence>>>) {
    loop {
        let guard = locks.fair_mutex("contended").await.unwrap();
        fences.lock().push(guard.fence());
        sleep(Duration::from_millis(2)).await;
        assert_eq!(fences.lock().last(), Some(&guard.fence()), "two holders at once");
        guard.unlock().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn holds_and_places_outlast_the_leader() {
    let mut ensemble = block_in_place(Ensemble::start);
    let site = Site::on(&ensemble.url()).await;
    let connect = async || connect(&site.url(&site.hosts, "40s").replace("=20s", "=60s")).await;
    let clients = [connect().await.unwrap(), connect().await.unwrap(), connect().await.unwrap()];
    let findings = clients[0].inspect().await.unwrap();
    assert!(findings.iter().any(|found| found.topic == "ensemble" && found.fix.is_none()));

    let mut guard = take(clients[0].mutex("x")).await;
    let mut waiters = Vec::new();
    for locks in [&clients[1], &clients[2], &clients[0]] {
        waiters.push(site.line_up("x", locks.fair_mutex("x")).await);
    }
    let fences = Arc::<Mutex<Vec<Fence>>>::default();
    let mut contenders: JoinSet<_> =
        clients.iter().map(|locks| contend(locks.clone(), fences.clone())).collect();
    let progress = async || {
        let before = fences.lock().len();
        eventually("the lock changes hands", async || fences.lock().len() > before + 30).await;
    };

    for (round, waiter) in waiters.into_iter().enumerate() {
        progress().await;
        let leader = block_in_place(|| ensemble.leader());
        match round {
            0 | 1 => ensemble.kill(leader),
            _ => ensemble.server(leader).freeze(),
        }
        progress().await;
        assert!(guard.is_held() && !waiter.is_finished());
        let fence = guard.fence();
        guard.unlock().await.unwrap();
        guard = granted(waiter).await;
        assert!(guard.fence() > fence);
        if round < 2 {
            block_in_place(|| ensemble.restart(leader));
            block_in_place(|| ensemble.until_whole());
        }
    }
    assert!(contenders.try_join_next().is_none(), "a contender failed");
    assert!(fences.lock().is_sorted_by(|earlier, later| earlier < later));
}
