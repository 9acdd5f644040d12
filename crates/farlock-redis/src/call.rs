//! One script call, and what can come of it.

use std::borrow::Cow;
use std::time::Duration;

use farlock_core::backend::{Op, Outcome};
use farlock_core::{Error, Result};
use redis::{FromRedisValue, Value};

use crate::errors::unreadable;
use crate::net::Address;
use crate::wire::{self, Seal};

#[derive(Clone)]
pub(crate) struct Call<'a> {
    /// Which of the namespace's hashes. Only a cluster has more than one.
    pub(crate) bucket: usize,
    /// Whether this follows a cluster's `ASK`.
    pub(crate) asking: bool,
    pub(crate) request: Request<'a>,
}

#[derive(Clone)]
pub(crate) enum Request<'a> {
    Hello,
    Apply(Cow<'a, [Op]>),
    Seal(Vec<Seal>),
    Errand(Vec<String>),
}

impl<'a> From<Request<'a>> for Call<'a> {
    fn from(request: Request<'a>) -> Self {
        Self { bucket: 0, asking: false, request }
    }
}

impl Request<'_> {
    /// Whether a client may come to rely on the reply for exclusion.
    pub(crate) fn needs_confirming(&self) -> bool {
        match self {
            Self::Apply(batch) => !batch.iter().all(wire::is_release),
            Self::Seal(_) => true,
            Self::Hello | Self::Errand(_) => false,
        }
    }
}

#[derive(Clone)]
pub(crate) enum Reply {
    Done {
        value: Value,
        /// Why this server may no longer be the primary, so that only its releases count.
        doubt: Option<Error>,
    },
    /// A cluster has the hash on another node: for good, or for this call if `asking`.
    Elsewhere {
        address: Address,
        asking: bool,
        error: Error,
    },
    Failed(Error),
}

const SOURCE: &str = "the primary";

impl Reply {
    pub(crate) fn read<T: FromRedisValue>(self) -> Result<T> {
        match self {
            Self::Done { value, doubt: None } => {
                T::from_redis_value(value).map_err(|_| unreadable(SOURCE))
            }
            Self::Done { doubt: Some(error), .. }
            | Self::Elsewhere { error, .. }
            | Self::Failed(error) => Err(error),
        }
    }

    /// Reads the reply to [`Request::Hello`].
    pub(crate) fn grace_left(self) -> Result<Duration> {
        self.read().map(Duration::from_micros)
    }

    /// Reads the reply to [`Request::Apply`].
    pub(crate) fn outcomes(mut self, batch: &[Op]) -> Result<Vec<Outcome>> {
        let doubt = match &mut self {
            Self::Done { doubt, .. } => doubt.take(),
            _ => None,
        };
        let outcomes = wire::outcomes(batch, &self.read::<Vec<u64>>()?);
        let mut outcomes = outcomes.ok_or_else(|| unreadable(SOURCE))?;
        if let Some(doubt) = doubt {
            let doubted = outcomes.iter_mut().zip(batch).filter(|(_, op)| !wire::is_release(op));
            doubted.for_each(|(outcome, _)| *outcome = Outcome::Failed(doubt.clone()));
        }
        Ok(outcomes)
    }
}
