//! From a URL to the driver's options.

use farlock_core::{Error, ErrorKind, Result, StoreUrl};
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use url::Url;

const SHAPE: &str = "mysql://USER:PASSWORD@HOST:PORT/DATABASE";

pub(crate) fn options(mut url: StoreUrl) -> Result<MySqlConnectOptions> {
    // Nothing of the address is quoted: a password with a '/' in it ends up in other parts.
    let unreadable = |cause: &dyn std::fmt::Display| {
        bad(format!("{cause}; the URL must look like {SHAPE}, with '/' in a password as %2F"))
    };
    let address = Url::parse(&format!("mysql:{}", url.address())).map_err(|e| unreadable(&e))?;
    if !address.has_host() || address.path().contains('@') {
        return Err(unreadable(&"the host cannot be made out"));
    }
    let mut options = MySqlConnectOptions::from_url(&address).map_err(|e| unreadable(&e))?;

    let ca = url.take("ssl-ca");
    let mode = url.take("ssl-mode").map(|mode| {
        mode.replace('-', "_").parse().map_err(|_| {
            bad(format!(
                "option ssl-mode={mode:?}: use disabled, preferred, required, verify_ca or \
                 verify_identity"
            ))
        })
    });
    // The driver trusts the public authorities as well, so without a check of the host's name any
    // public certificate would pass.
    let implied = ca.as_ref().map(|_| MySqlSslMode::VerifyIdentity);
    if let Some(mode) = mode.transpose()?.or(implied) {
        options = options.ssl_mode(mode);
    }
    type Setter = fn(MySqlConnectOptions, String) -> MySqlConnectOptions;
    let paths: [(_, Setter); 4] = [
        (ca, MySqlConnectOptions::ssl_ca),
        (url.take("ssl-cert"), MySqlConnectOptions::ssl_client_cert),
        (url.take("ssl-key"), MySqlConnectOptions::ssl_client_key),
        (url.take("socket"), MySqlConnectOptions::socket),
    ];
    for (path, set) in paths {
        let Some(path) = path else { continue };
        options = set(options, path);
    }
    if url.take_parsed("cleartext-password")? == Some(true) {
        options = options.enable_cleartext_plugin(true);
        if matches!(options.get_ssl_mode(), MySqlSslMode::Disabled | MySqlSslMode::Preferred) {
            return Err(bad("cleartext-password=true needs ssl-ca, or ssl-mode=required or more"));
        }
    }
    // An application's own URL often has these, and they change nothing here.
    for key in ["charset", "collation", "timezone"] {
        url.take(key);
    }
    url.finish()?;
    match options.get_database() {
        Some(_) => Ok(options),
        None => Err(bad(format!("the URL names no database for farlock's table, as in {SHAPE}"))),
    }
}

fn bad(cause: impl std::fmt::Display) -> Error {
    ErrorKind::Misconfigured.because(cause)
}
