//! Which node of a cluster has which bucket, and who its primaries are.

use std::ops::RangeInclusive;

use farlock_core::{ErrorKind, Result};
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;

use super::buckets::{BUCKETS, slot};
use crate::errors::unreadable;
use crate::net::{Address, Dialer, Socket};

/// It only routes: a wrong entry costs a redirection or a retry, never exclusion.
#[derive(Default)]
pub(crate) struct Topology(Mutex<Map>);

#[derive(Default)]
struct Map {
    members: Vec<Member>,
    owners: [Option<Address>; BUCKETS],
}

/// One line of `CLUSTER NODES`.
#[derive(Clone)]
struct Member {
    id: String,
    address: Address,
    /// By IP address and by host name, either of which a redirection may use.
    aliases: Vec<Address>,
    speaks: bool,
    failed: bool,
    replicates: String,
    epoch: u64,
    slots: Vec<RangeInclusive<u16>>,
}

impl Member {
    fn parse(line: &str, speaker: &Address, tls: bool) -> Option<Self> {
        let mut words = line.split(' ');
        let (id, location, flags) = (words.next()?, words.next()?, words.next()?);
        let (replicates, epoch) = (words.next()?, words.nth(2)?.parse().ok()?);
        let (ip, rest) = location.split_once('@')?;
        let mut aliases = vec![Address::announced(ip, speaker)?];
        let name = rest.split(',').nth(1).filter(|name| !name.is_empty());
        aliases.extend(name.map(|name| Address { host: name.to_owned(), port: aliases[0].port }));
        let has = |flag| flags.split(',').any(|each| each == flag);
        // Slots on the move are in brackets, and are also listed with their owner.
        let range = |word: &str| {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        Some(Self {
            id: id.to_owned(),
            // Certificates are mostly for names.
            address: if tls { aliases.last() } else { aliases.first() }?.clone(),
            aliases,
            speaks: has("myself"),
            failed: has("fail"),
            replicates: replicates.to_owned(),
            epoch,
            slots: words.skip(1).filter_map(range).collect(),
        })
    }

    fn has_slots(&self) -> bool {
        !self.slots.is_empty()
    }
}

async fn view(socket: &mut Socket, tls: bool) -> Result<Vec<Member>> {
    let text: String = socket.query(&["CLUSTER", "NODES"]).await?;
    let members = text.lines().map(|line| Member::parse(line, &socket.address, tls));
    let members = members.collect::<Option<Vec<_>>>().ok_or_else(|| unreadable(&socket.address))?;
    Ok(members.into_iter().filter(|member| member.address.port != 0).collect())
}

impl Topology {
    pub(crate) fn is_known(&self) -> bool {
        !self.0.lock().members.is_empty()
    }

    pub(super) fn owner(&self, bucket: usize) -> Option<Address> {
        self.0.lock().owners[bucket].clone()
    }

    pub(crate) fn any_owner(&self) -> Option<Address> {
        self.owner(fastrand::usize(..BUCKETS))
    }

    /// How many nodes have slots, and so a vote.
    pub(super) fn primaries(&self) -> usize {
        self.0.lock().members.iter().filter(|member| member.has_slots()).count()
    }

    pub(super) fn replicas_of(&self, address: &Address) -> usize {
        let members = &self.0.lock().members;
        let primary = members.iter().find(|member| member.aliases.contains(address));
        let follows = |member: &&Member| primary.is_some_and(|one| one.id == member.replicates);
        members.iter().filter(follows).count()
    }

    /// Notes a redirection, and gives the address to follow it to.
    pub(super) fn redirect(&self, bucket: usize, to: Address, for_good: bool) -> Address {
        let mut map = self.0.lock();
        let member = map.members.iter().find(|member| member.aliases.contains(&to));
        let address = member.map_or(to, |member| member.address.clone());
        if for_good {
            map.owners[bucket] = Some(address.clone());
        }
        address
    }

    pub(super) async fn learn_from(&self, socket: &mut Socket, dialer: &Dialer) -> Result<()> {
        self.adopt(view(socket, dialer.uses_tls()).await?, &mut [0; BUCKETS]);
        Ok(())
    }

    /// Asks every node. For each bucket the latest epoch wins, as it does in the cluster.
    pub(super) async fn refresh(&self, dialer: &Dialer, seeds: &[Address]) {
        let (mut views, mut epochs) = (self.views(dialer, seeds), [0; BUCKETS]);
        while let Some(view) = views.next().await {
            view.into_iter().for_each(|members| self.adopt(members, &mut epochs));
        }
    }

    fn adopt(&self, members: Vec<Member>, epochs: &mut [u64; BUCKETS]) {
        let mut map = self.0.lock();
        for (bucket, epoch) in epochs.iter_mut().enumerate() {
            let has = |member: &&Member| member.slots.iter().any(|s| s.contains(&slot(bucket)));
            if let Some(owner) = members.iter().find(has).filter(|owner| owner.epoch >= *epoch) {
                (*epoch, map.owners[bucket]) = (owner.epoch, Some(owner.address.clone()));
            }
        }
        // A node that has been reset knows only itself.
        if members.iter().any(Member::has_slots) || map.members.is_empty() {
            map.members = members;
        }
    }

    /// Whether a majority of the primaries has slots at `address` and does not think it failed. An
    /// automatic failover needs a majority that does. `CLUSTER FAILOVER FORCE` and `TAKEOVER` do not,
    /// so the old primary is backed until a majority has heard of them, and for good if it is the
    /// only primary and is cut off.
    pub(crate) async fn backs(&self, dialer: &Dialer, address: &Address) -> Result<bool> {
        let mut views = self.views(dialer, &[]);
        let (mut backers, mut primaries, mut failure) = (Vec::new(), 0, None);
        while let Some(view) = views.next().await {
            let Ok(members) = view.map_err(|error| failure = Some(error)) else { continue };
            let voters = || members.iter().filter(|member| member.has_slots());
            primaries = primaries.max(voters().count());
            if voters().any(|member| member.aliases.contains(address) && !member.failed)
                && let Some(speaker) = voters().find(|member| member.speaks)
                && !backers.contains(&speaker.id)
            {
                backers.push(speaker.id.clone());
            }
            if backers.len() > primaries / 2 {
                return Ok(true);
            }
        }
        failure.map_or(Ok(false), |error| {
            Err(ErrorKind::Unavailable.because(format_args!(
                "only {} of the cluster's {primaries} primaries back it ({})",
                backers.len(),
                error.cause()
            )))
        })
    }

    fn views<'a>(
        &self,
        dialer: &'a Dialer,
        seeds: &[Address],
    ) -> impl Stream<Item = Result<Vec<Member>>> + Unpin + use<'a> {
        let mut nodes: Vec<_> = self.0.lock().members.iter().map(|m| m.address.clone()).collect();
        let unlisted: Vec<_> = seeds.iter().filter(|seed| !nodes.contains(seed)).cloned().collect();
        nodes.extend(unlisted);
        let ask = move |node: Address| async move {
            view(&mut dialer.open(&node).await?, dialer.uses_tls()).await
        };
        nodes.into_iter().map(ask).collect::<FuturesUnordered<_>>()
    }
}
