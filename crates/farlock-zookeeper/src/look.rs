//! Listing queues, and watching for the moment to list them again.

use std::sync::Arc;

use farlock_core::Result;
use farlock_core::backend::{Hint, Name};
use zookeeper_client::Error as Refusal;

use crate::errors;
use crate::line::{Blocker, Line, Place, Watch, own_serial};
use crate::link::{Link, Reply};
use crate::node::{Life, Node};

/// A lock's nodes, and why they are not all that is there.
pub(crate) struct Children {
    pub(crate) nodes: Vec<Node>,
    pub(crate) fault: Option<farlock_core::Error>,
}

impl Children {
    pub(crate) fn parse(parent: &str, names: Reply<Vec<String>>) -> Self {
        let mut children = Self { nodes: Vec::new(), fault: None };
        match names {
            Ok(names) => {
                children.nodes.reserve_exact(names.len());
                for name in names {
                    match Node::parse(parent, name) {
                        Ok(node) => children.nodes.push(node),
                        Err(fault) => children.fault = Some(fault),
                    }
                }
            }
            Err(Refusal::NoNode) => {}
            Err(refusal) => children.fault = Some(errors::at(parent, refusal)),
        }
        children
    }
}

impl Link {
    /// Lists those of `names` whose lines are `chosen`.
    pub(crate) fn look_at<'a>(
        &self,
        names: impl Iterator<Item = &'a Name>,
        chosen: impl Fn(&Line) -> bool,
    ) -> impl Future<Output = Result<()>> {
        let ledger = self.session.ledger.lock();
        let names = names.filter(|name| ledger.lines.get(*name).is_some_and(&chosen));
        self.begin_look(names.cloned().collect())
    }

    /// Asks for the listings now, and brings the lines up to date when it is awaited.
    pub(crate) fn begin_look(
        &self,
        mut names: Vec<Name>,
    ) -> impl Future<Output = Result<()>> + use<'_> {
        names.sort_unstable();
        names.dedup();
        let parents: Vec<_> = names.iter().map(|name| self.session.layout.parent(name)).collect();
        let listing = self.children(&parents);
        async move {
            let (mut strays, mut kept) = (Vec::new(), Vec::new());
            for ((name, parent), reply) in names.iter().zip(&parents).zip(listing.await?) {
                let ledger = &mut *self.session.ledger.lock();
                let line = ledger.lines.entry(name.clone()).or_default();
                line.has_parent = reply != Err(Refusal::NoNode);
                line.is_private = false;
                let unreadable = line.has_parent && reply.is_err();
                let children = Children::parse(parent, reply);
                line.fault = children.fault;
                if unreadable {
                    continue;
                }
                line.listed(ledger.client, children.nodes, &mut ledger.hints);
                let with_name = |node: &Node| (name.clone(), node.clone());
                if line.in_doubt {
                    let unplaced = line.claims.iter().filter(|claim| claim.place.is_none());
                    let unplaced: Vec<_> = unplaced.map(|claim| claim.serial).collect();
                    let own = |node: &&Node| {
                        own_serial(node, ledger.client)
                            .is_some_and(|serial| unplaced.binary_search(&serial).is_ok())
                    };
                    strays.extend(line.queue.iter().filter(own).map(with_name));
                }
                kept.extend(line.contenders().filter(|n| n.life == Life::Kept).map(with_name));
            }
            self.adopt(strays).await?;
            self.drop_lapsed(kept).await
        }
    }

    /// Takes up the nodes whose creation went unanswered.
    async fn adopt(&self, strays: Vec<(Name, Node)>) -> Result<()> {
        let layout = &self.session.layout;
        let paths: Vec<_> = strays.iter().map(|(name, n)| layout.child(name, &n.name)).collect();
        for ((name, node), reply) in strays.iter().zip(self.data(&paths).await?) {
            let stat = match reply {
                Ok((_, stat)) => stat,
                Err(Refusal::NoNode) => continue,
                Err(refusal) => return Err(self.failed(refusal)),
            };
            let mut ledger = self.session.ledger.lock();
            // An expired session's node may be there for a moment more.
            if let Some(claim) = node.id.and_then(|id| ledger.claim(name, id.serial))
                && stat.ephemeral_owner == self.client.session_id().0
            {
                let ticket = self.namespace.ticket(stat.czxid);
                claim.place = Some(Place { sequence: node.sequence, ticket, since: stat.ctime });
            }
        }
        Ok(())
    }

    /// Takes the kept nodes whose time is up out of the store and of their lines.
    async fn drop_lapsed(&self, kept: Vec<(Name, Node)>) -> Result<()> {
        let layout = &self.session.layout;
        let paths: Vec<_> = kept.iter().map(|(name, n)| layout.child(name, &n.name)).collect();
        for ((name, node), removed) in kept.iter().zip(self.remove_lapsed(&paths).await?) {
            let mut ledger = self.session.ledger.lock();
            let line = ledger.line(name);
            match removed {
                Ok(true) => line.queue.retain(|other| other != node),
                Ok(false) => {}
                Err(fault) => line.fault = Some(fault),
            }
        }
        Ok(())
    }

    /// Sees to it that the line has the one watch that it needs.
    pub(crate) fn watch(self: &Arc<Self>, name: &Name, line: &mut Line) {
        let client = self.session.context.claimant().id;
        let Some(blocker) = line.blocker(client).filter(|_| line.fault.is_none()) else {
            line.watch = None;
            return;
        };
        if line.watch.as_ref().is_some_and(|w| w.blocker == blocker && !w.over.is_cancelled()) {
            return;
        }
        let over = self.ended.child_token();
        let _stop = over.clone().drop_guard();
        line.watch = Some(Box::new(Watch { blocker: blocker.clone(), over: over.clone(), _stop }));
        let (link, name) = (self.clone(), name.clone());
        self.session.context.keeper().spawn(async move {
            // After an error, the client's next poll sets the watch again.
            let moved = over.run_until_cancelled(link.until_moved(&name, &blocker)).await;
            over.cancel();
            if moved == Some(Ok(())) {
                let _ = link.refresh(vec![name]).await;
            }
        });
    }

    async fn until_moved(&self, name: &str, blocker: &Blocker) -> Reply<()> {
        let layout = &self.session.layout;
        let watched = async {
            match blocker {
                Blocker::Node(node) => {
                    let (.., watch) =
                        self.client.get_and_watch_data(&layout.child(name, node)).await?;
                    watch.changed().await;
                    Ok(())
                }
                Blocker::AnyOf { before, count } => loop {
                    let parent = layout.parent(name);
                    let (names, watch) = self.client.list_and_watch_children(&parent).await?;
                    let nodes = Children::parse(&parent, Ok(names)).nodes;
                    if nodes.iter().filter(|node| node.sequence < *before).count() != *count {
                        return Ok(());
                    }
                    watch.changed().await;
                },
            }
        };
        match watched.await {
            Err(Refusal::NoNode) => Ok(()),
            other => other,
        }
    }

    /// Lists locks again, and tells their waiters what has come of it.
    pub(crate) async fn refresh(self: &Arc<Self>, names: Vec<Name>) -> Result<()> {
        let _turn = self.session.turns.take(&names).await;
        self.in_turn(&names, async {
            self.look_at(names.iter(), Line::has_waiters).await?;
            let ledger = &mut *self.session.ledger.lock();
            let lines = names.iter().filter_map(|name| ledger.lines.get(name));
            let troubled = lines.filter(|line| line.fault.is_some()).flat_map(|line| &line.claims);
            ledger.hints.extend(troubled.map(|claim| Hint::Look(claim.serial)));
            Ok(())
        })
        .await
    }
}
