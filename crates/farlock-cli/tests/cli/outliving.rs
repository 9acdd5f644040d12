//! Ways in which a command might outlive its lock, whatever the store.

use std::thread::sleep;
use std::time::Instant;

use farlock_testkit::wait_until;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::site::{LEASE, NONE_LEFT, Ran, Site, Store};

fn pid_in(site: &Site, file: &str) -> Pid {
    Pid::from_raw(site.read(file).trim().parse().unwrap()).unwrap()
}

/// An orphan stays a zombie where nobody reaps it.
fn runs(pid: Pid) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn killing_the_whole_job_leaves_the_warden_to_clean_up() {
    let site = Site::on(Store::Redis);
    let mut holder = site.hold_stubbornly("");
    let mut successor = site.queue("", NONE_LEFT);
    kill_process_group(Pid::from_child(holder.child()), Signal::KILL).unwrap();
    site.expect_exit(&mut successor, 0);
}

#[test]
fn the_command_dies_with_both_of_farlocks_processes() {
    let site = Site::on(Store::Redis);
    let holder = site.start("", "trap '' TERM HUP; echo $$ > pid; exec sleep 600");
    site.wait_for_lines("pid", 1);
    holder.freeze();
    kill_process(site.warden(), Signal::KILL).unwrap();
    holder.signal(Signal::KILL);
    wait_until("the command has died", || !runs(pid_in(&site, "pid")));
}

#[test]
fn no_name_pattern_matches_both_farlock_and_its_warden() {
    let site = Site::on(Store::Redis);
    let mut holder = site.hold("");
    let read = |file| {
        std::fs::read_to_string(format!("/proc/{}/{file}", site.warden().as_raw_nonzero())).unwrap()
    };
    assert_eq!(read("comm"), "lock-warden\n");
    assert_eq!(read("cmdline"), format!("lock-warden\0{}\0", holder.child().id()));
}

#[test]
fn freezing_farlock_its_job_or_its_warden_keeps_the_lock() {
    let sites = [(); 3].map(|()| Site::on(Store::Redis));
    let mut holders = sites.each_ref().map(|site| site.hold(""));
    let job = Pid::from_child(holders[1].child());
    holders[0].freeze();
    kill_process_group(job, Signal::STOP).unwrap();
    kill_process(sites[2].warden(), Signal::STOP).unwrap();
    sleep(LEASE * 3 / 2);
    for site in &sites {
        assert_eq!(site.run("-n", "true"), Ran::silent(75));
    }
    holders[0].thaw();
    kill_process_group(job, Signal::CONT).unwrap();
    for (site, holder) in sites.iter().zip(&mut holders) {
        site.touch("done");
        site.expect_exit(holder, 0);
    }
}

#[test]
fn a_frozen_job_that_is_cut_off_is_stopped_in_time() {
    let site = Site::on(Store::Redis);
    let (proxy, detour) = site.detour();
    let mut holder = site.hold_stubbornly(&detour);
    let mut successor = site.queue("", NONE_LEFT);
    kill_process_group(Pid::from_child(holder.child()), Signal::STOP).unwrap();
    proxy.silence();
    site.expect_exit(&mut successor, 0);
    holder.thaw();
    site.expect_exit(&mut holder, 74);
}

#[test]
fn a_full_error_pipe_does_not_delay_the_stop() {
    let site = Site::on(Store::Redis);
    let (proxy, detour) = site.detour();
    let mut command = site.program("farlock");
    command.arg("run").args(detour.split(' ')).args(["job", "--", "sh", "-c"]);
    command.arg("trap '' TERM; echo $$ > pids; exec yes >&2").stderr(std::process::Stdio::piped());
    let _holder = farlock_testkit::Process::spawn(&mut command);
    site.wait_for_lines("pids", 1);
    proxy.silence();
    assert_eq!(site.run("", NONE_LEFT), Ran::silent(0));
}

#[test]
fn a_short_outage_does_not_stop_the_command() {
    let site = Site::on(Store::Redis);
    let (proxy, detour) = site.detour();
    let mut holder = site.hold(&detour);
    sleep(LEASE / 4);
    proxy.silence();
    sleep(LEASE / 4);
    proxy.heal();
    sleep(LEASE);
    site.touch("done");
    site.expect_exit(&mut holder, 0);
}

#[test]
fn what_the_command_leaves_behind_is_stopped_before_the_release() {
    let site = Site::on(Store::Redis);
    let script = r#"
        sh -c 'trap "touch warned" TERM; echo $$ >> pids; sleep 60 & wait; exec sleep 60' &
        timeout 60 sh -c 'echo $$ >> pids; exec sleep 60' &
        until [ -e done ]; do sleep 0.05; done; exit 3"#;
    let mut holder = site.start("", script);
    site.wait_for_lines("pids", 2);
    let mut successor = site.queue("", NONE_LEFT);
    site.touch("done");
    site.expect_exit(&mut successor, 0);
    site.expect_exit(&mut holder, 3);
    site.expect_error("stopped 4 processes that the command left behind");
    assert!(site.has("warned"));
}

#[test]
fn a_daemon_survives_a_command_that_ends_by_itself() {
    let site = Site::on(Store::Redis);
    let script = "setsid sh -c 'echo $$ > pid; exec sleep 60' >/dev/null 2>&1 &
                  until [ -s pid ]; do sleep 0.05; done";
    assert_eq!(site.run("", script), Ran::silent(0));
    assert!(runs(pid_in(&site, "pid")));
    kill_process(pid_in(&site, "pid"), Signal::KILL).unwrap();
}

#[test]
fn max_hold_stops_the_command_near_its_end() {
    let site = Site::on(Store::Redis);
    let began = Instant::now();
    let mut holder = site.hold_stubbornly("--lease 60 --max-hold 3");
    assert_eq!(site.run("", NONE_LEFT), Ran::silent(0));
    assert!(began.elapsed().as_secs_f64() > 2.6 && site.has("warned"));
    site.expect_exit(&mut holder, 74);
    site.expect_error("reached its --max-hold");
}
