//! A short job that many hosts start at nearly the same time. `min_hold` makes it run once, though
//! the first host has finished and gone before the last one starts.

mod common;

use std::time::Duration;

use farlock::prelude::*;

#[tokio::main]
async fn main() -> common::Result {
    // A real job has a fixed name. This one must not skip its turn when it is run again at once.
    let name = format!("job:invoices:{}", std::process::id());
    let mut runs = 0;
    for host in 0..5 {
        let locks = common::client().await?;
        // Longer than the hosts' clocks differ, and shorter than the job's period.
        let job = locks.mutex(&name).min_hold(Duration::from_secs(60));
        match job.try_run(async |_| runs += 1).await? {
            Some(()) => println!("host {host} sent the invoices"),
            None => println!("host {host} had nothing to do"),
        }
        locks.shutdown().await?;
    }
    assert_eq!(runs, 1);
    Ok(())
}
