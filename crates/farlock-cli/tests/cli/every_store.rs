//! What must hold on every store.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::site::{LEASE, NONE_LEFT, Ran, Site, Store};

macro_rules! cross {
    ($($case:ident on $($module:ident: $store:ident),+;)+) => {$(
        mod $case {$(
            #[test]
            fn $module() {
                super::$case(&super::Site::on(super::Store::$store));
            }
        )+}
    )+};
    (stores: $($case:ident),+) => {
        cross! { $($case on sqlite: Sqlite, redis: Redis, mysql: Mysql, zookeeper: ZooKeeper;)+ }
    };
    (servers: $($case:ident),+) => {
        cross! { $($case on redis: Redis, mysql: Mysql, zookeeper: ZooKeeper;)+ }
    };
}

cross! {
    stores:
    racing_processes_lose_no_update,
    a_killed_farlock_stops_its_command_and_is_replaced,
    a_killed_warden_is_replaced_within_its_lease,
    staggered_runs_with_min_hold_run_once,
    shared_commands_run_together_and_exclude_a_writer,
    permits_are_counted,
    a_revoked_command_is_stopped_before_its_successor_starts,
    listings_show_holders_and_waiters,
    the_doctor_takes_a_real_lock
}

cross! { servers: a_command_that_is_cut_off_is_stopped_before_its_successor_starts }

/// What a successor may take beyond the lease. A tick of the ZooKeeper server is less.
const SLACK: Duration = Duration::from_secs(1);

fn racing_processes_lose_no_update(site: &Site) {
    let race = r#"
        echo 0 > count
        step='n=$(cat count); sleep 0.01; echo $((n + 1)) > count; echo $FARLOCK_FENCE >> fences'
        seq 40 | xargs -P 8 -I{} farlock run job -- sh -c "$step""#;
    assert_eq!(site.shell(race), Ran::silent(0));
    assert_eq!(site.read("count"), "40\n");
    let fences: Vec<i64> = site.lines("fences").iter().map(|f| f.parse().unwrap()).collect();
    assert!(fences.is_sorted_by(|a, b| a < b), "{fences:?}");
    assert_eq!(site.farlock("list --json").output(), "[]\n");
}

/// Kills a holder in the given way, and checks its successor's start.
fn replace(site: &Site, mut successor: farlock_testkit::Process, kill: impl FnOnce()) {
    let killed = Instant::now();
    kill();
    site.wait_for_lines("successor", 1);
    assert!(killed.elapsed() < LEASE + SLACK, "it took {:?}", killed.elapsed());
    site.expect_exit(&mut successor, 0);
}

fn successor(site: &Site) -> farlock_testkit::Process {
    site.queue("", &format!("{NONE_LEFT}; echo started > successor"))
}

fn a_killed_farlock_stops_its_command_and_is_replaced(site: &Site) {
    let holder = site.hold_stubbornly("");
    replace(site, successor(site), || holder.signal(Signal::KILL));
    assert!(site.has("warned"));
}

fn a_killed_warden_is_replaced_within_its_lease(site: &Site) {
    let mut holder = site.hold_stubbornly("");
    let warden = site.warden();
    replace(site, successor(site), || kill_process(warden, Signal::KILL).unwrap());
    site.expect_exit(&mut holder, 74);
    site.expect_error("signal 9 killed the process that held it");
}

fn a_command_that_is_cut_off_is_stopped_before_its_successor_starts(site: &Site) {
    let (proxy, detour) = site.detour();
    let mut holder = site.hold_stubbornly(&detour);
    replace(site, successor(site), || proxy.silence());
    site.expect_exit(&mut holder, 74);
    site.expect_error("could not be renewed in time, so the command was stopped");
    assert!(site.has("warned"));
}

fn a_revoked_command_is_stopped_before_its_successor_starts(site: &Site) {
    let mut holder = site.hold_stubbornly("");
    let fence = site.show()["holders"][0]["fence"].as_str().unwrap().to_owned();
    let mut successor = site.queue("", &format!("{NONE_LEFT}; echo > successor; sleep 1"));
    let revoke = || site.farlock(&format!("revoke job --fence {fence}"));
    assert!(revoke().output().starts_with("revoked 1 holder of \"job\""));
    site.expect_exit(&mut holder, 74);
    site.expect_error("was revoked");
    assert!(site.has("warned"));

    site.wait_for_lines("successor", 1);
    revoke().fails(1, "has no holder with fence");
    site.expect_exit(&mut successor, 0);
}

fn staggered_runs_with_min_hold_run_once(site: &Site) {
    // Together they span more than a lease, which must not end the hold.
    let start = |_| {
        sleep(LEASE / 15);
        site.start("--no-wait --min-hold 5m", "echo ran >> log")
    };
    let mut runs: Vec<_> = (0..20).map(start).collect();
    let mut statuses: Vec<_> = runs.iter_mut().map(|run| crate::site::ended(run).code()).collect();
    statuses.sort();
    assert_eq!(statuses, [[Some(0)].as_slice(), &[Some(75); 19]].concat());
    assert_eq!((&*site.read("log"), &*site.read("errors")), ("ran\n", ""));
}

fn shared_commands_run_together_and_exclude_a_writer(site: &Site) {
    let mut readers = [site.hold("-s"), site.hold("--shared")];
    assert_eq!(site.run("-n", "true"), Ran::silent(75));
    let mut writer = site.queue("-x", "farlock run -s -n job -- true; test $? = 75 -a -e done");
    site.touch("done");
    readers.iter_mut().for_each(|reader| site.expect_exit(reader, 0));
    site.expect_exit(&mut writer, 0);
}

fn permits_are_counted(site: &Site) {
    let _two = site.hold("--permits 2/3");
    assert_eq!(site.run("-n --permits 2/3", "true"), Ran::silent(75));
    assert_eq!(site.run("-n --permits 1/3", "true"), Ran::silent(0));
    assert_eq!(site.show()["holders"][0]["permits"], json!({ "count": 2, "limit": 3 }));
}

fn listings_show_holders_and_waiters(site: &Site) {
    assert!(site.farlock("show job").output().starts_with("\"job\" is free"));
    let _holder = site.hold("--label a&b=\x1b[2J锁");
    let _waiter = site.queue("-s", "true");
    let fence = site.lines("fences").remove(0);

    let listed: Value = serde_json::from_str(&site.farlock("list jo --json").output()).unwrap();
    let (holder, waiter) = (&listed[0]["holders"][0], &listed[0]["waiters"][0]);
    assert_eq!((&listed[0]["name"], &holder["fence"]), (&json!("job"), &json!(fence)));
    assert_eq!((&holder["mode"], &waiter["mode"]), (&json!("exclusive"), &json!("shared")));
    assert_eq!(holder["label"], "a&b=\x1b[2J锁");
    assert_eq!(site.farlock("list other --json").output(), "[]\n");

    for table in [site.farlock("list").output(), site.farlock("show job").output()] {
        let rows: Vec<Vec<&str>> = table.lines().map(|l| l.split_whitespace().collect()).collect();
        let (host, pid) = (holder["host"].as_str().unwrap(), holder["pid"].to_string());
        assert_eq!(rows[1][..5], ["job", "holding", "exclusive", host, &pid], "{table}");
        assert_eq!(rows[1][7..], [&*fence, r"a&b=\u{1b}[2J锁"], "{table}");
        assert_eq!(rows[2][..3], ["job", "waiting", "shared"], "{table}");
    }
}

fn the_doctor_takes_a_real_lock(site: &Site) {
    let Ran { status, out, err } = site.farlock("doctor");
    assert!(out.contains("Lock and unlock") && out.contains("version"), "{out}{err}");
    assert_eq!(status, i32::from(out.contains("Fix: ")), "{out}{err}");
    assert!(!out.contains("s3cret"), "{out}");
    assert_eq!(site.farlock("list --json").output(), "[]\n");
}
