use super::*;

pub async fn hold_and_place_in_line_outlast_many_leases(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let (a, b, c) = (s.short_client().await, s.short_client().await, s.short_client().await);
    let holder = take(a.mutex("x")).await;
    let second = s.line_up("x", b.mutex("x")).await;
    let third = s.line_up("x", c.mutex("x")).await;
    let place = a.show("x").await.expect("a listing").claims[1].fence;

    let other_holder = take(a.mutex("y")).await;
    let mut cancelled = b.mutex("y").lock();
    assert!(poll!(&mut cancelled).is_pending());
    let in_line = async || a.show("y").await.expect("a listing").claims.len() == 2;
    eventually("the waiter is in line", PROMPT, in_line).await;
    let behind_it = s.line_up("y", c.mutex("y")).await;
    sleep(10 * s.short_lease()).await;
    second.assert_waits_behind(&holder).await;
    behind_it.assert_waits_behind(&other_holder).await;

    unlock(other_holder).await;
    behind_it.assert_still_waits().await;
    drop(cancelled);
    // Sooner than the cancelled claim could expire.
    unlock(behind_it.granted_within(s.short_lease() * 2 / 3).await).await;
    unlock(holder).await;
    let second = second.granted().await;
    assert_eq!(second.fence(), place);
    third.assert_waits_behind(&second).await;
    unlock(second).await;
    unlock(third.granted().await).await;
}

pub async fn dead_holder_is_replaced_within_a_lease(s: &Scene) {
    let ((a, wire), b) = (s.short_wired().await, s.client().await);
    let dead = take(a.mutex("x")).await;
    let waiting = s.line_up("x", b.mutex("x")).await;
    wire.freeze().await;
    let successor = waiting.granted_within(s.one_lease()).await;
    assert!(!dead.is_held(), "two holders at once");
    assert!(successor.fence() > dead.fence());
    assert_eq!(soon(dead.lost()).await.kind(), ErrorKind::Lost);
    wire.heal();
    assert_fails(dead.unlock().await, ErrorKind::Lost);
    eventually("the late release is sent", PROMPT, async || a.load().operations == 0).await;
    assert_busy(a.mutex("x")).await;
    unlock(successor).await;
}

pub async fn dead_waiters_cost_one_lease_in_total(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let (b, (a, wire)) = (s.client().await, s.short_wired().await);
    let _dead_holder = take(a.fair_mutex("x")).await;
    let dead_waiters = tokio::spawn(join_all((0..50).map(|_| a.fair_mutex("x").lock())));
    let in_line = async || b.show("x").await.expect("a listing").claims.len() == 51;
    eventually("all are in line", PROMPT, in_line).await;
    let live = s.line_up("x", b.fair_mutex("x")).await;
    wire.freeze().await;
    unlock(live.granted_within(s.one_lease()).await).await;
    dead_waiters.abort();
}

pub async fn dead_reader_does_not_ride_on_a_live_ones_renewals(s: &Scene) {
    let (a, c) = (s.short_client().await, s.client().await);
    let (b, wire) = s.short_wired().await;
    let live = take(a.rwlock("x").read()).await;
    let _dead = take(b.rwlock("x").read()).await;
    let writer = s.line_up("x", c.rwlock("x").write()).await;
    wire.freeze().await;
    sleep(3 * s.short_lease()).await;
    writer.assert_waits_behind(&live).await;
    unlock(live).await;
    unlock(writer.granted_within(s.short_lease() * 2 / 3).await).await;
}

pub async fn dead_holders_permits_come_back_together(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let (b, (a, wire)) = (s.client().await, s.short_wired().await);
    let dead = take(a.semaphore("x", 3).permits(3)).await;
    let waiting = s.line_up("x", b.semaphore("x", 3).permits(2)).await;
    wire.freeze().await;
    let _two = waiting.granted_within(s.one_lease()).await;
    assert!(!dead.is_held(), "more permits than the limit");
}

pub async fn what_a_dead_client_left_is_swept_and_fences_still_rise(s: &Scene) {
    let (b, (a, wire)) = (s.short_client().await, s.short_wired().await);
    let dead = [take(a.mutex("x")).await, take(a.rwlock("y").read()).await];
    let _second_reader = take(a.rwlock("y").read()).await;
    wire.freeze().await;
    s.until_swept().await;
    assert!(take(b.mutex("x")).await.fence() > dead[0].fence());
    assert!(take(b.mutex("y")).await.fence() > dead[1].fence());
}

pub async fn blocked_runtime_keeps_its_holds_and_sends_its_releases(s: &Scene) {
    let scene = s.clone();
    let (blocking, is_blocking) = oneshot::channel();
    let blocked = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("a runtime").block_on(async {
            let guard = take(scene.short_client().await.mutex("held")).await;
            drop(take(scene.client().await.mutex("dropped")).await);
            let _ = blocking.send(guard.held().clone());
            std::thread::sleep(3 * scene.short_lease());
            unlock(guard).await;
        });
    });
    let other = s.client().await;
    let held = is_blocking.await.expect("a blocked runtime");
    let (dropped, ()) = tokio::join!(
        other.mutex("dropped").try_lock_for(2 * s.short_lease()),
        sleep(2 * s.short_lease())
    );
    assert!(dropped.expect("an answer").is_some());
    assert_busy_behind(&held, other.mutex("held")).await;
    blocked.await.expect("the hold to survive");
}

pub async fn max_hold_ends_a_hold_whose_guard_lives_on(s: &Scene) {
    let [a, b] = s.clients().await;
    let max_hold = Duration::from_millis(700);
    let began = Instant::now();
    let first = take(a.mutex("x").max_hold(max_hold)).await;
    assert!(first.deadline() <= std::time::Instant::now() + max_hold);
    let second = take(b.mutex("x")).await;
    assert!(began.elapsed() >= max_hold);
    assert!(!first.is_held());
    assert!(soon(first.lost()).await.cause().contains("max_hold"));
    assert_fails(first.unlock().await, ErrorKind::Lost);
    assert_busy(a.mutex("x")).await;
    unlock(second).await;
}

pub async fn min_hold_outlasts_the_release_and_the_client(s: &Scene) {
    let (a, b) = (s.short_client().await, s.client().await);
    let min_hold = 2 * s.short_lease();
    let blocker = take(b.mutex("x")).await;
    let waiting = s.line_up("x", a.mutex("x").min_hold(min_hold)).await;
    sleep(Duration::from_millis(500)).await;
    let began = Instant::now();
    unlock(blocker).await;
    let guard = waiting.granted().await;
    let fence = guard.fence();
    unlock(guard).await;
    assert_busy(a.mutex("x")).await;
    a.shutdown().await.expect("a clean shutdown");
    let next = s.line_up("x", b.mutex("x")).await.granted_within(min_hold + PROMPT).await;
    assert!(began.elapsed() >= min_hold, "free after {:?}", began.elapsed());
    assert!(next.fence() > fence);
}

pub async fn min_hold_outlasts_a_crash(s: &Scene) {
    let (b, (a, wire)) = (s.client().await, s.short_wired().await);
    let (began, min_hold) = (Instant::now(), 2 * s.short_lease());
    let _dead = take(a.mutex("x").min_hold(min_hold)).await;
    wire.freeze().await;
    let _next = s.line_up("x", b.mutex("x")).await.granted_within(min_hold + PROMPT).await;
    assert!(began.elapsed() >= min_hold, "free after {:?}", began.elapsed());
}

pub async fn min_hold_that_has_passed_changes_nothing(s: &Scene) {
    let (a, b) = (s.short_client().await, s.client().await);
    let guard = take(a.mutex("x").min_hold(Duration::from_millis(100))).await;
    sleep(s.short_lease() * 3 / 2).await;
    assert_busy_behind(guard.held(), b.mutex("x")).await;
    unlock(guard).await;
    assert_free(b.mutex("x")).await;
}
