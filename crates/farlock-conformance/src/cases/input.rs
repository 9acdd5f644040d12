use super::*;

pub async fn names_are_exact(s: &Scene) {
    let [a, b] = s.clients().await;
    let long = ["n".repeat(512), "n".repeat(511), "\u{1F512}".repeat(128), "/".repeat(512)];
    #[rustfmt::skip]
    let odd = [
        "a", "A", "a ", " a", " ", "a/", "/a", "a/b", "a//b", "a%2Fb", "a%", "a_", "a*", "a?", "[a]",
        "{a}", "a:b", ".", "..", "\u{e9}", "e\u{301}", "\0", "a\0", "a\n", "\r\n", "'", "\"", "\\",
        "'; DROP TABLE farlock; --", "]]..error()", "1", "01", "1.0", "zookeeper", "\u{FFFF}",
    ];
    let mut names: Vec<&str> = long.iter().map(String::as_str).chain(odd).collect();
    let mut guards = Vec::new();
    for name in &names {
        let guard = soon(a.mutex(name).try_lock()).await.expect("an answer");
        guards.push(guard.unwrap_or_else(|| panic!("{name:?} is taken for another name")));
        assert_busy(b.mutex(name)).await;
    }
    names.sort_unstable();
    for prefix in ["", "a", "a%", "a_", "a*", "[", "\\", "a/", "\0", "\u{1F512}"] {
        let listed = b.list(prefix).await.expect("a listing");
        let expected: Vec<_> = names.iter().filter(|name| name.starts_with(prefix)).collect();
        assert_eq!(listed.iter().map(|queue| &queue.name).collect::<Vec<_>>(), expected);
    }
}

pub async fn namespaces_keep_locks_apart(s: &Scene) {
    let guard = take(s.client().await.mutex("x")).await;
    let mut options = s.long_options();
    options.namespace = options.namespace.to_uppercase();
    let (other, _) = s.connect(options, Wire::default()).await;
    assert_eq!(other.list("").await, Ok(Vec::new()));
    assert_free(other.mutex("x")).await;
    unlock(guard).await;
}

pub async fn bad_requests_are_refused_without_the_store(s: &Scene) {
    let (locks, wire) = s.wired().await;
    wire.cut();
    for (handle, cause) in [
        (locks.mutex(""), "empty"),
        (locks.mutex("n".repeat(513)), "513 bytes"),
        (Handle::all([locks.mutex("fine"), locks.mutex("")]), "empty"),
        (locks.mutex("x").max_hold(Duration::ZERO), "max_hold"),
        (locks.mutex("x").min_hold(Duration::MAX), "min_hold"),
        (locks.semaphore("x", 3).permits(4), "4 of 3"),
        (locks.semaphore("x", 3).permits(0), "0 of 3"),
        (locks.semaphore("x", 0).permits(1), "1 of 0"),
        (locks.semaphore("x", 3).permits(1).owned_by(&Owner::new()), "owner"),
    ] {
        let error = soon(handle).await.expect_err("a refusal");
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.cause().contains(cause), "{error}");
        assert_eq!(locks.load().operations, 0);
    }
}

pub async fn bad_leases_are_refused_without_the_store(s: &Scene) {
    for lease in [Duration::ZERO, Duration::from_nanos(1), Duration::MAX] {
        let wire = Wire::default();
        wire.cut();
        let connecting = Locks::connect(wire.around(s.backend()), s.options(lease));
        assert_fails(soon(connecting).await, ErrorKind::Misconfigured);
    }
}
