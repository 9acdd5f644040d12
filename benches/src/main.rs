//! Starts servers, and runs the same workloads on farlock and its peers.

mod scale;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use farlock_bench::{
    Contender, Farlock, Kind, Names, Result, Schedule, Workload, compare, rates_chart, table,
};
use farlock_benches::stores::{self, Network};

#[derive(Parser)]
struct Arguments {
    /// The stores to start [default: all]
    #[arg(long, value_delimiter = ',')]
    store: Vec<String>,
    /// The workloads to run [default: reused, once, hot, queue, alone]
    #[arg(long, value_delimiter = ',')]
    workload: Vec<String>,
    /// Only contenders whose names contain one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Compare farlock's kinds of lock with each other, instead of with peers
    #[arg(long)]
    kinds: bool,
    /// Run these measurements of scale instead of workloads
    #[arg(long, value_delimiter = ',')]
    scale: Vec<scale::Scale>,
    /// Delay every request by this much, through a proxy
    #[arg(long, value_parser = humantime::parse_duration)]
    delay: Option<Duration>,
    /// URL options for farlock, which otherwise runs on its defaults
    #[arg(long)]
    options: Option<String>,
    /// How many times each contender runs each workload
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// How long each run is timed
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Also write each store's figures to STORE.json, and a chart to STORE.svg, in this folder
    #[arg(long)]
    output: Option<PathBuf>,
}

/// The standard workloads, then others that nothing was tuned to.
fn workloads() -> Vec<Workload> {
    let work = Duration::from_millis(1);
    let mut workloads = Workload::standard();
    workloads.extend([
        Workload { work, reads: 95, ..Workload::new("read-mostly", 4, 16, Names::Shared(1)) },
        Workload::new("mixed", 3, 40, Names::Shared(200)),
        Workload::new("few", 1, 8, Names::Own),
        Workload::new("crowd", 1, 2560, Names::Own),
    ]);
    workloads
}

fn choose<T: Clone>(all: &[T], name: fn(&T) -> &str, wanted: &[String]) -> Result<Vec<T>> {
    let find = |wanted: &String| {
        let known = || all.iter().map(name).collect::<Vec<_>>().join(", ");
        let found = all.iter().find(|item| name(item) == wanted).cloned();
        found.ok_or_else(|| format!("{wanted:?} is not one of {}", known()).into())
    };
    wanted.iter().map(find).collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let schedule = Schedule { rounds: arguments.rounds, duration: arguments.duration };
    let workloads = match &arguments.workload[..] {
        [] => Workload::standard(),
        wanted => choose(&workloads(), |workload| &workload.name, wanted)?,
    };
    let stores = match &arguments.store[..] {
        [] => stores::all(),
        wanted => choose(&stores::all(), |store| store.name, wanted)?,
    };
    for store in stores {
        let mut network = Network::delaying(arguments.delay);
        let mut arena = (store.start)(&mut network);
        if let Some(options) = &arguments.options {
            arena.url = format!("{}?{options}", arena.url);
        }
        if !arguments.scale.is_empty() {
            for scale in &arguments.scale {
                println!("{}: {}", store.name, scale.measure(&arena).await?);
            }
            continue;
        }
        let mut contenders: Vec<Box<dyn Contender>> = Vec::new();
        if arguments.kinds {
            for kind in Kind::ALL {
                let farlock = Farlock::at(&arena.url).taking(kind).named(format!("{kind:?}"));
                contenders.push(Box::new(farlock));
            }
        } else {
            contenders.push(Box::new(Farlock::at(&arena.url)));
            contenders.append(&mut arena.peers);
        }
        if !arguments.only.is_empty() {
            contenders.retain(|each| arguments.only.iter().any(|part| each.name().contains(part)));
        }
        let mut rows = Vec::new();
        for workload in &workloads {
            eprintln!("{}: {}", store.name, workload.name);
            rows.extend(compare(&contenders, workload, schedule, |_| ()).await?);
        }
        println!("\n{}\n\n{}", store.name, table(&rows));
        if let Some(folder) = &arguments.output {
            let file = folder.join(store.name);
            std::fs::write(file.with_extension("json"), serde_json::to_vec(&rows)?)?;
            std::fs::write(file.with_extension("svg"), rates_chart(&rows)?)?;
        }
    }
    Ok(())
}
