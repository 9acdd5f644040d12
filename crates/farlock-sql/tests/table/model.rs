//! The table beside the reference.

use std::collections::HashMap;

use farlock_core::Clock;
use farlock_core::memory::Table;

use super::*;

/// An outcome without what differs between stores.
fn shape(outcome: &Outcome) -> Outcome {
    match outcome {
        Outcome::Granted { .. } => Outcome::Granted { ticket: 0 },
        Outcome::Queued { .. } => Outcome::Queued { ticket: 0, ahead: 0 },
        other => other.clone(),
    }
}

pub(crate) async fn random_batches_match_the_memory_table(store: Store) {
    let seed = fastrand::u64(..);
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut model, now) = (Table::default(), Clock::System.now());
    let mut clients = [store.client().await, store.client().await];
    // For each client, its claims' locks, and their tickets in the table and the model.
    let mut claims: [HashMap<Serial, (String, [Ticket; 2])>; 2] = Default::default();
    let mut last_tickets = HashMap::new();
    let mut serials = 0..;
    for round in 0..300 {
        let which = random.usize(..2);
        let (client, claims) = (&mut clients[which], &mut claims[which]);
        // Lines grow past what one query reads, and then empty.
        let (arrivals, releases) = if round % 100 < 50 { (9, 3) } else { (3, 60) };
        let mut batch = Vec::new();
        let mut known: Vec<_> = claims.iter().collect();
        known.sort();
        for (&serial, (name, tickets)) in known {
            let (roll, unkeep) = (random.u8(..100), random.u8(..4) > 0);
            let actions = tickets.map(|ticket| match roll {
                _ if roll < releases => Some(Action::Release { unkeep }),
                88..=89 => Some(Action::Keep { ticket, duration: LEASE }),
                90..=91 => Some(Action::Downgrade { ticket }),
                92..=94 => Some(Action::Renew { ticket }),
                95.. => Some(Action::Check { ticket }),
                _ => None,
            });
            if let [Some(ours), Some(models)] = actions {
                batch.push([op(name, serial, ours), op(name, serial, models)]);
            }
        }
        batch.sort_by_key(|[op, _]| !matches!(op.action, Action::Release { .. }));
        for serial in serials.by_ref().take(random.usize(..arrivals)) {
            let name = random.choice(["a", "a", "b", "c", "d", "permits"]).unwrap();
            let mode = match random.u32(..12) {
                roll if (name == "permits") != (roll == 0) => {
                    Mode::Permits { count: 1 + roll % 3, limit: 20 + roll }
                }
                roll if name == "b" || roll > 8 => Mode::Read,
                _ => Mode::Exclusive,
            };
            let claim = op(name, serial, Action::Claim { mode, wait: random.u8(..4) > 0 });
            batch.push([claim.clone(), claim]);
        }

        let outcomes = client.batch(batch.iter().map(|[op, _]| op.clone())).await;
        for ([op, models], outcome) in batch.iter().zip(outcomes) {
            let expected = model.apply(now, &client.claimant, LEASE, models);
            assert_eq!(shape(&outcome), shape(&expected), "seed {seed}, round {round}, {op:?}");
            if let (Action::Claim { .. }, Some(ours), Some(models)) =
                (op.action, outcome.ticket(), expected.ticket())
            {
                assert!(last_tickets.insert(op.name.clone(), ours) < Some(ours), "seed {seed}");
                claims.insert(op.serial, (op.name.to_string(), [ours, models]));
            } else if outcome == Outcome::Gone {
                claims.remove(&op.serial);
            }
        }
    }
}
