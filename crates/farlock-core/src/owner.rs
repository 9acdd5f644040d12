//! The identity under which locks are reentrant.

use std::sync::atomic::{AtomicU64, Ordering};

/// Lets nested calls take a lock that they already hold.
///
/// Pass it down, or clone it, and give it to [`Handle::owned_by`](crate::Handle::owned_by). One
/// owner's guards on one name and client share a claim and a fence, in the strongest of their
/// modes, and the lock is free when the last of them goes. They do not exclude each other.
///
/// An owner is never inferred from a thread or task, since two `join!` branches share both.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub(crate) u64);

impl Owner {
    /// An owner unlike any other.
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Default for Owner {
    fn default() -> Self {
        Self::new()
    }
}
