use super::*;

async fn claim_of(locks: &Locks, name: &str, action: Action) -> Op {
    let queue = locks.show(name).await.expect("a listing");
    let own = queue.claims.iter().find(|claim| claim.claimant.id == locks.claimant().id);
    Op { name: name.into(), serial: own.expect("a claim").serial, action }
}

pub async fn lost_claim_reply_gives_one_claim(s: &Scene) {
    let (a, wire) = s.wired().await;
    wire.lose_reply(claims);
    let guard = soon(a.mutex("x").try_lock()).await.expect("an answer").expect("its own claim");
    soon(wire.until_a_reply_is_caught()).await;
    let queue = a.show("x").await.expect("a listing");
    assert_eq!(queue.claims.iter().map(|claim| claim.fence).collect::<Vec<_>>(), [guard.fence()]);
}

pub async fn claim_delivered_after_its_release_costs_one_lease_at_most(s: &Scene) {
    let (b, (a, wire)) = (s.client().await, s.short_wired().await);
    let guard = take(a.mutex("x")).await;
    let late_copy = claim_of(&a, "x", CLAIM).await;
    unlock(guard).await;
    wire.inject(late_copy).await;
    unlock(Waiting::start(b.mutex("x")).granted_within(s.one_lease()).await).await;
}

pub async fn lost_release_reply_harms_nobody(s: &Scene) {
    let (b, (a, wire)) = (s.client().await, s.wired().await);
    let guard = take(a.mutex("x")).await;
    wire.lose_reply(releases);
    wire.hold_replies(releases);
    let unlocking = tokio::spawn(guard.unlock());
    let successor = take(b.mutex("x")).await;
    soon(wire.until_a_reply_is_caught()).await;
    wire.heal();
    assert_eq!(soon(unlocking).await.expect("no panic"), Ok(()));
    assert_busy(a.mutex("x")).await;
    unlock(successor).await;
}

pub async fn release_while_cut_off_arrives_after_healing(s: &Scene) {
    let (b, (a, wire)) = (s.client().await, s.wired().await);
    let guard = take(a.mutex("x")).await;
    let waiting = s.line_up("x", b.mutex("x")).await;
    wire.cut();
    drop(guard);
    waiting.assert_still_waits().await;
    wire.heal();
    unlock(waiting.granted().await).await;
}

pub async fn hold_survives_a_failed_renewal_and_a_short_outage(s: &Scene) {
    let (a, wire) = s.short_wired().await;
    let guard = take(a.mutex("x")).await;
    wire.lose_reply(renewals);
    soon(wire.until_a_reply_is_caught()).await;
    wire.cut();
    sleep(s.short_lease() / 4).await;
    wire.heal();
    sleep(3 * s.short_lease()).await;
    unlock(guard).await;
}

pub async fn lost_is_final_and_a_new_hold_is_renewed(s: &Scene) {
    let (a, wire) = s.short_wired().await;
    let first = take(a.mutex("x")).await;
    // The store goes on renewing, but the client never hears of it.
    wire.hold_replies(renewals);
    timeout(s.one_lease(), first.lost()).await.expect("a loss by the deadline");
    wire.heal();
    let second = Waiting::start(a.mutex("x")).granted_within(s.one_lease()).await;
    sleep(3 * s.short_lease()).await;
    assert!(!first.is_held());
    assert_fails(first.unlock().await, ErrorKind::Lost);
    unlock(second).await;
}

pub async fn hold_removed_from_the_store_is_lost_and_not_re_created(s: &Scene) {
    let (a, wire) = s.short_wired().await;
    let [noticed, unnoticed] = [take(a.mutex("x")).await, take(a.mutex("y")).await];
    wire.inject(claim_of(&a, "y", RELEASE).await).await;
    assert_fails(unnoticed.unlock().await, ErrorKind::Lost);
    wire.inject(claim_of(&a, "x", RELEASE).await).await;
    soon(noticed.lost()).await;
    assert_eq!(a.show("x").await.expect("a listing").claims, []);
}

pub async fn waiter_removed_from_the_store_queues_again(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let (b, (a, wire)) = (s.client().await, s.wired().await);
    let holder = take(b.mutex("x")).await;
    let waiting = s.line_up("x", a.mutex("x")).await;
    let removed = b.show("x").await.expect("a listing").claims[1].fence;
    wire.inject(claim_of(&a, "x", RELEASE).await).await;
    waiting.assert_still_waits().await;
    unlock(holder).await;
    assert!(waiting.granted().await.fence() > removed);
}

pub async fn grant_delayed_past_its_lease_gives_no_guard(s: &Scene) {
    let (b, (a, wire)) = (s.client().await, s.short_wired().await);
    wire.hold_replies(claims);
    let late = Waiting::start(a.mutex("x"));
    soon(wire.until_a_reply_is_caught()).await;
    wire.freeze().await;
    let holder = Waiting::start(b.mutex("x")).granted_within(s.one_lease()).await;
    wire.heal();
    late.assert_still_waits().await;
    let fence = holder.fence();
    unlock(holder).await;
    assert!(late.granted().await.fence() > fence);
}

pub async fn waiters_get_in_without_wake_ups(s: &Scene) {
    let a = s.client().await;
    let (b, _) = s.connect(s.long_options(), Wire::deaf()).await;
    let writer = take(a.rwlock("x").write()).await;
    let mut readers = Vec::new();
    for _ in 0..20 {
        readers.push(s.line_up("x", b.rwlock("x").read()).await);
    }
    unlock(writer).await;
    // Below the first renewal, which would also tell them.
    join_all(readers.into_iter().map(|reader| reader.granted_within(PROMPT / 2))).await;
}

pub async fn release_before_a_waiter_listens_is_not_missed(s: &Scene) {
    let a = s.client().await;
    let wire = Wire::default();
    wire.hold_up_listening();
    let (b, _) = s.connect(s.long_options(), wire.clone()).await;
    let holder = take(a.mutex("x")).await;
    let waiting = s.line_up("x", b.mutex("x")).await;
    unlock(holder).await;
    wire.heal();
    unlock(waiting.granted_within(PROMPT / 2).await).await;

    // These land between a claim and the watch that some stores set after it.
    for yields in 0..30 {
        let holder = take(a.mutex("x")).await;
        let waiting = Waiting::start(b.mutex("x"));
        for _ in 0..yields * yields {
            yield_now().await;
        }
        drop(holder);
        unlock(waiting.granted_within(PROMPT / 2).await).await;
    }
}

pub async fn outage_is_unavailable_and_never_busy(s: &Scene) {
    let b = s.client().await;
    let mut options = s.long_options();
    options.timeout = PROMPT / 2;
    let (a, wire) = s.connect(options, Wire::default()).await;
    let (_holder, own) = (take(b.mutex("x")).await, take(a.mutex("y")).await);
    let waiting = s.line_up("x", a.mutex("x")).await;
    wire.cut();
    let (waited, tried, timed, unlocked, listed) = tokio::join!(
        waiting.ends_within(PROMPT),
        soon(a.mutex("x").try_lock()),
        soon(a.rwlock("x").read().try_lock_for(Duration::from_millis(50))),
        soon(own.unlock()),
        soon(a.list("")),
    );
    assert_fails(waited, ErrorKind::Unavailable);
    assert_fails(tried, ErrorKind::Unavailable);
    assert_fails(timed, ErrorKind::Unavailable);
    assert_fails(unlocked, ErrorKind::Unavailable);
    assert_fails(listed, ErrorKind::Unavailable);
    wire.heal();
    unlock(take(b.mutex("y")).await).await;
}
