//! One connection to one server.

use std::collections::BTreeMap;
use std::time::Duration;

use farlock_core::backend::{Connection, Context, Op, Outcome, Selection, Ticket, async_trait};
use farlock_core::{ErrorKind, Finding, Queue, Result};
use redis::aio::MultiplexedConnection;
use redis::{Cmd, ConnectionAddr, FromRedisValue, InfoDict, RedisError};

use crate::errors::explain;
use crate::scripts::{Script, Scripts};
use crate::wire::{self, Encoder, ListedLock};

pub(crate) struct RedisConnection {
    connection: MultiplexedConnection,
    server: ConnectionAddr,
    scripts: &'static Scripts,
    key: String,
    context: Context,
    encoder: Encoder,
}

impl RedisConnection {
    pub(crate) fn new(
        connection: MultiplexedConnection,
        server: ConnectionAddr,
        scripts: &'static Scripts,
        context: &Context,
    ) -> Self {
        let key = format!("farlock:{{{}}}", context.options().namespace);
        let encoder = Encoder::new(context);
        Self { connection, server, scripts, key, context: context.clone(), encoder }
    }

    /// Checks the server and the namespace, and gives what is left of the restart grace.
    pub(crate) async fn hello(&mut self, seen_before: bool) -> Result<Duration> {
        let info = self.info().await?;
        let text = |field| info.get::<String>(field).unwrap_or_default();
        if text("cluster_enabled") == "1" {
            return Err(ErrorKind::Unsupported
                .because(format_args!("Redis at {} is a cluster node", self.server)));
        }
        if text("role") != "master" {
            return Err(ErrorKind::Unavailable
                .because(format_args!("Redis at {} is not a primary", self.server)));
        }
        let promoted_from = text("master_replid2");
        // The server counts whole seconds of its clock, and so may round up.
        let uptime = info.get::<u64>("uptime_in_seconds").unwrap_or(0).saturating_sub(1);
        let arguments = (
            self.context.options().restart_grace.as_micros() as u64,
            text("run_id"),
            promoted_from.trim_start_matches('0'),
            uptime.saturating_mul(1_000_000),
            seen_before,
        );
        let left = self.call(&self.scripts.hello, |command| _ = command.arg(&arguments)).await?;
        Ok(Duration::from_micros(left))
    }

    async fn info(&mut self) -> Result<InfoDict> {
        let info = redis::cmd("INFO").query_async(&mut self.connection).await;
        info.map_err(|error| explain(&self.server, &error))
    }

    async fn call<T: FromRedisValue>(
        &mut self,
        script: &Script,
        add_arguments: impl Fn(&mut Cmd),
    ) -> Result<T> {
        let result = script.call(&mut self.connection, &self.key, add_arguments).await;
        result.map_err(|error| explain(&self.server, &error))
    }

    async fn errand<T: FromRedisValue>(&mut self, arguments: &[&str]) -> Result<T> {
        self.call(&self.scripts.errands, |command| _ = command.arg(arguments)).await
    }
}

#[async_trait]
impl Connection for RedisConnection {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let write = |command: &mut Cmd| self.encoder.write(batch, command);
        let reply =
            self.scripts.apply.call::<Vec<u64>>(&mut self.connection, &self.key, write).await;
        let unreadable = || RedisError::from((redis::ErrorKind::Parse, "unreadable reply"));
        reply
            .and_then(|reply| wire::outcomes(batch, &reply).ok_or_else(unreadable))
            .map_err(|error| explain(&self.server, &error))
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        // A scan can give a name twice.
        let mut queues = BTreeMap::new();
        let mut cursor = "0".to_owned();
        loop {
            let listed: Vec<ListedLock>;
            (cursor, listed) = match selection {
                Selection::Name(name) => self.errand(&["show", name]).await?,
                Selection::Prefix(prefix) => self.errand(&["scan", prefix, &cursor]).await?,
            };
            let in_use = |queue: &Queue| queue.damaged || !queue.claims.is_empty();
            let listed = listed.into_iter().map(wire::queue).filter(in_use);
            queues.extend(listed.map(|queue| (queue.name.clone(), queue)));
            if cursor == "0" {
                return Ok(queues.into_values().collect());
            }
        }
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        match self.errand::<i64>(&["revoke", name, &ticket.to_string()]).await? {
            ..0 => Err(wire::damaged(name)),
            revoked => Ok(revoked > 0),
        }
    }

    async fn sweep(&mut self) -> Result<bool> {
        let pause = self.context.options().lease.as_micros().to_string();
        self.errand(&["sweep", &pause]).await
    }

    async fn ping(&mut self) -> Result<Duration> {
        self.hello(true).await
    }

    async fn inspect(&mut self) -> Result<Vec<Finding>> {
        let version = self.info().await?.get("redis_version").unwrap_or_default();
        Ok(vec![Finding { topic: "Redis version".to_owned(), found: version, fix: None }])
    }
}
