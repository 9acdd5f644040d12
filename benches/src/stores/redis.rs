//! Redis, with rslock, rlock and the bare `SET NX` recipe.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use farlock_bench::{Contender, Locker, Result, Section};
use farlock_testkit::redis::{Cluster, Engine, Independent, RedisServer, Replicated};
use farlock_testkit::wait_until;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{ConnectionInfo, IntoConnectionInfo, Script};

use super::{Arena, NAMESPACE, Network, Store};

pub(super) const STORES: &[Store] = &[
    Store { name: "redis", start: one_server },
    Store { name: "redis-replicated", start: replicated },
    Store { name: "redis-cluster", start: cluster },
    Store { name: "redlock", start: redlock },
];

const LEASE: Duration = Duration::from_secs(10);
const EAGER: Duration = Duration::from_millis(1);

fn one_server(network: &mut Network) -> Arena {
    let server = RedisServer::start();
    primary(
        network.route(server.address()),
        Box::new(move || fields(std::slice::from_ref(&server))),
    )
}

/// farlock waits for the replica, and its peers do not.
fn replicated(network: &mut Network) -> Arena {
    let pair = Replicated::start(Engine::System);
    primary(
        network.route(pair.servers[pair.primary()].address()),
        Box::new(move || fields(&pair.servers)),
    )
}

/// Three shards with no replicas. None of the peers speaks to a cluster.
fn cluster(network: &mut Network) -> Arena {
    let cluster = Cluster::without_replicas(Engine::System);
    let routes: Vec<_> = cluster.servers.iter().map(|node| network.route(node.address())).collect();
    for (node, route) in cluster.servers.iter().zip(&routes) {
        node.query::<()>(&["CONFIG", "SET", "cluster-announce-port", &route.port().to_string()]);
    }
    wait_until("every node gives out the routes", || {
        let views = cluster.servers.iter().map(|node| node.query::<String>(&["CLUSTER", "NODES"]));
        views.into_iter().all(|view| routes.iter().all(|route| view.contains(&format!("{route}@"))))
    });
    Arena {
        url: format!("redis+cluster://{}", routes[0]),
        peers: Vec::new(),
        records: Box::new(move || fields(&cluster.servers)),
    }
}

fn redlock(network: &mut Network) -> Arena {
    let five = Independent::start(Engine::System);
    let routes: Vec<_> =
        five.servers.iter().map(|one| network.route(one.address()).to_string()).collect();
    let urls: Vec<_> = routes.iter().map(|route| format!("redis://{route}")).collect();
    let peer = |retry| Box::new(Peer { library: Library::Rslock, urls: urls.clone(), retry }) as _;
    let peers = vec![peer(None), peer(Some(EAGER))];
    Arena {
        url: format!("redlock://{}", routes.join(",")),
        peers,
        records: Box::new(move || fields(&five.servers)),
    }
}

fn primary(route: SocketAddr, records: Box<dyn Fn() -> usize>) -> Arena {
    let url = format!("redis://{route}");
    let peer = |library, retry| Box::new(Peer { library, urls: vec![url.clone()], retry }) as _;
    let peers = vec![
        peer(Library::Rslock, None),
        peer(Library::Rslock, Some(EAGER)),
        peer(Library::Rlock, None),
        peer(Library::Rlock, Some(EAGER)),
        peer(Library::SetNx, Some(EAGER)),
    ];
    Arena { url, peers, records }
}

fn fields(servers: &[RedisServer]) -> usize {
    farlock_testkit::redis::records(servers.iter().map(RedisServer::url), NAMESPACE)
}

#[derive(Clone, Copy)]
enum Library {
    Rslock,
    Rlock,
    SetNx,
}

struct Peer {
    library: Library,
    urls: Vec<String>,
    /// Replaces the library's own pause between attempts.
    retry: Option<Duration>,
}

#[async_trait]
impl Contender for Peer {
    fn name(&self) -> String {
        let library = match self.library {
            Library::Rslock => "rslock",
            Library::Rlock => "rlock",
            Library::SetNx => "bare SET NX",
        };
        self.retry.map_or(library.to_owned(), |retry| format!("{library}, {retry:?} retry"))
    }

    async fn client(&self, _tasks: usize) -> Result<Arc<dyn Locker>> {
        // The driver leaves Nagle's algorithm on, which would slow the peers unfairly.
        let nodelay = |url: &String| -> Result<ConnectionInfo> {
            let info = url.as_str().into_connection_info()?;
            Ok(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
        };
        let servers = self.urls.iter().map(nodelay).collect::<Result<Vec<_>>>()?;
        Ok(match self.library {
            Library::Rslock => {
                let mut manager = rslock::LockManager::new(servers);
                if let Some(retry) = self.retry {
                    manager.set_retry(u32::MAX, retry);
                }
                Arc::new(Rslock(manager))
            }
            Library::Rlock => {
                let mut options = rlock::AcquireOptions::builder();
                if let Some(retry) = self.retry {
                    options = options.retry_interval(retry);
                }
                let manager = rlock::async_lock::RLock::new(servers[0].clone()).await?;
                Arc::new(Rlock(manager, options.build()?))
            }
            Library::SetNx => {
                let client = redis::Client::open(servers[0].clone())?;
                let release = "if redis.call('GET', KEYS[1]) == ARGV[1] then \
                               return redis.call('DEL', KEYS[1]) end return 0";
                let connection = client.get_multiplexed_async_connection().await?;
                Arc::new(SetNx(connection, Script::new(release)))
            }
        })
    }
}

struct Rslock(rslock::LockManager);

#[async_trait]
impl Locker for Rslock {
    async fn cycle(&self, name: &str, section: &mut Section<'_>) -> Result<()> {
        let lock = self.0.acquire_no_guard(name.as_bytes(), LEASE).await?;
        section.run().await;
        self.0.unlock(&lock).await;
        Ok(())
    }
}

struct Rlock(rlock::async_lock::RLock, rlock::AcquireOptions);

#[async_trait]
impl Locker for Rlock {
    async fn cycle(&self, name: &str, section: &mut Section<'_>) -> Result<()> {
        let mut guard = self.0.acquire_mutex_with_options(name, self.1.clone()).await?;
        section.run().await;
        Ok(guard.release().await?)
    }

    async fn close(&self) -> Result<()> {
        self.0.shutdown().await;
        Ok(())
    }
}

struct SetNx(MultiplexedConnection, Script);

#[async_trait]
impl Locker for SetNx {
    async fn cycle(&self, name: &str, section: &mut Section<'_>) -> Result<()> {
        let (mut connection, token) = (self.0.clone(), fastrand::u64(..));
        let mut set = redis::cmd("SET");
        set.arg(name).arg(token).arg("NX").arg("PX").arg(LEASE.as_millis() as u64);
        while !set.query_async::<bool>(&mut connection).await? {
            tokio::time::sleep(EAGER).await;
        }
        section.run().await;
        Ok(self.1.key(name).arg(token).invoke_async(&mut connection).await?)
    }
}
