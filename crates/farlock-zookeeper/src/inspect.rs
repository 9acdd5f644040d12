//! What `doctor` says about an ensemble.

use std::collections::BTreeMap;
use std::time::Duration;

use farlock_core::{Finding, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use uuid::Uuid;
use zookeeper_client::CreateMode;

use crate::dial::{Dialed, dial};
use crate::link::{Link, Step};
use crate::namespace::is_open;
use crate::session::SHORTEST_LEASE;

const CONFIG_NODE: &str = "/zookeeper/config";

impl Link {
    pub(crate) async fn inspect(&self) -> Result<Vec<Finding>> {
        let (version, settings) = tokio::join!(self.ask("srvr", ": "), self.ask("conf", "="));
        let version =
            version.get("Zookeeper version").and_then(|text| text.split(['-', ',']).next());
        let unknown = "3.6 or later (the command srvr gave no answer in plain text)";
        let tick = settings.get("tickTime").and_then(|tick| tick.parse().ok());
        let transport = if self.session.address.has_tls() { "TLS" } else { "plain text" };
        let durability = "clients cannot see it; keep forceSync at its default, yes";
        Ok(vec![
            Finding::new("version", format!("ZooKeeper {}", version.unwrap_or(unknown)), None),
            self.ensemble().await,
            self.lease(),
            self.ticks(tick.map(Duration::from_millis)).await,
            self.rights().await?,
            self.access(),
            Finding::new("transport", transport, None),
            Finding::new("durability", durability, None),
        ])
    }

    /// The fields of the first answer to a four-letter command. Servers refuse most by default.
    async fn ask(&self, command: &str, separator: &str) -> BTreeMap<String, String> {
        let hosts = self.session.address.hosts.split(',');
        let asking = hosts.filter(|_| !self.session.address.has_tls()).map(async |host| {
            let exchange = async {
                let (mut stream, mut answer) = (TcpStream::connect(host).await?, String::new());
                stream.write_all(command.as_bytes()).await?;
                stream.take(64 * 1024).read_to_string(&mut answer).await.map(|_| answer)
            };
            let answer = timeout(self.session.context.options().timeout / 4, exchange).await;
            let answer = answer.ok().and_then(std::io::Result::ok).unwrap_or_default();
            let fields = answer.lines().filter_map(|line| line.split_once(separator));
            fields.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
        });
        let answers: Vec<BTreeMap<_, _>> = futures_util::future::join_all(asking).await;
        answers.into_iter().find(|fields| !fields.is_empty()).unwrap_or_default()
    }

    async fn ensemble(&self) -> Finding {
        let config = match self.client.get_data(CONFIG_NODE).await {
            Ok((config, _)) => String::from_utf8_lossy(&config).into_owned(),
            Err(refusal) => {
                return Finding::new("ensemble", format!("{CONFIG_NODE}: {refusal}"), None);
            }
        };
        let is_voter = |line: &&str| line.starts_with("server.") && !line.contains(":observer");
        let voters = config.lines().filter(is_voter).count().max(1);
        let hosts = self.session.address.hosts.split(',').count();
        let fix = if voters < 3 {
            Some("run three servers, so that holds outlast the loss of one and of its disk")
        } else {
            (hosts == 1).then_some("list every server in the URL, unless this address leads to all")
        };
        Finding::new("ensemble", format!("voting servers: {voters}; in the URL: {hosts}"), fix)
    }

    fn lease(&self) -> Finding {
        let (asked, given) = (self.session.context.options().lease, self.client.session_timeout());
        let fix = "set lease to what the server gives, or change its maxSessionTimeout; a holder \
                   rides out shorter outages than the lease option suggests";
        let found = format!("the session time-out is {given:?}; the lease option is {asked:?}");
        Finding::new("lease", found, (given < asked).then_some(fix))
    }

    /// Guards end early by enough for a leader that hears of its sessions half a tick late.
    async fn ticks(&self, told: Option<Duration>) -> Finding {
        let lease = self.client.session_timeout();
        let (tick, found) = match told {
            Some(tick) => (tick, format!("{tick:?}")),
            None => match self.shortest_session().await.map(|shortest| shortest / 2) {
                Some(tick) => (tick, format!("at most {tick:?}, if minSessionTimeout is not set")),
                None => (Duration::ZERO, format!("unknown; it must be at most {:.1?}", lease / 3)),
            },
        };
        let fix = "raise the lease to three ticks or more, or a session can expire before its \
                   guards when its server is cut off";
        Finding::new("tickTime", found, (lease < 3 * tick).then_some(fix))
    }

    /// What the server makes of the shortest lease. By default it gives two ticks at least.
    async fn shortest_session(&self) -> Option<Duration> {
        let address = &self.session.address;
        let connector = address.connector(SHORTEST_LEASE).await.ok()?;
        let dialed =
            dial(address, &address.hosts, connector, None, SHORTEST_LEASE, SHORTEST_LEASE / 2)
                .await;
        let Ok(Dialed::Connected(client, driver)) = dialed else { return None };
        let shortest = client.session_timeout();
        drop(client);
        let _ = timeout(SHORTEST_LEASE, driver).await;
        Some(shortest)
    }

    /// Takes and frees a lock of its own, as one transaction that leaves nothing.
    async fn rights(&self) -> Result<Finding> {
        let parent = self.session.layout.parent(&format!("doctor-{}", Uuid::new_v4()));
        let claim = format!("{parent}/claim");
        let tried = self.change(vec![
            Step::Create(parent.clone(), b"", CreateMode::Container),
            Step::Create(claim.clone(), b"", CreateMode::Ephemeral),
            Step::Set(claim.clone(), b""),
            Step::Delete(claim, None),
            Step::Delete(parent, None),
        ]);
        let namespace = &self.session.layout.namespace;
        Ok(match tried.await? {
            Ok(()) => Finding::new("rights", format!("can lock and revoke in {namespace:?}"), None),
            Err(refusal) => Finding::new(
                "rights",
                format!("cannot lock in {namespace:?}: {refusal}"),
                Some("give this login the rights cdrwa on the namespace and all below it"),
            ),
        })
    }

    fn access(&self) -> Finding {
        if is_open(&self.namespace.acl) {
            let fix = "log in, and restrict the namespace: setAcl -R PATH auth::cdrwa";
            return Finding::new(
                "ACL",
                "anyone who reaches ZooKeeper can delete a claim",
                Some(fix),
            );
        }
        // A digest entry's id ends with the hash of its password.
        let entries = self.namespace.acl.iter().map(|entry| match entry.scheme() {
            "digest" => format!("digest:{}", entry.id().split(':').next().unwrap_or_default()),
            scheme => format!("{scheme}:{}", entry.id()),
        });
        Finding::new("ACL", entries.collect::<Vec<_>>().join(", "), None)
    }
}
