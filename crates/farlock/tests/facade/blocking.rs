use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use farlock::blocking::Wait;
use farlock::prelude::*;

#[test]
fn plain_threads_exclude_each_other() {
    let counter = AtomicUsize::new(0);
    let count = || {
        let locks = farlock::connect("memory:?namespace=blocking").wait().unwrap();
        for _ in 0..50 {
            let guard = locks.mutex("x").wait().unwrap();
            let seen = counter.load(SeqCst);
            assert!(
                locks.mutex("x").try_lock_for(Duration::from_millis(1)).wait().unwrap().is_none()
            );
            counter.store(seen + 1, SeqCst);
            guard.unlock().wait().unwrap();
        }
        locks.shutdown().wait().unwrap();
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(count))));
    assert_eq!(counter.into_inner(), 200);
}
