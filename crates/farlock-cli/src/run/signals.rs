//! The signals that farlock passes on to the command.
//!
//! They are blocked and read from a descriptor, which tells who sent each. Each process starts its
//! child before it blocks them, so the command inherits the caller's mask, and ignores what the
//! caller ignores, as under `nohup`.

use nix::libc::SI_KERNEL;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signalfd::{SfdFlags, SigSet, SignalFd};

use crate::failure::{Failure, Result};

pub(super) const PASSED_ON: [Signal; 8] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];

pub(super) enum Received {
    /// A child changed state, or the parent died.
    Family,
    /// The terminal sent this to the whole job, so the command has it already.
    FromTerminal(Signal),
    /// This may have been sent to farlock alone.
    ForCommand(Signal),
}

/// Must come before any thread is started, since a thread inherits its mask.
pub(super) fn intercept() -> Result<SignalFd> {
    let set: SigSet = PASSED_ON.into_iter().chain([SIGCHLD]).collect();
    set.thread_block()
        .and_then(|()| SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC))
        .map_err(Failure::cannot("intercept signals"))
}

/// Blocks until one arrives.
pub(super) fn read(signals: &SignalFd) -> Option<Received> {
    let info = signals.read_signal().ok()??;
    Some(match Signal::try_from(info.ssi_signo as i32).ok()? {
        SIGCHLD => Received::Family,
        signal @ (SIGINT | SIGQUIT | SIGWINCH) if info.ssi_code == SI_KERNEL => {
            Received::FromTerminal(signal)
        }
        signal => Received::ForCommand(signal),
    })
}
