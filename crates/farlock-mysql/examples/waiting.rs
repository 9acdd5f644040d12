//! Measures what polling costs on a throwaway server: how soon a waiter in another process gets a
//! released lock, and how many queries 1,000 waiters send. Pass `mariadb` for that server.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use farlock_core::{Lock, Locks, Options};
use farlock_mysql::Mysql;
use farlock_testkit::Process;
use farlock_testkit::mysql::{Flavor, MysqlServer};
use futures_util::future::{join_all, try_join_all};
use tokio::time::sleep;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

async fn connect(url: &str) -> Result<Locks> {
    Ok(Locks::connect(Mysql::from_url(url.parse()?)?, Options::default()).await?)
}

fn now() -> Result<f64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64())
}

/// For each line of input, waits for the lock and prints when it came.
async fn wait_on_demand(url: &str) -> Result {
    let locks = connect(url).await?;
    for _ in std::io::stdin().lines() {
        let guard = locks.mutex("x").lock().await?;
        let granted = now()?;
        guard.unlock().await?;
        println!("{granted}");
    }
    Ok(())
}

async fn hand_off(url: &str, hold: Duration) -> Result {
    let locks = connect(url).await?;
    let mut command = Command::new(std::env::current_exe()?);
    let mut waiter = Process::spawn(command.arg(url).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut demands = waiter.child().stdin.take().ok_or("no input")?;
    let mut grants = BufReader::new(waiter.child().stdout.take().ok_or("no output")?).lines();
    let mut delays = Vec::new();
    for round in 0..41 {
        let guard = locks.mutex("x").lock().await?;
        writeln!(demands)?;
        while locks.show("x").await?.claims.len() < 2 {}
        // Spread out, or releases would keep step with the polls.
        sleep(hold.mul_f64(0.8 + f64::from(round) / 100.0)).await;
        let released = now()?;
        guard.unlock().await?;
        delays.push(1e3 * (grants.next().ok_or("no grant")??.parse::<f64>()? - released));
    }
    delays.sort_by(f64::total_cmp);
    println!(
        "hand-off after a hold of {hold:?}: median {:.1} ms, worst {:.1}",
        delays[20], delays[40]
    );
    Ok(())
}

async fn crowd(server: &MysqlServer, names: usize) -> Result {
    let (holder, waiter) = (connect(&server.url()).await?, connect(&server.url()).await?);
    let lock =
        |locks: &Locks, number| locks.fair_mutex(format!("{names}-{}", number % names)).lock();
    let _held = try_join_all((0..names).map(|number| lock(&holder, number))).await?;
    let waiting = tokio::spawn(join_all((0..1000).map(|number| lock(&waiter, number))));
    let statements = || -> Result<f64> {
        Ok(server
            .query("SHOW GLOBAL STATUS LIKE 'Questions'")
            .replace("Questions\t", "")
            .parse()?)
    };
    sleep(Duration::from_secs(2)).await;
    let before = statements()?;
    sleep(Duration::from_secs(10)).await;
    let rate = (statements()? - before) / 10.0;
    println!(
        "1,000 waiters on {names} names: {rate:.1} statements a second, the holder's included"
    );
    waiting.abort();
    Ok(())
}

#[tokio::main]
async fn main() -> Result {
    let server = match std::env::args().nth(1).as_deref() {
        None => MysqlServer::start(Flavor::Mysql),
        Some("mariadb") => MysqlServer::start(Flavor::MariaDb),
        Some(url) => return wait_on_demand(url).await,
    };
    for millis in [5, 20, 100] {
        hand_off(&server.url(), Duration::from_millis(millis)).await?;
    }
    for names in [1, 1000] {
        crowd(&server, names).await?;
    }
    Ok(())
}
