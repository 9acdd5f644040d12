use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::future::{join_all, try_join_all};

use super::*;

/// Nothing here depends on time, and the machine may be slow.
const AT_LAST: Duration = Duration::from_secs(60);

pub(super) async fn thousands_of_waits_share_a_few_connections_across_a_reset(s: &Stage) {
    let patient = |base: &str| s.url(base, 2 * LONG).replace("timeout=15s", "timeout=60s");
    let gateway = s.gateway();
    let (a, b) =
        (s.connect(&patient(&s.servers.url())).await, s.connect(&patient(gateway.url())).await);
    let names: Vec<_> = (0..5000).map(|number| format!("name-{number}")).collect();
    let guards = try_join_all(names.iter().map(|name| a.mutex(name).lock())).await.unwrap();
    let mut waits: Vec<_> = names.iter().map(|name| tokio::spawn(b.mutex(name).lock())).collect();
    eventually(AT_LAST, async || b.load().callers == names.len()).await;
    // It leaves after the others, so its answer means that they are in line.
    assert!(is_busy(&b, &names[0]).await);
    let most = 8 * gateway.proxies().len();
    assert!(gateway.connections() <= most, "{} connections", gateway.connections());

    waits.drain(..names.len() / 2).for_each(|wait| wait.abort());
    gateway.each(Proxy::reset);
    drop(guards);
    for result in within(AT_LAST, try_join_all(waits)).await.unwrap() {
        assert!(result.unwrap().is_held());
    }
    assert!(gateway.connections() <= most, "{} connections", gateway.connections());
}

pub(super) async fn many_clients_race_on_new_names_during_the_sweep(s: &Stage) {
    // A client sweeps once a lease.
    let _sweeper = s.client(Duration::from_millis(100)).await;
    let mut clients = Vec::new();
    for _ in 0..64 {
        let url = s.url(&s.servers.url(), LONG).replace("timeout=15s", "timeout=60s");
        clients.push(s.connect(&url).await);
    }
    let in_use: Vec<_> = (0..16).map(|_| AtomicBool::new(false)).collect();
    let race = async |(offset, locks): (usize, &farlock::Locks)| {
        for number in (0..3).map(|step| (step + offset) % in_use.len()) {
            let guard = locks.mutex(format!("name-{number}")).await.unwrap();
            assert!(!in_use[number].swap(true, SeqCst), "two holders at once");
            tokio::task::yield_now().await;
            in_use[number].store(false, SeqCst);
            guard.unlock().await.unwrap();
        }
    };
    join_all(clients.iter().enumerate().map(race)).await;
}
