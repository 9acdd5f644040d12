use std::time::Duration;

use farlock::prelude::*;
use farlock::{ErrorKind, Memory};
use tokio::time::{Instant, sleep};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(start_paused = true)]
async fn holds_and_limits_follow_the_paused_clock() {
    let store = Memory::new();
    let (a, b) = (store.test_client().unwrap(), store.test_client().unwrap());
    let began = Instant::now();
    let guard = a.mutex("x").max_hold(HOUR).await.unwrap();
    assert!(b.mutex("x").try_lock_for(HOUR / 2).await.unwrap().is_none());
    assert!(guard.is_held());
    let _next = b.mutex("x").await.unwrap();
    assert_eq!(began.elapsed().as_secs(), HOUR.as_secs());
}

#[tokio::test(start_paused = true)]
async fn a_lock_can_be_lost_on_demand() {
    let store = Memory::new();
    let (a, b) = (store.test_client().unwrap(), store.test_client().unwrap());
    let guard = a.mutex("x").await.unwrap();
    let (other, next) = (a.mutex("y").await.unwrap(), tokio::spawn(b.mutex("x").lock()));
    sleep(Duration::from_secs(1)).await;
    store.lose("x");
    assert!(!guard.is_held() && other.is_held());
    assert_eq!(guard.run(|_| sleep(HOUR)).await.unwrap_err().kind(), ErrorKind::Lost);
    assert!(next.await.unwrap().unwrap().is_held());
}
