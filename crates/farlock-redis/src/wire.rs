//! The bytes that go to the scripts and come back.

use std::time::Duration;

use farlock_core::backend::{Action, Context, Hint, Name, Op, Outcome, Serial, Ticket};
use farlock_core::{Claimant, Error, ErrorKind, Mode, limits, rule};
use redis::Cmd;
use uuid::Uuid;

/// Writes one client's batches for `apply.lua`.
pub(crate) struct Encoder {
    client: Uuid,
    settings: Vec<u8>,
    claimant: Vec<u8>,
}

/// A Redlock vote that `seal.lua` is to turn into a hold.
#[derive(Clone)]
pub(crate) struct Seal {
    pub(crate) name: Name,
    pub(crate) serial: Serial,
    pub(crate) mode: Mode,
    pub(crate) ticket: Ticket,
    /// Adds the claim if it is missing.
    pub(crate) spread: bool,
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

    pub(crate) fn write_seals(&self, seals: &[Seal], command: &mut Cmd) {
        command.arg(&self.settings).arg(&self.claimant);
        command.arg(seals.iter().map(|seal| u8::from(seal.spread)).collect::<Vec<_>>());
        for seal in seals {
            command.arg(seal.name.as_bytes());
        }
        for Seal { serial, mode, ticket, .. } in seals {
            let (client, serial) = (self.client.as_bytes(), serial.to_be_bytes());
            let (mode, ticket) = (pack_mode(kind(*mode), 1, 0), (*ticket as f64).to_be_bytes());
            command.arg([b"L", &client[..], &serial, &mode, &ticket].concat());
        }
    }
}

pub(crate) fn is_release(op: &Op) -> bool {
    matches!(op.action, Action::Release { .. })
}

pub(crate) fn is_claim(op: &Op) -> bool {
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

fn kind(mode: Mode) -> u8 {
    match mode {
        Mode::Exclusive => 1,
        Mode::Write => 2,
        Mode::Read => 3,
        Mode::Permits { .. } => 4,
    }
}

fn pack_mode(kind: u8, count: u32, limit: u32) -> [u8; 9] {
    let mut packed = [kind; 9];
    packed[1..5].copy_from_slice(&count.to_be_bytes());
    packed[5..].copy_from_slice(&limit.to_be_bytes());
    packed
}

fn write_operands(action: Action, detail: &mut Vec<u8>) {
    let (ticket, duration) = match action {
        Action::Release { .. } => return,
        Action::Claim { mode: mode @ Mode::Permits { count, limit }, .. } => {
            return detail.extend(pack_mode(kind(mode), count, limit));
        }
        Action::Claim { mode, .. } => return detail.extend(pack_mode(kind(mode), 0, 0)),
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
            // Only a Redlock vote gets this answer: it lost to the hold that has this ticket.
            11 => Outcome::Queued { ticket, ahead: 1 },
            12 => Outcome::Withheld { ticket, left: Duration::from_micros(ahead) },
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
