use std::time::{Duration, Instant};

use farlock_core::{ErrorKind, Lock};
use farlock_testkit::Proxy;
use farlock_testkit::redis::RedisServer;

use crate::connect;

const SHORT: &str = "lease=2s&restart_grace=2s&timeout=20s";

/// The holder is cut off throughout, so only the grace keeps its successor out.
async fn successor_waits_out_the_holder(before: fn(&RedisServer), forget: fn(&mut RedisServer)) {
    let mut server = RedisServer::start();
    let proxy = Proxy::to(server.address());
    let a = connect(&format!("redis://{}?{SHORT}", proxy.address())).await.unwrap();
    let b = connect(&format!("{}?{SHORT}", server.url())).await.unwrap();
    before(&server);
    let first = a.mutex("x").await.unwrap();
    proxy.silence();
    forget(&mut server);
    let second = b.mutex("x").await.unwrap();
    assert!(!first.is_held(), "two holders at once");
    assert!(second.fence() > first.fence());
}

#[tokio::test]
async fn restart_with_no_data_gives_no_overlap() {
    successor_waits_out_the_holder(|_| (), RedisServer::restart).await;
}

#[tokio::test]
async fn restart_from_a_stale_snapshot_gives_no_overlap() {
    successor_waits_out_the_holder(|server| server.query(&["SAVE"]), RedisServer::restart).await;
}

/// The snapshot has the waiter but not the holder's renewals, so the holder seems to expire early.
#[tokio::test]
async fn waiter_in_a_stale_snapshot_waits_out_the_holder() {
    let mut server = RedisServer::start();
    let proxy = Proxy::to(server.address());
    let options = "restart_grace=6s&timeout=20s";
    let a = connect(&format!("redis://{}?{options}&lease=3s", proxy.address())).await.unwrap();
    let b = connect(&format!("{}?{options}&lease=6s", server.url())).await.unwrap();
    let first = a.mutex("x").await.unwrap();
    let waiting = tokio::spawn(b.mutex("x").lock());
    crate::until_awaited(&b, "x").await;
    server.query::<()>(&["SAVE"]);
    tokio::time::sleep(Duration::from_secs(3)).await;
    proxy.silence();
    server.restart();
    let second = waiting.await.unwrap().unwrap();
    assert!(!first.is_held(), "two holders at once");
    assert!(second.fence() > first.fence());
}

#[tokio::test]
async fn flush_under_a_connected_client_gives_no_overlap() {
    successor_waits_out_the_holder(|_| (), |server| server.query(&["FLUSHALL"])).await;
}

#[tokio::test]
async fn connect_waits_out_the_grace_of_a_new_server_only() {
    let began = Instant::now();
    let server = RedisServer::start();
    let locks = connect(&format!("{}?{SHORT}", server.url())).await.unwrap();
    assert!(began.elapsed() >= Duration::from_secs(2));
    assert!(locks.mutex("x").try_lock().await.unwrap().is_some());

    tokio::time::sleep(Duration::from_secs(2)).await;
    let mut options = locks.options().clone();
    options.namespace = "new".to_owned();
    let backend = farlock_redis::Redis::from_url(server.url().parse().unwrap()).unwrap();
    let newcomer = farlock_core::Locks::connect_lazy(backend, options).unwrap();
    assert_eq!(newcomer.ping().await, Ok(Duration::ZERO));
}

#[tokio::test]
async fn grace_is_reported_as_unavailable() {
    let mut server = RedisServer::start();
    let url = format!("{}?lease=4s&restart_grace=4s&timeout=1s", server.url());
    let locks = connect(&url).await.unwrap();
    server.restart();
    let error = locks.mutex("x").try_lock().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.cause().contains("restart_grace"), "{error}");
}

#[tokio::test]
async fn hold_survives_a_restart_that_keeps_the_data() {
    let mut server = RedisServer::with(&["--appendonly", "yes", "--appendfsync", "always"]);
    let locks = connect(&format!("{}?lease=3s&restart_grace=3s", server.url())).await.unwrap();
    let guard = locks.mutex("x").await.unwrap();
    server.restart();
    tokio::time::sleep(Duration::from_secs(4)).await;
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn flushed_scripts_are_loaded_again() {
    let server = RedisServer::start();
    let locks = connect(&format!("{}?restart_grace=0", server.url())).await.unwrap();
    let guard = locks.mutex("x").await.unwrap();
    server.query::<()>(&["SCRIPT", "FLUSH"]);
    guard.unlock().await.unwrap();
    assert_eq!(locks.list("").await, Ok(Vec::new()));
}

#[tokio::test]
async fn timed_wait_that_ends_in_the_grace_is_unavailable_and_not_busy() {
    let mut server = RedisServer::with(&["--appendonly", "yes", "--appendfsync", "always"]);
    let url = format!("{}?lease=6s&restart_grace=6s", server.url());
    let (a, b) = (connect(&url).await.unwrap(), connect(&url).await.unwrap());
    let guard = a.mutex("x").await.unwrap();
    let waiting = tokio::spawn(b.mutex("x").try_lock_for(Duration::from_secs(3)));
    crate::until_awaited(&b, "x").await;
    server.restart();
    guard.unlock().await.unwrap();
    let error = waiting.await.unwrap().unwrap_err();
    assert!(error.kind() == ErrorKind::Unavailable && error.cause().contains("restart_grace"));
}
