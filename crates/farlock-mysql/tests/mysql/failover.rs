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
    let replicated = moving.mutex("replicated").lock().await.unwrap();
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
}
