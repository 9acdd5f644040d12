//! The procedure in docs/migrating.md.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use farlock::Handle;
use futures_util::future::join_all;

use crate::stores;

const OLD: usize = 0;
const NEW: usize = 1;

#[tokio::test]
async fn each_deploy_excludes_the_one_before_and_its_fences_rise() {
    let urls = [stores::redis(), stores::zookeeper()];
    let (in_use, fence_columns) = (AtomicBool::new(false), [0, 0].map(AtomicI64::new));
    let instance = async |stores: &[usize]| {
        let mut members = Vec::new();
        for &store in stores {
            members.push(farlock::connect(&urls[store]).await.unwrap().mutex("changing-store"));
        }
        for _ in 0..10 {
            let guard = Handle::all(members.clone()).await.unwrap();
            assert!(!in_use.swap(true, SeqCst), "two holders at once");
            for (&store, (_, fence)) in stores.iter().zip(guard.fences()) {
                assert!(fence_columns[store].swap(fence.into(), SeqCst) < fence.into());
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
            in_use.store(false, SeqCst);
            guard.unlock().await.unwrap();
        }
    };
    let versions: [&[usize]; 3] = [&[OLD], &[OLD, NEW], &[NEW]];
    for side_by_side in versions.windows(2) {
        join_all(side_by_side.iter().cycle().take(4).map(|stores| instance(stores))).await;
    }
    assert!(fence_columns.iter().all(|column| column.load(SeqCst) > 0));
}
