//! A cluster.

use std::net::TcpStream;
use std::sync::Arc;

use super::bus::{self, Outcast};
use super::{Engine, RedisServer, addresses};
use crate::{Port, wait_until};

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;

/// Three shards, which fail over after two seconds.
pub struct Cluster {
    /// At first the three primaries, and then their replicas in the same order.
    pub servers: Vec<RedisServer>,
    /// Where each node's bus listens, and where the others are told that it does.
    buses: Vec<(Port, Option<Port>)>,
    outcast: Arc<Outcast>,
}

impl Cluster {
    /// Starts one with a replica for each shard.
    pub fn start(engine: Engine) -> Self {
        Self::form(engine, 2 * SHARDS, false)
    }

    /// Starts one with no replicas.
    pub fn without_replicas(engine: Engine) -> Self {
        Self::form(engine, SHARDS, false)
    }

    /// Starts one with replicas, and with its bus relayed for [`Cluster::cut_off_bus`].
    pub fn partitionable(engine: Engine) -> Self {
        Self::form(engine, 2 * SHARDS, true)
    }

    fn form(engine: Engine, nodes: usize, relayed: bool) -> Self {
        let mut cluster = Self { servers: Vec::new(), buses: Vec::new(), outcast: Arc::default() };
        for _ in 0..nodes {
            let (bus, relay) = (Port::reserve(), relayed.then(Port::reserve));
            relay
                .iter()
                .for_each(|relay| bus::relay(relay.address(), bus.address(), &cluster.outcast));
            let arguments = format!(
                "--cluster-enabled yes --cluster-node-timeout 2000 --cluster-port {bus} \
                 --cluster-announce-bus-port {} --cluster-require-full-coverage no \
                 --cluster-replica-validity-factor 0 --cluster-allow-replica-migration no",
                relay.as_ref().unwrap_or(&bus)
            );
            cluster
                .servers
                .push(RedisServer::of(engine, &arguments.split(' ').collect::<Vec<_>>()));
            cluster.buses.push((bus, relay));
        }
        let servers = &cluster.servers;
        for (index, server) in servers.iter().enumerate() {
            server.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            if index < SHARDS {
                let [first, end] = [index, index + 1].map(|shard| shard * SLOTS / SHARDS);
                let range = [first, end - 1].map(|slot| slot.to_string());
                server.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", &range[0], &range[1]]);
            }
            for (other, (bus, relay)) in servers.iter().zip(&cluster.buses).take(index) {
                let (port, bus) = (other.address().port(), relay.as_ref().unwrap_or(bus));
                server.query::<()>(&[
                    "CLUSTER",
                    "MEET",
                    "127.0.0.1",
                    &port.to_string(),
                    &bus.to_string(),
                ]);
            }
        }
        for (index, replica) in servers.iter().enumerate().skip(SHARDS) {
            let replicate = ["CLUSTER", "REPLICATE", &cluster.id(index - SHARDS)];
            wait_until("a replica knows its primary", || {
                replica.try_query::<()>(&replicate).is_ok()
            });
        }
        servers[..nodes - SHARDS].iter().for_each(|primary| primary.until_replicated(1));
        wait_until("the cluster has formed", || {
            servers.iter().all(|server| {
                let view: String = server.query(&["CLUSTER", "NODES"]);
                let state: String = server.query(&["CLUSTER", "INFO"]);
                view.matches("slave").count() == nodes - SHARDS
                    && state.contains("cluster_state:ok")
                    && state.contains(&format!("cluster_slots_ok:{SLOTS}"))
            })
        });
        cluster
    }

    /// The `redis+cluster://` URL, without options.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", addresses(&self.servers))
    }

    fn id(&self, index: usize) -> String {
        self.servers[index].query(&["CLUSTER", "MYID"])
    }

    /// The slot of a key.
    pub fn slot(&self, key: &str) -> u16 {
        let answer = |server: &RedisServer| server.try_query(&["CLUSTER", "KEYSLOT", key]).ok();
        self.servers.iter().find_map(answer).expect("a node that answers")
    }

    /// The index of the server that most of the nodes that answer take for a slot's primary.
    pub fn primary(&self, slot: u16) -> Option<usize> {
        let owner = |server: &RedisServer| {
            let view: String = server.try_query(&["CLUSTER", "NODES"]).ok()?;
            let has = |range: &str| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                first.parse().is_ok_and(|first: u16| first <= slot)
                    && last.parse().is_ok_and(|last: u16| slot <= last)
            };
            let line = view.lines().find(|line| line.split(' ').skip(8).any(has))?;
            let is_named =
                |node: &RedisServer| line.contains(&format!(":{}@", node.address().port()));
            self.servers.iter().position(is_named)
        };
        let owners: Vec<usize> = self.servers.iter().filter_map(owner).collect();
        owners.iter().copied().max_by_key(|owner| owners.iter().filter(|&o| o == owner).count())
    }

    /// Moves a slot as `redis-cli --cluster reshard` does, and calls `pause` between the steps.
    pub fn move_slot(&self, slot: u16, to: usize, pause: impl Fn()) {
        let from = self.primary(slot).expect("a slot with an owner");
        let (source, target, slot) = (&self.servers[from], &self.servers[to], &*slot.to_string());
        target.query::<()>(&["CLUSTER", "SETSLOT", slot, "IMPORTING", &self.id(from)]);
        source.query::<()>(&["CLUSTER", "SETSLOT", slot, "MIGRATING", &self.id(to)]);
        pause();
        let port = target.address().port().to_string();
        for key in source.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", slot, "10000"]) {
            source.query::<()>(&["MIGRATE", "127.0.0.1", &port, &key, "0", "5000"]);
        }
        pause();
        // The others would hear of it too, but the next move must not start before they have.
        let others =
            self.servers[..SHARDS].iter().filter(|node| node.address() != target.address());
        for node in [target].into_iter().chain(others) {
            node.query::<()>(&["CLUSTER", "SETSLOT", slot, "NODE", &self.id(to)]);
        }
    }

    /// Cuts one node of a [partitionable](Self::partitionable) cluster off the bus, for good.
    pub fn cut_off_bus(&self, index: usize) {
        let (bus, relay) = &self.buses[index];
        assert!(relay.is_some(), "this cluster's bus is not relayed");
        self.outcast.set((self.id(index), bus.address())).expect("only one node to be cut off");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.outcast = Arc::default();
        // One more connection makes each relay see that it is done.
        for relay in self.buses.iter().filter_map(|(_, relay)| relay.as_ref()) {
            let _ = TcpStream::connect(relay.address());
        }
    }
}
