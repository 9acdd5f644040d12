//! Log events and metrics. No metric has a lock's name as a label, since names are unbounded.
#![cfg_attr(not(feature = "metrics"), allow(unused_variables))]

use crate::hold::End;
use crate::{Error, Fence, Guard, Result};

/// Reads the clock only if metrics are on.
pub(crate) struct Timer(#[cfg(feature = "metrics")] std::time::Instant);

impl Timer {
    pub(crate) fn start() -> Self {
        Self(
            #[cfg(feature = "metrics")]
            std::time::Instant::now(),
        )
    }
}

pub(crate) fn acquired(timer: Timer, result: &Result<Option<Guard>>) {
    match result {
        Ok(Some(guard)) => tracing::debug!(fence = %guard.fence(), "granted"),
        Ok(None) => tracing::debug!("busy"),
        Err(error) => tracing::debug!(%error, "not acquired"),
    }
    #[cfg(feature = "metrics")]
    {
        let outcome = match result {
            Ok(Some(_)) => "granted",
            Ok(None) => "busy",
            Err(error) if error.kind() == crate::ErrorKind::Unavailable => "unavailable",
            Err(_) => "error",
        };
        metrics::histogram!("farlock_acquire_seconds", "outcome" => outcome)
            .record(timer.0.elapsed());
    }
}

pub(crate) fn lost(name: &str, fence: Fence, end: End) {
    tracing::warn!(lock = ?name, %fence, "the hold {end}");
    #[cfg(feature = "metrics")]
    {
        let reason = match end {
            End::Released | End::Gone => "gone",
            End::Expired => "expired",
            End::MaxHold => "max_hold",
            End::Revoked => "revoked",
        };
        metrics::counter!("farlock_lost_total", "reason" => reason).increment(1);
    }
}

pub(crate) fn batch(timer: Timer, operations: usize, error: Option<&Error>) {
    if let Some(error) = error {
        tracing::debug!(%error, operations, "a batch failed");
    }
    #[cfg(feature = "metrics")]
    {
        let outcome = if error.is_some() { "failed" } else { "answered" };
        metrics::histogram!("farlock_batch_seconds", "outcome" => outcome)
            .record(timer.0.elapsed());
        metrics::counter!("farlock_operations_total", "outcome" => outcome)
            .increment(operations as u64);
    }
}
