//! Finds, signals and reaps everything that this process has started, directly or not.

use std::collections::HashMap;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};
use procfs::process::{Stat, all_processes};
use rustix::io::Errno;
use rustix::process::{WaitOptions, WaitStatus, wait};

use crate::failure::{Failure, Result};

/// Makes orphans children of this process, so that none can slip out of its descent.
pub(super) fn adopt_orphans() -> Result<()> {
    // The /proc of another PID namespace would have strangers killed.
    let me = std::fs::read_link("/proc/self").ok();
    if me.as_deref() != Some(Path::new(&getpid().to_string())) {
        return Err(Failure::Usage("`run` needs /proc mounted for this PID namespace".to_owned()));
    }
    nix::sys::prctl::set_child_subreaper(true).map_err(Failure::cannot("adopt orphans"))
}

/// Tells `changed` of each child that has ended or stopped, and says whether any child is left.
/// Without a child, there is no descendant either.
pub(super) fn reap(mut changed: impl FnMut(Pid, WaitStatus)) -> bool {
    loop {
        match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            Ok(Some((pid, status))) => changed(Pid::from_raw(pid.as_raw_nonzero().get()), status),
            other => return !matches!(other, Err(Errno::CHILD)),
        }
    }
}

/// The descendants that still run, parents first. One that is forked meanwhile may be missed.
pub(super) fn living() -> Vec<Stat> {
    let mut by_parent: HashMap<i32, Vec<Stat>> = HashMap::new();
    for stat in all_processes().into_iter().flatten().flatten().flat_map(|each| each.stat()) {
        by_parent.entry(stat.ppid).or_default().push(stat);
    }
    let mut found = by_parent.remove(&getpid().as_raw()).unwrap_or_default();
    let mut visited = 0;
    while let Some(parent) = found.get(visited) {
        found.extend(by_parent.remove(&parent.pid).unwrap_or_default());
        visited += 1;
    }
    // A process whose first thread has ended shows as a zombie while its others run.
    found.retain(|stat| stat.state != 'Z' || stat.num_threads > 1);
    found
}

pub(super) fn signal(processes: &[Stat], signal: Signal) {
    for process in processes {
        let _ = kill(Pid::from_raw(process.pid), signal);
    }
}
