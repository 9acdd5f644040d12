//! Asks the Sentinels which server is the primary.

use std::collections::{HashMap, HashSet};

use farlock_core::{ErrorKind, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;

use crate::errors::{misconfigured, unreadable};
use crate::net::{Address, Dialer};

pub(crate) struct Sentinels {
    dialer: Dialer,
    name: String,
    pub(crate) seeds: Vec<Address>,
    learnt: Mutex<Learnt>,
}

/// What the latest majority said of the Sentinels.
#[derive(Default)]
struct Learnt {
    /// Those that made it, and those that they know of.
    addresses: HashSet<Address>,
    /// Only a majority of these can lower it. A Sentinel that has been reset counts only itself.
    total: usize,
}

impl Learnt {
    fn from_majority(majority: &[&Opinion]) -> Self {
        let addresses = majority.iter().flat_map(|one| one.others.iter().chain([&one.at]));
        let total =
            majority.iter().map(|one| one.others.len() + 1).fold(majority.len(), usize::max);
        Self { addresses: addresses.cloned().collect(), total }
    }
}

/// What one Sentinel says.
struct Opinion {
    id: String,
    at: Address,
    primary: Address,
    replicas: usize,
    others: Vec<Address>,
}

type Record = HashMap<String, String>;

impl Sentinels {
    pub(crate) fn new(dialer: Dialer, name: String, seeds: Vec<Address>) -> Self {
        Self { dialer, name, seeds, learnt: Mutex::default() }
    }

    /// The server that a majority of all Sentinels names, and how many replicas it has. One
    /// Sentinel's word will not do: it may be cut off together with the old primary.
    pub(crate) async fn primary(&self) -> Result<(Address, usize)> {
        let mut asked = self.learnt.lock().addresses.clone();
        asked.extend(self.seeds.iter().cloned());
        let mut pending: FuturesUnordered<_> =
            asked.iter().map(|at| self.ask(at.clone())).collect();
        // By id, since one Sentinel can have several addresses.
        let mut opinions = HashMap::new();
        let (mut total, mut failure) = (self.seeds.len().max(self.learnt.lock().total), None);
        while let Some(answer) = pending.next().await {
            let opinion = match answer {
                Ok(opinion) => opinion,
                Err(error) => {
                    let mends_itself = error.kind() == ErrorKind::Unavailable;
                    failure = if mends_itself { failure.or(Some(error)) } else { Some(error) };
                    continue;
                }
            };
            let mut learnt = self.learnt.lock();
            total = total.max(learnt.total).max(opinion.others.len() + 1);
            let unasked = opinion.others.iter().filter(|&other| asked.insert(other.clone()));
            pending.extend(unasked.map(|other| self.ask(other.clone())));
            let primary = opinion.primary.clone();
            opinions.insert(opinion.id.clone(), opinion);
            let agreeing: Vec<_> = opinions.values().filter(|one| one.primary == primary).collect();
            if agreeing.len() > total / 2 {
                *learnt = Learnt::from_majority(&agreeing);
                let replicas = agreeing.iter().map(|opinion| opinion.replicas).max();
                return Ok((primary, replicas.unwrap_or(0)));
            }
        }
        let (kind, cause) = match &failure {
            Some(error) => (error.kind(), error.cause()),
            None => (ErrorKind::Unavailable, "they disagree, or one is listed twice"),
        };
        Err(kind.because(format_args!(
            "no majority of the {total} Sentinels names a primary for {:?}: {cause}",
            self.name
        )))
    }

    async fn ask(&self, at: Address) -> Result<Opinion> {
        let advise = |error: farlock_core::Error| match error.cause().contains("password") {
            true => misconfigured(format_args!("{}; set sentinel_password", error.cause())),
            false => error,
        };
        let mut socket = self.dialer.open(&at).await.map_err(advise)?;
        let id = socket.query(&["SENTINEL", "MYID"]).await.map_err(|error| {
            match error.cause().contains("unknown command") {
                true => misconfigured(format_args!("{at} is not a Sentinel")),
                false => advise(error),
            }
        })?;
        let primary: Option<_> =
            socket.query(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", &self.name]).await?;
        let (host, port) = primary.ok_or_else(|| {
            misconfigured(format_args!("the Sentinel at {at} monitors nothing of that name"))
        })?;
        let replicas: Vec<Record> = socket.query(&["SENTINEL", "REPLICAS", &self.name]).await?;
        let others: Vec<Record> = socket.query(&["SENTINEL", "SENTINELS", &self.name]).await?;
        let address = |other: &Record| {
            Some(Address { host: other.get("ip")?.clone(), port: other.get("port")?.parse().ok()? })
        };
        let others = others.iter().map(address).collect::<Option<_>>();
        let others = others.ok_or_else(|| unreadable(&at))?;
        Ok(Opinion { id, at, primary: Address { host, port }, replicas: replicas.len(), others })
    }
}
