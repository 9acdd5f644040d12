//! The torture run's command, and the client processes that it starts.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser};
use farlock_torture::deployments::Deployment;
use farlock_torture::{Plan, Subject, client};

/// Runs farlock's locks under faults on throwaway servers, and checks what happened.
#[derive(Parser)]
enum Command {
    /// Tortures each deployment in turn.
    Run(Run),
    #[command(hide = true)]
    Client { socket: PathBuf, brief: String },
    #[command(hide = true)]
    Hold { url: String, name: String, waiters: usize },
}

#[derive(Args)]
struct Run {
    /// The default is all of them.
    deployments: Vec<Deployment>,
    /// Decides the faults and the work. The default is a random one.
    #[arg(long)]
    seed: Option<u64>,
    /// How long the faults go on, for each deployment.
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// The clients' lease. A fault lasts for up to two.
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    lease: Duration,
    /// The mean time between two faults of one client. The servers get twice as long.
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    calm: Duration,
    /// The longest that a task pauses between two turns.
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    pause: Duration,
    /// The lock to test.
    #[arg(long, value_enum, default_value_t = Subject::Farlock)]
    subject: Subject,
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let runtime =
        || tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    match Command::parse() {
        Command::Run(run) => return torture(run),
        Command::Client { socket, brief } => runtime()?.block_on(client::work(&socket, &brief)),
        Command::Hold { url, name, waiters } => {
            runtime()?.block_on(client::hold(&url, &name, waiters))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn torture(run: Run) -> Result<ExitCode, Box<dyn std::error::Error>> {
    let Run { deployments, seed, lease, duration, calm, pause, subject } = run;
    if subject == Subject::SetNx && !matches!(&*deployments, [only] if only.name == "redis") {
        return Err("--subject set-nx runs on the deployment `redis` alone".into());
    }
    let seed = seed.unwrap_or_else(|| fastrand::u32(..).into());
    let (mut grants, mut faults, mut violations) = (0, 0, 0);
    for &deployment in if deployments.is_empty() { Deployment::ALL } else { &deployments } {
        let program = std::env::current_exe()?;
        let report =
            Plan { program, deployment, subject, seed, lease, duration, calm: Some(calm), pause }
                .run();
        println!("{report}");
        grants += report.grants;
        faults += report.faults;
        violations += report.violations.len();
    }
    println!("in all: {grants} grants, {faults} faults, {violations} violations");
    Ok(if violations == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
