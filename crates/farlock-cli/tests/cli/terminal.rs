//! An interactive shell in a real terminal.

use std::thread::sleep;
use std::time::{Duration, Instant};

use farlock_testkit::redis::RedisServer;
use farlock_testkit::{Process, wait_until};

use crate::site::{LEASE, Ran, Site, Store};

/// bash in a tmux server of its own.
struct Terminal {
    _server: Process,
    site: Site,
}

impl Terminal {
    fn open() -> Self {
        let site = Site::on(Store::Redis);
        let mut server = site.program("tmux");
        server.args(["-S", "tmux", "-f", "/dev/null", "-D"]);
        let server = Process::serve(&mut server, &site.path("tmux.log"), || site.has("tmux"));
        let terminal = Self { _server: server, site };
        let shell = "exec env --default-signal HISTFILE= PS1='ready> ' bash --norc";
        terminal.tmux(&["new-session", "-d", "-x", "200", "-y", "50", shell]);
        terminal.expect("ready>");
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        Ran::of(self.site.program("tmux").args(["-N", "-S", "tmux"]).args(arguments)).output()
    }

    fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line, ";", "send-keys", "Enter"]);
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"])
    }

    #[track_caller]
    fn expect(&self, text: &str) {
        let began = Instant::now();
        while !self.screen().contains(text) {
            assert!(began.elapsed().as_secs() < 30, "no {text:?} in:\n{}", self.screen());
            sleep(Duration::from_millis(50));
        }
    }

    /// Waits for the prompt, and checks the last command's status.
    #[track_caller]
    fn expect_status(&self, status: i32) {
        wait_until("the prompt is back", || self.screen().trim_end().ends_with("ready>"));
        self.enter("echo status=$?.");
        self.expect(&format!("status={status}."));
    }
}

#[test]
fn both_ends_of_a_pipeline_can_read_the_terminal() {
    let terminal = Terminal::open();
    terminal.enter(
        "farlock run job -- sh -c 'read a; echo $a; until [ -e done ]; do sleep 0.1; done' \
         | { read a; echo got-$a; read b </dev/tty; echo got-$b; touch done; }",
    );
    terminal.enter("left");
    terminal.expect("got-left");
    terminal.enter("right");
    terminal.expect("got-right");
    terminal.expect_status(0);
}

#[test]
fn ctrl_c_reaches_the_command_once() {
    let terminal = Terminal::open();
    terminal.enter(
        "farlock run job -- sh -c 'trap \"echo INT >> heard\" INT; echo ready > heard; \
         until [ -e done ]; do :; done; exit 3'",
    );
    terminal.site.wait_for_lines("heard", 1);
    terminal.press("C-c");
    terminal.site.wait_for_lines("heard", 2);
    sleep(Duration::from_millis(300));
    terminal.site.touch("done");
    terminal.expect_status(3);
    assert_eq!(terminal.site.lines("heard"), ["ready", "INT"]);
}

#[test]
fn ctrl_c_ends_a_script_and_a_command_that_leads_its_own_group() {
    for wrapper in ["", "timeout 600"] {
        let terminal = Terminal::open();
        terminal.enter(&format!(
            "bash -c 'farlock run job -- {wrapper} sh -c \"echo > began; exec sleep 600\"; touch next'"
        ));
        terminal.site.wait_for_lines("began", 1);
        terminal.press("C-c");
        terminal.expect_status(130);
        assert!(!terminal.site.has("next"));
        assert_eq!(terminal.site.run("-n", "true"), Ran::silent(0));
    }
}

#[test]
fn a_suspended_job_keeps_its_lock_and_resumes() {
    let terminal = Terminal::open();
    terminal.enter("farlock run job -- sh -c 'echo > began; read a; echo got-$a'");
    terminal.site.wait_for_lines("began", 1);
    terminal.press("C-z");
    terminal.expect("Stopped");
    sleep(LEASE * 3 / 2);
    assert_eq!(terminal.site.run("-n", "true"), Ran::silent(75));
    terminal.enter("fg");
    terminal.enter("typed");
    terminal.expect("got-typed");
    terminal.expect_status(0);
}

#[test]
fn a_suspended_waiter_does_not_block_the_line() {
    let terminal = Terminal::open();
    let _holder = terminal.site.hold("");
    terminal.enter("farlock run job -- touch ran");
    terminal.expect("waiting for");
    terminal.press("C-z");
    terminal.expect("Stopped");
    terminal.site.touch("done");
    assert_eq!(terminal.site.run("-w 30", "test ! -e ran"), Ran::silent(0));
    terminal.enter("fg");
    wait_until("it has run", || terminal.site.has("ran"));
    terminal.expect_status(0);
}

#[test]
fn closing_the_terminal_ends_the_command_and_frees_the_lock() {
    let terminal = Terminal::open();
    terminal.enter("exec farlock run --lease 10m job -- sh -c 'echo > began; exec sleep 600'");
    terminal.site.wait_for_lines("began", 1);
    terminal.tmux(&["kill-session"]);
    assert_eq!(terminal.site.run("-w 30", "true"), Ran::silent(0));
}

#[test]
fn a_long_wait_is_explained_and_ctrl_c_ends_it() {
    let terminal = Terminal::open();
    let _holder = terminal.site.hold("--label nightly");
    terminal.enter("farlock run job -- true");
    let pid = terminal.site.warden().as_raw_nonzero();
    terminal.expect(&format!("farlock: waiting for \"job\": held by pid {pid} on "));
    terminal.expect("(nightly)");
    terminal.press("C-c");
    terminal.expect_status(130);
    assert!(terminal.site.show()["waiters"][0].is_null());

    let restarted = RedisServer::start();
    terminal.enter(&format!("farlock run --url {} job -- true", restarted.url()));
    terminal.expect("its restart grace has");
}
