use std::time::{Duration, Instant};

use farlock_core::{ErrorKind, Fence, Lock, Locks};
use farlock_testkit::Proxy;
use farlock_testkit::redis::{Engine, Independent, RedisServer};
use futures_util::future::{join_all, try_join_all};
use tokio::time::{sleep, timeout};

use crate::{LEASE, assert_refused, assert_stays_held, assert_succeeds, connect, connect_short};

const KEY: &str = "farlock:{default}:redlock";

fn has(server: &RedisServer, name: &str) -> bool {
    server.query(&["HEXISTS", KEY, name])
}

/// A URL with a proxy before each server.
fn proxied(five: &Independent) -> (String, Vec<Proxy>) {
    let proxies: Vec<_> = five.servers.iter().map(|server| Proxy::to(server.address())).collect();
    let hosts: Vec<_> = proxies.iter().map(|proxy| proxy.address().to_string()).collect();
    (format!("redlock://{}", hosts.join(",")), proxies)
}

async fn cycle(locks: &Locks) -> Fence {
    let guard = locks.mutex("x").await.unwrap();
    let fence = guard.fence();
    guard.unlock().await.unwrap();
    fence
}

#[tokio::test]
async fn two_silent_servers_are_never_waited_for() {
    let five = Independent::start(Engine::System);
    let locks = connect(&format!("{}?restart_grace=0&lease=60s&timeout=60s", five.url())).await;
    let locks = locks.unwrap();
    five.servers[..2].iter().for_each(RedisServer::freeze);
    // Waiting out even one of them in each cycle would take minutes.
    let cycles = async {
        for _ in 0..200 {
            cycle(&locks).await;
        }
    };
    timeout(Duration::from_secs(30), cycles).await.unwrap();
}

#[tokio::test]
async fn three_silent_servers_are_unavailable_and_the_votes_are_undone() {
    let five = Independent::start(Engine::System);
    let locks = connect(&format!("{}?restart_grace=0&lease=60s&timeout=2s", five.url())).await;
    let locks = locks.unwrap();
    five.servers[..3].iter().for_each(RedisServer::freeze);
    let error = locks.mutex("x").try_lock().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
    five.servers[..3].iter().for_each(RedisServer::thaw);
    let undone = async {
        while locks.load().operations > 0 || five.servers[3..].iter().any(|one| has(one, "x")) {
            sleep(Duration::from_millis(20)).await;
        }
        cycle(&locks).await;
    };
    timeout(Duration::from_secs(20), undone).await.unwrap();
}

#[tokio::test]
async fn fences_rise_across_majorities_whose_tickets_differ() {
    let mut five = Independent::start(Engine::System);
    let locks = connect(&format!("{}?restart_grace=0", five.url())).await.unwrap();
    // As if the first server's clock were years ahead.
    let ahead = 2f64.powi(52);
    let meta = [&[1][..], &ahead.to_be_bytes(), &[0; 8]].concat();
    let mut first = five.servers[0].connection().unwrap();
    redis::cmd("HSET").arg(KEY).arg(b"\xffmeta").arg(meta).exec(&mut first).unwrap();
    five.servers[3..].iter_mut().for_each(RedisServer::kill);
    let high = cycle(&locks).await;
    assert!(high > Fence::of_ticket(ahead as u64));
    five.servers[3..].iter_mut().for_each(RedisServer::restart);
    five.servers[..2].iter_mut().for_each(RedisServer::kill);
    assert!(cycle(&locks).await > high);
}

#[tokio::test]
async fn restarted_server_does_not_vote() {
    let mut five = Independent::start(Engine::System);
    let ((url_a, to_a), (url_b, to_b)) = (proxied(&five), proxied(&five));
    let (a, b) = (connect_short(&url_a).await, connect_short(&url_b).await);
    // Each has three servers, and they share the middle one.
    to_a[3..].iter().chain(&to_b[..2]).for_each(Proxy::silence);
    let first = a.mutex("x").await.unwrap();
    to_a[2].silence();
    five.servers[2].restart();
    assert_succeeds(&first, &b, "x").await;
}

#[tokio::test]
async fn hold_survives_a_rolling_restart() {
    let mut five = Independent::start(Engine::System);
    let (a, b) = (connect_short(&five.url()).await, connect_short(&five.url()).await);
    // These two are in their grace, so the hold is won on a bare majority.
    five.servers[3..].iter_mut().for_each(RedisServer::restart);
    a.mutex("reconnect").await.unwrap().unlock().await.unwrap();
    let guard = a.mutex("x").await.unwrap();
    sleep(LEASE * 2 / 3).await;
    for server in &mut five.servers {
        server.restart();
        sleep(LEASE * 2 / 3).await;
    }
    assert_stays_held(&guard).await;
    assert!(b.mutex("x").try_lock().await.unwrap().is_none());
    let fence = guard.fence();
    guard.unlock().await.unwrap();
    assert!(cycle(&b).await > fence);
}

#[tokio::test]
async fn split_votes_end_with_one_winner() {
    let five = Independent::start(Engine::System);
    let mut rivals = Vec::new();
    for near in [0..2, 2..4, 4..5] {
        let (url, proxies) = proxied(&five);
        let locks = connect(&format!("{url}?restart_grace=0")).await.unwrap();
        // Each is first on its own servers, and none has a majority.
        for (_, far) in proxies.iter().enumerate().filter(|(index, _)| !near.contains(index)) {
            let delay = farlock_testkit::Flow::Delayed(Duration::from_millis(5));
            far.set(delay, delay);
        }
        rivals.push((locks, proxies));
    }
    for round in 0..5 {
        let tries = rivals.iter().map(|(locks, _)| locks.mutex(format!("job-{round}")).try_lock());
        assert_eq!(try_join_all(tries).await.unwrap().iter().flatten().count(), 1);
        let waits = join_all(rivals.iter().map(|(locks, _)| cycle(locks)));
        timeout(Duration::from_secs(20), waits).await.expect("a livelock");
    }
}

#[tokio::test]
async fn one_server_listed_twice_is_refused() {
    let servers = [RedisServer::start(), RedisServer::start()];
    let [first, second] = servers.each_ref().map(RedisServer::address);
    let alias = Proxy::to(first);
    for third in [first, alias.address()] {
        let url = format!("redlock://{first},{second},{third}?restart_grace=0");
        assert_refused(&url, ErrorKind::Misconfigured, "vote twice").await;
    }
}

#[tokio::test]
async fn hold_survives_three_servers_restarted_half_a_lease_apart() {
    let mut servers = [(); 3].map(|()| RedisServer::start());
    let [a, b, c] = servers.each_ref().map(RedisServer::address);
    let locks = connect(&format!("redlock://{a},{b},{c}?lease=8s&restart_grace=0")).await.unwrap();
    let guard = locks.mutex("x").await.unwrap();
    for server in &mut servers {
        server.restart();
        sleep(locks.lease() / 2).await;
        assert!(has(server, "x"), "the first renewal did not put it back");
    }
    guard.unlock().await.unwrap();
}

#[tokio::test]
#[ignore = "a measurement; run it alone, with --nocapture"]
async fn cycles_a_second_with_all_servers_and_with_two_frozen() {
    const SPAN: Duration = Duration::from_secs(2);
    let five = Independent::start(Engine::System);
    let locks = connect(&format!("{}?restart_grace=0", five.url())).await.unwrap();
    for frozen in [0, 2] {
        five.servers[..frozen].iter().for_each(RedisServer::freeze);
        let (began, mut cycles, mut last) = (Instant::now(), 0, cycle(&locks).await);
        while began.elapsed() < SPAN {
            let fence = cycle(&locks).await;
            assert!(fence > last);
            (cycles, last) = (cycles + 1, fence);
        }
        let rate = f64::from(cycles) / began.elapsed().as_secs_f64();
        println!("{frozen} of 5 frozen: {rate:.0} cycles a second");
    }
}
