//! Where the ensemble is, and how to get in.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use farlock_core::backend::{Credentials, Form, Location, Login};
use farlock_core::{Result, StoreUrl};
use futures_util::FutureExt;
use rustls::crypto::aws_lc_rs;
use tokio::time::timeout;
use zookeeper_client::{Connector, TlsOptions};

use crate::errors::{misconfigured, unavailable};
use crate::layout;

const FORM: Form =
    Form { usage: "[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][/CHROOT]", port: 2181 };

#[derive(Clone)]
pub(crate) struct Address {
    /// As `host:port,host:port`.
    pub(crate) hosts: String,
    /// Empty, or a path without a slash at its end.
    pub(crate) chroot: String,
    user: Option<String>,
    password: Option<String>,
    pub(crate) credentials: Option<Credentials>,
    tls: Option<TlsFiles>,
}

#[derive(Clone)]
struct TlsFiles {
    ca: String,
    certificate_and_key: Option<(String, String)>,
}

impl Address {
    pub(crate) fn from_url(mut url: StoreUrl) -> Result<Self> {
        let tls = TlsFiles::take(&mut url)?;
        let Location { servers, user, password, path } = FORM.parse(&url)?;
        let hosts = servers.iter().map(|(host, port)| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        });
        let address = Self {
            hosts: hosts.collect::<Vec<_>>().join(","),
            chroot: layout::check_chroot(path.iter().flat_map(|part| ["/", part]).collect())?,
            user,
            password,
            credentials: None,
            tls,
        };
        url.finish()?;
        Ok(address)
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(crate) fn has_password(&self) -> bool {
        self.password.is_some() || self.credentials.is_some()
    }

    /// Reads the files and asks for the password anew, since either may have been replaced.
    pub(crate) async fn connector(&self, patience: Duration) -> Result<Connector> {
        let mut connector = zookeeper_client::Client::connector();
        if let Some(tls) = &self.tls {
            connector = connector.with_tls(tls.load()?);
        }
        let (user, password) = match &self.credentials {
            Some(credentials) => {
                let Login { user, password } = fetch(credentials, patience).await?;
                (user.or_else(|| self.user.clone()), Some(password))
            }
            None => (self.user.clone(), self.password.clone()),
        };
        match (user, password) {
            (None, None) => Ok(connector),
            (Some(user), Some(password)) => {
                Ok(connector.with_auth("digest", format!("{user}:{password}").as_bytes()))
            }
            _ => Err(misconfigured(
                "a ZooKeeper login needs a user and a password, as in \
                 zookeeper://user:password@host",
            )),
        }
    }
}

/// The session has one task, which a callback that hangs or panics must not take with it.
async fn fetch(credentials: &Credentials, patience: Duration) -> Result<Login> {
    match timeout(patience, AssertUnwindSafe(credentials.fetch()).catch_unwind()).await {
        Ok(Ok(login)) => login,
        Ok(Err(_)) => Err(unavailable("the credentials callback panicked")),
        Err(_) => Err(unavailable(format_args!(
            "the credentials callback gave no answer within {patience:.0?}"
        ))),
    }
}

impl TlsFiles {
    fn take(url: &mut StoreUrl) -> Result<Option<Self>> {
        let files = match (url.take("tls_ca"), url.take("tls_cert"), url.take("tls_key")) {
            (None, None, None) => return Ok(None),
            (Some(ca), None, None) => Self { ca, certificate_and_key: None },
            (Some(ca), Some(certificate), Some(key)) => {
                Self { ca, certificate_and_key: Some((certificate, key)) }
            }
            _ => {
                return Err(misconfigured(
                    "TLS needs tls_ca, and a client certificate needs both tls_cert and tls_key",
                ));
            }
        };
        files.load()?;
        Ok(Some(files))
    }

    fn load(&self) -> Result<TlsOptions> {
        // The driver uses rustls's default provider, and panics if the build has two to choose from.
        // One that the application has installed stays.
        let _ = aws_lc_rs::default_provider().install_default();
        let read = |option: &str, path: &str| {
            std::fs::read_to_string(path)
                .map_err(|error| misconfigured(format_args!("{option}={path:?}: {error}")))
        };
        let options = TlsOptions::new()
            .with_pem_ca(&read("tls_ca", &self.ca)?)
            .map_err(|error| misconfigured(format_args!("tls_ca={:?}: {error}", self.ca)))?;
        let Some((certificate, key)) = &self.certificate_and_key else { return Ok(options) };
        options
            .with_pem_identity(&read("tls_cert", certificate)?, &read("tls_key", key)?)
            .map_err(|error| misconfigured(format_args!("tls_cert and tls_key: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Address> {
        Address::from_url(url.parse()?)
    }

    #[test]
    fn hosts_chroot_and_login_are_read() {
        let address = parse("zookeeper://app:p%2F@s:s@h1, h2:2182,[::1]/a/b%20c/").unwrap();
        assert_eq!(address.hosts, "h1:2181,h2:2182,[::1]:2181");
        assert_eq!(address.chroot, "/a/b c");
        assert_eq!(address.user.as_deref(), Some("app"));
        assert_eq!(address.password.as_deref(), Some("p/@s:s"));
        assert_eq!(parse("zookeeper://h/").unwrap().chroot, "");
    }

    #[test]
    fn a_bad_url_names_its_fault_and_never_its_password() {
        for (url, cause) in [
            ("zookeeper:h", "'//' is missing"),
            ("zookeeper://", "host 1"),
            ("zookeeper://h1,,h2", "host 2"),
            ("zookeeper://h:0", "invalid host or port"),
            ("zookeeper://app:secret", "invalid host or port"),
            ("zookeeper://app:secret/1@h", "%2F"),
            ("zookeeper://app:secret@h/a//b", "chroot"),
            ("zookeeper://h/a/..", "chroot"),
            ("zookeeper://h/a,b:2181", "after the last host"),
            ("zookeeper://h?tls=true", "tls_ca"),
            ("zookeeper://h?tls_cert=c", "tls_key"),
            ("zookeeper://h?tls_ca=/no/such/file", "/no/such/file"),
        ] {
            let error = parse(url).err().expect(url).to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{url}: {error}");
        }
    }
}
