//! ZooKeeper, with zookeeper-client's own lock and Curator.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use farlock_bench::{Contender, Locker, Names, Result, Sample, Section, Workload};
use farlock_testkit::zookeeper::{CuratorProgram, RunningProgram, ZooKeeperServer, fast_java};
use zookeeper_client::{Acls, Client, CreateMode, LockOptions, LockPrefix};

use super::{Arena, Network, Store};

pub(super) const STORES: &[Store] = &[Store { name: "zookeeper", start: one_server }];

fn one_server(network: &mut Network) -> Arena {
    let server = ZooKeeperServer::for_benchmarks();
    let hosts = network.route(server.address()).to_string();
    let program = CuratorProgram::compile("CuratorBench", include_str!("CuratorBench.java"));
    let curator = Curator(program.start(fast_java(), &hosts).into());
    let nodes = move || {
        let _kept_with_the_server = &program;
        server.nodes()
    };
    Arena {
        url: format!("zookeeper://{hosts}"),
        peers: vec![Box::new(Driver(hosts)), Box::new(curator)],
        records: Box::new(nodes),
    }
}

struct Driver(String);

#[async_trait]
impl Contender for Driver {
    fn name(&self) -> String {
        "zookeeper-client".to_owned()
    }

    async fn client(&self, _tasks: usize) -> Result<Arc<dyn Locker>> {
        let connector = Client::connector().with_session_timeout(Duration::from_secs(10));
        Ok(Arc::new(DriverLock(connector.connect(&self.0).await?)))
    }
}

struct DriverLock(Client);

#[async_trait]
impl Locker for DriverLock {
    async fn cycle(&self, name: &str, section: &mut Section<'_>) -> Result<()> {
        let parent = format!("/zookeeper-client/{name}");
        let containers = CreateMode::Container.with_acls(Acls::anyone_all());
        let options = LockOptions::new(Acls::anyone_all()).with_ancestor_options(containers)?;
        let lock = self.0.lock(LockPrefix::new_curator(&parent, "lock-")?, b"", options).await?;
        section.run().await;
        self.0.delete(lock.lock_path(), None).await?;
        // Dropping it would send a second delete.
        std::mem::forget(lock);
        Ok(())
    }
}

struct Curator(Mutex<RunningProgram>);

#[async_trait]
impl Contender for Curator {
    fn name(&self) -> String {
        "Curator".to_owned()
    }

    async fn client(&self, _tasks: usize) -> Result<Arc<dyn Locker>> {
        Err("Curator's clients are in another process".into())
    }

    async fn run(&self, workload: &Workload, duration: Duration) -> Result<Sample> {
        let Workload { clients, tasks, names, work, reads, .. } = workload;
        let names = match names {
            Names::Own => "own".to_owned(),
            Names::Fresh => "fresh".to_owned(),
            Names::Shared(count) => count.to_string(),
        };
        let (work, nanos) = (work.as_nanos(), duration.as_nanos());
        let request = format!("{clients} {tasks} {names} {work} {reads} {nanos}");
        let answer = self.0.lock().map_err(|error| error.to_string())?.ask(&request);
        let numbers = answer.split(' ').map(str::parse).collect::<std::result::Result<Vec<_>, _>>();
        match numbers.as_deref() {
            Ok([cycles, waits @ ..]) => Ok(Sample {
                rate: f64::from(*cycles) / duration.as_secs_f64(),
                waits: waits.to_vec(),
            }),
            _ => Err(answer.into()),
        }
    }
}
