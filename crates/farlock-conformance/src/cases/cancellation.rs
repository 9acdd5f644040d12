use super::*;

/// Polls a future `polls` times, a moment apart, and drops it.
async fn abandon<F: Future>(future: F, polls: usize) {
    let mut future = Box::pin(future);
    for _ in 0..polls {
        if poll!(&mut future).is_ready() {
            return;
        }
        yield_now().await;
    }
}

pub async fn acquire_dropped_at_any_poll_strands_nothing(s: &Scene) {
    let [a, b] = s.clients().await;
    let kept = a.mutex("x").min_hold(Duration::from_millis(1));
    for polls in (0..=10).chain([30, 100, 1000]) {
        for lock in [a.mutex("x"), a.rwlock("x").read(), kept.clone()] {
            abandon(lock.lock(), polls).await;
            let holder = take(b.mutex("x")).await;
            abandon(lock.lock(), polls).await;
            unlock(holder).await;
            unlock(take(b.mutex("x")).await).await;
        }
    }
}

pub async fn acquire_dropped_while_its_grant_is_held_up_is_released(s: &Scene) {
    let (b, (a, wire)) = (s.client().await, s.wired().await);
    wire.hold_replies(claims);
    tokio::select! {
        _ = a.mutex("x").lock() => panic!("granted without a reply"),
        () = wire.until_a_reply_is_caught() => {}
    }
    // Well before the held batch times out.
    unlock(Waiting::start(b.mutex("x")).granted_within(PROMPT / 2).await).await;
}

pub async fn acquire_dropped_while_its_min_hold_is_set_leaves_none(s: &Scene) {
    let (b, (a, wire)) = (s.client().await, s.wired().await);
    wire.hold_replies(|action| matches!(action, Action::Keep { .. }));
    tokio::select! {
        _ = a.mutex("x").min_hold(Duration::from_secs(3600)).lock() => panic!("granted too soon"),
        () = wire.until_a_reply_is_caught() => {}
    }
    wire.heal();
    unlock(take(b.mutex("x")).await).await;
}

pub async fn unlock_dropped_at_any_poll_still_releases(s: &Scene) {
    let [a, b] = s.clients().await;
    for polls in (0..=10).chain([100, 1000]) {
        abandon(take(a.mutex("x")).await.unlock(), polls).await;
        unlock(take(b.mutex("x")).await).await;
    }
}

pub async fn waiter_cancelled_as_it_is_granted_passes_the_lock_on(s: &Scene) {
    let [a, b, c] = s.clients().await;
    for pause in [0, 1, 2, 5, 20] {
        let holder = take(a.mutex("x")).await;
        let mut cancelled = b.mutex("x").lock();
        assert!(timeout(Duration::from_millis(100), &mut cancelled).await.is_err());
        let next = Waiting::start(c.mutex("x"));
        drop(holder);
        sleep(Duration::from_millis(pause)).await;
        drop(cancelled);
        unlock(next.granted().await).await;
    }
}

pub async fn panicking_and_aborted_tasks_free_their_locks(s: &Scene) {
    let [a, b] = s.clients().await;
    let (x, y) = (take(a.mutex("x")).await, take(a.mutex("y")).await);
    let panicking = tokio::spawn(x.run(async |_| std::panic::resume_unwind(Box::new(()))));
    let aborted = tokio::spawn(y.run(|_| pending::<()>()));
    assert!(panicking.await.map(|_: Result<()>| ()).is_err_and(|error| error.is_panic()));
    aborted.abort();
    unlock(take(Handle::all([b.mutex("x"), b.mutex("y")])).await).await;
}

pub async fn guards_drop_on_plain_threads_and_after_their_runtime(s: &Scene) {
    let scene = s.clone();
    let thread = tokio::task::spawn_blocking(move || {
        let plain = std::thread::spawn(move || {
            let runtime = crate::scene::runtime(1);
            let locks = runtime.block_on(scene.client());
            let [x, y, z] = ["x", "y", "z"].map(|name| runtime.block_on(take(locks.mutex(name))));
            drop(x);
            let unwinding = std::thread::spawn(move || {
                let _y = y;
                std::panic::resume_unwind(Box::new(()))
            });
            assert!(unwinding.join().map(|(): ()| ()).is_err());
            drop(runtime);
            assert!(z.is_held());
            drop(z);
            locks
        });
        plain.join().expect("no panic")
    });
    let orphan = thread.await.expect("no panic");
    let other = s.client().await;
    unlock(take(Handle::all(["x", "y", "z"].map(|name| other.mutex(name)))).await).await;
    assert_free(orphan.mutex("x")).await;
}
