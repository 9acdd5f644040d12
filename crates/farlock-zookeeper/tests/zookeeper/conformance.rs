//! The suite that every backend passes.

use std::time::Duration;

use farlock_conformance::Store;
use farlock_core::backend::Backend;
use farlock_testkit::zookeeper::ZooKeeperServer;
use farlock_zookeeper::ZooKeeper;
use zookeeper_client::Client;

struct Server(String);

impl Server {
    fn find() -> Self {
        let given = std::env::var("FARLOCK_TEST_ZOOKEEPER_URL");
        Self(given.unwrap_or_else(|_| ZooKeeperServer::shared().url()))
    }
}

impl Store for Server {
    fn backend(&self) -> Box<dyn Backend> {
        Box::new(ZooKeeper::from_url(self.0.parse().unwrap()).unwrap())
    }

    /// A server with the usual ticks of 2 s gives no less than 4 s, and expires by whole ticks.
    fn short_lease(&self) -> Duration {
        let is_given = std::env::var_os("FARLOCK_TEST_ZOOKEEPER_URL").is_some();
        Duration::from_secs(if is_given { 4 } else { 3 })
    }

    fn stored_records(&self, namespace: &str) -> Option<usize> {
        tokio::runtime::Handle::current().block_on(async {
            let hosts = self.0.trim_start_matches("zookeeper://").trim_end_matches('/');
            let client = Client::connect(hosts).await.unwrap();
            let children = client.list_children(&format!("/{namespace}")).await.unwrap();
            Some(children.iter().filter(|child| *child != ".farlock").count())
        })
    }
}

farlock_conformance::suite!(suite, Server::find());
