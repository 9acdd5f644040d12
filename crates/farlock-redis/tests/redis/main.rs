//! The Redis backends on real servers.

mod access;
mod cluster;
mod conformance;
mod connecting;
mod damage;
mod redlock;
mod replicas;
mod restarts;
mod sentinel;
mod tls;

use std::time::Duration;

use farlock_core::backend::Backend;
use farlock_core::{ErrorKind, Guard, Lock, Locks, Result, StoreUrl};
use farlock_redis::{Redis, Redlock};
use farlock_testkit::redis::RedisServer;
use tokio::time::{sleep, timeout};

const LEASE: Duration = Duration::from_secs(3);
/// The defaults, scaled down to [`LEASE`].
const SHORT: &str = "lease=3s&restart_grace=3s";

fn backend(url: StoreUrl) -> Result<Box<dyn Backend>> {
    Ok(match Redlock::SCHEMES.contains(&url.scheme()) {
        true => Box::new(Redlock::from_url(url)?),
        false => Box::new(Redis::from_url(url)?),
    })
}

async fn connect(url: &str) -> Result<Locks> {
    let mut url: StoreUrl = url.parse()?;
    let options = url.take_options()?;
    Locks::connect(backend(url)?, options).await
}

async fn connect_short(url: &str) -> Locks {
    let joint = if url.contains('?') { '&' } else { '?' };
    connect(&format!("{url}{joint}{SHORT}")).await.unwrap()
}

async fn assert_refused(url: &str, kind: ErrorKind, cause: &str) {
    let error = connect(url).await.unwrap_err();
    assert_eq!(error.kind(), kind, "{url}: {error}");
    assert!(error.cause().contains(cause), "{url}: {error}");
    assert!(!format!("{error:?}").contains("hunter2"), "{error}");
}

/// Locks, however long the store is unavailable first.
async fn lock_at_last(locks: &Locks, name: &str) -> Guard {
    let attempts = async {
        loop {
            match locks.mutex(name).lock().await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {}
                // What `shut_out_default_user` makes a server say.
                Err(error) if error.cause().contains("needs a password") => {
                    sleep(Duration::from_millis(20)).await;
                }
                result => return result.unwrap(),
            }
        }
    };
    timeout(Duration::from_secs(90), attempts).await.expect("no grant")
}

/// Takes over the lock of a holder that is cut off.
async fn assert_succeeds(first: &Guard, successor: &Locks, name: &str) {
    let second = lock_at_last(successor, name).await;
    assert!(!first.is_held(), "two holders at once");
    assert!(second.fence() > first.fence());
    second.unlock().await.unwrap();
}

/// Outlasts the lease, so that the hold has been renewed several times.
async fn assert_stays_held(guard: &Guard) {
    sleep(LEASE * 3 / 2).await;
    assert!(guard.is_held(), "{}", guard.lost().await);
}

/// Makes a user with all rights, whose name is its password. Removing users cuts one client off
/// from one server, at an address that the others go on using.
fn admit<'a>(user: &str, servers: impl IntoIterator<Item = &'a RedisServer>) {
    for server in servers {
        server.query::<()>(&[
            "ACL",
            "SETUSER",
            user,
            "on",
            &format!(">{user}"),
            "~*",
            "&*",
            "+@all",
        ]);
    }
}

fn expel<'a>(user: &str, servers: impl IntoIterator<Item = &'a RedisServer>) {
    servers.into_iter().for_each(|server| server.query(&["ACL", "DELUSER", user]));
}

/// Cuts a server off from its replicas, its Sentinels and every client that does not log in.
fn shut_out_default_user(server: &RedisServer) {
    server.query::<()>(&["ACL", "SETUSER", "default", "off"]);
    server.query::<()>(&["CLIENT", "KILL", "USER", "default"]);
}

/// Waits until `name` has a waiter.
async fn until_awaited(locks: &Locks, name: &str) {
    while locks.show(name).await.unwrap().waiters().count() == 0 {
        sleep(Duration::from_millis(10)).await;
    }
}
