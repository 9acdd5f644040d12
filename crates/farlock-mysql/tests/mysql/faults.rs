//! Broken connections, restarts and other transactions.

use super::*;

pub(crate) async fn killed_connections_and_restarts_are_absorbed(flavor: Flavor) {
    let mut server = MysqlServer::with(flavor, &["--wait-timeout=1"]);
    let url = format!("{}?lease=1m&restart_grace=1m&timeout=1m", server.url());
    let (a, b) = (connect(&url).await.unwrap(), connect(&url).await.unwrap());
    let guard = a.mutex("x").lock().await.unwrap();
    let waiting = tokio::spawn(b.mutex("x").lock());
    let still_works = async || {
        assert_eq!(soon(a.show("x")).await.unwrap().claims[0].fence, guard.fence());
        soon(a.mutex("y")).await.unwrap().unlock().await.unwrap();
        assert!(guard.is_held() && !waiting.is_finished());
    };

    sleep(Duration::from_millis(1500)).await;
    still_works().await;
    let ids = server.query("SELECT id FROM information_schema.processlist WHERE user = 'farlock'");
    assert!(ids.lines().filter(|id| server.try_query(&format!("KILL {id}")).is_ok()).count() > 0);
    still_works().await;
    // It flushes every commit, so it needs no grace.
    server.restart();
    still_works().await;
    guard.unlock().await.unwrap();
    soon(waiting).await.unwrap().unwrap().unlock().await.unwrap();

    server.query("SET GLOBAL innodb_flush_log_at_trx_commit = 2");
    let forgetful = format!("{}?restart_grace=1h&timeout=1s", server.url());
    let mut forgetful: StoreUrl = forgetful.parse().unwrap();
    let options = forgetful.take_options().unwrap();
    let c = Locks::connect_lazy(Mysql::from_url(forgetful).unwrap(), options).unwrap();
    let error = c.mutex("x").try_lock().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unavailable && error.cause().contains("restart_grace"));
    let fixes: Vec<_> = a.inspect().await.unwrap().into_iter().filter_map(|f| f.fix).collect();
    assert!(matches!(&fixes[..], [fix] if fix.contains("innodb_flush_log_at_trx_commit = 1")));
}

pub(crate) async fn waiters_share_a_few_connections(flavor: Flavor) {
    let server = MysqlServer::shared(flavor);
    let (_, url) = server.new_database();
    let proxy = Proxy::to(server.address());
    let holder = connect(&url).await.unwrap();
    let url = url.replace(&server.address().to_string(), &proxy.address().to_string());
    let waiter = connect(&url).await.unwrap();
    let locks = |locks: &Locks| Vec::from_iter((0..500).map(|n| locks.mutex(n.to_string()).lock()));
    let held = try_join_all(locks(&holder)).await.unwrap();
    let waiting = tokio::spawn(join_all(locks(&waiter)));
    sleep(Duration::from_secs(1)).await;
    assert!(proxy.connections() <= 6, "{}", proxy.connections());
    drop(held);
    assert!(timeout(4 * PROMPT, waiting).await.unwrap().unwrap().iter().all(Result::is_ok));
}

async fn run(connection: &mut MySqlConnection, sql: &'static str) {
    sqlx::raw_sql(sql).execute(connection).await.unwrap();
}

/// Blocks until a statement in this database has run for a while, and gives its connection's id.
async fn blocked_statement(server: &MysqlServer, database: &str) -> String {
    let query = format!(
        "SELECT id FROM information_schema.processlist WHERE db = '{database}' AND info IS NOT NULL"
    );
    loop {
        let id = server.query(&query);
        sleep(Duration::from_millis(200)).await;
        if !id.is_empty() && id == server.query(&query) {
            return id;
        }
    }
}

pub(crate) async fn deadlock_is_retried(flavor: Flavor) {
    let server = MysqlServer::shared(flavor);
    let (database, url) = server.new_database();
    let mut connection = raw(&url).await;
    connection.apply(&[claim("a", 1), claim("b", 2)]).await.unwrap();
    // The server rolls back the transaction that has changed less.
    let mut other = MySqlConnection::connect(&url).await.unwrap();
    run(&mut other, "CREATE TABLE ballast (n INT) ENGINE = InnoDB; BEGIN").await;
    run(&mut other, "INSERT INTO ballast VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9)").await;
    run(&mut other, "UPDATE farlock SET revoked = 0 WHERE lock_key = 'default/b' AND slot = ''")
        .await;
    let release = |op| Op { action: Action::Release { unkeep: false }, ..op };
    let batch = [release(claim("a", 1)), release(claim("b", 2))];
    let releasing = tokio::spawn(async move { connection.apply(&batch).await });
    soon(blocked_statement(server, &database)).await;
    run(&mut other, "UPDATE farlock SET revoked = 0 WHERE lock_key = 'default/a' AND slot = ''")
        .await;
    run(&mut other, "COMMIT").await;
    assert_eq!(releasing.await.unwrap(), Ok(vec![Outcome::Released, Outcome::Released]));
}

pub(crate) async fn client_frozen_after_an_error_holds_no_rows(flavor: Flavor) {
    let server = MysqlServer::shared(flavor);
    let (database, url) = server.new_database();
    let proxy = Proxy::to(server.address());
    let mut frozen =
        raw(&url.replace(&server.address().to_string(), &proxy.address().to_string())).await;
    let outcomes = frozen.apply(&[claim("a", 1), claim("b", 2), claim("b", 3)]).await.unwrap();
    let renew = |(op, outcome): (Op, &Outcome)| Op {
        action: Action::Renew { ticket: outcome.ticket().expect("a claim in place") },
        ..op
    };
    // A seat and a place in line take two statements. The second fails, unheard.
    let batch = [(claim("a", 1), &outcomes[0]), (claim("b", 3), &outcomes[2])].map(renew);
    let mut other = MySqlConnection::connect(&url).await.unwrap();
    run(&mut other, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN").await;
    run(&mut other, "UPDATE farlock SET revoked = 1 WHERE lock_key = 'default/b' AND slot > ''")
        .await;
    proxy.set(Flow::Open, Flow::Held);
    let _renewing = tokio::spawn(async move { frozen.apply(&batch).await });
    let id = soon(blocked_statement(server, &database)).await;
    let _ = server.try_query(&format!("KILL QUERY {id}"));
    run(&mut other, "ROLLBACK").await;

    let locks = connect(&url).await.unwrap();
    assert!(soon(locks.mutex("a").try_lock()).await.unwrap().is_none());
}
