//! How long a lock's line was when it was last read, which says how best to read it next.

use farlock_core::backend::Name;

use crate::Micros;

/// A query that leaves out the end of a line still scans it, and does not show it growing.
const TRUSTED_FOR: Micros = 100_000;

pub(crate) struct Sighting {
    pub(crate) name: Name,
    pub(crate) is_long: bool,
    pub(crate) at: Micros,
}

impl Sighting {
    pub(crate) fn is_short_at(&self, now: Micros) -> bool {
        !self.is_long && now < self.at + TRUSTED_FOR
    }
}
