use super::*;

pub async fn mutex_excludes_other_clients(s: &Scene) {
    let [a, b] = s.clients().await;
    let first = take(a.mutex("x")).await;
    assert!(first.is_held());
    assert!(first.deadline() > std::time::Instant::now());
    assert_busy(b.mutex("x")).await;
    assert_free(b.mutex("y")).await;
    let waiting = s.line_up("x", b.mutex("x")).await;
    waiting.assert_still_waits().await;
    let view = first.held().clone();
    unlock(first).await;
    assert!(!view.is_held());
    assert!(waiting.granted().await.fence() > view.fence());
}

pub async fn one_handle_excludes_join_branches(s: &Scene) {
    let mutex = s.client().await.mutex("x");
    let gauge = Gauge::new(1);
    let branch = async || {
        let _guard = take(mutex.clone()).await;
        gauge.occupy(1, sleep(Duration::from_millis(30))).await;
    };
    tokio::join!(branch(), branch(), branch());
    assert_eq!(gauge.peak(), 1);
}

pub async fn one_handle_excludes_tasks_on_one_thread(s: &Scene) {
    let mutex = s.client().await.mutex("x");
    let gauge = std::sync::Arc::new(Gauge::new(1));
    let thread = tokio::task::LocalSet::new();
    let task = |_| {
        let (mutex, gauge) = (mutex.clone(), gauge.clone());
        thread.spawn_local(async move {
            let _guard = take(mutex).await;
            gauge.occupy(1, sleep(Duration::from_millis(30))).await;
        })
    };
    thread.run_until(try_join_all((0..3).map(task))).await.expect("no panic");
    assert_eq!(gauge.peak(), 1);
}

pub async fn contended_mutex_has_one_holder_and_rising_fences(s: &Scene) {
    let gauge = Gauge::new(1);
    let fences = Mutex::new(Vec::new());
    let clients = s.clients::<4>().await;
    let task = async |locks: &Locks| {
        for _ in 0..15 {
            let guard = locks.mutex("x").await.expect("a grant");
            gauge.occupy(1, yield_now()).await;
            fences.lock().push(guard.fence());
            unlock(guard).await;
        }
    };
    join_all(clients.iter().cycle().take(16).map(task)).await;
    let fences = fences.into_inner();
    assert_eq!(fences.len(), 16 * 15);
    assert!(fences.is_sorted_by(|a, b| a < b), "fences did not rise: {fences:?}");
}

pub async fn fences_rise_from_hold_to_hold(s: &Scene) {
    let clients = s.clients::<2>().await;
    let mut last = None;
    for locks in clients.iter().cycle().take(20) {
        let guard = take(locks.mutex("x")).await;
        assert!(Some(guard.fence()) > last, "{} came after {last:?}", guard.fence());
        assert!(i64::from(guard.fence()) > 0);
        last = Some(guard.fence());
        unlock(guard).await;
    }
}

pub async fn local_hand_off_lets_other_clients_in(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let [a, b] = s.clients().await;
    let hog = async || loop {
        let _guard = a.mutex("x").await.expect("a grant");
        yield_now().await;
    };
    let visitor = async {
        sleep(Duration::from_millis(50)).await;
        for _ in 0..5 {
            unlock(take(b.mutex("x")).await).await;
        }
    };
    tokio::select! {
        _ = join_all([hog(), hog(), hog()]) => {}
        () = visitor => {}
    }
}

pub async fn fair_mutex_grants_in_order_of_arrival(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let [a, b, c] = s.clients().await;
    let mut guard = take(a.mutex("x")).await;
    let mut line = Vec::new();
    for locks in [&b, &c, &b, &a, &b, &c] {
        line.push(s.line_up("x", locks.fair_mutex("x")).await);
    }
    for next in line {
        next.assert_still_waits().await;
        unlock(guard).await;
        guard = next.granted().await;
    }
}

pub async fn fair_claims_of_one_client_keep_their_order(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let locks = s.client().await;
    let order = Mutex::new(Vec::new());
    let mut calls: Vec<_> = (0..100).map(|_| locks.fair_mutex("x").lock()).collect();
    let mut early = Vec::new();
    for call in &mut calls {
        early.push(tokio::task::unconstrained(async { poll!(call) }).await);
    }
    let finish = async |(number, (call, early))| {
        let _guard: Guard = match early {
            Poll::Ready(guard) => guard,
            Poll::Pending => Acquiring::into_future(call).await,
        }
        .expect("a grant");
        order.lock().push(number);
    };
    join_all(calls.into_iter().zip(early).enumerate().map(finish)).await;
    assert_eq!(order.into_inner(), Vec::from_iter(0..100));
}

pub async fn timed_wait_ends_busy_or_granted(s: &Scene) {
    let [a, b] = s.clients().await;
    let guard = take(a.mutex("x")).await;
    for locks in [&a, &b] {
        for wait in [Duration::ZERO, Duration::from_nanos(1), Duration::from_millis(200)] {
            let began = Instant::now();
            assert!(soon(locks.mutex("x").try_lock_for(wait)).await.expect("an answer").is_none());
            assert!(began.elapsed() >= wait);
        }
    }
    let nanosecond = Duration::from_nanos(1);
    for wait in [Duration::ZERO, nanosecond, Duration::MAX - nanosecond, Duration::MAX] {
        let free = soon(b.mutex("y").try_lock_for(wait)).await.expect("an answer");
        unlock(free.expect("one try, however short the wait")).await;
    }
    let (granted, ()) = tokio::join!(b.mutex("x").try_lock_for(PROMPT), async {
        sleep(Duration::from_millis(100)).await;
        unlock(guard).await;
    });
    assert!(granted.expect("an answer").is_some());
}

pub async fn dropped_guard_is_free_for_its_own_client_at_once(s: &Scene) {
    let locks = s.client().await;
    for _ in 0..30 {
        drop(soon(locks.mutex("x").try_lock()).await.expect("an answer").expect("a free lock"));
    }
}

pub async fn clients_race_on_new_neighbouring_names(s: &Scene) {
    let mut clients = Vec::new();
    for _ in 0..8 {
        clients.push(s.short_client().await);
    }
    let gauges: Vec<_> = (0..40).map(|_| Gauge::new(1)).collect();
    let task = async |(offset, locks): (usize, &Locks)| {
        for number in (0..gauges.len()).map(|step| (step + offset / 16) % gauges.len()) {
            let guard = locks.mutex(format!("name-{number}")).await.expect("a grant");
            gauges[number].occupy(1, yield_now()).await;
            unlock(guard).await;
        }
    };
    join_all(clients.iter().cycle().take(64).enumerate().map(task)).await;
    assert!(gauges.iter().all(|gauge| gauge.peak() == 1));
}

pub async fn many_names_are_held_at_once(s: &Scene) {
    let [a, b] = s.clients().await;
    let names: Vec<_> = (0..1500).map(|number| format!("name-{number}")).collect();
    let guards = try_join_all(names.iter().map(|name| a.mutex(name).lock())).await.expect("grants");
    let tries = try_join_all(names.iter().map(|name| b.mutex(name).try_lock())).await;
    assert!(tries.expect("answers").iter().all(Option::is_none));
    assert_eq!(b.list("name-").await.expect("a listing").len(), names.len());
    try_join_all(guards.into_iter().map(Guard::unlock)).await.expect("clean unlocks");
}
