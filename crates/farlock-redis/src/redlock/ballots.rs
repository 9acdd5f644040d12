//! What this client knows of each of its claims, free of I/O.
//!
//! Each attempt at a claim has an id of its own on the servers, so undoing one attempt, however
//! late, cannot touch another.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use farlock_core::backend::{Action, Op, Outcome, Serial, Ticket};
use farlock_core::{Error, ErrorKind, Mode};

use super::tally::Verdict;

/// The ticket of a claim that waits. Real ones are times in microseconds.
const WAITING: Ticket = 1;
/// Retries take their ids from here on, far above the client's serials.
const RETRIES: Serial = 1 << 63;
/// After this many split votes in a row, a claim that does not wait is busy.
const SPLITS: u32 = 4;
const STRAYS: usize = 4;

#[derive(Default)]
pub(super) struct Ballots {
    by_serial: HashMap<Serial, Ballot>,
    retries: Serial,
}

struct Ballot {
    mode: Mode,
    wait: bool,
    /// The latest attempt.
    id: Serial,
    phase: Phase,
    /// Earlier attempts whose undoing may not have arrived. The next request undoes them again.
    strays: Vec<Serial>,
    splits: u32,
    holder: Ticket,
    /// Flips when the lock moves, which makes the client poll quickly again.
    ahead: bool,
}

enum Phase {
    Voting,
    Waiting { until: Instant },
    Failed(Error),
    Held(Ticket),
    Ended { at: Instant },
}

/// What to do about one operation.
pub(super) enum Step {
    Answer(Outcome),
    /// Send this to every server, after releasing the strays. A claim begins an attempt.
    Send {
        op: Op,
        strays: Vec<Serial>,
    },
}

impl Ballot {
    fn queued(&self) -> Outcome {
        Outcome::Queued { ticket: WAITING, ahead: self.ahead.into() }
    }

    fn send(&self, op: &Op, action: Action) -> Step {
        let op = Op { name: op.name.clone(), serial: self.id, action };
        Step::Send { op, strays: self.strays.clone() }
    }

    fn vote(&self, op: &Op) -> Step {
        self.send(op, Action::Claim { mode: self.mode, wait: false })
    }
}

fn again(cause: &str) -> Outcome {
    Outcome::Failed(ErrorKind::Unavailable.because(cause))
}

impl Ballots {
    pub(super) fn plan(&mut self, op: &Op, now: Instant) -> Step {
        let Some(ballot) = self.by_serial.get_mut(&op.serial) else { return self.begin(op) };
        match (op.action, &ballot.phase) {
            (Action::Release { .. }, _) => {
                ballot.phase = Phase::Ended { at: now };
                ballot.send(op, op.action)
            }
            (_, Phase::Ended { .. }) => Step::Answer(Outcome::Gone),
            (action, &Phase::Held(ticket)) => {
                if action == (Action::Downgrade { ticket }) {
                    ballot.mode = Mode::Read;
                }
                let action = match action {
                    Action::Claim { .. } | Action::Renew { ticket: WAITING } => {
                        Action::Renew { ticket }
                    }
                    Action::Check { ticket: WAITING } => Action::Check { ticket },
                    action => action,
                };
                ballot.send(op, action)
            }
            // The client would date the lease from this renewal, which is later than the votes.
            (Action::Renew { .. }, Phase::Voting) => Step::Answer(again("a vote is under way")),
            (Action::Renew { .. }, Phase::Failed(error)) => {
                Step::Answer(Outcome::Failed(error.clone()))
            }
            (Action::Check { .. }, Phase::Waiting { until }) if now < *until => {
                Step::Answer(ballot.queued())
            }
            (Action::Claim { .. } | Action::Check { .. }, phase) => {
                if !matches!(phase, Phase::Waiting { .. }) && ballot.strays.len() < STRAYS {
                    ballot.strays.push(ballot.id);
                }
                self.retries += 1;
                (ballot.id, ballot.phase) = (RETRIES + self.retries, Phase::Voting);
                ballot.vote(op)
            }
            _ => Step::Answer(ballot.queued()),
        }
    }

    fn begin(&mut self, op: &Op) -> Step {
        let Action::Claim { mode, wait } = op.action else {
            return Step::Send { op: op.clone(), strays: Vec::new() };
        };
        let ballot = Ballot {
            mode,
            wait,
            id: op.serial,
            phase: Phase::Voting,
            strays: Vec::new(),
            splits: 0,
            holder: 0,
            ahead: false,
        };
        self.by_serial.entry(op.serial).or_insert(ballot).vote(op)
    }

    /// Ends the attempt `id`. Unless this gives a grant, the attempt must be undone.
    pub(super) fn conclude(
        &mut self,
        serial: Serial,
        id: Serial,
        verdict: Verdict,
        now: Instant,
    ) -> Outcome {
        let is_current =
            |ballot: &&mut Ballot| ballot.id == id && matches!(ballot.phase, Phase::Voting);
        let Some(ballot) = self.by_serial.get_mut(&serial).filter(is_current) else {
            return again("a later request took this one's place");
        };
        let pause = match verdict {
            Verdict::Failed(error) => {
                ballot.phase = Phase::Failed(error.clone());
                return Outcome::Failed(error);
            }
            Verdict::Won(ticket) => {
                (ballot.phase, ballot.strays) = (Phase::Held(ticket), Vec::new());
                return Outcome::Granted { ticket };
            }
            Verdict::Lost(holder) => {
                ballot.ahead ^= std::mem::replace(&mut ballot.holder, holder) != holder;
                ballot.splits = 0;
                Duration::ZERO
            }
            // Rivals that draw different pauses do not meet again.
            Verdict::Split => {
                (ballot.ahead, ballot.splits) = (!ballot.ahead, ballot.splits.saturating_add(1));
                Duration::from_micros(fastrand::u64(..1_000 << ballot.splits.min(7)))
            }
        };
        (ballot.phase, ballot.strays) = (Phase::Waiting { until: now + pause }, Vec::new());
        match ballot.splits {
            _ if ballot.wait => ballot.queued(),
            // Otherwise all of the hosts that try for one job could find it taken.
            1..SPLITS => again("the vote was split"),
            _ => {
                self.forget(serial);
                Outcome::Busy
            }
        }
    }

    /// The mode of a claim that still holds.
    pub(super) fn held(&self, serial: Serial) -> Option<Mode> {
        let ballot = self.by_serial.get(&serial)?;
        matches!(ballot.phase, Phase::Held(_)).then_some(ballot.mode)
    }

    pub(super) fn forget(&mut self, serial: Serial) {
        self.by_serial.remove(&serial);
    }

    /// Forgets the claims whose release the client has given up on.
    pub(super) fn sweep(&mut self, now: Instant, lease: Duration) {
        self.by_serial.retain(
            |_, ballot| !matches!(ballot.phase, Phase::Ended { at } if now > at + 2 * lease),
        );
        self.by_serial.shrink_to(2 * self.by_serial.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLAIM: Action = Action::Claim { mode: Mode::Exclusive, wait: true };

    fn plan(ballots: &mut Ballots, action: Action) -> Step {
        ballots.plan(&Op { name: "x".into(), serial: 7, action }, Instant::now())
    }

    fn sent(step: Step) -> (Serial, Action, Vec<Serial>) {
        let Step::Send { op, strays } = step else { panic!("nothing was sent") };
        (op.serial, op.action, strays)
    }

    #[test]
    fn overtaken_attempt_has_its_own_id_and_gets_no_grant() {
        let ballots = &mut Ballots::default();
        let (first, ..) = sent(plan(ballots, CLAIM));
        let (second, _, strays) = sent(plan(ballots, CLAIM));
        assert!(first != second && strays == [first]);
        let mut win = |id, ticket| ballots.conclude(7, id, Verdict::Won(ticket), Instant::now());
        assert!(matches!(win(first, 10), Outcome::Failed(_)));
        assert_eq!(win(second, 11), Outcome::Granted { ticket: 11 });
        assert!(matches!(win(first, 12), Outcome::Failed(_)));
    }

    #[test]
    fn waiters_renewal_never_outdates_its_votes() {
        let (ballots, renew) = (&mut Ballots::default(), Action::Renew { ticket: WAITING });
        let (id, ..) = sent(plan(ballots, CLAIM));
        ballots.conclude(7, id, Verdict::Lost(5), Instant::now());
        assert!(matches!(plan(ballots, renew), Step::Answer(Outcome::Queued { .. })));
        let (id, ..) = sent(plan(ballots, Action::Check { ticket: WAITING }));
        assert!(matches!(plan(ballots, renew), Step::Answer(Outcome::Failed(_))));
        ballots.conclude(7, id, Verdict::Won(9), Instant::now());
        assert_eq!(sent(plan(ballots, renew)), (id, Action::Renew { ticket: 9 }, vec![]));
    }
}
