//! Passwords that change.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::{ErrorKind, Result};

/// What to log in with.
#[derive(Clone)]
pub struct Login {
    /// Replaces the user of the URL or driver options, if it is set.
    pub user: Option<String>,
    /// The password or token.
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}

/// A source of short-lived credentials, asked for every new connection.
#[derive(Clone)]
pub struct Credentials(Arc<dyn Fn() -> BoxFuture<'static, Result<Login>> + Send + Sync>);

impl Credentials {
    /// Wraps a callback. It may run on the keeper's thread when a hold needs a new connection, so
    /// it must not block, and should answer from a cache that needs no other runtime.
    pub fn new<F, E>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Login, E>> + Send + 'static,
        E: fmt::Display,
    {
        let failed = |error: E| {
            ErrorKind::Unavailable.because(format_args!("the credentials callback failed: {error}"))
        };
        Self(Arc::new(move || fetch().map_err(failed).boxed()))
    }

    /// Calls the callback.
    pub async fn fetch(&self) -> Result<Login> {
        self.0().await
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
