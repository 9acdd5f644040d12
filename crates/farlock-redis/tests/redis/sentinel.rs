use farlock_core::{ErrorKind, Lock};
use farlock_testkit::redis::{Engine, RedisServer, Replicated, Sentinel};

use crate::{
    admit, assert_refused, assert_stays_held, assert_succeeds, connect, connect_short, expel,
    lock_at_last, shut_out_default_user,
};

/// The holder keeps the old primary and one Sentinel that still names it.
async fn partition_gives_no_overlap(engine: Engine) {
    let deployment = Sentinel::start(engine);
    let Sentinel { servers, sentinels } = &deployment;
    admit("a", sentinels.iter().chain([&servers[0]]));
    let url = deployment.url().replace("://", "://a:a@");
    let a = connect_short(&format!("{url}?sentinel_user=a&sentinel_password=a")).await;
    let b = connect_short(&deployment.url()).await;
    let first = a.mutex("x").await.unwrap();
    expel("a", &sentinels[1..]);
    sentinels[0].query::<()>(&[
        "SENTINEL",
        "SET",
        Sentinel::NAME,
        "auth-user",
        "a",
        "auth-pass",
        "a",
    ]);
    shut_out_default_user(&sentinels[0]);
    shut_out_default_user(&servers[0]);
    assert_succeeds(&first, &b, "x").await;
    assert_eq!(deployment.primary(), Some(1));
    assert_eq!(servers[0].info("role").unwrap(), "master");
    assert!(a.mutex("y").try_lock().await.is_err());
}

#[tokio::test]
async fn old_primary_partitioned_with_its_holder_gives_no_overlap() {
    partition_gives_no_overlap(Engine::System).await;
}

mod conda_valkey {
    #[tokio::test]
    async fn old_primary_partitioned_with_its_holder_gives_no_overlap() {
        super::partition_gives_no_overlap(super::Engine::Valkey).await;
    }
}

#[tokio::test]
async fn losing_the_replica_and_a_sentinel_loses_no_hold() {
    let mut deployment = Sentinel::start(Engine::System);
    // The other Sentinels are found through this one.
    let url = format!("redis+sentinel://{}/{}", deployment.sentinels[0].address(), Sentinel::NAME);
    let locks = connect_short(&url).await;
    let guard = locks.mutex("x").await.unwrap();
    deployment.sentinels[0].freeze();
    deployment.servers[1].kill();
    assert_stays_held(&guard).await;
    locks.mutex("y").await.unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn hold_outlasts_a_failover_that_is_short_beside_its_lease() {
    let mut deployment = Sentinel::start(Engine::System);
    let locks = connect(&format!("{}?lease=60s&restart_grace=0", deployment.url())).await.unwrap();
    let guard = locks.mutex("x").await.unwrap();
    deployment.servers[0].kill();
    let _other = lock_at_last(&locks, "y").await;
    guard.unlock().await.unwrap();

    let sentinel = deployment.sentinels[0].address();
    assert_refused(&format!("redis://{sentinel}"), ErrorKind::Misconfigured, "redis+sentinel://")
        .await;
    let misnamed = format!("redis+sentinel://{sentinel}/other");
    assert_refused(&misnamed, ErrorKind::Misconfigured, "nothing of that name").await;
    shut_out_default_user(&deployment.sentinels[0]);
    assert_refused(&misnamed, ErrorKind::Misconfigured, "set sentinel_password").await;
}

#[tokio::test]
async fn sentinel_that_is_cut_off_and_reset_is_no_majority() {
    let mut deployment = Sentinel::start(Engine::System);
    let url = format!("redis+sentinel://{}/{}", deployment.sentinels[0].address(), Sentinel::NAME);
    let locks = connect(&format!("{url}?restart_grace=0&timeout=3s")).await.unwrap();
    locks.mutex("x").await.unwrap().unlock().await.unwrap();
    deployment.sentinels[1..].iter_mut().for_each(RedisServer::kill);
    deployment.servers[1].kill();
    // Their last announcements arrive first.
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    deployment.sentinels[0].query::<()>(&["SENTINEL", "RESET", Sentinel::NAME]);
    let error = locks.mutex("x").try_lock().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
}

#[tokio::test]
async fn hold_follows_the_named_address_to_another_process() {
    let (deployment, mut pair) =
        (Sentinel::start(Engine::System), Replicated::start(Engine::System));
    let (sentinel, port) = (&deployment.sentinels[0], pair.front.address().port().to_string());
    sentinel.query::<()>(&["SENTINEL", "MONITOR", "moving", "127.0.0.1", &port, "2"]);
    let url = format!("redis+sentinel://{}/moving", sentinel.address());
    let guard = connect_short(&url).await.mutex("x").await.unwrap();
    pair.fail_over();
    assert_stays_held(&guard).await;
    let rival = connect_short(&url).await.mutex("x").try_lock().await.unwrap();
    assert!(rival.is_none(), "two holders at once");
}
