//! The store that the user named.

use std::fmt;
use std::time::Duration;

use farlock::Locks;
use farlock_core::StoreUrl;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::failure::{Failure, Result};

/// A store's URL. It displays without user, password and options.
#[derive(Clone)]
pub(crate) struct Store {
    url: String,
    parsed: StoreUrl,
}

impl Store {
    /// At least one store, of any kind.
    pub(crate) fn all(urls: &[String]) -> Result<Vec<Self>> {
        if urls.iter().all(|url| url.trim().is_empty()) {
            return Err(Failure::Usage(
                "name the store with --url or FARLOCK_URL, as in redis://HOST:6379, or \
                 sqlite:locks.db for this host alone"
                    .to_owned(),
            ));
        }
        urls.iter()
            .map(|url| Ok(Self { url: url.trim().to_owned(), parsed: url.parse()? }))
            .collect()
    }

    /// Exactly one store, which other processes can reach too.
    pub(crate) fn only(urls: &[String]) -> Result<Self> {
        let refusal = match <[Self; 1]>::try_from(Self::all(urls)?) {
            Ok([store]) if store.scheme() != "memory" => return Ok(store),
            Ok(_) => {
                "a memory: store is private to one process, so it would lock nobody out; use \
                 sqlite:PATH for this host, or a server's URL"
            }
            Err(_) => "only `bench` takes more than one --url",
        };
        Err(Failure::Usage(refusal.to_owned()))
    }

    /// Sets a URL option, in place of any that the URL has.
    pub(crate) fn with(self, key: &str, value: impl fmt::Display) -> Self {
        let (location, query) = self.url.split_once('?').unwrap_or((&self.url, ""));
        let value = value.to_string();
        let option = format!("{key}={}", utf8_percent_encode(&value, NON_ALPHANUMERIC));
        let others = query.split('&').filter(|option| option.split('=').next() != Some(key));
        let options: Vec<&str> = others.chain([&*option]).collect();
        Self { url: format!("{location}?{}", options.join("&")), ..self }
    }

    pub(crate) fn scheme(&self) -> &str {
        self.parsed.scheme()
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Does not wait out a restart grace, during which an operator still wants to look.
    pub(crate) fn connect(&self) -> Result<Locks> {
        Ok(farlock::connect_lazy(&self.url)?)
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, address) = (self.parsed.scheme(), self.parsed.address());
        match address.rsplit_once('@') {
            Some((_, hosts)) => write!(f, "{scheme}://{hosts}"),
            None => write!(f, "{scheme}:{address}"),
        }
    }
}

/// Does `work`, then lets its releases reach the store and ends the session. A store that is down
/// does not hold up the exit for long.
pub(crate) async fn closing<T>(locks: &Locks, work: impl Future<Output = T>) -> T {
    let output = work.await;
    let _ = tokio::time::timeout(Duration::from_secs(1), locks.shutdown()).await;
    output
}
