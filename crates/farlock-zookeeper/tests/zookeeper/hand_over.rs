//! Deletions of a blocker's node that do not free the lock, in a queue that keeps moving.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use farlock_core::{Fence, Lock, Locks};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::site::*;

async fn clients(site: &Site) -> Vec<Locks> {
    join_all((0..4).map(|_| site.client())).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_downgrade_or_a_cancelled_waiter_lets_no_writer_in() {
    let (site, inside) = (Site::new().await, AtomicI32::new(0));
    let clients = clients(&site).await;
    let write = async |locks: &Locks| {
        for _ in 0..40 {
            let mut guard = take(locks.rwlock("x").write()).await;
            assert_eq!(inside.fetch_add(1, SeqCst), 0, "two holders at once");
            guard.downgrade().await.unwrap();
            sleep(Duration::from_millis(2)).await;
            inside.fetch_sub(1, SeqCst);
            guard.unlock().await.unwrap();
        }
    };
    let give_up = async {
        for millis in (1..8).cycle() {
            let _ = timeout(Duration::from_millis(millis), clients[0].mutex("x").lock()).await;
        }
    };
    tokio::select! {
        _ = join_all(clients[1..].iter().map(write)) => {}
        () = give_up => {}
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_during_a_min_hold_lets_nobody_in() {
    const MIN_HOLD: Duration = Duration::from_millis(300);
    let site = Site::new().await;
    let grants = Mutex::<Vec<(Fence, Instant)>>::default();
    let began = Instant::now();
    let hold = async |locks: &Locks| {
        for _ in 0..2 {
            let guard = take(locks.mutex("x").min_hold(MIN_HOLD)).await;
            grants.lock().push((guard.fence(), Instant::now()));
            guard.unlock().await.unwrap();
        }
    };
    join_all(clients(&site).await.iter().map(hold)).await;
    let grants = grants.into_inner();
    assert!(grants.is_sorted());
    for (earlier, (_, granted)) in (0..).zip(grants) {
        assert!(granted >= began + earlier * MIN_HOLD, "grant {earlier} came too soon");
    }
}
