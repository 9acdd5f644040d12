//! `bench`.

use std::fs::File;
use std::io::{IsTerminal, stderr};
use std::path::Path;
use std::time::{Duration, Instant};

use farlock::Locks;
use farlock_bench::{Contender, Farlock, Report, Schedule, Series, compare, table};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use crate::args::Bench;
use crate::failure::{Failure, Result, killed_by};
use crate::output::{escaped, note, print, roughly};
use crate::store::{Store, closing};

/// Always the same, since a store keeps a small record of each namespace for good.
const NAMESPACE: &str = "farlock-bench";

pub(crate) fn run(urls: &[String], options: &Bench) -> Result<u8> {
    let stores = Store::all(urls)?.into_iter().map(|store| store.with("namespace", NAMESPACE));
    let stores: Vec<Store> = stores.collect();
    let clients = stores.iter().map(Store::connect).collect::<Result<Vec<Locks>>>()?;
    if let Some(path) = &options.html {
        check_writable(path)?;
    }
    Runtime::new().map_err(Failure::cannot("start a runtime"))?.block_on(async {
        let interruption = interruption()?;
        let (mut reached, names) = (0, names(&stores));
        let work = async {
            for (locks, name) in clients.iter().zip(&names) {
                wait_until_ready(locks, name).await?;
                reached += 1;
            }
            publish(&measure(&stores, &names, options).await?, options)
        };
        let status = tokio::select! {
            status = work => status,
            signal = interruption => Ok(killed_by(signal.as_raw_value())),
        };
        for locks in &clients[..reached] {
            closing(locks, wait_until_clean(locks)).await;
        }
        status
    })
}

/// Finds out before the measuring, and leaves the path as it was.
fn check_writable(path: &Path) -> Result<()> {
    let probe = match File::create_new(path) {
        Ok(_) => std::fs::remove_file(path),
        Err(_) => File::options().append(true).create(true).open(path).map(drop),
    };
    probe.map_err(cannot_write(path))
}

fn cannot_write(path: &Path) -> impl FnOnce(std::io::Error) -> Failure {
    Failure::cannot(format!("write {}", path.display()))
}

fn interruption() -> Result<impl Future<Output = SignalKind>> {
    let listen = |kind| signal(kind).map_err(Failure::cannot("wait for signals"));
    let (interrupt, terminate) = (SignalKind::interrupt(), SignalKind::terminate());
    let (mut interrupts, mut terminations) = (listen(interrupt)?, listen(terminate)?);
    Ok(async move {
        tokio::select! {
            _ = interrupts.recv() => interrupt,
            _ = terminations.recv() => terminate,
        }
    })
}

/// URLs that differ only in user or options are told apart by their place on the command line.
fn names(stores: &[Store]) -> Vec<String> {
    let plain: Vec<String> = stores.iter().map(escaped).collect();
    let distinct = |(place, name): (usize, &String)| {
        let is_shared = plain.iter().filter(|other| *other == name).count() > 1;
        if is_shared { format!("{name} #{}", place + 1) } else { name.clone() }
    };
    plain.iter().enumerate().map(distinct).collect()
}

async fn wait_until_ready(locks: &Locks, name: &str) -> Result<()> {
    let named = |error: farlock::Error| error.kind().because(format!("{name}: {}", error.cause()));
    let grace = locks.ping().await.map_err(named)?;
    if !grace.is_zero() {
        note(format_args!("waiting {} for the restart grace of {name} to end", roughly(grace)));
        sleep(grace).await;
    }
    Ok(())
}

async fn measure(stores: &[Store], names: &[String], options: &Bench) -> Result<Report> {
    let contender = |(store, name): (&Store, &String)| -> Box<dyn Contender> {
        Box::new(Farlock::at(store.url()).named(name))
    };
    let contenders: Vec<_> = stores.iter().zip(names).map(contender).collect();
    let schedule = Schedule { rounds: options.rounds.into(), duration: options.duration };
    let all_series = Series::standard();
    let workloads: usize = all_series.iter().map(|series| series.workloads.len()).sum();

    let progress = ProgressBar::new((workloads * schedule.rounds * contenders.len()) as u64);
    if let Ok(style) = ProgressStyle::with_template("{bar:20} {pos}/{len} {eta:>3} {wide_msg}") {
        progress.set_style(style);
    }
    let mut report = Report::new(schedule);
    for series in all_series {
        let mut rows = Vec::new();
        for workload in &series.workloads {
            if !stderr().is_terminal() {
                note(format_args!("measuring {}", workload.name));
            }
            let starting = |name: &str| {
                progress.set_message(format!("{} on {name}", workload.name));
                progress.inc(1);
            };
            let measured = compare(&contenders, workload, schedule, starting).await;
            rows.extend(measured.map_err(Failure::Bench)?);
        }
        report.add(series, rows);
    }
    Ok(report)
}

fn publish(report: &Report, options: &Bench) -> Result<u8> {
    let rows = report.rows();
    if options.json {
        print(format_args!("{:#}", serde_json::json!(rows)))?;
    } else {
        print(table(&rows))?;
    }
    // Tasks finish in batches, so a run that fits only a few of those miscounts.
    if rows.iter().any(|row| Duration::from_micros(row.wait_p50_us.into()) * 10 > options.duration)
    {
        note("some runs were too short for a store this slow; set a longer --duration");
    }
    if let Some(path) = &options.html {
        let page = report.html().map_err(Failure::Bench)?;
        std::fs::write(path, page).map_err(cannot_write(path))?;
    }
    Ok(0)
}

/// The clients of a run that was cut short release their locks in the background.
async fn wait_until_clean(locks: &Locks) {
    let began = Instant::now();
    while locks.list("").await.is_ok_and(|in_use| !in_use.is_empty())
        && began.elapsed() < locks.options().timeout
    {
        sleep(Duration::from_millis(50)).await;
    }
}
