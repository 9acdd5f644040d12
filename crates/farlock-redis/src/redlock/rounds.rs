//! One batch: a round of votes, then a round that seals the claims that won and undoes the others.

use std::time::{Duration, Instant};

use farlock_core::backend::{Action, Op, Outcome, Serial};
use futures_util::StreamExt;
use futures_util::future::{join, join_all};
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;

use super::ballots::{Ballots, Step};
use super::tally::{Tally, Verdict};
use crate::call::{Reply, Request};
use crate::errors::unreadable;
use crate::remote::Remote;
use crate::wire::{Seal, is_claim, is_release};

/// Each server's outcomes, if it has answered.
struct Answers(Vec<Option<Vec<Outcome>>>);

impl Answers {
    fn of(&self, server: usize, item: usize) -> Option<&Outcome> {
        self.0[server].as_ref()?.get(item)
    }

    fn tally(&self, item: usize) -> Tally<'_> {
        Tally::of((0..self.0.len()).map(|server| self.of(server, item)))
    }
}

/// An operation for the servers, and the place in the batch of the one that it serves.
struct Item {
    op: Op,
    place: Option<usize>,
}

pub(super) struct Rounds<'a> {
    pub(super) servers: &'a [Remote],
    pub(super) ballots: &'a Mutex<Ballots>,
    pub(super) limit: Duration,
}

impl Rounds<'_> {
    pub(super) async fn apply(mut self, batch: &[Op]) -> Vec<Outcome> {
        let (mut outcomes, items) = self.plan(batch);
        if items.is_empty() {
            return outcomes;
        }
        if items.iter().any(|item| is_claim(&item.op)) {
            self.limit /= 2;
        }
        let ops: Vec<Op> = items.iter().map(|item| item.op.clone()).collect();
        let request = Request::Apply(ops.clone().into());
        let read =
            |reply: Reply| Ok(reply.outcomes(&ops)?.into_iter().zip(&ops).map(presence).collect());
        let answers = self.canvass(request, ops.len(), read).await;

        let (mut won, mut seals, mut lost, mut renewed) = (vec![], vec![], vec![], vec![]);
        {
            let (mut ballots, now) = (self.ballots.lock(), Instant::now());
            for (index, Item { op, place }) in items.iter().enumerate() {
                let Some(place) = *place else { continue };
                let (tally, serial) = (answers.tally(index), batch[place].serial);
                if let Action::Claim { mode, .. } = op.action {
                    match tally.verdict() {
                        Verdict::Won(ticket) => {
                            won.push((index, place));
                            seals.push(Seal {
                                name: op.name.clone(),
                                serial: op.serial,
                                mode,
                                ticket,
                                spread: false,
                            });
                        }
                        verdict => {
                            outcomes[place] = ballots.conclude(serial, op.serial, verdict, now);
                            lost.push(index);
                        }
                    }
                    continue;
                }
                outcomes[place] = tally.outcome(op.action);
                match (op.action, &outcomes[place], ballots.held(serial)) {
                    (Action::Release { .. }, Outcome::Released | Outcome::Gone, _) => {
                        ballots.forget(serial)
                    }
                    (Action::Renew { ticket }, Outcome::Granted { .. }, Some(mode)) => {
                        let seal = Seal {
                            name: op.name.clone(),
                            serial: op.serial,
                            mode,
                            ticket,
                            spread: true,
                        };
                        renewed.push((index, seal));
                    }
                    _ => {}
                }
            }
        }
        self.spread(&renewed, &answers, |answer| matches!(answer, None | Some(Outcome::Gone)));
        let (verdicts, ()) = join(self.seal(seals.clone()), self.undo(&lost, &ops, &answers)).await;

        let (mut ballots, now) = (self.ballots.lock(), Instant::now());
        lost.clear();
        let mut granted = Vec::new();
        for (((index, place), verdict), seal) in won.into_iter().zip(verdicts).zip(seals) {
            outcomes[place] =
                ballots.conclude(batch[place].serial, ops[index].serial, verdict, now);
            match outcomes[place] {
                Outcome::Granted { .. } => granted.push((index, Seal { spread: true, ..seal })),
                _ => lost.push(index),
            }
        }
        // Not where a vote may be: a release could slip in between, and this would bring it back.
        self.spread(&granted, &answers, |answer| {
            !matches!(answer, None | Some(Outcome::Granted { .. }))
        });
        drop(self.undo(&lost, &ops, &answers));
        outcomes
    }

    /// Gives the outcomes that are known already, and what to send, in the order that scripts need.
    fn plan(&self, batch: &[Op]) -> (Vec<Outcome>, Vec<Item>) {
        let (mut ballots, now) = (self.ballots.lock(), Instant::now());
        let (mut outcomes, mut items) = (vec![Outcome::Gone; batch.len()], Vec::new());
        for (place, op) in batch.iter().enumerate() {
            match ballots.plan(op, now) {
                Step::Answer(outcome) => outcomes[place] = outcome,
                Step::Send { op, strays } => {
                    items.extend(
                        strays.iter().map(|&id| Item { op: release(&op, id), place: None }),
                    );
                    items.push(Item { op, place: Some(place) });
                }
            }
        }
        items.sort_by_key(|item| (is_claim(&item.op), !is_release(&item.op)));
        (outcomes, items)
    }

    /// Asks all servers at once, and returns as soon as each of the `count` items is decided.
    async fn canvass(
        &self,
        request: Request<'static>,
        count: usize,
        read: impl Fn(Reply) -> farlock_core::Result<Vec<Outcome>>,
    ) -> Answers {
        let mut pending = FuturesUnordered::new();
        for (index, server) in self.servers.iter().enumerate() {
            let reply = server.call(request.clone(), self.limit);
            pending.push(async move { (index, reply.await) });
        }
        let mut answers = Answers(vec![None; self.servers.len()]);
        while let Some((server, reply)) = pending.next().await {
            let failed = |error| vec![Outcome::Failed(error); count];
            answers.0[server] = Some(reply.and_then(&read).unwrap_or_else(failed));
            if (0..count).all(|item| answers.tally(item).is_decided()) {
                break;
            }
        }
        answers
    }

    /// A fence counts once a majority has it, since the next holder's majority then draws a larger.
    async fn seal(&self, seals: Vec<Seal>) -> Vec<Verdict> {
        if seals.is_empty() {
            return Vec::new();
        }
        let tickets: Vec<_> = seals.iter().map(|seal| seal.ticket).collect();
        let read = |reply: Reply| {
            let sealed = Some(reply.read::<Vec<bool>>()?).filter(|all| all.len() == tickets.len());
            let sealed =
                sealed.ok_or_else(|| unreadable("one of the servers"))?.into_iter().zip(&tickets);
            Ok(sealed
                .map(
                    |(sealed, &ticket)| {
                        if sealed { Outcome::Granted { ticket } } else { Outcome::Gone }
                    },
                )
                .collect())
        };
        let answers = self.canvass(Request::Seal(seals), tickets.len(), read).await;
        (0..tickets.len()).map(|item| answers.tally(item).verdict()).collect()
    }

    /// Releases these votes at once wherever they may be. The future waits for those known to be.
    fn undo(
        &self,
        items: &[usize],
        ops: &[Op],
        answers: &Answers,
    ) -> impl Future<Output = ()> + use<'_> {
        let mut known = Vec::new();
        for (index, server) in self.servers.iter().enumerate() {
            let refused = |item| {
                matches!(answers.of(index, item), Some(Outcome::Busy | Outcome::Queued { .. }))
            };
            let votes = items.iter().filter(|&&item| !refused(item));
            let releases: Vec<_> =
                votes.map(|&item| release(&ops[item], ops[item].serial)).collect();
            if !releases.is_empty() {
                let undone = server.call(Request::Apply(releases.into()), self.limit);
                let voted =
                    |&item| matches!(answers.of(index, item), Some(Outcome::Granted { .. }));
                known.extend(items.iter().any(voted).then_some(undone));
            }
        }
        async { _ = join_all(known).await }
    }

    /// Offers holds that a majority has just confirmed to the servers that may lack them, as one that
    /// has restarted does.
    fn spread(
        &self,
        holds: &[(usize, Seal)],
        answers: &Answers,
        lacks: fn(Option<&Outcome>) -> bool,
    ) {
        for (index, server) in self.servers.iter().enumerate() {
            let lacking = holds.iter().filter(|(item, _)| lacks(answers.of(index, *item)));
            let seals: Vec<_> = lacking.map(|(_, seal)| seal.clone()).collect();
            if !seals.is_empty() {
                drop(server.call(Request::Seal(seals), self.limit));
            }
        }
    }
}

/// A server in its restart grace refuses votes, and withholds the holds that it has. For those,
/// having them is all that counts.
fn presence((outcome, op): (Outcome, &Op)) -> Outcome {
    match outcome {
        Outcome::Withheld { ticket, .. } if !is_claim(op) => Outcome::Granted { ticket },
        outcome => outcome,
    }
}

fn release(of: &Op, id: Serial) -> Op {
    Op { name: of.name.clone(), serial: id, action: Action::Release { unkeep: true } }
}
