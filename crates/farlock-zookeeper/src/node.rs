//! The names of claims' nodes. A name says all that the grant rule needs, so one listing decides.
//!
//! farlock writes `_f1_CLIENT-SERIAL-[kept-][2of3-]KIND0000000007`. Curator reads only the end:
//! the kind, which is `lock-`, `__READ__` or `__WRIT__`, and the sequence number.

use farlock_core::backend::Serial;
use farlock_core::{Mode, Result};
use uuid::Uuid;

use crate::errors::{damaged, newer_format};
use crate::layout::FORMAT;

const KINDS: [(&str, Mode); 3] =
    [("lock-", Mode::Exclusive), ("__WRIT__", Mode::Write), ("__READ__", Mode::Read)];

/// Which of farlock's claims a node stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClaimId {
    pub(crate) client: Uuid,
    pub(crate) serial: Serial,
}

/// How long a node lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Life {
    /// As long as its session.
    Session,
    /// Until its `min_hold` ends. It is the persistent twin of a claim's ephemeral node.
    Kept,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) sequence: i32,
    pub(crate) mode: Mode,
    /// Curator's nodes have none.
    pub(crate) id: Option<ClaimId>,
    pub(crate) life: Life,
}

/// A node's name up to its sequence number.
pub(crate) fn stem(id: ClaimId, mode: Mode, life: Life) -> String {
    let kept = if life == Life::Kept { "kept-" } else { "" };
    let kind = match mode {
        Mode::Exclusive => KINDS[0].0,
        Mode::Write => KINDS[1].0,
        Mode::Read => KINDS[2].0,
        Mode::Permits { count, limit } => &format!("{count}of{limit}-{}", KINDS[0].0),
    };
    format!("_f{FORMAT}_{}-{}-{kept}{kind}", id.client.simple(), id.serial)
}

pub(crate) fn name(id: ClaimId, mode: Mode, life: Life, sequence: i32) -> String {
    format!("{}{sequence:010}", stem(id, mode, life))
}

impl Node {
    pub(crate) fn parse(parent: &str, name: String) -> Result<Self> {
        let stray = || {
            damaged(format_args!(
                "{parent:?} has the child {name:?}, which is neither farlock's claim nor \
                 Curator's; delete it, or use another name"
            ))
        };
        let ours = name.strip_prefix("_f").and_then(|rest| rest.split_once('_'));
        let (sequence, mode, id, life) = match ours.map(|(format, rest)| (format.parse(), rest)) {
            Some((Ok(FORMAT), rest)) => parse_ours(rest).ok_or_else(stray)?,
            Some((Ok(format), _)) if format > FORMAT => return Err(newer_format(parent, format)),
            _ => {
                let (_, mode, sequence) = split_end(&name).ok_or_else(stray)?;
                (sequence, mode, None, Life::Session)
            }
        };
        Ok(Self { name, sequence, mode, id, life })
    }

    /// Whether this is the second node of the claim that `ahead` is the first of.
    pub(crate) fn is_twin_of(&self, ahead: &Self) -> bool {
        self.life == Life::Kept && (self.sequence, self.id) == (ahead.sequence, ahead.id)
    }
}

/// Puts a lock's nodes in order of arrival. Curator gives a downgraded reader its writer's number.
pub(crate) fn sort(nodes: &mut [Node]) {
    nodes.sort_unstable_by_key(|node| (node.sequence, node.life, !node.mode.is_exclusive()));
}

fn split_end(name: &str) -> Option<(&str, Mode, i32)> {
    KINDS.into_iter().find_map(|(kind, mode)| {
        let (start, digits) = name.rsplit_once(kind)?;
        Some((start, mode, digits.parse().ok().filter(|_| digits.len() >= 10)?))
    })
}

fn parse_ours(name: &str) -> Option<(i32, Mode, Option<ClaimId>, Life)> {
    let (start, mut mode, sequence) = split_end(name)?;
    let mut parts = start.split_terminator('-').peekable();
    let id = ClaimId { client: parts.next()?.parse().ok()?, serial: parts.next()?.parse().ok()? };
    let life = parts.next_if_eq(&"kept").map_or(Life::Session, |_| Life::Kept);
    if let Some(permits) = parts.next_if(|_| mode == Mode::Exclusive) {
        let (count, limit) = permits.split_once("of")?;
        let (count, limit) = (count.parse().ok()?, limit.parse().ok()?);
        mode = (1..=limit).contains(&count).then_some(Mode::Permits { count, limit })?;
    }
    parts.next().is_none().then_some((sequence, mode, Some(id), life))
}

#[cfg(test)]
mod tests {
    use farlock_core::ErrorKind;

    use super::*;

    #[test]
    fn a_name_is_read_as_it_was_written() {
        let id = ClaimId { client: Uuid::new_v4(), serial: u64::MAX };
        for mode in [Mode::Exclusive, Mode::Write, Mode::Read, Mode::Permits { count: 2, limit: 3 }]
        {
            for (life, sequence) in [(Life::Session, 0), (Life::Kept, 7), (Life::Kept, i32::MIN)] {
                let name = name(id, mode, life, sequence);
                let expected = Node { name: name.clone(), sequence, mode, id: Some(id), life };
                assert_eq!(Node::parse("/p", name), Ok(expected));
            }
        }
    }

    #[test]
    fn curators_names_are_claims() {
        for (kind, mode) in KINDS {
            let node = Node::parse("/p", format!("_c_{}-{kind}0000000012", Uuid::new_v4()));
            assert_eq!(node.map(|node| (node.mode, node.sequence, node.id)), Ok((mode, 12, None)));
        }
    }

    #[test]
    fn other_names_are_refused() {
        let client = Uuid::nil().simple();
        for name in [
            "leases".to_owned(),
            "lock-12".to_owned(),
            "lock-99999999999".to_owned(),
            "_f1_x-1-lock-0000000001".to_owned(),
            format!("_f1_{client}-1-0of3-lock-0000000001"),
            format!("_f1_{client}-1-1of3-__READ__0000000001"),
        ] {
            assert_eq!(Node::parse("/p", name).unwrap_err().kind(), ErrorKind::Damaged);
        }
        let newer = Node::parse("/p", "_f2_x-lock-0000000001".to_owned()).unwrap_err();
        assert!(newer.kind() == ErrorKind::Unsupported && newer.cause().contains("format 2"));
    }
}
