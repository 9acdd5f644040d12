//! Schedules that aim at one promise each.

use std::time::Duration;

use farlock_core::backend::{Action, Capabilities};
use farlock_core::{ErrorKind, Handle, Load, Lock, LockExt, Locks, Owner};
use tokio::time::{Instant, sleep, timeout};

use crate::order::abandon;
use crate::world::{Condition, MS, World, each_seed, one_of, play, up_to};

const LEASE: Duration = Duration::from_secs(10);

/// A few round trips.
const AT_ONCE: Duration = Duration::from_millis(60);

fn world() -> World {
    World::new(LEASE, LEASE / 2)
}

const EVERY_KIND: [fn(&Locks) -> Handle; 9] = [
    |locks| locks.mutex("x"),
    |locks| locks.fair_mutex("x"),
    |locks| locks.rwlock("x").read(),
    |locks| locks.rwlock("x").write(),
    |locks| locks.semaphore("s", 3).permits(2),
    |locks| locks.mutex("x").owned_by(&Owner::new()),
    |locks| locks.mutex("x").max_hold(LEASE),
    |locks| locks.mutex("x").min_hold(MS),
    |locks| Handle::all([locks.mutex("a"), locks.mutex("x"), locks.semaphore("s", 3).permits(1)]),
];

/// Whether the call got to its end within `polls`.
async fn run_for_polls(
    kind: fn(&Locks) -> Handle,
    taken: bool,
    polls: usize,
    linger: Duration,
) -> bool {
    let world = world();
    let (locks, rival) = (world.client(), world.client());
    if taken {
        let all = Handle::all([rival.mutex("x"), rival.semaphore("s", 3).permits(3)]);
        tokio::spawn(all.await.expect("a grant").run(|_| sleep(10 * MS)));
    }
    let finished = abandon(kind(&locks).run(|_| sleep(2 * MS)), polls, linger).await;
    sleep(AT_ONCE).await;
    assert_eq!((world.claims(), locks.load()), (0, Load::default()), "{polls} polls, {linger:?}");
    finished.inspect(|result| assert_eq!(result, &Ok(()))).is_some()
}

#[test]
fn every_kind_of_lock_can_be_dropped_at_every_poll() {
    for (kind, taken) in EVERY_KIND.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        for linger in 0..24 {
            let finishes = |&polls: &usize| {
                play(linger.into(), run_for_polls(kind, taken, polls, linger * MS))
            };
            let needed = (0..50).find(finishes).expect("an end");
            assert!(needed >= 3, "acquiring, working and unlocking took only {needed} polls");
        }
    }
}

#[test]
fn the_dead_cost_one_lease_in_total() {
    each_seed(200, async || {
        let world = world();
        world.state().hint_mishaps = one_of([0.0, 1.0]);
        let doomed = [world.client(), world.client()];
        let _holder = doomed[0].mutex("x").await.expect("a grant");
        for _ in 0..fastrand::usize(..30) {
            let kind = fastrand::choice(&EVERY_KIND[..4]).expect("a kind");
            tokio::spawn(kind(&doomed[fastrand::usize(..2)]).lock());
            sleep(up_to(LEASE / 20)).await;
        }
        let live = tokio::spawn(world.client().fair_mutex("x").lock());
        sleep(up_to(LEASE)).await;
        (0..2).for_each(|client| world.set(client, Condition::Silent));
        let granted = timeout(LEASE.mul_f64(1.02) + 1000 * MS, live).await;
        drop(granted.expect("a grant within a lease").expect("no panic").expect("a grant"));
    });
}

#[test]
fn what_the_dead_left_is_swept() {
    each_seed(20, async || {
        let world = world();
        let (dead, _live) = (world.client(), world.client());
        let _left = one_of(EVERY_KIND)(&dead).await.expect("a grant");
        world.set(0, Condition::Silent);
        sleep(LEASE * 21 / 10).await;
        assert_eq!(world.state().store.stored_names(), 0);
    });
}

#[test]
fn waiters_keep_their_places_for_a_hundred_leases() {
    each_seed(3, async || {
        let world = world();
        let clients = [world.client(), world.client(), world.client()];
        let mut guard = clients[0].mutex("x").await.expect("a grant");
        let mut line = Vec::new();
        for locks in clients.iter().cycle().take(6) {
            line.push(tokio::spawn(locks.fair_mutex("x").lock()));
            sleep(AT_ONCE).await;
        }
        sleep(100 * LEASE).await;
        for next in line {
            assert_eq!(guard.unlock().await, Ok(()));
            let granted = timeout(1000 * MS, next).await.expect("the next in line");
            guard = granted.expect("no panic").expect("a grant");
        }
    });
}

#[test]
fn an_outage_is_reported_within_the_timeout() {
    each_seed(200, async || {
        let limit = one_of([100, 1000, 30_000]) * MS;
        let world = World::new(LEASE, limit);
        let locks = world.client();
        sleep(up_to(LEASE)).await;
        world.set(0, one_of([Condition::Refused, Condition::Silent, Condition::Failing]));
        let (began, wait) = (Instant::now(), one_of([Duration::ZERO, MS, Duration::MAX]));
        let error = one_of(EVERY_KIND)(&locks).try_lock_for(wait).await.expect_err("an error");
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(began.elapsed() <= limit * 9 / 8, "reported after {:?}", began.elapsed());
    });
}

/// The grant comes too late in the lease to use before it is renewed, and renewals fail.
#[test]
fn a_waiter_whose_renewal_is_owed_hears_of_it_though_its_polls_were_answered() {
    each_seed(20, async || {
        let world = World::new(LEASE, LEASE / 2);
        world.state().pushes = false;
        let (locks, rival) = (world.client(), world.client());
        drop(rival.mutex("x").min_hold(LEASE * 6 / 10).await.expect("a grant"));
        world.state().always_fails = |op| matches!(op.action, Action::Renew { .. });
        let waiter = tokio::spawn(locks.mutex("x").lock());
        sleep(LEASE * 7 / 10).await;
        world.set(0, Condition::Silent);
        let told = timeout(LEASE * 6 / 10, waiter).await.expect("an error within the time-out");
        assert_eq!(told.expect("no panic").expect_err("an error").kind(), ErrorKind::Unavailable);
    });
}

/// As when one shard of a cluster is down.
#[test]
fn a_flood_of_failing_locks_spares_the_healthy_ones() {
    each_seed(3, async || {
        let world = World::new(1000 * MS, 500 * MS);
        world.state().latency = 10 * MS;
        world.state().always_fails = |op| op.name.starts_with("down");
        let locks = world.client_with(Capabilities { batch: 16, ..Capabilities::default() });
        let guard = locks.mutex("held").await.expect("a grant");
        for round in 0..100 {
            for number in 0..10 {
                tokio::spawn(locks.mutex(format!("down {round} {number}")).try_lock());
            }
            sleep(50 * MS).await;
            assert!(guard.is_held(), "lost in round {round}");
        }
        let healthy = locks.mutex("healthy").try_lock().await.expect("an answer");
        assert_eq!(healthy.expect("a free lock").unlock().await, Ok(()));
    });
}

#[test]
fn a_timed_wait_that_ends_in_a_restart_grace_is_unavailable() {
    each_seed(20, async || {
        let world = world();
        let guard = world.client().mutex("x").await.expect("a grant");
        let waiter = tokio::spawn(world.client().mutex("x").try_lock_for(LEASE / 2));
        sleep(AT_ONCE).await;
        world.at_store(|store| store.begin_grace(LEASE));
        assert_eq!(guard.unlock().await, Ok(()));
        let error = waiter.await.expect("no panic").expect_err("an error");
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    });
}
