//! What a URL's login and path mean to Redis.

use farlock_core::backend::Form;
use farlock_core::{Result, StoreUrl};

use crate::net::{Address, Settings};

pub(crate) struct Location {
    pub(crate) servers: Vec<Address>,
    /// The path's first segment, in a Sentinel URL.
    pub(crate) name: String,
    pub(crate) settings: Settings,
}

impl Location {
    pub(crate) fn of(url: &StoreUrl, form: &Form) -> Result<Self> {
        let location = form.parse(url)?;
        let refuse = |cause| form.refuse(url, cause);
        let mut path = location.path.into_iter();
        let name = match url.scheme().ends_with("+sentinel") {
            true => path
                .next()
                .filter(|name| !name.is_empty())
                .ok_or_else(|| refuse("the primary's name is missing"))?,
            false => String::new(),
        };
        let database = match path.as_slice() {
            [] => Some(0),
            [database] => database.parse::<u32>().ok(),
            _ => None,
        };
        let database = database.ok_or_else(|| refuse("the database must be a number"))?;
        if location.user.is_some() && location.password.is_none() {
            return Err(refuse("the login has no ':'"));
        }
        let servers = location.servers.into_iter().map(|(host, port)| Address { host, port });
        let settings = logging_in(location.user, location.password).set_db(database.into());
        Ok(Self { servers: servers.collect(), name, settings })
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
