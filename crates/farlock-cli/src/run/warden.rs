//! The process that holds the lock, and stops the command before the lock ends.

use std::ffi::{OsStr, OsString};
use std::io::{IsTerminal, stderr};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use farlock::{ErrorKind, Guard, Locks};
use nix::sys::signal::Signal;
use nix::unistd::{Pid, setsid};

use super::acquire::acquire;
use super::countdown::Countdown;
use super::starter::{self, Gate};
use super::ward::{Scope, Ward};
use super::{WARDEN, descendants, follow, signals};
use crate::args::{Cli, Command, Run};
use crate::failure::{Failure, LOST, Result};
use crate::output::{counted, note};
use crate::store::Store;
use crate::with_client;

/// Lets a process that was about to end anyway, such as the `tee` of `> >(tee log)`, do so.
const LINGER: Duration = Duration::from_millis(250);

pub(super) fn main(front: Pid, _: Vec<OsString>) -> Result<u8> {
    // The front would take a panic's exit status for the command's, and leave that running.
    std::panic::set_hook(Box::new(|panic| {
        note(panic);
        std::process::abort();
    }));
    let arguments = arguments_of(front);
    if !follow(front, Signal::SIGCHLD)? {
        return Ok(LOST);
    }
    let Cli { urls, command: Command::Run(run) } = Cli::read(arguments?) else {
        return Err(Failure::Usage(format!("{WARDEN} is started by `farlock run`")));
    };
    let mut store = Store::only(&urls)?;
    if let Some(lease) = run.lease {
        store = store.with("lease", humantime::format_duration(lease));
    }
    if let Some(label) = &run.label {
        store = store.with("label", label);
    }

    descendants::adopt_orphans()?;
    let (command, gate) = starter::spawn(&run).map_err(Failure::cannot("start a process"))?;
    let signals = signals::intercept()?;
    with_client(&store, async |locks| {
        wait_and_run(locks, &run, &mut Ward::new(front, command, signals)?, gate).await
    })
}

/// The warden has no arguments of its own, so that `pkill -f` cannot match both it and the front.
fn arguments_of(front: Pid) -> Result<Vec<OsString>> {
    let line = std::fs::read(format!("/proc/{front}/cmdline"))
        .map_err(Failure::cannot("read the command line"))?;
    let arguments = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
    Ok(arguments.map(|argument| OsStr::from_bytes(argument).to_owned()).collect())
}

async fn wait_and_run(locks: &Locks, run: &Run, ward: &mut Ward, gate: Gate) -> Result<u8> {
    let guard = tokio::select! {
        biased;
        status = ward.ended() => return Ok(status.unwrap_or(LOST)),
        guard = acquire(locks, run) => guard?,
    };
    let Some(guard) = guard else {
        // Under cron, a job that another host has is nothing to send mail about.
        if stderr().is_terminal() {
            note(format_args!("{:?} is taken", run.name));
        }
        return Ok(run.conflict_exit_code);
    };
    let status = watch(locks, &guard, run, ward, gate).await?;
    match guard.unlock().await {
        Err(error) if error.kind() == ErrorKind::Lost => return Err(error.into()),
        Err(error) => note(format_args!("{error}; the lock comes free when its lease ends")),
        Ok(()) => {}
    }
    Ok(status)
}

/// Starts the command, and returns once nothing of it is left. It prints nothing before then,
/// since a write to a full pipe or a paused terminal blocks.
async fn watch(locks: &Locks, guard: &Guard, run: &Run, ward: &mut Ward, gate: Gate) -> Result<u8> {
    // From here on, nothing that is sent to the job freezes or kills the warden.
    setsid().map_err(Failure::cannot("leave the session"))?;
    let mut countdown = Countdown::new(guard.held(), locks.lease(), run.max_hold);
    let command = async {
        gate.open(guard.fence());
        ward.ended().await
    };
    let ended = tokio::select! {
        biased;
        loss = countdown.loss_nears(&run.name) => Err(loss),
        status = command => Ok(status),
    };
    let Ok(Some(status)) = ended else {
        ward.stop(Scope::All, countdown.notice(), &mut countdown).await;
        let stopped = |loss: farlock::Error| {
            loss.kind().because(format_args!("{}, so the command was stopped", loss.cause()))
        };
        return ended.map(|_| LOST).map_err(|loss| stopped(loss).into());
    };
    let linger = LINGER.min(countdown.until_term());
    if let Some(left_behind) = ward.outwait(ward.leftovers(), linger).await {
        ward.stop(ward.leftovers(), locks.lease(), &mut countdown).await;
        let processes = counted(left_behind.len(), "process", "processes");
        note(format_args!("stopped {processes} that the command left behind"));
    }
    Ok(status)
}
