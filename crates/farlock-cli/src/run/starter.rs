//! The process that becomes the command.
//!
//! It is born into the caller's job before the warden leaves that, and waits on a pipe for the
//! fence. Until then it stands in for the command: a signal that would end one ends the wait.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use farlock::Fence;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::{STARTER, follow, helper};
use crate::args::Run;
use crate::failure::{Failure, LOST, Result};
use crate::output::note;

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// The warden's end of the pipe. Dropping it sends the starter away.
pub(super) struct Gate(PipeWriter);

impl Gate {
    pub(super) fn open(mut self, fence: Fence) {
        // If the starter has died, its status says why.
        let _ = self.0.write_all(fence.to_string().as_bytes());
    }
}

pub(super) fn spawn(run: &Run) -> io::Result<(Pid, Gate)> {
    let (reader, writer) = io::pipe()?;
    fcntl(&reader, FcntlArg::F_SETFD(FdFlag::empty()))?;
    let mut starter = helper(STARTER);
    starter.arg(reader.as_raw_fd().to_string()).args(&run.command).env("FARLOCK_NAME", &run.name);
    Ok((Pid::from_raw(starter.spawn()?.id() as i32), Gate(writer)))
}

pub(super) fn main(warden: Pid, arguments: Vec<OsString>) -> Result<u8> {
    let misused = || Failure::Usage(format!("{STARTER} is started by `farlock run`"));
    let [pipe, program, arguments @ ..] = &arguments[..] else { return Err(misused()) };
    let pipe: RawFd = pipe.to_str().and_then(|pipe| pipe.parse().ok()).ok_or_else(misused)?;
    // This lasts through `exec`, and stops the command even if the front dies with the warden.
    if !follow(warden, Signal::SIGKILL)? {
        return Ok(LOST);
    }
    // Opening it anew is the safe way to own an inherited descriptor.
    let fence = std::fs::read_to_string(format!("/proc/self/fd/{pipe}"))
        .map_err(Failure::cannot("hear from the warden"))?;
    let _ = nix::unistd::close(pipe);
    if fence.is_empty() {
        return Ok(LOST);
    }
    let error = Command::new(program).args(arguments).env("FARLOCK_FENCE", fence).exec();
    note(format_args!("cannot run {program:?}: {error}"));
    Ok(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN })
}
