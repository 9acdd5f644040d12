//! A connection without a client, for sending what a client only sends in a race.

use farlock_core::backend::{Action, Backend, Connection, Context, Op, Outcome, Serial, Ticket};
use farlock_core::{Claimant, Mode, Options};
use tokio::runtime::Handle;
use uuid::Uuid;

pub(crate) struct Raw {
    connection: Box<dyn Connection>,
    _backend: Box<dyn Backend>,
}

impl Raw {
    pub(crate) async fn connect(backend: Box<dyn Backend>, options: Options) -> Self {
        let claimant = Claimant { id: Uuid::new_v4(), ..Claimant::default() };
        let context = Context::detached(claimant, options, Handle::current());
        Self {
            connection: backend.connect(&context).await.expect("a connection"),
            _backend: backend,
        }
    }

    pub(crate) async fn batch(&mut self, ops: &[(&str, Serial, Action)]) -> Vec<Outcome> {
        let op = |&(name, serial, action): &(&str, _, _)| Op { name: name.into(), serial, action };
        let ops: Vec<Op> = ops.iter().map(op).collect();
        self.connection.apply(&ops).await.expect("outcomes")
    }

    pub(crate) async fn send(&mut self, name: &str, serial: Serial, action: Action) -> Outcome {
        self.batch(&[(name, serial, action)]).await.remove(0)
    }

    pub(crate) async fn hold(&mut self, name: &str, serial: Serial) -> Ticket {
        match self.send(name, serial, CLAIM).await {
            Outcome::Granted { ticket } => ticket,
            other => panic!("a free lock was not granted: {other:?}"),
        }
    }
}

pub(crate) const CLAIM: Action = Action::Claim { mode: Mode::Exclusive, wait: true };
pub(crate) const RELEASE: Action = Action::Release { unkeep: false };
