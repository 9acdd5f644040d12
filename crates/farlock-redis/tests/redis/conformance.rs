use farlock_conformance::Store;
use farlock_core::backend::Backend;
use farlock_redis::Redis;
use farlock_testkit::redis::RedisServer;

struct OneServer(String);

impl OneServer {
    fn new() -> Self {
        let running = std::env::var("FARLOCK_TEST_REDIS_URL");
        Self(running.unwrap_or_else(|_| RedisServer::shared().url()))
    }
}

impl Store for OneServer {
    fn backend(&self) -> Box<dyn Backend> {
        Box::new(Redis::from_url(self.0.parse().unwrap()).unwrap())
    }

    fn stored_records(&self, namespace: &str) -> Option<usize> {
        let mut connection = redis::Client::open(&*self.0).unwrap().get_connection().unwrap();
        let key = format!("farlock:{{{namespace}}}");
        let fields: Vec<Vec<u8>> = redis::cmd("HKEYS").arg(key).query(&mut connection).unwrap();
        Some(fields.iter().filter(|field| field[0] != 255).count())
    }
}

farlock_conformance::suite!(one_server, OneServer::new());
