//! SQLite, which has no peer.

use farlock_testkit::Scratch;

use super::{Arena, Network, Store};

pub(super) const STORES: &[Store] = &[Store { name: "sqlite", start: file }];

fn file(_: &mut Network) -> Arena {
    let folder = Scratch::new();
    let url = format!("sqlite:{}/locks.db", folder.path().display());
    Arena { url, peers: Vec::new(), _servers: Box::new(folder) }
}
