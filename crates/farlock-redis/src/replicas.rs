//! Decides whether a primary's answers count.
//!
//! They do once every known replica has them, since none of those had been promoted by then. Or
//! they do if the authority still names this primary, since no client had gone to another by then.
//! Either way a successor's restart grace starts later than the lease that was just confirmed.

use std::sync::atomic::Ordering;
use std::time::Duration;

use farlock_core::{Clock, ErrorKind, Moment, Result};
use redis::Cmd;

use crate::net::Socket;
use crate::patience::{Patience, within};
use crate::site::Site;

/// How long the authority's word holds. A promoted server is left alone for as long.
pub(crate) const VOUCHED_FOR: Duration = Duration::from_millis(100);

pub(crate) struct Replicas {
    known: usize,
    /// Those that keep up. Waiting for the others would only cost every batch a time-out.
    prompt: usize,
    vouched_until: Moment,
    patience: Patience,
}

impl Replicas {
    pub(crate) fn new(patience: Patience) -> Self {
        Self { known: 0, prompt: 0, vouched_until: Moment::default(), patience }
    }

    pub(crate) fn are_known(&self) -> bool {
        self.known > 0
    }

    pub(crate) fn learn(&mut self, site: &Site, known: usize, prompt: usize) {
        (self.known, self.prompt) = (self.known.max(known), prompt);
        if self.are_known() {
            site.replicated.store(true, Ordering::SeqCst);
        }
    }

    /// The `WAIT` to send right behind the scripts, and how many it waits for.
    pub(crate) fn wait(&self) -> Option<(Cmd, usize)> {
        (self.prompt > 0).then(|| {
            let mut wait = redis::cmd("WAIT");
            wait.arg(self.prompt).arg(self.patience.for_replicas().as_millis() as u64);
            (wait, self.prompt)
        })
    }

    /// `waited` is how many the scripts' own `WAIT` waited for, and how many it got.
    pub(crate) async fn confirm(
        &mut self,
        site: &Site,
        (socket, run_id): (&mut Socket, &str),
        (waited_for, mut acknowledged): (usize, usize),
    ) -> Result<()> {
        if let Some((wait, _)) = self.wait().filter(|(_, count)| *count > waited_for) {
            let reply = socket.exchange(&[wait]).await?.remove(0);
            acknowledged = socket.read(reply)?;
        }
        let now = Clock::System.now();
        if acknowledged >= self.known || now < self.vouched_until {
            return Ok(());
        }
        let address = &socket.address;
        let vouched =
            within(self.patience.shortest() / 2, address, site.vouch_for(address, run_id));
        vouched.await.map_err(|error| {
            ErrorKind::Unavailable.because(format_args!(
                "Redis at {address} reached {acknowledged} of its {} replicas, and is not confirmed \
                 as the primary: {}",
                self.known,
                error.cause()
            ))
        })?;
        self.vouched_until = now + VOUCHED_FOR;
        Ok(())
    }
}
