//! Counts the servers' answers to one operation.

use farlock_core::backend::{Action, Outcome, Ticket};
use farlock_core::{Error, ErrorKind};

pub(super) fn majority(servers: usize) -> usize {
    servers / 2 + 1
}

/// The error for a call that too many servers failed. It takes their kind if those that waiting
/// will not mend are enough to rule out a majority.
pub(super) fn no_majority<'a>(servers: usize, errors: impl Iterator<Item = &'a Error>) -> Error {
    let (passing, lasting): (Vec<_>, Vec<_>) =
        errors.partition(|error| error.kind() == ErrorKind::Unavailable);
    if let Some(&error) = lasting.get(servers - majority(servers)) {
        return error.clone();
    }
    let cause = lasting.first().or(passing.first()).map_or("they disagree", |error| error.cause());
    ErrorKind::Unavailable.because(format_args!("no majority of the {servers} servers: {cause}"))
}

/// How a vote on a new claim went.
pub(super) enum Verdict {
    /// With the largest of the tickets that its voters drew.
    Won(Ticket),
    /// To the holder with this ticket.
    Lost(Ticket),
    /// Nobody seems to have a majority.
    Split,
    Failed(Error),
}

#[derive(Default)]
pub(super) struct Tally<'a> {
    servers: usize,
    pending: usize,
    yes: usize,
    no: usize,
    /// Those of `no` that have a holder, not a mere vote.
    held: usize,
    revoked: bool,
    ticket: Ticket,
    holder: Ticket,
    errors: Vec<&'a Error>,
}

impl<'a> Tally<'a> {
    /// `answers` has `None` for a server that has yet to answer.
    pub(super) fn of(answers: impl Iterator<Item = Option<&'a Outcome>>) -> Self {
        let mut tally = Self::default();
        for answer in answers {
            tally.servers += 1;
            match answer {
                None => tally.pending += 1,
                Some(&Outcome::Granted { ticket }) => {
                    (tally.yes, tally.ticket) = (tally.yes + 1, tally.ticket.max(ticket));
                }
                Some(Outcome::Released) => tally.yes += 1,
                Some(&Outcome::Queued { ticket, .. }) => {
                    (tally.no, tally.held) = (tally.no + 1, tally.held + 1);
                    tally.holder = tally.holder.max(ticket);
                }
                Some(Outcome::Busy | Outcome::Gone | Outcome::Withheld { .. }) => tally.no += 1,
                Some(Outcome::Revoked) => tally.revoked = true,
                Some(Outcome::Failed(error)) => tally.errors.push(error),
            }
        }
        tally
    }

    fn is_majority(&self, count: usize) -> bool {
        count >= majority(self.servers)
    }

    fn rules_out(&self, count: usize) -> bool {
        !self.is_majority(self.servers - count)
    }

    /// Whether the answers that are still to come can change nothing that matters.
    pub(super) fn is_decided(&self) -> bool {
        self.pending == 0 || self.revoked || self.is_majority(self.yes) || self.rules_out(self.no)
    }

    fn failure(&self) -> Error {
        no_majority(self.servers, self.errors.iter().copied())
    }

    pub(super) fn verdict(&self) -> Verdict {
        if self.is_majority(self.yes) {
            Verdict::Won(self.ticket)
        } else if !self.is_majority(self.yes + self.no) && !self.rules_out(self.no) {
            Verdict::Failed(self.failure())
        } else if self.held > 0 && self.rules_out(self.held + self.errors.len()) {
            Verdict::Lost(self.holder)
        } else {
            Verdict::Split
        }
    }

    /// For anything but a new claim.
    pub(super) fn outcome(&self, action: Action) -> Outcome {
        match action {
            _ if self.revoked => Outcome::Revoked,
            _ if self.rules_out(self.no) => Outcome::Gone,
            // Those that answered are now free, and they are enough for the next holder.
            Action::Release { .. } if self.is_majority(self.yes + self.no) => Outcome::Released,
            _ if self.is_majority(self.yes) => Outcome::Granted { ticket: self.ticket },
            _ => Outcome::Failed(self.failure()),
        }
    }
}
