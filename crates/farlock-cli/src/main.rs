//! The `farlock` command: flock across machines, and an operator's view of the locks.

mod args;
mod bench;
mod doctor;
mod failure;
mod listing;
mod output;
#[cfg(target_os = "linux")]
mod run;
mod store;

use std::process::ExitCode;

use args::{Cli, Command, Database};
use clap::{CommandFactory, ValueEnum};
use failure::{Failure, Result};
use farlock::Locks;
use store::Store;
use tokio::runtime::Builder;

const NO_DATABASE: &str =
    "write `farlock schema mysql` or `farlock schema sqlite`; the other stores need no schema";

fn main() -> ExitCode {
    ExitCode::from(dispatch().unwrap_or_else(|failure| {
        output::note(&failure);
        failure.status()
    }))
}

fn dispatch() -> Result<u8> {
    #[cfg(target_os = "linux")]
    if let Some(status) = run::as_helper() {
        return status;
    }
    let Cli { urls, command } = Cli::read(std::env::args_os().collect());
    let store = || Store::only(&urls);
    match command {
        #[cfg(target_os = "linux")]
        Command::Run(_) => run::front(),
        #[cfg(not(target_os = "linux"))]
        Command::Run(_) => Err(Failure::Usage(
            "`run` needs Linux, to find and stop every process that a command starts".to_owned(),
        )),
        Command::List { prefix, json } => {
            with_client(&store()?, async |locks| listing::list(locks, &prefix, json).await)
        }
        Command::Show { name, json } => {
            with_client(&store()?, async |locks| listing::show(locks, &name, json).await)
        }
        Command::Revoke { name, fence } => {
            with_client(&store()?, async |locks| listing::revoke(locks, &name, fence).await)
        }
        Command::Doctor => {
            let store = store()?;
            with_client(&store, async |locks| doctor::examine(locks, &store).await)
        }
        Command::Bench(options) => bench::run(&urls, &options),
        Command::Schema { database } => {
            let of_url = || Database::from_str(store().ok()?.scheme(), true).ok();
            let sql = match database.or_else(of_url) {
                Some(Database::Mysql) => farlock::schema::MYSQL,
                Some(Database::Sqlite) => farlock::schema::SQLITE,
                None => return Err(Failure::Usage(NO_DATABASE.to_owned())),
            };
            output::print(sql.trim_end()).map(|()| 0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "farlock", &mut script);
            output::print(String::from_utf8_lossy(&script).trim_end()).map(|()| 0)
        }
    }
}

/// Does `work` with a client of the store, on this thread.
fn with_client(store: &Store, work: impl AsyncFnOnce(&Locks) -> Result<u8>) -> Result<u8> {
    let runtime = Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Failure::cannot("start a runtime"))?;
    let status = runtime.block_on(async {
        let locks = store.connect()?;
        store::closing(&locks, work(&locks)).await
    });
    // Dropping it would wait for a name lookup that hangs.
    runtime.shutdown_background();
    status
}
