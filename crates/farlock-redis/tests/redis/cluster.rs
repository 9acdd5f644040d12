use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

use farlock_core::{ErrorKind, Guard, Handle, Lock, Locks};
use farlock_testkit::Port;
use farlock_testkit::redis::{Cluster, Engine, RedisServer};
use futures_util::future::{join_all, try_join_all};

use crate::{
    admit, assert_refused, assert_stays_held, assert_succeeds, connect, connect_short, expel,
    shut_out_default_user,
};

fn names() -> Vec<String> {
    (0..48).map(|number| format!("name-{number}")).collect()
}

async fn hold_all(locks: &Locks) -> Vec<Guard> {
    try_join_all(names().iter().map(|name| locks.mutex(name).lock())).await.unwrap()
}

fn keys(primary: &RedisServer) -> Vec<String> {
    primary.query(&["KEYS", "farlock:*"])
}

/// For each of [`names`], whether this primary has a lock of that name.
fn held_on(primary: &RedisServer) -> Vec<bool> {
    let keys = keys(primary);
    let has = |name: &String| keys.iter().any(|key| primary.query(&["HEXISTS", key, name]));
    names().iter().map(has).collect()
}

#[tokio::test]
async fn locks_spread_over_all_shards_and_a_plain_url_reaches_them() {
    let cluster = Cluster::start(Engine::System);
    let locks = connect(&format!("{}?restart_grace=0", cluster.url())).await.unwrap();
    let all = Handle::all(names().iter().map(|name| locks.mutex(name))).await.unwrap();
    assert!(cluster.servers[..3].iter().all(|shard| held_on(shard).contains(&true)));
    for node in [0, 4] {
        let plain = connect(&format!("{}?restart_grace=0", cluster.servers[node].url())).await;
        let plain = plain.unwrap();
        let tries = try_join_all(names().iter().map(|name| plain.mutex(name).try_lock())).await;
        assert!(tries.unwrap().iter().all(Option::is_none));
    }
    all.unlock().await.unwrap();

    let findings = locks.inspect().await.unwrap();
    assert_eq!(findings.iter().filter(|finding| finding.found == "1 of 1 connected").count(), 3);
    assert_refused(&format!("{}/1", cluster.url()), ErrorKind::Misconfigured, "SELECT").await;
    let as_redlock = cluster.url().replace("redis+cluster", "redlock");
    assert_refused(&as_redlock, ErrorKind::Misconfigured, "independent").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn resharding_under_load_loses_no_hold_and_gives_no_overlap() {
    let cluster = Cluster::without_replicas(Engine::System);
    let held = hold_all(&connect_short(&cluster.url()).await).await;
    // With a grace, these would be granted next to nothing while the slots move.
    let url = format!("{}?lease=3s&restart_grace=0", cluster.url());
    let clients = [connect(&url).await.unwrap(), connect(&url).await.unwrap()];
    let slots: Vec<_> =
        cluster.servers.iter().flat_map(keys).map(|key| cluster.slot(&key)).collect();
    let resharding = tokio::task::spawn_blocking(move || {
        for &slot in slots.iter().cycle().take(2 * slots.len()) {
            let next = (cluster.primary(slot).unwrap() + 1) % 3;
            cluster.move_slot(slot, next, || std::thread::sleep(Duration::from_millis(50)));
        }
        cluster
    });
    let states: [(AtomicBool, AtomicI64); 12] = Default::default();
    let task = async |(locks, number): (&Locks, usize)| {
        let (taken, last_fence) = &states[number];
        while !resharding.is_finished() {
            let guard = locks.mutex(number.to_string()).await.unwrap();
            assert!(!taken.swap(true, SeqCst), "two holders at once");
            assert!(last_fence.swap(guard.fence().into(), SeqCst) < guard.fence().into());
            tokio::time::sleep(Duration::from_millis(5)).await;
            taken.store(false, SeqCst);
            guard.unlock().await.unwrap();
        }
    };
    let tasks =
        clients.iter().flat_map(|locks| (0..states.len()).map(move |number| (locks, number)));
    join_all(tasks.map(task)).await;
    let _cluster = resharding.await.unwrap();
    assert!(states.iter().all(|(_, fence)| fence.load(SeqCst) > 0));
    assert_stays_held(&held[0]).await;
    try_join_all(held.into_iter().map(Guard::unlock)).await.unwrap();
}

/// The index of the primary and the hash that have a lock.
fn home(cluster: &Cluster, name: &str) -> (usize, String) {
    let find = |(index, primary): (usize, &RedisServer)| {
        let key = keys(primary).into_iter().find(|key| primary.query(&["HEXISTS", key, name]));
        Some((index, key?))
    };
    cluster.servers.iter().enumerate().find_map(find).unwrap()
}

#[tokio::test]
async fn slot_that_arrives_without_its_holder_gives_no_overlap() {
    let cluster = Cluster::without_replicas(Engine::System);
    let (a, b) = (connect_short(&cluster.url()).await, connect_short(&cluster.url()).await);
    let first = crate::lock_at_last(&a, "x").await;
    let (from, key) = home(&cluster, "x");
    // As a stale source, or a target whose clock is ahead, would have it.
    cluster.servers[from].query::<()>(&["HDEL", &key, "x"]);
    cluster.move_slot(cluster.slot(&key), (from + 1) % 3, || ());
    assert_succeeds(&first, &b, "x").await;
}

#[tokio::test]
async fn slot_that_left_and_came_back_unseen_is_greeted_again() {
    let cluster = Cluster::without_replicas(Engine::System);
    let url = format!("{}?lease=600s&restart_grace=0", cluster.url());
    let idle = connect(&url).await.unwrap();
    let guard = idle.mutex("x").await.unwrap();
    let (from, key) = home(&cluster, "x");
    let (slot, source) = (cluster.slot(&key), &cluster.servers[from]);
    let is_greeted = || {
        let mut read = redis::cmd("HGET");
        read.arg(&key).arg(b"\xffserver");
        let server: String = read.query(&mut source.connection().unwrap()).unwrap();
        server.starts_with(&source.info("run_id").unwrap())
    };
    cluster.move_slot(slot, (from + 1) % 3, || ());
    connect(&url).await.unwrap();
    tokio::time::sleep(Duration::from_millis(100)).await;
    cluster.move_slot(slot, from, || ());
    guard.unlock().await.unwrap();
    assert!(is_greeted());
}

#[tokio::test]
async fn cluster_of_one_shard_is_warned_of() {
    let bus = Port::reserve();
    let node = RedisServer::with(&["--cluster-enabled", "yes", "--cluster-port", &bus.to_string()]);
    node.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    farlock_testkit::wait_until("the cluster is up", || {
        node.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
    });
    let locks = connect(&format!("{}?restart_grace=0", node.url())).await.unwrap();
    let findings = locks.inspect().await.unwrap();
    let primaries = findings.iter().find(|finding| finding.topic == "primaries").unwrap();
    assert!(primaries.found == "1" && primaries.fix.is_some(), "{primaries:?}");
}

#[tokio::test]
async fn silent_shard_costs_only_its_own_locks() {
    let cluster = Cluster::without_replicas(Engine::System);
    let locks = connect_short(&cluster.url()).await;
    let guards = hold_all(&locks).await;
    let lost = held_on(&cluster.servers[0]);
    cluster.servers[0].freeze();
    let spared = lost.iter().position(|lost| !lost).unwrap();
    assert_stays_held(&guards[spared]).await;
    assert_eq!(guards.iter().map(|guard| !guard.is_held()).collect::<Vec<_>>(), lost);

    let newcomer = connect_short(&cluster.url()).await;
    let tries = join_all(names().iter().map(|name| newcomer.mutex(name).try_lock())).await;
    for (tried, lost) in tries.into_iter().zip(lost) {
        let expected = if lost { Err(ErrorKind::Unavailable) } else { Ok(true) };
        assert_eq!(tried.map(|guard| guard.is_none()).map_err(|error| error.kind()), expected);
    }
}

#[tokio::test]
async fn losing_a_replica_loses_no_hold() {
    let mut cluster = Cluster::start(Engine::System);
    let guards = hold_all(&connect_short(&cluster.url()).await).await;
    cluster.servers[3].kill();
    cluster.servers[4].freeze();
    assert_stays_held(&guards[0]).await;
    try_join_all(guards.into_iter().map(Guard::unlock)).await.unwrap();
}

async fn partition_gives_no_overlap(engine: Engine) {
    let cluster = Cluster::partitionable(engine);
    let old = &cluster.servers[0];
    // It goes on taking writes, as it would for the default 15 s.
    old.query::<()>(&["CONFIG", "SET", "cluster-node-timeout", "600000"]);
    admit("a", &cluster.servers);
    let a = connect_short(&cluster.url().replace("://", "://a:a@")).await;
    let b = connect_short(&cluster.url()).await;
    let guards = hold_all(&a).await;
    let there = held_on(old).iter().position(|&there| there).unwrap();
    expel("a", &cluster.servers[1..]);
    cluster.cut_off_bus(0);
    shut_out_default_user(old);
    assert_succeeds(&guards[there], &b, &names()[there]).await;
    assert_eq!(cluster.primary(0), Some(3));
    assert!(old.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
    assert_eq!(old.info("role").unwrap(), "master");
    let again = a.mutex(&names()[there]).try_lock().await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn old_primary_partitioned_with_its_holder_gives_no_overlap() {
    partition_gives_no_overlap(Engine::System).await;
}

mod conda_redis_8 {
    #[tokio::test]
    async fn old_primary_partitioned_with_its_holder_gives_no_overlap() {
        super::partition_gives_no_overlap(super::Engine::Redis8).await;
    }
}
