//! A store in this process's memory, for tests and single-process programs.

mod table;

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;
pub use table::Table;
use uuid::Uuid;

use crate::backend::{
    Backend, Capabilities, Connection, Context, Op, Outcome, Selection, Ticket, async_trait,
};
use crate::{ErrorKind, Moment, Queue, Result, StoreUrl};

/// The memory backend. Clones share one store, whose clients must all use the same
/// [`Clock`](crate::Clock).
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
        Ok(Box::new(Access { store: self.clone(), context: context.clone() }))
    }

    async fn listen(&self, context: &Context) -> Result<()> {
        let listening = Access { store: self.clone(), context: context.clone() };
        let _listening = Listening(listening);
        self.0.lock().listeners.insert(context.claimant().id, context.clone());
        context.set_pushing(true);
        std::future::pending().await
    }
}

struct Listening(Access);

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.store.0.lock().listeners.remove(&self.0.context.claimant().id);
    }
}

struct Access {
    store: Memory,
    context: Context,
}

impl Access {
    fn with_table<T>(&self, change: impl FnOnce(&mut Table, Moment) -> T) -> Result<T> {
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
        Ok(output)
    }
}

#[async_trait]
impl Connection for Access {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let (claimant, lease) = (&self.context.claimant, self.context.options().lease);
        self.with_table(|table, now| {
            batch.iter().map(|op| table.apply(now, claimant, lease, op)).collect()
        })
    }

    async fn list(&mut self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        self.with_table(|table, now| table.list(now, selection))
    }

    async fn revoke(&mut self, name: &str, ticket: Ticket) -> Result<bool> {
        self.with_table(|table, now| table.revoke(now, name, ticket))
    }

    async fn sweep(&mut self) -> Result<bool> {
        self.with_table(Table::sweep).map(|()| false)
    }

    async fn ping(&mut self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }
}
