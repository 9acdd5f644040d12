use super::*;

pub async fn readers_share_and_writers_exclude(s: &Scene) {
    let [a, b, c] = s.clients().await.map(|locks| locks.rwlock("x"));
    let readers = [take(a.read()).await, take(b.read()).await, take(a.read()).await];
    assert_busy(c.write()).await;
    let writer = s.line_up("x", c.write()).await;
    let newest = readers.iter().map(Guard::fence).max();
    for reader in readers {
        writer.assert_still_waits().await;
        unlock(reader).await;
    }
    let writer = writer.granted().await;
    assert!(Some(writer.fence()) > newest);
    assert_busy(a.read()).await;
    assert_busy(b.write()).await;
}

pub async fn mutex_and_rwlock_of_one_name_exclude(s: &Scene) {
    let [a, b] = s.clients().await;
    let mutex = take(a.mutex("x")).await;
    assert_busy(b.rwlock("x").write()).await;
    let reader = s.line_up("x", b.rwlock("x").read()).await;
    reader.assert_still_waits().await;
    unlock(mutex).await;
    let _reader = reader.granted().await;
    assert_busy(a.mutex("x")).await;
}

pub async fn neither_readers_nor_writers_barge(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let [a, b, c] = s.clients().await.map(|locks| locks.rwlock("x"));
    let reader = take(a.read()).await;
    let writer = s.line_up("x", b.write()).await;
    assert_busy(c.read()).await;
    let mut readers = Vec::new();
    for rwlock in [&c, &a, &c, &c] {
        readers.push(s.line_up("x", rwlock.read()).await);
    }
    let last_writer = s.line_up("x", b.write()).await;
    unlock(reader).await;
    let writer = writer.granted().await;
    readers[0].assert_still_waits().await;
    unlock(writer).await;
    let readers = join_all(readers.into_iter().map(Waiting::granted)).await;
    last_writer.assert_still_waits().await;
    drop(readers);
    unlock(last_writer.granted().await).await;
}

pub async fn endless_readers_let_a_writer_in(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let [a, b, c] = s.clients().await.map(|locks| locks.rwlock("x"));
    let mut current = take(a.read()).await;
    // Each reader stays until the next is in, or has plainly been made to wait.
    let readers = async {
        for rwlock in [&b, &a].into_iter().cycle() {
            let mut next = rwlock.read().lock();
            current = match timeout(Duration::from_millis(300), &mut next).await {
                Ok(overlapping) => overlapping,
                Err(_) => {
                    drop(current);
                    next.await
                }
            }
            .expect("a grant");
        }
    };
    let writer = async {
        for _ in 0..3 {
            sleep(Duration::from_millis(50)).await;
            unlock(take(c.write()).await).await;
        }
    };
    tokio::select! {
        () = readers => unreachable!("the readers never stop"),
        () = writer => {}
    }
}

pub async fn cancelled_writer_lets_readers_behind_it_in(s: &Scene) {
    if !s.has_queues().await {
        return;
    }
    let [a, b, c] = s.clients().await.map(|locks| locks.rwlock("x"));
    let _reader = take(a.read()).await;
    let writer = s.line_up("x", b.write()).await;
    let reader = s.line_up("x", c.read()).await;
    drop(writer);
    unlock(reader.granted().await).await;
}

pub async fn downgrade_admits_readers_and_keeps_the_fence(s: &Scene) {
    let [a, b] = s.clients().await;
    let mut guard = take(a.rwlock("x").write()).await;
    let fence = guard.fence();
    let reader = s.line_up("x", b.rwlock("x").read()).await;
    reader.assert_still_waits().await;
    guard.downgrade().await.expect("a downgrade");
    let _reader = reader.granted().await;
    assert!(guard.is_held());
    let listed = b.show("x").await.expect("a listing");
    assert!(listed.holders().any(|claim| (claim.fence, claim.mode) == (fence, Mode::Read)));
    unlock(guard).await;
    assert_fails(take(a.mutex("y")).await.downgrade().await, ErrorKind::Invalid);
}

pub async fn downgraded_hold_keeps_a_writer_out_for_three_leases(s: &Scene) {
    let (a, b) = (s.short_client().await, s.short_client().await);
    let mut guard = take(a.rwlock("x").write()).await;
    let writer = s.line_up("x", b.rwlock("x").write()).await;
    guard.downgrade().await.expect("a downgrade");
    sleep(3 * s.short_lease()).await;
    writer.assert_waits_behind(&guard).await;
    unlock(guard).await;
    unlock(writer.granted().await).await;
}

pub async fn contended_rwlock_never_mixes_a_writer_with_anyone(s: &Scene) {
    const ALL: u32 = 100;
    let gauge = Gauge::new(ALL);
    let clients = s.clients::<3>().await;
    let task = async |(number, locks): (usize, &Locks)| {
        for round in 0..12 {
            if (number + round) % 4 == 0 {
                let mut guard = locks.rwlock("x").write().await.expect("a grant");
                gauge.occupy(ALL, yield_now()).await;
                guard.downgrade().await.expect("a downgrade");
                gauge.occupy(1, yield_now()).await;
            } else {
                let _guard = locks.rwlock("x").read().await.expect("a grant");
                gauge.occupy(1, sleep(Duration::from_millis(1))).await;
            }
        }
    };
    join_all(clients.iter().cycle().take(9).enumerate().map(task)).await;
    assert_eq!(gauge.peak(), ALL);
}
