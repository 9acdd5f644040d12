//! What all of one client's connections to one deployment share.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use farlock_core::{ErrorKind, Result};
use futures_util::future::try_join;
use parking_lot::Mutex;
use redis::InfoDict;

use crate::cluster::Topology;
use crate::errors::misconfigured;
use crate::net::{Address, Dialer, Socket};
use crate::scripts::{SCRIPTS, Scripts};
use crate::sentinel::Sentinels;

/// Who says which server is the primary.
#[derive(Clone)]
pub(crate) enum Authority {
    /// Whatever a new connection to this address leads to.
    Address(Address),
    Sentinels(Arc<Sentinels>),
    /// These are nodes of a cluster, whose primaries decide.
    Seeds(Vec<Address>),
}

impl Authority {
    /// The addresses that the application gave.
    pub(crate) fn seeds(&self) -> &[Address] {
        match self {
            Self::Address(address) => std::slice::from_ref(address),
            Self::Sentinels(sentinels) => &sentinels.seeds,
            Self::Seeds(seeds) => seeds,
        }
    }
}

/// What the application says of a deployment.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) dialer: Dialer,
    pub(crate) authority: Authority,
    pub(crate) allow_eviction: bool,
}

impl Plan {
    pub(crate) fn like(client: &redis::Client) -> Self {
        let (dialer, address) = Dialer::like(client);
        Self { dialer, authority: Authority::Address(address), allow_eviction: false }
    }
}

pub(crate) struct Site {
    pub(crate) dialer: Dialer,
    pub(crate) authority: Authority,
    pub(crate) allow_eviction: bool,
    pub(crate) scripts: &'static Scripts,
    /// Empty unless a server has said that it is a cluster node.
    pub(crate) topology: Topology,
    /// The hashes that this client has seen exist.
    pub(crate) seen: Mutex<HashSet<String>>,
    /// Whether a replica has ever been heard of.
    pub(crate) replicated: AtomicBool,
    /// The address and run id of the latest primary that was found outside a cluster.
    primary: Mutex<Option<(Address, String)>>,
    /// Counts the primaries. A connection to an earlier one would send releases astray.
    era: AtomicU64,
}

/// A new connection, and what its server says of itself.
pub(crate) struct Server {
    pub(crate) socket: Socket,
    pub(crate) info: InfoDict,
    /// How many replicas the authority knows of.
    pub(crate) replicas: usize,
}

impl Server {
    pub(crate) fn text(&self, field: &str) -> String {
        self.info.get(field).unwrap_or_default()
    }

    pub(crate) fn number(&self, field: &str) -> u64 {
        self.info.get(field).unwrap_or_default()
    }

    pub(crate) fn is_clustered(&self) -> bool {
        self.text("cluster_enabled") == "1"
    }

    pub(crate) fn is_primary(&self) -> bool {
        self.text("role") == "master"
    }

    /// Before Redis 7, scripts' errors are worded so that they would be misread.
    pub(crate) fn is_too_old(&self) -> bool {
        let version = self.text("redis_version");
        version.split('.').next().is_some_and(|major| major.parse().is_ok_and(|n: u32| n < 7))
    }

    pub(crate) fn can_evict_locks(&self) -> bool {
        self.number("maxmemory") > 0 && self.text("maxmemory_policy").starts_with("allkeys")
    }

    fn its_primary(&self) -> Option<Address> {
        let (host, port) = (self.info.get("master_host")?, self.info.get("master_port")?);
        Some(Address { host, port }).filter(|_| self.text("master_link_status") == "up")
    }
}

impl Site {
    pub(crate) fn new(Plan { dialer, authority, allow_eviction }: Plan) -> Self {
        Self {
            dialer,
            authority,
            allow_eviction,
            scripts: &SCRIPTS,
            topology: Topology::default(),
            seen: Mutex::default(),
            replicated: false.into(),
            primary: Mutex::default(),
            era: 0.into(),
        }
    }

    pub(crate) fn era(&self) -> u64 {
        self.era.load(SeqCst)
    }

    /// Any node of a cluster hears what the others publish.
    pub(crate) fn publisher(&self) -> Option<Address> {
        self.topology.any_owner().or_else(|| Some(self.primary.lock().clone()?.0))
    }

    pub(crate) async fn visit(&self, address: &Address) -> Result<Server> {
        let mut socket = self.dialer.open(address).await?;
        let info = socket.query(&["INFO"]).await?;
        let server = Server { socket, info, replicas: 0 };
        if ["redis_mode", "server_mode"].iter().any(|field| server.text(field) == "sentinel") {
            return Err(misconfigured(format_args!(
                "{address} is a Sentinel; write redis+sentinel://{address}/NAME"
            )));
        }
        Ok(server)
    }

    /// Connects to the primary, or to any node if the authority leads to a cluster.
    pub(crate) async fn locate(&self) -> Result<Server> {
        let server = match &self.authority {
            Authority::Address(address) => self.follow(address).await?,
            Authority::Sentinels(sentinels) => {
                let (address, replicas) = sentinels.primary().await?;
                Server { replicas, ..self.visit(&address).await? }
            }
            Authority::Seeds(seeds) => {
                let visits = seeds.iter().map(|seed| Box::pin(self.visit(seed)));
                let (server, _) = futures_util::future::select_ok(visits).await?;
                if !server.is_clustered() {
                    return Err(misconfigured(format_args!(
                        "Redis at {} is not a cluster node; write redis://",
                        server.socket.address
                    )));
                }
                server
            }
        };
        if server.is_primary() && !server.is_clustered() {
            let found = (server.socket.address.clone(), server.text("run_id"));
            if self.primary.lock().replace(found.clone()).is_some_and(|last| last.1 != found.1) {
                self.era.fetch_add(1, SeqCst);
            }
        }
        Ok(server)
    }

    /// A replica leads to its primary, as a demoted server does to its successor.
    async fn follow(&self, address: &Address) -> Result<Server> {
        const LONGEST_CHAIN: usize = 3;
        let mut server = self.visit(address).await?;
        for _ in 0..LONGEST_CHAIN {
            match server.its_primary() {
                Some(next) if !server.is_clustered() => server = self.visit(&next).await?,
                _ => break,
            }
        }
        Ok(server)
    }

    /// Succeeds if the authority, asked now, names this server as a primary.
    pub(crate) async fn vouch_for(&self, address: &Address, run_id: &str) -> Result<()> {
        let named = match &self.authority {
            _ if self.topology.is_known() => {
                let backed = self.topology.backs(&self.dialer, address);
                try_join(backed, self.leads_to(address, run_id)).await? == (true, true)
            }
            Authority::Sentinels(sentinels) => {
                let named = sentinels.primary().await?.0 == *address;
                self.era.fetch_add((!named).into(), SeqCst);
                named && self.leads_to(address, run_id).await?
            }
            Authority::Address(_) | Authority::Seeds(_) => {
                let server = self.locate().await?;
                server.is_primary() && server.text("run_id") == run_id
            }
        };
        named.then_some(()).ok_or_else(|| ErrorKind::Unavailable.because("it has been replaced"))
    }

    /// Sentinels and clusters name an address, which may have passed to another process.
    async fn leads_to(&self, address: &Address, run_id: &str) -> Result<bool> {
        let server = self.visit(address).await?;
        let is_same = server.text("run_id") == run_id;
        self.era.fetch_add((!is_same).into(), SeqCst);
        Ok(is_same && server.is_primary())
    }
}
