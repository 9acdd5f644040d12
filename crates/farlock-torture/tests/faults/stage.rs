//! The setting of one scenario: its clients, and the check that it leaves nothing behind.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use farlock::{Fence, Guard, Handle, Load, Lock, Locks};
use farlock_testkit::Process;
use farlock_torture::Gateway;
use farlock_torture::deployments::{Deployment, Servers};
use parking_lot::Mutex;
use tokio::task::{JoinHandle, block_in_place};
use tokio::time::{sleep, timeout};

/// For scenarios that wait for a lease to end.
pub(crate) const SHORT: Duration = Duration::from_secs(3);

/// How long after its death a client with a short lease may block others: less than two leases.
pub(crate) const ONE_LEASE: Duration = Duration::from_millis(5500);

/// So long that nothing in a scenario happens by expiry or renewal.
pub(crate) const LONG: Duration = Duration::from_secs(60);

/// What "at once" may take on a loaded machine.
pub(crate) const PROMPT: Duration = Duration::from_secs(10);

pub(crate) struct Stage {
    pub(crate) deployment: Deployment,
    pub(crate) servers: &'static dyn Servers,
    namespace: String,
    clients: Mutex<Vec<Locks>>,
    gateways: Mutex<Vec<Arc<Gateway>>>,
}

/// Scenarios share one set of servers for each deployment.
pub(crate) fn shared(deployment: Deployment) -> &'static dyn Servers {
    type Started = &'static OnceLock<Box<dyn Servers>>;
    static ALL: LazyLock<Mutex<HashMap<&str, Started>>> = LazyLock::new(Mutex::default);
    let started = *ALL.lock().entry(deployment.name).or_insert_with(|| Box::leak(Box::default()));
    &**started.get_or_init(deployment.start)
}

pub(crate) fn play(deployment: Deployment, scenario: impl AsyncFnOnce(&Stage)) {
    let stage = Stage {
        deployment,
        servers: shared(deployment),
        namespace: format!("scenario-{}", fastrand::u64(..)),
        clients: Mutex::default(),
        gateways: Mutex::default(),
    };
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).enable_all().build().expect("a runtime").block_on(async {
        within(Duration::from_secs(180), scenario(&stage)).await;
        stage.check_nothing_is_left().await;
    });
}

impl Stage {
    pub(crate) fn url(&self, base: &str, lease: Duration) -> String {
        let (namespace, lease) = (&self.namespace, lease.as_millis());
        format!("{base}?namespace={namespace}&lease={lease}ms&restart_grace=0&timeout=15s")
    }

    pub(crate) async fn connect(&self, url: &str) -> Locks {
        let locks = farlock::connect(url).await.expect("a connection");
        self.clients.lock().push(locks.clone());
        locks
    }

    pub(crate) async fn client(&self, lease: Duration) -> Locks {
        self.connect(&self.url(&self.servers.url(), lease)).await
    }

    pub(crate) fn gateway(&self) -> Arc<Gateway> {
        let gateway = Arc::new(Gateway::to(self.servers));
        self.gateways.lock().push(gateway.clone());
        gateway
    }

    pub(crate) async fn proxied(&self, lease: Duration) -> (Locks, Arc<Gateway>) {
        let gateway = self.gateway();
        let locks = self.connect(&self.url(gateway.url(), lease)).await;
        // Connections are made on first use, and a scenario's faults are meant for what follows.
        for number in 0..8 {
            take(locks.mutex(format!("warm-up {number}"))).await.unlock().await.expect("an unlock");
        }
        (locks, gateway)
    }

    /// Starts to acquire the mutex `name`, and returns once it is in line.
    pub(crate) async fn line_up(
        &self,
        locks: &Locks,
        name: &str,
    ) -> JoinHandle<farlock::Result<Guard>> {
        let before = claims(locks, name).await;
        let waiting = tokio::spawn(locks.mutex(name).lock());
        if self.deployment.has_queues {
            eventually(PROMPT, async || claims(locks, name).await > before).await;
        }
        waiting
    }

    async fn check_nothing_is_left(&self) {
        self.gateways.lock().iter().for_each(|gateway| gateway.each(|proxy| proxy.heal()));
        let observer = self.client(SHORT).await;
        let clients = self.clients.lock().clone();
        let idle = async || clients.iter().all(|locks| locks.load() == Load::default());
        eventually(3 * PROMPT, idle).await;
        eventually(PROMPT, async || observer.list("").await.expect("a listing").is_empty()).await;
    }
}

/// A process that holds the mutex `x`.
pub(crate) struct Holder {
    pub(crate) process: Process,
    output: BufReader<ChildStdout>,
    pub(crate) fence: Fence,
    /// What it took the time to be, in seconds since 1970.
    pub(crate) time_of_day: i64,
}

impl Holder {
    pub(crate) fn start(url: &str, waiters: usize, environment: &[(&str, &str)]) -> Self {
        let mut command = Command::new(crate::PROGRAM);
        command.args(["hold", url, "x", &waiters.to_string()]).envs(environment.iter().copied());
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut output = BufReader::new(process.child().stdout.take().expect("an output"));
        let line = read_line(&mut output);
        let (fence, time) = line.split_once(' ').expect("a fence and a time");
        let (fence, time_of_day) = (fence.parse().expect("a fence"), time.parse().expect("a time"));
        Self { process, output, fence, time_of_day }
    }

    /// A frozen process finds the question waiting when it thaws.
    pub(crate) fn ask(&mut self) {
        writeln!(self.process.child().stdin.as_mut().expect("an input")).expect("a live process");
    }

    pub(crate) fn says_it_holds(&mut self) -> bool {
        read_line(&mut self.output).parse().expect("an answer")
    }
}

fn read_line(output: &mut impl BufRead) -> String {
    block_in_place(|| output.lines().next()).expect("a line").expect("text")
}

pub(crate) async fn claims(locks: &Locks, name: &str) -> usize {
    locks.show(name).await.expect("a listing").claims.len()
}

#[track_caller]
pub(crate) fn within<F: IntoFuture>(limit: Duration, future: F) -> impl Future<Output = F::Output> {
    let caller = std::panic::Location::caller();
    async move { timeout(limit, future).await.unwrap_or_else(|_| panic!("{caller}: not in {limit:?}")) }
}

pub(crate) async fn take(lock: Handle) -> Guard {
    within(PROMPT, lock).await.expect("a grant")
}

#[track_caller]
pub(crate) fn granted(
    limit: Duration,
    waiting: JoinHandle<farlock::Result<Guard>>,
) -> impl Future<Output = Guard> {
    let ended = within(limit, waiting);
    async { ended.await.expect("no panic").expect("a grant") }
}

pub(crate) async fn is_busy(locks: &Locks, name: &str) -> bool {
    locks.mutex(name).try_lock().await.expect("an answer").is_none()
}

#[track_caller]
pub(crate) fn eventually(
    limit: Duration,
    holds: impl AsyncFn() -> bool,
) -> impl Future<Output = ()> {
    let (caller, deadline) = (std::panic::Location::caller(), Instant::now() + limit);
    async move {
        while !holds().await {
            assert!(Instant::now() < deadline, "{caller}: not in {limit:?}");
            sleep(Duration::from_millis(20)).await;
        }
    }
}
