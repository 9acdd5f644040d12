//! What the examples share.

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A new client of the store in `FARLOCK_URL`, or of memory. It stands for one more process.
pub(crate) async fn client() -> farlock::Result<farlock::Locks> {
    farlock::connect(std::env::var("FARLOCK_URL").as_deref().unwrap_or("memory:")).await
}
