//! The suite that every backend passes.

use farlock_conformance::{Store, suite};
use farlock_core::backend::Backend;
use farlock_mysql::Mysql;
use farlock_testkit::mysql::{Flavor, MysqlServer};
use sqlx::{Connection, MySqlConnection};

struct Database(String);

impl Database {
    /// The server at `FARLOCK_TEST_MYSQL_URL` stands in for both flavors.
    fn of(flavor: Flavor, options: &str) -> Self {
        let own = |_| MysqlServer::shared(flavor).url() + options;
        Self(std::env::var("FARLOCK_TEST_MYSQL_URL").unwrap_or_else(own))
    }
}

impl Store for Database {
    fn backend(&self) -> Box<dyn Backend> {
        Box::new(Mysql::from_url(self.0.parse().unwrap()).unwrap())
    }

    fn stored_records(&self, namespace: &str) -> Option<usize> {
        let count = async {
            let mut connection = MySqlConnection::connect(&self.0).await?;
            let query = "SELECT COUNT(*) FROM farlock WHERE lock_key LIKE CONCAT(?, '/%')";
            let count = sqlx::query_scalar(query).bind(namespace).fetch_one(&mut connection).await;
            connection.close().await.and(count)
        };
        let count: i64 = tokio::runtime::Handle::current().block_on(count).unwrap();
        Some(count as usize)
    }
}

suite!(mariadb, Database::of(Flavor::MariaDb, ""));
suite!(conda_mysql, Database::of(Flavor::Mysql, "?ssl-mode=required"));
