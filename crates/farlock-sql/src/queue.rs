//! One lock's rows, checked and in order.

use farlock_core::backend::Ticket;
use farlock_core::{ClaimInfo, Error, ErrorKind, Fence, Mode, rule};

use crate::record::{FREE, LockValue, MAX_TICKET, Record, parse_claimant, parse_mode};
use crate::{Micros, duration};

#[derive(Debug)]
pub(crate) struct Claim<'a> {
    pub(crate) value: LockValue,
    pub(crate) mode: Mode,
    pub(crate) record: &'a Record,
}

impl<'a> Claim<'a> {
    /// `Ok(None)` is an empty seat.
    pub(crate) fn of(record: &'a Record) -> Result<Option<Self>, Damage> {
        let in_range = |ticket| (0..MAX_TICKET).contains(&ticket);
        if !in_range(record.ticket) || !in_range(record.line_ticket) {
            return Err(Damage);
        }
        if record.slot.is_empty() && record.mode == FREE.as_bytes() {
            return Ok(None);
        }
        let is_placed = record.slot.is_empty()
            || (record.slot == record.value && record.ticket == record.line_ticket);
        match (record.value[..].try_into(), parse_mode(&record.mode)) {
            (Ok(value), Some(mode)) if is_placed && record.ticket > 0 => {
                Ok(Some(Self { value, mode, record }))
            }
            _ => Err(Damage),
        }
    }

    pub(crate) fn is_seated(&self) -> bool {
        self.record.slot.is_empty()
    }

    pub(crate) fn ticket(&self) -> Ticket {
        self.record.ticket as Ticket
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.record.revoked != 0
    }

    fn end(&self) -> Micros {
        self.record.expire_time.max(self.record.keep_time)
    }

    pub(crate) fn is_live(&self) -> bool {
        self.end() > self.record.now
    }
}

/// A row is not one that farlock wrote.
pub(crate) struct Damage;

impl Damage {
    pub(crate) fn error(self, name: &str) -> Error {
        ErrorKind::Damaged.because(format_args!(
            "the table farlock has a row for {name:?} that farlock did not write; delete that \
             lock's rows once nobody holds it"
        ))
    }
}

/// The front of a lock's queue as it is stored, expired claims included, and any claims further
/// back that were asked for.
pub(crate) struct Queue<'a> {
    pub(crate) claims: Vec<Claim<'a>>,
    /// How many of `claims` are the front.
    pub(crate) front: usize,
    /// Whether the front is all there is.
    pub(crate) is_whole: bool,
    /// How many of the front are granted. Expired claims count until a write has removed them,
    /// since a renewal may be on its way.
    pub(crate) granted: usize,
    pub(crate) line_ticket: i64,
}

impl<'a> Queue<'a> {
    /// `depth` is the most rows of the line that were read in order.
    pub(crate) fn of(records: &'a [Record], depth: usize) -> Result<Self, Damage> {
        let own_row = records.iter().find(|record| record.slot.is_empty());
        let (seat_ticket, line_ticket) = own_row.map_or((0, 0), |r| (r.ticket, r.line_ticket));
        let mut claims = Vec::new();
        for record in records {
            claims.extend(Claim::of(record)?);
        }
        claims.sort_by_key(Claim::ticket);
        claims.dedup_by(|a, b| a.record.slot == b.record.slot);
        let line = || claims.iter().filter(|claim| !claim.is_seated());
        if line().any(|claim| !(seat_ticket + 1..=line_ticket).contains(&claim.record.ticket)) {
            return Err(Damage);
        }
        let in_line = line().count();
        let front = claims.len() - in_line.saturating_sub(depth);
        let granted = rule::granted(claims[..front].iter().map(|claim| claim.mode));
        Ok(Self { claims, front, is_whole: in_line < depth, granted, line_ticket })
    }

    /// Whether claims behind the front might be granted too.
    pub(crate) fn is_too_shallow(&self) -> bool {
        !self.is_whole && self.granted == self.front
    }

    /// How many turns come before that of a claim of the front.
    pub(crate) fn turns_before(&self, index: usize) -> usize {
        let together =
            |from: usize| rule::granted(self.claims[from..=index].iter().map(|c| c.mode));
        let starts = std::iter::successors(Some(0), |&from| {
            Some(from + together(from).max(1)).filter(|&next| next <= index)
        });
        starts.count() - 1
    }

    /// The live claims, for people to read.
    pub(crate) fn describe(&self) -> Vec<ClaimInfo> {
        let live = || self.claims.iter().filter(|claim| claim.is_live());
        let granted = rule::granted(live().map(|claim| claim.mode));
        let describe = |(index, claim): (usize, &Claim)| {
            let (claimant, serial) = parse_claimant(&claim.value, &claim.record.claimant);
            ClaimInfo {
                claimant,
                serial,
                mode: claim.mode,
                fence: Fence::of_ticket(claim.ticket()),
                granted: index < granted,
                revoked: claim.is_revoked(),
                // A ticket is the time of arrival, or just after that of the claim before.
                age: duration(claim.record.now - claim.record.ticket),
                lease_left: Some(duration(claim.end() - claim.record.now)),
            }
        };
        live().enumerate().map(describe).collect()
    }
}
