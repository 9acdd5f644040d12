//! The plain Redis recipe, to show that the checker can fail.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Client, RedisResult, cmd};
use tokio::time::sleep;

use super::task::Task;
use super::turn::Turn;
use crate::history::{Kind, now};

const RELEASE: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";

impl Task {
    pub(super) async fn use_set_nx_until(&mut self, finishing: &AtomicBool) {
        let address = self.brief.url.split('?').next().unwrap_or_default();
        let client = Client::open(address).expect("the URL of one Redis server");
        while !finishing.load(Ordering::SeqCst) {
            sleep(Duration::from_millis(10)).await;
            let Ok(mut connection) = client.get_multiplexed_async_connection().await else {
                continue;
            };
            while !finishing.load(Ordering::SeqCst)
                && self.try_set_nx(&mut connection).await.is_ok()
            {
                self.pause().await;
            }
        }
    }

    async fn try_set_nx(&mut self, connection: &mut MultiplexedConnection) -> RedisResult<()> {
        let (number, token) = (self.rng.usize(..self.names()), fastrand::u64(..));
        let (name, lease, called) = (self.name(number), self.brief.lease, now());
        let set = (&name, token, "NX", "PX", lease.as_millis() as u64);
        if !cmd("SET").arg(set).query_async::<bool>(connection).await? {
            return Ok(());
        }
        let members = [(name.clone(), Kind::Mutex)];
        if let Some(mut turn) = Turn::begin(self.brief.number, &members, called, None) {
            // Well inside the lease, since nothing renews it: only a fault can break this lock.
            turn.count(self.hold_time().min(lease / 4), &mut self.line).await;
            turn.look();
            turn.record(&mut self.line).await;
        }
        cmd("EVAL").arg((RELEASE, 1, &name, token)).query_async(connection).await
    }
}
