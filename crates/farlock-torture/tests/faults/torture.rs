use std::time::Duration;

use farlock_torture::deployments::*;
use farlock_torture::{Plan, Report, Rule, Subject};

fn plan(deployment: Deployment, subject: Subject) -> Plan {
    Plan {
        program: crate::PROGRAM.into(),
        deployment,
        subject,
        seed: fastrand::u32(..).into(),
        lease: Duration::from_secs(2),
        duration: Duration::from_secs(10),
        calm: Some(Duration::from_millis(1500)),
        pause: Duration::from_millis(800),
    }
}

fn assert_sound(report: &Report) {
    assert!(report.violations.is_empty() && report.grants > 0, "{report}");
}

macro_rules! survive {
    ($($test:ident: $deployment:ident,)*) => {$(
        #[test]
        fn $test() {
            let report = plan($deployment, Subject::Farlock).run();
            assert_sound(&report);
            assert!(report.faults > 0, "{report}");
        }
    )*};
}

survive! {
    redis: REDIS,
    redis_snapshots: REDIS_SNAPSHOTS,
    redis_replicated: REPLICATED,
    sentinel: SENTINEL,
    cluster: CLUSTER,
    redlock: REDLOCK,
    mariadb: MARIADB,
    mariadb_replicated: MARIADB_REPLICATED,
    conda_mysql: MYSQL,
    sqlite: SQLITE,
    zookeeper: ZOOKEEPER,
    ensemble: ENSEMBLE,
}

/// One short run need not strike at the wrong moment, so this takes as many as it needs.
fn assert_caught(subject: Subject, lease: Duration, rules: &[Rule]) {
    let breaks = |report: &Report, rule| report.violations.iter().any(|found| found.rule == rule);
    let mut reports = (0..25).map(|_| Plan { lease, ..plan(REDIS, subject) }.run());
    let report = reports.find(|report| rules.iter().all(|&rule| breaks(report, rule)));
    let text = report.expect("a run that breaks the rules").to_string();
    assert!(text.contains("seed") && text.contains(">>> "), "no seed or no timeline: {text}");
}

#[test]
fn set_nx_is_caught_with_two_holders_and_lost_updates() {
    assert_caught(Subject::SetNx, Duration::from_secs(1), &[Rule::Exclusion, Rule::NoLostUpdate]);
}

#[test]
fn set_nx_passes_without_faults() {
    // A long lease, so that a stall of this machine is not a fault either.
    let (lease, duration) = (Duration::from_secs(8), Duration::from_secs(2));
    assert_sound(&Plan { calm: None, lease, duration, ..plan(REDIS, Subject::SetNx) }.run());
}

#[test]
fn farlock_without_its_restart_grace_is_caught_with_two_holders() {
    // A restart must end before the holder's next renewal, also on a loaded machine.
    assert_caught(Subject::NoGrace, Duration::from_secs(3), &[Rule::Exclusion]);
}
