//! SQLite, which has no peer.

use farlock_testkit::{Scratch, sql};

use super::{Arena, NAMESPACE, Network, Store};

pub(super) const STORES: &[Store] = &[Store { name: "sqlite", start: file }];

fn file(_: &mut Network) -> Arena {
    let folder = Scratch::new();
    let url = |folder: &Scratch| format!("sqlite:{}/locks.db", folder.path().display());
    Arena {
        url: url(&folder),
        peers: Vec::new(),
        records: Box::new(move || sql::records(&url(&folder), NAMESPACE)),
    }
}
