//! A folder and a namespace in which one test runs farlock.

use std::fs::File;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use farlock_testkit::mysql::{Flavor, MysqlServer};
use farlock_testkit::redis::RedisServer;
use farlock_testkit::zookeeper::ZooKeeperServer;
use farlock_testkit::{Process, Proxy, Scratch, wait_until};
use rustix::process::Pid;
use serde_json::Value;

pub(crate) const LEASE: Duration = Duration::from_secs(3);

/// Three processes that SIGTERM does not end: a shell that notes it in `warned`, its child, and an
/// orphan in a session of its own. Each adds its pid to `pids`.
const STUBBORN: &str = r#"
    trap 'touch warned' TERM
    deaf='trap "" TERM; echo $$ >> pids; exec sleep 60'
    sh -c "$deaf" &
    (setsid sh -c "$deaf" &)
    echo $$ >> pids
    wait; wait"#;

/// Fails if any process of [`STUBBORN`] is still there.
pub(crate) const NONE_LEFT: &str =
    "for pid in $(cat pids); do if [ -e /proc/$pid ]; then exit 9; fi; done";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Store {
    Sqlite,
    Redis,
    Mysql,
    ZooKeeper,
}

impl Store {
    fn address(self) -> Option<SocketAddr> {
        match self {
            Self::Sqlite => None,
            Self::Redis => Some(RedisServer::shared().address()),
            Self::Mysql => Some(MysqlServer::shared(Flavor::MariaDb).address()),
            Self::ZooKeeper => Some(ZooKeeperServer::shared().address()),
        }
    }

    fn url(self, address: Option<SocketAddr>) -> String {
        static SITES: AtomicU32 = AtomicU32::new(0);
        let location = match (self, address) {
            (Self::Redis, Some(address)) => format!("redis://{address}"),
            (Self::Mysql, Some(address)) => MysqlServer::url_at(address),
            (Self::ZooKeeper, Some(address)) => format!("zookeeper://{address}"),
            _ => "sqlite:locks.db".to_owned(),
        };
        let site = SITES.fetch_add(1, Ordering::Relaxed);
        format!("{location}?namespace=site{site}&restart_grace=0&lease={LEASE:?}")
    }
}

pub(crate) struct Site {
    pub(crate) store: Store,
    pub(crate) url: String,
    folder: Scratch,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap_or_else(|| panic!("{output:?}"));
        Self { status, out: text(output.stdout), err: text(output.stderr) }
    }

    pub(crate) fn silent(status: i32) -> Self {
        Self { status, out: String::new(), err: String::new() }
    }

    #[track_caller]
    pub(crate) fn fails(&self, status: i32, message: &str) {
        assert!(self.status == status && self.err.contains(message), "{self:?}");
    }

    #[track_caller]
    pub(crate) fn output(self) -> String {
        assert_eq!(self.status, 0, "{self:?}");
        self.out
    }
}

impl Site {
    pub(crate) fn on(store: Store) -> Self {
        Self { store, url: store.url(store.address()), folder: Scratch::new() }
    }

    /// A proxy to the store's server, and the option that sends a command through it.
    pub(crate) fn detour(&self) -> (Proxy, String) {
        let address = self.store.address().expect("a server");
        let proxy = Proxy::to(address);
        let url = self.url.replace(&address.to_string(), &proxy.address().to_string());
        (proxy, format!("--url {url}"))
    }

    /// A program that runs in the folder, with farlock on its path and the store in its environment.
    pub(crate) fn program(&self, program: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_farlock")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("PATH", path).env("FARLOCK_URL", &self.url);
        command.stdin(Stdio::null()).process_group(0);
        command
    }

    /// Runs farlock with arguments that have no spaces in them.
    pub(crate) fn farlock(&self, arguments: &str) -> Ran {
        Ran::of(self.program("farlock").args(arguments.split_whitespace()))
    }

    pub(crate) fn shell(&self, script: &str) -> Ran {
        Ran::of(self.program("bash").args(["-c", script]))
    }

    fn script(&self, options: &str, script: &str) -> Command {
        let mut command = self.program("farlock");
        command.arg("run").args(options.split_whitespace()).args(["job", "--", "sh", "-c", script]);
        command
    }

    /// Runs a script under the lock `job`.
    pub(crate) fn run(&self, options: &str, script: &str) -> Ran {
        Ran::of(&mut self.script(options, script))
    }

    /// Like [`Site::run`], but in the background, with errors added to the file `errors`.
    pub(crate) fn start(&self, options: &str, script: &str) -> Process {
        let errors = File::options().create(true).append(true).open(self.path("errors")).unwrap();
        Process::spawn(self.script(options, script).stderr(errors))
    }

    /// Starts a command that keeps `job` until the file `done` exists, and waits until it runs.
    pub(crate) fn hold(&self, options: &str) -> Process {
        let before = self.lines("fences").len();
        let script = "echo $FARLOCK_FENCE >> fences; until [ -e done ]; do sleep 0.05; done";
        let holder = self.start(options, script);
        self.wait_for_lines("fences", before + 1);
        holder
    }

    /// Starts [`STUBBORN`], and waits until all of it runs.
    pub(crate) fn hold_stubbornly(&self, options: &str) -> Process {
        let holder = self.start(options, STUBBORN);
        self.wait_for_lines("pids", 3);
        holder
    }

    /// Starts a script that must wait for `job`, and waits until it is in line.
    pub(crate) fn queue(&self, options: &str, script: &str) -> Process {
        let waiters = || self.show()["waiters"].as_array().unwrap().len();
        let before = waiters();
        let waiter = self.start(options, script);
        wait_until("the command is in line", || {
            std::thread::sleep(Duration::from_millis(100));
            waiters() > before
        });
        waiter
    }

    pub(crate) fn show(&self) -> Value {
        serde_json::from_str(&self.farlock("show job --json").output()).unwrap()
    }

    /// The process that holds `job`.
    pub(crate) fn warden(&self) -> Pid {
        Pid::from_raw(self.show()["holders"][0]["pid"].as_i64().unwrap() as i32).unwrap()
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub(crate) fn touch(&self, file: &str) {
        File::create(self.path(file)).unwrap();
    }

    pub(crate) fn has(&self, file: &str) -> bool {
        self.path(file).exists()
    }

    pub(crate) fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    pub(crate) fn lines(&self, file: &str) -> Vec<String> {
        self.read(file).lines().map(String::from).collect()
    }

    pub(crate) fn wait_for_lines(&self, file: &str, count: usize) {
        wait_until(&format!("{file} has {count} lines"), || self.lines(file).len() >= count);
    }

    #[track_caller]
    pub(crate) fn expect_exit(&self, process: &mut Process, status: i32) {
        assert_eq!(ended(process).code(), Some(status), "{}", self.read("errors"));
    }

    #[track_caller]
    pub(crate) fn expect_error(&self, message: &str) {
        assert!(self.read("errors").contains(message), "{}", self.read("errors"));
    }
}

pub(crate) fn ended(process: &mut Process) -> ExitStatus {
    wait_until("farlock has ended", || process.child().try_wait().unwrap().is_some());
    process.child().wait().unwrap()
}
