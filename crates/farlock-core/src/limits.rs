//! The stated limits. Past each one comes a quick refusal.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::{ErrorKind, Result};

/// The longest lock name, in bytes of UTF-8.
pub const NAME_BYTES: usize = 512;

/// The longest namespace, in ASCII characters.
pub const NAMESPACE_BYTES: usize = 64;

/// The longest label, in bytes of UTF-8.
pub const LABEL_BYTES: usize = 256;

/// The shortest and longest lease.
pub const LEASE: RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(24 * 60 * 60);

/// The longest `min_hold`.
pub const MIN_HOLD: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// The most holders and waiters that one lock has in the store.
pub const CLAIMS_PER_LOCK: usize = 10_000;

/// The most guards, waiters and unanswered operations that one client has together.
pub const CLIENT_LOAD: usize = 1_000_000;

pub(crate) fn check_name(name: &str) -> Result<()> {
    match name.len() {
        0 => Err(ErrorKind::Invalid.because("the lock name is empty")),
        1..=NAME_BYTES => Ok(()),
        bytes => Err(ErrorKind::Invalid
            .because(format_args!("the lock name has {bytes} bytes; the limit is {NAME_BYTES}"))),
    }
}
