//! Running stores, for the tests that need all of them.

use farlock_testkit::Scratch;
use farlock_testkit::mysql::{Flavor, MysqlServer};
use farlock_testkit::redis::RedisServer;
use farlock_testkit::zookeeper::ZooKeeperServer;

pub(crate) fn redis() -> String {
    format!("{}?restart_grace=0", RedisServer::shared().url())
}

pub(crate) fn mysql(flavor: Flavor) -> String {
    format!("{}?restart_grace=0", MysqlServer::shared(flavor).url())
}

pub(crate) fn sqlite() -> String {
    static FOLDER: std::sync::LazyLock<Scratch> = std::sync::LazyLock::new(Scratch::new);
    format!("sqlite:{}", FOLDER.path().join("locks.db").display())
}

pub(crate) fn zookeeper() -> String {
    ZooKeeperServer::shared().url()
}
