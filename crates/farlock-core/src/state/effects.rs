//! What an event asks of the world. It is carried out after the state is unlocked, since a waker
//! or a log subscriber can run any code, such as a guard's drop.

use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::Lane;
use crate::backend::Name;
use crate::hold::{End, Hold};
use crate::{Result, telemetry};

/// Where a caller hears how its request went.
pub(crate) type Reply = oneshot::Sender<Result<bool>>;

pub(super) const BUSY: Result<bool> = Ok(false);

enum Effect {
    Reply(Reply, Result<bool>),
    Lost(Arc<Hold>, Name, End),
    Wake(Lane),
    WakeKeeper,
}

#[derive(Default)]
pub(crate) struct Effects(SmallVec<[Effect; 2]>);

impl Effects {
    pub(super) fn reply(&mut self, reply: Option<Reply>, result: Result<bool>) {
        if let Some(reply) = reply {
            self.0.push(Effect::Reply(reply, result));
        }
    }

    pub(super) fn lost(&mut self, hold: Arc<Hold>, name: Name, end: End) {
        self.0.push(Effect::Lost(hold, name, end));
    }

    pub(super) fn wake(&mut self, lane: Lane) {
        self.0.push(Effect::Wake(lane));
    }

    pub(super) fn wake_keeper(&mut self) {
        self.0.push(Effect::WakeKeeper);
    }

    pub(crate) fn perform(self, wake: impl Fn(Lane), wake_keeper: impl Fn()) {
        for effect in self.0 {
            match effect {
                Effect::Reply(reply, result) => drop(reply.send(result)),
                Effect::Lost(hold, name, end) => {
                    hold.wake();
                    telemetry::lost(&name, hold.fence(), end);
                }
                Effect::Wake(lane) => wake(lane),
                Effect::WakeKeeper => wake_keeper(),
            }
        }
    }
}
