//! Parents do not pile up, and only farlock's own are removed.

use std::time::Duration;

use futures_util::future::join_all;

use crate::site::*;

#[tokio::test(flavor = "multi_thread")]
async fn names_used_once_leave_a_bounded_number_of_parents_and_then_none() {
    let site = Site::new().await;
    let locks = site.client().await;
    let task = async |task| {
        for number in 0..60 {
            take(locks.mutex(format!("{task}-{number}"))).await.unlock().await.unwrap();
        }
    };
    join_all((0..256).map(task)).await;
    let left = site.nodes("").await.len();
    assert!(left < 5000, "{left} parents are left of {}", 256 * 60);
    site.until_there_are(0, "").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sweep_takes_what_the_dead_left_and_spares_other_programs_nodes() {
    let site = Site::new().await;
    let (dead, proxy) = site.proxied("3s").await;
    site.create("settings", "precious").await;
    site.create("empty", "").await;
    take(dead.mutex("settings")).await.unlock().await.unwrap();
    let _held = join_all((0..600).map(|number| take(dead.mutex(number.to_string())))).await;
    let _kept = take(dead.mutex("kept").min_hold(Duration::from_secs(1))).await;
    proxy.silence();

    let sweeper = site.leased("2s").await;
    take(sweeper.mutex("empty")).await.unlock().await.unwrap();
    site.until_there_are(2, "").await;
    sweeper.shutdown().await.unwrap();
    assert_eq!(site.nodes("").await.len(), 2);
    assert_eq!(site.operator.get_data(&site.path("settings")).await.unwrap().0, b"precious");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_batch_of_the_longest_names_fits_in_its_requests() {
    let site = Site::new().await;
    let url = format!("{}&label={}", site.url(&site.hosts, "60s"), "%22".repeat(256));
    let locks = connect(&url).await.unwrap();
    let names = (0..512).map(|number| format!("{number:/>512}"));
    for guard in join_all(names.map(|name| take(locks.mutex(name)))).await {
        drop(guard);
    }
    locks.shutdown().await.unwrap();
    assert_eq!(site.nodes("").await, [""; 0]);
}
