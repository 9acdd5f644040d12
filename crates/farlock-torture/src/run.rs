//! One run, from starting the servers to the verdict.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use farlock::{Locks, Queue};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use crate::check::check;
use crate::client::{Brief, Running};
use crate::deployments::{Deployment, NAMESPACE, Servers, runtime};
use crate::history::now;
use crate::nemesis::Nemesis;
use crate::recorder::Recorder;
use crate::{Counter, Gateway, Violation, timeline};

const CLIENTS: u32 = 3;

/// How long the clients have to finish after the healing, and the store to empty after that.
const RECOVERY: Duration = Duration::from_secs(60);

/// The lock that is put to the test. All but the first are there to be caught.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Subject {
    /// farlock.
    Farlock,
    /// farlock with `restart_grace=0`.
    NoGrace,
    /// `SET NX PX` with a checked release, on one Redis server.
    SetNx,
}

/// What to run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// This crate's binary, which the clients run.
    pub program: PathBuf,
    /// The servers.
    pub deployment: Deployment,
    /// The lock.
    pub subject: Subject,
    /// Decides the faults and each task's choices, though not how they interleave.
    pub seed: u64,
    /// The clients' lease. A fault lasts for up to two.
    pub lease: Duration,
    /// How long the clients work before everything heals.
    pub duration: Duration,
    /// The mean time between two faults of one client, if there are faults at all. The servers
    /// get twice as long.
    pub calm: Option<Duration>,
    /// The longest that a task pauses between two turns.
    pub pause: Duration,
}

/// How a run went. Displaying it gives its figures, and a timeline if it failed.
#[derive(Debug)]
pub struct Report {
    plan: Plan,
    /// How many holds were recorded.
    pub grants: usize,
    /// How many faults were injected.
    pub faults: usize,
    lost: usize,
    counted: u64,
    seen_waiting: usize,
    /// In order of time.
    pub violations: Vec<Violation>,
    timeline: String,
}

impl Plan {
    /// Runs it to its end.
    pub fn run(&self) -> Report {
        let mut servers = (self.deployment.start)();
        let observer = Observer::new(&self.url(&servers.url()));
        let records_when_empty = servers.records(NAMESPACE);
        let recorder = Recorder::new();
        let mut rng = Rng::with_seed(self.seed);
        let start = |number| {
            let gateway = Gateway::to(&*servers);
            (
                Running::start(&self.program, self.brief(number, &gateway, &mut rng), &recorder),
                gateway,
            )
        };
        let mut clients: Vec<_> = (1..=CLIENTS).map(start).collect();

        // On a slow machine, faults could otherwise leave a short run with nothing to check.
        let _ = recover(|| (recorder.history().holds.len() >= 50).then_some(()).ok_or(()));

        let (lease, end) = (self.lease, Instant::now() + self.duration);
        let mut nemesis = || Nemesis { rng: rng.fork(), recorder: &recorder, lease, end };
        std::thread::scope(|scope| {
            for (client, gateway) in &mut clients {
                let mut nemesis = nemesis();
                scope.spawn(move || {
                    while self.calm.is_some_and(|calm| nemesis.rest(calm)) {
                        nemesis.upset_client(client, gateway);
                    }
                });
            }
            let (mut nemesis_of_servers, servers) = (nemesis(), &mut *servers);
            scope.spawn(move || {
                while self.calm.is_some_and(|calm| nemesis_of_servers.rest(2 * calm)) {
                    servers.upset(&mut nemesis_of_servers);
                    nemesis_of_servers.recorder.note("the servers are whole");
                }
            });
            observer.watch(&mut nemesis(), self.calm.is_some());
        });

        recorder.note("everything is healed");
        clients.iter_mut().for_each(|(client, _)| client.ask_to_finish());
        let _ = recover(|| {
            clients.iter_mut().for_each(|(client, _)| client.check_it_lives(&recorder));
            recorder.history().unfinished.is_empty().then_some(()).ok_or(())
        });
        if recorder.history().unfinished.is_empty() {
            let emptied = recover(|| observer.find_nothing(&*servers, records_when_empty));
            recorder.history().left_behind = emptied.err();
        } else {
            recorder.note(observer.describe_store());
        }
        self.report(&recorder)
    }

    fn url(&self, base: &str) -> String {
        let lease = self.lease.as_millis();
        let grace = if self.subject == Subject::NoGrace { 0 } else { lease };
        let times = format!("lease={lease}ms&restart_grace={grace}ms&timeout={}ms", 3 * lease);
        format!("{base}?namespace={NAMESPACE}&{times}")
    }

    fn brief(&self, number: u32, gateway: &Gateway, rng: &mut Rng) -> Brief {
        Brief {
            number,
            seed: rng.u64(..),
            subject: self.subject,
            url: self.url(gateway.url()),
            lease: self.lease,
            has_queues: self.deployment.has_queues,
            pause: self.pause,
        }
    }

    fn report(&self, recorder: &Recorder) -> Report {
        let history = recorder.history();
        let violations = check(&history);
        let first = violations.first();
        Report {
            plan: self.clone(),
            grants: history.holds.len(),
            faults: history.faults,
            lost: history.holds.values().filter(|hold| hold.lost).count(),
            counted: history.counters.values().map(Counter::accepted).sum(),
            seen_waiting: history.seen_waiting.len(),
            timeline: first.map(|first| timeline::before(first, &history)).unwrap_or_default(),
            violations,
        }
    }
}

fn recover<E>(mut recovered: impl FnMut() -> Result<(), E>) -> Result<(), E> {
    let deadline = Instant::now() + RECOVERY;
    loop {
        match recovered() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(100)),
            result => return result,
        }
    }
}

/// An operator's client, with no proxy in its way.
struct Observer {
    locks: Locks,
    runtime: Runtime,
}

impl Observer {
    fn new(url: &str) -> Self {
        let runtime = runtime();
        let connect = || runtime.block_on(farlock::connect(url));
        let mut locks = None;
        recover(|| connect().map(|connected| locks = Some(connected))).expect("a connection");
        Self { locks: locks.expect("a connection"), runtime }
    }

    /// Notes who waits, and now and then revokes a holder.
    fn watch(&self, nemesis: &mut Nemesis<'_>, revokes: bool) {
        while nemesis.rest(Duration::from_millis(100)) {
            let Ok(queues) = self.runtime.block_on(self.locks.list("")) else { continue };
            let (seen, mut history) = (now(), nemesis.recorder.history());
            for queue in &queues {
                for waiter in queue.waiters() {
                    let claim = (queue.name.clone(), waiter.fence.into());
                    history.seen_waiting.entry(claim).or_insert(seen);
                }
            }
            drop(history);
            if revokes && !queues.is_empty() && nemesis.pick(40) == 0 {
                let name = &queues[nemesis.pick(queues.len())].name;
                if let Ok(1..) = self.runtime.block_on(self.locks.revoke(name, None)) {
                    nemesis.fault(format_args!("{name:?} was revoked"));
                }
            }
        }
    }

    /// Tells a lock that is stuck from a store that is slow or gone.
    fn describe_store(&self) -> String {
        let began = Instant::now();
        let listed = self.runtime.block_on(self.locks.list(""));
        let oldest = listed.map(|queues| {
            let age = |queue: &Queue| queue.claims.iter().map(|claim| claim.age).max();
            queues.into_iter().max_by_key(age)
        });
        format!("a listing takes {:.1?}, and its oldest claim is in {oldest:?}", began.elapsed())
    }

    fn find_nothing(&self, servers: &dyn Servers, records_when_empty: usize) -> Result<(), String> {
        // The store is read first, since a listing may tidy.
        let records = servers.records(NAMESPACE).saturating_sub(records_when_empty);
        if records > 0 {
            return Err(format!("the store has {records} records more than at the start"));
        }
        match self.runtime.block_on(self.locks.list("")) {
            Ok(queues) if queues.is_empty() => Ok(()),
            listed => Err(format!("the listing is {listed:?}")),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { plan, grants, faults, lost, counted, seen_waiting, violations, timeline } = self;
        write!(
            f,
            "{}, seed {}: {grants} grants, {faults} faults, {lost} holds lost, {counted} fenced \
             writes, {seen_waiting} waiters seen in line, {} violations",
            plan.deployment.name,
            plan.seed,
            violations.len()
        )?;
        for violation in violations.iter().take(10) {
            write!(f, "\n  {:?}: {}", violation.rule, violation.detail)?;
        }
        if timeline.is_empty() { Ok(()) } else { write!(f, "\nBefore the first:\n{timeline}") }
    }
}
