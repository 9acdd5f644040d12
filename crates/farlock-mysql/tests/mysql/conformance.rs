//! The suite that every backend passes.

use farlock_conformance::{Store, suite};
use farlock_core::backend::Backend;
use farlock_mysql::Mysql;
use farlock_testkit::mysql::{Flavor, MysqlServer};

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
        Some(farlock_testkit::sql::records(&self.0, namespace))
    }
}

suite!(mariadb, Database::of(Flavor::MariaDb, ""));
suite!(conda_mysql, Database::of(Flavor::Mysql, "?ssl-mode=required"));
