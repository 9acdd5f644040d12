//! A connection to the table.

use std::time::Duration;

use farlock_core::backend::{
    Connection, Context, Name, Op, Outcome, Selection, Ticket, async_trait,
};
use farlock_core::{Error, ErrorKind, Finding, Result};
use uuid::Uuid;

use crate::dialect::literal;
use crate::queue::Queue;
use crate::reads::{Key, Reads};
use crate::record::{FORMAT, Header, Record, claimant_text};
use crate::sighting::Sighting;
use crate::writes::{Change, Writer, Writes};
use crate::{Database, Micros, Notes, Trip, duration, micros};

/// What a backend found out about the server at the other end of a new connection.
#[derive(Debug)]
pub struct Server {
    /// Tells it from its replicas. When the table turns up on another server, that one has been
    /// promoted, and gets the restart grace.
    pub identity: Vec<u8>,
    /// An SQL condition that holds while the connection leads to this server, and it takes writes.
    pub is_fit: String,
    /// Whether it has been a replica, and so may have missed the table's very creation.
    pub was_replica: bool,
    /// How long it has run, if it can lose commits in a crash.
    pub forgetful_uptime: Option<Duration>,
}

/// The error for a connection whose server is not, or no longer, [fit](Server::is_fit).
pub fn replaced() -> Error {
    ErrorKind::Unavailable.because("the server has turned read-only or been replaced")
}

/// The rows of one query but for the header, sorted by key.
#[derive(Default)]
pub(crate) struct Snapshot(Vec<Record>);

impl Snapshot {
    pub(crate) fn of(&self, key: &Key) -> &[Record] {
        let from_key = &self.0[self.0.partition_point(|record| record.key < key.bytes)..];
        &from_key[..from_key.iter().take_while(|record| record.key == key.bytes).count()]
    }

    pub(crate) fn locks(&self) -> impl Iterator<Item = &[Record]> {
        self.0.chunk_by(|a, b| a.key == b.key)
    }

    /// The key in whose rows the query's `limit`, which counts the header, may have ended it.
    pub(crate) fn cut_at(&self, limit: usize) -> Option<&[u8]> {
        self.0.last().filter(|_| self.0.len() + 1 >= limit).map(|record| &record.key[..])
    }
}

/// A [`Connection`] over any [`Database`].
pub struct Table<D> {
    pub(crate) database: D,
    identity: Vec<u8>,
    /// The promotion that `grace_end` follows from. An idle connection can sleep through a
    /// failover and its reversal.
    promoted: Option<Micros>,
    namespace: String,
    /// The end of the restart grace by the store's clock, or zero once it is over.
    grace_end: Micros,
    pub(crate) client: Uuid,
    pub(crate) notes: Notes,
    pub(crate) reads: Reads,
    pub(crate) writer: Writer,
    /// As last read.
    pub(crate) header: Header,
    /// Where a sweep that is under way has got to.
    pub(crate) sweep_cursor: Option<Key>,
    /// The lock in whose line a claim was last seen. Its seat is not worth trying blindly.
    pub(crate) crowded: Option<Name>,
    pub(crate) sighting: Option<Sighting>,
}

impl<D: Database> Table<D> {
    /// Writes the header if there is none, and notices a promotion.
    pub async fn open(
        database: D,
        server: Server,
        context: &Context,
        notes: Notes,
    ) -> Result<Self> {
        let (dialect, options) = (D::DIALECT, context.options());
        let claimant = literal(claimant_text(context.claimant()).as_bytes());
        let mut table = Self {
            database,
            identity: server.identity,
            promoted: None,
            namespace: options.namespace.clone(),
            grace_end: 0,
            client: context.claimant().id,
            notes,
            reads: Reads { dialect, is_fit: server.is_fit },
            writer: Writer { dialect, lease: micros(options.lease), claimant },
            header: Header::default(),
            sweep_cursor: None,
            crowded: None,
            sighting: None,
        };
        // The usual connection writes nothing, and so waits for no commit.
        let mut trip = Trip { after: Some(table.reads.rows(&[], &[])), ..Trip::default() };
        let mut results = table.database.run(&trip).await?.results;
        // A former primary that is back without what was granted elsewhere still has its own
        // header. Only a client that has seen a later promotion can tell.
        let seen = table.notes.lock().promoted;
        let latest = seen.unwrap_or(0);
        let is_current =
            |header: &Record| header.value == table.identity && header.expire_time >= latest;
        if !results.iter().flatten().any(is_current) {
            let identity = literal(&table.identity);
            trip.writes.push(format!(
                "INSERT INTO farlock (lock_key,lock_value,mode,ticket,expire_time) \
                 VALUES (x'',{identity},'{FORMAT}',0,{}) {} expire_time=CASE \
                 WHEN lock_value={identity} AND expire_time>={latest} THEN expire_time \
                 ELSE @now END,lock_value={identity}",
                if server.was_replica || seen.is_some() { "@now" } else { "0" },
                dialect.on_conflict,
            ));
            results = table.database.run(&trip).await?.results;
        }
        table.snapshot(results.pop())?;
        table.promoted = Some(table.header.promoted);
        table.notes.lock().promoted = table.promoted;
        if !options.restart_grace.is_zero() {
            let Header { promoted, now, .. } = table.header;
            let started = server.forgetful_uptime.map_or(0, |uptime| now - micros(uptime));
            table.grace_end = promoted.max(started).min(now) + micros(options.restart_grace);
        }
        Ok(table)
    }

    pub(crate) fn key(&self, name: &str) -> Key {
        Key::new([&self.namespace, "/", name].concat().into_bytes())
    }

    pub(crate) fn grace_left(&self) -> Micros {
        (self.grace_end - self.header.now).max(0)
    }

    /// Gives what the queries before and after the writes found.
    pub(crate) async fn run(&mut self, trip: &Trip) -> Result<[Snapshot; 2]> {
        let mut results = self.database.run(trip).await?.results.into_iter();
        let mut next = |query: &Option<String>| match query {
            Some(_) => self.snapshot(results.next()),
            None => Ok(Snapshot::default()),
        };
        Ok([next(&trip.before)?, next(&trip.after)?])
    }

    pub(crate) async fn read(&mut self, writes: Vec<String>, query: String) -> Result<Snapshot> {
        let [_, after] = self.run(&Trip { before: None, writes, after: Some(query) }).await?;
        Ok(after)
    }

    fn snapshot(&mut self, records: Option<Vec<Record>>) -> Result<Snapshot> {
        let mut records = records.unwrap_or_default();
        records.sort_by(|a, b| a.key.cmp(&b.key));
        let is_header = |record: &Record| {
            record.key.is_empty()
                && record.slot.is_empty()
                && record.value == self.identity
                && self.promoted.is_none_or(|promoted| promoted == record.expire_time)
        };
        let header = records.iter().position(is_header).ok_or_else(replaced)?;
        self.header = Header::of(&records.remove(header))?;
        if self.grace_left() == 0 {
            self.grace_end = 0;
        }
        Ok(Snapshot(records))
    }
}

#[async_trait]
impl<D: Database> Connection for Table<D> {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        self.apply_batch(batch).await
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<farlock_core::Queue>> {
        let (first, last) = match selection {
            Selection::Name(name) => (self.key(name), self.key(name)),
            // No UTF-8 has this byte.
            Selection::Prefix(prefix) => {
                (self.key(prefix), Key::new([self.key(prefix).bytes, vec![0xFF]].concat()))
            }
        };
        let snapshot = self.read(Vec::new(), self.reads.between(&first, &last)).await?;
        let describe = |records: &[Record]| {
            let name = String::from_utf8_lossy(records[0].key.get(self.namespace.len() + 1..)?);
            let claims = Queue::of(records, usize::MAX).ok().map(|queue| queue.describe());
            let (damaged, claims) = (claims.is_none(), claims.unwrap_or_default());
            let queue = farlock_core::Queue { name: name.into_owned(), claims, damaged };
            (damaged || !queue.claims.is_empty()).then_some(queue)
        };
        Ok(snapshot.locks().filter_map(describe).collect())
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        let key = self.key(name);
        let snapshot = self.read(Vec::new(), self.reads.between(&key, &key)).await?;
        let queue =
            Queue::of(snapshot.of(&key), usize::MAX).map_err(|damage| damage.error(name))?;
        let holders = queue.describe().iter().filter(|claim| claim.granted).count();
        let mut holders = queue.claims.iter().filter(|claim| claim.is_live()).take(holders);
        let Some(claim) = holders.find(|claim| claim.ticket() == ticket) else { return Ok(false) };
        let mut writes = Writes::default();
        writes.change(&key, claim, Change::Revoke);
        let writes = writes.statements(&self.writer, &self.header);
        self.read(writes, self.reads.rows(&[], &[])).await.map(|_| true)
    }

    async fn sweep(&mut self) -> Result<bool> {
        self.sweep_page().await
    }

    async fn ping(&mut self) -> Result<Duration> {
        self.read(Vec::new(), self.reads.rows(&[], &[])).await?;
        Ok(duration(self.grace_left()))
    }

    async fn inspect(&mut self) -> Result<Vec<Finding>> {
        self.database.inspect().await
    }
}
