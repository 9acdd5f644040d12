//! Single operations of one task, on memory and on each store.

use criterion::{Criterion, criterion_main};
use farlock::ErrorKind;
use farlock::prelude::*;
use farlock_benches::stores::{self, Network};

fn measure(criterion: &mut Criterion, store: &str, url: &str) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let locks = runtime.block_on(farlock::connect(url)).unwrap();
    let owned = locks.mutex("held").owned_by(&Owner::new());
    let held = runtime.block_on(owned.lock()).unwrap();
    let mut group = criterion.benchmark_group(store);
    for (name, lock) in [
        ("mutex", locks.mutex("mutex")),
        ("read", locks.rwlock("rwlock").read()),
        ("permit", locks.semaphore("semaphore", 3).permits(1)),
        ("re-entry", owned),
    ] {
        // Redlock has no semaphore.
        if runtime.block_on(lock.lock()).is_err_and(|error| error.kind() == ErrorKind::Unsupported)
        {
            continue;
        }
        let cycle = async || lock.lock().await.unwrap().unlock().await.unwrap();
        group.bench_function(name, |bencher| bencher.to_async(&runtime).iter(&cycle));
    }
    let busy = async || assert!(locks.mutex("held").try_lock().await.unwrap().is_none());
    group.bench_function("busy", |bencher| bencher.to_async(&runtime).iter(&busy));
    group.bench_function("is_held", |bencher| bencher.iter(|| held.is_held()));
}

fn operations() {
    let mut criterion = Criterion::default().configure_from_args();
    measure(&mut criterion, "memory", "memory:");
    for store in stores::all() {
        let arena = (store.start)(&mut Network::delaying(None));
        measure(&mut criterion, store.name, &arena.url);
    }
}

criterion_main!(operations);
