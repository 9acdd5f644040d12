//! The setting of one case: its clients, and the check that it leaves nothing behind.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use farlock_core::backend::Backend;
use farlock_core::{ErrorKind, Guard, Held, Lock, Locks, Options, Result};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::Store;
use crate::raw::Raw;
use crate::wire::Wire;

/// Long enough that nothing in a case happens by expiry.
const LONG_LEASE: Duration = Duration::from_secs(20);

/// What "at once" may take on a loaded machine. It is far below [`LONG_LEASE`].
pub(crate) const PROMPT: Duration = Duration::from_secs(5);

/// Long enough for a waiter that is wrongly let in to get its guard.
const MOMENT: Duration = Duration::from_millis(150);

/// Runs one case to its end, and panics if it fails.
pub fn play(store: impl Store, case: impl AsyncFnOnce(&Scene)) {
    let scene = Scene {
        store: Arc::new(store),
        namespace: format!("case-{}", Uuid::new_v4().simple()),
        clients: Arc::default(),
        observer: Arc::default(),
    };
    runtime(2).block_on(async {
        timeout(Duration::from_secs(120), case(&scene)).await.expect("the case hung");
        scene.check_nothing_is_left().await;
    });
}

pub(crate) fn runtime(workers: usize) -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(workers).enable_all().build().expect("a runtime")
}

/// What a case makes its clients from.
#[derive(Clone)]
pub struct Scene {
    store: Arc<dyn Store>,
    namespace: String,
    clients: Arc<Mutex<Vec<(Locks, Wire)>>>,
    observer: Arc<OnceCell<Locks>>,
}

impl Scene {
    pub(crate) fn backend(&self) -> Box<dyn Backend> {
        self.store.backend()
    }

    pub(crate) fn short_lease(&self) -> Duration {
        self.store.short_lease()
    }

    /// How long after its death a client with a short lease may still block others. The slack
    /// is for a poll and a store's coarse clock, and is less than a second lease.
    pub(crate) fn one_lease(&self) -> Duration {
        self.short_lease() * 19 / 10
    }

    pub(crate) fn options(&self, lease: Duration) -> Options {
        let mut options = Options::default();
        options.namespace = self.namespace.clone();
        options.lease = lease;
        options.restart_grace = Duration::ZERO;
        options.timeout = 3 * PROMPT;
        options
    }

    pub(crate) fn long_options(&self) -> Options {
        self.options(LONG_LEASE)
    }

    pub(crate) async fn client(&self) -> Locks {
        self.wired().await.0
    }

    pub(crate) async fn clients<const N: usize>(&self) -> [Locks; N] {
        let clients = futures_util::future::join_all((0..N).map(|_| self.client())).await;
        clients.try_into().expect("N clients")
    }

    pub(crate) async fn wired(&self) -> (Locks, Wire) {
        self.connect(self.long_options(), Wire::default()).await
    }

    pub(crate) async fn short_wired(&self) -> (Locks, Wire) {
        self.connect(self.options(self.short_lease()), Wire::default()).await
    }

    pub(crate) async fn short_client(&self) -> Locks {
        self.short_wired().await.0
    }

    pub(crate) async fn connect(&self, options: Options, wire: Wire) -> (Locks, Wire) {
        let locks = Locks::connect(wire.around(self.store.backend()), options).await;
        let client = (locks.expect("a connection to the store"), wire);
        self.clients.lock().push(client.clone());
        client
    }

    pub(crate) async fn raw(&self) -> Raw {
        Raw::connect(self.store.backend(), self.long_options()).await
    }

    /// Whether waiters have a place in line. If not, this checks that the locks which need one
    /// are refused, and the case ends there.
    pub(crate) async fn has_queues(&self) -> bool {
        if self.store.backend().capabilities().queues {
            return true;
        }
        let locks = self.client().await;
        assert_fails(locks.fair_mutex("x").lock().await, ErrorKind::Unsupported);
        assert_fails(locks.semaphore("x", 2).lock().await, ErrorKind::Unsupported);
        false
    }

    /// Starts to acquire `lock`, and returns once it is in line for `name`.
    pub(crate) async fn line_up(&self, name: &str, lock: impl Lock) -> Waiting {
        let observer = self.observer().await;
        let length = async || observer.show(name).await.expect("a listing").claims.len();
        let before = length().await;
        let waiting = Waiting::start(lock);
        if self.store.backend().capabilities().queues {
            eventually("the waiter is in line", PROMPT, async || length().await > before).await;
        }
        waiting
    }

    /// A client that no case disturbs. Its short lease makes it sweep often.
    async fn observer(&self) -> &Locks {
        let connect = || Locks::connect(self.store.backend(), self.options(self.short_lease()));
        self.observer.get_or_try_init(connect).await.expect("a connection to the store")
    }

    async fn until_no_claim_is_left(&self) {
        let observer = self.observer().await;
        let empty = async || observer.list("").await.expect("a listing").is_empty();
        eventually("no claim is left", self.one_lease().max(PROMPT), empty).await;
    }

    /// Waits for the sweep of a live client. The store is read first, since a listing may tidy.
    pub(crate) async fn until_swept(&self) {
        self.observer().await;
        // A client with a long lease may have put the next sweep off by that long.
        eventually("the store is swept", LONG_LEASE + 2 * PROMPT, async || {
            let stored = tokio::task::block_in_place(|| self.store.stored_records(&self.namespace));
            stored.is_none_or(|records| records == 0)
        })
        .await;
        self.until_no_claim_is_left().await;
    }

    async fn check_nothing_is_left(&self) {
        let clients = std::mem::take(&mut *self.clients.lock());
        for (locks, wire) in &clients {
            wire.heal();
            let idle = async || {
                let load = locks.load();
                load.callers + load.claims + load.operations == 0
            };
            eventually("the client has nothing on its hands", 2 * PROMPT, idle).await;
        }
        self.until_no_claim_is_left().await;
        for (locks, _) in clients {
            soon(locks.shutdown()).await.expect("a clean shutdown");
        }
        self.until_swept().await;
        soon(self.observer().await.shutdown()).await.expect("a clean shutdown");
    }
}

/// An acquisition on a task of its own, cancelled on drop.
pub(crate) struct Waiting(JoinHandle<Result<Guard>>);

impl Waiting {
    pub(crate) fn start(lock: impl Lock) -> Self {
        Self(tokio::spawn(lock.lock()))
    }

    pub(crate) async fn assert_still_waits(&self) {
        sleep(MOMENT).await;
        assert!(!self.0.is_finished(), "a waiter got past a conflicting claim");
    }

    /// Tells a hold that lapsed from two holders at once.
    pub(crate) async fn assert_waits_behind(&self, holder: &Guard) {
        sleep(MOMENT).await;
        assert_kept_out(holder.held(), self.0.is_finished());
    }

    pub(crate) async fn ends_within(mut self, limit: Duration) -> Result<Guard> {
        let ended = timeout(limit, &mut self.0).await;
        ended.unwrap_or_else(|_| panic!("still waiting after {limit:?}")).expect("no panic")
    }

    pub(crate) async fn granted_within(self, limit: Duration) -> Guard {
        self.ends_within(limit).await.expect("a grant")
    }

    pub(crate) async fn granted(self) -> Guard {
        self.granted_within(PROMPT).await
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(crate) async fn soon<F: IntoFuture>(future: F) -> F::Output {
    timeout(PROMPT, future).await.unwrap_or_else(|_| panic!("not done after {PROMPT:?}"))
}

pub(crate) async fn take(lock: impl Lock) -> Guard {
    soon(lock.lock()).await.expect("a grant")
}

pub(crate) async fn unlock(guard: Guard) {
    soon(guard.unlock()).await.expect("a clean unlock");
}

pub(crate) async fn assert_busy(lock: impl Lock) {
    let guard = soon(lock.try_lock()).await.expect("an answer");
    assert!(guard.is_none(), "a conflicting claim was granted: {guard:?}");
}

/// Tells a hold that lapsed from two holders at once.
pub(crate) async fn assert_busy_behind(holder: &Held, lock: impl Lock) {
    assert_kept_out(holder, soon(lock.try_lock()).await.expect("an answer").is_some());
}

/// A loss is final, so a holder that holds now also did when the other got in.
fn assert_kept_out(holder: &Held, other_got_in: bool) {
    assert!(holder.is_held(), "a live holder lost its lock");
    assert!(!other_got_in, "two holders at once");
}

pub(crate) async fn assert_free(lock: impl Lock) {
    unlock(soon(lock.try_lock()).await.expect("an answer").expect("a free lock")).await;
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind) {
    assert_eq!(result.as_ref().map_err(|error| error.kind()).err(), Some(kind), "{result:?}");
}

pub(crate) async fn eventually(what: &str, limit: Duration, holds: impl AsyncFn() -> bool) {
    let deadline = Instant::now() + limit;
    while !holds().await {
        assert!(Instant::now() < deadline, "not within {limit:?}: {what}");
        sleep(Duration::from_millis(20)).await;
    }
}
