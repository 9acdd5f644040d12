//! One connection to one primary. Every deployment is made of these.

use std::sync::Arc;
use std::time::{Duration, Instant};

use farlock_core::backend::Context;
use farlock_core::{Error, ErrorKind, Result};
use redis::{Cmd, RedisError, Value};

use crate::call::{Call, Reply, Request};
use crate::errors::{explain, misconfigured};
use crate::net::{Address, Socket};
use crate::patience::Patience;
use crate::replicas::{Replicas, VOUCHED_FOR};
use crate::site::{Server, Site};
use crate::wire::Encoder;

/// How often batches look at the role of a server that has no replicas. Such a server cannot be
/// demoted, synchronised and promoted again in less, nor can a hash leave, be used and come back.
const WATCH_EVERY: Duration = Duration::from_millis(20);

pub(crate) struct Node {
    socket: Socket,
    site: Arc<Site>,
    encoder: Encoder,
    grace: Duration,
    keys: Arc<[String]>,
    /// For each key, whether `hello.lua` has run on it here.
    greeted: Vec<bool>,
    clustered: bool,
    run_id: String,
    promoted_from: String,
    /// How long the server had surely been up, and when that was.
    uptime: (Duration, Instant),
    /// For each key, when `watch.lua` last ran on it.
    watched_at: Vec<Instant>,
    replicas: Replicas,
    era: u64,
    spent: Option<Error>,
}

impl Node {
    /// Checks the server, and greets it for each of `keys` that it has.
    pub(crate) async fn open(
        server: Server,
        site: &Arc<Site>,
        context: &Context,
        keys: Arc<[String]>,
    ) -> Result<Self> {
        let address = &server.socket.address;
        if server.is_too_old() {
            return Err(ErrorKind::Unsupported.because(format_args!(
                "Redis at {address} is version {}, and farlock needs Redis 7 or later",
                server.text("redis_version")
            )));
        }
        if !server.is_primary() {
            return Err(ErrorKind::Unavailable.because(format_args!(
                "Redis at {address} is a replica, and leads to no primary"
            )));
        }
        if server.can_evict_locks() && !site.allow_eviction {
            return Err(misconfigured(format_args!(
                "Redis at {address} has maxmemory-policy {}, which can evict held locks; set it to \
                 noeviction or a volatile-* policy, or accept the risk with allow_eviction=true",
                server.text("maxmemory_policy")
            )));
        }
        let mut replicas = Replicas::new(Patience::new(context.options()));
        replicas.learn(site, server.replicas, 0);
        // The server counts whole seconds of its clock, and so may round up.
        let uptime = Duration::from_secs(server.number("uptime_in_seconds").saturating_sub(1));
        let mut node = Self {
            site: site.clone(),
            encoder: Encoder::new(context),
            grace: context.options().restart_grace,
            greeted: vec![false; keys.len()],
            watched_at: vec![Instant::now(); keys.len()],
            keys,
            clustered: server.is_clustered(),
            run_id: server.text("run_id"),
            promoted_from: server.text("master_replid2").trim_start_matches('0').to_owned(),
            uptime: (uptime, Instant::now()),
            replicas,
            era: site.era(),
            spent: None,
            socket: server.socket,
        };
        let mut refusals = node.greet((0..node.keys.len()).map(|bucket| (bucket, false))).await?;
        // In a cluster, one damaged hash must not take the others with it.
        match refusals.pop() {
            Some((_, Reply::Failed(error))) if node.keys.len() == 1 => Err(error),
            _ => Ok(node),
        }
    }

    /// Why this connection should be replaced.
    pub(crate) fn spent(&self) -> Option<Error> {
        let replaced = || {
            ErrorKind::Unavailable
                .because(format_args!("Redis at {} has been replaced", self.socket.address))
        };
        self.spent.clone().or_else(|| (self.site.era() != self.era).then(replaced))
    }

    /// Ends when the server closes this idle connection. It is cancel-safe.
    pub(crate) async fn closed(&mut self) {
        self.socket.closed().await;
    }

    /// Makes the calls in one round trip, and gives a reply for each. After an error, or once it is
    /// [`spent`](Self::spent), the node must be dropped.
    pub(crate) async fn run(&mut self, calls: &[Call<'_>]) -> Result<Vec<Reply>> {
        let strangers = calls.iter().filter(|call| !self.greeted[call.bucket]);
        let strangers: Vec<_> = strangers.map(|call| (call.bucket, call.asking)).collect();
        if strangers.is_empty() {
            return self.send(&calls.iter().collect::<Vec<_>>()).await;
        }
        let refusals = self.greet(strangers.into_iter()).await?;
        let refusal = |call: &Call| refusals.iter().find(|(bucket, _)| *bucket == call.bucket);
        let welcome: Vec<_> = calls.iter().filter(|call| refusal(call).is_none()).collect();
        let mut replies = self.send(&welcome).await?.into_iter();
        let reply = |call| refusal(call).map(|(_, reply)| reply.clone()).or_else(|| replies.next());
        Ok(calls.iter().filter_map(reply).collect())
    }

    /// Gives the buckets that could not be greeted.
    async fn greet(
        &mut self,
        buckets: impl Iterator<Item = (usize, bool)>,
    ) -> Result<Vec<(usize, Reply)>> {
        let hello = |(bucket, asking)| Call { bucket, asking, request: Request::Hello };
        let calls: Vec<_> = buckets.map(hello).collect();
        let replies = self.send(&calls.iter().collect::<Vec<_>>()).await?;
        let (mut refusals, mut grace_left) = (Vec::new(), Duration::ZERO);
        for (Call { bucket, .. }, reply) in calls.into_iter().zip(replies) {
            if let Reply::Done { .. } = reply {
                grace_left = grace_left.max(reply.grace_left()?);
                self.greeted[bucket] = true;
                self.site.seen.lock().insert(self.keys[bucket].clone());
            } else {
                refusals.push((bucket, reply));
            }
        }
        // The grace of a promotion starts once the old primary's last confirmation has run out.
        if grace_left > self.grace {
            tokio::time::sleep((grace_left - self.grace).min(VOUCHED_FOR)).await;
        }
        Ok(refusals)
    }

    async fn send(&mut self, calls: &[&Call<'_>]) -> Result<Vec<Reply>> {
        let now = Instant::now();
        let is_due = |call: &&Call| now > self.watched_at[call.bucket] + WATCH_EVERY;
        let watching = self.replicas.are_known() || calls.iter().any(is_due);
        let confirming = calls.iter().any(|call| call.request.needs_confirming());
        let (mut values, mut waited) = self.exchange(calls, watching, confirming, false).await?;
        // `EVAL` also caches a script, and needs no right to `SCRIPT`.
        let unknown =
            |value: &Value| matches!(value, Value::ServerError(e) if e.code() == "NOSCRIPT");
        if let Some(first) = values.iter().position(unknown) {
            // The later calls too, or a seal would bring back the claim that they have released.
            let evaluated;
            (evaluated, waited) =
                self.exchange(&calls[first..], watching, confirming, true).await?;
            values.truncate(first);
            values.extend(evaluated);
        }
        let read = |(call, value): (&&Call, Value)| self.read(call, value, watching, now);
        let mut replies: Vec<Reply> = calls.iter().zip(values).map(read).collect();
        if confirming
            && self.replicas.are_known()
            && let Err(error) =
                self.replicas.confirm(&self.site, (&mut self.socket, &self.run_id), waited).await
        {
            for (reply, call) in replies.iter_mut().zip(calls) {
                if let Reply::Done { doubt, .. } = reply
                    && call.request.needs_confirming()
                {
                    *doubt = Some(error.clone());
                }
            }
        }
        Ok(replies)
    }

    /// Also gives how many replicas were waited for, and how many answered.
    async fn exchange(
        &mut self,
        calls: &[&Call<'_>],
        watching: bool,
        confirming: bool,
        with_source: bool,
    ) -> Result<(Vec<Value>, (usize, usize))> {
        let mut commands = Vec::with_capacity(calls.len() + 1);
        for call in calls {
            commands.extend(call.asking.then(|| redis::cmd("ASKING")));
            commands.push(self.command(call, watching, with_source));
        }
        let (wait, waited_for) = self.replicas.wait().filter(|_| confirming).unzip();
        commands.extend(wait);
        let mut replies = self.socket.exchange(&commands).await?.into_iter();
        let values = calls.iter().filter_map(|call| replies.nth(call.asking.into())).collect();
        let acknowledged = replies.next().map(|reply| self.socket.read(reply)).transpose()?;
        Ok((values, waited_for.zip(acknowledged).unwrap_or_default()))
    }

    fn command(&self, call: &Call<'_>, watching: bool, with_source: bool) -> Cmd {
        let (scripts, key) = (self.site.scripts, &self.keys[call.bucket]);
        let (script, items) = match &call.request {
            Request::Hello => (&scripts.hello, 0),
            Request::Apply(batch) if watching => (&scripts.apply, batch.len()),
            Request::Apply(batch) => (&scripts.bare_apply, batch.len()),
            Request::Seal(seals) => (&scripts.seal, seals.len()),
            Request::Errand(_) => (&scripts.errands, 0),
        };
        let mut command = Cmd::with_capacity(12 + 2 * items, 256 + 64 * items);
        match with_source {
            true => command.arg("EVAL").arg(&script.source),
            false => command.arg("EVALSHA").arg(&script.hash),
        };
        command.arg("1").arg(key);
        let micros = |duration: Duration| duration.as_micros() as u64;
        match &call.request {
            Request::Hello => {
                let uptime = self.uptime.0.saturating_add(self.uptime.1.elapsed());
                command.arg(micros(self.grace)).arg(&self.run_id).arg(&self.promoted_from);
                command.arg(micros(uptime)).arg(self.site.seen.lock().contains(key));
                command.arg(micros(VOUCHED_FOR)).arg(self.clustered);
            }
            Request::Apply(batch) => self.encoder.write(batch, &mut command),
            Request::Seal(seals) => self.encoder.write_seals(seals, &mut command),
            Request::Errand(words) => _ = command.arg(micros(self.grace)).arg(words),
        }
        if is_watched(call, watching) {
            let may_have_moved = self.clustered && !matches!(call.request, Request::Hello);
            command.arg(if may_have_moved { &*self.run_id } else { "" }).arg(&self.promoted_from);
        }
        command
    }

    fn read(&mut self, call: &Call<'_>, value: Value, watching: bool, sent: Instant) -> Reply {
        let value = match value {
            Value::ServerError(error) => return self.refusal(call, &error.into()),
            value if !is_watched(call, watching) => value,
            value => match self.socket.read::<(usize, usize, Value)>(value) {
                Ok((known, prompt, value)) => {
                    self.replicas.learn(&self.site, known, prompt);
                    self.watched_at[call.bucket] = sent;
                    value
                }
                Err(error) => return Reply::Failed(self.spent.insert(error).clone()),
            },
        };
        Reply::Done { value, doubt: None }
    }

    fn refusal(&mut self, call: &Call<'_>, refusal: &RedisError) -> Reply {
        let here = &self.socket.address;
        let error = explain(here, refusal);
        self.greeted[call.bucket] = false;
        if let Some(address) =
            refusal.redirect_node().and_then(|(to, _)| Address::announced(to, here))
        {
            return Reply::Elsewhere { address, asking: refusal.code() == Some("ASK"), error };
        }
        if matches!(refusal.code(), Some("READONLY" | "FARLOCK_RESET" | "NOAUTH")) {
            self.spent = Some(error.clone());
        }
        Reply::Failed(error)
    }
}

fn is_watched(call: &Call<'_>, watching: bool) -> bool {
    watching || !matches!(call.request, Request::Apply(_))
}

#[cfg(test)]
mod tests;
