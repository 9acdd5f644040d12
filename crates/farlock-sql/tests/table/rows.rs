//! Races, limits and the sweep.

use farlock_core::backend::Selection;
use farlock_core::{ErrorKind, limits};
use futures_util::future::join_all;

use super::*;

pub(crate) async fn copies_of_a_claim_that_race_make_one(store: Store) {
    let (id, mut other) = (Uuid::new_v4(), store.client().await);
    let mut copies = Vec::new();
    for _ in 0..3 {
        copies.push(store.connect(id, "n").await.unwrap());
    }
    for serial in 0..40 {
        // The lock comes free as the copies arrive, so that some try the seat and some the line.
        other.hold("x", serial).await;
        let claims = join_all(copies.iter_mut().map(|copy| copy.send("x", serial, CLAIM)));
        let (outcomes, _) = tokio::join!(claims, other.send("x", serial, RELEASE));
        let queue = other.connection.list(Selection::Name("x")).await.unwrap().remove(0);
        assert_eq!(queue.claims.len(), 1);
        let ticket = copies[0].hold("x", serial).await;
        for outcome in outcomes {
            assert_eq!(outcome.ticket(), Some(ticket), "{outcome:?}");
        }
        assert_eq!(copies[1].send("x", serial, RELEASE).await, Outcome::Released);
    }
}

pub(crate) async fn long_line_is_served_and_then_refused(store: Store) {
    let mut client = store.client().await;
    client.hold("x", 0).await;
    let read = Action::Claim { mode: Mode::Read, wait: true };
    let serials = Vec::from_iter(1..limits::CLAIMS_PER_LOCK as Serial);
    let mut last = None;
    for serials in serials.chunks(256) {
        last = client.batch(serials.iter().map(|&serial| op("x", serial, read))).await.pop();
    }
    let Some(Outcome::Queued { ticket, .. }) = last else { panic!("{last:?}") };
    let past = limits::CLAIMS_PER_LOCK as Serial;
    // Polling slows down unless even the last waiter can see the line move.
    let ahead = past as u32 - 1;
    let look = Action::Check { ticket };
    assert_eq!(client.send("x", past - 1, look).await, Outcome::Queued { ticket, ahead });
    match &client.batch([op("x", past, read), op("y", past + 1, read)]).await[..] {
        [Outcome::Failed(full), Outcome::Granted { .. }]
            if full.kind() == ErrorKind::Overloaded => {}
        outcomes => panic!("{outcomes:?}"),
    }
    let check = [op("x", 0, RELEASE), op("x", past - 1, look)];
    assert_eq!(client.batch(check).await, [Outcome::Released, Outcome::Granted { ticket }]);
}

pub(crate) async fn sweep_clears_many_pages_in_all_namespaces(store: Store) {
    let mut dead = store.connect(Uuid::new_v4(), "abandoned").await.unwrap();
    for serials in Vec::from_iter(0..1200).chunks(200) {
        // Every other lock has a line.
        let claim = |&serial: &Serial| op(&(serial * 2 / 3).to_string(), serial, CLAIM);
        dead.batch(serials.iter().map(claim)).await;
    }
    // A line's tickets must have aged too.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    store.sweep_later(&mut store.client().await).await;
    assert_eq!(store.sql("SELECT COUNT(*) FROM farlock WHERE lock_key<>x''").await, Some(0));
}

pub(crate) async fn tickets_rise_when_the_clock_is_behind_the_swept_ones(store: Store) {
    let (mut sweeper, mut unaware) = (store.client().await, store.client().await);
    let ahead = sweeper.hold("x", 1).await + LEASE.as_micros() as Ticket;
    store.sql(&format!("UPDATE farlock SET ticket={ahead} WHERE lock_key<>x''")).await;
    store.sweep_later(&mut sweeper).await;
    assert_eq!(store.sql("SELECT COUNT(*) FROM farlock WHERE lock_key<>x''").await, Some(0));
    assert_eq!(unaware.send("x", 1, CLAIM).await, Outcome::Gone);
    assert_eq!(unaware.send("x", 1, RELEASE).await, Outcome::Released);
    assert!(unaware.hold("x", 2).await > ahead);
}
