//! One turn with a lock, as it is recorded.

use std::time::Duration;

use farlock::Held;
use tokio::time::{Instant, sleep};

use super::line::Line;
use crate::history::{Hold, Kind, Message, Time, now};

pub(super) struct Turn {
    holds: Vec<(u64, Hold)>,
    /// A lock that cannot tell is taken to be held until it is released, as its users take it.
    view: Option<Held>,
}

impl Turn {
    /// Gives nothing if the hold is already over.
    pub(super) fn begin(
        process: u32,
        members: &[(String, Kind)],
        called: Time,
        view: Option<Held>,
    ) -> Option<Self> {
        let from = now();
        let mut fences = view.iter().flat_map(Held::fences).map(|(_, fence)| fence.into());
        let hold = |(name, kind): &(String, Kind)| {
            let (name, kind, fence) = (name.clone(), *kind, fences.next());
            let (until, downgraded, lost) = (from, None, false);
            let hold = Hold { process, name, kind, fence, called, from, until, downgraded, lost };
            (fastrand::u64(..), hold)
        };
        let holds = members.iter().map(hold).collect();
        drop(fences);
        let mut turn = Self { holds, view };
        turn.look().then_some(turn)
    }

    /// Asks whether it is still held, and notes the answer.
    pub(super) fn look(&mut self) -> bool {
        let asked = now();
        let is_held = self.view.as_ref().is_none_or(Held::is_held);
        for (_, hold) in &mut self.holds {
            if is_held { hold.until = asked } else { hold.lost = true }
        }
        is_held
    }

    pub(super) fn downgrade(&mut self) {
        for (_, hold) in self.holds.iter_mut().filter(|(_, hold)| hold.kind == Kind::Write) {
            hold.downgraded = Some(now());
        }
    }

    pub(super) async fn keep_for(&mut self, duration: Duration, line: &mut Line) {
        const STEP: Duration = Duration::from_millis(10);
        let end = Instant::now() + duration;
        while self.look() && Instant::now() < end {
            if duration > STEP {
                self.record(line).await;
            }
            sleep(STEP.min(end - Instant::now())).await;
        }
    }

    /// Adds one to the counter of each lock that it has alone, and keeps the locks in between.
    /// It writes even if it knows that it has lost them: the fence alone must stop that.
    pub(super) async fn count(&mut self, duration: Duration, line: &mut Line) {
        let mut writes = Vec::new();
        for (_, hold) in self.holds.iter().filter(|(_, hold)| hold.kind.is_exclusive()) {
            let (name, fence) = (hold.name.clone(), hold.fence.unwrap_or(0));
            let value = line.ask(&Message::Read { name: name.clone(), fence }).await + 1;
            writes.push(Message::Write { name, fence, value });
        }
        self.keep_for(duration, line).await;
        for write in writes {
            if line.ask(&write).await == 0 && self.look() && self.view.is_some() {
                line.tell(&Message::Wrong(format!("{write:?} was refused during its hold"))).await;
            }
        }
    }

    pub(super) async fn record(&self, line: &mut Line) {
        for (id, hold) in &self.holds {
            line.tell(&Message::Hold(*id, hold.clone())).await;
        }
    }
}
