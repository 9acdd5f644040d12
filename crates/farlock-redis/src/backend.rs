//! The backend for everything but Redlock.

use std::fmt;
use std::sync::{Arc, OnceLock};

use farlock_core::backend::{
    Backend, Capabilities, Connection, Context, Credentials, Form, async_trait,
};
use farlock_core::{Result, StoreUrl};
use redis::Client;

use crate::cluster::Cluster;
use crate::errors::misconfigured;
use crate::location::{Location, logging_in};
use crate::net::{Dialer, Tls};
use crate::primary::Primary;
use crate::sentinel::Sentinels;
use crate::site::{Authority, Plan, Site};

const PLAIN: Form = Form { usage: "[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]", port: 6379 };
const CLUSTER: Form = Form { usage: "[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]", port: 6379 };
const SENTINEL: Form =
    Form { usage: "[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/NAME[/DATABASE]", port: 26379 };

/// Locks on Redis or Valkey: one server, a primary with replicas, Sentinel or Cluster.
pub struct Redis {
    plan: Plan,
    site: OnceLock<Arc<Site>>,
}

impl Redis {
    /// The schemes that [`Redis::from_url`] takes.
    pub const SCHEMES: [&str; 6] =
        ["redis", "rediss", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"];

    /// From one of these, or the same with `rediss` for TLS:
    ///
    /// - `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`
    /// - `redis+sentinel://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/NAME[/DATABASE]`
    /// - `redis+cluster://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]`
    ///
    /// Its own options are `tls_ca`, `tls_cert`, `tls_key`, `allow_eviction`, `sentinel_user` and
    /// `sentinel_password`.
    pub fn from_url(mut url: StoreUrl) -> Result<Self> {
        let scheme = url.scheme().to_owned();
        if !Self::SCHEMES.contains(&&*scheme) {
            let known = Self::SCHEMES.join(", ");
            return Err(misconfigured(format_args!("{scheme:?} is not one of {known}")));
        }
        let suffix = scheme.trim_start_matches("rediss").trim_start_matches("redis");
        let tls = Tls::from_url(&mut url, &format!("rediss{suffix}"))?;
        let (settings, authority) = match suffix {
            "+sentinel" => {
                let location = Location::of(&url, &SENTINEL)?;
                let login = logging_in(url.take("sentinel_user"), url.take("sentinel_password"));
                let dialer = Dialer::new(login, tls.clone());
                let sentinels = Sentinels::new(dialer, location.name, location.servers);
                (location.settings, Authority::Sentinels(sentinels.into()))
            }
            "+cluster" => {
                let location = Location::of(&url, &CLUSTER)?;
                (location.settings, Authority::Seeds(location.servers))
            }
            _ => {
                let location = Location::of(&url, &PLAIN)?;
                let Ok([address]) = <[_; 1]>::try_from(location.servers) else {
                    let cause =
                        "several hosts need redis+cluster://, redis+sentinel:// or redlock://";
                    return Err(PLAIN.refuse(&url, cause));
                };
                (location.settings, Authority::Address(address))
            }
        };
        let allow_eviction = url.take_parsed("allow_eviction")?.unwrap_or(false);
        url.finish()?;
        Ok(Self::new(Plan { dialer: Dialer::new(settings, tls), authority, allow_eviction }))
    }

    /// From the application's own client, which may point at a cluster node. Only its address,
    /// login, database and TLS set-up are used, not its connections.
    pub fn from_client(client: &Client) -> Self {
        Self::new(Plan::like(client))
    }

    /// Logs in with what `credentials` gives at each new connection, except to Sentinels.
    pub fn with_credentials(mut self, credentials: Credentials) -> Self {
        self.plan.dialer.credentials = Some(credentials);
        Self::new(self.plan)
    }

    /// Accepts a server whose `allkeys-*` policy can evict held locks, and so give two holders.
    pub fn allow_eviction(self) -> Self {
        Self::new(Plan { allow_eviction: true, ..self.plan })
    }

    fn new(plan: Plan) -> Self {
        Self { plan, site: OnceLock::new() }
    }

    fn site(&self) -> &Arc<Site> {
        self.site.get_or_init(|| Site::new(self.plan.clone()).into())
    }
}

#[async_trait]
impl Backend for Redis {
    fn capabilities(&self) -> Capabilities {
        Capabilities { lanes: 4, can_forget: true, claims_expire: true, ..Capabilities::default() }
    }

    /// What the server says it is decides the layout, so that all routes lead to the same locks.
    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        let site = self.site();
        if !site.topology.is_known() {
            let server = site.locate().await?;
            if !server.is_clustered() {
                return Ok(Box::new(Primary::open(server, site, context).await?));
            }
            Cluster::discover(server, site).await?;
        }
        Ok(Box::new(Cluster::new(site, context)))
    }

    async fn listen(&self, context: &Context) -> Result<()> {
        crate::listen::listen(self.site(), context).await
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("servers", &self.plan.authority.seeds())
            .finish_non_exhaustive()
    }
}
