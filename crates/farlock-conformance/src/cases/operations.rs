use super::*;

pub async fn repeated_operations_change_nothing(s: &Scene) {
    let mut raw = s.raw().await;
    let ticket = raw.hold("x", 1).await;
    assert_eq!(raw.hold("x", 1).await, ticket);
    for action in [Action::Renew { ticket }, Action::Check { ticket }, Action::Downgrade { ticket }]
    {
        let twice = raw.batch(&[("x", 1, action), ("x", 1, action)]).await;
        assert_eq!(twice, [Outcome::Granted { ticket }, Outcome::Granted { ticket }]);
    }
    assert_eq!(raw.send("x", 1, RELEASE).await, Outcome::Released);
    assert_eq!(raw.send("x", 1, RELEASE).await, Outcome::Gone);
    assert_eq!(raw.send("x", 1, Action::Renew { ticket }).await, Outcome::Gone);
}

pub async fn operations_touch_only_their_own_claim(s: &Scene) {
    let (mut holder, mut stranger) = (s.raw().await, s.raw().await);
    let ticket = holder.hold("x", 1).await;
    let on_ticket = |ticket| {
        let keep = Action::Keep { ticket, duration: Duration::from_secs(3600) };
        [Action::Renew { ticket }, Action::Check { ticket }, Action::Downgrade { ticket }, keep]
    };
    for action in on_ticket(ticket).into_iter().chain([RELEASE]) {
        assert_eq!(stranger.send("x", 1, action).await, Outcome::Gone, "{action:?}");
        assert_eq!(holder.send("x", 2, action).await, Outcome::Gone, "{action:?}");
    }
    for action in on_ticket(ticket + 1) {
        assert_eq!(holder.send("x", 1, action).await, Outcome::Gone, "{action:?}");
    }
    let read = Action::Claim { mode: Mode::Read, wait: false };
    assert_eq!(stranger.send("x", 3, read).await, Outcome::Busy);
    assert_eq!(holder.send("x", 1, RELEASE).await, Outcome::Released);
}

pub async fn batch_keeps_its_order_and_one_failure_spares_the_rest(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let mut raw = s.raw().await;
    let first = raw.hold("x", 1).await;
    let permit = Action::Claim { mode: Mode::Permits { count: 1, limit: 2 }, wait: true };
    let try_once = Action::Claim { mode: Mode::Exclusive, wait: false };
    let batch = [
        ("x", 1, RELEASE),
        ("x", 2, try_once),
        ("x", 3, permit),
        ("y", 4, permit),
        ("x", 5, try_once),
        ("x", 6, CLAIM),
    ];
    match &raw.batch(&batch).await[..] {
        [
            Outcome::Released,
            Outcome::Granted { ticket: second },
            Outcome::Failed(mixed),
            Outcome::Granted { .. },
            Outcome::Busy,
            Outcome::Queued { ticket: third, .. },
        ] if first < *second && second < third && mixed.kind() == ErrorKind::Invalid => {}
        other => panic!("{other:?}"),
    }
    let released = raw.batch(&[("x", 2, RELEASE), ("y", 4, RELEASE), ("x", 6, RELEASE)]).await;
    assert_eq!(released, [Outcome::Released, Outcome::Released, Outcome::Released]);
}
