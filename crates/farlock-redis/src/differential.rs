//! Holds the Lua equal to the Rust rule, by playing the same batches on both under one clock.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use farlock_core::backend::{
    Action, Connection, Context, Hint, Op, Outcome, Selection, Serial, Ticket,
};
use farlock_core::memory::Table;
use farlock_core::{Claimant, Fence, Mode, Moment, Options, Queue};
use farlock_testkit::redis::RedisServer;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use uuid::Uuid;

use crate::primary::Primary;
use crate::scripts::Scripts;
use crate::site::{Plan, Site};
use crate::wire;

const NAMES: [&str; 3] = ["lock", "semaphore", "either"];
const LEASES: [u64; 3] = [1_000, 1_000, 3_000];
/// A time of today's size, which Lua's number formatting would round.
const START_MICROS: u64 = 1_798_761_600_123_457;

#[derive(Clone, Debug)]
enum Step {
    Batch { client: usize, ops: Vec<(usize, Serial, Action)> },
    Pass { millis: u64 },
    Revoke { name: usize, place: usize },
    Sweep,
    List,
}

fn op() -> impl Strategy<Value = (usize, Serial, Action)> {
    let lock = || prop::sample::select(vec![Mode::Exclusive, Mode::Write, Mode::Read, Mode::Read]);
    let permits = || (1..3u32, 3..6u32).prop_map(|(count, limit)| Mode::Permits { count, limit });
    let claim = prop_oneof![
        4 => (Just(0), lock()),
        4 => (Just(1), permits()),
        1 => (Just(2), lock()),
        1 => (Just(2), permits()),
    ];
    // Here a ticket is an offset from the claim's real one, so that most are right.
    let other =
        (prop::bool::weighted(0.05), 0..4_000u64, 0..9).prop_map(|(wrong, millis, sort)| {
            let (ticket, duration) = (u64::from(wrong) << 40, Duration::from_millis(millis));
            match sort {
                0 => Action::Check { ticket },
                1 | 2 => Action::Renew { ticket },
                3 => Action::Downgrade { ticket },
                4 => Action::Keep { ticket, duration },
                _ => Action::Release { unkeep: sort == 5 },
            }
        });
    let claim = (claim, prop::bool::weighted(0.8))
        .prop_map(|((name, mode), wait)| (name, Action::Claim { mode, wait }));
    (prop_oneof![2 => claim, 3 => (0..NAMES.len(), other)], 1..4u64)
        .prop_map(|((name, action), serial)| (name, serial, action))
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => (0..LEASES.len(), vec(op(), 1..6)).prop_map(|(client, ops)| Step::Batch { client, ops }),
        4 => (0..8u64).prop_map(|tenths| Step::Pass { millis: tenths * 100 }),
        1 => (0..NAMES.len(), 0..3usize).prop_map(|(name, place)| Step::Revoke { name, place }),
        1 => Just(Step::Sweep),
        1 => Just(Step::List),
    ]
}

struct Twins {
    table: Table,
    clients: Vec<(Arc<Claimant>, Primary)>,
    elapsed: Duration,
    key: String,
    /// Each claim's latest ticket, in the table and in Redis.
    tickets: HashMap<(Uuid, String, Serial), (Ticket, Ticket)>,
    last_tickets: HashMap<String, Ticket>,
    outcomes_seen: BTreeSet<String>,
}

impl Twins {
    async fn new() -> Self {
        static SCRIPTS: LazyLock<Scripts> = LazyLock::new(Scripts::for_replay);
        let plan = Plan::like(&redis::Client::open(RedisServer::shared().url()).unwrap());
        let mut site = Site::new(plan);
        site.scripts = &SCRIPTS;
        let site = Arc::new(site);
        let mut options = Options::default();
        (options.namespace, options.restart_grace) = (Uuid::new_v4().to_string(), Duration::ZERO);
        let mut twins = Self {
            table: Table::default(),
            clients: Vec::new(),
            elapsed: Duration::ZERO,
            key: format!("farlock:{{{}}}", options.namespace),
            tickets: HashMap::new(),
            last_tickets: HashMap::new(),
            outcomes_seen: BTreeSet::new(),
        };
        twins.pass(0);
        for lease in LEASES {
            options.lease = Duration::from_millis(lease);
            let claimant = Claimant { id: Uuid::new_v4(), host: "h".into(), pid: 7, label: None };
            let keeper = tokio::runtime::Handle::current();
            let context = Context::detached(claimant.clone(), options.clone(), keeper);
            let server = site.locate().await.unwrap();
            let connection = Primary::open(server, &site, &context).await.unwrap();
            twins.clients.push((Arc::new(claimant), connection));
        }
        twins
    }

    fn now(&self) -> Moment {
        Moment::default() + Duration::from_secs(1) + self.elapsed
    }

    fn pass(&mut self, millis: u64) {
        self.elapsed += Duration::from_millis(millis);
        let micros = (START_MICROS + self.elapsed.as_micros() as u64).to_string();
        RedisServer::shared().query::<()>(&["SET", &format!("{}:clock", self.key), &micros]);
    }

    async fn batch(&mut self, client: usize, mut ops: Vec<(usize, Serial, Action)>) {
        let mut claims = BTreeSet::new();
        ops.retain(|&(name, serial, _)| claims.insert((name, serial)));
        ops.sort_by_key(|(.., action)| match action {
            Action::Release { .. } => 0,
            Action::Claim { .. } => 2,
            _ => 1,
        });
        let (now, lease) = (self.now(), Duration::from_millis(LEASES[client]));
        let (claimant, connection) = &mut self.clients[client];
        let id = |op: &Op| (claimant.id, op.name.to_string(), op.serial);
        let both = |(name, serial, action): (usize, Serial, Action)| {
            let op = Op { name: NAMES[name].into(), serial, action };
            let (ours, theirs) = self.tickets.get(&id(&op)).copied().unwrap_or_default();
            (with_ticket(op.clone(), ours), with_ticket(op, theirs))
        };
        let (ours, theirs): (Vec<Op>, Vec<Op>) = ops.into_iter().map(both).unzip();
        self.table.take_hints();
        for (op, actual) in ours.iter().zip(connection.apply(&theirs).await.unwrap()) {
            let expected = self.table.apply(now, claimant, lease, op);
            self.outcomes_seen.insert(format!("{expected:?}").chars().take(4).collect());
            match (&expected, &actual) {
                (&Outcome::Granted { ticket: ours }, &Outcome::Granted { ticket: theirs })
                | (
                    &Outcome::Queued { ticket: ours, .. },
                    &Outcome::Queued { ticket: theirs, .. },
                ) => {
                    let known = self.tickets.insert(id(op), (ours, theirs));
                    if let Some(known) = known.filter(|known| known.0 == ours) {
                        assert_eq!(theirs, known.1, "{op:?} changed its ticket");
                    } else {
                        let last = self.last_tickets.insert(op.name.to_string(), theirs);
                        assert!(Some(theirs) > last, "{op:?} got a ticket that did not rise");
                    }
                }
                // The contract allows both for a claim that has expired.
                (Outcome::Gone, Outcome::Released)
                    if matches!(op.action, Action::Release { .. }) => {}
                _ => assert_eq!(actual, expected, "{op:?}"),
            }
        }
        self.compare_wake_ups();
    }

    /// Redis may have sent one earlier, having noticed an expiry sooner.
    fn compare_wake_ups(&mut self) {
        for (_, hint) in self.table.take_hints() {
            let Hint::Granted { serial, ticket } = hint else { continue };
            let &(_, ticket) = self.tickets.values().find(|known| known.0 == ticket).unwrap();
            let sent: Vec<u8> =
                RedisServer::shared().query(&["GET", &format!("{}:hints", self.key)]);
            let expected = Hint::Granted { serial, ticket };
            assert!(wire::hints(&sent).any(|hint| hint == expected), "no {expected:?}");
        }
    }

    async fn revoke(&mut self, name: &str, place: usize) {
        let now = self.now();
        let queue = self.table.list(now, Selection::Name(name)).pop();
        let Some(claim) = queue.and_then(|queue| queue.claims.get(place).cloned()) else { return };
        let (ours, theirs) = self.tickets[&(claim.claimant.id, name.to_owned(), claim.serial)];
        let actual = self.clients[0].1.revoke(name, theirs).await.unwrap();
        assert_eq!(actual, self.table.revoke(now, name, ours));
    }

    async fn compare_listings(&mut self) {
        let mut expected: Vec<Queue> = self.table.list(self.now(), Selection::Prefix(""));
        for Queue { name, claims, .. } in &mut expected {
            for claim in claims {
                let (_, theirs) = self.tickets[&(claim.claimant.id, name.clone(), claim.serial)];
                claim.fence = Fence::of_ticket(theirs);
            }
        }
        assert_eq!(self.clients[0].1.list(Selection::Prefix("")).await.unwrap(), expected);
    }

    async fn sweep(&mut self) {
        while self.clients[0].1.sweep().await.unwrap() {}
    }

    async fn play(mut self, steps: Vec<Step>) -> BTreeSet<String> {
        for step in steps {
            match step {
                Step::Batch { client, ops } => self.batch(client, ops).await,
                Step::Pass { millis } => self.pass(millis),
                Step::Revoke { name, place } => self.revoke(NAMES[name], place).await,
                Step::Sweep => self.sweep().await,
                Step::List => self.compare_listings().await,
            }
        }
        self.compare_listings().await;
        self.pass(10_000);
        self.sweep().await;
        let fields: usize = RedisServer::shared().query(&["HLEN", &self.key]);
        assert_eq!(fields, 3, "the sweep left more than the namespace's own fields");
        self.outcomes_seen
    }
}

fn with_ticket(mut op: Op, real: Ticket) -> Op {
    if let Action::Check { ticket }
    | Action::Renew { ticket }
    | Action::Downgrade { ticket }
    | Action::Keep { ticket, .. } = &mut op.action
    {
        *ticket += real;
    }
    op
}

#[test]
fn lua_answers_as_the_rust_rule_does() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let seen = std::cell::RefCell::new(BTreeSet::new());
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let result = TestRunner::new(config).run(&vec(step(), 1..150), |steps| {
        let outcomes = runtime.block_on(async { Twins::new().await.play(steps).await });
        seen.borrow_mut().extend(outcomes);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    let every_outcome = ["Busy", "Fail", "Gone", "Gran", "Queu", "Rele", "Revo"];
    assert_eq!(Vec::from_iter(seen.take()), every_outcome);
}

#[tokio::test]
async fn a_release_passes_over_a_dead_waiter_and_wakes_the_next() {
    let claim = Action::Claim { mode: Mode::Exclusive, wait: true };
    let alone = |client, serial, action| Step::Batch { client, ops: vec![(0, serial, action)] };
    let steps = vec![
        alone(2, 1, claim),
        alone(0, 1, claim),
        alone(2, 2, claim),
        Step::Pass { millis: LEASES[0] },
        alone(2, 1, Action::Release { unkeep: false }),
    ];
    Twins::new().await.play(steps).await;
}
