//! Random work in random weather.

use std::sync::Arc;
use std::time::Duration;

use farlock_core::{Load, Locks};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::judge::Judge;
use crate::order::NAMES;
use crate::task::Task;
use crate::world::{Condition, MS, World, each_seed, one_of, play, up_to};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weather {
    Calm,
    /// Hints are lost, late and repeated.
    BadHints,
    /// Outages shorter than a third of the lease.
    BriefOutages,
    /// Every kind of mishap, long outages, pauses and revocations.
    Storm,
    /// A storm in which the store also restarts and forgets.
    Restarts {
        grace: bool,
    },
}

impl Weather {
    pub(crate) fn requests_arrive(self) -> bool {
        matches!(self, Self::Calm | Self::BadHints)
    }

    pub(crate) fn holds_survive(self) -> bool {
        self.requests_arrive() || self == Self::BriefOutages
    }
}

const OUTAGES: [Condition; 3] = [Condition::Refused, Condition::Silent, Condition::Failing];

struct Schedule {
    world: World,
    weather: Weather,
    clients: Vec<Locks>,
    judge: Arc<Mutex<Judge>>,
}

impl Schedule {
    async fn play(weather: Weather) -> Judge {
        let lease = one_of([1000, 2000, 10_000]) * MS;
        let world = World::new(lease, one_of([lease / 4, lease / 2, lease * 2]));
        world.note(format_args!("{:?}", world.options));
        if weather != Weather::Calm {
            world.state().hint_mishaps = one_of([0.1, 0.5, 1.0]);
        }
        let clients = (0..fastrand::usize(2..=3)).map(|_| world.client()).collect();
        let schedule = Self { world, weather, clients, judge: Arc::default() };

        let end = Instant::now() + 3 * lease;
        let tasks =
            (0..fastrand::usize(3..=7)).map(|_| tokio::spawn(schedule.task().work_until(end)));
        let tasks = try_join_all(tasks);
        schedule.blow_until(end).await;
        let finished = tokio::time::timeout(60 * lease, tasks).await;
        if let Err(failure) = finished.expect("no progress after healing") {
            std::panic::resume_unwind(failure.into_panic());
        }
        schedule.check_nothing_is_left().await;
        std::mem::take(&mut schedule.judge.lock())
    }

    fn task(&self) -> Task {
        let client = self.any_client();
        let (world, judge) = (self.world.clone(), self.judge.clone());
        Task { world, weather: self.weather, judge, client, locks: self.clients[client].clone() }
    }

    fn any_client(&self) -> usize {
        fastrand::usize(..self.clients.len())
    }

    fn set_all(&self, condition: Condition) {
        (0..self.clients.len()).for_each(|client| self.world.set(client, condition));
    }

    async fn blow_until(&self, end: Instant) {
        let lease = self.world.options.lease;
        while Instant::now() < end && !self.weather.requests_arrive() {
            sleep(up_to(lease / 2)).await;
            if self.weather == Weather::BriefOutages {
                self.set_all(one_of(OUTAGES));
                sleep(one_of([up_to(lease / 3), lease / 3]).saturating_sub(2 * MS)).await;
                self.set_all(Condition::Good);
                sleep(lease / 2).await;
            } else {
                self.gust().await;
            }
        }
        self.set_all(Condition::Good);
    }

    async fn gust(&self) {
        let (world, lease) = (&self.world, self.world.options.lease);
        match (fastrand::u8(..10), self.weather) {
            (0..3, _) => self.set_all(Condition::Flaky(one_of([0.02, 0.1, 0.3]))),
            (3..6, _) => world.set(self.any_client(), one_of(OUTAGES)),
            (6, _) => {
                let pause = up_to(lease * 3 / 2);
                world.note(format_args!("every client pauses for {pause:?}"));
                self.judge.lock().last_pause = Some(Instant::now() + pause);
                tokio::time::advance(pause).await;
            }
            (7, _) => {
                let locks = self.clients[self.any_client()].clone();
                tokio::spawn(async move { locks.revoke(one_of(NAMES), None).await });
            }
            (_, Weather::Restarts { grace }) => {
                world.note("the store restarts");
                self.judge.lock().last_restart = Some(Instant::now());
                world.at_store(|store| store.restart(lease * u32::from(grace)));
            }
            _ => self.set_all(Condition::Good),
        }
    }

    async fn check_nothing_is_left(&self) {
        let (world, lease) = (&self.world, self.world.options.lease);
        if self.weather.requests_arrive() {
            // The longest `min_hold` and a few round trips, and well short of a lease.
            sleep(lease / 4 + 100 * MS).await;
        } else {
            // A copy of a claim may arrive two leases late, and then costs one more.
            sleep((3 * lease).mul_f64(1.02) + world.options.timeout).await;
        }
        assert_eq!(world.claims(), 0, "claims were left in the store");
        for locks in &self.clients {
            assert_eq!(locks.load(), Load::default());
        }
        for locks in &self.clients {
            assert_eq!(locks.shutdown().await, Ok(()));
        }
        sleep(Duration::from_secs(60)).await;
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    }
}

/// Gives how many holds were lost.
fn weather_out(weather: Weather, schedules: u64) -> usize {
    let totals = Mutex::new((0, 0));
    each_seed(schedules, async || {
        let judge = Schedule::play(weather).await;
        let (grants, losses) = &mut *totals.lock();
        (*grants, *losses) = (*grants + judge.grants.len(), *losses + judge.losses);
    });
    let (grants, losses) = totals.into_inner();
    println!("{weather:?}: {grants} grants, {losses} holds lost");
    assert!(grants > 0);
    losses
}

#[test]
fn calm_brings_no_error_and_leaves_nothing_to_expire() {
    weather_out(Weather::Calm, 200);
}

#[test]
fn bad_hints_delay_a_waiter_by_a_second_at_most() {
    weather_out(Weather::BadHints, 200);
}

#[test]
fn holds_survive_brief_outages() {
    weather_out(Weather::BriefOutages, 400);
}

#[test]
fn promises_hold_in_a_storm() {
    assert!(weather_out(Weather::Storm, 800) > 0, "the storm was harmless");
}

#[test]
fn promises_hold_across_restarts_that_forget() {
    assert!(weather_out(Weather::Restarts { grace: true }, 800) > 0, "the storm was harmless");
}

#[test]
#[should_panic(expected = "exclusion")]
fn restarts_without_a_grace_are_caught() {
    weather_out(Weather::Restarts { grace: false }, 800);
}

#[test]
fn a_seed_decides_its_schedule() {
    let grants = |seed| play(seed, Schedule::play(Weather::Restarts { grace: true })).grants;
    for seed in 0..20 {
        assert_eq!(grants(seed), grants(seed));
    }
}
