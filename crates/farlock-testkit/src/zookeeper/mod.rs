//! ZooKeeper servers, from Debian's `zookeeper` package.

mod ensemble;
mod java;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

pub use ensemble::Ensemble;
pub use java::{CuratorProgram, RunningProgram, fast_java, light_java};

use crate::{Port, Process, Scratch};

/// TLS needs parts of Netty that Debian's manifest leaves out.
const CLASS_PATH: &str = "/usr/share/java/zookeeper.jar:/usr/share/java/netty-codec.jar:\
                          /usr/share/java/netty-resolver.jar:\
                          /usr/share/java/netty-transport-native-unix-common.jar";

/// Ticks of 100 ms, so that sessions of a second or two end on time.
const TEST_SETTINGS: &str = "tickTime=100\nminSessionTimeout=500\nmaxSessionTimeout=120000\n";

/// One server, on its own or in an [`Ensemble`].
pub struct ZooKeeperServer {
    process: Option<Process>,
    port: Port,
    folder: Scratch,
    java: fn() -> Command,
    main_class: &'static str,
}

impl ZooKeeperServer {
    /// Starts one that allows sessions of 0.5 s to 2 minutes.
    pub fn start() -> Self {
        Self::with("")
    }

    /// Starts one with more lines in its `zoo.cfg`, which override those before them.
    pub fn with(settings: &str) -> Self {
        let mut server = Self::configure(&format!("{TEST_SETTINGS}{settings}"));
        server.restart();
        server
    }

    /// Starts one with the sample configuration's ticks, both compilers and room to grow.
    pub fn for_benchmarks() -> Self {
        let mut server = Self::configure("tickTime=2000\n");
        server.java = fast_java;
        server.restart();
        server
    }

    /// The one that the tests of this process share, each in its own namespace.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<ZooKeeperServer> = LazyLock::new(ZooKeeperServer::start);
        &SHARED
    }

    fn configure(settings: &str) -> Self {
        let (port, folder) = (Port::reserve(), Scratch::new());
        let data = folder.path().join("data");
        let configuration = format!(
            "dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={port}\nmaxClientCnxns=0\n\
             admin.enableServer=false\n4lw.commands.whitelist=*\n{settings}",
            data.display()
        );
        std::fs::create_dir(data).expect("a data folder");
        std::fs::write(folder.path().join("zoo.cfg"), configuration).expect("a configuration");
        let main_class = "org.apache.zookeeper.server.ZooKeeperServerMain";
        Self { process: None, port, folder, java: light_java, main_class }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Its URL, without options.
    pub fn url(&self) -> String {
        format!("zookeeper://{}", self.address())
    }

    /// Kills it, as a crash would.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it and deletes its data.
    pub fn wipe(&mut self) {
        self.kill();
        std::fs::remove_dir_all(self.folder.path().join("data/version-2")).expect("data to delete");
    }

    /// Kills it if it runs, starts it on the same port with its data, and waits until it serves.
    pub fn restart(&mut self) {
        self.launch(|address| mode(address).is_some());
    }

    fn launch(&mut self, ready: impl Fn(SocketAddr) -> bool) {
        self.kill();
        let mut java = (self.java)();
        java.args(["-XX:-UsePerfData", "-Dzookeeper.jmx.log4j.disable=true"]);
        java.args(["-cp", CLASS_PATH, self.main_class, "zoo.cfg"]);
        java.current_dir(self.folder.path());
        let (log, address) = (self.folder.path().join("log"), self.address());
        self.process = Some(Process::serve(&mut java, &log, || ready(address)));
    }

    /// Stops it with `SIGSTOP`.
    pub fn freeze(&self) {
        self.process.as_ref().expect("a running server").freeze();
    }

    /// Lets it go on.
    pub fn thaw(&self) {
        self.process.as_ref().expect("a running server").thaw();
    }

    /// Sends a four-letter command, such as `mntr`.
    pub fn ask(&self, command: &str) -> String {
        ask(self.address(), command).unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    /// How many nodes it has in all, once it serves clients.
    pub fn nodes(&self) -> usize {
        let mut count = None;
        crate::wait_until("the server counts its nodes", || {
            count = status(self.address(), "Node count: ").and_then(|count| count.parse().ok());
            count.is_some()
        });
        count.expect("a count")
    }

    /// `standalone`, `leader` or `follower`, if it serves clients.
    pub fn mode(&self) -> Option<String> {
        mode(self.address())
    }
}

fn mode(address: SocketAddr) -> Option<String> {
    status(address, "Mode: ")
}

fn status(address: SocketAddr, heading: &str) -> Option<String> {
    let status = ask(address, "srvr").ok()?;
    status.lines().find_map(|line| line.strip_prefix(heading)).map(str::to_owned)
}

fn ask(address: SocketAddr, command: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(1)))?;
    stream.write_all(command.as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}
