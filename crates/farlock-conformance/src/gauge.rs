//! Watches how much of a lock is in use at once.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub(crate) struct Gauge {
    limit: u32,
    in_use: AtomicU32,
    peak: AtomicU32,
}

impl Gauge {
    pub(crate) fn new(limit: u32) -> Self {
        Self { limit, in_use: 0.into(), peak: 0.into() }
    }

    pub(crate) async fn occupy(&self, weight: u32, work: impl Future<Output = ()>) {
        let in_use = self.in_use.fetch_add(weight, SeqCst) + weight;
        assert!(in_use <= self.limit, "{in_use} in use at once; the limit is {}", self.limit);
        self.peak.fetch_max(in_use, SeqCst);
        work.await;
        self.in_use.fetch_sub(weight, SeqCst);
    }

    pub(crate) fn peak(&self) -> u32 {
        self.peak.load(SeqCst)
    }
}
