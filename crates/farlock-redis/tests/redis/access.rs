//! Servers that limit what farlock may do: by rights, by memory, or by eviction.

use farlock_core::{ErrorKind, Finding, Lock, Locks};
use farlock_testkit::redis::{Cluster, Engine, RedisServer, Sentinel};

use crate::{assert_refused, assert_stays_held, connect, connect_short, until_awaited};

const MANUAL: &str = include_str!("../../../../docs/backends/redis.md");

/// Runs the manual's own `ACL SETUSER` lines that end in these remarks.
fn grant<'a>(remarks: &[&str], servers: impl IntoIterator<Item = &'a RedisServer>) {
    for server in servers {
        for remark in remarks {
            let line = MANUAL.lines().find_map(|line| line.strip_suffix(&format!("# {remark}")));
            server.query::<()>(&line.unwrap().split_whitespace().collect::<Vec<_>>());
        }
    }
}

async fn use_everything(url: &str) -> Vec<Finding> {
    let url = url.replace("://", "://locks:PASSWORD@");
    let (a, b) = (connect(&url).await.unwrap(), connect(&url).await.unwrap());
    let guard = a.mutex("x").await.unwrap();
    let waiting = tokio::spawn(b.mutex("x").lock());
    until_awaited(&a, "x").await;
    guard.unlock().await.unwrap();
    let guard = waiting.await.unwrap().unwrap();
    assert_eq!(a.list("").await.unwrap().len(), 1);
    assert_eq!(a.revoke("x", None).await, Ok(1));
    assert_eq!(guard.lost().await.kind(), ErrorKind::Lost);
    advice(&a).await
}

async fn advice(locks: &Locks) -> Vec<Finding> {
    let mut findings = locks.inspect().await.unwrap();
    assert!(findings.iter().any(|finding| finding.found.starts_with("Redis ")));
    findings.retain(|finding| finding.fix.is_some() && finding.topic != "restart_grace");
    findings
}

#[tokio::test]
async fn documented_rights_are_enough_under_sentinel() {
    let deployment = Sentinel::start(Engine::System);
    grant(&["always", "wake-ups", "replicas", "a database other than 0"], &deployment.servers);
    grant(&["on the Sentinels"], &deployment.sentinels);
    let login = "sentinel_user=locks&sentinel_password=PASSWORD";
    assert_eq!(
        use_everything(&format!("{}/2?restart_grace=0&{login}", deployment.url())).await,
        []
    );
}

#[tokio::test]
async fn documented_rights_are_enough_on_a_cluster() {
    let cluster = Cluster::start(Engine::System);
    grant(&["always", "wake-ups", "replicas", "Cluster"], &cluster.servers);
    assert_eq!(use_everything(&format!("{}?restart_grace=0", cluster.url())).await, []);
}

#[tokio::test]
async fn user_without_channel_rights_polls() {
    let server = RedisServer::start();
    grant(&["always"], [&server]);
    let advice = use_everything(&format!("{}?restart_grace=0", server.url())).await;
    let [Finding { found, fix: Some(fix), .. }] = &advice[..] else { panic!("{advice:?}") };
    assert_eq!(found, "lacks PUBLISH, SUBSCRIBE");
    assert!(fix.contains("poll") && fix.contains("&farlock:* +publish +subscribe"), "{fix}");
    let statistics: String = server.query(&["INFO", "commandstats"]);
    let subscribe = statistics.lines().find(|line| line.starts_with("cmdstat_subscribe")).unwrap();
    assert!(subscribe.contains("rejected_calls=2,"), "asked again and again: {subscribe}");
}

#[tokio::test]
async fn missing_right_is_misconfigured() {
    let server = RedisServer::start();
    for right in ["-evalsha", "-info", "-time", "-hset", "resetkeys"] {
        grant(&["always"], [&server]);
        server.query::<()>(&["ACL", "SETUSER", "locks", right]);
        let url = format!("redis://locks:PASSWORD@{}", server.address());
        assert_refused(&url, ErrorKind::Misconfigured, "").await;
    }
}

#[tokio::test]
async fn full_memory_refuses_new_claims_but_renews_and_releases() {
    let server = RedisServer::start();
    let locks = connect_short(&server.url()).await;
    let guard = locks.mutex("held").await.unwrap();
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let error = locks.mutex("new").try_lock().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.cause().contains("memory is full"), "{error}");
    assert_stays_held(&guard).await;
    assert_eq!(advice(&locks).await[0].topic, "memory");
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn policy_that_can_evict_locks_is_refused_unless_accepted() {
    let server = RedisServer::with(&["--maxmemory-policy", "allkeys-lru"]);
    let url = format!("{}?restart_grace=0", server.url());
    assert_eq!(advice(&connect(&url).await.unwrap()).await, []);
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "100mb"]);
    for cause in ["allkeys-lru", "noeviction", "allow_eviction=true"] {
        assert_refused(&url, ErrorKind::Misconfigured, cause).await;
    }
    let accepting = connect(&format!("{url}&allow_eviction=true")).await.unwrap();
    assert_eq!(advice(&accepting).await[0].topic, "maxmemory-policy");
    server.query::<()>(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
    assert_eq!(advice(&connect(&url).await.unwrap()).await, []);
}
