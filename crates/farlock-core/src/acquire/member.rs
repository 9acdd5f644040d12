//! One lock of a handle, and the checks on it.

use std::panic::Location;
use std::time::Duration;

use crate::backend::Name;
use crate::state::Party;
use crate::{ErrorKind, Locks, Mode, Result, limits, rule};

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) locks: Locks,
    pub(crate) name: Name,
    pub(crate) mode: Mode,
    pub(crate) party: Party,
    pub(crate) site: &'static Location<'static>,
    pub(crate) needs_queue: bool,
    pub(crate) max_hold: Option<Duration>,
    pub(crate) min_hold: Duration,
}

impl Member {
    #[track_caller]
    pub(crate) fn new(locks: Locks, name: Name, mode: Mode, party: Party) -> Self {
        let (site, max_hold, min_hold) = (Location::caller(), None, Duration::ZERO);
        Self { locks, name, mode, party, site, needs_queue: false, max_hold, min_hold }
    }

    pub(super) fn check(&self) -> Result<()> {
        let invalid =
            |cause: &str| Err(ErrorKind::Invalid.because(format_args!("{:?}: {cause}", self.name)));
        limits::check_name(&self.name)?;
        if let Mode::Permits { count, limit } = self.mode {
            if count == 0 || count > limit {
                return invalid(&format!(
                    "cannot take {count} of {limit} permits; take from 1 up to the limit"
                ));
            }
            if self.party != Party::Alone {
                return invalid("a semaphore is not reentrant, so it takes no owner");
            }
        }
        if self.max_hold.is_some_and(|max_hold| max_hold.is_zero()) {
            return invalid("max_hold must be more than zero");
        }
        if self.min_hold > limits::MIN_HOLD {
            return invalid("min_hold must be at most 366 days");
        }
        if self.needs_queue && !self.locks.client().capabilities.queues {
            return Err(ErrorKind::Unsupported.because(
                "this backend gives waiters no place in line, so it has no fair mutex and no \
                 semaphore",
            ));
        }
        Ok(())
    }

    /// Takes in a second mention of the same lock.
    pub(super) fn absorb(&mut self, other: &Self) -> Result<()> {
        self.mode = match (self.mode, other.mode) {
            (Mode::Permits { .. }, Mode::Permits { .. }) => rule::combine(self.mode, other.mode)
                .ok_or_else(|| {
                    ErrorKind::Invalid.because(format_args!(
                        "the multi-lock takes more permits of {:?} than its limit",
                        self.name
                    ))
                })?,
            (Mode::Permits { .. }, _) | (_, Mode::Permits { .. }) => {
                return Err(rule::mixed(&self.name));
            }
            (Mode::Read, stronger) | (stronger, _) => stronger,
        };
        if self.party == Party::Relay || matches!(other.party, Party::Owner(_)) {
            self.party = other.party;
        }
        self.max_hold = self.max_hold.into_iter().chain(other.max_hold).min();
        self.min_hold = self.min_hold.max(other.min_hold);
        Ok(())
    }

    /// A relay's claim serves many holds and waits in line, so it suits neither of these.
    pub(super) fn party_for(&self, patient: bool) -> Party {
        match self.party {
            Party::Relay if !patient || !self.min_hold.is_zero() => Party::Alone,
            party => party,
        }
    }
}
