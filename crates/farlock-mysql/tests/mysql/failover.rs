//! A replica that has missed grants takes over.

use super::*;

pub(crate) async fn stalled_replica_gives_no_overlap_and_rising_fences(flavor: Flavor) {
    let primary = MysqlServer::primary(flavor);
    let replica = primary.replica();
    refusal(&replica.url(), ErrorKind::Unavailable, "read-only").await;
    let (missed_database, _) = primary.new_database();

    let endpoint = Proxy::to(primary.address());
    let grace = Duration::from_secs(4);
    let options = "?lease=4s&restart_grace=4s&timeout=30s";
    let moving = connect(&(MysqlServer::url_at(endpoint.address()) + options)).await.unwrap();
    // It goes on reaching the old primary only.
    let staying = connect(&(primary.url() + options)).await.unwrap();
    let mut administrator = raw(&format!("mysql://root@{}/locks", primary.address())).await;
    // The stalled replica misses its renewals, for however long the next steps take. The guard
    // still needs them, and so lasts only if the replica renews it during the grace.
    let kept = moving.mutex("replicated").min_hold(Duration::from_secs(600));
    let replicated = kept.lock().await.unwrap();
    replica.catch_up_with(&primary);
    replica.stall();
    let missed = staying.mutex("missed").lock().await.unwrap();
    // Here the replica has missed even the table.
    let elsewhere = |server: &MysqlServer| {
        server.url().replace("/locks", &format!("/{missed_database}")) + options
    };
    let in_missed_table = connect(&elsewhere(&primary)).await.unwrap();
    let missed_too = in_missed_table.mutex("missed").lock().await.unwrap();

    // As a managed failover does it: the old primary stays up, and its connections open.
    primary.query("SET GLOBAL read_only = 1");
    let promoted = Instant::now();
    replica.promote();
    endpoint.retarget(replica.address());
    let succeed = async |locks: &Locks, earlier: &farlock_core::Guard| {
        let later = locks.mutex("missed").lock().await.unwrap();
        assert!(!earlier.is_held(), "two holders at once");
        assert!(later.fence() > earlier.fence());
        assert!(promoted.elapsed() >= grace);
    };
    let newcomer =
        async { succeed(&connect(&elsewhere(&replica)).await.unwrap(), &missed_too).await };
    tokio::join!(succeed(&moving, &missed), newcomer);
    replicated.unlock().await.unwrap();

    assert!(
        administrator.apply(&[claim("errant", 1)]).await.unwrap_err().cause().contains("read-only")
    );
    assert_eq!(primary.query("SELECT 1 FROM locks.farlock WHERE lock_key = 'default/errant'"), "");
}

/// The header is edited to be what replication would have left.
pub(crate) async fn former_primary_gets_the_grace_when_it_returns(flavor: Flavor) {
    let server = MysqlServer::shared(flavor);
    let (database, url) = server.new_database();
    let set_header = |change| {
        server.query(&format!("UPDATE {database}.farlock SET {change} WHERE lock_key = ''"))
    };
    let backend = Mysql::from_url(url.parse().unwrap()).unwrap();
    let mut asleep = raw_through(&backend).await;
    assert_eq!(asleep.ping().await, Ok(Duration::ZERO));
    let ticket = asleep.apply(&[claim("held", 2)]).await.unwrap()[0].ticket().unwrap();

    // It has caught up with the other primary.
    set_header("lock_value = 'other'");
    assert!(!raw_through(&backend).await.ping().await.unwrap().is_zero());
    let check = Op { action: Action::Check { ticket }, ..claim("held", 2) };
    let outcomes = raw_through(&backend).await.apply(&[check]).await.unwrap();
    assert!(matches!(outcomes[..], [Outcome::Withheld { .. }]), "{outcomes:?}");
    let outcome = asleep.apply(&[claim("x", 1)]).await;
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Unavailable);

    // It has not, and still has its own old header.
    set_header("expire_time = 0");
    assert!(!raw_through(&backend).await.ping().await.unwrap().is_zero());
    assert!(!raw(&url).await.ping().await.unwrap().is_zero());
}
