//! The suite that every backend passes.

use farlock_conformance::{Store, suite};
use farlock_core::backend::Backend;
use farlock_sqlite::Sqlite;
use farlock_testkit::Scratch;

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

    fn stored_records(&self, namespace: &str) -> Option<usize> {
        Some(farlock_testkit::sql::records(&self.url(), namespace))
    }
}

suite!(file, File(Scratch::new()));
