use super::*;

pub async fn run_holds_the_lock_for_the_work_only(s: &Scene) {
    let [a, b] = s.clients().await;
    let mutex: Box<dyn Lock> = Box::new(a.mutex("x"));
    let answer = mutex.run(async |held| {
        assert!(held.is_held());
        assert_eq!(b.mutex("x").try_run(async |_| 1).await, Ok(None));
        assert_eq!(
            b.mutex("x").try_run_for(Duration::from_millis(20), async |_| 1).await,
            Ok(None)
        );
        42
    });
    assert_eq!(answer.await, Ok(42));
    assert_eq!(b.mutex("x").try_run(async |_| 1).await, Ok(Some(1)));
}

pub async fn run_stops_the_work_when_the_lock_is_lost(s: &Scene) {
    let mutex = s.client().await.mutex("x").max_hold(Duration::from_millis(300));
    assert_fails(soon(mutex.run(|_| pending::<()>())).await, ErrorKind::Lost);
    assert_fails(soon(mutex.run_shielded(|_| pending::<()>())).await, ErrorKind::Lost);
}

pub async fn finished_work_gives_its_result_though_the_lock_was_lost(s: &Scene) {
    let mutex = s.client().await.mutex("x").max_hold(Duration::from_millis(300));
    let overrun = mutex.run(async |held| {
        std::thread::sleep(Duration::from_millis(350));
        held.is_held()
    });
    assert_eq!(overrun.await, Ok(false));
}

pub async fn shielded_work_finishes_before_the_next_holder(s: &Scene) {
    let [a, b] = s.clients().await;
    let (started, has_started) = oneshot::channel();
    let (committed, mut has_committed) = oneshot::channel();
    let handler = tokio::spawn(a.mutex("x").run_shielded(async move |_| {
        let _ = started.send(());
        sleep(Duration::from_millis(500)).await;
        let _ = committed.send(());
    }));
    has_started.await.expect("the work to start");
    handler.abort();
    let _next = take(b.mutex("x")).await;
    assert_eq!(has_committed.try_recv(), Ok(()));
}

pub async fn shutdown_cancels_waiters_and_waits_for_holders(s: &Scene) {
    let [b, a] = s.clients().await;
    let mutex = a.mutex("held").owned_by(&Owner::new());
    let guard = take(mutex.clone()).await;
    let _blocker = take(b.mutex("awaited")).await;
    let waiting = s.line_up("awaited", a.mutex("awaited")).await;
    let mut shutdown = Box::pin(a.shutdown());
    assert_fails(waiting.ends_within(PROMPT).await, ErrorKind::Closed);
    assert_fails(a.mutex("new").await, ErrorKind::Closed);
    assert!(timeout(Duration::from_millis(300), &mut shutdown).await.is_err());
    unlock(take(mutex).await).await;
    assert_busy(b.mutex("held")).await;
    drop(guard);
    assert_eq!(soon(shutdown).await, Ok(()));
    assert_free(b.mutex("held")).await;
    assert_eq!(b.show("awaited").await.expect("a listing").waiters().count(), 0);
    assert_fails(a.list("").await, ErrorKind::Closed);
}
