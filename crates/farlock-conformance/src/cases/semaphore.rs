use super::*;

pub async fn permits_are_weighted_and_granted_in_order(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let [a, b, c] = s.clients().await.map(|locks| locks.semaphore("x", 3));
    let one = take(a.clone()).await;
    let other = take(b.clone()).await;
    assert_busy(c.permits(2)).await;
    assert_free(c.clone()).await;
    let two = s.line_up("x", c.permits(2)).await;
    assert_busy(a.clone()).await;
    let last = s.line_up("x", a).await;
    unlock(other).await;
    let _two = two.granted().await;
    last.assert_still_waits().await;
    unlock(one).await;
    unlock(last.granted().await).await;
}

pub async fn smallest_limit_counts(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let [old, new] = s.clients().await;
    let small = take(old.semaphore("x", 2)).await;
    let _first = take(new.semaphore("x", 5)).await;
    let second = s.line_up("x", new.semaphore("x", 5).permits(3)).await;
    second.assert_still_waits().await;
    unlock(small).await;
    let _second = second.granted().await;
    assert_busy(old.semaphore("x", 2)).await;
    assert_free(new.semaphore("x", 5)).await;
}

pub async fn permits_and_other_modes_do_not_mix(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let [a, b] = s.clients().await;
    let permit = take(a.semaphore("x", 2)).await;
    assert_fails(soon(b.mutex("x")).await, ErrorKind::Invalid);
    assert_fails(b.rwlock("x").read().try_lock().await, ErrorKind::Invalid);
    unlock(permit).await;
    let _mutex = take(b.mutex("x")).await;
    assert_fails(soon(a.semaphore("x", 2).lock()).await, ErrorKind::Invalid);
}

pub async fn contended_semaphore_stays_within_its_limit(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let gauge = Gauge::new(5);
    let clients = s.clients::<3>().await;
    let task = async |(number, locks): (u32, &Locks)| {
        for round in 0..10 {
            let count = 1 + (number + round) % 5;
            let _guard = locks.semaphore("x", 5).permits(count).await.expect("a grant");
            gauge.occupy(count, sleep(Duration::from_millis(1))).await;
        }
    };
    join_all((0..9).zip(clients.iter().cycle()).map(task)).await;
    assert_eq!(gauge.peak(), 5);
}
