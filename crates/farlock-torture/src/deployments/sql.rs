//! MariaDB, MySQL and SQLite.

use std::net::SocketAddr;

use farlock_testkit::mysql::{Flavor, MysqlServer};
use farlock_testkit::{Proxy, Scratch, sql};
use sqlx::{Connection, SqliteConnection};

use super::{Deployment, Nemesis, Servers, fell_one, runtime};

/// One MariaDB server.
pub const MARIADB: Deployment =
    Deployment::new("mariadb", || Box::new(MysqlServer::start(Flavor::MariaDb)));

/// One MySQL server.
pub const MYSQL: Deployment =
    Deployment::new("mysql", || Box::new(MysqlServer::start(Flavor::Mysql)));

/// A MariaDB primary that is replaced by a replica which lags.
pub const MARIADB_REPLICATED: Deployment =
    Deployment::new("mariadb-replicated", || Box::new(Pair::start(Flavor::MariaDb)));

/// One file.
pub const SQLITE: Deployment = Deployment::new("sqlite", || Box::new(File(Scratch::new())));

impl Servers for MysqlServer {
    fn url(&self) -> String {
        self.url()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.address()]
    }

    fn records(&self, namespace: &str) -> usize {
        sql::records(&self.url(), namespace)
    }

    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        if nemesis.pick(2) == 0 {
            return fell_one(nemesis, "the server", self);
        }
        nemesis.fault("the server kills every session");
        let sessions = "SELECT id FROM information_schema.processlist WHERE user = 'farlock'";
        for id in self.query(sessions).lines() {
            let _ = self.try_query(&format!("KILL {id}"));
        }
    }

    fn wipe(&mut self) {
        self.query("DROP TABLE locks.farlock");
        self.restart();
    }
}

struct Pair {
    primary: MysqlServer,
    front: Proxy,
}

impl Pair {
    fn start(flavor: Flavor) -> Self {
        let primary = MysqlServer::primary(flavor);
        Self { front: Proxy::to(primary.address()), primary }
    }
}

impl Servers for Pair {
    fn url(&self) -> String {
        MysqlServer::url_at(self.front.address())
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.front.address()]
    }

    fn records(&self, namespace: &str) -> usize {
        self.primary.records(namespace)
    }

    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        let replica = self.primary.replica();
        replica.catch_up_with(&self.primary);
        replica.stall();
        nemesis.recorder.note("the replica falls behind");
        nemesis.linger();
        nemesis.fault("the primary is killed, and the replica promoted");
        self.primary.kill();
        replica.promote();
        self.front.retarget(replica.address());
        self.primary = replica;
    }
}

struct File(Scratch);

impl Servers for File {
    fn url(&self) -> String {
        format!("sqlite:{}/locks.db", self.0.path().display())
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        Vec::new()
    }

    fn records(&self, namespace: &str) -> usize {
        sql::records(&self.url(), namespace)
    }

    /// It gives up if a frozen client has the file locked already.
    fn upset(&mut self, nemesis: &mut Nemesis<'_>) {
        let _ = runtime().block_on(async {
            let mut file = SqliteConnection::connect(&self.url()).await?;
            if sqlx::query("BEGIN IMMEDIATE").execute(&mut file).await.is_ok() {
                nemesis.fault("another program locks the file");
                nemesis.linger();
            }
            file.close().await
        });
    }

    fn wipe(&mut self) {
        self.0 = Scratch::new();
    }
}
