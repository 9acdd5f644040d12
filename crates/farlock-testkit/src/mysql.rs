//! MySQL and MariaDB servers.

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::{Port, Process, Scratch, program, wait_until};

/// The login of [`MysqlServer::url`], which has all rights on the database `locks` and no others.
const ACCOUNT: &str = "farlock:s3cret-pw";

/// Which server to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// The system's MariaDB.
    MariaDb,
    /// MySQL itself, from conda-forge. It offers TLS with a certificate of its own making.
    Mysql,
}

/// One server with default durability, a database `locks`, and a user with a password.
pub struct MysqlServer {
    process: Option<Process>,
    flavor: Flavor,
    port: Port,
    folder: Scratch,
    arguments: Vec<String>,
}

impl MysqlServer {
    /// Starts one with default settings.
    pub fn start(flavor: Flavor) -> Self {
        Self::with(flavor, &[])
    }

    /// Starts one with more command-line arguments.
    pub fn with(flavor: Flavor, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let (port, folder) = (Port::reserve(), Scratch::new());
        let mut server = Self { process: None, flavor, port, folder, arguments };
        server.initialize();
        server.restart();
        // Every server makes its own, so that a replica does not get them twice.
        let (user, password) = ACCOUNT.split_once(':').expect("a user and a password");
        server.query(&format!(
            "SET sql_log_bin = 0; SET SESSION TRANSACTION READ WRITE; CREATE DATABASE locks;
             CREATE USER {user} IDENTIFIED BY '{password}'; GRANT ALL ON locks.* TO {user}"
        ));
        server
    }

    /// The one that the tests of this process share, each in its own namespace.
    pub fn shared(flavor: Flavor) -> &'static Self {
        static MARIADB: LazyLock<MysqlServer> =
            LazyLock::new(|| MysqlServer::start(Flavor::MariaDb));
        static MYSQL: LazyLock<MysqlServer> = LazyLock::new(|| MysqlServer::start(Flavor::Mysql));
        match flavor {
            Flavor::MariaDb => &MARIADB,
            Flavor::Mysql => &MYSQL,
        }
    }

    /// Starts one that can have replicas.
    pub fn primary(flavor: Flavor) -> Self {
        let own = match flavor {
            Flavor::MariaDb => ["--log-slave-updates", "--sync-binlog=1"],
            Flavor::Mysql => ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"],
        };
        Self::with(flavor, &["--log-bin=binlog", "--relay-log=relay", own[0], own[1]])
    }

    /// Starts a read-only, asynchronous replica of this [primary](Self::primary).
    pub fn replica(&self) -> Self {
        let replica = Self::primary(self.flavor);
        let port = &self.port;
        let source = match self.flavor {
            Flavor::MariaDb => format!(
                "MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'root', \
                 MASTER_USE_GTID = slave_pos, MASTER_CONNECT_RETRY = 1"
            ),
            Flavor::Mysql => format!(
                "REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, \
                 SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1, \
                 SOURCE_SSL = 1"
            ),
        };
        replica.query(&format!("SET GLOBAL read_only = 1; CHANGE {source}; START REPLICA"));
        replica
    }

    /// Blocks until this replica has all that `primary` has committed.
    pub fn catch_up_with(&self, primary: &Self) {
        let (position, wait) = match self.flavor {
            Flavor::MariaDb => ("gtid_binlog_pos", "MASTER_GTID_WAIT"),
            Flavor::Mysql => ("gtid_executed", "WAIT_FOR_EXECUTED_GTID_SET"),
        };
        let position = primary.query(&format!("SELECT @@global.{position}"));
        let caught_up = || self.query(&format!("SELECT {wait}('{position}', 1)")) == "0";
        wait_until("the replica has caught up", caught_up);
    }

    /// Makes this replica miss all that its primary commits from now on.
    pub fn stall(&self) {
        self.query("STOP REPLICA");
    }

    /// Makes this replica a primary, with whatever it has.
    pub fn promote(&self) {
        self.query("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = 0");
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Its URL, without options.
    pub fn url(&self) -> String {
        Self::url_at(self.address())
    }

    /// The URL of a server behind `address`, such as a proxy's.
    pub fn url_at(address: SocketAddr) -> String {
        format!("mysql://{ACCOUNT}@{address}/locks")
    }

    /// Makes an empty database like `locks`, and gives its name and URL.
    pub fn new_database(&self) -> (String, String) {
        let name = format!("locks{}", fastrand::u32(..));
        self.query(&format!("CREATE DATABASE {name}; GRANT ALL ON {name}.* TO farlock"));
        let url = format!("mysql://{ACCOUNT}@{}/{name}", self.address());
        (name, url)
    }

    /// Kills it, as a crash would.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it if it runs, and starts it on the same port with what it had committed.
    pub fn restart(&mut self) {
        self.kill();
        let mut command = match self.flavor {
            Flavor::MariaDb => self.command(program("mariadbd", None)),
            Flavor::Mysql => self.command(program("mysqld", Some("mysql-server"))),
        };
        command.args(["--bind-address=127.0.0.1", "--skip-name-resolve", "--max-connections=1000"]);
        command.args(["--loose-mysqlx=OFF", "--socket=socket", "--pid-file=pid"]);
        command.args([format!("--port={}", self.port), format!("--server-id={}", self.port)]);
        command.args(&self.arguments);
        let listens = || std::net::TcpStream::connect(self.address()).is_ok();
        let answers = || listens() && self.try_query("SELECT 1").is_ok();
        self.process = Some(Process::serve(&mut command, &self.folder.path().join("log"), answers));
    }

    /// Stops it with `SIGSTOP`.
    pub fn freeze(&self) {
        self.process.as_ref().expect("a running server").freeze();
    }

    /// Lets it go on.
    pub fn thaw(&self) {
        self.process.as_ref().expect("a running server").thaw();
    }

    /// Runs statements as root, which must succeed. Gives their rows as lines, with tabs between
    /// the columns.
    pub fn query(&self, sql: &str) -> String {
        self.try_query(sql).unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// Like [`query`](Self::query), but gives the error's text.
    pub fn try_query(&self, sql: &str) -> Result<String, String> {
        let mut client = Command::new(program("mariadb", None));
        client.args(["--no-defaults", "--batch", "--raw", "--skip-column-names", "--user=root"]);
        client.args(["--skip-ssl", "--host=127.0.0.1", &format!("--port={}", self.port)]);
        let output = client.args(["--execute", sql]).output().expect("the client to run");
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    fn initialize(&self) {
        let mut command;
        match self.flavor {
            Flavor::MariaDb => {
                command = self.command(program("mariadb-install-db", None));
                command.args(["--auth-root-authentication-method=normal", "--skip-test-db"]);
            }
            Flavor::Mysql => {
                command = self.command(program("mysqld", Some("mysql-server")));
                let accounts = self.folder.path().join("accounts.sql");
                let sql = "SET sql_log_bin = 0;\nCREATE USER root@'127.0.0.1';\n\
                           GRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION;\n";
                std::fs::write(&accounts, sql).expect("a file of accounts");
                command.args(["--initialize-insecure", "--init-file"]).arg(accounts);
            }
        }
        let log = self.folder.path().join("log");
        let output = || File::options().create(true).append(true).open(&log).expect("a log file");
        let mut process = Process::spawn(command.stdout(output()).stderr(output()));
        let status = process.child().wait().expect("the data folder to be made");
        assert!(status.success(), "{command:?}: {:?}", std::fs::read_to_string(&log));
    }

    fn command(&self, program: PathBuf) -> Command {
        let folder = self.folder.path().display();
        let mut command = Command::new(program);
        // Servers that share a temporary folder delete each other's files there when they start.
        command.arg("--no-defaults").arg(format!("--datadir={folder}/data"));
        command.arg(format!("--tmpdir={folder}"));
        if rustix::process::getuid().is_root() {
            command.arg("--user=root");
        }
        command
    }
}
