//! Lets work on different names overlap, and keeps work on one name in order.

use farlock_core::backend::Name;
use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Turns {
    /// First come, first served, so that a renewal of many names is not starved by busy lanes.
    door: tokio::sync::Mutex<()>,
    busy: Mutex<HashSet<Name>>,
    ended: Notify,
}

pub(crate) struct Turn<'a> {
    turns: &'a Turns,
    names: &'a [Name],
}

impl Turns {
    pub(crate) async fn take<'a>(&'a self, names: &'a [Name]) -> Turn<'a> {
        let _door = self.door.lock().await;
        while !self.try_take(names) {
            self.ended.notified().await;
        }
        Turn { turns: self, names }
    }

    fn try_take(&self, names: &[Name]) -> bool {
        let mut busy = self.busy.lock();
        let free = !names.iter().any(|name| busy.contains(name));
        if free {
            busy.extend(names.iter().cloned());
        }
        free
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut busy = self.turns.busy.lock();
        for name in self.names {
            busy.remove(name);
        }
        self.turns.ended.notify_one();
    }
}
