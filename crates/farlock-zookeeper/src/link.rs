//! A live connection, and the batched requests that all work is made of.

use std::sync::Arc;

use farlock_core::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use zookeeper_client::{
    Acls, Client, CreateMode, Error as Refusal, MultiReadResult, MultiReader, MultiWriteError,
    MultiWriteResult, MultiWriter, Stat,
};

use crate::dial::Driver;
use crate::errors::{self, disconnected, unavailable, unexpected_reply};
use crate::namespace::Namespace;
use crate::session::Session;

/// A server closes the connection over a request of 1 MB.
const REQUEST_BYTES: usize = 256 * 1024;

/// Few enough that the longest paths stay below that limit.
const READS_PER_REQUEST: usize = 256;

/// The server's answer about one node or change, as opposed to a failure of the whole request.
pub(crate) type Reply<T> = std::result::Result<T, Refusal>;

pub(crate) type Data = (Vec<u8>, Stat);

pub(crate) struct Link {
    pub(crate) session: Arc<Session>,
    pub(crate) client: Client,
    pub(crate) namespace: Namespace,
    pub(crate) ended: CancellationToken,
    /// The library panics in whoever awaits a reply if its task is dropped, so that goes last.
    parked: Mutex<Option<Driver>>,
}

pub(crate) enum Step<'a> {
    Create(String, &'a [u8], CreateMode),
    Set(String, &'a [u8]),
    Exists(String),
    Delete(String, Option<i32>),
}

/// Steps that take effect together or not at all.
pub(crate) struct Change<'a> {
    pub(crate) steps: Vec<Step<'a>>,
    /// Only neighbouring changes of one group share a transaction.
    pub(crate) group: usize,
}

pub(crate) enum Fate {
    Done(Receipt),
    Refused(Refusal),
    /// Another change in its transaction was refused.
    Undone,
}

#[derive(Default)]
pub(crate) struct Receipt {
    /// The path of the last node that the change created, and its transaction's stamp.
    pub(crate) created: Option<(String, Stat)>,
    /// How many children the last node that it wrote to had then.
    pub(crate) children: Option<i32>,
}

impl Link {
    pub(crate) fn new(session: Arc<Session>, client: Client, namespace: Namespace) -> Self {
        Self { session, client, namespace, ended: CancellationToken::new(), parked: None.into() }
    }

    pub(crate) fn end(&self, driver: Option<Driver>) {
        *self.parked.lock() = driver;
        self.ended.cancel();
    }

    /// All work goes through here, since requests are not answered once the link has ended.
    pub(crate) async fn while_up<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.ended.run_until_cancelled(work).await.unwrap_or_else(|| Err(disconnected()))
    }

    /// Writes to the fence node. A server that is cut off still answers reads and pings, so only
    /// this proves the session alive. `mtime` is the leader's time.
    pub(crate) async fn stamp(&self) -> Result<Stat> {
        self.check_stamp(self.client.set_data(&self.session.layout.fence, b"", None).await)
    }

    fn check_stamp(&self, stamp: Reply<Stat>) -> Result<Stat> {
        let fence = &self.session.layout.fence;
        match stamp {
            Ok(stamp) if stamp.czxid == self.namespace.fence.czxid => Ok(stamp),
            Ok(_) | Err(Refusal::NoNode) => {
                // The next connection opens the namespace afresh.
                self.ended.cancel();
                Err(unavailable(format_args!("{fence:?} was deleted")))
            }
            Err(refusal) => Err(errors::at(fence, refusal)),
        }
    }

    /// Lists each path. Like every request here, it is sent at the call and not at the first poll.
    pub(crate) fn children(
        &self,
        paths: &[String],
    ) -> impl Future<Output = Result<Vec<Reply<Vec<String>>>>> + use<'_> {
        self.read(paths, MultiReader::add_get_children, |result| match result {
            MultiReadResult::Children { children } => Some(children),
            _ => None,
        })
    }

    pub(crate) fn data(
        &self,
        paths: &[String],
    ) -> impl Future<Output = Result<Vec<Reply<Data>>>> + use<'_> {
        self.read(paths, MultiReader::add_get_data, |result| match result {
            MultiReadResult::Data { data, stat } => Some((data, stat)),
            _ => None,
        })
    }

    fn read<'a, T>(
        &'a self,
        paths: &[String],
        add: fn(&mut MultiReader<'a>, &str) -> Reply<()>,
        pick: fn(MultiReadResult) -> Option<T>,
    ) -> impl Future<Output = Result<Vec<Reply<T>>>> + use<'a, T> {
        let send = |paths: &[String]| {
            let mut reader = self.client.new_multi_reader();
            paths.iter().try_for_each(|path| add(&mut reader, path))?;
            Ok(reader.commit())
        };
        let requests: Reply<Vec<_>> = paths.chunks(READS_PER_REQUEST).map(send).collect();
        let count = paths.len();
        async move {
            let mut replies = Vec::with_capacity(count);
            for request in requests.map_err(|refusal| self.failed(refusal))? {
                for result in request.await.map_err(|refusal| self.failed(refusal))? {
                    replies.push(match result {
                        MultiReadResult::Error { err } => Err(err),
                        result => Ok(pick(result).ok_or_else(unexpected_reply)?),
                    });
                }
            }
            if replies.len() == count { Ok(replies) } else { Err(unexpected_reply()) }
        }
    }

    /// Sends changes in as few transactions as their groups and sizes allow, all at once. A
    /// transaction that creates a node is stamped, since servers before 3.8.2 do not say its zxid.
    pub(crate) fn commit<'a>(
        &'a self,
        changes: &'a [Change<'a>],
    ) -> impl Future<Output = Result<Vec<Fate>>> {
        let mut bytes = 0;
        let transactions = changes.chunk_by(|change, next| {
            bytes += change.steps.iter().map(|step| self.bytes(step)).sum::<usize>();
            let shares = change.group == next.group && bytes < REQUEST_BYTES;
            bytes *= usize::from(shares);
            shares
        });
        let send = |changes: &'a [Change<'a>]| {
            let mut writer = self.client.new_multi_writer();
            let steps = || changes.iter().flat_map(|change| &change.steps);
            steps().try_for_each(|step| self.add(&mut writer, step))?;
            if steps().any(|step| matches!(step, Step::Create(..))) {
                writer.add_set_data(&self.session.layout.fence, b"", None)?;
            }
            Ok((changes, writer.commit()))
        };
        let requests: Reply<Vec<_>> = transactions.map(send).collect();
        async move {
            let mut fates = Vec::with_capacity(changes.len());
            for (changes, request) in requests.map_err(|refusal| self.failed(refusal))? {
                match request.await {
                    Ok(results) => self.done(changes, results, &mut fates)?,
                    Err(MultiWriteError::OperationFailed { index, source }) => {
                        self.refused(changes, index, source, &mut fates)?;
                    }
                    Err(MultiWriteError::RequestFailed { source }) => {
                        return Err(self.failed(source));
                    }
                }
            }
            Ok(fates)
        }
    }

    /// Commits one change.
    pub(crate) async fn change(&self, steps: Vec<Step<'_>>) -> Result<Reply<()>> {
        match self.commit(&[Change { steps, group: 0 }]).await?.pop() {
            Some(Fate::Done(_)) => Ok(Ok(())),
            Some(Fate::Refused(refusal)) => Ok(Err(refusal)),
            _ => Err(unexpected_reply()),
        }
    }

    fn bytes(&self, step: &Step<'_>) -> usize {
        const HEADERS: usize = 32;
        match step {
            Step::Create(path, data, _) => {
                let acl = self.namespace.acl.iter().map(|entry| HEADERS + entry.id().len());
                HEADERS + path.len() + data.len() + acl.sum::<usize>()
            }
            Step::Set(path, data) => HEADERS + path.len() + data.len(),
            Step::Exists(path) | Step::Delete(path, _) => HEADERS + path.len(),
        }
    }

    fn add(&self, writer: &mut MultiWriter<'_>, step: &Step<'_>) -> Reply<()> {
        match step {
            Step::Create(path, data, mode) => {
                writer.add_create(path, data, &mode.with_acls(Acls::new(&self.namespace.acl)))
            }
            Step::Set(path, data) => writer.add_set_data(path, data, None),
            Step::Exists(path) => writer.add_check_version(path, -1),
            Step::Delete(path, version) => writer.add_delete(path, *version),
        }
    }

    fn done(
        &self,
        changes: &[Change<'_>],
        mut results: Vec<MultiWriteResult>,
        fates: &mut Vec<Fate>,
    ) -> Result<()> {
        let steps: usize = changes.iter().map(|change| change.steps.len()).sum();
        let stamp = match results.get_mut(steps..).ok_or_else(unexpected_reply)? {
            [MultiWriteResult::SetData { stat }] => Some(self.check_stamp(Ok(*stat))?),
            _ => None,
        };
        let mut results = results.into_iter();
        for change in changes {
            let mut receipt = Receipt::default();
            for result in results.by_ref().take(change.steps.len()) {
                match result {
                    MultiWriteResult::Create { path, .. } => {
                        receipt.created = Some(path).zip(stamp)
                    }
                    MultiWriteResult::SetData { stat } => {
                        receipt.children = Some(stat.num_children)
                    }
                    _ => {}
                }
            }
            fates.push(Fate::Done(receipt));
        }
        Ok(())
    }

    fn refused(
        &self,
        changes: &[Change<'_>],
        index: usize,
        refusal: Refusal,
        fates: &mut Vec<Fate>,
    ) -> Result<()> {
        let mut start = 0;
        for change in changes {
            let steps = start..start + change.steps.len();
            start = steps.end;
            let is_cause = steps.contains(&index);
            fates.push(if is_cause { Fate::Refused(refusal.clone()) } else { Fate::Undone });
        }
        if index < start { Ok(()) } else { self.check_stamp(Err(refusal)).map(drop) }
    }

    pub(crate) fn failed(&self, refusal: Refusal) -> farlock_core::Error {
        errors::at(&self.session.layout.namespace, refusal)
    }
}
