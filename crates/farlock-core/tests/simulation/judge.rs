//! Checks each grant against the holds before it.

use std::collections::HashMap;

use farlock_core::{Fence, Held, Mode};
use tokio::time::Instant;

pub(crate) struct Hold {
    pub(crate) held: Held,
    pub(crate) name: &'static str,
    pub(crate) mode: Mode,
    pub(crate) fence: Fence,
    /// Holds of one turn have one owner, and so do not conflict.
    pub(crate) turn: u64,
}

#[derive(Default)]
struct Lock {
    holds: Vec<Hold>,
    /// The largest fence so far, and the largest of an exclusive hold, each with its turn.
    newest: Option<(Fence, u64)>,
    newest_exclusive: Option<(Fence, u64)>,
}

#[derive(Default)]
pub(crate) struct Judge {
    locks: HashMap<&'static str, Lock>,
    /// When a task of a client last began or ended a call or a hold on a name, and how many
    /// are at it now.
    local_use: HashMap<(usize, &'static str), (Instant, usize)>,
    pub(crate) last_restart: Option<Instant>,
    pub(crate) last_pause: Option<Instant>,
    pub(crate) grants: Vec<(u128, Fence)>,
    pub(crate) losses: usize,
}

impl Judge {
    /// A hold that has ended never comes back, so an overlap always shows at the later grant.
    pub(crate) fn admit(&mut self, new: Hold) {
        let Hold { name, mode, fence, turn, .. } = new;
        let lock = self.locks.entry(name).or_default();
        lock.holds.retain(|hold| hold.held.is_held());
        let others = || lock.holds.iter().filter(|hold| hold.turn != turn);
        let fits = match mode {
            Mode::Exclusive | Mode::Write => others().count() == 0,
            Mode::Read => others().all(|hold| hold.mode == Mode::Read),
            Mode::Permits { count, limit } => {
                count + others().map(|hold| permits(hold.mode)).sum::<u32>() <= limit
            }
        };
        let listed = || others().map(|hold| (hold.mode, hold.fence)).collect::<Vec<_>>();
        assert!(fits, "exclusion: {name:?} went to {mode} {fence} beside {:?}", listed());

        let rival = if mode.is_exclusive() { lock.newest } else { lock.newest_exclusive };
        if let Some((earlier, earlier_turn)) = rival {
            let rose = fence > earlier || (fence == earlier && turn == earlier_turn);
            assert!(rose, "fence order: {name:?} went to {fence} after {earlier}");
        }
        lock.newest = lock.newest.max(Some((fence, turn)));
        if mode.is_exclusive() {
            lock.newest_exclusive = Some((fence, turn));
        }
        lock.holds.push(new);
    }

    pub(crate) fn downgrade(&mut self, turn: u64) {
        let holds = self.locks.values_mut().flat_map(|lock| &mut lock.holds);
        holds.filter(|hold| hold.turn == turn && hold.mode == Mode::Write).for_each(|hold| {
            hold.mode = Mode::Read;
        });
    }

    pub(crate) fn count_user(&mut self, client: usize, name: &'static str, change: isize) {
        let (changed, users) = self.local_use.entry((client, name)).or_insert((Instant::now(), 0));
        (*changed, *users) = (Instant::now(), users.strict_add_signed(change));
    }

    /// Whether a task other than the caller has used the name since the caller began to.
    pub(crate) fn had_company(&self, client: usize, name: &'static str, since: Instant) -> bool {
        self.local_use.get(&(client, name)).is_some_and(|&(at, users)| users > 1 || at > since)
    }
}

fn permits(mode: Mode) -> u32 {
    match mode {
        Mode::Permits { count, .. } => count,
        other => panic!("{other} among permits"),
    }
}
