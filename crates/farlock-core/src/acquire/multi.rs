//! Taking several locks without deadlock.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Member, take};
use crate::{ErrorKind, Guard, Result};

/// Leaves one member for each lock, in order of first mention.
pub(super) fn merge(members: SmallVec<[Member; 1]>) -> Result<SmallVec<[Member; 1]>> {
    let mut merged = SmallVec::<[Member; 1]>::new();
    let mut seen = HashMap::<_, usize>::default();
    for member in members {
        match seen.entry((Arc::as_ptr(member.locks.client()), member.name.clone())) {
            Entry::Occupied(first) => merged[*first.get()].absorb(&member)?,
            Entry::Vacant(slot) => {
                slot.insert(merged.len());
                merged.push(member);
            }
        }
    }
    Ok(merged)
}

/// Takes the members in order of name, and gives one guard with parts in the members' order.
pub(super) async fn take_all(
    members: &[Member],
    patience: &(impl Fn() -> Duration + Sync),
) -> Result<Option<Guard>> {
    let mut order: Vec<(usize, &Member)> = members.iter().enumerate().collect();
    order.sort_by(|a, b| a.1.name.cmp(&b.1.name));
    let mut taken = Vec::new();
    for namesakes in order.chunk_by_mut(|a, b| a.1.name == b.1.name) {
        let Some(guards) = take_namesakes(namesakes, patience).await? else {
            release(taken).await;
            return Ok(None);
        };
        taken.extend(guards);
    }
    taken.sort_by_key(|&(index, _)| index);
    Ok(Some(Guard::join(taken.into_iter().map(|(_, guard)| guard))))
}

/// Takes one name in several stores. Stores have no order that all clients would agree on, so
/// this never waits for one while it holds another: it lets go, and waits for the busy one.
async fn take_namesakes(
    namesakes: &mut [(usize, &Member)],
    patience: &(impl Fn() -> Duration + Sync),
) -> Result<Option<Vec<(usize, Guard)>>> {
    loop {
        let mut taken = Vec::new();
        for &(index, member) in &*namesakes {
            let wait = if taken.is_empty() { patience() } else { Duration::ZERO };
            match take(member, wait).await? {
                Some(guard) => taken.push((index, guard)),
                None => break,
            }
        }
        let Some(&(_, busy)) = namesakes.get(taken.len()) else { return Ok(Some(taken)) };
        if taken.is_empty() {
            return Ok(None);
        }
        refuse_own_claim(busy, &taken).await?;
        namesakes.swap(0, taken.len());
        release(taken).await;
        if patience().is_zero() {
            return Ok(None);
        }
        // Two callers in step would otherwise keep trading places.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..10))).await;
    }
}

/// Two clients may be of one store, and then the multi-lock would wait for itself.
async fn refuse_own_claim(busy: &Member, taken: &[(usize, Guard)]) -> Result<()> {
    let queue = busy.locks.show(&busy.name).await?;
    let own = taken.iter().flat_map(|(_, guard)| guard.parts()).any(|part| {
        queue.holders().any(|holder| {
            holder.claimant.id == part.locks.claimant().id
                && holder.fence.ticket() == part.hold.fence().ticket()
                && crate::rule::combine(part.mode, busy.mode).is_none()
        })
    });
    if own {
        return Err(ErrorKind::Invalid.because(format_args!(
            "the multi-lock names {:?} twice, through two clients of one store",
            busy.name
        )));
    }
    Ok(())
}

/// Awaited, so that a caller who is told "busy" holds nothing.
async fn release(taken: Vec<(usize, Guard)>) {
    let _ = Guard::join(taken.into_iter().map(|(_, guard)| guard)).unlock().await;
}
