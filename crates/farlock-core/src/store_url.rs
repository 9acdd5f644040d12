//! The part of URL parsing that all backends share.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, ErrorKind, Options, Result};

/// A store's URL, split into an address and options that are taken one by one.
///
/// The address is left to the backend, since a list of hosts is not a standard URL.
#[derive(Clone)]
pub struct StoreUrl {
    scheme: String,
    address: String,
    options: BTreeMap<String, String>,
    known: Vec<&'static str>,
}

impl FromStr for StoreUrl {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        let url = url.trim();
        let (location, query) = url.split_once('?').unwrap_or((url, ""));
        let Some((scheme, address)) = location.split_once(':').filter(|(s, _)| is_scheme(s)) else {
            return Err(bad("the URL must start with a scheme, as in redis://127.0.0.1:6379"));
        };
        if url.contains('#') {
            return Err(bad("the URL has a '#'; write it as %23"));
        }
        // Otherwise the end of such a password would be quoted as an unknown option.
        if query.contains('@') {
            return Err(bad(
                "the URL has an '@' after a '?'; write '?' in a password as %3F, and \
                            '@' in an option as %40",
            ));
        }
        let mut options = BTreeMap::new();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            if options.insert(key.to_string(), value.into_owned()).is_some() {
                return Err(bad(format_args!("the URL sets the option {key:?} twice")));
            }
        }
        Ok(Self {
            scheme: scheme.to_ascii_lowercase(),
            address: address.to_owned(),
            options,
            known: Vec::new(),
        })
    }
}

impl StoreUrl {
    /// The scheme, in lower case.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// What stands between the scheme's colon and the options. It may hold a password.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Takes the options that every backend shares.
    pub fn take_options(&mut self) -> Result<Options> {
        let default = Options::default();
        Ok(Options {
            namespace: self.take("namespace").unwrap_or(default.namespace),
            lease: self.take_duration("lease")?.unwrap_or(default.lease),
            restart_grace: self.take_duration("restart_grace")?.unwrap_or(default.restart_grace),
            timeout: self.take_duration("timeout")?.unwrap_or(default.timeout),
            label: self.take("label").filter(|label| !label.is_empty()),
            clock: default.clock,
        })
    }

    /// Takes one option.
    pub fn take(&mut self, key: &'static str) -> Option<String> {
        self.known.push(key);
        self.options.remove(key)
    }

    /// Takes and parses one option. An error quotes the value, so this is not for secrets.
    pub fn take_parsed<T>(&mut self, key: &'static str) -> Result<Option<T>>
    where
        T: FromStr<Err: fmt::Display>,
    {
        let parse = |text: String| {
            text.parse().map_err(|error| bad(format_args!("option {key}={text:?}: {error}")))
        };
        self.take(key).map(parse).transpose()
    }

    fn take_duration(&mut self, key: &'static str) -> Result<Option<Duration>> {
        Ok(self.take_parsed::<humantime::Duration>(key)?.map(Duration::from))
    }

    /// Refuses any option that nobody took.
    pub fn finish(self) -> Result<()> {
        match self.options.keys().next() {
            None => Ok(()),
            Some(key) => Err(bad(format_args!(
                "unknown URL option {key:?}; {}: URLs take {}",
                self.scheme,
                self.known.join(", ")
            ))),
        }
    }
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreUrl").field("scheme", &self.scheme).finish_non_exhaustive()
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

fn bad(cause: impl fmt::Display) -> Error {
    ErrorKind::Misconfigured.because(cause)
}
