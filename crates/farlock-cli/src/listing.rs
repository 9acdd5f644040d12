//! `list`, `show` and `revoke`.

use farlock::{ClaimInfo, Fence, Locks, Mode, Queue};
use serde_json::{Value, json};

use crate::failure::{NO, Result};
use crate::output::{columns, counted, note, print, roughly};

const HEADER: [&str; 9] =
    ["NAME", "STATE", "MODE", "HOST", "PID", "AGE", "LEASE LEFT", "FENCE", "LABEL"];

pub(crate) async fn list(locks: &Locks, prefix: &str, json: bool) -> Result<u8> {
    let queues = locks.list(prefix).await?;
    if json {
        print(format_args!("{:#}", queues.iter().map(queue_json).collect::<Value>()))?;
    } else if !queues.is_empty() {
        print(table(&queues))?;
    } else if prefix.is_empty() {
        note(format_args!("no lock is in use {}", within(locks)));
    } else {
        note(format_args!("no lock that starts with {prefix:?} is in use {}", within(locks)));
    }
    Ok(0)
}

pub(crate) async fn show(locks: &Locks, name: &str, json: bool) -> Result<u8> {
    let queue = locks.show(name).await?;
    if json {
        print(format_args!("{:#}", queue_json(&queue)))?;
    } else if queue.damaged || !queue.claims.is_empty() {
        print(table(&[queue]))?;
    } else {
        print(format_args!("{name:?} is free {}", within(locks)))?;
    }
    Ok(0)
}

pub(crate) async fn revoke(locks: &Locks, name: &str, fence: Option<Fence>) -> Result<u8> {
    let revoked = locks.revoke(name, fence).await?;
    if revoked == 0 {
        let such = fence.map(|fence| format!(" with fence {fence}")).unwrap_or_default();
        note(format_args!("{name:?} has no holder{such} {}", within(locks)));
        return Ok(NO);
    }
    print(format_args!(
        "revoked {} of {name:?}; a holder keeps its place until it stops or its lease ends",
        counted(revoked, "holder", "holders")
    ))?;
    Ok(0)
}

/// The wrong namespace is the likeliest reason for finding nothing.
fn within(locks: &Locks) -> String {
    format!("in namespace {}", locks.options().namespace)
}

fn table(queues: &[Queue]) -> String {
    let mut rows = vec![HEADER.map(String::from)];
    for Queue { name, claims, damaged } in queues {
        if *damaged {
            rows.push([name, "damaged", "-", "-", "-", "-", "-", "-", ""].map(String::from));
        }
        rows.extend(claims.iter().map(|claim| {
            [
                name.clone(),
                state(claim).to_owned(),
                mode(claim.mode),
                claim.claimant.host.clone(),
                claim.claimant.pid.to_string(),
                roughly(claim.age),
                claim.lease_left.map_or_else(|| "-".to_owned(), roughly),
                claim.fence.to_string(),
                claim.claimant.label.clone().unwrap_or_default(),
            ]
        }));
    }
    columns(rows)
}

fn state(claim: &ClaimInfo) -> &'static str {
    match (claim.revoked, claim.granted) {
        (true, _) => "revoked",
        (false, true) => "holding",
        (false, false) => "waiting",
    }
}

/// In the words of `run`'s options.
fn mode(mode: Mode) -> String {
    match mode {
        Mode::Exclusive | Mode::Write => "exclusive".to_owned(),
        Mode::Read => "shared".to_owned(),
        Mode::Permits { .. } => mode.to_string(),
    }
}

fn queue_json(queue: &Queue) -> Value {
    json!({
        "name": queue.name,
        "damaged": queue.damaged,
        "holders": queue.holders().map(claim_json).collect::<Value>(),
        "waiters": queue.waiters().map(claim_json).collect::<Value>(),
    })
}

fn claim_json(claim: &ClaimInfo) -> Value {
    let (mode, permits) = match claim.mode {
        Mode::Permits { count, limit } => {
            ("permits".to_owned(), json!({ "count": count, "limit": limit }))
        }
        other => (mode(other), Value::Null),
    };
    json!({
        "mode": mode,
        "permits": permits,
        "host": claim.claimant.host,
        "pid": claim.claimant.pid,
        "label": claim.claimant.label,
        "client": claim.claimant.id.to_string(),
        "age_ms": claim.age.as_millis() as u64,
        "lease_left_ms": claim.lease_left.map(|left| left.as_millis() as u64),
        // Many JSON readers would round a number this large.
        "fence": claim.fence.to_string(),
        "revoked": claim.revoked,
    })
}
