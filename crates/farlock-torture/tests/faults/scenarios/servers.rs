use farlock_testkit::mysql::{Flavor, MysqlServer};
use sqlx::{AssertSqlSafe, Connection, MySqlConnection};
use tokio::runtime::Runtime;

use super::*;

pub(super) async fn handler_dropped_with_its_commit_in_flight_hands_over_after_it(s: &Stage) {
    let (a, b) = (s.client(LONG).await, s.client(LONG).await);
    let database = tokio::task::block_in_place(|| MysqlServer::shared(Flavor::MariaDb));
    let table = format!("locks.orders{}", fastrand::u32(..));
    database.query(&format!("CREATE TABLE {table} (id INT PRIMARY KEY)"));
    let proxy = Proxy::to(database.address());
    let url = MysqlServer::url_at(proxy.address());
    let mut connection = MySqlConnection::connect(&url).await.unwrap();
    let insert = AssertSqlSafe(format!("BEGIN; INSERT INTO {table} VALUES (1)"));
    sqlx::raw_sql(insert).execute(&mut connection).await.unwrap();

    proxy.set(Flow::Held, Flow::Open);
    let (committing, is_committing) = tokio::sync::oneshot::channel();
    let handler = tokio::spawn(a.mutex("x").run_shielded(async move |_| {
        committing.send(()).unwrap();
        sqlx::raw_sql("COMMIT").execute(&mut connection).await.unwrap();
    }));
    is_committing.await.unwrap();
    handler.abort();
    let next = b.mutex("x").run(async |_| database.query(&format!("SELECT id FROM {table}")));
    let (seen, ()) = tokio::join!(within(PROMPT, next), async {
        sleep(Duration::from_millis(500)).await;
        proxy.heal();
    });
    assert_eq!(seen.unwrap(), "1");
}

pub(super) fn fences_rise_across_an_empty_restart(deployment: Deployment) {
    let (mut servers, runtime) = ((deployment.start)(), Runtime::new().unwrap());
    let fences = |servers: &dyn Servers| {
        runtime.block_on(async {
            let url = format!("{}?restart_grace=0&timeout=15s", servers.url());
            let locks = farlock::connect(&url).await.unwrap();
            let mut fences = Vec::new();
            for _ in 0..20 {
                fences.push(take(locks.mutex("x")).await.fence());
            }
            locks.shutdown().await.unwrap();
            fences
        })
    };
    let mut all = fences(&*servers);
    servers.wipe();
    all.extend(fences(&*servers));
    assert!(all.is_sorted_by(|earlier, later| earlier < later), "{all:?}");
}

pub(super) fn database_time_zones_make_no_difference(flavor: Flavor) {
    let server = MysqlServer::start(flavor);
    Runtime::new().unwrap().block_on(async {
        let url = format!("{}?lease=3s&restart_grace=0&timeout=15s", server.url());
        for [holders, waiters] in [["-08:00", "+09:00"], ["+09:00", "-08:00"]] {
            server.query(&format!("SET GLOBAL time_zone = '{holders}'"));
            let holder = Holder::start(&url, 0, &[]);
            server.query(&format!("SET GLOBAL time_zone = '{waiters}'"));
            let locks = farlock::connect(&url).await.unwrap();
            assert!(is_busy(&locks, "x").await);
            let fence = holder.fence;
            drop(holder);
            assert!(
                granted(ONE_LEASE, tokio::spawn(locks.mutex("x").lock())).await.fence() > fence
            );
            locks.shutdown().await.unwrap();
        }
    });
}
