//! The address in a URL that lists servers: `//[LOGIN@]HOST[:PORT][,HOST[:PORT]...][/PATH]`.
//!
//! No error quotes any of it, since a password that is not encoded can end up in every part.

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::{Error, ErrorKind, Result, StoreUrl};

/// What a scheme's URLs look like.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// What follows the scheme, for error messages, as in `[USER:PASSWORD@]HOST[:PORT]`.
    pub usage: &'static str,
    /// The port of a host that is given without one.
    pub port: u16,
}

/// A URL's servers, login and path, all decoded.
pub struct Location {
    /// At least one. An IPv6 address is without its brackets.
    pub servers: Vec<(String, u16)>,
    /// Never empty.
    pub user: Option<String>,
    /// What follows the login's ':', if it has one.
    pub password: Option<String>,
    /// The path's segments, without empty ones at its end.
    pub path: Vec<String>,
}

impl Form {
    /// The error for a URL that is not of this form.
    pub fn refuse(&self, url: &StoreUrl, cause: &str) -> Error {
        ErrorKind::Misconfigured.because(format_args!(
            "{cause}; write {}://{}, with any special characters in the password \
             percent-encoded",
            url.scheme(),
            self.usage
        ))
    }

    /// Reads a URL's address.
    pub fn parse(&self, url: &StoreUrl) -> Result<Location> {
        let refuse = |cause: &str| self.refuse(url, cause);
        let decode = |text| {
            let decoded = percent_decode_str(text).decode_utf8();
            decoded.map(String::from).map_err(|_| refuse("the URL is not UTF-8 once decoded"))
        };
        let rest = url.address().strip_prefix("//").ok_or_else(|| refuse("'//' is missing"))?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        if rest.contains("://") {
            return Err(refuse("the URL has a second URL in it"));
        }
        if path.contains('@') {
            return Err(refuse(
                "the URL has an '@' after a '/' (write '/' in a password as %2F, and '@' in a \
                 path as %40)",
            ));
        }
        if login.split_once('@').is_some_and(|(_, rest)| rest.contains(',')) {
            return Err(refuse("one login serves all servers"));
        }
        let server = |(number, host): (usize, &str)| {
            let cause =
                || format!("host {number} of the URL has a missing or invalid host or port");
            self.server(host.trim()).ok_or_else(|| refuse(&cause()))
        };
        let (user, password) = match login.split_once(':') {
            Some((user, password)) => (user, Some(decode(password)?)),
            None => (login, None),
        };
        let path = path.trim_end_matches('/').split_terminator('/');
        Ok(Location {
            servers: (1..).zip(hosts.split(',')).map(server).collect::<Result<_>>()?,
            user: Some(decode(user)?).filter(|user| !user.is_empty()),
            password,
            path: path.map(decode).collect::<Result<_>>()?,
        })
    }

    fn server(&self, text: &str) -> Option<(String, u16)> {
        let url = Url::parse(&format!("server://{text}")).ok()?;
        let host = match url.host()? {
            Host::Ipv6(ip) => ip.to_string(),
            host => host.to_string().to_ascii_lowercase(),
        };
        Some((host, url.port().unwrap_or(self.port))).filter(|&(_, port)| port != 0)
    }
}
