use std::io::{Read, Seek};
use std::sync::Arc;
use std::time::Duration;

use farlock::prelude::*;
use farlock::{Memory, Options};

#[tokio::test]
async fn long_wait_is_logged_once_with_its_holder() {
    // The log comes from the keeper's thread, so only a global subscriber sees it.
    let scratch = farlock_testkit::Scratch::new();
    let path = scratch.path().join("log");
    let file = Arc::new(std::fs::File::create(&path).unwrap());
    tracing_subscriber::fmt().with_writer(file).init();
    let mut log = std::fs::File::open(path).unwrap();
    let mut lines_about = |name: &str| {
        let mut text = String::new();
        log.rewind().and_then(|()| log.read_to_string(&mut text)).unwrap();
        let about = |line: &&str| line.contains("long wait") && line.contains(name);
        text.lines().filter(about).map(str::to_owned).collect::<Vec<_>>()
    };

    let mut options = Options::default();
    (options.lease, options.label) = (Duration::from_secs(1), Some("nightly".to_owned()));
    let locks = Locks::connect(Memory::new(), options).await.unwrap();
    let (_guard, line) = (locks.mutex("forgotten-owner").await.unwrap(), line!());
    drop(locks.mutex("kept").min_hold(Duration::from_secs(60)).await.unwrap());
    let wait = |name| locks.mutex(name).try_lock_for(Duration::from_secs(4));
    let _ = tokio::join!(wait("forgotten-owner"), wait("forgotten-owner"), wait("kept"));

    let [own] = &lines_about("forgotten-owner")[..] else { panic!("not one line") };
    assert!(own.contains(&format!("logs.rs:{line}:")) && own.contains("Owner"), "{own}");
    let [other] = &lines_about("kept")[..] else { panic!("not one line") };
    assert!(
        other.contains("nightly") && other.contains(&std::process::id().to_string()),
        "{other}"
    );
}
