//! The test suite that every farlock backend must pass.
//!
//! In a test file, give [`suite!`] a closure that makes a backend, or your own [`Store`]:
//!
//! ```
//! use farlock_core::memory::Memory;
//!
//! farlock_conformance::suite!(memory, {
//!     let store = Memory::new();
//!     move || store.clone()
//! });
//! ```
//!
//! That makes one test for each case, named like `memory::mutex_excludes_other_clients`. Each
//! case has a namespace and clients of its own, and ends by checking that nothing is left in the
//! clients or the store. Most cases spend their time waiting, so run many at once with
//! `--test-threads`.

#[doc(hidden)]
pub mod cases;
mod gauge;
mod raw;
mod scene;
mod wire;

use std::time::Duration;

use farlock_core::backend::Backend;
#[doc(hidden)]
pub use scene::{Scene, play};

/// A running store to test.
pub trait Store: Send + Sync + 'static {
    /// A backend for one more client.
    fn backend(&self) -> Box<dyn Backend>;

    /// The lease for cases that wait for one to end. The other cases ask for 20 s.
    fn short_lease(&self) -> Duration {
        Duration::from_secs(2)
    }

    /// How many records of locks and claims the store has in `namespace`, read without the
    /// backend. It must fall to zero within a few short leases of a case's end.
    fn stored_records(&self, _namespace: &str) -> Option<usize> {
        None
    }
}

impl<B: Backend, F: Fn() -> B + Send + Sync + 'static> Store for F {
    fn backend(&self) -> Box<dyn Backend> {
        Box::new(self())
    }
}

/// Makes a module `$name` with a test for each case. `$store` is evaluated for each test.
#[macro_export]
macro_rules! suite {
    ($name:ident, $store:expr) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            $crate::each_case!($store);
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! tests {
    ($store:expr; $($module:ident { $($case:ident)* })*) => {$($(
        #[test]
        fn $case() {
            $crate::play($store, $crate::cases::$module::$case);
        }
    )*)*};
}
