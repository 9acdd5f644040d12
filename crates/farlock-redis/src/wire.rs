//! The bytes that go to the scripts and come back.

use std::time::Duration;

use farlock_core::backend::{Action, Context, Hint, Op, Outcome, Serial, Ticket};
use farlock_core::{ClaimInfo, Claimant, Error, ErrorKind, Fence, Mode, Queue, limits, rule};
use redis::Cmd;
use uuid::Uuid;

/// Writes one client's batches for `apply.lua`.
pub(crate) struct Encoder {
    client: Uuid,
    settings: Vec<u8>,
    claimant: Vec<u8>,
}

impl Encoder {
    pub(crate) fn new(context: &Context) -> Self {
        let (Claimant { id, host, pid, label }, options) = (context.claimant(), context.options());
        let host = &host.as_bytes()[..host.len().min(255)];
        let label = label.as_deref().unwrap_or_default().as_bytes();
        let max_claims = (limits::CLAIMS_PER_LOCK as u32).to_be_bytes();
        Self {
            client: *id,
            settings: [&micros(options.lease)[..], &micros(options.restart_grace), &max_claims]
                .concat(),
            claimant: [&pid.to_be_bytes()[..], &[host.len() as u8], host, label].concat(),
        }
    }

    pub(crate) fn write(&self, batch: &[Op], command: &mut Cmd) {
        let releases = batch.iter().take_while(|op| is_release(op)).count() as u32;
        let first_claim =
            batch.iter().rposition(|op| !is_claim(op)).map_or(1, |last| last + 2) as u32;
        let actions: Vec<u8> = batch.iter().map(|op| action_code(op.action)).collect();
        command.arg(
            [&self.settings[..], &releases.to_be_bytes(), &first_claim.to_be_bytes()].concat(),
        );
        command.arg(&self.claimant).arg(actions);
        for op in batch {
            command.arg(op.name.as_bytes());
        }
        let mut detail = [b"L", &self.client.as_bytes()[..]].concat();
        let shared = detail.len();
        for op in batch {
            detail.truncate(shared);
            detail.extend(op.serial.to_be_bytes());
            write_operands(op.action, &mut detail);
            command.arg(&detail);
        }
    }
}

fn is_release(op: &Op) -> bool {
    matches!(op.action, Action::Release { .. })
}

fn is_claim(op: &Op) -> bool {
    matches!(op.action, Action::Claim { .. })
}

fn micros(duration: Duration) -> [u8; 8] {
    (duration.as_micros() as f64).to_be_bytes()
}

fn action_code(action: Action) -> u8 {
    match action {
        Action::Release { unkeep: false } => 1,
        Action::Release { unkeep: true } => 2,
        Action::Claim { wait: false, .. } => 3,
        Action::Claim { wait: true, .. } => 4,
        Action::Check { .. } => 5,
        Action::Renew { .. } => 6,
        Action::Downgrade { .. } => 7,
        Action::Keep { .. } => 8,
    }
}

fn write_operands(action: Action, detail: &mut Vec<u8>) {
    let (ticket, duration) = match action {
        Action::Release { .. } => return,
        Action::Claim { mode, .. } => {
            let (kind, count, limit) = match mode {
                Mode::Exclusive => (1, 0, 0),
                Mode::Write => (2, 0, 0),
                Mode::Read => (3, 0, 0),
                Mode::Permits { count, limit } => (4, count, limit),
            };
            detail.push(kind);
            detail.extend(count.to_be_bytes());
            return detail.extend(limit.to_be_bytes());
        }
        Action::Check { ticket } | Action::Renew { ticket } | Action::Downgrade { ticket } => {
            (ticket, Duration::ZERO)
        }
        Action::Keep { ticket, duration } => (ticket, duration),
    };
    detail.extend((ticket as f64).to_be_bytes());
    detail.extend(micros(duration));
}

/// Reads the reply of `apply.lua`.
pub(crate) fn outcomes(batch: &[Op], reply: &[u64]) -> Option<Vec<Outcome>> {
    let (&ticket, others) = reply.split_first()?;
    let usual = |op| if is_claim(op) { Outcome::Granted { ticket } } else { Outcome::Released };
    let mut outcomes: Vec<Outcome> = batch.iter().map(usual).collect();
    let (others, []) = others.as_chunks() else { return None };
    for &[number, code, ticket, ahead] in others {
        let index = usize::try_from(number).ok()?.checked_sub(1)?;
        let name = &batch.get(index)?.name;
        outcomes[index] = match code {
            1 => Outcome::Granted { ticket },
            2 => Outcome::Queued { ticket, ahead: ahead.try_into().ok()? },
            3 => Outcome::Busy,
            4 => Outcome::Revoked,
            5 => Outcome::Released,
            6 => Outcome::Gone,
            7 => Outcome::Failed(rule::mixed(name)),
            8 => Outcome::Failed(rule::full(name)),
            9 => Outcome::Failed(damaged(name)),
            10 => Outcome::Failed(rule::in_grace(Duration::from_micros(ticket))),
            _ => return None,
        };
    }
    Some(outcomes)
}

pub(crate) fn damaged(name: &str) -> Error {
    ErrorKind::Damaged.because(format_args!(
        "Redis has something unreadable for {name:?}; once nobody holds that lock, HDEL its field"
    ))
}

pub(crate) fn wake_channel(client: Uuid) -> Vec<u8> {
    [b"farlock:wake:", &client.as_bytes()[..]].concat()
}

/// Reads a published message: serials, each with its ticket if it is granted.
pub(crate) fn hints(message: &[u8]) -> impl Iterator<Item = Hint> {
    let (words, _) = message.as_chunks::<8>();
    words.as_chunks().0.iter().map(|&[serial, ticket]| {
        let serial = Serial::from_be_bytes(serial);
        match f64::from_be_bytes(ticket) as Ticket {
            0 => Hint::Look(serial),
            ticket => Hint::Granted { serial, ticket },
        }
    })
}

type ListedClaim = (Vec<u8>, Vec<u8>, u8, u32, u32, Ticket, bool, bool, i64, i64);
pub(crate) type ListedLock = (Vec<u8>, bool, Vec<ListedClaim>);

/// Reads one lock of a listing by `errands.lua`.
pub(crate) fn queue((name, damaged, claims): ListedLock) -> Queue {
    let claims: Option<Vec<_>> = claims.into_iter().map(claim).collect();
    Queue {
        name: String::from_utf8_lossy(&name).into_owned(),
        damaged: damaged || claims.is_none(),
        claims: claims.unwrap_or_default(),
    }
}

fn claim(listed: ListedClaim) -> Option<ClaimInfo> {
    let (id, claimant, kind, count, limit, ticket, granted, revoked, age, left) = listed;
    let (client, serial) = id.split_first_chunk()?;
    let (pid, rest) = claimant.split_first_chunk()?;
    let (&host_length, rest) = rest.split_first()?;
    let (host, label) = rest.split_at_checked(host_length.into())?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let modes = [Mode::Exclusive, Mode::Write, Mode::Read, Mode::Permits { count, limit }];
    Some(ClaimInfo {
        claimant: Claimant {
            id: Uuid::from_bytes(*client),
            host: text(host),
            pid: u32::from_be_bytes(*pid),
            label: (!label.is_empty()).then(|| text(label)),
        },
        serial: Serial::from_be_bytes(serial.try_into().ok()?),
        mode: *modes.get(usize::from(kind).checked_sub(1)?)?,
        fence: Fence::of_ticket(ticket),
        granted,
        revoked,
        age: Duration::from_micros(age.try_into().ok()?),
        lease_left: Some(Duration::from_micros(left.try_into().ok()?)),
    })
}
