//! Disconnects, lost replies, expiry and restarts.

use std::time::Duration;

use farlock_core::{ErrorKind, Lock};
use farlock_testkit::zookeeper::ZooKeeperServer;
use farlock_testkit::{Flow, Port, Proxy};
use futures_util::future::join_all;
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::site::*;

#[tokio::test(flavor = "multi_thread")]
async fn outages_of_a_third_of_a_lease_keep_holds_and_places() {
    let site = Site::new().await;
    let (b, (a, proxy)) = (site.client().await, site.proxied("9s").await);
    let (held, blocker) = (take(a.mutex("held")).await, take(b.mutex("awaited")).await);
    let first = site.line_up("awaited", a.mutex("awaited")).await;
    let second = site.line_up("awaited", b.fair_mutex("awaited")).await;
    let line = site.nodes("awaited").await;
    for flow in [Flow::Lost, Flow::Held] {
        proxy.set(flow, flow);
        proxy.reset();
        sleep(Duration::from_millis(2900)).await;
        proxy.silence_open_connections();
        proxy.heal();
        sleep(Duration::from_secs(4)).await;
        assert!(held.is_held(), "after {flow:?}");
    }
    assert_eq!(site.nodes("awaited").await, line);
    blocker.unlock().await.unwrap();
    let _first = granted(first).await;
    assert!(!second.is_finished());
    held.unlock().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_reply_leaves_one_node_for_a_claim_and_none_after_a_release() {
    let site = Site::new().await;
    let (b, (a, proxy)) = (site.client().await, site.proxied("60s").await);
    let lose_replies = || {
        proxy.reset();
        proxy.heal();
    };
    // Without a parent, then with one.
    for _ in 0..2 {
        a.ping().await.unwrap();
        proxy.set(Flow::Open, Flow::Held);
        let claiming = site.line_up("x", a.rwlock("x").write()).await;
        let nodes = site.nodes("x").await;
        lose_replies();
        let mut guard = granted(claiming).await;
        assert_eq!(site.nodes("x").await, nodes);
        assert_eq!(b.show("x").await.unwrap().claims[0].fence, guard.fence());

        proxy.set(Flow::Open, Flow::Held);
        let (downgraded, ()) = tokio::join!(guard.downgrade(), async {
            eventually("the swap", async || site.nodes("x").await != nodes).await;
            lose_replies();
        });
        downgraded.unwrap();
        assert_eq!(site.nodes("x").await.len(), 1);
        assert!(!is_busy(b.rwlock("x").read()).await);

        proxy.set(Flow::Open, Flow::Held);
        let unlocking = tokio::spawn(guard.unlock());
        site.until_there_are(0, "x").await;
        lose_replies();
        soon(unlocking).await.unwrap().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_claim_that_is_cancelled_while_its_reply_is_lost_leaves_no_node() {
    let site = Site::new().await;
    let (a, proxy) = site.proxied("60s").await;
    proxy.set(Flow::Open, Flow::Held);
    site.line_up("x", a.mutex("x")).await.abort();
    proxy.reset();
    proxy.heal();
    site.until_there_are(0, "x").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_session_loses_its_guards_first_and_another_carries_on() {
    let site = Site::new().await;
    let (b, (a, proxy)) = (site.client().await, site.proxied("3s").await);
    let (held, blocker) = (take(a.mutex("held")).await, take(b.mutex("awaited")).await);
    let waiting = site.line_up("awaited", a.mutex("awaited")).await;
    proxy.silence();
    let successor = take(b.mutex("held")).await;
    assert!(!held.is_held(), "two holders at once");
    site.until_there_are(1, "awaited").await;
    proxy.reset();
    proxy.heal();

    site.until_there_are(2, "awaited").await;
    blocker.unlock().await.unwrap();
    granted(waiting).await.unlock().await.unwrap();
    assert_eq!(held.unlock().await.unwrap_err().kind(), ErrorKind::Lost);
    assert!(is_busy(a.mutex("held")).await);
    successor.unlock().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_negotiated_time_out_is_the_lease() {
    let site = Site::new().await;
    for (asked, given) in [("7s", 7), ("1h", 120), ("100ms", 1)] {
        assert_eq!(site.leased(asked).await.lease(), Duration::from_secs(given));
    }
    let locks = site.leased("1h").await;
    let guard = take(locks.mutex("x")).await;
    assert!(guard.deadline() < std::time::Instant::now() + locks.lease() * 7 / 10);
    let findings = locks.inspect().await.unwrap();
    assert!(findings.iter().any(|found| found.topic == "lease" && found.fix.is_some()));
}

#[tokio::test(flavor = "multi_thread")]
async fn holds_outlast_a_restart_and_fences_outlast_the_data() {
    let mut server = ZooKeeperServer::start();
    let site = Site::on(&server.url()).await;
    let (a, b) = (site.client().await, site.client().await);
    let held = take(a.mutex("x")).await;
    let mut waiters = Vec::new();
    for locks in [&b, &b, &site.client().await, &site.client().await] {
        waiters.push(site.line_up("x", locks.fair_mutex("x")).await);
    }
    let watches = |server: &ZooKeeperServer| server.ask("mntr").contains("zk_watch_count\t3\n");
    eventually("each waiting client has one watch", async || watches(&server)).await;

    block_in_place(|| server.restart());
    eventually("the watches are back", async || watches(&server)).await;
    held.unlock().await.unwrap();
    let mut last = None;
    for waiter in waiters {
        last = Some(granted(waiter).await.fence());
    }

    block_in_place(|| server.wipe());
    block_in_place(|| server.restart());
    assert!(Some(take(a.mutex("x")).await.fence()) > last);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shutdown_ends_the_session() {
    let site = Site::new().await;
    let (a, proxy) = site.proxied("60s").await;
    take(a.mutex("x")).await.unlock().await.unwrap();
    a.shutdown().await.unwrap();
    assert_eq!(site.nodes("").await, [""; 0]);
    eventually("the connection is closed", async || proxy.connections() == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_host_is_passed_over_or_named() {
    let (site, dead) = (Site::new().await, Port::reserve());
    let locks = connect(&site.url(&format!("{},{}", dead.address(), site.hosts), "60s")).await;
    assert!(locks.unwrap().mutex("x").try_lock().await.unwrap().is_some());
    let alone = connect(&format!("zookeeper://{}", dead.address())).await;
    assert_fails(alone, ErrorKind::Unavailable, &dead.address().to_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn reconnects_go_round_the_hosts() {
    let site = Site::new().await;
    let proxies = [(); 3].map(|()| Proxy::to(site.hosts.parse().unwrap()));
    let hosts = proxies.each_ref().map(|proxy| proxy.address().to_string()).join(",");
    let locks = connect(&site.url(&hosts, "60s")).await.unwrap();
    let mut host = proxies.iter().position(|proxy| proxy.connections() > 0).unwrap();
    for _ in 0..9 {
        proxies[host].reset();
        host = (host + 1) % 3;
        let serves = async || proxies[host].connections() > 0 && locks.ping().await.is_ok();
        eventually("the next host serves", serves).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_takes_no_more_paths_than_the_server_can_log_at_its_end() {
    let site = Site::new().await;
    let locks = site.client().await;
    let name = |number: usize| format!("{number:/>512}");
    let mut tries = Vec::new();
    for numbers in [0..200, 200..400, 400..600] {
        tries.extend(join_all(numbers.map(|number| locks.mutex(name(number)).lock())).await);
    }
    let (mut held, refused): (Vec<_>, Vec<_>) = tries.into_iter().partition(Result::is_ok);
    let paths = site.operator.list_children(&site.path("")).await.unwrap();
    assert_eq!(paths.len(), held.len() + 1);
    assert!((500..560).contains(&held.len()), "{} are held", held.len());
    refused.into_iter().for_each(|tried| assert_fails(tried, ErrorKind::Overloaded, "clients"));
    for guard in held.drain(..2) {
        guard.unwrap().unlock().await.unwrap();
    }
    assert!(!is_busy(locks.mutex(name(600))).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listing_outlasts_several_lost_connections() {
    let site = Site::new().await;
    let proxy = Proxy::to(site.hosts.parse().unwrap());
    let _held = take(site.client().await.mutex("needle")).await;
    let (named, mut is_named) = tokio::sync::mpsc::unbounded_channel();
    // The reply that names the locks leaves a listing two more round trips to make.
    proxy.rewrite_replies(move |reply| {
        if reply.windows(6).any(|bytes| bytes == b"needle") {
            let _ = named.send(());
        }
    });
    let locks = connect(&site.url(&proxy.address().to_string(), "60s")).await.unwrap();
    proxy.set(Flow::Delayed(Duration::from_millis(50)), Flow::Open);
    let resets = async {
        // The client's first sweep may take some of them.
        for _ in 0..5 {
            is_named.recv().await;
            proxy.reset();
        }
        std::future::pending().await
    };
    let listed = tokio::select! { listed = locks.list("") => listed, never = resets => never };
    assert_eq!(listed.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiter_with_a_watch_seldom_lists_its_queue() {
    let site = Site::new().await;
    let proxy = Proxy::to(site.hosts.parse().unwrap());
    let holder = site.client().await;
    let held = take(holder.mutex("x")).await;
    let (listed, mut is_listed) = tokio::sync::mpsc::unbounded_channel();
    let holders_id = holder.claimant().id.simple().to_string();
    proxy.rewrite_replies(move |reply| {
        if reply.windows(holders_id.len()).any(|bytes| bytes == holders_id.as_bytes()) {
            let _ = listed.send(());
        }
    });
    let locks = connect(&site.url(&proxy.address().to_string(), "60s")).await.unwrap();
    let waiting = site.line_up("x", locks.mutex("x")).await;
    is_listed.recv().await;
    // Joining the line takes a few.
    sleep(Duration::from_secs(2)).await;
    while is_listed.try_recv().is_ok() {}
    // Of eight polls one lists, and the client's first sweep may too.
    sleep(Duration::from_secs(4)).await;
    assert!(is_listed.len() <= 2, "{} more listings", is_listed.len());
    drop(held);
    granted(waiting).await.unlock().await.unwrap();
}
