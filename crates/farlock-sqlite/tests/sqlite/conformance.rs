//! The suite that every backend passes.

use farlock_conformance::{Store, suite};
use farlock_core::backend::Backend;
use farlock_sqlite::Sqlite;
use farlock_testkit::Scratch;
use sqlx::{Connection, SqliteConnection};

struct File(Scratch);

impl File {
    fn url(&self) -> String {
        format!("sqlite:{}/locks.db", self.0.path().display())
    }
}

impl Store for File {
    fn backend(&self) -> Box<dyn Backend> {
        Box::new(Sqlite::from_url(self.url().parse().unwrap()).unwrap())
    }

    fn stored_records(&self, _namespace: &str) -> Option<usize> {
        let count = async {
            let mut connection = SqliteConnection::connect(&self.url()).await?;
            let query = "SELECT COUNT(*) FROM farlock WHERE lock_key <> x''";
            sqlx::query_scalar(query).fetch_one(&mut connection).await
        };
        let count: i64 = tokio::runtime::Handle::current().block_on(count).unwrap();
        Some(count as usize)
    }
}

suite!(file, File(Scratch::new()));
