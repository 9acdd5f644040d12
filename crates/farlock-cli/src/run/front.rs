//! The process that the user started.

use std::sync::Arc;
use std::time::Duration;

use farlock::ErrorKind;
use nix::sys::signal::Signal::{self, SIGCHLD, SIGCONT, SIGINT, SIGKILL, SIGWINCH};
use nix::sys::signal::{SigSet, kill, killpg, raise};
use nix::unistd::{Pid, getsid};
use rustix::process::WaitStatus;

use super::signals::{self, PASSED_ON, Received};
use super::{WARDEN, descendants, helper};
use crate::failure::{Failure, Result, killed_by};

/// Starts the warden, passes signals to it, and ends as it does.
pub(crate) fn front() -> Result<u8> {
    descendants::adopt_orphans()?;
    // If the caller ignores SIGCHLD, the kernel would throw exit statuses away. A handler ends that.
    signal_hook::flag::register(SIGCHLD as i32, Arc::default())
        .map_err(Failure::cannot("watch child processes"))?;
    let warden = helper(WARDEN).spawn().map_err(Failure::cannot("start the warden"))?;
    let warden = Pid::from_raw(warden.id() as i32);
    let signals = signals::intercept()?;

    let mut interrupted = false;
    let ended = loop {
        if let Some(ended) = tend(warden) {
            break ended;
        }
        match signals::read(&signals) {
            Some(Received::ForCommand(signal)) => _ = kill(warden, signal),
            Some(Received::FromTerminal(signal)) if signal != SIGWINCH => {
                interrupted |= signal == SIGINT;
                reach_breakaway(warden, signal);
            }
            _ => {}
        }
    };
    let status = match ended.terminating_signal() {
        None => ended.exit_status().unwrap_or_default() as u8,
        // Only in its first moments, before it intercepts them, do these end the warden.
        Some(signal) if PASSED_ON.iter().any(|&known| known as i32 == signal) => killed_by(signal),
        Some(signal) => return Err(kill_unguarded(signal)),
    };
    if status == killed_by(SIGINT as i32) {
        // A shell goes on with its script after Ctrl-C unless its child dies of the signal.
        if interrupted {
            let _ = raise(SIGINT);
        }
        let _ = SigSet::from(SIGINT).thread_unblock();
    }
    Ok(status)
}

/// Keeps the warden going, and gives its status once it has ended.
fn tend(warden: Pid) -> Option<WaitStatus> {
    let mut ended = None;
    descendants::reap(|child, status| match status.stopped() {
        // Until it leaves for its own session, it has no command to guard and stops with the job.
        true if child == warden && getsid(Some(warden)) == Ok(warden) => _ = kill(warden, SIGCONT),
        false if child == warden => ended = Some(status),
        _ => {}
    });
    ended
}

/// A command such as `timeout` makes itself a group leader. Started by a shell, it would be one
/// already; here that takes it out of the job, where the terminal's signals do not reach it.
fn reach_breakaway(warden: Pid, signal: Signal) {
    let session = getsid(None).map(Pid::as_raw);
    for process in descendants::living() {
        let broke_away = process.pgrp == process.pid && Ok(process.session) == session;
        if broke_away && process.ppid == warden.as_raw() {
            let _ = killpg(Pid::from_raw(process.pgrp), signal);
        }
    }
}

/// Only the warden knew how much of the lease was left, so there is no time for SIGTERM.
fn kill_unguarded(signal: i32) -> Failure {
    while descendants::reap(|_, _| {}) {
        descendants::signal(&descendants::living(), SIGKILL);
        std::thread::sleep(Duration::from_millis(10));
    }
    let cause =
        format!("signal {signal} killed the process that held it, so the command was killed");
    ErrorKind::Lost.because(cause).into()
}
