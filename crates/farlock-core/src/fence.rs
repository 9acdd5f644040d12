//! Fencing tokens.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use crate::backend::Ticket;

/// A fencing token: of two conflicting holds of one lock, the later has the larger fence.
///
/// Store it beside what the lock guards, in a signed 64-bit column, and refuse writes that carry
/// a smaller one. It is too large for a JavaScript number, so put it in JSON as a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fence(i64);

impl Fence {
    /// The low bits count the times that one claim was handed on inside its client.
    const PASS_BITS: u32 = u8::BITS;

    /// The largest ticket that fits in a fence.
    pub const MAX_TICKET: Ticket = i64::MAX as Ticket >> Self::PASS_BITS;

    /// The fence of the first hold under a ticket of at most [`Fence::MAX_TICKET`].
    pub fn of_ticket(ticket: Ticket) -> Self {
        Self::of_pass(ticket, 0)
    }

    pub(crate) fn of_pass(ticket: Ticket, pass: u8) -> Self {
        Self((ticket << Self::PASS_BITS | Ticket::from(pass)) as i64)
    }

    pub(crate) fn ticket(self) -> Ticket {
        self.0 as Ticket >> Self::PASS_BITS
    }
}

impl fmt::Display for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Fence {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl From<Fence> for i64 {
    fn from(fence: Fence) -> Self {
        fence.0
    }
}

impl From<i64> for Fence {
    fn from(stored: i64) -> Self {
        Self(stored)
    }
}
