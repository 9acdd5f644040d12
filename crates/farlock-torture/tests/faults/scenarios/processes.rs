use std::process::Command;

use farlock_torture::Counter;

use super::*;

pub(super) async fn frozen_holder_knows_on_waking_and_its_write_is_refused(s: &Stage) {
    let (b, mut counter) = (s.client(LONG).await, Counter::default());
    let mut a = Holder::start(&s.url(&s.servers.url(), SHORT), 0, &[]);
    let stale = counter.read(a.fence.into());
    a.process.freeze();
    let (guard, ()) =
        tokio::join!(granted(ONE_LEASE, tokio::spawn(b.mutex("x").lock())), sleep(2 * SHORT));
    let fresh = counter.read(guard.fence().into());
    assert!(counter.write(guard.fence().into(), fresh + 1));

    a.ask();
    a.process.thaw();
    assert!(!a.says_it_holds());
    assert!(!counter.write(a.fence.into(), stale + 1));
    guard.unlock().await.unwrap();
}

pub(super) async fn killed_process_with_fifty_places_costs_one_lease(s: &Stage) {
    let b = s.client(LONG).await;
    let a = Holder::start(&s.url(&s.servers.url(), SHORT), 50, &[]);
    eventually(PROMPT, async || claims(&b, "x").await == 51).await;
    let waiting = s.line_up(&b, "x").await;
    drop(a);
    granted(ONE_LEASE, waiting).await.unlock().await.unwrap();
}

pub(super) async fn client_clocks_an_hour_apart_make_no_difference(s: &Stage) {
    // The wrapper would stand between the test and the process, so it only names its library.
    let mut faketime = Command::new(farlock_testkit::program("faketime", None));
    let library = faketime.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output().unwrap();
    let library = String::from_utf8(library.stdout).unwrap();
    let b = s.client(LONG).await;
    let mut last = take(b.mutex("x")).await.fence();
    for skew in [3600, -3600] {
        let environment = [
            ("LD_PRELOAD", library.trim()),
            ("FAKETIME", &format!("{skew:+}")),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ];
        let mut a = Holder::start(&s.url(&s.servers.url(), SHORT), 0, &environment);
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        assert!((a.time_of_day - now - skew).abs() < 60, "the clock was not moved");
        assert!(a.fence > last);

        assert!(is_busy(&b, "x").await);
        a.ask();
        assert!(a.says_it_holds());
        let fence = a.fence;
        drop(a);
        last = granted(ONE_LEASE, tokio::spawn(b.mutex("x").lock())).await.fence();
        assert!(last > fence);
    }
}
