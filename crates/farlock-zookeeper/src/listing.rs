//! What operators ask for: listings and revocation.

use std::time::Duration;

use farlock_core::backend::{Selection, Ticket};
use farlock_core::{ClaimInfo, Claimant, Fence, Queue, Result, rule};
use zookeeper_client::{Error as Refusal, Stat};

use crate::errors::{self, unavailable};
use crate::layout::name_of;
use crate::link::{Link, Step};
use crate::look::Children;
use crate::node::{self, Life, Node};
use crate::note::Note;

/// What Curator's `Revoker` writes, and a revocable Curator lock listens for.
const CURATOR_REVOKE: &[u8] = b"__REVOKE__";

/// A node, with all that is stored in it.
struct Stored {
    node: Node,
    data: Vec<u8>,
    stat: Stat,
}

impl Link {
    pub(crate) async fn list(&self, selection: Selection<'_>) -> Result<Vec<Queue>> {
        let now = self.stamp().await?.mtime;
        let names = match selection {
            Selection::Name(name) => vec![name.to_owned()],
            Selection::Prefix(_) => {
                self.names().await?.into_iter().filter(|name| selection.contains(name)).collect()
            }
        };
        let mut queues = Vec::new();
        // A page at a time, so that renewals get their turn on the connection.
        for names in names.chunks(512) {
            for (name, (stored, damaged)) in names.iter().zip(self.load(names).await?) {
                let claims = self.describe(&stored, now);
                let damaged = damaged || stored.iter().any(Stored::is_damaged);
                if damaged || !claims.is_empty() {
                    let claims = claims.into_iter().map(|(info, _)| info).collect();
                    queues.push(Queue { name: name.clone(), claims, damaged });
                }
            }
        }
        Ok(queues)
    }

    /// Every name that has a parent.
    pub(crate) async fn names(&self) -> Result<Vec<String>> {
        let children = self.client.list_children(&self.session.layout.namespace).await;
        let children = children.map_err(|refusal| self.failed(refusal))?;
        Ok(children.iter().filter_map(|child| name_of(child)).collect())
    }

    /// Each lock's nodes in order, and whether there is more that cannot be read.
    async fn load(&self, names: &[String]) -> Result<Vec<(Vec<Stored>, bool)>> {
        let parents: Vec<_> = names.iter().map(|name| self.session.layout.parent(name)).collect();
        let (mut locks, mut paths) = (Vec::new(), Vec::new());
        for (parent, reply) in parents.iter().zip(self.children(&parents).await?) {
            let mut children = Children::parse(parent, reply);
            node::sort(&mut children.nodes);
            paths.extend(children.nodes.iter().map(|node| format!("{parent}/{}", node.name)));
            locks.push(children);
        }
        let mut replies = self.data(&paths).await?.into_iter();
        let load = |children: Children| {
            let (mut stored, mut damaged) = (Vec::new(), children.fault.is_some());
            for (node, reply) in children.nodes.into_iter().zip(replies.by_ref()) {
                match reply {
                    Ok((data, stat)) => stored.push(Stored { node, data, stat }),
                    Err(refusal) => damaged |= refusal != Refusal::NoNode,
                }
            }
            (stored, damaged)
        };
        Ok(locks.into_iter().map(load).collect())
    }

    /// The live claims, each with its one or two nodes.
    fn describe<'a>(&self, stored: &'a [Stored], now: i64) -> Vec<(ClaimInfo, &'a [Stored])> {
        let claims = stored.chunk_by(|ahead, next| next.node.is_twin_of(&ahead.node));
        let mut live: Vec<_> =
            claims.filter_map(|nodes| Some((self.info(nodes.first()?, now)?, nodes))).collect();
        let granted = rule::granted(live.iter().map(|(info, _)| info.mode));
        live.iter_mut().take(granted).for_each(|(info, _)| info.granted = true);
        live
    }

    fn info(&self, Stored { node, data, stat }: &Stored, now: i64) -> Option<ClaimInfo> {
        let between = |from: i64, to: i64| {
            Duration::from_millis(to.saturating_sub(from).try_into().unwrap_or_default())
        };
        let (note, serial, revoked) = match node.id {
            Some(id) => {
                let mut note = Note::decode(data);
                note.claimant.id = id.client;
                (note, id.serial, node.life == Life::Session && stat.version != 0)
            }
            None => (Note::of(&curator_claimant(data)), 0, data == CURATOR_REVOKE),
        };
        let lease_left =
            note.until.filter(|_| node.life == Life::Kept).map(|end| between(now, end));
        let ticket = note.ticket.unwrap_or_else(|| self.namespace.ticket(stat.czxid));
        lease_left.is_none_or(|left| !left.is_zero()).then(|| ClaimInfo {
            claimant: note.claimant,
            serial,
            mode: node.mode,
            fence: Fence::of_ticket(ticket.min(Fence::MAX_TICKET)),
            granted: false,
            revoked,
            age: between(note.since.unwrap_or(stat.ctime), now),
            lease_left,
        })
    }

    /// Writes to the holder's node, which its next renewal notices, and deletes its twin.
    ///
    /// The holder may downgrade or gain a twin meanwhile, but not once its node has been written
    /// to, so this goes on until it finds nothing left to do.
    pub(crate) async fn revoke(&self, name: &str, ticket: Ticket) -> Result<bool> {
        let mut found = false;
        for _ in 0..5 {
            let now = self.stamp().await?.mtime;
            let (stored, _) = self.load(&[name.to_owned()]).await?.pop().unwrap_or_default();
            let is_meant =
                |info: &ClaimInfo| info.granted && info.fence == Fence::of_ticket(ticket);
            let claims = self.describe(&stored, now);
            let Some((info, nodes)) = claims.iter().find(|(info, _)| is_meant(info)) else {
                return Ok(found);
            };
            found = true;
            let steps = nodes.iter().filter_map(|Stored { node, data, .. }| {
                let path = self.session.layout.child(name, &node.name);
                match (node.life, node.id) {
                    (Life::Kept, _) => Some(Step::Delete(path, None)),
                    _ if info.revoked => None,
                    (_, Some(_)) => Some(Step::Set(path, data)),
                    (_, None) => Some(Step::Set(path, CURATOR_REVOKE)),
                }
            });
            let steps: Vec<_> = steps.collect();
            if steps.is_empty() {
                return Ok(true);
            }
            match self.change(steps).await? {
                Ok(()) | Err(Refusal::NoNode) => {}
                Err(refusal) => return Err(errors::at(&self.session.layout.parent(name), refusal)),
            }
        }
        Err(unavailable(format_args!("the holder of {name:?} keeps changing its node")))
    }
}

impl Stored {
    fn is_damaged(&self) -> bool {
        self.node.life == Life::Kept && Note::decode(&self.data).until.is_none()
    }
}

/// Curator stores its host's address, unless the application gives it something else.
fn curator_claimant(data: &[u8]) -> Claimant {
    let address = str::from_utf8(data).ok().and_then(|text| text.parse::<std::net::IpAddr>().ok());
    let host = address.map(|address| address.to_string()).unwrap_or_default();
    Claimant { host, label: Some("Curator".to_owned()), ..Claimant::default() }
}
