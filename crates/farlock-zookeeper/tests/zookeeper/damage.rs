//! Nodes that operators and other programs make, change and delete.

use std::time::Duration;

use farlock_core::{ErrorKind, Lock};
use futures_util::future::join_all;
use uuid::Uuid;
use zookeeper_client::{Acls, CreateMode};

use crate::site::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_foreign_node_fails_its_own_lock_alone() {
    let site = Site::new().await;
    let locks = site.client().await;
    let kept = format!("_f1_{}-1-kept-lock-0000000000", Uuid::new_v4().simple());
    site.create("stray/leases", "").await;
    site.create("garbled/_f1_nonsense-lock-0000000000", "").await;
    site.create("newer/_f2_anything", "").await;
    site.create("timeless/first", "").await;
    site.operator.delete(&site.path("timeless/first"), None).await.unwrap();
    site.create(&format!("timeless/{kept}"), "until=soon").await;
    let ephemeral = CreateMode::Ephemeral.with_acls(Acls::anyone_all());
    site.operator.create(&site.path("ephemeral"), b"", &ephemeral).await.unwrap();
    let read_only = CreateMode::Persistent.with_acls(Acls::anyone_read());
    site.operator.create(&site.path("closed"), b"", &read_only).await.unwrap();

    let cases = [
        ("stray", ErrorKind::Damaged, "leases"),
        ("garbled", ErrorKind::Damaged, "nonsense"),
        ("newer", ErrorKind::Unsupported, "format 2"),
        ("timeless", ErrorKind::Damaged, "min_hold"),
        ("ephemeral", ErrorKind::Damaged, "ephemeral"),
        ("closed", ErrorKind::Misconfigured, "denies access"),
    ];
    let failing = cases.map(async |(name, kind, cause)| {
        let before = site.nodes(name).await;
        assert_fails(soon(locks.mutex(name)).await, kind, cause);
        assert_fails(locks.rwlock(name).read().try_lock().await, kind, cause);
        assert_eq!(site.nodes(name).await, before);
    });
    let neighbours = (0..50).map(|number| take(locks.mutex(number.to_string())));
    tokio::join!(join_all(failing), join_all(neighbours));

    let listed = locks.list("").await.unwrap();
    let damaged: Vec<_> = listed.iter().filter(|q| q.damaged).map(|q| q.name.as_str()).collect();
    assert_eq!(damaged, ["garbled", "newer", "stray", "timeless"]);
    assert_eq!(locks.revoke("timeless", None).await, Ok(1));
    site.operator.delete(&site.path("stray/leases"), None).await.unwrap();
    assert!(!is_busy(locks.mutex("timeless")).await && !is_busy(locks.mutex("stray")).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stray_node_fails_the_waiter_and_spares_the_holder() {
    let site = Site::new().await;
    let (a, b) = (site.client().await, site.client().await);
    let holder = take(a.mutex("x")).await;
    let waiting = site.line_up("x", b.mutex("x")).await;
    site.create("x/stray", "").await;
    assert_fails(soon(waiting).await.unwrap(), ErrorKind::Damaged, "stray");
    holder.unlock().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_to_a_claims_node_lets_nobody_in() {
    let site = Site::new().await;
    let (a, b, c) = (site.leased("6s").await, site.client().await, site.client().await);
    let holder = take(a.mutex("x")).await;
    let second = site.line_up("x", b.mutex("x")).await;
    let third = site.line_up("x", c.mutex("x")).await;
    for node in &site.nodes("x").await[..2] {
        site.operator.set_data(node, b"\xFF&ticket=99999999999999999&pid=x", None).await.unwrap();
    }
    assert!(soon(holder.lost()).await.cause().contains("revoked"));
    assert_eq!(c.show("x").await.unwrap().holders().count(), 1);
    assert!(!second.is_finished());
    second.abort();
    site.until_there_are(2, "x").await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(!third.is_finished());
    drop(holder);
    granted(third).await.unlock().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_node_is_noticed() {
    let site = Site::new().await;
    let a = site.leased("6s").await;
    let holder = take(a.mutex("x")).await;
    site.operator.delete(&site.nodes("x").await[0], None).await.unwrap();
    assert!(soon(holder.lost()).await.cause().contains("no longer in the store"));
    assert_eq!(site.nodes("x").await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiter_whose_node_was_deleted_is_not_granted_on_it() {
    let site = Site::new().await;
    let a = site.client().await;
    for holder in [&a, &site.client().await] {
        let holder = take(holder.fair_mutex("x")).await;
        let waiting = site.line_up("x", a.fair_mutex("x")).await;
        site.operator.delete(&site.nodes("x").await[1], None).await.unwrap();
        holder.unlock().await.unwrap();
        let guard = granted(waiting).await;
        assert_eq!(a.show("x").await.unwrap().claims[0].fence, guard.fence());
        guard.unlock().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_namespace_is_made_again_and_fences_still_rise() {
    let site = Site::new().await;
    let a = site.client().await;
    let before = take(a.mutex("x")).await;
    let mut deleting = site.operator.new_multi_writer();
    let rest = ["x", ".farlock/fence", ".farlock/sweep", ".farlock", ""].map(|p| site.path(p));
    for path in site.nodes("x").await.iter().chain(&rest) {
        deleting.add_delete(path, None).unwrap();
    }
    deleting.commit().await.unwrap();
    assert!(take(a.fair_mutex("x")).await.fence() > before.fence());
    soon(before.lost()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_namespace_in_another_format_is_refused() {
    for (record, kind) in [("format 2", ErrorKind::Unsupported), ("?", ErrorKind::Damaged)] {
        let site = Site::new().await;
        site.create(".farlock", record).await;
        assert_fails(connect(&site.url(&site.hosts, "60s")).await, kind, "format");
    }
}
