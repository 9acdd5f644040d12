//! Child processes and folders that never outlive the test process, even in a `static` or after
//! it is killed.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// Finds a program: that of the conda-forge `package` that `scripts/test` installs if one is
/// given, and else the system's.
pub fn program(name: &str, package: Option<&str>) -> PathBuf {
    let folders = match package {
        Some(package) => servers_folder().join(package).join("bin").into_os_string(),
        None => format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()).into(),
    };
    which::which_in(name, Some(&folders), "/")
        .unwrap_or_else(|_| panic!("{name} is not in {folders:?}; scripts/test installs it"))
}

fn servers_folder() -> PathBuf {
    let default = || std::env::home_dir().unwrap_or_default().join(".cache/farlock/servers");
    std::env::var_os("FARLOCK_TEST_SERVERS").map_or_else(default, PathBuf::from)
}

/// Blocks until `ready`, for a minute at most.
pub fn wait_until(what: &str, mut ready: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !ready() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Runs a shell command when this process ends, unless it is dropped first.
#[derive(Debug)]
struct LastWill(Child);

impl LastWill {
    fn new(command: &str, argument: impl AsRef<OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("read -r _; {command} \"$1\"")).arg("sh").arg(argument);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Self(shell.spawn().expect("a shell"))
    }
}

impl Drop for LastWill {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary folder.
#[derive(Debug)]
pub struct Scratch {
    folder: tempfile::TempDir,
    _will: LastWill,
}

impl Scratch {
    /// Makes an empty one.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        // The pause lets the servers that write there die first.
        Self { _will: LastWill::new("sleep 1; rm -rf", folder.path()), folder }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

/// A child process that is killed on drop.
#[derive(Debug)]
pub struct Process {
    child: Child,
    _will: LastWill,
}

impl Process {
    /// Starts `command` as it is.
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { _will: LastWill::new("kill -9", child.id().to_string()), child }
    }

    /// Starts a server with its output in `log`, and blocks until it is `ready`.
    pub fn serve(command: &mut Command, log: &Path, mut ready: impl FnMut() -> bool) -> Self {
        let open = || File::options().create(true).append(true).open(log).expect("a log file");
        let mut process = Self::spawn(command.stdin(Stdio::null()).stdout(open()).stderr(open()));
        wait_until(&format!("{:?} is ready", command.get_program()), || {
            if let Ok(Some(status)) = process.child.try_wait() {
                let output = std::fs::read_to_string(log).unwrap_or_default();
                panic!("{command:?} ended with {status}:\n{output}");
            }
            ready()
        });
        process
    }

    /// The process itself, for its streams and status.
    pub fn child(&mut self) -> &mut Child {
        &mut self.child
    }

    /// Stops it with `SIGSTOP`.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Lets it go on.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends any signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a process to signal");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
