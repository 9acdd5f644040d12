use super::*;

const MOMENT: Duration = Duration::from_millis(300);

pub(super) async fn acquire_dropped_while_the_network_holds_its_grant_is_released(s: &Stage) {
    let ((a, gateway), b) = (s.proxied(LONG).await, s.client(LONG).await);
    gateway.set(Flow::Open, Flow::Held);
    let call = tokio::spawn(a.mutex("x").lock());
    sleep(MOMENT).await;
    assert!(!call.is_finished(), "granted without a reply");
    call.abort();
    sleep(MOMENT).await;
    gateway.each(Proxy::heal);
    take(b.mutex("x")).await.unlock().await.unwrap();
}

pub(super) async fn holder_cut_off_is_told_before_its_successor_is_granted(s: &Stage) {
    let ((a, gateway), b) = (s.proxied(SHORT).await, s.client(LONG).await);
    let first = take(a.mutex("x")).await;
    let waiting = s.line_up(&b, "x").await;
    gateway.each(Proxy::silence);
    let second = granted(ONE_LEASE, waiting).await;
    assert!(futures_util::FutureExt::now_or_never(first.lost()).is_some(), "not told first");
    assert!(second.fence() > first.fence());

    gateway.each(Proxy::heal);
    assert_eq!(first.unlock().await.unwrap_err().kind(), ErrorKind::Lost);
    eventually(PROMPT, async || a.load().operations == 0).await;
    assert!(is_busy(&a, "x").await);
    second.unlock().await.unwrap();
}

pub(super) async fn grant_held_up_past_its_lease_gives_no_guard(s: &Stage) {
    let ((a, gateway), b) = (s.proxied(SHORT).await, s.client(LONG).await);
    gateway.set(Flow::Open, Flow::Held);
    let late = tokio::spawn(a.mutex("x").lock());
    sleep(MOMENT).await;
    gateway.each(Proxy::silence);
    let holder = granted(ONE_LEASE, tokio::spawn(b.mutex("x").lock())).await;
    gateway.each(Proxy::heal);
    sleep(3 * MOMENT).await;
    assert!(!late.is_finished(), "a stale grant was used");
    let fence = holder.fence();
    holder.unlock().await.unwrap();
    assert!(granted(PROMPT, late).await.fence() > fence);
}

pub(super) async fn lost_replies_give_one_hold_and_harm_no_successor(s: &Stage) {
    let ((a, gateway), b) = (s.proxied(LONG).await, s.client(LONG).await);
    // Held and then reset, the replies are lost after the store has acted.
    let lose_replies = || {
        gateway.each(Proxy::reset);
        gateway.each(Proxy::heal);
    };
    gateway.set(Flow::Open, Flow::Held);
    let call = tokio::spawn(a.mutex("x").lock());
    sleep(MOMENT).await;
    lose_replies();
    let guard = granted(PROMPT, call).await;
    let claims = b.show("x").await.unwrap().claims;
    assert_eq!(claims.iter().map(|claim| claim.fence).collect::<Vec<_>>(), [guard.fence()]);

    gateway.set(Flow::Open, Flow::Held);
    let unlocking = tokio::spawn(guard.unlock());
    let successor = take(b.mutex("x")).await;
    lose_replies();
    assert_eq!(within(PROMPT, unlocking).await.unwrap(), Ok(()));
    assert!(is_busy(&a, "x").await);
    successor.unlock().await.unwrap();
}

pub(super) async fn claim_that_arrives_after_its_release_costs_one_lease_at_most(s: &Stage) {
    let ((a, gateway), b) = (s.proxied(SHORT).await, s.client(LONG).await);
    gateway.each(Proxy::silence_open_connections);
    // The first attempt stays in the proxy, and a later one gets by it.
    let guard = within(2 * PROMPT, a.mutex("x")).await.unwrap();
    let fence = guard.fence();
    guard.unlock().await.unwrap();
    gateway.each(Proxy::revive_silent_connections);
    sleep(MOMENT).await;
    assert!(granted(ONE_LEASE, tokio::spawn(b.mutex("x").lock())).await.fence() > fence);
}

pub(super) async fn release_while_disconnected_arrives_after_healing(s: &Stage) {
    let ((a, gateway), b) = (s.proxied(LONG).await, s.client(LONG).await);
    let guard = take(a.mutex("x")).await;
    let waiting = s.line_up(&b, "x").await;
    gateway.set(Flow::Lost, Flow::Lost);
    gateway.each(Proxy::reset);
    drop(guard);
    sleep(MOMENT).await;
    assert!(!waiting.is_finished(), "released without a connection");
    gateway.each(Proxy::heal);
    granted(PROMPT, waiting).await.unlock().await.unwrap();
}

pub(super) async fn silent_connections_are_replaced_in_time(s: &Stage) {
    let lease = 2 * SHORT;
    let ((a, gateway), b) = (s.proxied(lease).await, s.client(LONG).await);
    let guard = take(a.mutex("x")).await;
    gateway.each(Proxy::silence_open_connections);
    let (other, ()) = tokio::join!(within(2 * PROMPT, a.mutex("y")), sleep(lease + MOMENT));
    assert!(guard.is_held() && is_busy(&b, "x").await);
    other.unwrap().unlock().await.unwrap();
    guard.unlock().await.unwrap();
}

pub(super) async fn release_during_a_waiters_reconnect_is_not_missed(s: &Stage) {
    let (a, (b, gateway)) = (s.client(LONG).await, s.proxied(LONG).await);
    let guard = take(a.mutex("x")).await;
    let waiting = s.line_up(&b, "x").await;
    gateway.each(Proxy::silence);
    gateway.each(Proxy::reset);
    guard.unlock().await.unwrap();
    gateway.each(Proxy::heal);
    granted(PROMPT / 2, waiting).await.unlock().await.unwrap();
}
