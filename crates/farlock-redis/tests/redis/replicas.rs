use std::time::Duration;

use farlock_core::backend::{Action, Context, Op, Outcome};
use farlock_core::{Claimant, ErrorKind, Lock, Mode, Options};
use farlock_testkit::redis::{Engine, RedisServer, Replicated};
use farlock_testkit::{Flow, Proxy};
use tokio::time::sleep;

use crate::{
    SHORT, admit, assert_stays_held, assert_succeeds, connect, connect_short, lock_at_last,
    until_awaited,
};

fn has(server: &RedisServer, name: &str) -> bool {
    server.query(&["HEXISTS", "farlock:{default}", name])
}

/// A primary, and a replica that follows it through a proxy.
fn linked_pair() -> (RedisServer, Proxy, RedisServer) {
    let (primary, replica) = (RedisServer::start(), RedisServer::start());
    let link = Proxy::to(primary.address());
    replica.follow(link.address());
    primary.until_replicated(1);
    (primary, link, replica)
}

#[tokio::test]
async fn grant_is_on_a_slow_replica_before_it_counts() {
    let (primary, link, replica) = linked_pair();
    let url = format!("{}?restart_grace=0&lease=60s&timeout=60s", primary.url());
    let locks = connect(&url).await.unwrap();
    link.set(Flow::Open, Flow::Delayed(Duration::from_millis(20)));
    for name in ["a", "b", "c"] {
        let _guard = locks.mutex(name).await.unwrap();
        assert!(has(&replica, name));
    }
}

#[tokio::test]
async fn stalled_replication_and_a_killed_primary_give_no_overlap() {
    let (mut primary, link, replica) = linked_pair();
    let front = Proxy::to(primary.address());
    let b = connect_short(&format!("redis://{}", front.address())).await;
    let a = connect_short(&primary.url()).await;
    link.silence();
    let first = a.mutex("x").await.unwrap();
    primary.kill();
    replica.promote();
    assert!(!has(&replica, "x"));
    front.retarget(replica.address());
    assert_succeeds(&first, &b, "x").await;
}

/// The holder's open connections go on working, and the old primary takes its writes.
#[tokio::test]
async fn old_primary_that_lives_on_gives_no_overlap() {
    // Cut off from the new primary, which does not know this user.
    let mut pair = Replicated::start(Engine::System);
    admit("a", [&pair.servers[0]]);
    let a = connect_short(&format!("redis://a:a@{}", pair.front.address())).await;
    let first = a.mutex("x").await.unwrap();
    pair.fail_over();
    assert_succeeds(&first, &connect_short(&pair.url()).await, "x").await;
}

#[tokio::test]
async fn hold_follows_the_address_to_the_new_primary() {
    let mut pair = Replicated::start(Engine::System);
    let guard = connect_short(&pair.url()).await.mutex("x").await.unwrap();
    pair.fail_over();
    assert_stays_held(&guard).await;
    assert!(connect_short(&pair.url()).await.mutex("x").try_lock().await.unwrap().is_none());
    guard.unlock().await.unwrap();
}

/// On the old primary the holder seems dead, so that server wakes the waiter.
#[tokio::test]
async fn old_primarys_wake_up_grants_nothing() {
    let mut pair = Replicated::start(Engine::System);
    let a = connect_short(&pair.url()).await;
    let b =
        connect(&format!("{}?lease=20s&restart_grace=0&timeout=60s", pair.url())).await.unwrap();
    let guard = a.mutex("x").await.unwrap();
    let waiting = tokio::spawn(b.mutex("x").lock());
    until_awaited(&a, "x").await;
    pair.fail_over();
    assert_stays_held(&guard).await;
    let stray = connect_short(&pair.servers[0].url()).await;
    let holders = stray.show("x").await.unwrap();
    assert_eq!(holders.claims[0].claimant, *b.claimant());
    sleep(Duration::from_millis(500)).await;
    assert!(guard.is_held() && !waiting.is_finished(), "two holders at once");
}

#[tokio::test]
async fn losing_the_replica_loses_no_hold() {
    let mut pair = Replicated::start(Engine::System);
    let locks = connect_short(&pair.url()).await;
    let guard = locks.mutex("x").await.unwrap();
    pair.servers[1].freeze();
    assert_stays_held(&guard).await;
    pair.servers[1].kill();
    assert_stays_held(&guard).await;
    locks.mutex("y").await.unwrap().unlock().await.unwrap();
    let findings = locks.inspect().await.unwrap();
    let replicas = findings.iter().find(|finding| finding.topic == "replicas").unwrap();
    assert!(replicas.found == "0 of 1 connected" && replicas.fix.is_some(), "{replicas:?}");
}

#[tokio::test]
async fn unconfirmed_grant_is_undone_and_releases_go_through() {
    let (primary, link, _replica) = linked_pair();
    admit("a", [&primary]);
    let url = format!("redis://a:a@{}?restart_grace=0&lease=60s&timeout=3s", primary.address());
    let locks = connect(&url).await.unwrap();
    // One name keeps to one connection.
    let guard = locks.rwlock("x").read().await.unwrap();
    // With the password changed, only the open connections reach it.
    primary.query::<()>(&["ACL", "SETUSER", "a", "resetpass", ">other"]);
    link.silence();
    let error = locks.rwlock("x").read().try_lock().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.cause().contains("reached 0 of its 1 replicas"), "{error}");
    guard.unlock().await.unwrap();

    let began = std::time::Instant::now();
    while has(&primary, "x") {
        assert!(began.elapsed() < locks.lease() / 4, "the grant was left to expire");
        sleep(Duration::from_millis(10)).await;
    }
}

/// From Redis 7.2, `WAIT` returns at once on a connection that has written nothing new.
async fn answer_that_changes_nothing_is_confirmed_too(engine: Engine) {
    let mut pair = Replicated::start(engine);
    let mut options = Options::default();
    options.restart_grace = Duration::ZERO;
    let context =
        Context::detached(Claimant::default(), options, tokio::runtime::Handle::current());
    let backend = crate::backend(pair.url().parse().unwrap()).unwrap();
    let mut connection = backend.connect(&context).await.unwrap();
    let op = |action| [Op { name: "x".into(), serial: 1, action }];
    let claim = op(Action::Claim { mode: Mode::Exclusive, wait: true });
    let [Outcome::Granted { ticket }] = connection.apply(&claim).await.unwrap()[..] else {
        panic!("no grant");
    };
    pair.fail_over();
    sleep(Duration::from_millis(200)).await;
    match &connection.apply(&op(Action::Check { ticket })).await.unwrap()[..] {
        [Outcome::Failed(error)] if error.kind() == ErrorKind::Unavailable => {}
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn check_on_an_old_primary_is_not_believed() {
    answer_that_changes_nothing_is_confirmed_too(Engine::System).await;
}

mod conda_redis_8 {
    #[tokio::test]
    async fn check_on_an_old_primary_is_not_believed() {
        super::answer_that_changes_nothing_is_confirmed_too(super::Engine::Redis8).await;
    }
}

#[tokio::test]
async fn demoted_server_leads_to_the_new_primary() {
    let pair = Replicated::start(Engine::System);
    let [old, new] = &pair.servers[..] else { unreachable!() };
    let locks = connect_short(&old.url()).await;
    let guard = locks.mutex("x").await.unwrap();
    new.promote();
    old.follow(new.address());
    assert_stays_held(&guard).await;
    let _next = lock_at_last(&locks, "y").await;
    assert!(has(new, "y"));
}

#[tokio::test]
async fn demotion_and_promotion_under_idle_connections_give_no_overlap() {
    let (server, other) = (RedisServer::start(), RedisServer::start());
    let proxy = Proxy::to(server.address());
    // A long lease keeps this client's sweep, which would notice first, out of the way.
    let b = connect(&format!("{}?lease=8s&restart_grace=8s", server.url())).await.unwrap();
    b.mutex("x").await.unwrap().unlock().await.unwrap();
    other.follow(server.address());
    other.promote();
    let a = connect(&format!("redis://{}?{SHORT}", proxy.address())).await.unwrap();
    let first = a.mutex("x").await.unwrap();
    proxy.silence();
    server.follow(other.address());
    server.promote();
    assert!(!has(&server, "x"));
    assert_succeeds(&first, &b, "x").await;
}
