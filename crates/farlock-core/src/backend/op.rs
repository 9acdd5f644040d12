//! The operations on a queue, and what can become of them.

use std::sync::Arc;
use std::time::Duration;

use crate::{Error, Mode};

/// A lock's name: any UTF-8 of 1 to 512 bytes, compared byte for byte.
pub type Name = Arc<str>;

/// A claim's number within its client. With the client's id, it identifies the claim.
pub type Serial = u64;

/// A claim's place in line and the source of its fence, from 1 to
/// [`Fence::MAX_TICKET`](crate::Fence::MAX_TICKET).
///
/// A new claim's ticket is larger than every ticket that its name has ever had.
pub type Ticket = u64;

/// One operation on one of this client's claims.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Op {
    /// The lock.
    pub name: Name,
    /// The claim.
    pub serial: Serial,
    /// What to do.
    pub action: Action,
}

/// What to do to a claim.
///
/// A claim is *live* until both its lease and its [keep](Action::Keep) have ended, by the store's
/// clock. Both ends only move forward, except as [`Action::Release`] and revoking say. Actions
/// that name a ticket answer [`Outcome::Gone`] unless the claim is live and has that ticket, and
/// otherwise tell how it stands: granted, queued, withheld or revoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Joins the end of the queue under a fresh lease, if [`rule::admit`](crate::rule::admit)
    /// lets it. If the claim is already live, this renews it instead.
    Claim {
        /// What it asks for.
        mode: Mode,
        /// Without this, a claim that is not granted at once is [`Outcome::Busy`].
        wait: bool,
    },
    /// Changes nothing of this claim, but notices that those ahead have expired.
    Check {
        /// The claim's ticket.
        ticket: Ticket,
    },
    /// Makes the lease last for a whole lease from now, unless the claim is revoked.
    Renew {
        /// The claim's ticket.
        ticket: Ticket,
    },
    /// Turns a granted exclusive claim into [`Mode::Read`], in place.
    Downgrade {
        /// The claim's ticket.
        ticket: Ticket,
    },
    /// Keeps a granted claim live for a time, even if it is released or its client dies, unless
    /// it is revoked.
    Keep {
        /// The claim's ticket.
        ticket: Ticket,
        /// How long from now.
        duration: Duration,
    },
    /// Ends the lease of the claim, whatever its ticket, and so removes it unless it is kept.
    /// Answers [`Outcome::Released`], or [`Outcome::Gone`] if there is no such claim. For one that
    /// has expired but is still stored, either is right.
    Release {
        /// Ends the keep too.
        unkeep: bool,
    },
}

/// What became of an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The claim holds the lock. If that rests on another claim's expiry, a write has removed
    /// that claim, so that its renewal cannot race with this answer.
    Granted {
        /// The claim's ticket. A backend without queues may draw a new one at the grant.
        ticket: Ticket,
    },
    /// The claim waits.
    Queued {
        /// The claim's ticket.
        ticket: Ticket,
        /// Roughly how many turns come before its own, where claims that hold together take one.
        /// It only paces polling.
        ahead: u32,
    },
    /// The claim is in place, but the store is in its restart grace. It neither answers nor hints
    /// a grant, since it may have forgotten the renewal of a claim ahead. A holder stays a holder.
    Withheld {
        /// The claim's ticket.
        ticket: Ticket,
        /// What is left of the grace.
        left: Duration,
    },
    /// The claim would have had to wait, and is not in the store.
    Busy,
    /// The claim is still in place, but has been revoked.
    Revoked,
    /// The claim's lease was ended.
    Released,
    /// There is no such claim.
    Gone,
    /// This operation alone failed. The client tries it again if the kind is
    /// [`Unavailable`](crate::ErrorKind::Unavailable), as in a restart grace.
    Failed(Error),
}

impl Outcome {
    /// The ticket of a claim that is granted, queued or withheld.
    pub fn ticket(&self) -> Option<Ticket> {
        match *self {
            Self::Granted { ticket }
            | Self::Queued { ticket, .. }
            | Self::Withheld { ticket, .. } => Some(ticket),
            _ => None,
        }
    }
}
