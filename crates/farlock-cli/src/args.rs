//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::error::ContextValue;
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint, value_parser};
use farlock::Fence;

use crate::failure::BUSY;

const RUN_STATUSES: &str = "\
Durations are seconds (10, 0.5) or have units (500ms, 5m, 1h30m).

Exit status: the command's own, 128+n if signal n killed it, 126 if it cannot be run and 127 if it
is not found. Otherwise 75: not acquired; 74: lock lost; 69: store unavailable; 2: usage.";

/// Locks across machines, on Redis, MySQL, SQLite or ZooKeeper
#[derive(Parser)]
#[command(name = "farlock", version)]
pub(crate) struct Cli {
    /// The store, as in redis://HOST, mysql://USER@HOST/DATABASE, zookeeper://HOST or sqlite:PATH
    #[arg(long = "url", value_name = "URL", global = true, display_order = 100)]
    #[arg(env = "FARLOCK_URL", hide_env_values = true)]
    pub(crate) urls: Vec<String>,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a command under a lock, and stop it if the lock is lost
    #[command(after_help = RUN_STATUSES)]
    Run(Run),
    /// List the holders and waiters of the locks in use
    List {
        /// Only the locks whose names start with this
        #[arg(default_value = "", hide_default_value = true)]
        prefix: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one lock's holders and waiters
    Show {
        /// The lock's name
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make a lock's holders give it up
    Revoke {
        /// The lock's name
        name: String,
        /// Only the holder with this fence, which spares a healthy successor
        #[arg(long)]
        fence: Option<Fence>,
    },
    /// Take a real lock, and check the store's latency, version, rights and settings
    Doctor,
    /// Measure the store, or compare several by repeating --url
    Bench(Bench),
    /// Print the SQL that creates farlock's tables, for a user that may not create them itself
    Schema {
        /// The kind of database [default: that of the URL]
        database: Option<Database>,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Database {
    #[value(alias = "mariadb")]
    Mysql,
    Sqlite,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub(crate) struct Run {
    /// Give up at once if the lock is taken
    #[arg(short, long, aliases = ["nonblock", "nonblocking", "nb"])]
    pub(crate) no_wait: bool,
    /// Give up if the lock is still taken after this long
    #[arg(short, long, alias = "timeout", value_name = "DURATION", value_parser = duration)]
    pub(crate) wait: Option<Duration>,
    /// Share the lock with other --shared commands
    #[arg(short, long, overrides_with = "exclusive")]
    pub(crate) shared: bool,
    /// Have the lock alone (the default)
    #[arg(short = 'x', short_alias = 'e', long)]
    exclusive: bool,
    /// Take N of a semaphore's M permits
    #[arg(long, value_name = "N/M", value_parser = permits)]
    #[arg(conflicts_with_all = ["shared", "exclusive"])]
    pub(crate) permits: Option<(u32, u32)>,
    /// How long the lock outlasts a host that dies [default: the URL's, or 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) lease: Option<Duration>,
    /// Stop the command so that it has the lock for no longer than this
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) max_hold: Option<Duration>,
    /// Keep the lock taken for this long, even if the command ends sooner
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) min_hold: Option<Duration>,
    /// Shown beside this claim by `list` and `show`
    #[arg(long, value_name = "TEXT")]
    pub(crate) label: Option<String>,
    /// The exit status when -n or -w gives up
    #[arg(short = 'E', long, value_name = "STATUS", default_value_t = BUSY)]
    pub(crate) conflict_exit_code: u8,
    /// The lock's name
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(crate) name: String,
    /// The command and its arguments
    #[arg(last = true, required = true, value_hint = ValueHint::CommandWithArguments)]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct Bench {
    /// How many times each store runs each workload
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..=100))]
    pub(crate) rounds: u16,
    /// How long each of those runs is timed, from 10ms to 1m
    #[arg(long, default_value = "500ms", value_parser = run_duration)]
    pub(crate) duration: Duration,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Also write a report with charts to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
}

impl Cli {
    /// Parses the arguments, or exits with help or an error.
    pub(crate) fn read(arguments: Vec<OsString>) -> Self {
        Self::try_parse_from(arguments).unwrap_or_else(|mut error| {
            // An error quotes its argument, which may be a misplaced URL with a password.
            let is_url = |(kind, value): (_, &ContextValue)| {
                value.to_string().contains("://").then_some(kind)
            };
            for kind in error.context().filter_map(is_url).collect::<Vec<_>>() {
                error.insert(kind, ContextValue::String("<a URL, which goes after --url>".into()));
            }
            error.exit()
        })
    }
}

/// A bare number is seconds, as for flock.
fn duration(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => humantime::parse_duration(text)
            .map_err(|error| format!("{error}; write seconds (0.5) or units (500ms, 1h30m)")),
    }
}

fn run_duration(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(60);
    Some(duration(text)?)
        .filter(|duration| allowed.contains(duration))
        .ok_or_else(|| "it must be from 10ms to 1m".to_owned())
}

fn permits(text: &str) -> Result<(u32, u32), &'static str> {
    text.split_once('/')
        .and_then(|(count, limit)| count.parse().ok().zip(limit.parse().ok()))
        .ok_or("write N/M, as in 1/4 for one of four permits")
}
