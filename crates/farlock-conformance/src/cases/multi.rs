use farlock_core::memory::Memory;

use super::*;

pub async fn multi_lock_takes_all_or_none(s: &Scene) {
    let [a, b] = s.clients().await;
    let both = Handle::all([a.mutex("y"), a.rwlock("x").read()]);
    let blocker = take(b.mutex("y")).await;
    assert_busy(both.clone()).await;
    assert_free(b.mutex("x")).await;
    unlock(blocker).await;
    let guard = take(both).await;
    assert_eq!(guard.fences().map(|(name, _)| name).collect::<Vec<_>>(), ["y", "x"]);
    assert_busy(b.mutex("y")).await;
    assert_busy(b.rwlock("x").write()).await;
    assert_free(b.rwlock("x").read()).await;
    unlock(guard).await;
    assert_free(Handle::all([b.mutex("x"), b.mutex("y")])).await;
}

pub async fn opposite_multi_locks_make_progress(s: &Scene) {
    let [a, b] = s.clients().await;
    let memory = Memory::new();
    let elsewhere =
        async || Locks::connect(memory.clone(), s.long_options()).await.expect("memory");
    let forward = Handle::all([a.mutex("x"), a.mutex("y"), elsewhere().await.mutex("x")]);
    let backward = Handle::all([elsewhere().await.mutex("x"), b.mutex("y"), b.mutex("x")]);
    let gauge = Gauge::new(1);
    let task = async |lock: &Handle| {
        for _ in 0..15 {
            let _guard = lock.lock().await.expect("a grant");
            gauge.occupy(1, yield_now()).await;
        }
    };
    join_all([task(&forward), task(&backward)]).await;
    assert_eq!(gauge.peak(), 1);
}

pub async fn multi_lock_defines_repeats_and_emptiness(s: &Scene) {
    let [a, b] = s.clients().await;
    assert_fails(Handle::all([]).await, ErrorKind::Invalid);
    let twice = take(Handle::all([a.rwlock("x").read(), a.mutex("x"), a.mutex("x")])).await;
    assert_eq!(twice.fences().count(), 1);
    assert_busy(b.rwlock("x").read()).await;
    unlock(twice).await;
    assert_fails(soon(Handle::all([a.mutex("x"), b.mutex("x")])).await, ErrorKind::Invalid);
}

pub async fn cancelled_multi_lock_frees_what_it_had(s: &Scene) {
    let [a, b] = s.clients().await;
    let _blocker = take(b.mutex("y")).await;
    let waiting = s.line_up("y", Handle::all([a.mutex("x"), a.mutex("y")])).await;
    let x_is_taken = async || b.show("x").await.expect("a listing").holders().count() == 1;
    eventually("x is taken", PROMPT, x_is_taken).await;
    drop(waiting);
    unlock(take(b.mutex("x")).await).await;
}

pub async fn multi_lock_renews_early_members_while_it_waits(s: &Scene) {
    let (a, b) = (s.short_client().await, s.client().await);
    let blocker = take(b.mutex("y")).await;
    let waiting = s.line_up("y", Handle::all([a.mutex("x"), a.mutex("y")])).await;
    sleep(2 * s.short_lease()).await;
    let early = b.show("x").await.expect("a listing").claims[0].fence;
    unlock(blocker).await;
    let guard = waiting.granted().await;
    assert_eq!(guard.fence(), early);
    unlock(guard).await;
}

pub async fn losing_one_member_loses_the_multi_lock(s: &Scene) {
    let (a, b) = (s.short_client().await, s.client().await);
    let guard = take(Handle::all([a.mutex("x"), a.mutex("y")])).await;
    assert_eq!(b.revoke("y", None).await, Ok(1));
    assert!(soon(guard.lost()).await.cause().contains("\"y\""));
    assert_fails(guard.unlock().await, ErrorKind::Lost);
    unlock(take(Handle::all([b.mutex("x"), b.mutex("y")])).await).await;
}
