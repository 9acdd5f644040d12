//! A [`Node`] on a task of its own, so that one silent server among several holds up nobody else.
//!
//! Calls reach the server in the order in which they were sent, whether or not anyone still waits
//! for them. While the server is known to be down they fail at once, and the task reconnects.

use std::sync::Arc;
use std::time::Duration;

use farlock_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::call::{Call, Reply, Request};
use crate::errands::Route;
use crate::errors::silent;
use crate::net::Address;
use crate::node::Node;
use crate::patience::{Patience, within};

/// How many sends may wait for a server that is slower than the others.
const BACKLOG: usize = 128;

pub(crate) struct Remote {
    pub(crate) address: Address,
    jobs: mpsc::Sender<Job>,
    trouble: Trouble,
    patience: Patience,
    task: JoinHandle<()>,
}

type Trouble = Arc<Mutex<Option<Error>>>;

struct Job {
    calls: Vec<Call<'static>>,
    limit: Duration,
    replies: oneshot::Sender<Result<Vec<Reply>>>,
}

impl Remote {
    pub(crate) fn spawn<F: Future<Output = Result<Node>> + Send>(
        address: Address,
        patience: Patience,
        open: impl Fn() -> F + Send + 'static,
    ) -> Self {
        let (jobs, mut inbox) = mpsc::channel::<Job>(BACKLOG);
        let trouble = Trouble::default();
        let (at, noted) = (address.clone(), trouble.clone());
        let task = tokio::spawn(async move {
            loop {
                let (error, pause) = match within(patience.ordinary, &at, open()).await {
                    Ok(node) => {
                        *noted.lock() = None;
                        match serve(node, &at, &mut inbox).await {
                            Ok(()) => continue,
                            Err(error) => (error, Duration::ZERO),
                        }
                    }
                    Err(error) => {
                        (error, (patience.shortest() / 4).min(Duration::from_millis(250)))
                    }
                };
                *noted.lock() = Some(error.clone());
                while let Ok(job) = inbox.try_recv() {
                    let _ = job.replies.send(Err(error.clone()));
                }
                tokio::time::sleep(pause).await;
            }
        });
        Self { address, jobs, trouble, patience, task }
    }

    /// Sends at once, even if the future is never polled.
    pub(crate) fn send(
        &self,
        calls: Vec<Call<'static>>,
        limit: Duration,
    ) -> impl Future<Output = Result<Vec<Reply>>> + Send + '_ {
        let (replies, replied) = oneshot::channel();
        let behind = |_| {
            ErrorKind::Unavailable.because(format_args!("Redis at {} is far behind", self.address))
        };
        let sent = match self.trouble.lock().clone() {
            Some(error) => Err(error),
            None => self.jobs.try_send(Job { calls, limit, replies }).map_err(behind),
        };
        within(limit, &self.address, async move {
            sent?;
            replied.await.unwrap_or_else(|_| Err(silent(&self.address, limit)))
        })
    }

    pub(crate) fn call(
        &self,
        request: Request<'static>,
        limit: Duration,
    ) -> impl Future<Output = Result<Reply>> + Send + '_ {
        let replies = self.send(vec![request.into()], limit);
        async { Ok(replies.await?.remove(0)) }
    }
}

impl Route for &Remote {
    async fn ask(&mut self, request: Request<'static>) -> Result<Reply> {
        self.call(request, self.patience.ordinary).await
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Serves until the node fails, is spent or is closed. Whatever has piled up shares one round trip.
async fn serve(mut node: Node, at: &Address, inbox: &mut mpsc::Receiver<Job>) -> Result<()> {
    let mut jobs = Vec::new();
    while node.spent().is_none() {
        tokio::select! {
            biased;
            // Otherwise a restart would cost the next renewal, which is to put the claims back.
            () = node.closed() => break,
            count = inbox.recv_many(&mut jobs, BACKLOG) => if count == 0 { break },
        }
        let counts: Vec<usize> = jobs.iter().map(|job| job.calls.len()).collect();
        let calls: Vec<_> = jobs.iter_mut().flat_map(|job| job.calls.drain(..)).collect();
        let limit = jobs.iter().map(|job| job.limit).max().unwrap_or_default();
        let mut result = within(limit, at, node.run(&calls)).await.map(Vec::into_iter);
        for (job, count) in jobs.drain(..).zip(counts) {
            let replies = result.as_mut().map(|replies| replies.take(count).collect());
            let _ = job.replies.send(replies.map_err(|error| error.clone()));
        }
        result?;
    }
    Ok(())
}
