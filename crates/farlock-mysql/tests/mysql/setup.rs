//! First use, logins, and servers that are set up in unusual ways.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use farlock_core::backend::{Credentials, Login};
use farlock_mysql::SCHEMA;
use farlock_testkit::{Certificates, Port};
use sqlx::mysql::MySqlPoolOptions;

use super::*;

pub(crate) async fn table_is_created_once_under_a_race(flavor: Flavor) {
    let server = MysqlServer::shared(flavor);
    let (database, url) = server.new_database();
    let url = format!("{url}?timeout=20s");
    let clients = try_join_all((0..20).map(|_| connect(&url))).await.unwrap();
    let tries = try_join_all(clients.iter().map(|locks| locks.mutex("x").try_lock())).await;
    assert_eq!(tries.unwrap().iter().flatten().count(), 1);
    assert_eq!(server.query(&format!("SHOW TABLES IN {database}")), "farlock");
}

pub(crate) async fn user_without_rights_is_told_what_to_ask_for(flavor: Flavor) {
    let server = MysqlServer::shared(flavor);
    let (database, _) = server.new_database();
    let user = &database;
    server.query(&format!(
        "CREATE USER {user} IDENTIFIED BY 'hunter2';
         GRANT SELECT, INSERT, UPDATE ON {database}.* TO {user}"
    ));
    let url = format!("mysql://{user}:hunter2@{}/{database}", server.address());
    let error = refusal(&url, ErrorKind::Misconfigured, SCHEMA).await;
    let (_, statement) = error.cause().split_once('\n').unwrap();
    server.query(&format!("USE {database};\n{statement}"));
    refusal(&url, ErrorKind::Misconfigured, "DELETE command denied").await;
    server.query(&format!("GRANT DELETE ON {database}.farlock TO {user}"));
    contend(&url).await;

    let wrong = url.replace("hunter2", "hunter3");
    let error = refusal(&wrong, ErrorKind::Misconfigured, "Access denied").await;
    assert!(!format!("{error:?}").contains("hunter"));
}

pub(crate) async fn table_without_transactions_is_refused(flavor: Flavor) {
    let server = MysqlServer::shared(flavor);
    let (database, url) = server.new_database();
    server.query(&format!("USE {database};\n{}", SCHEMA.replace("InnoDB", "MyISAM")));
    refusal(&url, ErrorKind::Misconfigured, "ENGINE = InnoDB").await;
}

pub(crate) async fn credentials_are_fetched_for_each_connection(flavor: Flavor) {
    let server = MysqlServer::shared(flavor);
    let (user, _) = server.new_database();
    server.query(&format!("CREATE USER {user} IDENTIFIED BY 'a'; GRANT ALL ON {user}.* TO {user}"));
    let login = Login { user: Some(user.clone()), password: "a".to_owned() };
    let login = Arc::new(Mutex::new(login));
    let current = login.clone();
    let fetch = move || std::future::ready(Ok::<_, Infallible>(current.lock().unwrap().clone()));
    let proxy = Proxy::to(server.address());
    let backend = Mysql::from_url(format!("mysql://{}/{user}", proxy.address()).parse().unwrap());
    let backend = backend.unwrap().with_credentials(Credentials::new(fetch));
    let locks = Locks::connect(backend, Options::default()).await.unwrap();
    let guard = locks.mutex("x").lock().await.unwrap();

    server.query(&format!("ALTER USER {user} IDENTIFIED BY 'b'"));
    login.lock().unwrap().password = "b".to_owned();
    proxy.reset();
    guard.unlock().await.unwrap();
}

pub(crate) async fn exhausted_pool_loses_no_lock(flavor: Flavor) {
    let (_, url) = MysqlServer::shared(flavor).new_database();
    let pool = MySqlPoolOptions::new().max_connections(1).connect(&url).await.unwrap();
    let _taken = pool.acquire().await.unwrap();
    let mut options = Options::default();
    options.lease = Duration::from_secs(2);
    let locks = Locks::connect(Mysql::from_pool(&pool), options).await.unwrap();
    let guard = locks.mutex("x").lock().await.unwrap();
    sleep(locks.lease() * 3 / 2).await;
    guard.unlock().await.unwrap();
}

pub(crate) async fn odd_server_settings_change_nothing(flavor: Flavor) {
    let certificates = Certificates::generate();
    let file = |name| certificates.file(name).display().to_string();
    let server = MysqlServer::with(
        flavor,
        &[
            "--log-bin=binlog",
            "--binlog-format=STATEMENT",
            "--sync-binlog=1",
            "--default-time-zone=+13:00",
            "--character-set-server=latin1",
            "--default-storage-engine=MyISAM",
            &format!("--ssl-ca={}", file("ca.crt")),
            &format!("--ssl-cert={}", file("server.crt")),
            &format!("--ssl-key={}", file("server.key")),
        ],
    );
    let (isolation, more_modes) = match flavor {
        Flavor::MariaDb => ("tx_isolation", ",ORACLE,EMPTY_STRING_IS_NULL,SIMULTANEOUS_ASSIGNMENT"),
        Flavor::Mysql => ("transaction_isolation", ""),
    };
    server.query(&format!(
        "ALTER USER farlock REQUIRE X509;
         SET GLOBAL autocommit = 0, completion_type = 2, sql_safe_updates = 1, sql_select_limit = 1,
             max_join_size = 1, {isolation} = 'READ-UNCOMMITTED',
             sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE{more_modes}'"
    ));
    let (url, ca) = (server.url(), file("ca.crt"));
    let identity = format!("ssl-cert={}&ssl-key={}", file("client.crt"), file("client.key"));
    let secure = format!("{url}?ssl-mode=verify_identity&ssl-ca={ca}&{identity}");
    contend(&secure).await;
    server.query(&format!("SET GLOBAL {isolation} = 'SERIALIZABLE', binlog_format = 'ROW'"));
    contend(&secure).await;

    let findings = connect(&secure).await.unwrap().inspect().await.unwrap();
    assert!(findings.iter().all(|finding| finding.fix.is_none()), "{findings:?}");
    assert!(findings.iter().any(|finding| finding.found.starts_with("TLS")), "{findings:?}");

    let stranger = Certificates::generate();
    let distrusting = format!("{url}?ssl-ca={}&{identity}", stranger.file("ca.crt").display());
    refusal(&distrusting, ErrorKind::Misconfigured, "certificate").await;
}

#[tokio::test]
async fn galera_is_refused_by_name() {
    let (port, state_port) = (Port::reserve(), Port::reserve());
    let server = MysqlServer::with(
        Flavor::MariaDb,
        &[
            "--wsrep-on=ON",
            "--wsrep-provider=/usr/lib/galera/libgalera_smm.so",
            "--wsrep-cluster-address=gcomm://",
            "--binlog-format=ROW",
            &format!("--wsrep-node-address=127.0.0.1:{port}"),
            &format!(
                "--wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{port};\
                 ist.recv_addr=127.0.0.1:{state_port};gcache.size=8M"
            ),
        ],
    );
    refusal(&server.url(), ErrorKind::Unsupported, "Galera").await;
}
