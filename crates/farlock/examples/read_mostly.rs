//! A record of two fields that many read and few write. No reader sees half of an update.

mod common;

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

#[tokio::main]
async fn main() -> common::Result {
    let (price, price_with_tax) = (AtomicU32::new(100), AtomicU32::new(120));
    let read = async || {
        let price = price.load(SeqCst);
        sleep(Duration::from_millis(1)).await;
        assert_eq!(price_with_tax.load(SeqCst), price * 6 / 5, "half of an update");
    };
    let user = async |number: u32| -> common::Result {
        let locks = common::client().await?;
        let record = locks.rwlock("product:42");
        for visit in 0..20 {
            let guard = if visit == number {
                let mut guard = record.write().await?;
                let new_price = price.fetch_add(5, SeqCst) + 5;
                sleep(Duration::from_millis(1)).await;
                price_with_tax.store(new_price * 6 / 5, SeqCst);
                // Readers come in, but no other writer before this one has read its own update.
                guard.downgrade().await?;
                guard
            } else {
                record.read().await?
            };
            guard.run(|_| read()).await?;
        }
        Ok(locks.shutdown().await?)
    };
    try_join_all((0..4).map(user)).await?;
    println!("80 reads saw whole records; the price is now {price:?}");
    assert_eq!(price.into_inner(), 120);
    Ok(())
}
