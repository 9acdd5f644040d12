//! Each stated limit can be reached, one more is refused at once, and an outage fills no memory.

use std::future::pending;
use std::task::{Context as TaskContext, Poll, Waker};
use std::time::Duration;

use farlock_core::backend::{
    Backend, Capabilities, Connection, Context, Op, Outcome, Selection, Ticket, async_trait,
};
use farlock_core::memory::Memory;
use farlock_core::{
    Acquiring, Clock, Error, ErrorKind, Load, Lock, Locks, Options, Queue, Result, limits,
};
use futures_util::future::{join_all, try_join_all};
use tokio::time::{Instant, sleep};

const NANOSECOND: Duration = Duration::from_nanos(1);

/// The ways for a store to be down.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Down {
    Refusing,
    Silent,
    FailingEachOperation,
}

fn down() -> Error {
    ErrorKind::Unavailable.because("the store is down")
}

#[async_trait]
impl Backend for Down {
    fn capabilities(&self) -> Capabilities {
        Capabilities { claims_expire: true, ..Capabilities::default() }
    }

    async fn connect(&self, _: &Context) -> Result<Box<dyn Connection>> {
        if *self == Self::Refusing { Err(down()) } else { Ok(Box::new(*self)) }
    }
}

#[async_trait]
impl Connection for Down {
    async fn apply(&mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        match self {
            Self::FailingEachOperation => Ok(vec![Outcome::Failed(down()); batch.len()]),
            _ => pending().await,
        }
    }

    async fn list(&mut self, _: Selection<'_>) -> Result<Vec<Queue>> {
        Err(down())
    }

    async fn revoke(&mut self, _: &str, _: Ticket) -> Result<bool> {
        Err(down())
    }

    async fn sweep(&mut self) -> Result<bool> {
        Err(down())
    }

    async fn ping(&mut self) -> Result<Duration> {
        Err(down())
    }
}

fn client(backend: impl Backend, change: impl FnOnce(&mut Options)) -> Result<Locks> {
    let mut options = Options::default();
    options.clock = Clock::Tokio;
    change(&mut options);
    Locks::connect_lazy(backend, options)
}

/// One poll, in which no other task runs and no time passes.
fn poll_once<T>(call: &mut Acquiring<T>) -> Poll<Result<T>> {
    call.as_mut().poll(&mut TaskContext::from_waker(Waker::noop()))
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(mut call: Acquiring<T>) -> Error {
    match poll_once(&mut call) {
        Poll::Ready(Err(error)) => error,
        other => panic!("not refused at once: {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn options_work_at_their_limits() {
    let at_limits: [fn(&mut Options); 5] = [
        |options| options.namespace = "n".repeat(limits::NAMESPACE_BYTES),
        |options| options.label = Some("l".repeat(limits::LABEL_BYTES)),
        |options| options.lease = *limits::LEASE.start(),
        |options| options.lease = *limits::LEASE.end(),
        |options| options.timeout = Duration::MAX,
    ];
    for change in at_limits {
        let locks = client(Memory::new(), change).unwrap();
        let guard = locks.mutex("x").await.unwrap();
        sleep(Duration::from_secs(1)).await;
        assert_eq!(locks.show("x").await.unwrap().claims[0].claimant.label, locks.options().label);
        assert_eq!(guard.unlock().await, Ok(()));
    }
}

#[tokio::test(start_paused = true)]
async fn options_past_their_limits_are_refused_by_name_without_the_store() {
    let refused = |name, change: &dyn Fn(&mut Options)| {
        let error = client(Down::Silent, change).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Misconfigured);
        assert!(error.cause().contains(name), "{error}");
    };
    refused("namespace", &|options| options.namespace = "n".repeat(limits::NAMESPACE_BYTES + 1));
    refused("label", &|options| options.label = Some("l".repeat(limits::LABEL_BYTES + 1)));
    refused("restart_grace", &|options| options.restart_grace = Duration::MAX);
    refused("timeout", &|options| options.timeout = Duration::ZERO);
    let (shortest, longest) = limits::LEASE.into_inner();
    let just_outside = [shortest - NANOSECOND, longest + NANOSECOND];
    for lease in [Duration::ZERO, NANOSECOND, Duration::MAX].into_iter().chain(just_outside) {
        refused("lease", &|options| options.lease = lease);
    }
}

#[tokio::test(start_paused = true)]
async fn name_and_min_hold_work_at_their_limits_and_no_further() {
    let locks = client(Memory::new(), |_| ()).unwrap();
    let longest = "\u{e9}".repeat(limits::NAME_BYTES / 2);
    let mutex = locks.mutex(&longest).max_hold(Duration::MAX);
    assert!(mutex.clone().min_hold(limits::MIN_HOLD).await.unwrap().is_held());
    let too_long = refusal(locks.mutex(longest + "n").lock());
    assert!(too_long.cause().contains("513 bytes"), "{too_long}");
    let kept_too_long = refusal(mutex.min_hold(limits::MIN_HOLD + NANOSECOND).lock());
    assert_eq!([too_long.kind(), kept_too_long.kind()], [ErrorKind::Invalid; 2]);
}

#[tokio::test(start_paused = true)]
async fn full_lock_refuses_one_more_claim_and_serves_the_rest() {
    let locks = client(Memory::new(), |_| ()).unwrap();
    let holder = locks.fair_mutex("x").await.unwrap();
    let take_turn = |_| {
        let call = locks.fair_mutex("x").lock();
        tokio::spawn(async { call.await?.unlock().await })
    };
    let waiters: Vec<_> = (1..limits::CLAIMS_PER_LOCK).map(take_turn).collect();
    sleep(Duration::from_millis(1)).await;

    let began = Instant::now();
    assert_eq!(locks.fair_mutex("x").await.unwrap_err().kind(), ErrorKind::Overloaded);
    assert_eq!(began.elapsed(), Duration::ZERO);
    assert!(locks.mutex("y").try_lock().await.unwrap().is_some());
    drop(holder);
    assert!(try_join_all(waiters).await.unwrap().iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn full_client_refuses_one_more_call_until_another_ends() {
    let locks = client(Down::Silent, |_| ()).unwrap();
    let (fair, plain) = (locks.fair_mutex("x"), locks.mutex("y"));
    let start = |mut call: Acquiring<_>| {
        assert!(poll_once(&mut call).is_pending());
        call
    };
    // A fair call is a waiter and an operation. The plain ones share one operation.
    let mut calls: Vec<_> = (2..limits::CLIENT_LOAD / 2).map(|_| start(fair.lock())).collect();
    calls.extend((0..3).map(|_| start(plain.lock())));
    assert_eq!(locks.load().callers + locks.load().operations, limits::CLIENT_LOAD);
    assert_eq!(refusal(plain.lock()).kind(), ErrorKind::Overloaded);
    calls.pop();
    calls.push(start(plain.lock()));
}

/// Gives the most bytes that were in use at once.
fn peak_memory<B: Backend>(backend: B, work: impl AsyncFnOnce(Locks)) -> u64 {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let short = |options: &mut Options| {
        (options.lease, options.timeout) = (Duration::from_secs(1), Duration::from_millis(300));
    };
    let work = async { work(client(backend, short).unwrap()).await };
    allocation_counter::measure(|| runtime.block_on(work)).bytes_max
}

#[test]
fn memory_stays_level_however_long_the_store_is_down() {
    for down in [Down::Refusing, Down::Silent, Down::FailingEachOperation] {
        let peak_over = |rounds: u32| {
            peak_memory(down, async |locks| {
                for round in 0..rounds {
                    let name = |number| format!("{round} {number}");
                    let tries = (0..50).map(|number| locks.mutex(name(number)).try_lock());
                    let mut given_up: Vec<_> =
                        (0..50).map(|n| locks.mutex(name(n)).lock()).collect();
                    assert!(given_up.iter_mut().all(|call| poll_once(call).is_pending()));
                    for result in join_all(tries).await {
                        assert_eq!(result.unwrap_err().kind(), ErrorKind::Unavailable);
                    }
                }
            })
        };
        let (short, long) = (peak_over(20), peak_over(200));
        assert!(long < short * 3 / 2, "{down:?}: {short} bytes grew to {long}");
    }
}

#[test]
fn memory_follows_the_locks_in_use_and_not_the_names_ever_used() {
    let peak_over = |names: u32| {
        peak_memory(Memory::new(), async |locks| {
            for name in 0..names {
                locks.mutex(name.to_string()).await.unwrap().unlock().await.unwrap();
            }
            assert_eq!(locks.load(), Load::default());
        })
    };
    let (few, many) = (peak_over(1_000), peak_over(10_000));
    assert!(many < few * 3 / 2, "{few} bytes grew to {many}");
}
