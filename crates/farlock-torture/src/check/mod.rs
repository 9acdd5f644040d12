//! Reads a history for broken promises.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::history::{History, Hold, Kind, PERMITS, Time, now};

/// What a history must satisfy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// An exclusive hold overlaps no other.
    Exclusion,
    /// The permits in use never pass the limit.
    PermitCount,
    /// Of two conflicting holds, the later has the larger fence.
    FenceOrder,
    /// A call that began after another was seen in line does not pass it, if they conflict.
    ArrivalOrder,
    /// A fenced counter shows every write that it accepted.
    NoLostUpdate,
    /// No client crashes, or gets an answer that no fault excuses.
    RightAnswers,
    /// After the healing, every client gets every lock.
    Progress,
    /// The store empties while the clients are still connected.
    NothingLeft,
}

/// One breach of a rule.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The rule.
    pub rule: Rule,
    pub(crate) at: Time,
    pub(crate) lock: Option<String>,
    pub(crate) detail: String,
}

/// Gives the violations in order of time.
pub(crate) fn check(history: &History) -> Vec<Violation> {
    let mut locks = BTreeMap::<&str, Vec<&Hold>>::new();
    for hold in history.holds.values() {
        locks.entry(&hold.name).or_default().push(hold);
    }
    let mut found = Vec::new();
    for holds in locks.values_mut() {
        holds.sort_by_key(|hold| hold.from);
        found.extend(overlaps(holds));
        found.extend(falling_fences(holds));
        found.extend(overtakings(holds, history));
    }

    let mut add = |rule, at, detail| found.push(Violation { rule, at, lock: None, detail });
    for (name, counter) in history.counters.iter().filter(|(_, c)| c.lost_updates() > 0) {
        add(Rule::NoLostUpdate, now(), format!("{name:?} lost {}", counter.lost_updates()));
    }
    for (at, wrong) in &history.wrongs {
        add(Rule::RightAnswers, *at, wrong.clone());
    }
    for process in &history.unfinished {
        add(Rule::Progress, now(), format!("process {process} did not finish"));
    }
    if let Some(left) = &history.left_behind {
        add(Rule::NothingLeft, now(), left.clone());
    }
    found.sort_by_key(|violation| violation.at);
    found
}

fn breach(rule: Rule, hold: &Hold, relation: &str, other: &Hold) -> Violation {
    let detail = format!("{hold} {relation} {other}");
    Violation { rule, at: hold.from, lock: Some(hold.name.clone()), detail }
}

fn overlaps(holds: &[&Hold]) -> Vec<Violation> {
    let (mut found, mut current) = (Vec::new(), Vec::<&Hold>::new());
    for &hold in holds {
        current.retain(|earlier| earlier.until > hold.from);
        if let Kind::Permits(count) = hold.kind {
            let in_use: u32 = current.iter().map(|earlier| earlier.kind.weight()).sum();
            if let Some(other) = current.first().filter(|_| in_use + count > PERMITS) {
                let relation = format!("began while {in_use} permits were in use, among them");
                found.push(breach(Rule::PermitCount, hold, &relation, other));
            }
        } else if let Some(other) =
            current.iter().find(|earlier| earlier.kind_at(hold.from).conflicts_with(hold.kind))
        {
            found.push(breach(Rule::Exclusion, hold, "began during", other));
        }
        current.push(hold);
    }
    found
}

fn falling_fences(holds: &[&Hold]) -> Vec<Violation> {
    let mut found = Vec::new();
    // The hold with the largest fence so far, for each kind.
    let mut newest = Vec::<&Hold>::new();
    for &hold in holds.iter().filter(|hold| hold.fence.is_some()) {
        let is_ahead = |earlier: &&&Hold| earlier.fence >= hold.fence;
        let mut rivals = newest.iter().filter(|earlier| earlier.kind.conflicts_with(hold.kind));
        if let Some(other) = rivals.find(is_ahead) {
            found.push(breach(Rule::FenceOrder, hold, "came after", other));
        }
        match newest.iter_mut().find(|earlier| earlier.kind == hold.kind) {
            Some(earlier) if earlier.fence < hold.fence => *earlier = hold,
            Some(_) => {}
            None => newest.push(hold),
        }
    }
    found
}

fn overtakings(holds: &[&Hold], history: &History) -> Vec<Violation> {
    let passed = |(index, &waiter): (usize, &&Hold)| {
        let &seen = history.seen_waiting.get(&(waiter.name.clone(), waiter.fence?))?;
        let mut meanwhile = holds[..index].iter().rev().take_while(|hold| hold.from > seen);
        // A plain mutex may share a claim that was made before it was called.
        let barger = meanwhile.find(|hold| {
            hold.called > seen && hold.kind != Kind::Mutex && hold.kind.conflicts_with(waiter.kind)
        })?;
        Some(breach(Rule::ArrivalOrder, barger, "passed", waiter))
    };
    holds.iter().enumerate().filter_map(passed).collect()
}
