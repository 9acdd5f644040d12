//! What an operator sees of a store and a client.

use std::time::Duration;

use uuid::Uuid;

use crate::backend::Serial;
use crate::{Fence, Mode};

/// One lock's live claims.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    /// The lock's name.
    pub name: String,
    /// Holders, then waiters, in order of arrival.
    pub claims: Vec<ClaimInfo>,
    /// The store has something under this name that farlock cannot read.
    pub damaged: bool,
}

impl Queue {
    /// The claims that are granted.
    pub fn holders(&self) -> impl Iterator<Item = &ClaimInfo> {
        self.claims.iter().filter(|claim| claim.granted)
    }

    /// The claims that wait, next in line first.
    pub fn waiters(&self) -> impl Iterator<Item = &ClaimInfo> {
        self.claims.iter().filter(|claim| !claim.granted)
    }
}

/// A holder or a waiter.
///
/// The tasks of one client that wait for one plain mutex share a claim, and so show as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimInfo {
    /// The client that made the claim.
    pub claimant: Claimant,
    /// The claim's number within its client.
    pub serial: Serial,
    /// What it asks for.
    pub mode: Mode,
    /// The fence of its first hold.
    pub fence: Fence,
    /// Whether it holds the lock.
    pub granted: bool,
    /// Whether it has been revoked and is on its way out.
    pub revoked: bool,
    /// The time since it reached the store.
    pub age: Duration,
    /// How long it lasts without another renewal, `min_hold` included, if the store can tell.
    pub lease_left: Option<Duration>,
}

/// Who a client is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claimant {
    /// Drawn at random for each client.
    pub id: Uuid,
    /// The host's name, of at most 255 bytes.
    pub host: String,
    /// The process's id.
    pub pid: u32,
    /// The client's [label](crate::Options::label).
    pub label: Option<String>,
}

/// One fact about a store's set-up, such as its version or a setting that a promise rests on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What was looked at.
    pub topic: String,
    /// What was found.
    pub found: String,
    /// What to change, if this weakens a promise.
    pub fix: Option<String>,
}

impl Finding {
    /// Something that weakens a promise if there is a `fix`.
    pub fn new(topic: &str, found: impl ToString, fix: Option<&str>) -> Self {
        Self { topic: topic.to_owned(), found: found.to_string(), fix: fix.map(str::to_owned) }
    }

    /// Something that needs no fix.
    pub fn fact(topic: &str, found: impl ToString) -> Self {
        Self::new(topic, found, None)
    }
}

/// What a client has on its hands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// Guards and waiting calls.
    pub callers: usize,
    /// Claims that it has, or may have, in the store.
    pub claims: usize,
    /// Operations that the store has yet to answer.
    pub operations: usize,
}
