//! A store in this process's memory, for tests and single-process programs.

mod table;

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;
pub use table::Table;
use uuid::Uuid;

use crate::backend::{
    Backend, Capabilities, Connection, Context, Hint, Op, Outcome, Selection, Ticket, async_trait,
};
use crate::{ClaimInfo, Clock, ErrorKind, Locks, Moment, Options, Queue, Result, StoreUrl};

/// The memory backend. Clones share one store, whose clients must all use the same
/// [`Clock`].
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<Store>>);

#[derive(Default)]
struct Store {
    namespaces: HashMap<String, Table>,
    listeners: HashMap<Uuid, Context>,
}

impl Memory {
    /// A new, empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// The store that every `memory:` URL in this process leads to.
    pub fn from_url(url: StoreUrl) -> Result<Self> {
        static PROCESS_WIDE: LazyLock<Memory> = LazyLock::new(Memory::new);
        if !url.address().trim_matches('/').is_empty() {
            return Err(ErrorKind::Misconfigured.because(
                "memory: takes no address; keep locks apart with memory:?namespace=NAME",
            ));
        }
        url.finish()?;
        Ok(PROCESS_WIDE.clone())
    }

    /// A client for a test, which keeps time by tokio's clock and so works when that is paused.
    /// It needs a runtime.
    pub fn test_client(&self) -> Result<Locks> {
        Locks::connect_lazy(self.clone(), Options { clock: Clock::Tokio, ..Options::default() })
    }

    /// Makes the present holders of `name`, in every namespace, lose it at once.
    pub fn lose(&self, name: &str) {
        let listeners: Vec<Context> = self.0.lock().listeners.values().cloned().collect();
        let mut losers = Vec::new();
        for context in listeners {
            let access = Access { store: self.clone(), context };
            let queues = access.with_table(|table, now| table.list(now, Selection::Name(name)));
            let own = |holder: &&ClaimInfo| holder.claimant.id == access.context.claimant().id;
            let holders = queues.iter().flat_map(Queue::holders).filter(own);
            losers.extend(holders.map(|holder| (access.context.clone(), holder.serial)));
        }
        losers.into_iter().for_each(|(context, serial)| context.hint(Hint::Gone(serial)));
    }

    /// How many names have something stored in `namespace`.
    pub fn stored_names(&self, namespace: &str) -> usize {
        self.0.lock().namespaces.get(namespace).map_or(0, Table::stored_names)
    }
}

#[async_trait]
impl Backend for Memory {
    fn capabilities(&self) -> Capabilities {
        Capabilities { lanes: 1, ..Capabilities::default() }
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        let mut store = self.0.lock();
        store.listeners.retain(|_, listener| listener.client.strong_count() > 0);
        store.listeners.insert(context.claimant().id, context.clone());
        drop(store);
        context.set_pushing(true);
        Ok(Box::new(Access { store: self.clone(), context: context.clone() }))
    }
}

struct Access {
    store: Memory,
    context: Context,
}

impl Access {
    fn with_table<T>(&self, change: impl FnOnce(&mut Table, Moment) -> T) -> T {
        let options = self.context.options();
        let mut store = self.store.0.lock();
        let table = store.namespaces.entry(options.namespace.clone()).or_insert_with(|| {
            // So that fences still rise after the process restarts.
            let micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
            Table::above(micros as Ticket)
        });
        let output = change(table, options.clock.now());
        let hints = table.take_hints().into_iter();
        let hints: Vec<_> = hints
            .filter_map(|(client, hint)| Some((store.listeners.get(&client)?.clone(), hint)))
            .collect();
        drop(store);
        hints.into_iter().for_each(|(listener, hint)| listener.hint(hint));
        output
    }
}

#[async_trait]
impl Connection for Access {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let (claimant, lease) = (&self.context.claimant, self.context.options().lease);
        Ok(self.with_table(|table, now| {
            batch.iter().map(|op| table.apply(now, claimant, lease, op)).collect()
        }))
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        Ok(self.with_table(|table, now| table.list(now, selection)))
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        Ok(self.with_table(|table, now| table.revoke(now, name, ticket)))
    }

    async fn sweep(&mut self) -> Result<bool> {
        self.with_table(Table::sweep);
        Ok(false)
    }

    async fn ping(&mut self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }
}
