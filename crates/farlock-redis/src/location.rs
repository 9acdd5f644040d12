//! What stands in a URL between the scheme and the options: `//[LOGIN@]HOST[,HOST...][/PATH]`.
//!
//! No error quotes any of it, since a password that is not encoded can end up in every part.

use farlock_core::{Error, Result, StoreUrl};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::errors::misconfigured;
use crate::net::{Address, Settings};

pub(crate) struct Location {
    pub(crate) servers: Vec<Address>,
    /// The path's first segment, in a [`Form`] that has a name.
    pub(crate) name: String,
    pub(crate) settings: Settings,
}

/// What a scheme's URLs look like.
pub(crate) struct Form {
    pub(crate) usage: &'static str,
    pub(crate) port: u16,
    pub(crate) named: bool,
}

impl Form {
    pub(crate) fn refuse(&self, url: &StoreUrl, cause: &str) -> Error {
        misconfigured(format_args!(
            "{cause}; write {}://[[USER]:PASSWORD@]{}, with any special characters in the password \
             percent-encoded",
            url.scheme(),
            self.usage
        ))
    }

    pub(crate) fn parse(&self, url: &StoreUrl) -> Result<Location> {
        let refuse = |cause| self.refuse(url, cause);
        let decode = |text| {
            let decoded = percent_decode_str(text).decode_utf8();
            decoded.map(String::from).map_err(|_| refuse("the URL is not UTF-8 once decoded"))
        };
        let rest = url.address().strip_prefix("//").ok_or_else(|| refuse("'//' is missing"))?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        if path.contains('@') || path.contains("//") {
            return Err(refuse("the path has an '@' or a second URL"));
        }
        if login.split_once('@').is_some_and(|(_, rest)| rest.contains(',')) {
            return Err(refuse("one login serves all servers"));
        }
        let servers = hosts.split(',').map(|host| self.address(host.trim()));
        let servers: Option<Vec<_>> = servers.collect();
        let servers = servers.ok_or_else(|| refuse("a host or port is missing or invalid"))?;

        let path = path.trim_end_matches('/');
        let (name, database) =
            if self.named { path.split_once('/').unwrap_or((path, "")) } else { ("", path) };
        if self.named && name.is_empty() {
            return Err(refuse("the primary's name is missing"));
        }
        let database = if database.is_empty() { Ok(0) } else { database.parse::<u32>() };
        let database = database.map_err(|_| refuse("the database must be a number"))?;
        let (user, password) = match login.split_once(':') {
            Some((user, password)) => (decode(user)?, Some(decode(password)?)),
            None if login.is_empty() => (String::new(), None),
            None => return Err(refuse("the login has no ':'")),
        };
        let settings = logging_in(Some(user), password).set_db(database.into());
        Ok(Location { servers, name: decode(name)?, settings })
    }

    fn address(&self, text: &str) -> Option<Address> {
        let url = Url::parse(&format!("redis://{text}")).ok()?;
        let host = match url.host()? {
            Host::Ipv6(ip) => ip.to_string(),
            host => host.to_string().to_ascii_lowercase(),
        };
        Some(Address { host, port: url.port().unwrap_or(self.port) }).filter(|at| at.port != 0)
    }
}

pub(crate) fn logging_in(user: Option<String>, password: Option<String>) -> Settings {
    let mut settings = Settings::default();
    let user = user.filter(|user| !user.is_empty());
    // An empty password with no user is what a template leaves of an unset variable.
    if let Some(password) = password.filter(|password| !password.is_empty() || user.is_some()) {
        settings = settings.set_password(password);
    }
    match user {
        Some(user) => settings.set_username(user),
        None => settings,
    }
}
