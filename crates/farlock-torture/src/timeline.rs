//! The events that led to a violation, for people to read.

use crate::Violation;
use crate::history::{History, Time};

/// How many of the latest faults and holds to show.
const NOTES: usize = 24;
const HOLDS: usize = 8;

pub(crate) fn before(violation: &Violation, history: &History) -> String {
    let at = violation.at;
    let notes = history.notes.iter().filter(|(time, _)| *time <= at);
    let mut lines: Vec<(Time, String)> = notes.rev().take(NOTES).cloned().collect();

    let on_lock = history.holds.values().filter(|hold| Some(&hold.name) == violation.lock.as_ref());
    let mut holds: Vec<_> = on_lock.filter(|hold| hold.from <= at).collect();
    holds.sort_by_key(|hold| hold.until);
    for hold in holds.into_iter().rev().take(HOLDS) {
        let end = if hold.lost { "was last held, and then lost" } else { "was last held" };
        lines.push((hold.called, format!("{hold} is asked for")));
        lines.push((hold.from, format!("{hold} begins")));
        lines.extend(hold.downgraded.map(|at| (at, format!("{hold} is downgraded"))));
        lines.push((hold.until, format!("{hold} {end}")));
    }
    lines.push((at, format!(">>> {:?}: {}", violation.rule, violation.detail)));
    lines.sort_by_key(|(time, _)| *time);
    let seconds = |time: Time| time.saturating_sub(history.began) as f64 / 1e9;
    lines.iter().map(|(time, line)| format!("{:>11.6} s  {line}\n", seconds(*time))).collect()
}
