//! Nested calls that take the same lock, by passing an `Owner` down.

mod common;

use farlock::prelude::*;

/// Safe to call alone, or from code that already holds the cart.
async fn add_item(locks: &Locks, owner: &Owner, item: &str) -> farlock::Result<Fence> {
    let cart = locks.mutex("cart:7").owned_by(owner);
    cart.run(async |held| {
        println!("added {item} under fence {}", held.fence());
        held.fence()
    })
    .await
}

/// Adds its items with nobody else's in between.
async fn add_bundle(locks: &Locks, owner: &Owner) -> farlock::Result<[Fence; 2]> {
    let cart = locks.mutex("cart:7").owned_by(owner).await?;
    let fences = [add_item(locks, owner, "camera").await?, add_item(locks, owner, "lens").await?];
    cart.unlock().await?;
    Ok(fences)
}

#[tokio::main]
async fn main() -> common::Result {
    let locks = common::client().await?;
    let (one_request, another_request) = (Owner::new(), Owner::new());
    let ([camera, lens], strap) = tokio::try_join!(
        add_bundle(&locks, &one_request),
        add_item(&locks, &another_request, "strap")
    )?;
    assert_eq!(camera, lens, "the bundle was one hold");
    assert_ne!(camera, strap, "another owner had a hold of its own");
    Ok(locks.shutdown().await?)
}
