//! One TCP connection to one server.
//!
//! zookeeper-client reconnects by itself, but doubles its pause without limit, so after an outage
//! it can stay away for as long again and lose every hold. Its task is therefore caught here
//! instead of being spawned, and is no longer polled once its connection has failed.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use farlock_core::Result;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use spawns_core::{Spawn, Task};
use zookeeper_client::{Client, Connector, Error as Refusal, SessionInfo};

use crate::address::Address;
use crate::errors::{self, unavailable};

/// Moves a client's bytes while it is polled, and ends once the session is closed.
pub(crate) type Driver = BoxFuture<'static, ()>;

pub(crate) enum Dialed {
    Connected(Client, Driver),
    Expired,
}

#[derive(Default)]
struct Catcher(Mutex<Option<Driver>>);

impl Spawn for Catcher {
    fn spawn(&self, task: Task) {
        *self.0.lock() = Some(Box::into_pin(task.future));
    }
}

/// Resumes `session` or starts one, at `hosts`, which are some or all of those of `address`.
pub(crate) async fn dial(
    address: &Address,
    hosts: &str,
    connector: Connector,
    session: Option<SessionInfo>,
    session_timeout: Duration,
    silence: Duration,
) -> Result<Dialed> {
    let mut connector = connector
        .with_fail_eagerly()
        .with_session_timeout(session_timeout)
        .with_connection_timeout(silence);
    if let Some(session) = session {
        connector = connector.with_session(session);
    }
    let mut connecting = pin!(async {
        if address.has_tls() {
            connector.secure_connect(hosts).await
        } else {
            connector.connect(hosts).await
        }
    });
    let catcher = Catcher::default();
    let connected = poll_fn(|context| {
        let _scope = spawns_core::enter(&catcher);
        connecting.as_mut().poll(context)
    });
    match connected.await {
        Ok(client) => {
            let driver = catcher.0.lock().take().ok_or_else(errors::disconnected)?;
            Ok(Dialed::Connected(client, driver))
        }
        Err(Refusal::SessionExpired) => Ok(Dialed::Expired),
        // The library keeps each host's reason to itself.
        Err(Refusal::NoHosts | Refusal::Timeout) => Err(unavailable(format_args!(
            "no ZooKeeper server at {} gave a session; it may be down, without a quorum, at its \
             limit of connections (maxClientCnxns), older than 3.6, or {}",
            address.hosts,
            if address.has_tls() {
                "not on a TLS port, or one side does not trust the other's certificate"
            } else {
                "on a TLS port (set tls_ca)"
            }
        ))),
        Err(refusal) => Err(errors::at(&address.hosts, refusal)),
    }
}
