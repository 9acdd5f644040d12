//! The hashes that a namespace is split into on a cluster. All of this is part of the stored format.

use std::sync::Arc;

/// Each is one more script call in a batch, and the most shards that locks spread over.
pub(super) const BUCKETS: usize = 16;

/// The hash tags whose slots are those of [`slot`].
const TAGS: [u16; BUCKETS] = [
    1768, 20261, 18360, 41271, 3453, 11199, 29098, 8591, 265, 45842, 13409, 17891, 46093, 3635,
    2912, 48623,
];

/// Evenly spaced, so that shards with equal ranges of slots get equal shares.
pub(super) fn slot(bucket: usize) -> u16 {
    (bucket * 1024 + 512) as u16
}

pub(super) fn bucket(name: &str) -> usize {
    crc32fast::hash(name.as_bytes()) as usize % BUCKETS
}

pub(super) fn keys(namespace: &str) -> Arc<[String]> {
    TAGS.iter().map(|tag| format!("farlock:{{{tag}}}:{namespace}")).collect()
}

#[test]
fn buckets_are_where_the_format_says() {
    // The default port for the bus is in the range of outgoing connections, and may be taken.
    let bus = farlock_testkit::Port::reserve();
    let arguments = ["--cluster-enabled", "yes", "--cluster-port", &bus.to_string()];
    let server = farlock_testkit::redis::RedisServer::with(&arguments);
    for (bucket, key) in keys("shop").iter().enumerate() {
        assert_eq!(server.query::<u16>(&["CLUSTER", "KEYSLOT", key]), slot(bucket));
    }
    assert_eq!(["a", "stock:1001", "123456789"].map(bucket), [3, 8, 6]);
}
