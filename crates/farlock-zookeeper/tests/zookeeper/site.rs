//! A namespace of a test's own, as farlock and as an operator see it.

use std::fmt::Debug;
use std::time::Duration;

use farlock_core::{ErrorKind, Guard, Handle, Lock, Locks, Result, StoreUrl};
use farlock_testkit::Proxy;
use farlock_testkit::zookeeper::ZooKeeperServer;
use farlock_zookeeper::ZooKeeper;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;
use zookeeper_client::{Acls, Client, CreateMode};

/// What "at once" may take on a loaded machine.
pub(crate) const PROMPT: Duration = Duration::from_secs(10);

pub(crate) async fn connect(url: &str) -> Result<Locks> {
    let mut url: StoreUrl = url.parse()?;
    let options = url.take_options()?;
    Locks::connect(ZooKeeper::from_url(url)?, options).await
}

pub(crate) struct Site {
    pub(crate) hosts: String,
    pub(crate) namespace: String,
    pub(crate) operator: Client,
}

impl Site {
    pub(crate) async fn new() -> Self {
        Self::on(&ZooKeeperServer::shared().url()).await
    }

    pub(crate) async fn on(url: &str) -> Self {
        let hosts = url.trim_start_matches("zookeeper://").to_owned();
        let connector = Client::connector().with_session_timeout(6 * PROMPT);
        let operator = connector.connect(&hosts).await.unwrap();
        Self { hosts, namespace: Uuid::new_v4().to_string(), operator }
    }

    pub(crate) fn url(&self, hosts: &str, lease: &str) -> String {
        format!("zookeeper://{hosts}?namespace={}&lease={lease}&timeout=20s", self.namespace)
    }

    /// A client whose lease no test waits out.
    pub(crate) async fn client(&self) -> Locks {
        self.leased("60s").await
    }

    pub(crate) async fn leased(&self, lease: &str) -> Locks {
        connect(&self.url(&self.hosts, lease)).await.unwrap()
    }

    pub(crate) async fn proxied(&self, lease: &str) -> (Locks, Proxy) {
        let proxy = Proxy::to(self.hosts.parse().unwrap());
        (connect(&self.url(&proxy.address().to_string(), lease)).await.unwrap(), proxy)
    }

    pub(crate) fn path(&self, below: &str) -> String {
        format!("/{}/{below}", self.namespace).trim_end_matches('/').to_owned()
    }

    /// The paths of a node's children, in order of their sequence numbers.
    pub(crate) async fn nodes(&self, below: &str) -> Vec<String> {
        let path = self.path(below);
        let mut children = self.operator.list_children(&path).await.unwrap_or_default();
        children.sort_by_key(|child| child[child.len().saturating_sub(10)..].to_owned());
        children.iter().filter(|c| *c != ".farlock").map(|c| format!("{path}/{c}")).collect()
    }

    pub(crate) async fn until_there_are(&self, count: usize, below: &str) {
        let what = format!("{below:?} has {count} children");
        eventually(&what, async || self.nodes(below).await.len() == count).await;
    }

    pub(crate) async fn create(&self, below: &str, data: &str) {
        let (path, open) = (self.path(below), CreateMode::Persistent.with_acls(Acls::anyone_all()));
        self.operator.mkdir(path.rsplit_once('/').unwrap().0, &open).await.unwrap();
        self.operator.create(&path, data.as_bytes(), &open).await.unwrap();
    }

    /// Starts to acquire `lock`, and returns once it is in line for `name`.
    pub(crate) async fn line_up(&self, name: &str, lock: Handle) -> JoinHandle<Result<Guard>> {
        let before = self.nodes(name).await.len();
        let waiting = tokio::spawn(lock.lock());
        self.until_there_are(before + 1, name).await;
        waiting
    }
}

pub(crate) async fn soon<F: IntoFuture>(future: F) -> F::Output {
    timeout(PROMPT, future).await.unwrap_or_else(|_| panic!("not done after {PROMPT:?}"))
}

pub(crate) async fn take(lock: Handle) -> Guard {
    soon(lock).await.unwrap()
}

pub(crate) async fn granted(waiting: JoinHandle<Result<Guard>>) -> Guard {
    soon(waiting).await.unwrap().unwrap()
}

pub(crate) async fn is_busy(lock: Handle) -> bool {
    let Some(guard) = soon(lock.try_lock()).await.unwrap() else { return true };
    guard.unlock().await.unwrap();
    false
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.cause().contains(cause), "{error}");
}

pub(crate) async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let deadline = Instant::now() + 2 * PROMPT;
    while !holds().await {
        assert!(Instant::now() < deadline, "never happened: {what}");
        sleep(Duration::from_millis(10)).await;
    }
}
