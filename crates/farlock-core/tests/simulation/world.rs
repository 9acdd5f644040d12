//! One schedule's store, and the state of each client's way to it.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use farlock_core::backend::{Capabilities, Context, Hint, Name, Op, Selection, Ticket};
use farlock_core::{Clock, Locks, Moment, Options};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use crate::network::Network;
use crate::store::Store;

pub(crate) const MS: Duration = Duration::from_millis(1);

/// The one schedule to run, with its timeline printed.
static REPLAY: LazyLock<Option<u64>> =
    LazyLock::new(|| Some(std::env::var("FARLOCK_SEED").ok()?.parse().expect("a number")));

/// Plays `count` schedules, or as many as `FARLOCK_SCHEDULES` says, each from its own seed.
pub(crate) fn each_seed(count: u64, schedule: impl AsyncFn()) {
    struct Seed(u64);
    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("for the timeline, run this test again with FARLOCK_SEED={}", self.0);
            }
        }
    }
    let count = std::env::var("FARLOCK_SCHEDULES").map_or(count, |n| n.parse().expect("a number"));
    for seed in REPLAY.map_or(0..count, |seed| seed..seed + 1).map(Seed) {
        play(seed.0, schedule());
    }
}

pub(crate) fn play<T>(seed: u64, schedule: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().expect("a runtime").block_on(async {
        // Polls fall on multiples of their period, so a replay must start on the same beat.
        const BEAT: u128 = 128_000_000_000;
        let past_beat = (Clock::Tokio.now() - Moment::default()).as_nanos() % BEAT;
        tokio::time::advance(Duration::from_nanos((BEAT - past_beat) as u64)).await;
        let day = Duration::from_secs(24 * 60 * 60);
        tokio::time::timeout(day, schedule).await.expect("the schedule hung")
    })
}

pub(crate) fn chance(probability: f64) -> bool {
    fastrand::f64() < probability
}

pub(crate) fn up_to(longest: Duration) -> Duration {
    MS * fastrand::u32(..=longest.as_millis() as u32)
}

pub(crate) fn one_of<T, const N: usize>(choices: [T; N]) -> T {
    fastrand::choice(choices).expect("a choice")
}

/// How a client's requests fare.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Condition {
    #[default]
    Good,
    /// Each message meets with a mishap with this probability.
    Flaky(f64),
    Refused,
    Silent,
    /// Batches come back, but each operation has failed, as on a shard that is down.
    Failing,
}

#[derive(Default)]
pub(crate) struct Route {
    pub(crate) condition: Condition,
    pub(crate) listener: Option<Context>,
    /// When the client last had an answer about each name, and when one last said "taken".
    pub(crate) answered: HashMap<Name, Instant>,
    pub(crate) told_taken: HashMap<Name, Instant>,
}

pub(crate) struct State {
    pub(crate) store: Store,
    pub(crate) routes: Vec<Route>,
    /// The longest that a message takes one way, mishaps aside.
    pub(crate) latency: Duration,
    /// Without it, the store sends no hints.
    pub(crate) pushes: bool,
    pub(crate) hint_mishaps: f64,
    /// Picks operations that fail, whatever the route.
    pub(crate) always_fails: fn(&Op) -> bool,
    pub(crate) granted_at: HashMap<Ticket, Instant>,
}

#[derive(Clone)]
pub(crate) struct World {
    state: Arc<Mutex<State>>,
    pub(crate) options: Options,
    pub(crate) began: Instant,
}

impl World {
    pub(crate) fn new(lease: Duration, timeout: Duration) -> Self {
        let mut options = Options::default();
        (options.lease, options.timeout, options.clock) = (lease, timeout, Clock::Tokio);
        let state = State {
            store: Store::new(lease, one_of([0.99, 1.0, 1.01])),
            routes: Vec::new(),
            latency: one_of([0, 1, 3]) * MS,
            pushes: chance(0.8),
            hint_mishaps: 0.0,
            always_fails: |_| false,
            granted_at: HashMap::new(),
        };
        Self { state: Arc::new(Mutex::new(state)), options, began: Instant::now() }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Clients are numbered from zero, in the order in which they are made.
    pub(crate) fn client(&self) -> Locks {
        let (lanes, batch) = (fastrand::usize(1..=3), one_of([2, 256, 256]));
        self.client_with(Capabilities {
            lanes,
            batch,
            claims_expire: chance(0.5),
            ..Capabilities::default()
        })
    }

    pub(crate) fn client_with(&self, capabilities: Capabilities) -> Locks {
        let client = self.state().routes.len();
        self.state().routes.push(Route::default());
        let network = Network { world: self.clone(), client, capabilities };
        Locks::connect_lazy(network, self.options.clone()).expect("good options")
    }

    pub(crate) fn set(&self, client: usize, condition: Condition) {
        self.note(format_args!("client {client}'s route is {condition:?}"));
        self.state().routes[client].condition = condition;
    }

    pub(crate) fn note(&self, event: impl Display) {
        if REPLAY.is_some() {
            println!("{:>7} ms  {event}", self.began.elapsed().as_millis());
        }
    }

    /// Acts on the store, and sends the hints that come of it on their way.
    pub(crate) fn at_store<T>(&self, act: impl FnOnce(&mut Store) -> T) -> T {
        let state = &mut *self.state();
        let output = act(&mut state.store);
        for (id, hint) in state.store.take_hints() {
            if let Hint::Granted { ticket, .. } = hint {
                state.granted_at.insert(ticket, Instant::now());
            }
            let reached =
                |route: &&Route| matches!(route.condition, Condition::Good | Condition::Flaky(_));
            let mut listeners = state.routes.iter().filter(reached).flat_map(|r| &r.listener);
            let Some(listener) = listeners.find(|context| context.claimant().id == id) else {
                continue;
            };
            let (copies, longest) = match chance(state.hint_mishaps) {
                true => (one_of([0, 0, 1, 2]), 2 * self.options.lease),
                false => (1, state.latency),
            };
            for _ in 0..copies {
                let (world, listener, delay) = (self.clone(), listener.clone(), up_to(longest));
                tokio::spawn(async move {
                    sleep(delay).await;
                    world.note(format_args!("hint {hint:?}"));
                    listener.hint(hint);
                });
            }
        }
        output
    }

    pub(crate) fn claims(&self) -> usize {
        let queues = self.at_store(|store| store.list(Selection::Prefix("")));
        queues.iter().map(|queue| queue.claims.len()).sum()
    }
}
