//! SQLite, which has no peer.

use farlock_testkit::Scratch;
use sqlx::{Connection, SqliteConnection};
use tokio::runtime::Handle;

use super::{Arena, Network, Store};

pub(super) const STORES: &[Store] = &[Store { name: "sqlite", start: file }];

fn file(_: &mut Network) -> Arena {
    let folder = Scratch::new();
    Arena { url: url(&folder), peers: Vec::new(), records: Box::new(move || rows(&folder)) }
}

fn url(folder: &Scratch) -> String {
    format!("sqlite:{}/locks.db", folder.path().display())
}

fn rows(folder: &Scratch) -> usize {
    let count = async {
        let mut connection = SqliteConnection::connect(&url(folder)).await?;
        sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM farlock")
            .fetch_one(&mut connection)
            .await
    };
    tokio::task::block_in_place(|| Handle::current().block_on(count)).unwrap() as usize
}
