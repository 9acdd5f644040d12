//! Locks shared with a Java service that uses Curator.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use farlock_core::{Handle, Locks, Mode};
use farlock_testkit::Scratch;
use farlock_testkit::zookeeper::{CuratorProgram, RunningProgram, light_java};
use futures_util::future::join_all;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::site::*;

fn java(site: &Site) -> RunningProgram {
    static PROGRAM: LazyLock<CuratorProgram> =
        LazyLock::new(|| CuratorProgram::compile("CuratorPeer", include_str!("CuratorPeer.java")));
    PROGRAM.start(light_java(), &site.hosts)
}

fn handle(locks: &Locks, kind: &str, name: &str) -> Handle {
    match kind {
        "read" => locks.rwlock(name).read(),
        "write" => locks.rwlock(name).write(),
        _ => locks.mutex(name),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_side_waits_for_the_other() {
    let site = Site::new().await;
    let (locks, mut java) = (site.client().await, java(&site));
    let (name, path) = ("stock:é", site.path("stock:é"));
    for (first, second) in
        [("mutex", "mutex"), ("write", "write"), ("write", "read"), ("read", "write")]
    {
        let guard = take(handle(&locks, first, name)).await;
        assert_eq!(java.ask(&format!("try {second} {path}")), "busy");
        java.tell(&format!("lock {second} {path}"));
        site.until_there_are(2, name).await;
        guard.unlock().await.unwrap();
        assert_eq!(java.hear(), "done");

        assert!(is_busy(handle(&locks, first, name)).await);
        let waiting = site.line_up(name, handle(&locks, first, name)).await;
        sleep(Duration::from_millis(100)).await;
        assert!(!waiting.is_finished());
        java.ask(&format!("unlock {second} {path}"));
        granted(waiting).await.unlock().await.unwrap();
    }

    // A downgrade lets Java's reader in, and keeps its writer out.
    let mut guard = take(locks.rwlock(name).write()).await;
    java.tell(&format!("lock read {path}"));
    site.until_there_are(2, name).await;
    guard.downgrade().await.unwrap();
    assert_eq!(java.hear(), "done");
    assert!(!is_busy(locks.rwlock(name).read()).await);
    java.ask(&format!("unlock read {path}"));
    assert_eq!(java.ask(&format!("try write {path}")), "busy");
    guard.unlock().await.unwrap();
    assert_eq!(java.ask(&format!("try write {path}")), "free");
}

#[tokio::test(flavor = "multi_thread")]
async fn listing_revoking_and_min_hold_reach_across() {
    let site = Site::new().await;
    let (locks, mut java, path) = (site.leased("6s").await, java(&site), site.path("x"));
    java.ask(&format!("lock mutex {path}"));
    let holder = locks.show("x").await.unwrap().claims.remove(0);
    assert_eq!((holder.mode, holder.granted), (Mode::Exclusive, true));
    assert_eq!(holder.claimant.label.as_deref(), Some("Curator"));
    assert_eq!(locks.revoke("x", None).await, Ok(1));
    assert_eq!(java.hear(), "revoked");
    java.ask(&format!("unlock mutex {path}"));

    let guard = take(locks.mutex("x")).await;
    assert!(guard.fence() > holder.fence);
    java.ask(&format!("revoke mutex {path}"));
    assert!(soon(guard.lost()).await.cause().contains("revoked"));
    drop(guard);

    take(locks.mutex("x").min_hold(Duration::from_secs(3))).await.unlock().await.unwrap();
    assert_eq!(java.ask(&format!("try mutex {path}")), "busy");
    eventually("the sweep ends the min_hold", async || site.nodes("x").await.is_empty()).await;
    assert_eq!(java.ask(&format!("try mutex {path}")), "free");
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_overlaps_under_contention() {
    let site = Site::new().await;
    let (locks, mut javas) = (site.client().await, vec![java(&site), java(&site)]);
    for kinds in [["mutex", "mutex"], ["write", "read"]] {
        let folder = Scratch::new();
        let log_path = folder.path().join("log");
        let log = File::options().create(true).append(true).open(&log_path).unwrap();
        for (java, kind) in javas.iter_mut().zip(kinds) {
            java.tell(&format!("contend {kind} {} {}", site.path(kinds[0]), log_path.display()));
        }
        let contend = async |kind| {
            let (enter, leave) = if kind == "read" { ("(r", ")") } else { ("[r", "]") };
            loop {
                let _guard = take(handle(&locks, kind, kinds[0])).await;
                (&log).write_all(enter.as_bytes()).unwrap();
                sleep(Duration::from_millis(1)).await;
                (&log).write_all(leave.as_bytes()).unwrap();
            }
        };
        let finished = spawn_blocking(move || {
            javas.iter_mut().for_each(|java| assert_eq!(java.hear(), "done"));
            javas
        });
        javas = tokio::select! {
            _ = join_all(kinds.into_iter().chain(kinds).map(contend)) => unreachable!(),
            javas = finished => javas.unwrap(),
        };
        check_log(&std::fs::read_to_string(log_path).unwrap());
    }
}

/// Writers stand in square brackets and readers in round ones, each with its language's letter.
fn check_log(log: &str) {
    let (mut readers, mut writers) = (0, 0);
    for mark in log.chars() {
        match mark {
            '(' => readers += 1,
            ')' => readers -= 1,
            '[' => writers += 1,
            ']' => writers -= 1,
            _ => {}
        }
        assert!(writers == 0 || (writers, readers) == (1, 0), "two holders at once: {log}");
    }
    let mut turns: Vec<_> = log.chars().filter(char::is_ascii_alphabetic).collect();
    assert_eq!(turns.iter().filter(|turn| **turn == 'j').count(), 200);
    turns.dedup();
    assert!(turns.len() > 50, "the two sides did not contend: {log}");
}
