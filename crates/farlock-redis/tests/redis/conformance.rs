use std::sync::{Arc, Mutex, Weak};

use farlock_conformance::{Store, suite};
use farlock_core::backend::Backend;
use farlock_testkit::redis::{
    Cluster, Engine, Independent, RedisServer, Replicated, Sentinel, records,
};

trait Deployment: Send + Sync + 'static {
    fn url(&self) -> String;
    fn servers(&self) -> &[RedisServer];
}

macro_rules! deployments {
    ($($deployment:ty)*) => {$(
        impl Deployment for $deployment {
            fn url(&self) -> String {
                self.url()
            }

            fn servers(&self) -> &[RedisServer] {
                &self.servers
            }
        }
    )*};
}

deployments!(Replicated Sentinel Cluster Independent);

struct Running(Arc<dyn Deployment>);

impl Running {
    /// The cases of one suite run together, and their servers stop with the last of them.
    fn shared<D: Deployment>(slot: &Mutex<Weak<D>>, start: impl FnOnce() -> D) -> Self {
        let mut slot = slot.lock().unwrap();
        let running = slot.upgrade().unwrap_or_else(|| Arc::new(start()));
        *slot = Arc::downgrade(&running);
        Self(running)
    }
}

impl Store for Running {
    fn backend(&self) -> Box<dyn Backend> {
        crate::backend(self.0.url().parse().unwrap()).unwrap()
    }

    fn stored_records(&self, namespace: &str) -> Option<usize> {
        Some(records(self.0.servers().iter().map(RedisServer::url), namespace))
    }
}

struct OneServer(String);

impl OneServer {
    fn new() -> Self {
        let running = std::env::var("FARLOCK_TEST_REDIS_URL");
        Self(running.unwrap_or_else(|_| RedisServer::shared().url()))
    }
}

impl Store for OneServer {
    fn backend(&self) -> Box<dyn Backend> {
        crate::backend(self.0.parse().unwrap()).unwrap()
    }

    fn stored_records(&self, namespace: &str) -> Option<usize> {
        Some(records([self.0.clone()], namespace))
    }
}

macro_rules! suite_on {
    ($name:ident, $slot:ident: $deployment:ty = $start:expr) => {
        static $slot: Mutex<Weak<$deployment>> = Mutex::new(Weak::new());
        suite!($name, Running::shared(&$slot, || $start));
    };
}

suite!(one_server, OneServer::new());
suite_on!(replicated, REPLICATED: Replicated = Replicated::start(Engine::System));
suite_on!(sentinel, SENTINEL: Sentinel = Sentinel::start(Engine::System));
suite_on!(cluster, CLUSTER: Cluster = Cluster::start(Engine::System));
suite_on!(redlock, REDLOCK: Independent = Independent::start(Engine::System));
// With replicas, since these differ from Redis 7.0 in what `WAIT` waits for.
suite_on!(conda_redis_8, REDIS_8: Replicated = Replicated::start(Engine::Redis8));
suite_on!(conda_valkey, VALKEY: Cluster = Cluster::start(Engine::Valkey));
