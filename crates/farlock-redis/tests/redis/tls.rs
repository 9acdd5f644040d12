use farlock_core::{ErrorKind, Lock, Locks};
use farlock_redis::Redis;
use farlock_testkit::redis::RedisServer;
use farlock_testkit::{Certificates, Port};

use crate::{assert_refused, connect};

struct Secured {
    certificates: Certificates,
    port: Port,
    server: RedisServer,
}

impl Secured {
    /// It asks clients for a certificate, as Redis does by default.
    fn start() -> Self {
        let (certificates, port) = (Certificates::generate(), Port::reserve());
        let [ca, cert, key] =
            ["ca.crt", "server.crt", "server.key"].map(|name| path(&certificates, name));
        #[rustfmt::skip]
        let server = RedisServer::with(&[
            "--tls-port", &port.to_string(),
            "--tls-ca-cert-file", &ca,
            "--tls-cert-file", &cert,
            "--tls-key-file", &key,
        ]);
        Self { certificates, port, server }
    }

    fn url(&self, files: &[(&str, &str)]) -> String {
        let option = |&(option, name): &(&str, &str)| {
            format!("&{option}={}", path(&self.certificates, name))
        };
        let options: String = files.iter().map(option).collect();
        format!("rediss://{}?restart_grace=0{options}", self.port.address())
    }
}

fn path(certificates: &Certificates, name: &str) -> String {
    certificates.file(name).display().to_string()
}

const CA: (&str, &str) = ("tls_ca", "ca.crt");
const CERT: (&str, &str) = ("tls_cert", "client.crt");
const KEY: (&str, &str) = ("tls_key", "client.key");

/// It has workers, since it ends by blocking until the clients have subscribed.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn own_authority_and_client_certificate_work_by_url_and_by_client() {
    let secured = Secured::start();
    let by_url = connect(&secured.url(&[CA, CERT, KEY])).await.unwrap();
    let read = |name| std::fs::read(secured.certificates.file(name)).unwrap();
    let identity = redis::ClientTlsConfig { client_cert: read(CERT.1), client_key: read(KEY.1) };
    let files = redis::TlsCertificates { client_tls: Some(identity), root_cert: Some(read(CA.1)) };
    let client =
        redis::Client::build_with_tls(format!("rediss://{}", secured.port.address()), files);
    let by_client = Locks::connect(Redis::from_client(&client.unwrap()), by_url.options().clone());
    let by_client = by_client.await.unwrap();

    let guard = by_url.mutex("x").await.unwrap();
    assert!(by_client.mutex("x").try_lock().await.unwrap().is_none());
    guard.unlock().await.unwrap();
    by_client.mutex("x").await.unwrap().unlock().await.unwrap();
    farlock_testkit::wait_until("both listen for wake-ups", || {
        secured.server.query::<Vec<Vec<u8>>>(&["PUBSUB", "CHANNELS"]).len() == 2
    });
}

#[tokio::test]
async fn wrong_set_ups_name_their_cause() {
    let secured = Secured::start();
    for (files, cause) in [
        (&[CERT, KEY][..], "UnknownIssuer"),
        (&[CA, CERT], "together"),
        (&[("tls_ca", "missing.crt")], "missing.crt"),
        (&[("tls_ca", "ca.key")], "tls_ca="),
        (&[CA, CERT, ("tls_key", "server.key")], "tls_cert and tls_key"),
        (&[CA], "CertificateRequired"),
    ] {
        assert_refused(&secured.url(files), ErrorKind::Misconfigured, cause).await;
    }
}
