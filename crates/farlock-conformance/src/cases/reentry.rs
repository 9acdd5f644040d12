use super::*;

pub async fn owner_re_enters_until_its_last_guard_goes(s: &Scene) {
    let [a, b] = s.clients().await;
    let owner = Owner::new();
    let outer = take(a.mutex("x").owned_by(&owner)).await;
    let inner = take(a.mutex("x").owned_by(&owner.clone())).await;
    assert_eq!(outer.fence(), inner.fence());
    assert_busy(a.mutex("x")).await;
    assert_busy(a.mutex("x").owned_by(&Owner::new())).await;
    unlock(outer).await;
    assert!(inner.is_held());
    assert_busy(b.mutex("x")).await;
    unlock(inner).await;
    assert_free(b.mutex("x")).await;
}

pub async fn owners_concurrent_calls_share_one_claim(s: &Scene) {
    let [a, b] = s.clients().await;
    let blocker = take(b.mutex("x")).await;
    let mutex = a.mutex("x").owned_by(&Owner::new());
    let first = s.line_up("x", mutex.clone()).await;
    assert_busy(mutex.clone()).await;
    let (second, ()) = tokio::join!(take(mutex), unlock(blocker));
    assert_eq!(first.granted().await.fence(), second.fence());
}

pub async fn owner_holds_the_strongest_of_its_modes(s: &Scene) {
    let [a, b] = s.clients().await;
    let rwlock = a.rwlock("x").owned_by(&Owner::new());
    let write = take(rwlock.write()).await;
    let read = take(rwlock.read()).await;
    assert_eq!(write.fence(), read.fence());
    assert_busy(b.rwlock("x").read()).await;
    unlock(write).await;
    assert_free(b.rwlock("x").read()).await;
    assert_busy(b.rwlock("x").write()).await;
    assert!(read.is_held());
}

pub async fn owners_upgrade_is_refused_at_once(s: &Scene) {
    let rwlock = s.client().await.rwlock("x").owned_by(&Owner::new());
    let read = take(rwlock.read()).await;
    assert_fails(soon(rwlock.write()).await, ErrorKind::Invalid);
    unlock(read).await;
    assert_free(rwlock.write()).await;
}

pub async fn reading_owner_re_enters_behind_a_waiting_writer(s: &Scene) {
    let [a, b] = s.clients().await;
    let read = a.rwlock("x").read().owned_by(&Owner::new());
    let outer = take(read.clone()).await;
    let writer = s.line_up("x", b.rwlock("x").write()).await;
    let inner = take(read).await;
    drop(outer);
    writer.assert_still_waits().await;
    drop(inner);
    unlock(writer.granted().await).await;
}

pub async fn re_entry_after_a_loss_reports_it(s: &Scene) {
    let locks = s.client().await;
    let owner = Owner::new();
    let mutex = locks.mutex("x");
    let first = take(mutex.clone().owned_by(&owner).max_hold(Duration::from_millis(200))).await;
    let second = take(mutex.clone()).await;
    assert!(!first.is_held());
    assert_fails(mutex.clone().owned_by(&owner).await, ErrorKind::Lost);
    assert_fails(first.unlock().await, ErrorKind::Lost);
    assert_busy(s.client().await.mutex("x")).await;
    unlock(second).await;
    assert_free(mutex.owned_by(&owner)).await;
}
