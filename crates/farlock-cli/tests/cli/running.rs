//! `run` is as good as not there.

use std::time::{Duration, Instant};

use farlock_testkit::redis::RedisServer;
use farlock_testkit::{Port, wait_until};
use rustix::process::Signal;

use crate::site::{Ran, Site, Store};

#[test]
fn statuses_are_those_of_a_shell() {
    let site = Site::on(Store::Redis);
    for (script, status) in [("true", 0), ("exit 7", 7), ("kill -9 $$", 137), ("kill -35 $$", 163)]
    {
        assert_eq!(site.run("", script), Ran::silent(status));
    }
    site.touch("plain");
    site.farlock("run job -- ./plain").fails(126, "Permission denied");
    site.farlock("run job -- no-such-program").fails(127, "cannot run \"no-such-program\"");
    assert_eq!(site.run("-n", "true"), Ran::silent(0));
}

#[test]
fn streams_arguments_and_descriptors_pass_untouched() {
    let site = Site::on(Store::Redis);
    let script = r#"
        probe() { printf 'in\0\377' | "$@" sh -c '
            od -c; printf "%s|" "$@" | od -c; echo error >&2; echo three >&3; ls /proc/$$/fd
        ' sh '' $'\377' -n -- '' 3>&1; }
        probe > plain 2>&1; probe farlock run job -- > locked 2>&1; diff plain locked"#;
    assert_eq!(site.shell(script), Ran::silent(0));
    let name = site.shell("farlock run 'a b/锁' -- printenv FARLOCK_NAME").output();
    assert_eq!(name, "a b/锁\n");
    let status = site.shell("farlock run job -- yes | head -1; exit ${PIPESTATUS[0]}");
    assert_eq!((status.status, &*status.err), (141, ""));
}

#[test]
fn ignored_and_blocked_signals_are_the_callers() {
    let site = Site::on(Store::Redis);
    let handling = |through: &str| {
        let script =
            format!("nohup env --block-signal=USR2 {through} env --list-signal-handling true");
        site.shell(&script).err
    };
    assert!(handling("").contains("HUP") && handling("").contains("USR2"));
    assert_eq!(handling("farlock run job --"), handling(""));
    let ran = site.shell("env --ignore-signal=CHLD farlock run job -- sh -c 'exit 7'");
    assert_eq!(ran, Ran::silent(7));
}

#[test]
fn a_signal_reaches_the_command_which_keeps_the_lock_while_it_winds_up() {
    let site = Site::on(Store::Redis);
    let script = "for signal in TERM INT HUP USR1; do trap \"echo $signal >> heard\" $signal; done
                  echo ready > heard; until [ -e done ]; do sleep 0.05; done; exit 5";
    // A test runner in the background may have been started with some of these ignored.
    let mut command = site.program("env");
    command.args(["--default-signal", "farlock", "run", "job", "--", "sh", "-c", script]);
    let mut holder = farlock_testkit::Process::spawn(&mut command);
    site.wait_for_lines("heard", 1);
    for (signal, heard) in [Signal::TERM, Signal::INT, Signal::HUP, Signal::USR1].iter().zip(2..) {
        holder.signal(*signal);
        site.wait_for_lines("heard", heard);
    }
    assert_eq!(site.run("-n", "true"), Ran::silent(75));
    site.touch("done");
    site.expect_exit(&mut holder, 5);
    assert_eq!(site.lines("heard"), ["ready", "TERM", "INT", "HUP", "USR1"]);
}

#[test]
fn a_waiter_that_is_ended_leaves_the_line_and_runs_nothing() {
    let site = Site::on(Store::Redis);
    let _holder = site.hold("");
    let in_line = || site.show()["waiters"][0].is_object();
    let mut waiter = site.queue("--lease 10m", "touch ran");
    waiter.signal(Signal::TERM);
    site.expect_exit(&mut waiter, 143);
    assert!(!in_line());
    site.queue("--lease 10m", "touch ran").signal(Signal::KILL);
    wait_until("the line is empty", || !in_line());
    assert!(!site.has("ran"));
}

#[test]
fn flocks_options_mean_what_they_do_there() {
    let site = Site::on(Store::Redis);
    let _holder = site.hold("-s");
    for (options, status) in
        [("-n", 75), ("-w 0", 75), ("-nE 0", 0), ("--nonblock -s -x", 75), ("-xsn", 4)]
    {
        assert_eq!(site.run(options, "exit 4"), Ran::silent(status), "{options}");
    }
    for wait in ["-w .5", "--wait 500ms"] {
        let began = Instant::now();
        assert_eq!(site.run(wait, "true"), Ran::silent(75));
        assert!(began.elapsed() >= Duration::from_millis(500));
    }
}

#[test]
fn an_unreachable_store_is_never_busy() {
    let site = Site::on(Store::Redis);
    let port = Port::reserve();
    let url = format!("--url redis://:s3cret@{}?timeout=300ms", port.address());
    for arguments in
        ["run -nE0 job -- touch ran", "run job -- touch ran", "list", "doctor", "bench"]
    {
        let ran = site.farlock(&format!("{url} {arguments}"));
        ran.fails(69, "store unavailable");
        assert!(!ran.err.contains("s3cret") && !site.has("ran"), "{ran:?}");
    }
}

#[test]
fn a_restart_grace_is_waited_out_by_those_who_wait() {
    let (site, server) = (Site::on(Store::Redis), RedisServer::start());
    let url = format!("--url {}?restart_grace=8s&lease=3s&timeout=1s", server.url());
    let mut patient = site.start(&url, "true");
    site.run(&format!("{url} -n"), "true").fails(69, "restart");
    site.run(&format!("{url} -w 1.5"), "true").fails(69, "restart");
    site.farlock(&format!("list {url}")).fails(0, "no lock is in use");
    site.expect_exit(&mut patient, 0);
}
