//! Locks for programs without an async runtime: write `.wait()` where async code has `.await`.
//!
//! ```
//! use farlock::blocking::Wait;
//! use farlock::prelude::*;
//!
//! let locks = farlock::connect("memory:").wait()?;
//! if let Some(guard) = locks.mutex("backup").try_lock().wait()? {
//!     // Long work looks at `guard.is_held()` between its steps.
//!     guard.unlock().wait()?;
//! }
//! locks.shutdown().wait()?;
//! # Ok::<(), farlock::Error>(())
//! ```

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::{ErrorKind, Result};

/// Blocks on any of farlock's calls.
pub trait Wait<T>: IntoFuture<Output = Result<T>> + Sized {
    /// Blocks this thread until the call is done. The first use starts one thread for I/O, which
    /// the whole process shares.
    ///
    /// # Panics
    ///
    /// Like tokio's own blocking methods, when it is called from async code.
    fn wait(self) -> Result<T> {
        static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
            Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("farlock-io")
                .enable_all()
                .build()
        });
        let runtime = RUNTIME.as_ref().map_err(|error| {
            ErrorKind::Overloaded.because(format_args!("cannot start the I/O thread: {error}"))
        })?;
        runtime.block_on(self.into_future())
    }
}

impl<T, F: IntoFuture<Output = Result<T>>> Wait<T> for F {}
