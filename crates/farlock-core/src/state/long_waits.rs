//! What the log of a long wait needs to know.

use std::panic::Location;

use super::State;
use crate::Moment;
use crate::backend::{Name, Serial};

impl State {
    /// A name that has been awaited for over a lease, which is longer than a dead holder lasts.
    /// Each wait is given once.
    pub(crate) fn take_long_wait(&mut self, now: Moment) -> Option<Name> {
        let is_long = |entry: &super::Entry| {
            entry.waiters.front().is_some_and(|waiter| now >= waiter.since + self.timing.lease)
        };
        let (_, entry) =
            self.entries.iter().find(|(_, entry)| !entry.reported && is_long(entry))?;
        let name = entry.name.clone();
        for (_, entry) in &mut self.entries {
            entry.reported |= entry.name == name && !entry.waiters.is_empty();
        }
        Some(name)
    }

    /// Where in the source the holder of one of this client's claims named its lock.
    pub(crate) fn site_of(&self, serial: Serial) -> Option<&'static Location<'static>> {
        let entry = &self.entries[*self.by_serial.get(&serial)?];
        entry.holders.first().map(|holder| holder.site)
    }
}
