//! A namespace on a cluster: one pipeline of script calls to each shard, all shards at once.

mod buckets;
mod topology;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use buckets::{BUCKETS, bucket};
use farlock_core::backend::{Connection, Context, Op, Outcome, Selection, Ticket, async_trait};
use farlock_core::{ErrorKind, Finding, Queue, Result};
use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
pub(crate) use topology::Topology;

use crate::call::{Call, Reply, Request};
use crate::errands::{self, Route};
use crate::inspect;
use crate::net::Address;
use crate::node::Node;
use crate::patience::{Patience, within};
use crate::remote::Remote;
use crate::site::{Server, Site};

/// Enough for `MOVED`, `ASK`, and a migration that ends in between.
const REDIRECTIONS: usize = 4;

pub(crate) struct Cluster {
    site: Arc<Site>,
    context: Context,
    patience: Patience,
    keys: Arc<[String]>,
    shards: HashMap<Address, Remote>,
    refreshing: JoinSet<()>,
}

impl Cluster {
    pub(crate) async fn discover(mut node: Server, site: &Site) -> Result<()> {
        site.topology.learn_from(&mut node.socket, &site.dialer).await
    }

    pub(crate) fn new(site: &Arc<Site>, context: &Context) -> Self {
        let mut cluster = Self {
            site: site.clone(),
            context: context.clone(),
            patience: Patience::new(context.options()),
            keys: buckets::keys(&context.options().namespace),
            shards: HashMap::new(),
            refreshing: JoinSet::new(),
        };
        cluster.owners().iter().for_each(|(owner, _)| cluster.connect(owner));
        cluster
    }

    /// Each node that has buckets, with the first of them.
    fn owners(&self) -> Vec<(Address, usize)> {
        let mut owners: Vec<(Address, usize)> = Vec::new();
        for bucket in 0..BUCKETS {
            let owner = self.site.topology.owner(bucket);
            let new = owner.filter(|owner| owners.iter().all(|(known, _)| known != owner));
            owners.extend(new.map(|owner| (owner, bucket)));
        }
        owners
    }

    fn connect(&mut self, address: &Address) {
        if self.shards.contains_key(address) {
            return;
        }
        let shared = (address.clone(), self.site.clone(), self.context.clone(), self.keys.clone());
        let open = move || {
            let (address, site, context, keys) = shared.clone();
            async move { Node::open(visit(&site, &address).await?, &site, &context, keys).await }
        };
        self.shards.insert(address.clone(), Remote::spawn(address.clone(), self.patience, open));
    }

    /// Gives a reply for each call, of which each is for another bucket.
    async fn route(&mut self, mut calls: Vec<Call<'static>>, limit: Duration) -> Vec<Reply> {
        let deadline = Instant::now() + limit;
        let unowned = ErrorKind::Unavailable.because("no node of the cluster has this lock's slot");
        let mut replies = vec![Reply::Failed(unowned); calls.len()];
        let mut targets: Vec<_> =
            calls.iter().map(|call| self.site.topology.owner(call.bucket)).collect();
        let mut moved = false;
        for _ in 0..=REDIRECTIONS {
            let mut shares: HashMap<Address, Vec<usize>> = HashMap::new();
            for (index, target) in targets.iter_mut().enumerate() {
                target.take().into_iter().for_each(|at| shares.entry(at).or_default().push(index));
            }
            shares.keys().for_each(|address| self.connect(address));
            let send = |(address, share): (&Address, &Vec<usize>)| {
                let calls = share.iter().map(|&index| calls[index].clone()).collect();
                self.shards[address].send(calls, deadline.saturating_duration_since(Instant::now()))
            };
            let answers = join_all(shares.iter().map(send)).await;
            for (share, answer) in shares.values().zip(answers) {
                let answer = answer.unwrap_or_else(|error| vec![Reply::Failed(error); share.len()]);
                for (&index, reply) in share.iter().zip(answer) {
                    if let Reply::Elsewhere { address, asking, .. } = &reply {
                        let (bucket, to) = (calls[index].bucket, address.clone());
                        targets[index] = Some(self.site.topology.redirect(bucket, to, !asking));
                        (calls[index].asking, moved) = (*asking, true);
                    }
                    replies[index] = reply;
                }
            }
            if targets.iter().all(Option::is_none) {
                break;
            }
        }
        if moved || !replies.iter().all(|reply| matches!(reply, Reply::Done { doubt: None, .. })) {
            self.refresh();
        }
        replies
    }

    /// Learns the topology anew in the background, and lets go of nodes that have no buckets.
    fn refresh(&mut self) {
        while self.refreshing.try_join_next().is_some() {}
        if !self.refreshing.is_empty() {
            return;
        }
        let owners = self.owners();
        self.shards.retain(|address, _| owners.iter().any(|(owner, _)| owner == address));
        let (site, limit) = (self.site.clone(), self.patience.shortest());
        self.refreshing.spawn(async move {
            let seeds = site.authority.seeds();
            let _ = timeout(limit, site.topology.refresh(&site.dialer, seeds)).await;
            sleep(limit / 8).await;
        });
    }
}

async fn visit(site: &Site, address: &Address) -> Result<Server> {
    let server = site.visit(address).await?;
    if !server.is_clustered() {
        return Err(ErrorKind::Unavailable
            .because(format_args!("Redis at {address} is no longer a cluster node")));
    }
    Ok(Server { replicas: site.topology.replicas_of(address), ..server })
}

struct Bucket<'a>(&'a mut Cluster, usize);

impl Route for Bucket<'_> {
    async fn ask(&mut self, request: Request<'static>) -> Result<Reply> {
        let (call, limit) = (Call { bucket: self.1, ..request.into() }, self.0.patience.ordinary);
        Ok(self.0.route(vec![call], limit).await.remove(0))
    }
}

#[async_trait]
impl Connection for Cluster {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let homes: Vec<usize> = batch.iter().map(|op| bucket(&op.name)).collect();
        let mut parts: [Vec<Op>; BUCKETS] = Default::default();
        batch.iter().zip(&homes).for_each(|(op, &home)| parts[home].push(op.clone()));
        let used = || (0..BUCKETS).filter(|&bucket| !parts[bucket].is_empty());
        let call =
            |bucket: usize| Call { bucket, ..Request::Apply(parts[bucket].clone().into()).into() };
        let replies = self.route(used().map(call).collect(), self.patience.for_batch(batch)).await;
        let mut outcomes: [std::vec::IntoIter<Outcome>; BUCKETS] = Default::default();
        for (bucket, reply) in used().zip(replies) {
            let failed = |error| vec![Outcome::Failed(error); parts[bucket].len()];
            outcomes[bucket] = reply.outcomes(&parts[bucket]).unwrap_or_else(failed).into_iter();
        }
        Ok(homes.into_iter().filter_map(|home| outcomes[home].next()).collect())
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        if let Selection::Name(name) = selection {
            return errands::list(Bucket(self, bucket(name)), selection).await;
        }
        let mut queues = Vec::new();
        for bucket in 0..BUCKETS {
            queues.extend(errands::list(Bucket(self, bucket), selection).await?);
        }
        Ok(queues)
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        errands::revoke(Bucket(self, bucket(name)), name, ticket).await
    }

    async fn sweep(&mut self) -> Result<bool> {
        let (pause, mut more) = (self.context.options().lease, false);
        for bucket in 0..BUCKETS {
            // A shard that is down is swept once it is back.
            more |= errands::sweep(Bucket(self, bucket), pause).await.unwrap_or(false);
        }
        Ok(more)
    }

    /// A shard that is down fails its own locks, but does not keep a client from starting.
    async fn ping(&mut self) -> Result<Duration> {
        let hellos = (0..BUCKETS).map(|bucket| Call { bucket, ..Request::Hello.into() }).collect();
        let (mut longest, mut outage) = (None, None);
        for reply in self.route(hellos, self.patience.ordinary).await {
            match reply.grace_left() {
                Ok(left) => longest = longest.max(Some(left)),
                Err(error) if error.kind() == ErrorKind::Unavailable => outage = Some(error),
                Err(error) => return Err(error),
            }
        }
        outage.filter(|_| longest.is_none()).map_or(Ok(longest.unwrap_or_default()), Err)
    }

    async fn inspect(&mut self) -> Result<Vec<Finding>> {
        let (site, context, keys, limit) =
            (&self.site, &self.context, &self.keys, self.patience.ordinary);
        let shards = self.owners().into_iter().map(|(owner, bucket)| async move {
            let findings =
                async { inspect::server(visit(site, &owner).await?, &keys[bucket], context).await };
            inspect::one_of_several(&owner, within(limit, &owner, findings).await)
        });
        let mut findings = join_all(shards).await.concat();
        findings.push(inspect::primaries(site.topology.primaries()));
        findings.push(inspect::grace(context));
        Ok(findings)
    }
}
