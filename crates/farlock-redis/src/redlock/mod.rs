//! Redlock: a claim holds while a majority of independent servers has it.

mod ballots;
mod connection;
mod rounds;
mod tally;

use std::fmt;
use std::sync::{Arc, OnceLock};

use ballots::Ballots;
use connection::Panel;
use farlock_core::backend::{
    Backend, Capabilities, Connection, Context, Credentials, Form, async_trait,
};
use farlock_core::{Error, Result, StoreUrl};
use parking_lot::Mutex;
use redis::Client;

use crate::errors::misconfigured;
use crate::location::Location;
use crate::net::{Address, Dialer, Tls};
use crate::site::{Authority, Plan, Server, Site};

const FORM: Form =
    Form { usage: "[[USER]:PASSWORD@]HOST[:PORT],HOST[:PORT],HOST[:PORT][/DATABASE]", port: 6379 };

/// Locks held by a majority of independent Redis servers. Waiters have no place in line, so fair
/// mutexes and semaphores are refused.
pub struct Redlock {
    plans: Vec<Plan>,
    voters: OnceLock<Arc<Voters>>,
}

/// What all of one client's connections share.
struct Voters {
    sites: Vec<Arc<Site>>,
    /// The run id that each site last led to.
    identities: Mutex<Vec<String>>,
    ballots: Mutex<Ballots>,
}

impl Redlock {
    /// The schemes that [`Redlock::from_url`] takes.
    pub const SCHEMES: [&str; 2] = ["redlock", "redlocks"];

    /// From `redlock://[[USER]:PASSWORD@]HOST[:PORT],HOST[:PORT],HOST[:PORT][/DATABASE]`, or
    /// `redlocks://` for TLS. All clients must list the same servers, in any order.
    ///
    /// Its own options are `tls_ca`, `tls_cert`, `tls_key` and `allow_eviction`.
    pub fn from_url(mut url: StoreUrl) -> Result<Self> {
        if !Self::SCHEMES.contains(&url.scheme()) {
            return Err(misconfigured("a Redlock URL starts with redlock:// or redlocks://"));
        }
        let tls = Tls::from_url(&mut url, "redlocks")?;
        let location = Location::of(&url, &FORM)?;
        let allow_eviction = url.take_parsed("allow_eviction")?.unwrap_or(false);
        url.finish()?;
        let dialer = Dialer::new(location.settings, tls);
        let plan =
            |at| Plan { dialer: dialer.clone(), authority: Authority::Address(at), allow_eviction };
        Self::checked(location.servers.into_iter().map(plan).collect())
    }

    /// From the application's own clients, one for each server, each with its own login.
    pub fn from_clients<'a>(clients: impl IntoIterator<Item = &'a Client>) -> Result<Self> {
        Self::checked(clients.into_iter().map(Plan::like).collect())
    }

    /// Logs in to every server with what `credentials` gives at each new connection.
    pub fn with_credentials(mut self, credentials: Credentials) -> Self {
        self.plans.iter_mut().for_each(|plan| plan.dialer.credentials = Some(credentials.clone()));
        Self::new(self.plans)
    }

    /// Accepts servers whose `allkeys-*` policy can evict held locks, and so give two holders.
    pub fn allow_eviction(mut self) -> Self {
        self.plans.iter_mut().for_each(|plan| plan.allow_eviction = true);
        Self::new(self.plans)
    }

    fn checked(plans: Vec<Plan>) -> Result<Self> {
        let addresses: Vec<_> = plans.iter().map(|plan| address(&plan.authority)).collect();
        if let Some(twice) = (0..addresses.len()).find(|&i| addresses[..i].contains(&addresses[i]))
        {
            return Err(listed_twice(addresses[twice], addresses[twice]));
        }
        if plans.len() < 3 {
            return Err(misconfigured(
                "Redlock needs at least 3 servers to outlast the loss of one; for a single server \
                 write redis://",
            ));
        }
        Ok(Self::new(plans))
    }

    fn new(plans: Vec<Plan>) -> Self {
        Self { plans, voters: OnceLock::new() }
    }
}

impl Voters {
    /// Connects to one site, unless it leads to a server that votes already.
    async fn locate(&self, index: usize) -> Result<Server> {
        let server = self.sites[index].locate().await?;
        let (here, run_id) = (address(&self.sites[index].authority), server.text("run_id"));
        if server.is_clustered() {
            return Err(misconfigured(format_args!(
                "Redis at {here} is a cluster node, and Redlock needs independent servers"
            )));
        }
        let mut identities = self.identities.lock();
        match identities.iter().position(|known| *known == run_id) {
            Some(other) if other != index => {
                return Err(listed_twice(address(&self.sites[other].authority), here));
            }
            _ => identities[index] = run_id,
        }
        Ok(server)
    }
}

fn address(authority: &Authority) -> &Address {
    &authority.seeds()[0]
}

fn listed_twice(first: &Address, second: &Address) -> Error {
    misconfigured(format_args!(
        "{first} and {second} lead to the same server, which would vote twice; list it once"
    ))
}

#[async_trait]
impl Backend for Redlock {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            queues: false,
            can_forget: true,
            claims_expire: true,
            ..Capabilities::default()
        }
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        let voters = self.voters.get_or_init(|| {
            Arc::new(Voters {
                sites: self.plans.iter().map(|plan| Site::new(plan.clone()).into()).collect(),
                identities: vec![String::new(); self.plans.len()].into(),
                ballots: Mutex::default(),
            })
        });
        Ok(Box::new(Panel::new(voters, context)))
    }
}

impl fmt::Debug for Redlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<_> = self.plans.iter().map(|plan| address(&plan.authority)).collect();
        f.debug_struct("Redlock").field("servers", &servers).finish_non_exhaustive()
    }
}
