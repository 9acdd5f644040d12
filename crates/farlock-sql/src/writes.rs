//! The statements that change rows. Each is safe to run late or twice.
//!
//! MySQL's assignments see those to their left and SQLite's do not, so a column is assigned only
//! after every assignment that needs its old value.

use std::fmt::Write;

use farlock_core::Mode;
use farlock_core::backend::Ticket;

use crate::dialect::{joined, literal};
use crate::queue::Claim;
use crate::reads::{Key, in_lines, list};
use crate::record::{FREE, Header, LockValue, MAX_TICKET, mode_text};
use crate::{Dialect, Micros};

const LIVE: &str = "(expire_time>@now OR keep_time>@now)";

/// A change to one live claim.
pub(crate) enum Change {
    Downgrade,
    Keep(Micros),
    EndLease { unkeep: bool },
    Revoke,
}

/// What the statements need to know of the client.
pub(crate) struct Writer {
    pub(crate) dialect: Dialect,
    pub(crate) lease: Micros,
    /// As a literal.
    pub(crate) claimant: String,
}

/// The writes of one transaction. Each list is in the order of its keys, so that two transactions
/// rarely wait for each other's rows.
#[derive(Default)]
pub(crate) struct Writes<'a> {
    changes: Vec<(&'a Key, Vec<u8>, LockValue, Ticket, Change)>,
    /// In seats, and in lines.
    renewals: [Vec<((&'a Key, LockValue), Ticket)>; 2],
    /// Claims to take out of lines, unless they are kept.
    pub(crate) leaves: Vec<(&'a Key, LockValue)>,
    /// Locks to rid of their expired claims.
    pub(crate) expiries: Vec<&'a Key>,
    /// Locks that were seen without any claim at this `line_ticket`, so that their seats can be
    /// used again.
    pub(crate) reopenings: Vec<(&'a Key, i64)>,
    /// Claims to seat if the lock is free, and, without a mode, to unseat unless they are kept.
    pub(crate) seats: Vec<(&'a Key, LockValue, Option<Mode>)>,
    /// Claims to put at the ends of lines.
    pub(crate) joins: Vec<(&'a Key, LockValue, Mode)>,
}

impl<'a> Writes<'a> {
    pub(crate) fn change(&mut self, key: &'a Key, claim: &Claim, change: Change) {
        self.changes.push((key, claim.record.slot.clone(), claim.value, claim.ticket(), change));
    }

    pub(crate) fn renew(&mut self, key: &'a Key, value: LockValue, ticket: Ticket, in_line: bool) {
        self.renewals[usize::from(in_line)].push(((key, value), ticket));
    }

    /// New tickets are above the floor in `header`.
    pub(crate) fn statements(&self, writer: &Writer, header: &Header) -> Vec<String> {
        let Dialect { greatest, by_key, delete, .. } = writer.dialect;
        let mut statements = Vec::new();
        for (key, slot, value, ticket, change) in &self.changes {
            let assignments = match change {
                Change::Downgrade => format!("mode='{}'", mode_text(Mode::Read)),
                Change::Keep(span) => format!(
                    "keep_time=CASE revoked WHEN 0 THEN {greatest}(keep_time,@now+{span}) ELSE 0 END"
                ),
                Change::EndLease { unkeep: false } => "expire_time=0".to_owned(),
                Change::EndLease { unkeep: true } => "expire_time=0,keep_time=0".to_owned(),
                Change::Revoke => "revoked=1,keep_time=0".to_owned(),
            };
            statements.push(format!(
                "UPDATE {by_key} SET {assignments} WHERE lock_key={} AND slot={} AND lock_value={} \
                 AND ticket={ticket} AND mode<>'{FREE}' AND {LIVE}",
                key.literal,
                literal(slot),
                literal(value),
            ));
        }
        for (in_line, renewals) in [false, true].into_iter().zip(&self.renewals) {
            if !renewals.is_empty() {
                statements.push(writer.renew(renewals, in_line));
            }
        }
        if !self.leaves.is_empty() {
            statements.push(format!("{delete} WHERE ({}) AND keep_time=0", in_lines(&self.leaves)));
        }
        if !self.expiries.is_empty() {
            let ended = format!("lock_key IN ({}) AND NOT {LIVE}", list(self.expiries.clone()));
            statements.push(format!(
                "UPDATE {by_key} SET mode='{FREE}',keep_time=0 WHERE {ended} AND slot=x''"
            ));
            statements.push(format!("{delete} WHERE {ended} AND slot>x''"));
        }
        for (Key { literal, .. }, seen) in &self.reopenings {
            statements.push(format!(
                "UPDATE {by_key} SET ticket=line_ticket,line_ticket=0,\
                 expire_time={greatest}(expire_time,{seen}) \
                 WHERE lock_key={literal} AND slot=x'' AND line_ticket={seen} AND mode='{FREE}'"
            ));
        }
        // Should the clock be set back, tickets go on from the floor.
        let ticket = match header.floor < header.now {
            true => "@now".to_owned(),
            false => format!("{greatest}(@now,{})", header.floor + 1),
        };
        if self.seats.iter().any(|(.., mode)| mode.is_some()) {
            statements.push(writer.seat(&self.seats, &ticket));
        } else if !self.seats.is_empty() {
            statements.push(format!(
                "UPDATE {by_key} SET mode='{FREE}',expire_time=@now WHERE lock_key IN ({}) \
                 AND slot=x'' AND lock_value IN ({}) AND keep_time=0 AND mode<>'{FREE}'",
                list(self.seats.iter().map(|&(key, ..)| key)),
                joined(self.seats.iter().map(|(_, value, _)| literal(value)), ","),
            ));
        }
        for claims in self.joins.chunk_by(|a, b| a.0.bytes == b.0.bytes) {
            statements.extend(writer.join(claims, &ticket));
        }
        statements
    }
}

impl Writer {
    fn proposed(&self, column: &str) -> String {
        let [open, close] = self.dialect.proposed;
        [open, column, close].concat()
    }

    fn renew(&self, renewals: &[((&Key, LockValue), Ticket)], in_line: bool) -> String {
        let Self { dialect: Dialect { greatest, by_key, .. }, lease, .. } = self;
        let claims: Vec<_> = renewals.iter().map(|&(claim, _)| claim).collect();
        let rows = match in_line {
            true => in_lines(&claims),
            false => format!("lock_key IN ({}) AND slot=x''", list(claims.iter().map(|c| c.0))),
        };
        let ids =
            renewals.iter().map(|((_, value), ticket)| format!("({},{ticket})", literal(value)));
        format!(
            "UPDATE {by_key} SET expire_time={greatest}(expire_time,@now+{lease}) WHERE ({rows}) \
             AND (lock_value,ticket) IN ({}) AND mode<>'{FREE}' AND revoked=0 AND {LIVE}",
            joined(ids, ",")
        )
    }

    /// One statement takes and leaves seats, so that the usual batch needs no transaction.
    fn seat(&self, seats: &[(&Key, LockValue, Option<Mode>)], ticket: &str) -> String {
        let Self { dialect: Dialect { greatest, on_conflict, .. }, lease, claimant } = self;
        let mut sql =
            "INSERT INTO farlock (lock_key,lock_value,mode,ticket,expire_time,claimant) VALUES "
                .to_owned();
        for (Key { literal: key, .. }, value, mode) in seats {
            let value = literal(value);
            let _ = match mode.map(mode_text) {
                Some(mode) => {
                    write!(sql, "({key},{value},'{mode}',{ticket},@now+{lease},{claimant}),")
                }
                None => write!(sql, "({key},{value},'{FREE}',0,@now,x''),"),
            };
        }
        sql.pop();
        let [value, mode, ticket, expire_time, claimant] =
            ["lock_value", "mode", "ticket", "expire_time", "claimant"].map(|c| self.proposed(c));
        let takes =
            format!("mode='{FREE}' AND line_ticket=0 AND ticket<{MAX_TICKET} AND {mode}<>'{FREE}'");
        let moves = match seats.iter().any(|(.., mode)| mode.is_none()) {
            true => format!("{takes} OR {mode}='{FREE}' AND lock_value={value} AND keep_time=0"),
            false => takes.clone(),
        };
        let assignments = [
            when(&takes, "ticket", &format!("{greatest}(ticket+1,{ticket})")),
            when(&takes, "claimant", &claimant),
            when(&takes, "revoked", "0"),
            when(&takes, "lock_value", &value),
            when(&moves, "expire_time", &expire_time),
            when(&moves, "mode", &mode),
        ];
        format!("{sql} {on_conflict} {}", assignments.join(","))
    }

    /// The lock's own row stays locked from drawing the tickets to the commit, so whoever sees a
    /// claim sees all those ahead of it.
    fn join(&self, claims: &[(&Key, LockValue, Mode)], ticket: &str) -> [String; 2] {
        let Self { dialect: Dialect { greatest, on_conflict, .. }, lease, claimant } = self;
        let (key, count) = (&claims[0].0.literal, claims.len());
        let draw = format!(
            "INSERT INTO farlock (lock_key,lock_value,mode,ticket,line_ticket,expire_time) \
             VALUES ({key},x'','{FREE}',0,{ticket}+{count},@now) {on_conflict} \
             line_ticket={greatest}(ticket,line_ticket,{ticket})+{count}"
        );
        let rows = claims.iter().zip((0..count).rev()).map(|((_, value, mode), behind)| {
            format!(
                "SELECT {} AS id,'{}' AS asks,{behind} AS behind",
                literal(value),
                mode_text(*mode)
            )
        });
        // Another copy of a claim may have got the seat or a place in line meanwhile.
        let insert = format!(
            "INSERT INTO farlock \
             (lock_key,slot,lock_value,mode,ticket,line_ticket,expire_time,claimant) \
             SELECT {key},id,id,asks,own.line_ticket-behind,own.line_ticket-behind,@now+{lease},\
             {claimant} FROM farlock AS own,({}) AS claims WHERE own.lock_key={key} \
             AND own.slot=x'' AND (own.mode='{FREE}' OR own.lock_value<>id) \
             {on_conflict} revoked=farlock.revoked",
            joined(rows, " UNION ALL ")
        );
        [draw, insert]
    }
}

fn when(condition: &str, column: &str, new: &str) -> String {
    format!("{column}=CASE WHEN {condition} THEN {new} ELSE {column} END")
}
