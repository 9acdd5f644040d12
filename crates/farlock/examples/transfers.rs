//! Transfers between accounts in every direction. A multi-lock takes both without deadlock.

mod common;

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use farlock::Handle;
use farlock::prelude::*;
use futures_util::future::try_join_all;
use tokio::task::yield_now;

const ACCOUNTS: usize = 4;

async fn transfer(locks: &Locks, balances: &[AtomicI64], from: usize, to: usize) -> common::Result {
    let both = Handle::all([from, to].map(|account| locks.mutex(format!("account:{account}"))));
    both.run(async |_| {
        for (account, change) in [(from, -30), (to, 30)] {
            let balance = balances[account].load(SeqCst) + change;
            if balance < 0 {
                return;
            }
            yield_now().await;
            balances[account].store(balance, SeqCst);
        }
    })
    .await?;
    Ok(())
}

#[tokio::main]
async fn main() -> common::Result {
    let clients = [common::client().await?, common::client().await?];
    let balances = [100; ACCOUNTS].map(AtomicI64::new);
    try_join_all((0..96).map(|number| {
        let (from, to) = (number % ACCOUNTS, number / ACCOUNTS % ACCOUNTS);
        transfer(&clients[number % 3 % 2], &balances, from, to)
    }))
    .await?;
    println!("balances: {balances:?}");
    assert_eq!(
        balances.map(AtomicI64::into_inner).iter().sum::<i64>(),
        400,
        "money was made or lost"
    );
    try_join_all(clients.iter().map(Locks::shutdown)).await?;
    Ok(())
}
