//! The client's one session: keeps it connected, and starts another when it expires.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use farlock_core::backend::{Context, Serial};
use farlock_core::{ErrorKind, Moment, Result};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use zookeeper_client::{Client, SessionInfo};

use crate::address::Address;
use crate::dial::{Dialed, Driver, dial};
use crate::errors::{disconnected, unavailable};
use crate::layout::Layout;
use crate::ledger::Ledger;
use crate::link::Link;
use crate::namespace::Namespace;
use crate::node::ClaimId;
use crate::note::Note;
use crate::pulse::Pulse;
use crate::sweep::Sweep;
use crate::turns::Turns;

/// The time-out that is asked for also bounds the handshake, which needs about this long.
pub(crate) const SHORTEST_LEASE: Duration = Duration::from_secs(1);

/// What outlasts a connection.
pub(crate) struct Session {
    pub(crate) address: Address,
    pub(crate) layout: Layout,
    pub(crate) context: Context,
    /// The data of this client's nodes.
    pub(crate) note: Vec<u8>,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) turns: Turns,
    pub(crate) sweep: Mutex<Sweep>,
}

impl Session {
    pub(crate) fn now(&self) -> Moment {
        self.context.options().clock.now()
    }

    pub(crate) fn id(&self, serial: Serial) -> ClaimId {
        ClaimId { client: self.context.claimant().id, serial }
    }

    pub(crate) fn pass_on_hints(&self) {
        let hints = self.ledger.lock().take_hints();
        hints.into_iter().for_each(|hint| self.context.hint(hint));
    }
}

/// The session's task. Dropping this closes the session.
pub(crate) struct Running {
    route: Route,
    closing: CancellationToken,
    _close: DropGuard,
}

/// Leads to the session's present connection.
#[derive(Clone)]
pub(crate) struct Route {
    link: watch::Receiver<Result<Arc<Link>>>,
    patience: Duration,
}

impl Running {
    pub(crate) fn start(address: Address, layout: Layout, context: Context) -> Self {
        let (keeper, options) = (context.keeper().clone(), context.options().clone());
        let session = Session {
            address,
            layout,
            note: Note::of(context.claimant()).encode(),
            ledger: Mutex::new(Ledger::new(context.claimant().id)),
            turns: Turns::default(),
            sweep: Mutex::default(),
            context,
        };
        let unanswered = format!("ZooKeeper at {} has not answered yet", session.address.hosts);
        let (link, receiver) = watch::channel(Err(unavailable(unanswered)));
        let closing = CancellationToken::new();
        let lease = options.lease.max(SHORTEST_LEASE);
        // Clients start at random hosts, since their ids are random.
        let host = usize::from(session.context.claimant().id.as_bytes()[0]);
        let minder = Minder {
            host,
            session: session.into(),
            link,
            closing: closing.clone(),
            lease,
            known: None,
        };
        keeper.spawn(minder.run());
        // Shorter than the client's attempts, so that callers hear the cause and not a time-out.
        let route = Route { link: receiver, patience: options.timeout * 3 / 10 };
        Self { route, _close: closing.clone().drop_guard(), closing }
    }

    pub(crate) fn route(&self) -> Route {
        self.route.clone()
    }

    pub(crate) async fn close(&self) {
        self.closing.cancel();
        let mut link = self.route.link.clone();
        while link.changed().await.is_ok() {}
    }
}

impl Route {
    /// Waits a little for a connection, unless waiting will not bring one.
    pub(crate) async fn link(&mut self) -> Result<Arc<Link>> {
        let is_settled = |link: &Result<Arc<Link>>| match link {
            Ok(link) => !link.ended.is_cancelled(),
            Err(error) => error.kind() != ErrorKind::Unavailable,
        };
        if !is_settled(&self.link.borrow()) {
            let _ = timeout(self.patience, self.link.wait_for(is_settled)).await;
        }
        self.link.borrow().clone()
    }

    /// Does idempotent work, again on each new connection. One is given up after a silence far
    /// shorter than the caller's time-out, which a busy server can outlast several times.
    pub(crate) async fn errand<T, W: Future<Output = Result<T>>>(
        &mut self,
        work: impl Fn(Arc<Link>) -> W,
    ) -> Result<T> {
        loop {
            let link = self.link().await?;
            if link.ended.is_cancelled() {
                return Err(disconnected());
            }
            match link.while_up(work(link.clone())).await {
                Err(_) if link.ended.is_cancelled() => {}
                result => return result,
            }
        }
    }
}

struct Minder {
    session: Arc<Session>,
    link: watch::Sender<Result<Arc<Link>>>,
    closing: CancellationToken,
    /// The time-out that the server last gave, or the one to ask for.
    lease: Duration,
    known: Option<SessionInfo>,
    /// The index of the host that was tried last.
    host: usize,
}

impl Minder {
    async fn run(mut self) {
        let pauses = |lease: Duration| {
            ExponentialBuilder::new()
                .with_min_delay(Duration::from_millis(5))
                .with_max_delay((lease / 40).min(Duration::from_millis(250)))
                .without_max_times()
                .with_jitter()
                .build()
        };
        let mut pause = pauses(self.lease);
        let closing = self.closing.clone();
        while let Some(dialed) = closing.run_until_cancelled(self.dial()).await {
            let began = self.session.now();
            let served = match dialed {
                Ok((client, driver, pulse)) => self.serve(client, driver, pulse).await,
                Err(error) => Err(error),
            };
            let Err(error) = served else { return };
            tracing::debug!(%error, "no connection to ZooKeeper");
            if self.session.now() > began + silence(self.lease) {
                pause = pauses(self.lease);
            }
            drop(self.link.send_replace(Err(error)));
            closing.run_until_cancelled(sleep(pause.next().unwrap_or_default())).await;
        }
    }

    async fn dial(&mut self) -> Result<(Client, Driver, Pulse)> {
        loop {
            let (dialed, pulse) = self.dial_in_turn().await?;
            match dialed {
                Dialed::Connected(client, driver) if client.session_timeout() == self.lease => {
                    self.known = Some(client.session().clone());
                    self.session.context.set_lease(self.lease);
                    return Ok((client, driver, pulse));
                }
                // Every interval follows from the time-out, so a session starts over with it.
                Dialed::Connected(client, driver) => {
                    let (asked, given) = (self.lease, client.session_timeout());
                    tracing::warn!(?asked, ?given, "ZooKeeper's session limits changed the lease");
                    self.forget();
                    self.lease = given;
                    drop(client);
                    let _ = timeout(silence(asked), driver).await;
                }
                Dialed::Expired if self.known.is_some() => {
                    tracing::warn!("the ZooKeeper session has expired; starting another");
                    self.forget();
                }
                Dialed::Expired => return Err(unavailable("ZooKeeper refused a new session")),
            }
        }
    }

    /// Tries each host once at most, starting after the last one tried, so that a silent one costs
    /// its time-out only once a round.
    async fn dial_in_turn(&mut self) -> Result<(Dialed, Pulse)> {
        let (address, options) = (&self.session.address, self.session.context.options());
        let patience = if self.known.is_some() { self.lease / 4 } else { options.timeout };
        let connector = address.connector(patience).await?;
        let (hosts, silence) = (address.hosts.split(',').collect::<Vec<_>>(), silence(self.lease));
        let mut failure = disconnected();
        for _ in &hosts {
            self.host = (self.host + 1) % hosts.len();
            // With the pause between pings, such a gap is about as long as the longest silence.
            let mut pulse = Pulse::start(options.clock, silence * 5 / 8);
            let (host, known) = (hosts[self.host], self.known.clone());
            let dialing = dial(address, host, connector.clone(), known, self.lease, silence);
            match pulse.unless_paused(dialing).await {
                Some(Ok(dialed)) => return Ok((dialed, pulse)),
                Some(Err(error)) => failure = error,
                None => {}
            }
        }
        Err(failure)
    }

    fn forget(&mut self) {
        self.known = None;
        self.session.ledger.lock().lose_all();
        self.session.pass_on_hints();
    }

    /// Returns once the connection has failed, or without an error once the session is closed.
    async fn serve(&self, client: Client, mut driver: Driver, mut pulse: Pulse) -> Result<()> {
        let mut state = client.state_watcher();
        let mut opened = None;
        let work = async {
            let namespace = Namespace::open(&client, &self.session).await?;
            let link = Arc::new(Link::new(self.session.clone(), client, namespace));
            opened = Some(link.clone());
            drop(self.link.send_replace(Ok(link.clone())));
            link.while_up(link.tend(&self.closing)).await
        };
        let served = tokio::select! {
            biased;
            _ = pulse.unless_paused(&mut driver) => Err(disconnected()),
            _ = state.changed() => Err(disconnected()),
            served = work => served,
        };
        match opened {
            Some(link) if served.is_ok() => {
                // The library closes the session when its last handle goes.
                link.end(None);
                drop((link, self.link.send_replace(Err(disconnected()))));
                driver.await;
            }
            Some(link) => link.end(Some(driver)),
            None => {}
        }
        served
    }
}

/// How long a server may say nothing before another is tried. The library pings at 3/8 of this.
pub(crate) fn silence(lease: Duration) -> Duration {
    lease / 8
}
