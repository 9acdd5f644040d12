//! What a client remembers from one connection to the next.

use std::sync::Arc;

use farlock_core::backend::{Action, Serial};
use foldhash::HashSet;
use parking_lot::{Mutex, MutexGuard};

use crate::Micros;
use crate::decide::Task;

/// Shared by the connections of one client.
#[derive(Clone, Debug, Default)]
pub struct Notes(Arc<Mutex<Seen>>);

#[derive(Debug, Default)]
pub(crate) struct Seen {
    /// The claims that were last seen in lines rather than seats. It only saves round trips.
    pub(crate) lined_up: HashSet<Serial>,
    /// The time of promotion in the header that the latest connection found.
    pub(crate) promoted: Option<Micros>,
}

impl Notes {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock()
    }

    pub(crate) fn note_places(&self, tasks: &[Task]) {
        let lined_up = &mut self.lock().lined_up;
        for Task { op, in_line, .. } in tasks {
            match op.action {
                Action::Claim { .. } if *in_line == Some(true) => lined_up.insert(op.serial),
                Action::Release { .. } => lined_up.remove(&op.serial),
                _ => false,
            };
        }
        if lined_up.is_empty() {
            lined_up.shrink_to(1024);
        }
    }
}
