//! From a URL to a client.

use farlock_core::StoreUrl;
use farlock_core::backend::Backend;

use crate::{ErrorKind, Locks, Memory, Options, Result};

/// Connects to the store at `url`, and waits out its restart grace if one is running.
///
/// The scheme picks the backend. The fields of [`Options`] are URL options, as in
/// `redis://127.0.0.1:6379?namespace=shop&lease=5s`.
///
/// # Cancel safety
///
/// Dropping the future closes the client.
pub async fn connect(url: &str) -> Result<Locks> {
    let (backend, options) = parse(url)?;
    Locks::connect(backend, options).await
}

/// Like [`connect`], but only checks the URL, so that a service can start while its store is down.
pub fn connect_lazy(url: &str) -> Result<Locks> {
    let (backend, options) = parse(url)?;
    Locks::connect_lazy(backend, options)
}

/// Makes the backend if its feature is on, and otherwise names the feature.
macro_rules! behind {
    ($feature:literal, $backend:ident, $url:ident) => {{
        #[cfg(feature = $feature)]
        let backend = crate::$backend::from_url($url).map(boxed);
        #[cfg(not(feature = $feature))]
        let backend = Err(ErrorKind::Unsupported.because(format_args!(
            "{}: URLs need farlock's `{feature}` feature; run `cargo add farlock --features \
             {feature}`, or pass `--features {feature}` to an example",
            $url.scheme(),
            feature = $feature,
        )));
        backend
    }};
}

pub(crate) fn parse(url: &str) -> Result<(Box<dyn Backend>, Options)> {
    let mut url: StoreUrl = url.parse()?;
    let options = url.take_options()?;
    let backend = match url.scheme() {
        "memory" => Memory::from_url(url).map(boxed),
        "redis" | "rediss" | "redis+sentinel" | "rediss+sentinel" | "redis+cluster"
        | "rediss+cluster" => behind!("redis", Redis, url),
        "redlock" | "redlocks" => behind!("redis", Redlock, url),
        "mysql" | "mariadb" => behind!("mysql", Mysql, url),
        "sqlite" => behind!("sqlite", Sqlite, url),
        "zookeeper" => behind!("zookeeper", ZooKeeper, url),
        _ => Err(ErrorKind::Misconfigured.because(format_args!(
            "unknown URL scheme {:?}; farlock knows memory, redis, rediss, redis+sentinel, \
             redis+cluster, redlock, mysql, mariadb, sqlite and zookeeper",
            url.scheme()
        ))),
    };
    Ok((backend?, options))
}

fn boxed(backend: impl Backend) -> Box<dyn Backend> {
    Box::new(backend)
}
