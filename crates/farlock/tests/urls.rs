//! URLs and options, whichever features are on.

use std::time::Duration;

use farlock::prelude::*;
use farlock::{ErrorKind, Memory, Options};

#[tokio::test]
async fn bad_urls_name_their_cause() {
    for (url, cause) in [
        ("", "must start with a scheme"),
        ("127.0.0.1:6379", "must start with a scheme"),
        ("localhost:6379", "unknown URL scheme"),
        ("postgres://user:hunter2@db", "unknown URL scheme \"postgres\""),
        ("memory://shop", "takes no address"),
        ("memory:?leese=1s", "unknown URL option \"leese\"; memory: URLs take namespace, lease"),
        ("memory:?lease=1s&lease=2s", "twice"),
        ("memory:?lease=10", "time unit needed"),
        ("memory:?lease=-1s", "lease=\"-1s\""),
        ("memory:?lease=0", "from 100ms to 1day"),
        ("memory:?lease=1ns", "from 100ms to 1day"),
        ("memory:?lease=9999years", "from 100ms to 1day"),
        ("memory:?restart_grace=9999years", "restart_grace"),
        ("memory:?timeout=0", "timeout"),
        ("memory:?namespace=", "namespace"),
        ("memory:?namespace=a/b", "namespace"),
        (&format!("memory:?label={}", "x".repeat(257)), "257 bytes"),
    ] {
        let error = farlock::connect(url).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Misconfigured, "{url}");
        assert!(error.cause().contains(cause), "{url}: {error}");
        assert!(!error.cause().contains("hunter2"));
    }
}

#[tokio::test]
async fn options_work_as_people_type_them() {
    let url = " MEMORY://?namespace=typed&lease=1m%2030s&timeout=1.5s&restart_grace=0&label=a+b\n";
    let locks = farlock::connect(url).await.unwrap();
    let options = locks.options();
    assert_eq!((options.lease.as_secs(), options.timeout.as_millis()), (90, 1500));
    assert_eq!((options.restart_grace, options.label.as_deref()), (Duration::ZERO, Some("a b")));
}

#[tokio::test]
async fn extreme_durations_are_refused_or_work() {
    let mut options = Options::default();
    options.lease = Duration::MAX;
    assert!(Locks::connect(Memory::new(), options).await.is_err());
    let mut options = Options::default();
    options.timeout = Duration::MAX;
    let mutex = Locks::connect(Memory::new(), options).await.unwrap().mutex("x");
    let guard = mutex.max_hold(Duration::MAX).try_lock_for(Duration::MAX).await.unwrap().unwrap();
    assert!(guard.deadline() > std::time::Instant::now());
}

#[tokio::test]
async fn memory_urls_share_one_store() {
    let url = "memory:?namespace=shared";
    let (a, b) = (farlock::connect(url).await.unwrap(), farlock::connect(url).await.unwrap());
    let _guard = a.mutex("x").await.unwrap();
    assert!(b.mutex("x").try_lock().await.unwrap().is_none());
}

#[test]
fn a_scheme_works_or_names_its_feature() {
    for (url, feature, is_on) in [
        ("redis://127.0.0.1?bogus=1", "redis", cfg!(feature = "redis")),
        ("mysql://127.0.0.1/db?bogus=1", "mysql", cfg!(feature = "mysql")),
        ("sqlite:locks.db?bogus=1", "sqlite", cfg!(feature = "sqlite")),
        ("zookeeper://127.0.0.1?bogus=1", "zookeeper", cfg!(feature = "zookeeper")),
    ] {
        let error = farlock::connect_lazy(url).unwrap_err();
        let cause = if is_on { "\"bogus\"".to_owned() } else { format!("--features {feature}") };
        assert!(error.cause().contains(&cause), "{url}: {error}");
    }
}
