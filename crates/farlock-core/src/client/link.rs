//! A connection that is replaced after any failure.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Client;
use crate::backend::{Connection, Op, Outcome};
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Link(Option<Box<dyn Connection>>);

impl Link {
    pub(super) fn is_connected(&self) -> bool {
        self.0.is_some()
    }

    pub(super) async fn warm_up(&mut self, client: &Client, limit: Duration) {
        self.0 = self.take(client, limit).await.ok();
    }

    pub(super) async fn call<T>(
        &mut self,
        client: &Client,
        limit: Duration,
        call: impl for<'a> Fn(&'a mut dyn Connection) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        let mut connection = self.take(client, limit).await?;
        let output = within(limit, call(&mut *connection)).await?;
        self.0 = Some(connection);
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
        self.0 = Some(connection);
        Ok(outcomes)
    }

    /// The connection is out of the link during a call, so a failed or cancelled call drops it.
    async fn take(&mut self, client: &Client, limit: Duration) -> Result<Box<dyn Connection>> {
        match self.0.take() {
            Some(connection) => Ok(connection),
            None => within(limit, client.backend.connect(&client.context)).await,
        }
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(Error::unanswered(limit)))
}
