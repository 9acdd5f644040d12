//! One server process.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use redis::{FromRedisValue, InfoDict, RedisResult};

use crate::{Port, Process, Scratch, program, wait_until};

/// Which server to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// The system's Redis.
    System,
    /// Redis 8, from conda-forge.
    Redis8,
    /// Valkey, from conda-forge.
    Valkey,
}

/// One `redis-server`, which saves nothing unless it is told to.
pub struct RedisServer {
    process: Option<Process>,
    engine: Engine,
    port: Port,
    folder: Scratch,
    arguments: Vec<String>,
}

/// The kit's own user, so that it keeps its way in when a test shuts the default user out.
const OPERATOR: [&str; 7] = ["--user", "kit", "on", ">kit", "~*", "&*", "+@all"];

impl RedisServer {
    /// Starts one with default settings.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Starts one with more command-line arguments.
    pub fn with(arguments: &[&str]) -> Self {
        Self::of(Engine::System, arguments)
    }

    /// Starts any engine.
    pub fn of(engine: Engine, arguments: &[&str]) -> Self {
        let usual = ["--save", "", "--repl-diskless-sync-delay", "0"];
        Self::launch(engine, Scratch::new(), &[&usual[..], &OPERATOR, arguments].concat())
    }

    /// Starts a Sentinel, which keeps what it learns in its configuration file.
    pub(super) fn sentinel(engine: Engine, configuration: &str) -> Self {
        let folder = Scratch::new();
        let text = format!("user {}\n{configuration}", OPERATOR[1..].join(" "));
        std::fs::write(folder.path().join("sentinel.conf"), text).expect("a configuration file");
        Self::launch(engine, folder, &["sentinel.conf", "--sentinel"])
    }

    fn launch(engine: Engine, folder: Scratch, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let mut server = Self { process: None, engine, port: Port::reserve(), folder, arguments };
        server.restart();
        server
    }

    /// The one that the tests of this process share, each in its own namespace.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<RedisServer> = LazyLock::new(RedisServer::start);
        &SHARED
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Its URL, without options.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Kills it, as a crash would.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it if it runs, and starts it on the same port with whatever it had saved.
    pub fn restart(&mut self) {
        self.kill();
        let mut command = Command::new(match self.engine {
            Engine::System => program("redis-server", None),
            Engine::Redis8 => program("redis-server", Some("redis-server")),
            Engine::Valkey => program("valkey-server", Some("valkey-server")),
        });
        command.args(&self.arguments).current_dir(self.folder.path());
        command.args(["--bind", "127.0.0.1", "--port", &self.port.to_string()]);
        let answers = || self.try_query::<()>(&["PING"]).is_ok();
        self.process = Some(Process::serve(&mut command, &self.folder.path().join("log"), answers));
    }

    /// Stops it with `SIGSTOP`, if it runs.
    pub fn freeze(&self) {
        self.process.iter().for_each(Process::freeze);
    }

    /// Lets it go on.
    pub fn thaw(&self) {
        self.process.iter().for_each(Process::thaw);
    }

    /// Makes it a replica of what listens at `primary`, and waits until it has caught up.
    pub fn follow(&self, primary: SocketAddr) {
        self.query::<()>(&["REPLICAOF", &primary.ip().to_string(), &primary.port().to_string()]);
        self.until("master_link_status", "up");
    }

    /// Makes it a primary.
    pub fn promote(&self) {
        self.query::<()>(&["REPLICAOF", "NO", "ONE"]);
    }

    /// Waits until this primary has that many replicas, and they acknowledge its writes.
    pub fn until_replicated(&self, replicas: usize) {
        wait_until("the replicas acknowledge", || {
            let mut pipe = redis::pipe();
            pipe.cmd("PUBLISH").arg("kit").arg("").ignore().cmd("WAIT").arg(replicas).arg(100);
            let acknowledged = self.connection().and_then(|mut to| pipe.query(&mut to));
            acknowledged.is_ok_and(|(count,): (usize,)| count >= replicas)
        });
    }

    /// Waits until a field of `INFO` has this value.
    pub fn until(&self, field: &str, value: &str) {
        wait_until(&format!("{field} is {value}"), || self.info(field).as_deref() == Some(value));
    }

    /// A field of `INFO`, if it answers.
    pub fn info(&self, field: &str) -> Option<String> {
        self.try_query::<InfoDict>(&["INFO"]).ok()?.get(field)
    }

    /// Runs one command, which must succeed.
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        self.try_query(command).unwrap_or_else(|error| panic!("{command:?}: {error}"))
    }

    /// Runs one command.
    pub fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(command).query(&mut self.connection()?)
    }

    /// A blocking connection with all rights.
    pub fn connection(&self) -> RedisResult<redis::Connection> {
        let limit = Duration::from_secs(5);
        let client = redis::Client::open(format!("redis://kit:kit@{}", self.address()))?;
        let connection = client.get_connection_with_timeout(limit)?;
        connection.set_read_timeout(Some(limit))?;
        Ok(connection)
    }
}
