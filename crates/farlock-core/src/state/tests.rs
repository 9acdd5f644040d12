//! Orders of events that only a race between threads gives, and so no simulated schedule does.

use std::panic::Location;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::*;
use crate::Mode;
use crate::backend::{Action, Outcome};
use crate::hold::Hold;

const LEASE: Duration = Duration::from_secs(10);
const START: Moment = Moment(1);
const ORDINARY: Lane = Lane { outbox: 0, carrier: Carrier::Caller };
const RENEWALS: Lane = Lane { outbox: 1, carrier: Carrier::Keeper };

fn state() -> State {
    let timing = Timing { lease: LEASE, timeout: 10 * LEASE, lag_percent: 0 };
    State::new(timing, Capabilities { lanes: 1, ..Capabilities::default() }, Carrier::Caller)
}

fn enter(state: &mut State, now: Moment, mode: Mode) -> (Place, Arc<Hold>) {
    let (hold, reply) = (Arc::new(Hold::new()), oneshot::channel().0);
    let (name, party, site) = ("x".into(), Party::Owner(1), Location::caller());
    let request = Request { name, mode, party, site, patient: true, hold: hold.clone(), reply };
    (state.enter(now, request).unwrap(), hold)
}

/// Gives the actions of the lane's next batch, which are all answered with `outcome`.
fn answer(state: &mut State, now: Moment, lane: Lane, outcome: Outcome) -> Vec<Action> {
    let Departure::Batch { flight, ops, .. } = state.depart(now, lane) else { return Vec::new() };
    state.land(now, lane, flight, &ops, Ok(vec![outcome; ops.len()]));
    ops.iter().map(|op| op.action).collect()
}

#[test]
fn an_owners_writer_that_waited_behind_a_downgraded_claim_gets_a_write_claim() {
    let (state, granted) = (&mut state(), Outcome::Granted { ticket: 1 });
    let (writer, writers_hold) = enter(state, START, Mode::Write);
    let (reader, _) = enter(state, START, Mode::Read);
    answer(state, START, ORDINARY, granted.clone());

    // One guard's thread sees the deadline pass just as a renewal's answer saves the other.
    let late = START + LEASE * 9 / 10;
    state.round(late);
    assert!(writers_hold.ended_by(START + LEASE).is_some());
    enter(state, late, Mode::Write);
    answer(state, late, RENEWALS, granted.clone());
    assert_eq!(answer(state, late, ORDINARY, granted), [Action::Downgrade { ticket: 1 }]);

    state.leave(late, writer, None);
    state.leave(late, reader, None);
    let actions = answer(state, late, ORDINARY, Outcome::Gone);
    assert_eq!(actions.last(), Some(&Action::Claim { mode: Mode::Write, wait: true }));
}

#[test]
fn waiters_poll_only_while_the_runtime_that_listens_is_blocked() {
    let (state, queued) = (&mut state(), Outcome::Queued { ticket: 1, ahead: 1 });
    state.set_pushing(START, Pusher::Listener, true);
    enter(state, START, Mode::Write);
    answer(state, START, ORDINARY, queued.clone());
    let mut now = START;
    let mut looks_in_ten_milliseconds = |state: &mut State, carrier| {
        let look = |_| {
            now = now + Duration::from_millis(1);
            state.round(now);
            answer(state, now, Lane { carrier, ..ORDINARY }, queued.clone()).len()
        };
        (0..10).map(look).sum::<usize>()
    };
    assert_eq!(looks_in_ten_milliseconds(state, Carrier::Caller), 0);
    state.take_over(START, 0);
    assert!(looks_in_ten_milliseconds(state, Carrier::Keeper) >= 5);
    // One more look finds what was missed meanwhile.
    assert_eq!(looks_in_ten_milliseconds(state, Carrier::Caller), 1);
}
