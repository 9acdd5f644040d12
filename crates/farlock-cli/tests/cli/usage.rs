//! Mistakes, and the subcommands that need no store.

use farlock_testkit::redis::RedisServer;

use crate::site::{Ran, Site, Store};

#[test]
fn a_mistake_is_named_and_runs_nothing() {
    let site = Site::on(Store::Sqlite);
    for (options, message) in [
        ("--url memory:", "private to one process"),
        ("--url MEMORY:?namespace=a", "private to one process"),
        ("--url=", "--url or FARLOCK_URL"),
        ("--url locks.db", "must start with a scheme"),
        ("--url sqlite:a --url sqlite:b", "more than one --url"),
        ("--url sqlite:a?leese=1s", "unknown URL option \"leese\""),
        ("--lease 1ms", "it must be from 100ms"),
        ("--wait soon", "write seconds (0.5) or units"),
        ("--wait=-1", "negative"),
        ("--max-hold 0", "more than zero"),
        ("--permits 3", "write N/M"),
        ("--permits 3/2", "cannot take 3 of 2 permits"),
        ("--permits 1/2 -s", "cannot be used with"),
        ("-E 256", "0..=255"),
    ] {
        site.run(options, "touch ran").fails(2, message);
    }
    site.shell("env -u FARLOCK_URL farlock run job -- touch ran").fails(2, "--url or FARLOCK_URL");
    site.farlock("run -- touch ran").fails(2, "<NAME>");
    site.farlock("run job touch ran").fails(2, "-- <COMMAND>");
    assert!(!site.has("ran"));
}

#[test]
fn no_message_shows_a_password() {
    let mut site = Site::on(Store::Sqlite);
    let server = RedisServer::with(&["--requirepass", "right"]);
    site.url = format!("redis://:s3cret@{}", server.address());
    let misplaced = ["doctor", "completions", "run -w"].map(|verb| format!("{verb} {}", site.url));
    let plain = ["--help", "run --help", "run job -- true", "doctor", "list", "schema", "bench"];
    for arguments in misplaced.iter().map(String::as_str).chain(plain) {
        let Ran { out, err, .. } = site.farlock(arguments);
        let said = out + &err;
        assert!(!said.is_empty() && !said.contains("s3cret"), "{arguments}: {said}");
    }
}

#[test]
fn control_characters_in_names_are_escaped() {
    let site = Site::on(Store::Sqlite);
    let script = r#"name=$'a\e]0;\n\a'; farlock show "$name"; farlock revoke "$name" 2>&1
                    farlock run "$name" -- farlock list"#;
    let shown = site.shell(script).output();
    assert_eq!(shown.matches(r"a\u{1b}]0;\n\u{7}").count(), 3, "{shown}");
    assert_eq!(shown.matches(char::is_control).count(), 4, "{shown}");
}

#[test]
fn the_schema_is_that_of_the_named_database_or_the_url() {
    let site = Site::on(Store::Sqlite);
    assert_eq!(site.farlock("schema").output(), farlock::schema::SQLITE);
    assert_eq!(site.farlock("schema mysql").output(), farlock::schema::MYSQL);
    site.shell("env -u FARLOCK_URL farlock schema").fails(2, "farlock schema mysql");
}

#[test]
fn bash_completes_options() {
    let script = r#"source <(farlock completions bash)
                    COMP_WORDS=(farlock run --min); COMP_CWORD=2
                    _farlock farlock --min run; echo "${COMPREPLY[@]}""#;
    assert_eq!(Site::on(Store::Sqlite).shell(script).output(), "--min-hold\n");
}
