//! Chroots, logins, ACLs, TLS, and what `doctor` says of them.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use farlock_core::backend::{Credentials, Login};
use farlock_core::{ErrorKind, Finding, Locks, StoreUrl};
use farlock_testkit::zookeeper::ZooKeeperServer;
use farlock_testkit::{Certificates, Port, Proxy};
use farlock_zookeeper::ZooKeeper;
use parking_lot::Mutex;
use zookeeper_client::{Acl, Acls, AuthId, CreateMode, Error as Refusal, Permission};

use crate::site::*;

async fn finding(locks: &Locks, topic: &str) -> Finding {
    locks.inspect().await.unwrap().into_iter().find(|found| found.topic == topic).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chroot_is_made_and_keeps_locks_apart() {
    let site = Site::new().await;
    let at = async |path: &str| {
        connect(&format!("zookeeper://{}{}", site.hosts, site.path(path))).await.unwrap()
    };
    let _guard = take(at("a/b").await.mutex("x/y")).await;
    assert_eq!(site.nodes("a/b/default/x%2Fy").await.len(), 1);
    assert!(is_busy(at("a/b").await.mutex("x/y")).await);
    assert!(!is_busy(at("a").await.mutex("x/y")).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_closes_its_namespace_to_others() {
    let site = Site::new().await;
    let url = |login: &str| site.url(&format!("{login}{}", site.hosts), "60s");
    let locks = connect(&url("app:s%2Fcret@")).await.unwrap();
    let _guard = take(locks.mutex("x")).await;
    assert!(is_busy(connect(&url("app:s%2Fcret@")).await.unwrap().mutex("x")).await);
    assert_eq!(site.operator.list_children(&site.path("x")).await, Err(Refusal::NoAuth));
    for login in ["", "app:wrong@"] {
        assert_fails(connect(&url(login)).await, ErrorKind::Misconfigured, "denies access");
    }
    assert_fails(connect(&url("app@")).await, ErrorKind::Misconfigured, "a user and a password");

    let acl = finding(&locks, "ACL").await;
    assert_eq!((acl.found.as_str(), acl.fix), ("digest:app", None));
    let mut url: StoreUrl = url("app:s%2Fcret@").parse().unwrap();
    url.take_options().unwrap();
    assert!(!format!("{:?}", ZooKeeper::from_url(url)).contains("cret"));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_connection_asks_for_a_password_and_nodes_inherit_the_acl() {
    let site = Site::new().await;
    site.operator.auth("digest", b"app:first").await.unwrap();
    site.operator.auth("digest", b"app:second").await.unwrap();
    let both = CreateMode::Persistent.with_acls(Acls::creator_all());
    site.operator.create(&site.path(""), b"", &both).await.unwrap();

    let passwords = Arc::new(Mutex::new(vec!["second", "first"]));
    let unused = passwords.clone();
    let credentials = Credentials::new(move || {
        let password = unused.lock().pop().unwrap_or("second").to_owned();
        async { Ok::<_, Infallible>(Login { user: None, password }) }
    });
    let proxy = Proxy::to(site.hosts.parse().unwrap());
    let mut url: StoreUrl = site.url(&format!("app@{}", proxy.address()), "60s").parse().unwrap();
    let options = url.take_options().unwrap();
    let backend = ZooKeeper::from_url(url).unwrap().with_credentials(credentials);
    let guard = take(Locks::connect(backend, options).await.unwrap().mutex("x")).await;
    let (acl, _) = site.operator.get_acl(&site.nodes("x").await[0]).await.unwrap();
    assert_eq!(acl, site.operator.get_acl(&site.path("")).await.unwrap().0);

    proxy.reset();
    eventually("the next password is fetched", async || passwords.lock().is_empty()).await;
    guard.unlock().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_checks_both_sides() {
    let (certificates, strangers) = (Certificates::generate(), Certificates::generate());
    let file = |name| certificates.file(name).display().to_string();
    let pem = ["server.key", "server.crt"].map(|name| std::fs::read_to_string(file(name)).unwrap());
    std::fs::write(file("server.pem"), pem.concat()).unwrap();
    let port = Port::reserve();
    let _server = ZooKeeperServer::with(&format!(
        "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n\
         secureClientPortAddress=127.0.0.1\nsecureClientPort={port}\n\
         ssl.keyStore.location={}\nssl.trustStore.location={}\nssl.trustStore.type=PEM\n",
        file("server.pem"),
        file("ca.crt"),
    ));
    let url = format!("zookeeper://{}?lease=60s", port.address());
    let identity = format!("tls_cert={}&tls_key={}", file("client.crt"), file("client.key"));
    let locks = connect(&format!("{url}&timeout=60s&tls_ca={}&{identity}", file("ca.crt"))).await;
    let locks = locks.unwrap();
    let _guard = take(locks.mutex("x")).await;
    assert!(is_busy(locks.fair_mutex("x")).await);
    assert_eq!(finding(&locks, "transport").await.found, "TLS");

    let refused = [
        (format!("{url}&tls_ca={}&{identity}", strangers.file("ca.crt").display()), "certificate"),
        (format!("{url}&tls_ca={}", file("ca.crt")), "certificate"),
        (url, "tls_ca"),
    ];
    for (url, cause) in refused {
        assert_fails(connect(&url).await, ErrorKind::Unavailable, cause);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_reports_the_version_the_rights_and_weak_settings() {
    let site = Site::new().await;
    let locks = site.client().await;
    assert!(finding(&locks, "version").await.found.starts_with("ZooKeeper 3."));
    assert_eq!(finding(&locks, "tickTime").await.found, "100ms");
    let findings = locks.inspect().await.unwrap();
    let weak: Vec<_> = findings.iter().filter(|f| f.fix.is_some()).map(|f| &f.topic).collect();
    assert_eq!(weak, ["ensemble", "ACL"]);
    assert_eq!(site.nodes("").await, [""; 0]);

    let no_create = [Acl::new(Permission::READ | Permission::WRITE, AuthId::anyone())];
    site.operator.set_acl(&site.path(""), &no_create, None).await.unwrap();
    assert!(finding(&locks, "rights").await.fix.is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_finds_a_lease_that_is_too_short_for_default_settings() {
    let defaults = "tickTime=4000\nminSessionTimeout=-1\n4lw.commands.whitelist=srvr\n";
    let server = ZooKeeperServer::with(defaults);
    let site = Site::on(&server.url()).await;
    let short = site.leased("5s").await;
    assert_eq!(short.lease(), std::time::Duration::from_secs(8));
    assert!(finding(&short, "tickTime").await.fix.is_some());
    assert_eq!(finding(&site.leased("12s").await, "tickTime").await.fix, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_credentials_callback_that_hangs_or_panics_is_asked_again() {
    let site = Site::new().await;
    let calls = AtomicUsize::new(0);
    let credentials = Credentials::new(move || {
        let call = calls.fetch_add(1, Ordering::SeqCst);
        async move {
            match call {
                0 => std::future::pending().await,
                1 => std::panic::resume_unwind(Box::new(())),
                _ => Ok::<_, Infallible>(Login { user: Some("app".into()), password: "p".into() }),
            }
        }
    });
    let mut url: StoreUrl = site.url(&site.hosts, "60s").replace("=20s", "=3s").parse().unwrap();
    let options = url.take_options().unwrap();
    let backend = ZooKeeper::from_url(url).unwrap().with_credentials(credentials);
    let locks = Locks::connect_lazy(backend, options).unwrap();
    eventually("the third call logs in", async || locks.ping().await.is_ok()).await;
}
