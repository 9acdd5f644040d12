//! Settings from a service's own configuration file.

use std::fmt;
use std::time::Duration;

use farlock_core::backend::Backend;
use serde::Deserialize;

use crate::{Locks, Options, Result};

/// A URL and [`Options`] that deserialize from any format. Durations are text, such as `"10s"`,
/// and an unknown field is an error. A field that is set wins over the same option in the URL.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The store, as for [`connect`](crate::connect).
    pub url: String,
    /// See [`Options::namespace`].
    pub namespace: Option<String>,
    /// See [`Options::lease`].
    #[serde(default, with = "humantime_serde")]
    pub lease: Option<Duration>,
    /// See [`Options::restart_grace`].
    #[serde(default, with = "humantime_serde")]
    pub restart_grace: Option<Duration>,
    /// See [`Options::timeout`].
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// See [`Options::label`].
    pub label: Option<String>,
}

impl Config {
    /// As [`connect`](crate::connect), and with its cancel safety.
    pub async fn connect(&self) -> Result<Locks> {
        let (backend, options) = self.parse()?;
        Locks::connect(backend, options).await
    }

    /// As [`connect_lazy`](crate::connect_lazy).
    pub fn connect_lazy(&self) -> Result<Locks> {
        let (backend, options) = self.parse()?;
        Locks::connect_lazy(backend, options)
    }

    fn parse(&self) -> Result<(Box<dyn Backend>, Options)> {
        let (backend, mut options) = crate::connect::parse(&self.url)?;
        options.namespace = self.namespace.clone().unwrap_or(options.namespace);
        options.lease = self.lease.unwrap_or(options.lease);
        options.restart_grace = self.restart_grace.unwrap_or(options.restart_grace);
        options.timeout = self.timeout.unwrap_or(options.timeout);
        options.label = self.label.clone().or(options.label);
        Ok((backend, options))
    }
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("namespace", &self.namespace)
            .field("lease", &self.lease)
            .field("restart_grace", &self.restart_grace)
            .field("timeout", &self.timeout)
            .field("label", &self.label)
            .finish_non_exhaustive()
    }
}
