//! URLs as people type them.

use super::*;

fn parse(url: &str) -> Result<Mysql> {
    Mysql::from_url(url.parse()?)
}

#[test]
fn usual_urls_are_read_and_never_show_their_password() {
    for url in [
        "mysql://app:hunter2@db.internal/shop",
        "mariadb://app:hunter2@[::1]:3307/shop?charset=utf8mb4",
        "mysql://app:hunter2@p%2Fss@db.internal/shop?ssl-mode=VERIFY-IDENTITY",
        "mysql://app:hunter2@localhost/shop?socket=/run/mysqld/mysqld.sock",
    ] {
        let shown = format!("{:?}", parse(url).unwrap());
        assert!(shown.contains("shop") && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn bad_urls_name_the_cause_but_not_the_password() {
    for (url, cause) in [
        ("mysql://app:hunter2@db.internal", "no database"),
        ("mysql://app:hunter2/x@db.internal/shop", "%2F"),
        ("mysql://app:12/hunter2@db.internal/shop", "%2F"),
        ("mysql:app:hunter2@db.internal/shop", "must look like"),
        ("mysql://app:hunter2@db.internal/shop?ssl-mode=on", "verify_identity"),
        ("mysql://app:hunter2@db.internal/shop?tls=true", "ssl-mode"),
        ("mysql://app:hunter2@db.internal/shop?cleartext-password=true", "ssl-mode=required"),
    ] {
        let error = parse(url).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Misconfigured);
        assert!(error.cause().contains(cause) && !error.cause().contains("hunter2"), "{error}");
    }
}
