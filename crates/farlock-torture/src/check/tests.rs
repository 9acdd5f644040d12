use super::Rule::*;
use super::*;
use crate::history::Kind::{FairMutex, Mutex, Permits, Read, Write};

fn hold(kind: Kind, fence: i64, from: Time, until: Time) -> Hold {
    let (name, fence) = ("x".to_owned(), Some(fence));
    Hold { process: 0, name, kind, fence, called: from, from, until, downgraded: None, lost: false }
}

fn history<const N: usize>(holds: [Hold; N]) -> History {
    History { holds: (0..).zip(holds).collect(), ..History::default() }
}

fn broken(history: &History) -> Vec<Rule> {
    check(history).iter().map(|violation| violation.rule).collect()
}

#[test]
fn only_readers_may_overlap() {
    let pair = |first, second| broken(&history([hold(first, 1, 0, 10), hold(second, 2, 9, 20)]));
    assert_eq!(pair(Read, Read), []);
    for (first, second) in [(Mutex, FairMutex), (Read, Write), (Write, Read)] {
        assert_eq!(pair(first, second), [Exclusion]);
    }
}

#[test]
fn a_writer_admits_readers_from_its_downgrade_on() {
    let writer = Hold { downgraded: Some(5), ..hold(Write, 1, 0, 10) };
    assert_eq!(broken(&history([writer.clone(), hold(Read, 2, 6, 20)])), []);
    assert_eq!(broken(&history([writer.clone(), hold(Read, 2, 4, 20)])), [Exclusion]);
    assert_eq!(broken(&history([writer, hold(Write, 2, 6, 20)])), [Exclusion]);
}

#[test]
fn permits_add_up() {
    let three = |last| {
        let (first, second) = (hold(Permits(1), 1, 0, 10), hold(Permits(1), 2, 1, 10));
        broken(&history([first, second, hold(Permits(last), 3, 2, 10)]))
    };
    assert_eq!(three(1), []);
    assert_eq!(three(2), [PermitCount]);
}

#[test]
fn fences_rise_between_conflicting_holds_only() {
    let pair =
        |first, second, fence| broken(&history([hold(first, 5, 0, 1), hold(second, fence, 2, 3)]));
    assert_eq!(pair(Read, Read, 4), []);
    assert_eq!(pair(Read, Write, 4), [FenceOrder]);
    assert_eq!(pair(Mutex, Mutex, 5), [FenceOrder]);
    assert_eq!(pair(Permits(2), Permits(2), 4), [FenceOrder]);
}

#[test]
fn a_later_call_may_not_pass_one_that_was_seen_in_line() {
    let mut history = history([hold(FairMutex, 1, 10, 11), hold(FairMutex, 2, 20, 21)]);
    history.seen_waiting.insert(("x".to_owned(), 2), 15);
    assert_eq!(broken(&history), []);
    history.seen_waiting.insert(("x".to_owned(), 2), 5);
    assert_eq!(broken(&history), [ArrivalOrder]);
}

#[test]
fn a_counter_loses_updates_only_when_two_holders_share_a_fence() {
    let race = |second_fence| {
        let mut history = History::default();
        let counter = history.counters.entry("x".to_owned()).or_default();
        let (first, second) = (counter.read(1), counter.read(second_fence));
        counter.write(second_fence, second + 1);
        counter.write(1, first + 1);
        broken(&history)
    };
    assert_eq!(race(2), []);
    assert_eq!(race(1), [NoLostUpdate]);
}

#[test]
fn wrong_answers_hangs_and_leftovers_count() {
    let history = History {
        wrongs: vec![(0, "damaged".to_owned())],
        unfinished: vec![7],
        left_behind: Some("a claim".to_owned()),
        ..History::default()
    };
    assert_eq!(broken(&history), [RightAnswers, Progress, NothingLeft]);
}
