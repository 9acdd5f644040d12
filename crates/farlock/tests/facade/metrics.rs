use std::collections::BTreeSet;

use farlock::Memory;
use farlock::prelude::*;
use metrics_util::debugging::DebuggingRecorder;

#[tokio::test(start_paused = true)]
async fn metrics_count_outcomes_and_name_no_lock() {
    let recorder = DebuggingRecorder::new();
    let _scope = metrics::set_default_local_recorder(&recorder);
    let store = Memory::new();
    let mutex = store.test_client().unwrap().mutex("secret-name");
    let _guard = mutex.lock().await.unwrap();
    assert!(mutex.try_lock().await.unwrap().is_none());
    store.lose("secret-name");

    let recorded = recorder.snapshotter().snapshot().into_vec();
    let keys: BTreeSet<_> = recorded.iter().map(|(key, ..)| key.key().to_string()).collect();
    let expected = [
        "Key(farlock_acquire_seconds, [outcome = busy])",
        "Key(farlock_acquire_seconds, [outcome = granted])",
        "Key(farlock_batch_seconds, [outcome = answered])",
        "Key(farlock_lost_total, [reason = gone])",
        "Key(farlock_operations_total, [outcome = answered])",
    ];
    assert_eq!(Vec::from_iter(keys), expected);
}
