//! From a handle to a guard.
//!
//! Every claim belongs to a [`Guard`] from before it is sent, so a dropped future releases it.

mod member;
mod multi;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use member::Member;
use smallvec::SmallVec;
use tokio::sync::oneshot;
use tracing::Instrument;

use crate::guard::{Answer, Part, heard};
use crate::hold::Hold;
use crate::state::Request;
use crate::{Acquiring, ErrorKind, Guard, Moment, Result, telemetry};

pub(crate) fn acquire<T: 'static>(
    mut members: SmallVec<[Member; 1]>,
    wait: Duration,
    finish: fn(Option<Guard>) -> Result<T>,
) -> Acquiring<T> {
    let span = tracing::debug_span!("acquire", lock = ?members.first().map(|first| &first.name));
    let acquiring = async move {
        let timer = telemetry::Timer::start();
        let result = take_valid(&mut members, wait).await;
        telemetry::acquired(timer, &result);
        finish(result?)
    };
    Box::pin(acquiring.instrument(span))
}

/// This is the hot path, so the rarer ones are boxed to keep its future small.
async fn take_valid(members: &mut SmallVec<[Member; 1]>, wait: Duration) -> Result<Option<Guard>> {
    members.iter().try_for_each(Member::check)?;
    let Some(first) = members.first() else {
        return Err(ErrorKind::Invalid.because("a multi-lock needs at least one member"));
    };
    let clock = first.locks.client().clock();
    let until = if wait == Duration::MAX { Moment::NEVER } else { clock.now() + wait };
    let patience = move || if until == Moment::NEVER { Duration::MAX } else { until - clock.now() };
    if members.len() > 1 {
        *members = multi::merge(std::mem::take(members))?;
    }
    loop {
        let guard = match &**members {
            [only] => take(only, patience()).await?,
            several => Box::pin(multi::take_all(several, &patience)).await?,
        };
        let Some(guard) = guard else { return Ok(None) };
        let keeps = members.iter().any(|member| !member.min_hold.is_zero());
        if keeps && !Box::pin(keep(members, &guard)).await? {
            continue;
        }
        // A member may have been lost while others were awaited, or the task left unpolled.
        if guard.is_held() {
            for (member, part) in members.iter().zip(guard.parts()) {
                start_limits(member, part);
            }
            return Ok(Some(guard));
        }
    }
}

async fn take(member: &Member, wait: Duration) -> Result<Option<Guard>> {
    let (guard, mut answer) = enter(member, !wait.is_zero())?;
    if !wait.is_zero() && wait != Duration::MAX {
        match Box::pin(tokio::time::timeout(wait, &mut answer)).await {
            Ok(answer) => return Ok(heard(answer)?.then_some(guard)),
            Err(_) => guard.parts().iter().for_each(|part| {
                part.locks.client().step(|state, now| state.lose_patience(now, part.place));
            }),
        }
    }
    Ok(heard(answer.await)?.then_some(guard))
}

fn enter(member: &Member, patient: bool) -> Result<(Guard, Answer)> {
    let (reply, answer) = oneshot::channel();
    let hold = Arc::new(Hold::new());
    let &Member { ref locks, ref name, mode, site, .. } = member;
    let party = member.party_for(patient);
    let request =
        Request { name: name.clone(), mode, party, site, patient, hold: hold.clone(), reply };
    let place = locks.client().step(|state, now| state.enter(now, request))?;
    Ok((Guard::of(Part { locks: locks.clone(), name: name.clone(), mode, place, hold }), answer))
}

/// Has the store keep each member for its `min_hold`. False if one was lost meanwhile.
async fn keep(members: &[Member], guard: &Guard) -> Result<bool> {
    for (member, part) in members.iter().zip(guard.parts()) {
        if !member.min_hold.is_zero() {
            let kept = part
                .request(|state, now, reply| state.keep(now, part.place, member.min_hold, reply));
            match heard(kept.await) {
                Err(error) if error.kind() != ErrorKind::Lost => return Err(error),
                Ok(true) => {}
                _ => return Ok(false),
            }
        }
    }
    Ok(true)
}

fn start_limits(member: &Member, part: &Part) {
    let client = member.locks.client();
    if let Some(max_hold) = member.max_hold {
        part.hold.cap(client.clock().now() + max_hold);
    }
    if !member.min_hold.is_zero() {
        client.step(|state, _| state.promise_keep(part.place));
    }
}
