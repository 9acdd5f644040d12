//! A connection that is replaced after any failure.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::{BoxFuture, select_all};

use super::Client;
use crate::backend::{Connection, Op, Outcome};
use crate::{Error, ErrorKind, Result};

const MOST_DIALS: usize = 4;

#[derive(Default)]
pub(super) struct Link {
    connection: Option<Box<dyn Connection>>,
    /// Attempts to connect that ran out of time. They go on beside the next, since a slow
    /// handshake needs more time and a lost one needs a new start, and the two look alike.
    dials: VecDeque<BoxFuture<'static, Result<Box<dyn Connection>>>>,
}

impl Link {
    pub(super) fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    pub(super) async fn warm_up(&mut self, client: &Client, limit: Duration) {
        self.connection = self.take(client, limit).await.ok();
    }

    pub(super) async fn call<T>(
        &mut self,
        client: &Client,
        limit: Duration,
        call: impl for<'a> Fn(&'a mut dyn Connection) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        let mut connection = self.take(client, limit).await?;
        let output = within(limit, call(&mut *connection)).await?;
        self.connection = Some(connection);
        Ok(output)
    }

    pub(super) async fn apply(
        &mut self,
        client: &Client,
        limit: Duration,
        ops: &[Op],
    ) -> Result<Vec<Outcome>> {
        let mut connection = self.take(client, limit).await?;
        let outcomes = within(limit, connection.apply(ops)).await?;
        if outcomes.len() != ops.len() {
            return Err(ErrorKind::Unavailable.because(format_args!(
                "the backend gave {} outcomes for {} operations",
                outcomes.len(),
                ops.len()
            )));
        }
        self.connection = Some(connection);
        Ok(outcomes)
    }

    /// The connection is out of the link during a call, so a failed or cancelled call drops it.
    async fn take(&mut self, client: &Client, limit: Duration) -> Result<Box<dyn Connection>> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        if self.dials.len() == MOST_DIALS {
            self.dials.pop_front();
        }
        let (backend, context) = (client.backend.clone(), client.context.clone());
        self.dials.push_back(Box::pin(async move { backend.connect(&context).await }));
        let first = within(limit, async { Ok(select_all(&mut self.dials).await.0) }).await?;
        self.dials.clear();
        first
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(Error::unanswered(limit)))
}
