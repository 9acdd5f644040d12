//! The grant rule: a claim is granted when it fits together with all live claims ahead of it.

use std::fmt;

use crate::{Error, ErrorKind, Result, limits};

/// What a claim asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// A mutex.
    Exclusive,
    /// The write side of a read-write lock. The rule treats it like [`Mode::Exclusive`]; it is
    /// told apart for stores that share locks with libraries in which the two differ.
    Write,
    /// The read side of a read-write lock.
    Read,
    /// Some of a semaphore's permits.
    Permits {
        /// How many this claim takes.
        count: u32,
        /// How many its claimant says that there are.
        limit: u32,
    },
}

impl Mode {
    /// Whether a claim in this mode fits together with no other.
    pub fn is_exclusive(self) -> bool {
        matches!(self, Self::Exclusive | Self::Write)
    }

    /// Whether this is a claim on a semaphore.
    pub fn is_permits(self) -> bool {
        matches!(self, Self::Permits { .. })
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exclusive => f.write_str("exclusive"),
            Self::Write => f.write_str("write"),
            Self::Read => f.write_str("read"),
            Self::Permits { count, limit } => write!(f, "{count}/{limit} permits"),
        }
    }
}

/// How many of a queue's live claims, given in ticket order, are granted.
///
/// The granted claims are always the front of the queue, and only that front is read.
pub fn granted(queue: impl IntoIterator<Item = Mode>) -> usize {
    let mut together = None;
    queue
        .into_iter()
        .take_while(|&mode| {
            together = together.map_or(Some(mode), |ahead| combine(ahead, mode));
            together.is_some()
        })
        .count()
}

/// The one mode that stands for both, if they fit together.
pub(crate) fn combine(ahead: Mode, next: Mode) -> Option<Mode> {
    match (ahead, next) {
        (Mode::Read, Mode::Read) => Some(Mode::Read),
        (Mode::Permits { count, limit }, Mode::Permits { count: more, limit: other }) => {
            let (count, limit) = (count.checked_add(more)?, limit.min(other));
            (count <= limit).then_some(Mode::Permits { count, limit })
        }
        _ => None,
    }
}

/// Whether a new claim may join a queue of `length` live claims, the first of them in `front`.
pub fn admit(name: &str, mode: Mode, front: Option<Mode>, length: usize) -> Result<()> {
    if front.is_some_and(|front| front.is_permits() != mode.is_permits()) {
        return Err(mixed(name));
    }
    if length >= limits::CLAIMS_PER_LOCK {
        return Err(full(name));
    }
    Ok(())
}

/// The refusal of a claim that would mix permits and other modes on one name.
pub fn mixed(name: &str) -> Error {
    ErrorKind::Invalid.because(format_args!(
        "{name:?} cannot be a semaphore and another kind of lock at once; use two names"
    ))
}

/// The refusal of a claim past [`limits::CLAIMS_PER_LOCK`].
pub fn full(name: &str) -> Error {
    ErrorKind::Overloaded.because(format_args!(
        "{name:?} already has {} holders and waiters",
        limits::CLAIMS_PER_LOCK
    ))
}

/// The refusal of a new claim by a server that may have forgotten holders.
pub fn in_grace(left: std::time::Duration) -> Error {
    ErrorKind::Unavailable.because(format_args!(
        "the server has just restarted or been promoted, and grants nothing new for another \
         {left:.1?} (restart_grace)"
    ))
}

#[cfg(test)]
mod tests {
    use super::Mode::{Exclusive, Read, Write};
    use super::*;

    fn permits(count: u32, limit: u32) -> Mode {
        Mode::Permits { count, limit }
    }

    #[test]
    fn an_exclusive_claim_is_granted_only_at_the_front() {
        assert_eq!(granted([]), 0);
        assert_eq!(granted([Exclusive, Exclusive]), 1);
        assert_eq!(granted([Write, Read]), 1);
    }

    #[test]
    fn readers_share_but_do_not_pass_a_waiting_writer() {
        assert_eq!(granted([Read, Read, Write, Read]), 2);
    }

    #[test]
    fn a_small_claim_does_not_pass_a_large_one() {
        assert_eq!(granted([permits(2, 3), permits(2, 3), permits(1, 3)]), 1);
        assert_eq!(granted([permits(2, 3), permits(1, 3), permits(1, 3)]), 2);
    }

    #[test]
    fn the_smallest_limit_counts() {
        assert_eq!(granted([permits(1, 2), permits(1, 9), permits(1, 9)]), 2);
        assert_eq!(granted([permits(1, 9), permits(1, 9), permits(1, 2)]), 2);
    }

    #[test]
    fn permits_do_not_overflow_or_mix() {
        assert_eq!(granted([permits(u32::MAX, u32::MAX), permits(1, u32::MAX)]), 1);
        assert_eq!(granted([Read, permits(1, 2)]), 1);
    }
}
