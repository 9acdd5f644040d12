//! What a backend knows of its client, and how it calls back.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::runtime::Handle;

use super::{Serial, Ticket};
use crate::client::Client;
use crate::state::{Pusher, State};
use crate::{Claimant, Moment, Options};

/// News from the store. A lost or repeated hint costs only time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// This claim is granted. The client acts on it without asking again, so it must be as
    /// certain as [`Outcome::Granted`](super::Outcome::Granted).
    Granted {
        /// The claim.
        serial: Serial,
        /// Its ticket.
        ticket: Ticket,
    },
    /// This claim may have been granted, revoked or removed.
    Look(Serial),
    /// Any claim may have been, as after a gap in the hints.
    LookAtAll,
    /// This claim is gone, or will be before the client can ask.
    Gone(Serial),
}

/// The client that a backend serves. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub(crate) claimant: Arc<Claimant>,
    pub(crate) options: Arc<Options>,
    pub(crate) keeper: Handle,
    pub(crate) client: Weak<Client>,
    pub(crate) pusher: Pusher,
}

impl Context {
    /// Who the client is.
    pub fn claimant(&self) -> &Claimant {
        &self.claimant
    }

    /// The client's settings, already checked.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The keeper's runtime, which runs even while the application blocks its own. It has one
    /// thread: whatever blocks that thread stops renewals.
    pub fn keeper(&self) -> &Handle {
        &self.keeper
    }

    /// Passes on news from the store. The client may wake tasks, so hold no lock across this.
    pub fn hint(&self, hint: Hint) {
        self.tell(|state, now| state.hint(now, hint));
    }

    /// Says whether the store now sends a hint for every release that lets a waiter in.
    ///
    /// While it does not, as at first, waiters poll at a pace that follows their queue. While it
    /// does, they only look twice a second, for expiries and lost hints.
    pub fn set_pushing(&self, pushing: bool) {
        self.tell(|state, now| state.set_pushing(now, self.pusher, pushing));
    }

    /// Replaces the lease, for a store that negotiates its own. Call it before answering any
    /// claim under that lease, and after reporting every claim under the old one gone.
    pub fn set_lease(&self, lease: Duration) {
        self.tell(|state, _| state.set_lease(lease));
    }

    /// A context that passes nothing on, for calling a backend without a client, or for hiding
    /// hints from one.
    pub fn detached(claimant: Claimant, options: Options, keeper: Handle) -> Self {
        Self {
            claimant: claimant.into(),
            options: options.into(),
            keeper,
            client: Weak::new(),
            pusher: Pusher::Backend,
        }
    }

    fn tell(&self, event: impl FnOnce(&mut State, Moment)) {
        if let Some(client) = self.client.upgrade() {
            client.step(event);
        }
    }
}
