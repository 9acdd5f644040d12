//! A namespace on one primary, with or without replicas and Sentinels.

use std::sync::Arc;
use std::time::Duration;

use farlock_core::backend::{Connection, Context, Op, Outcome, Selection, Ticket, async_trait};
use farlock_core::{Finding, Queue, Result};

use crate::call::{Reply, Request};
use crate::errands::{self, Route};
use crate::inspect;
use crate::node::Node;
use crate::site::{Server, Site};

pub(crate) struct Primary {
    node: Node,
    site: Arc<Site>,
    context: Context,
}

fn key(context: &Context) -> String {
    format!("farlock:{{{}}}", context.options().namespace)
}

impl Primary {
    pub(crate) async fn open(server: Server, site: &Arc<Site>, context: &Context) -> Result<Self> {
        let node = Node::open(server, site, context, [key(context)].into()).await?;
        Ok(Self { node, site: site.clone(), context: context.clone() })
    }

    async fn call(&mut self, request: Request<'_>) -> Result<Reply> {
        match self.node.spent() {
            Some(error) => Err(error),
            None => Ok(self.node.run(&[request.into()]).await?.remove(0)),
        }
    }
}

impl Route for &mut Primary {
    async fn ask(&mut self, request: Request<'static>) -> Result<Reply> {
        self.call(request).await
    }
}

#[async_trait]
impl Connection for Primary {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        self.call(Request::Apply(batch.into())).await?.outcomes(batch)
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        errands::list(self, selection).await
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        errands::revoke(self, name, ticket).await
    }

    async fn sweep(&mut self) -> Result<bool> {
        let pause = self.context.options().lease;
        errands::sweep(self, pause).await
    }

    async fn ping(&mut self) -> Result<Duration> {
        errands::ping(self).await
    }

    async fn inspect(&mut self) -> Result<Vec<Finding>> {
        let server = self.site.locate().await?;
        let mut findings = inspect::server(server, &key(&self.context), &self.context).await?;
        findings.push(inspect::grace(&self.context));
        Ok(findings)
    }
}
