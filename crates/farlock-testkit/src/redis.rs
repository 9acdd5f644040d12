//! Redis servers.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use redis::{FromRedisValue, RedisResult};

use crate::{Port, Process, Scratch, program};

/// One `redis-server`, which saves nothing unless it is told to.
pub struct RedisServer {
    process: Option<Process>,
    port: Port,
    folder: Scratch,
    arguments: Vec<String>,
}

impl RedisServer {
    /// Starts one with default settings.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Starts one with more command-line arguments.
    pub fn with(arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let mut server =
            Self { process: None, port: Port::reserve(), folder: Scratch::new(), arguments };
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
        let mut command = Command::new(program("redis-server", None));
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &self.port.to_string()]);
        command.args(&self.arguments).current_dir(self.folder.path());
        let answers = || match self.try_query::<()>(&["PING"]) {
            Ok(()) => true,
            Err(error) => error.code() == Some("NOAUTH"),
        };
        self.process = Some(Process::serve(&mut command, &self.folder.path().join("log"), answers));
    }

    /// Runs one command, which must succeed.
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        self.try_query(command).unwrap_or_else(|error| panic!("{command:?}: {error}"))
    }

    fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(command).query(&mut self.connection()?)
    }

    /// A blocking connection.
    pub fn connection(&self) -> RedisResult<redis::Connection> {
        redis::Client::open(self.url())?.get_connection_with_timeout(Duration::from_secs(5))
    }
}
