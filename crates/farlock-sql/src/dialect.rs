//! The few things that MySQL and SQLite spell differently.

use std::fmt::{Display, Write};

/// A flavour of SQL.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// The function for the largest of its arguments.
    pub greatest: &'static str,
    /// The table, as it is to be searched by primary key.
    pub by_key: &'static str,
    /// The table, as it is to be searched through the index `farlock_line`.
    pub by_line: &'static str,
    /// What stands before `WHERE` in a delete by primary key.
    pub delete: &'static str,
    /// What stands between an insert and the assignments for a row that exists.
    pub on_conflict: &'static str,
    /// What stands around a column's name for the value that such an insert proposed.
    pub proposed: [&'static str; 2],
    /// What stands around a member of a union that has its own `LIMIT`.
    pub member: [&'static str; 2],
}

/// The items with `separator` between them.
pub(crate) fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut text = String::new();
    for item in items {
        let separator = if text.is_empty() { "" } else { separator };
        let _ = write!(text, "{separator}{item}");
    }
    text
}

pub(crate) fn literal(bytes: &[u8]) -> String {
    ["x'", &hex::encode(bytes), "'"].concat()
}
