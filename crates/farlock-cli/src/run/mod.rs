//! `run`: a command that never outlives its lock.
//!
//! ```text
//! farlock            the front: in the caller's job; passes on signals and the exit status
//! └ lock-warden      in a session of its own: holds the lock, and adopts the command's orphans
//!   └ COMMAND        in the caller's job; until the lock is held, it is the starter
//! ```
//!
//! The command stays in the caller's process group, so the terminal, the shell and the rest of a
//! pipeline treat it as they would without farlock. It is stopped by descent, not by group.
//!
//! The front and the warden guard each other. If the front dies, the warden stops the command and
//! releases; if it is frozen, the warden carries on. If the warden dies, the front kills the
//! command; if it is frozen, the front thaws it.

mod acquire;
mod countdown;
mod descendants;
mod front;
mod signals;
mod starter;
mod ward;
mod warden;

use std::ffi::{CString, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;

pub(crate) use front::front;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getppid};

use crate::failure::{Failure, Result};

// Neither name has "farlock" in it, so that `pkill -9 farlock` leaves somebody to clean up.
const WARDEN: &str = "lock-warden";
const STARTER: &str = "lock-starter";

/// Plays the warden or the starter, if this process was started as one.
pub(crate) fn as_helper() -> Option<Result<u8>> {
    let mut arguments = std::env::args_os();
    let role = arguments.next()?.into_string().ok()?;
    let play = match &*role {
        WARDEN => warden::main,
        STARTER => starter::main,
        _ => return None,
    };
    let parent = Pid::from_raw(arguments.next()?.to_str()?.parse().ok()?);
    let _ = prctl::set_name(&CString::new(role).ok()?);
    Some(play(parent, arguments.collect::<Vec<OsString>>()))
}

/// This program in another role, even if its file has been replaced since.
fn helper(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(role).arg(std::process::id().to_string());
    command
}

/// Has the kernel send `signal` when `parent` dies, and says whether it still lives.
fn follow(parent: Pid, signal: Signal) -> Result<bool> {
    prctl::set_pdeathsig(signal).map_err(Failure::cannot("watch the parent process"))?;
    Ok(getppid() == parent)
}
