//! One connection to each of Redlock's servers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use farlock_core::backend::{Connection, Context, Op, Outcome, Selection, Ticket, async_trait};
use farlock_core::{ClaimInfo, ErrorKind, Finding, Queue, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use super::rounds::Rounds;
use super::tally::{majority, no_majority};
use super::{Voters, address};
use crate::node::Node;
use crate::patience::{Patience, within};
use crate::remote::Remote;
use crate::{errands, inspect};

/// How long an errand that has a majority's answers waits for each of the rest.
const STRAGGLERS: Duration = Duration::from_millis(250);

pub(super) struct Panel {
    servers: Vec<Remote>,
    voters: Arc<Voters>,
    context: Context,
    patience: Patience,
}

fn key(context: &Context) -> String {
    format!("farlock:{{{}}}:redlock", context.options().namespace)
}

impl Panel {
    pub(super) fn new(voters: &Arc<Voters>, context: &Context) -> Self {
        let patience = Patience::new(context.options());
        let remote = |index: usize| {
            let shared = (voters.clone(), context.clone());
            let open = move || {
                let (voters, context) = shared.clone();
                async move {
                    let server = voters.locate(index).await?;
                    Node::open(server, &voters.sites[index], &context, [key(&context)].into()).await
                }
            };
            Remote::spawn(address(&voters.sites[index].authority).clone(), patience, open)
        };
        let servers = (0..voters.sites.len()).map(remote).collect();
        Self { servers, voters: voters.clone(), context: context.clone(), patience }
    }

    /// Runs an errand on all servers. It fails unless a majority succeeds.
    async fn ask_all<'a, T, F>(&'a self, errand: impl Fn(&'a Remote) -> F) -> Result<Vec<Result<T>>>
    where
        F: Future<Output = Result<T>>,
    {
        let mut pending: FuturesUnordered<_> = self.servers.iter().map(errand).collect();
        let mut results = Vec::new();
        while results.iter().flatten().count() < majority(self.servers.len()) {
            let Some(result) = pending.next().await else {
                let errors = results.iter().filter_map(|result: &Result<T>| result.as_ref().err());
                return Err(no_majority(self.servers.len(), errors));
            };
            results.push(result);
        }
        while let Ok(Some(result)) = timeout(STRAGGLERS, pending.next()).await {
            results.push(result);
        }
        Ok(results)
    }
}

#[async_trait]
impl Connection for Panel {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let limit = self.patience.for_batch(batch);
        Ok(Rounds { servers: &self.servers, ballots: &self.voters.ballots, limit }
            .apply(batch)
            .await)
    }

    /// Lists what a majority has, or may have if some servers are silent.
    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        let listings = self.ask_all(|server| errands::list(server, selection)).await?;
        let silent = self.servers.len() - listings.iter().flatten().count();
        let counts = |copies: usize| copies > 0 && copies + silent >= majority(self.servers.len());
        let mut by_name: BTreeMap<String, (usize, Vec<ClaimInfo>)> = BTreeMap::new();
        for queue in listings.into_iter().flatten().flatten() {
            let (damaged, claims) = by_name.entry(queue.name).or_default();
            *damaged += usize::from(queue.damaged);
            claims.extend(queue.claims);
        }
        let merge = |(name, (damaged, mut claims)): (String, (usize, Vec<ClaimInfo>))| {
            let identity = |claim: &ClaimInfo| (claim.fence, claim.claimant.id, claim.serial);
            claims.sort_by_key(|claim| (identity(claim), !claim.revoked));
            let copies = claims.chunk_by(|a, b| identity(a) == identity(b));
            let claims =
                copies.filter(|copies| counts(copies.len())).map(|copies| copies[0].clone());
            Queue { name, claims: claims.collect(), damaged: counts(damaged) }
        };
        let queues = by_name.into_iter().map(merge);
        Ok(queues.filter(|queue| queue.damaged || !queue.claims.is_empty()).collect())
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        let results = self.ask_all(|server| errands::revoke(server, name, ticket)).await?;
        let lacking = results.iter().filter(|result| **result == Ok(false)).count();
        Ok(self.servers.len() - lacking >= majority(self.servers.len()))
    }

    async fn sweep(&mut self) -> Result<bool> {
        let pause = self.context.options().lease;
        self.voters.ballots.lock().sweep(Instant::now(), pause);
        Ok(self.ask_all(|server| errands::sweep(server, pause)).await?.contains(&Ok(true)))
    }

    /// A server that is set up wrongly is reported even if the others would do without it.
    async fn ping(&mut self) -> Result<Duration> {
        let mut graces = Vec::new();
        for result in self.ask_all(errands::ping).await? {
            match result {
                Ok(grace) => graces.push(grace),
                Err(error) if error.kind() == ErrorKind::Unavailable => {}
                Err(error) => return Err(error),
            }
        }
        graces.sort_unstable();
        Ok(graces.get(majority(self.servers.len()) - 1).copied().unwrap_or_default())
    }

    async fn inspect(&mut self) -> Result<Vec<Finding>> {
        let this = &*self;
        let servers = this.servers.iter().enumerate().map(|(index, remote)| async move {
            let findings = async {
                inspect::server(
                    this.voters.locate(index).await?,
                    &key(&this.context),
                    &this.context,
                )
                .await
            };
            let findings = within(this.patience.ordinary, &remote.address, findings).await;
            inspect::one_of_several(&remote.address, findings)
        });
        let mut findings = futures_util::future::join_all(servers).await.concat();
        findings.push(inspect::grace(&self.context));
        Ok(findings)
    }
}
