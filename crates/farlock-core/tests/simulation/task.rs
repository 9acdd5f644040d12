//! A task that uses locks at random, and checks all that it is told.

use std::sync::Arc;
use std::time::Duration;

use farlock_core::backend::Selection;
use farlock_core::{Error, ErrorKind, Fence, Guard, Lock, Locks, Mode};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::judge::{Hold, Judge};
use crate::order::{Order, abandon};
use crate::schedules::Weather;
use crate::world::{MS, World, chance, one_of, up_to};

pub(crate) struct Task {
    pub(crate) world: World,
    pub(crate) weather: Weather,
    pub(crate) judge: Arc<Mutex<Judge>>,
    pub(crate) client: usize,
    pub(crate) locks: Locks,
}

impl Task {
    pub(crate) async fn work_until(self, end: Instant) {
        while Instant::now() < end {
            sleep(up_to(one_of([MS, self.lease() / 4]))).await;
            let order = Order::draw(self.lease());
            self.count_user(&order, 1);
            self.take_turn(&order, fastrand::u64(..)).await;
            self.count_user(&order, -1);
        }
    }

    fn lease(&self) -> Duration {
        self.world.options.lease
    }

    fn count_user(&self, order: &Order, change: isize) {
        for &(name, _) in &order.members {
            self.judge.lock().count_user(self.client, name, change);
        }
    }

    async fn take_turn(&self, order: &Order, turn: u64) {
        let Some(mut guard) = self.acquire(order, turn).await else { return };
        let mut order = order.clone();
        if order.owner.is_some() {
            self.hold(&guard, &order).await;
            let (name, outer) = order.members[0];
            let mut inner = order.clone();
            inner.members = vec![(name, one_of([outer, Mode::Read]))];
            if let Some(inner_guard) = self.acquire(&inner, turn).await {
                assert!(!guard.is_held() || inner_guard.fence() == guard.fence());
                // The outer guard goes first, which may leave a writer's claim to a reader.
                self.release(std::mem::replace(&mut guard, inner_guard), &order).await;
                order = inner;
            }
        }
        self.hold(&guard, &order).await;
        if order.members.iter().any(|&(_, mode)| mode == Mode::Write) && chance(0.5) {
            self.judge.lock().downgrade(turn);
            if let Some(Err(error)) = abandon(guard.downgrade(), one_of([1, 9]), MS).await {
                self.check_error(&error, &order);
            }
            self.hold(&guard, &order).await;
        }
        self.release(guard, &order).await;
    }

    async fn acquire(&self, order: &Order, turn: u64) -> Option<Guard> {
        let wait = one_of([Duration::ZERO, up_to(self.lease()), Duration::MAX, Duration::MAX]);
        let polls = if chance(0.25) { fastrand::usize(..5) } else { usize::MAX };
        let linger = up_to(one_of([Duration::ZERO, 8 * MS, self.lease() / 4]));
        let (client, began) = (self.client, Instant::now());
        self.world.note(format_args!("client {client} wants {order:?}, waiting {wait:?}"));
        let call = self.within_bound(order.handle(&self.locks).try_lock_for(wait), order, wait);
        let result = abandon(call, polls, linger).await;
        self.world.note(format_args!("client {client} gets {result:?} for {:?}", order.members));
        match result? {
            Ok(Some(guard)) => {
                self.check_grant(&guard, order, turn);
                return Some(guard);
            }
            Ok(None) => {
                assert!(began.elapsed() >= wait, "busy before the wait was over");
                self.check_busy(order, began);
            }
            Err(error) => self.check_error(&error, order),
        }
        None
    }

    /// A call must not outlast the store's silence by more than the time-out. One that may still
    /// wait has until its next renewal to notice.
    async fn within_bound<T>(
        &self,
        call: impl Future<Output = T>,
        order: &Order,
        wait: Duration,
    ) -> T {
        let (began, limit) = (Instant::now(), self.world.options.timeout);
        let mut call = std::pin::pin!(call);
        loop {
            if let Ok(output) = timeout(limit / 2, &mut call).await {
                return output;
            }
            let state = self.world.state();
            let answered = &state.routes[self.client].answered;
            let answers = order.members.iter().filter_map(|(name, _)| answered.get(*name).copied());
            let heard = answers.chain(self.judge.lock().last_pause).fold(began, Instant::max);
            let patience = wait.saturating_sub(heard - began).min(self.lease() / 3);
            // Undoing a multi-lock and setting a minimum are each a request of their own.
            let requests = 1 + u32::from(order.members.len() > 1 || !order.min_hold.is_zero());
            // A plain mutex may wait for another task's lost guard to run out.
            let bound = patience + limit * requests + limit / 4;
            let bound = match self.judge.lock().had_company(self.client, order.members[0].0, began)
            {
                true => bound + self.lease(),
                false => bound,
            };
            assert!(heard.elapsed() <= bound, "no error after {:?} of silence", heard.elapsed());
        }
    }

    fn check_grant(&self, guard: &Guard, order: &Order, turn: u64) {
        assert!(guard.is_held(), "a guard came back lost");
        let mut judge = self.judge.lock();
        for (&(name, mode), (named, fence)) in order.members.iter().zip(guard.fences()) {
            assert_eq!(name, named);
            judge.admit(Hold { held: guard.held().clone(), name, mode, fence, turn });
            judge.grants.push((self.world.began.elapsed().as_millis(), fence));
        }
        if self.weather.requests_arrive() && order.members.len() == 1 && order.owner.is_none() {
            let state = self.world.state();
            let granted = state.granted_at.get(&ticket(guard.fence()));
            let delay = granted.map_or(Duration::ZERO, Instant::elapsed);
            assert!(delay <= 1000 * MS, "a waiter noticed its grant after {delay:?}");
        }
    }

    fn check_busy(&self, order: &Order, began: Instant) {
        let state = self.world.state();
        let taken = |&(name, _): &(&'static str, Mode)| {
            state.routes[self.client].told_taken.get(name).is_some_and(|&told| told >= began)
                || self.judge.lock().had_company(self.client, name, began)
        };
        assert!(order.members.iter().any(taken), "busy, though no conflicting claim was seen");
    }

    fn check_error(&self, error: &Error, order: &Order) {
        let expected = match error.kind() {
            ErrorKind::Unavailable => !self.weather.requests_arrive(),
            ErrorKind::Lost => !self.weather.holds_survive() || order.max_hold.is_some(),
            _ => false,
        };
        assert!(expected, "{error}, in {:?}", self.weather);
    }

    async fn hold(&self, guard: &Guard, order: &Order) {
        let lease = self.lease();
        let duration = up_to(one_of([MS, MS, 10 * MS, lease / 10, lease / 10, lease * 3 / 2]));
        let mut lost = std::pin::pin!(guard.lost());
        let ended = match timeout(duration, &mut lost).await {
            // tokio's timers count whole milliseconds.
            Err(_) if !guard.is_held() => Ok(timeout(MS, lost).await.expect("`lost` to fire")),
            ended => ended,
        };
        match ended {
            Ok(error) => {
                assert!(!guard.is_held(), "lost, and yet held");
                self.judge.lock().losses += 1;
                self.check_error(&error, order);
                // Not everyone lets go at once.
                sleep(up_to(one_of([Duration::ZERO, lease]))).await;
                assert!(!guard.is_held(), "a lost hold came back");
            }
            Err(_) => self.check_deadline(guard),
        }
    }

    /// The store must keep each claim until the guard's deadline, unless it has forgotten it.
    fn check_deadline(&self, guard: &Guard) {
        if self.judge.lock().last_restart.is_some_and(|at| at.elapsed() < self.lease()) {
            return;
        }
        let promised = guard.deadline() - Instant::now().into_std();
        for (name, fence) in guard.fences() {
            let queues = self.world.at_store(|store| store.list(Selection::Name(name)));
            let mut claims = queues.iter().flat_map(|queue| &queue.claims);
            let left = claims.find(|claim| ticket(claim.fence) == ticket(fence));
            let left = left.and_then(|claim| claim.lease_left).unwrap_or_default();
            assert!(left >= promised.mul_f64(1.01), "{promised:?} promised, {left:?} stored");
        }
    }

    async fn release(&self, guard: Guard, order: &Order) {
        let (was_held, view) = (guard.is_held(), guard.held().clone());
        self.world.note(format_args!("client {} lets go of {view:?}", self.client));
        let began = Instant::now();
        match abandon(guard.unlock(), one_of([0, 1, 9, 9]), Duration::ZERO).await {
            Some(Ok(())) => assert!(was_held, "unlock hid a loss"),
            Some(Err(error)) => {
                assert!(was_held || error.kind() == ErrorKind::Lost, "unlock hid a loss");
                self.check_error(&error, order);
            }
            None => {}
        }
        let since = self.judge.lock().last_pause.map_or(began, |paused| paused.max(began));
        assert!(since.elapsed() <= self.world.options.timeout * 5 / 4, "unlock took too long");
        assert!(!view.is_held());
    }
}

fn ticket(fence: Fence) -> u64 {
    (i64::from(fence) / i64::from(Fence::of_ticket(1))) as u64
}
