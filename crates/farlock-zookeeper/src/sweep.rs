//! Removing what nobody needs: claims that the client has forgotten, and parents without claims.
//!
//! The server reaps empty containers too, but only 10,000 a minute.

use std::sync::Arc;
use std::time::Duration;

use farlock_core::backend::{Action, Hint, Name, Op};
use farlock_core::{Moment, Result};
use tokio_util::sync::CancellationToken;
use zookeeper_client::Error as Refusal;

use crate::batch::Job;
use crate::layout::PARENT_MARK;
use crate::line::Line;
use crate::link::{Change, Fate, Link, Step};
use crate::look::Children;
use crate::node::Life;

/// A client keeps the parents of its free locks for this long, and no more than this many.
const IDLE_TIME: Duration = Duration::from_secs(2);
const IDLE_PARENTS: usize = 4096;

const PAGE: usize = 256;

#[derive(Default)]
pub(crate) struct Sweep {
    /// The last write to the sweep node that this client has seen.
    seen: Option<i64>,
    /// The names that a sweep under way has yet to visit.
    left: Vec<String>,
    /// Parents that have had a claim since this zxid are spared.
    spare_after: i64,
}

impl Link {
    /// Looks after this client's own nodes until it is `closing`.
    pub(crate) async fn tend(self: &Arc<Self>, closing: &CancellationToken) -> Result<()> {
        let lease = self.client.session_timeout();
        // The last connection's watches went with it.
        let waiting = self.session.ledger.lock().names(Line::has_waiters);
        for names in waiting.chunks(PAGE) {
            self.refresh(names.to_vec()).await?;
        }
        let mut cutoff = Moment::default();
        loop {
            let began = self.session.now();
            let pause = tokio::time::sleep((lease / 8).min(IDLE_TIME / 2));
            if closing.run_until_cancelled(pause).await.is_none() {
                return self.remove_idle_parents(cutoff, 0).await;
            }
            let now = self.session.now();
            let overdue = self.session.ledger.lock().overdue(now, lease);
            for names in overdue.chunks(PAGE) {
                self.release_overdue(names, lease).await?;
            }
            if now >= cutoff + IDLE_TIME {
                self.remove_idle_parents(cutoff, IDLE_PARENTS).await?;
                self.session.ledger.lock().shrink();
                cutoff = began;
            }
        }
    }

    /// A node lasts as long as its session, so one that the client does not renew, such as a claim
    /// that arrived after its release, would block its lock for ever.
    async fn release_overdue(self: &Arc<Self>, names: &[Name], lease: Duration) -> Result<()> {
        let _turn = self.session.turns.take(names).await;
        self.in_turn(names, async {
            let mut jobs = Vec::new();
            for name in names {
                let now = self.session.now();
                let ledger = &mut *self.session.ledger.lock();
                let claims = ledger.lines.get(name).into_iter().flat_map(|line| &line.claims);
                for claim in claims.filter(|claim| now >= claim.renewed + lease) {
                    let action = Action::Release { unkeep: false };
                    jobs.push(Job::new(Op { name: name.clone(), serial: claim.serial, action }));
                    ledger.hints.push(Hint::Gone(claim.serial));
                }
            }
            self.session.pass_on_hints();
            self.write(jobs.iter_mut().map(|job| (0, job)).collect()).await
        })
        .await
    }

    /// Batches wait for this, so that parents are removed as fast as they are made.
    pub(crate) async fn make_room(&self) -> Result<()> {
        if self.session.ledger.lock().idle_lines() <= IDLE_PARENTS + PAGE / 2 {
            return Ok(());
        }
        self.remove_idle_parents(Moment::default(), IDLE_PARENTS).await
    }

    async fn remove_idle_parents(&self, cutoff: Moment, limit: usize) -> Result<()> {
        let names = self.session.ledger.lock().evict(cutoff, limit);
        for names in names.chunks(2 * PAGE) {
            let parents = names.iter().map(|name| self.session.layout.parent(name));
            self.remove_empty(parents.collect(), i64::MAX).await?;
        }
        Ok(())
    }

    /// Deletes those of these parents that are farlock's and empty, and gives those with children.
    async fn remove_empty(&self, parents: Vec<String>, spare_after: i64) -> Result<Vec<String>> {
        let replies = self.data(&parents).await?;
        let (mut empty, mut used) = (Vec::new(), Vec::new());
        for (parent, reply) in parents.into_iter().zip(replies) {
            match reply {
                Ok((_, stat)) if stat.num_children > 0 => used.push(parent),
                Ok((data, stat)) if data == PARENT_MARK && stat.pzxid <= spare_after => {
                    empty.push(parent);
                }
                _ => {}
            }
        }
        self.delete_each(empty).await?;
        Ok(used)
    }

    /// Deletes what it can of `paths`: together at first, and apart if one of them is refused.
    pub(crate) async fn delete_each(&self, mut paths: Vec<String>) -> Result<()> {
        for apart in [false, true] {
            let change = |(index, path): (usize, &String)| Change {
                steps: vec![Step::Delete(path.clone(), None)],
                group: if apart { index } else { 0 },
            };
            let changes: Vec<_> = paths.iter().enumerate().map(change).collect();
            let mut fates = self.commit(&changes).await?.into_iter();
            paths.retain(|_| matches!(fates.next(), Some(Fate::Undone)));
        }
        Ok(())
    }

    /// Removes a page of what dead clients left: empty parents, and kept nodes whose time is up.
    pub(crate) async fn sweep(&self) -> Result<bool> {
        if self.session.sweep.lock().left.is_empty() {
            self.begin_sweep().await?;
        }
        let (names, spare_after, more) = {
            let mut sweep = self.session.sweep.lock();
            let rest = sweep.left.len().saturating_sub(2 * PAGE);
            (sweep.left.split_off(rest), sweep.spare_after, rest > 0)
        };
        let parents = names.iter().map(|name| self.session.layout.parent(name));
        let used = self.remove_empty(parents.collect(), spare_after).await?;
        let mut kept = Vec::new();
        for (parent, reply) in used.iter().zip(self.children(&used).await?) {
            let nodes = Children::parse(parent, reply).nodes;
            // One whose holder lives is that holder's business.
            let claims = nodes.iter().filter(|node| node.life == Life::Kept);
            let alone = claims.filter(|twin| {
                !nodes.iter().any(|node| node.life == Life::Session && twin.is_twin_of(node))
            });
            kept.extend(alone.map(|node| format!("{parent}/{}", node.name)));
        }
        self.remove_lapsed(&kept).await?;
        Ok(more)
    }

    /// A client sweeps only if no other has since it last looked, so one does it for all.
    async fn begin_sweep(&self) -> Result<()> {
        let node = &self.session.layout.sweep;
        let failed = |refusal| self.failed(refusal);
        let last = self.client.check_stat(node).await.map_err(failed)?;
        let last = last.ok_or_else(|| failed(Refusal::NoNode))?;
        let seen = self.session.sweep.lock().seen.replace(last.mzxid);
        if seen.is_some_and(|seen| seen != last.mzxid) {
            return Ok(());
        }
        let began = self.client.set_data(node, b"", None).await.map_err(failed)?;
        self.session.sweep.lock().seen = Some(began.mzxid);
        let mut left = self.names().await?;
        left.retain(|name| !self.session.ledger.lock().lines.contains_key(name.as_str()));
        *self.session.sweep.lock() =
            Sweep { seen: Some(began.mzxid), left, spare_after: last.mzxid };
        Ok(())
    }
}
