//! Interleaved rounds, and their summary.

use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use serde::{Deserialize, Serialize};

use crate::{Contender, Result, Sample, Workload};

/// How long to measure.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// How many times each contender runs each workload. At least one.
    pub rounds: usize,
    /// How long each of those runs is timed.
    pub duration: Duration,
}

/// One contender's figures on one workload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// The workload's name.
    pub workload: String,
    /// Its number of tasks, over all clients.
    pub tasks: usize,
    /// The contender's name.
    pub contender: String,
    /// Cycles a second: the median of the rounds.
    pub rate: f64,
    /// That of the slowest round.
    pub rate_min: f64,
    /// That of the fastest round.
    pub rate_max: f64,
    /// The median wait for the lock over all rounds, in microseconds.
    pub wait_p50_us: u32,
    /// The 90th percentile.
    pub wait_p90_us: u32,
    /// The 99th percentile.
    pub wait_p99_us: u32,
    /// The longest.
    pub wait_max_us: u32,
}

/// Runs a workload on all contenders in turn, round after round, so that a machine's drift hits
/// them alike. `starting` hears the name of each one that is about to run.
pub async fn compare(
    contenders: &[Box<dyn Contender>],
    workload: &Workload,
    schedule: Schedule,
    mut starting: impl FnMut(&str),
) -> Result<Vec<Row>> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..schedule.rounds.max(1) {
        for (contender, samples) in contenders.iter().zip(&mut samples) {
            let name = contender.name();
            starting(&name);
            let sample = contender.run(workload, schedule.duration).await;
            samples.push(sample.map_err(|error| format!("{name}, {}: {error}", workload.name))?);
        }
    }
    let rows = contenders.iter().zip(samples);
    Ok(rows.map(|(contender, samples)| summarize(workload, contender.name(), samples)).collect())
}

fn summarize(workload: &Workload, contender: String, samples: Vec<Sample>) -> Row {
    let mut rates: Vec<f64> = samples.iter().map(|sample| sample.rate).collect();
    let mut waits: Vec<u32> = samples.into_iter().flat_map(|sample| sample.waits).collect();
    rates.sort_by(f64::total_cmp);
    waits.sort_unstable();
    Row {
        workload: workload.name.clone(),
        tasks: workload.clients * workload.tasks,
        contender,
        rate: percentile(&rates, 50),
        rate_min: percentile(&rates, 0),
        rate_max: percentile(&rates, 100),
        wait_p50_us: percentile(&waits, 50),
        wait_p90_us: percentile(&waits, 90),
        wait_p99_us: percentile(&waits, 99),
        wait_max_us: percentile(&waits, 100),
    }
}

fn percentile<T: Copy + Default>(sorted: &[T], percent: usize) -> T {
    sorted.get(sorted.len().saturating_sub(1) * percent / 100).copied().unwrap_or_default()
}

/// A Markdown table. Its ratios are each workload's first contender's rate over the others'.
pub fn table(rows: &[Row]) -> String {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN);
    table.set_header([
        "Workload",
        "Contender",
        "Cycles/s",
        "Spread",
        "Ratio",
        "Wait p50",
        "p99",
        "Worst",
    ]);
    for rows in rows.chunk_by(|a, b| a.workload == b.workload) {
        for (place, row) in rows.iter().enumerate() {
            let millis = |micros| format!("{:.2} ms", f64::from(micros) / 1e3);
            let ratio = rows[0].rate / row.rate;
            table.add_row([
                row.workload.clone(),
                row.contender.clone(),
                format!("{:.0}", row.rate),
                format!("{:.0}-{:.0}", row.rate_min, row.rate_max),
                if place > 0 && ratio.is_finite() { format!("{ratio:.2}x") } else { String::new() },
                millis(row.wait_p50_us),
                millis(row.wait_p99_us),
                millis(row.wait_max_us),
            ]);
        }
    }
    table
        .column_iter_mut()
        .skip(2)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.to_string()
}
