//! TLS under an explicit provider: rustls panics when it must pick one and a build has two or none.

use std::sync::Arc;

use farlock_core::{Result, StoreUrl};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::errors::misconfigured;

#[derive(Clone)]
pub(crate) struct Tls(TlsConnector);

impl Tls {
    /// Takes the TLS options. They are refused unless the scheme is `secure_scheme`.
    pub(crate) fn from_url(url: &mut StoreUrl, secure_scheme: &str) -> Result<Option<Self>> {
        let [ca, cert, key] = ["tls_ca", "tls_cert", "tls_key"].map(|option| url.take(option));
        if url.scheme() != secure_scheme {
            return match ca.or(cert).or(key) {
                None => Ok(None),
                Some(_) => Err(misconfigured(format_args!("TLS options need {secure_scheme}://"))),
            };
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &ca {
            Some(path) => certificates("tls_ca", path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let provider = CryptoProvider::get_default().cloned();
        let provider = provider.unwrap_or_else(|| aws_lc_rs::default_provider().into());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(misconfigured)?
            .with_root_certificates(roots);
        let config = match (cert, key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(cert), Some(key)) => {
                // The path is left out, in case the key itself was given for it.
                let key = PrivateKeyDer::from_pem_file(key)
                    .map_err(|error| misconfigured(format_args!("tls_key: {error}")))?;
                builder
                    .with_client_auth_cert(certificates("tls_cert", &cert)?, key)
                    .map_err(|error| misconfigured(format_args!("tls_cert and tls_key: {error}")))?
            }
            _ => return Err(misconfigured("tls_cert and tls_key must be given together")),
        };
        Ok(Some(Self(Arc::new(config).into())))
    }

    pub(super) async fn wrap(
        &self,
        host: &str,
        stream: TcpStream,
    ) -> std::io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(std::io::Error::other)?;
        self.0.connect(name, stream).await
    }

    /// For connections that the driver makes, which take the process's provider.
    pub(super) fn ensure_default_provider() {
        // One that the application has installed stays.
        let _ = aws_lc_rs::default_provider().install_default();
    }
}

fn certificates(option: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .and_then(
            |all: Vec<_>| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) },
        )
        .map_err(|error| misconfigured(format_args!("{option}={path:?}: {error}")))
}
