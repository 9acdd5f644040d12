//! The queries. Each is one statement, and so one snapshot, and includes the header.

use farlock_core::backend::Ticket;

use crate::dialect::{joined, literal};
use crate::record::{COLUMNS, FREE, LockValue, MAX_TICKET};
use crate::{Dialect, Micros};

/// A lock's key.
#[derive(Debug)]
pub(crate) struct Key {
    pub(crate) bytes: Vec<u8>,
    pub(crate) literal: String,
}

impl Key {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self { literal: literal(&bytes), bytes }
    }
}

/// The condition for these rows of lines. Those of one lock are next to each other.
pub(crate) fn in_lines(claims: &[(&Key, LockValue)]) -> String {
    let of_one_lock = |claims: &[(&Key, LockValue)]| {
        let slots = joined(claims.iter().map(|(_, value)| literal(value)), ",");
        format!("(lock_key={} AND slot IN ({slots}))", claims[0].0.literal)
    };
    joined(claims.chunk_by(|a, b| a.0.bytes == b.0.bytes).map(of_one_lock), " OR ")
}

pub(crate) fn list<'a>(keys: impl IntoIterator<Item = &'a Key>) -> String {
    joined(keys.into_iter().map(|key| &key.literal), ",")
}

fn with_header(keys: &[&Key]) -> String {
    joined(keys.iter().map(|key| &*key.literal).chain(["x''"]), ",")
}

pub(crate) struct Reads {
    pub(crate) dialect: Dialect,
    /// See [`Server::is_fit`](crate::Server::is_fit).
    pub(crate) is_fit: String,
}

impl Reads {
    fn select(&self, more_columns: &str, condition: &str) -> String {
        let Self { dialect: Dialect { by_key, .. }, is_fit } = self;
        format!("SELECT {COLUMNS}{more_columns} FROM {by_key} WHERE ({condition}) AND {is_fit}")
    }

    fn member(&self, query: &str) -> String {
        let [open, close] = self.dialect.member;
        format!(" UNION ALL {open}{query}{close}")
    }

    /// These locks' own rows and these rows of lines.
    pub(crate) fn rows(&self, seats: &[&Key], lines: &[(&Key, LockValue)]) -> String {
        let mut condition = format!("(lock_key IN ({}) AND slot=x'')", with_header(seats));
        if !lines.is_empty() {
            condition = format!("{condition} OR {}", in_lines(lines));
        }
        self.select("", &condition)
    }

    /// The rows of these locks but for those behind `last`, in the order of their keys, up to
    /// `limit`.
    pub(crate) fn whole(&self, keys: &[&Key], last: Option<Ticket>, limit: usize) -> String {
        let mut condition = format!("lock_key IN ({})", with_header(keys));
        if let Some(last) = last {
            condition += &format!(" AND (slot=x'' OR ticket<={last} OR line_ticket<={last})");
        }
        let select = self.select("", &condition);
        format!("{select} ORDER BY lock_key,slot LIMIT {limit}")
    }

    /// Like `rows`, with the first `depth` rows of each of these locks' lines.
    pub(crate) fn fronts(
        &self,
        keys: &[&Key],
        lines: &[(&Key, LockValue)],
        depth: usize,
    ) -> String {
        let by_line = self.dialect.by_line;
        let fronts = keys.iter().map(|Key { literal, .. }| {
            self.member(&format!(
                "SELECT {COLUMNS} FROM {by_line} WHERE lock_key={literal} AND slot<>x'' \
                 ORDER BY line_ticket LIMIT {depth}"
            ))
        });
        [self.rows(keys, lines)].into_iter().chain(fronts).collect()
    }

    /// For each of these locks, a row whose `ticket` counts its line up to the given ticket.
    pub(crate) fn counts(&self, lines: &[(&Key, i64)]) -> String {
        let by_line = self.dialect.by_line;
        let counts = lines.iter().map(|(Key { literal, .. }, end)| {
            format!(
                " UNION ALL SELECT {literal},x'',x'',x'',COUNT(*),0,0,0,0,0 FROM {by_line} \
                 WHERE lock_key={literal} AND slot<>x'' AND line_ticket<{end}"
            )
        });
        [self.rows(&[], &[])].into_iter().chain(counts).collect()
    }

    /// The rows from `first` to `last`, with their claimants, but for those of idle locks.
    pub(crate) fn between(&self, first: &Key, last: &Key) -> String {
        let range = format!(
            "lock_key BETWEEN {} AND {} AND (mode<>'{FREE}' OR line_ticket<>0 OR slot<>x'' \
             OR ticket<0 OR ticket>={MAX_TICKET})",
            first.literal, last.literal
        );
        self.select(",claimant", &format!("lock_key=x'' OR ({range})"))
    }

    /// The first rows with keys after `cursor` that ended before `time`.
    pub(crate) fn ended(&self, cursor: &Key, time: Micros, limit: usize) -> String {
        let ended =
            format!("lock_key>{} AND expire_time<{time} AND keep_time<{time}", cursor.literal);
        let ended = format!("{} ORDER BY lock_key,slot LIMIT {limit}", self.select("", &ended));
        self.rows(&[], &[]) + &self.member(&ended)
    }
}
