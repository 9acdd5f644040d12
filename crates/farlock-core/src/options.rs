//! The settings that every backend shares.

use std::time::Duration;

use humantime::format_duration;

use crate::{Clock, ErrorKind, Result, limits};

/// A client's settings. Each but `clock` is also a URL option of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Keeps these locks apart from others in the same store: 1 to 64 ASCII letters, digits,
    /// `_`, `-` and `.`, not starting with a dot. The default is `default`.
    pub namespace: String,
    /// How long a claim outlives its last renewal, and so how long a dead holder blocks others.
    /// The default is 10 s.
    pub lease: Duration,
    /// How long a server that may have forgotten holders grants nothing new. All clients of a
    /// namespace must set the same. Zero turns this protection off. The default is 10 s.
    pub restart_grace: Duration,
    /// How long a call waits for a store that does not answer before it reports
    /// [`ErrorKind::Unavailable`]. The default is 5 s.
    pub timeout: Duration,
    /// Shown beside this client's claims in listings.
    pub label: Option<String>,
    /// The clock to keep time by.
    pub clock: Clock,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: "default".to_owned(),
            lease: Duration::from_secs(10),
            restart_grace: Duration::from_secs(10),
            timeout: Duration::from_secs(5),
            label: None,
            clock: Clock::System,
        }
    }
}

impl Options {
    pub(crate) fn check(&self, store_can_forget: bool) -> Result<()> {
        let refuse = |cause: String| Err(ErrorKind::Misconfigured.because(cause));
        let (shortest, longest) = (*limits::LEASE.start(), *limits::LEASE.end());
        if !is_namespace(&self.namespace) {
            return refuse(format!(
                "namespace {:?} must be 1 to {} ASCII letters, digits, '_', '-' or '.', and not \
                 start with '.'",
                self.namespace,
                limits::NAMESPACE_BYTES
            ));
        }
        if !limits::LEASE.contains(&self.lease) {
            return refuse(format!(
                "lease is {}; it must be from {} to {}",
                format_duration(self.lease),
                format_duration(shortest),
                format_duration(longest)
            ));
        }
        if self.restart_grace > longest {
            return refuse(format!("restart_grace must be at most {}", format_duration(longest)));
        }
        if store_can_forget && !self.restart_grace.is_zero() && self.lease > self.restart_grace {
            return refuse(format!(
                "lease ({lease}) is longer than restart_grace ({}), so a holder could outlast the \
                 wait after a server restart; set restart_grace to {lease} or more on every \
                 client of this namespace, or shorten the lease",
                format_duration(self.restart_grace),
                lease = format_duration(self.lease),
            ));
        }
        if self.timeout.is_zero() {
            return refuse("timeout must be more than zero".to_owned());
        }
        match &self.label {
            Some(label) if label.len() > limits::LABEL_BYTES => refuse(format!(
                "label has {} bytes; the limit is {}",
                label.len(),
                limits::LABEL_BYTES
            )),
            _ => Ok(()),
        }
    }
}

fn is_namespace(text: &str) -> bool {
    (1..=limits::NAMESPACE_BYTES).contains(&text.len())
        && !text.starts_with('.')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}
