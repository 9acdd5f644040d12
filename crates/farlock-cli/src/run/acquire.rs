//! Waiting in line, and telling a terminal why.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use farlock::{Claimant, ErrorKind, Guard, Handle, Lock, Locks, Result};
use tokio::time::sleep;

use crate::args::Run;
use crate::output::{note, roughly};

/// A wait is explained once it has lasted this long, and looked at again as often.
const LONG: Duration = Duration::from_secs(1);

/// Gives `None` if the lock stays taken for longer than the user will wait. A restart grace counts
/// as part of the wait, since its end is known; any other outage is an error.
pub(super) async fn acquire(locks: &Locks, run: &Run) -> Result<Option<Guard>> {
    let patience = if run.no_wait { Duration::ZERO } else { run.wait.unwrap_or(Duration::MAX) };
    let (handle, began) = (handle(locks, run), Instant::now());
    let left = || patience.saturating_sub(began.elapsed());
    let saw_grace = Cell::new(false);
    let wait = async {
        loop {
            match handle.try_lock_for(left()).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    if !saw_grace.take() || left().is_zero() {
                        return Err(error);
                    }
                }
                outcome => return outcome,
            }
        }
    };
    tokio::select! {
        outcome = wait => outcome,
        never = look_out(locks, &run.name, &saw_grace) => match never {},
    }
}

fn handle(locks: &Locks, run: &Run) -> Handle {
    let handle = match run.permits {
        Some((count, limit)) => locks.semaphore(&run.name, limit).permits(count),
        None if run.shared => locks.rwlock(&run.name).read(),
        None => locks.mutex(&run.name),
    };
    let handle = handle.min_hold(run.min_hold.unwrap_or_default());
    run.max_hold.into_iter().fold(handle, Handle::max_hold)
}

/// Notices a restart grace, and tells a terminal each time that the reason for the wait changes.
async fn look_out(locks: &Locks, name: &str, saw_grace: &Cell<bool>) -> Infallible {
    let mut told = String::new();
    loop {
        // Often enough to see a grace before the claim gives up on the store.
        sleep(LONG.min(locks.options().timeout / 3)).await;
        let Ok(grace) = locks.ping().await else { continue };
        saw_grace.set(saw_grace.get() || !grace.is_zero());
        if !stderr().is_terminal() {
            continue;
        }
        let (reason, detail) = if !grace.is_zero() {
            let reason = "the store has just restarted, and its restart grace".to_owned();
            (reason, format!(" has {} to run", roughly(grace)))
        } else if let Ok(queue) = locks.show(name).await
            && let Some(first) = queue.holders().next()
        {
            let more = match queue.holders().count() - 1 {
                0 => String::new(),
                others => format!(", and by {others} more"),
            };
            let reason = format!("held by {}", who(&first.claimant));
            (reason, format!(", started {} ago{more}", roughly(first.age)))
        } else {
            continue;
        };
        if reason != told {
            note(format_args!("waiting for {name:?}: {reason}{detail}"));
            told = reason;
        }
    }
}

fn who(Claimant { host, pid, label, .. }: &Claimant) -> String {
    let label = label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
    format!("pid {pid} on {host}{label}")
}
