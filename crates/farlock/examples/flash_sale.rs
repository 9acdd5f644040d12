//! Many buyers on several clients, 100 items, one for each buyer: first without a lock, then with.
//!
//! It runs on memory unless `FARLOCK_URL` is set.

mod common;

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use farlock::prelude::*;
use tokio::task::{JoinSet, yield_now};

const ITEMS: usize = 100;
const BUYERS: usize = 500;
const CLICKS_PER_BUYER: usize = 2;
const CLIENTS: usize = 4;

/// Stands for a database: each statement is atomic, but others can run between two of them.
struct Shop {
    stock: Mutex<usize>,
    orders: Mutex<Vec<usize>>,
}

impl Shop {
    async fn buy(&self, buyer: usize) {
        let stock = *self.stock.lock().unwrap();
        let has_ordered = self.orders.lock().unwrap().contains(&buyer);
        yield_now().await;
        if stock > 0 && !has_ordered {
            *self.stock.lock().unwrap() = stock - 1;
            self.orders.lock().unwrap().push(buyer);
        }
    }
}

/// Runs one sale, and says whether it went right.
async fn sale(title: &str, clients: &[Locks], locked: bool) -> common::Result<bool> {
    let shop = Arc::new(Shop { stock: ITEMS.into(), orders: Mutex::default() });
    let mut clicks = JoinSet::new();
    for (click, locks) in (0..BUYERS * CLICKS_PER_BUYER).zip(clients.iter().cycle()) {
        let (shop, stock_lock) = (shop.clone(), locks.mutex("flash_sale:stock"));
        clicks.spawn(async move {
            let buy = shop.buy(click / CLICKS_PER_BUYER);
            if locked {
                return stock_lock.run(|_| buy).await;
            }
            buy.await;
            Ok(())
        });
    }
    clicks.join_all().await.into_iter().collect::<farlock::Result<()>>()?;

    let orders = shop.orders.lock().unwrap();
    let buyers = orders.iter().collect::<HashSet<_>>().len();
    let right = orders.len() == ITEMS && buyers == ITEMS;
    let verdict = if right { "right" } else { "WRONG" };
    println!("{title:<17} sold {} of {ITEMS} items to {buyers} buyers: {verdict}", orders.len());
    Ok(right)
}

async fn both_sales() -> common::Result<bool> {
    let mut clients = Vec::new();
    for _ in 0..CLIENTS {
        clients.push(common::client().await?);
    }
    sale("without the lock:", &clients, false).await?;
    let right = sale("with the lock:", &clients, true).await?;
    for locks in clients {
        locks.shutdown().await?;
    }
    Ok(right)
}

// On one thread, all buyers surely arrive before the first is served.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match both_sales().await {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => eprintln!("the locked sale went wrong"),
        Err(error) => eprintln!("{error}"),
    }
    ExitCode::FAILURE
}
