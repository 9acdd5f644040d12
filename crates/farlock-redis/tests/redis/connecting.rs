use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use farlock_core::backend::{Credentials, Login};
use farlock_core::{ErrorKind, Lock, Locks, Options};
use farlock_redis::Redis;
use farlock_testkit::redis::RedisServer;
use farlock_testkit::{Port, Proxy, wait_until};
use tokio::time::{sleep, timeout};

use crate::{assert_refused, connect};

#[tokio::test]
async fn bad_urls_and_logins_name_their_cause_and_no_password() {
    use ErrorKind::{Misconfigured, Unavailable};
    let server = RedisServer::with(&["--requirepass", "right"]);
    let (at, nobody) = (server.address(), Port::reserve());
    for (url, kind, cause) in [
        (format!("redis://:hunter2@{at}"), Misconfigured, "password was refused"),
        (format!("redis://user:hunter2@{at}"), Misconfigured, "password was refused"),
        (format!("redis://{at}"), Misconfigured, "needs a password"),
        (format!("redis://:right@{at}/99"), Misconfigured, "DB index"),
        (format!("redis://:hunter2@{at}/x"), Misconfigured, "database"),
        (format!("redis://:hunter2/x@{at}"), Misconfigured, "percent-encoded"),
        (format!("redis://:x?hunter2@{at}"), Misconfigured, "%3F"),
        (format!("redis://:x#hunter2@{at}"), Misconfigured, "%23"),
        (format!("redis://:hunter2@{at}?leese=1s"), Misconfigured, "\"leese\""),
        (format!("redis://:hunter2@{at}?lease=30s"), Misconfigured, "set restart_grace to 30s"),
        (format!("redis://:hunter2@{}", nobody.address()), Unavailable, "refused"),
        (format!("redis://hunter2@{at}"), Misconfigured, "no ':'"),
        (format!("redis://:hunter2@{at},{at}"), Misconfigured, "redis+cluster://"),
        ("redis://:hunter2".to_owned(), Misconfigured, "host or port"),
        (format!("redis://:hunter2@{at}?tls_ca=x"), Misconfigured, "need rediss://"),
        (format!("redis://:hunter2@{at}?allow_eviction=yes"), Misconfigured, "`true`"),
        (format!("redis+cluster://:right@{at}"), Misconfigured, "not a cluster node"),
        (format!("redis+sentinel://:hunter2@{at}"), Misconfigured, "name is missing"),
        (format!("redis+sentinel://{at}/x?sentinel_password=hunter2"), Misconfigured, "refused"),
        (
            format!("redis+sentinel://{at}/x?sentinel_password=right"),
            Misconfigured,
            "not a Sentinel",
        ),
        (format!("redlock://:hunter2@{at}"), Misconfigured, "at least 3"),
        (format!("redlock://:hunter2@{at},:hunter2@{at}"), Misconfigured, "one login"),
        (format!("redlock://redis://:hunter2@{at}"), Misconfigured, "second URL"),
    ] {
        assert_refused(&url, kind, cause).await;
    }
}

#[tokio::test]
async fn credentials_are_fetched_for_each_new_connection() {
    let server = RedisServer::start();
    server.query::<()>(&["ACL", "SETUSER", "app", "on", ">old", "~*", "&*", "+@all"]);
    let rotated = Arc::new(AtomicBool::new(false));
    let credentials = Credentials::new({
        let rotated = rotated.clone();
        move || {
            let password = if rotated.load(SeqCst) { "new" } else { "old" }.to_owned();
            async move { Ok::<_, String>(Login { user: Some("app".to_owned()), password }) }
        }
    });
    let redis = Redis::from_client(&redis::Client::open(server.url()).unwrap());
    let mut options = Options::default();
    options.restart_grace = Duration::ZERO;
    let locks = Locks::connect(redis.with_credentials(credentials), options).await.unwrap();
    let guard = locks.mutex("x").await.unwrap();
    server.query::<()>(&["ACL", "SETUSER", "app", "resetpass", ">new"]);
    rotated.store(true, SeqCst);
    assert!(server.query::<usize>(&["CLIENT", "KILL", "USER", "app"]) > 0);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn holds_and_waits_outlast_reset_and_silent_connections() {
    let proxy = Proxy::to(RedisServer::shared().address());
    let url = format!("redis://{}?namespace=cuts&restart_grace=0&lease=2s", proxy.address());
    let (a, b) = (connect(&url).await.unwrap(), connect(&url).await.unwrap());
    let guard = a.mutex("x").await.unwrap();
    let waiting = tokio::spawn(b.mutex("x").lock());
    for cut in [Proxy::reset, Proxy::silence_open_connections] {
        cut(&proxy);
        sleep(Duration::from_secs(3)).await;
        assert!(guard.is_held() && !waiting.is_finished());
    }
    guard.unlock().await.unwrap();
    waiting.await.unwrap().unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn release_pushes_the_grant_to_the_next_client_alone() {
    use farlock_core::backend::{Action, Backend, Context, Op};
    use futures_util::StreamExt;

    let url = RedisServer::shared().url();
    let holder = connect(&format!("{url}?namespace=push&restart_grace=0")).await.unwrap();
    let guard = holder.mutex("x").await.unwrap();
    let mut pubsub = redis::Client::open(&*url).unwrap().get_async_pubsub().await.unwrap();
    let mut channels = Vec::new();
    for _ in 0..2 {
        let claimant = farlock_core::Claimant { id: uuid::Uuid::new_v4(), ..Default::default() };
        channels.push([b"farlock:wake:", &claimant.id.as_bytes()[..]].concat());
        pubsub.subscribe(channels.last()).await.unwrap();
        let keeper = tokio::runtime::Handle::current();
        let context = Context::detached(claimant, holder.options().clone(), keeper);
        let backend = Redis::from_url(url.parse().unwrap()).unwrap();
        let action = Action::Claim { mode: farlock_core::Mode::Exclusive, wait: true };
        let claim = Op { name: "x".into(), serial: 1, action };
        backend.connect(&context).await.unwrap().apply(&[claim]).await.unwrap();
    }
    guard.unlock().await.unwrap();
    let mut messages = pubsub.on_message();
    let first = timeout(Duration::from_secs(5), messages.next()).await.unwrap().unwrap();
    assert_eq!(first.get_channel::<Vec<u8>>().unwrap(), channels[0]);
    assert!(timeout(Duration::from_millis(200), messages.next()).await.is_err());
}

#[tokio::test]
async fn every_route_to_a_database_leads_to_the_same_locks() {
    let folder = farlock_testkit::Scratch::new();
    let path = folder.path().join("socket").display().to_string();
    let server = RedisServer::with(&["--requirepass", "p@ss/,:word", "--unixsocket", &path]);
    let url = |db| format!("redis://:p@ss%2F%2C:word@{}/{db}?restart_grace=0", server.address());
    let (by_url, elsewhere) = (connect(&url(3)).await.unwrap(), connect(&url(4)).await.unwrap());
    let client = redis::Client::open(format!("unix://{path}?db=3&pass=p@ss/,:word")).unwrap();
    let by_socket = Locks::connect(Redis::from_client(&client), by_url.options().clone());
    let _guard = by_socket.await.unwrap().mutex("x").await.unwrap();
    assert!(by_url.mutex("x").try_lock().await.unwrap().is_none());
    assert!(elsewhere.mutex("x").try_lock().await.unwrap().is_some());
}

#[tokio::test]
async fn server_that_quotes_an_unknown_command_leaks_no_password() {
    // `WAIT` stands in for `AUTH`, which the test kit itself needs.
    let pair = [RedisServer::with(&["--rename-command", "WAIT", ""]), RedisServer::start()];
    pair[1].follow(pair[0].address());
    // The primary counts a replica as connected a moment before it is online, and so waited for.
    let is_online = || pair[0].info("slave0").is_some_and(|replica| replica.contains("online"));
    wait_until("the replica is online", is_online);
    let locks = connect(&format!("{}?restart_grace=0", pair[0].url())).await.unwrap();
    let error = locks.mutex("x").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Misconfigured);
    assert!(error.cause().ends_with("unknown command 'WAIT'"), "{error}");
}

/// A proxy that puts `new` for `old`, which is as long, in the server's replies.
fn rewording(server: &RedisServer, old: &'static str, new: &'static str) -> Proxy {
    let proxy = Proxy::to(server.address());
    proxy.rewrite_replies(move |reply| {
        if let Some(at) = reply.windows(old.len()).position(|words| words == old.as_bytes()) {
            reply[at..at + old.len()].copy_from_slice(new.as_bytes());
        }
    });
    proxy
}

#[tokio::test]
async fn proxy_that_echoes_the_password_leaks_none() {
    let server = RedisServer::with(&["--requirepass", "right"]);
    for (echo, kind, cause) in [
        ("ERR bad: hunter2 ", ErrorKind::Unavailable, "login"),
        ("NOPERM hunter2 is", ErrorKind::Misconfigured, "refused"),
    ] {
        let proxy = rewording(&server, "WRONGPASS invalid", echo);
        assert_refused(&format!("redis://:hunter2@{}", proxy.address()), kind, cause).await;
    }
    let open = format!("redis://:hunter2@{}", RedisServer::shared().address());
    assert_refused(&open, ErrorKind::Misconfigured, "it has none").await;
}

#[tokio::test]
async fn server_before_redis_7_is_refused_by_name() {
    let server = RedisServer::shared();
    let version = format!("redis_version:{}", server.info("redis_version").unwrap());
    let proxy = rewording(server, &version.leak()[..16], "redis_version:6.");
    let url = format!("redis://{}", proxy.address());
    assert_refused(&url, ErrorKind::Unsupported, "is version 6.").await;
}

#[test]
fn wake_ups_move_to_the_keeper_when_the_runtime_that_connected_is_gone() {
    let server = RedisServer::start();
    let url = format!("{}?restart_grace=0", server.url());
    let subscribers = || {
        let clients: String = server.query(&["CLIENT", "LIST", "TYPE", "pubsub"]);
        Vec::from_iter(clients.lines().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())))
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let locks = runtime.block_on(connect(&url)).unwrap();
    wait_until("the client listens", || subscribers().len() == 1);
    let first = subscribers();
    drop(runtime);
    wait_until("the keeper listens instead", || {
        let now = subscribers();
        now.len() == 1 && now != first
    });
    drop(locks);
    wait_until("nobody listens", || subscribers().is_empty());
}
