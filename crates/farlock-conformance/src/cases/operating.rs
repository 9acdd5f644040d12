use super::*;

pub async fn listing_shows_holders_and_waiters(s: &Scene) {
    let mut options = s.long_options();
    options.label = Some("nightly 'report' \u{1F512}\n".to_owned());
    let (a, _) = s.connect(options.clone(), Wire::default()).await;
    let b = s.client().await;
    let holder = take(a.rwlock("job:1").write()).await;
    let _others = [take(b.mutex("job:2")).await, take(b.mutex("jo")).await];
    let _waiting = s.line_up("job:1", b.rwlock("job:1").read()).await;
    sleep(Duration::from_millis(100)).await;

    let listed = b.list("job:").await.expect("a listing");
    assert_eq!(listed.iter().map(|queue| &queue.name).collect::<Vec<_>>(), ["job:1", "job:2"]);
    let first = &listed[0].claims[0];
    assert_eq!(&first.claimant, a.claimant());
    assert_eq!((first.claimant.pid, &first.claimant.label), (std::process::id(), &options.label));
    assert_eq!((first.mode, first.fence), (Mode::Write, holder.fence()));
    assert!(first.granted && !first.revoked);
    assert!((Duration::from_millis(50)..4 * PROMPT).contains(&first.age), "{first:?}");
    assert!(first.lease_left.is_none_or(|left| !left.is_zero() && left <= a.lease()));
    assert_eq!(b.show("job").await.expect("a listing").claims, []);
    if s.has_queues().await {
        let waiters: Vec<_> = listed[0].waiters().map(|w| (&w.claimant, w.mode)).collect();
        assert_eq!(waiters, [(b.claimant(), Mode::Read)]);
    }
}

pub async fn revoked_holder_is_told_and_keeps_its_place_until_it_drops(s: &Scene) {
    let mut options = s.long_options();
    options.lease = 2 * PROMPT;
    let ((a, _), b) = (s.connect(options, Wire::default()).await, s.client().await);
    assert_eq!(b.revoke("x", None).await, Ok(0));
    let guard = take(a.mutex("x")).await;
    let waiting = s.line_up("x", b.mutex("x")).await;
    assert_eq!(b.revoke("x", None).await, Ok(1));
    assert!(soon(guard.lost()).await.cause().contains("revoked"));
    assert!(b.show("x").await.expect("a listing").claims[0].revoked);
    waiting.assert_still_waits().await;
    assert_fails(guard.unlock().await, ErrorKind::Lost);
    unlock(waiting.granted().await).await;
}

pub async fn revoked_hold_ends_with_its_lease(s: &Scene) {
    let (a, b) = (s.short_client().await, s.client().await);
    let stuck = take(a.mutex("x")).await;
    assert_eq!(b.revoke("x", Some(stuck.fence())).await, Ok(1));
    let successor = Waiting::start(b.mutex("x")).granted_within(s.one_lease()).await;
    assert!(!stuck.is_held(), "two holders at once");
    assert_eq!(a.revoke("x", Some(stuck.fence())).await, Ok(0));
    assert!(!b.show("x").await.expect("a listing").claims[0].revoked);
    unlock(successor).await;
}

pub async fn revoke_ends_a_min_hold(s: &Scene) {
    let [a, b] = s.clients().await;
    unlock(take(a.mutex("x").min_hold(Duration::from_secs(3600))).await).await;
    assert_busy(b.mutex("x")).await;
    assert_eq!(b.revoke("x", None).await, Ok(1));
    assert_free(b.mutex("x")).await;
}
