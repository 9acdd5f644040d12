//! The command and its descendants, as the warden sees them.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGTERM};
use nix::sys::signal::kill;
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Pid, getppid, getsid};
use procfs::process::Stat;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::countdown::{Countdown, GLANCE};
use super::descendants;
use super::signals::{self, Received};
use crate::failure::{Failure, Result, killed_by};

/// Which descendants are meant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    All,
    /// All but daemons, which have made sessions of their own so as to outlive the command.
    Attached,
}

pub(super) struct Ward {
    front: Pid,
    /// The caller's session.
    session: Pid,
    command: Pid,
    status: Option<u8>,
    was_killed: bool,
    signals: mpsc::Receiver<Option<Received>>,
}

impl Ward {
    pub(super) fn new(front: Pid, command: Pid, signals: SignalFd) -> Result<Self> {
        let session = getsid(None).map_err(Failure::cannot("find the session"))?;
        let (sender, receiver) = mpsc::channel(1);
        let relay = move || while sender.blocking_send(signals::read(&signals)).is_ok() {};
        std::thread::Builder::new().spawn(relay).map_err(Failure::cannot("start a thread"))?;
        Ok(Self { front, session, command, status: None, was_killed: false, signals: receiver })
    }

    /// Waits for the command's status. Gives `None` if the front dies first.
    pub(super) async fn ended(&mut self) -> Option<u8> {
        loop {
            self.reap();
            if self.status.is_some() || getppid() != self.front {
                return self.status;
            }
            self.next_signal().await;
        }
    }

    /// What must go once the command has ended. Only one that exited meant to leave its daemons.
    pub(super) fn leftovers(&self) -> Scope {
        if self.was_killed { Scope::All } else { Scope::Attached }
    }

    /// Waits up to `patience` for the scope to empty, and gives those that are still there.
    pub(super) async fn outwait(&mut self, scope: Scope, patience: Duration) -> Option<Vec<Stat>> {
        let began = Instant::now();
        loop {
            let remaining = self.remaining(scope)?;
            let Some(left) = patience.checked_sub(began.elapsed()) else { return Some(remaining) };
            let _ = timeout(left, self.next_signal()).await;
        }
    }

    /// Sends SIGTERM, and SIGKILL after `patience` or when the countdown says so. It returns only
    /// once all have gone, so a process that cannot be killed keeps the lock taken.
    pub(super) async fn stop(&mut self, scope: Scope, patience: Duration, clock: &mut Countdown) {
        let began = Instant::now();
        let mut warned = false;
        while let Some(remaining) = self.remaining(scope) {
            if !std::mem::replace(&mut warned, true) {
                descendants::signal(&remaining, SIGTERM);
                descendants::signal(&remaining, SIGCONT);
            }
            let mut left = patience.saturating_sub(began.elapsed()).min(clock.until_kill());
            if left.is_zero() {
                descendants::signal(&remaining, SIGKILL);
                left = GLANCE / 10;
            }
            let _ = timeout(left.min(GLANCE), self.next_signal()).await;
        }
    }

    /// The processes of the scope that could be found, or `None` once it has none.
    fn remaining(&mut self, scope: Scope) -> Option<Vec<Stat>> {
        let mut living = self.reap().then(descendants::living)?;
        // With a child left, finding nobody at all means that the search missed somebody.
        if scope == Scope::All || living.is_empty() {
            return Some(living);
        }
        living.retain(|process| process.session == self.session.as_raw());
        Some(living).filter(|attached| !attached.is_empty())
    }

    /// Says whether any child is left.
    fn reap(&mut self) -> bool {
        descendants::reap(|child, status| {
            if child == self.command && self.status.is_none() {
                let exited = status.exit_status().map(|status| status as u8);
                self.status = exited.or(status.terminating_signal().map(killed_by));
                self.was_killed = status.signaled();
            }
        })
    }

    async fn next_signal(&mut self) {
        // Once the command is reaped, its pid may be somebody else's.
        if let Some(Received::ForCommand(signal)) = self.signals.recv().await.flatten()
            && self.status.is_none()
        {
            let _ = kill(self.command, signal);
        }
    }
}

/// A starter that never got the lock is not left for a container's first process to reap.
impl Drop for Ward {
    fn drop(&mut self) {
        if self.status.is_none() && kill(self.command, SIGKILL).is_ok() {
            let _ = nix::sys::wait::waitpid(self.command, None);
        }
    }
}
