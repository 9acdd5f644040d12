//! Naming, creating and sharing the file.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use farlock_core::{ErrorKind, Lock, Locks, Options, Result, StoreUrl};
use farlock_sqlite::Sqlite;
use farlock_testkit::{Process, Scratch};
use sqlx::sqlite::SqlitePoolOptions;

async fn connect(url: &str) -> Result<Locks> {
    let mut url: StoreUrl = url.parse()?;
    let options = url.take_options()?;
    Locks::connect(Sqlite::from_url(url)?, options).await
}

/// What each of the processes does, in their shared folder.
async fn count_once() {
    // All start together, when their input ends.
    std::io::read_to_string(std::io::stdin()).unwrap();
    let locks = connect("sqlite:locks.db?timeout=30s").await.unwrap();
    let guard = locks.mutex("count").lock().await.unwrap();
    let count = std::fs::read_to_string("count").unwrap();
    tokio::time::sleep(Duration::from_millis(5)).await;
    std::fs::write("count", count + "|").unwrap();
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn twenty_processes_create_the_file_at_once_and_exclude_each_other() {
    const IS_CHILD: &str = "FARLOCK_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        return count_once().await;
    }
    let folder = Scratch::new();
    std::fs::write(folder.path().join("count"), "").unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["twenty_processes", "--nocapture"]).env(IS_CHILD, "1").current_dir(folder.path());
    command.stdin(Stdio::piped()).stdout(Stdio::null());
    let mut children: Vec<_> = (0..20).map(|_| Process::spawn(&mut command)).collect();
    children.iter_mut().for_each(|process| drop(process.child().stdin.take()));
    assert!(children.iter_mut().all(|process| process.child().wait().unwrap().success()));
    assert_eq!(std::fs::read_to_string(folder.path().join("count")).unwrap().len(), 20);
}

#[tokio::test]
async fn spellings_of_a_path_lead_to_one_lock() {
    let folder = Scratch::new();
    let path = format!("{}/my locks.db", folder.path().display());
    let first = connect(&format!("sqlite:{path}")).await.unwrap();
    let _guard = first.mutex("x").lock().await.unwrap();
    assert!(Path::new(&path).exists());
    for url in [
        format!("sqlite://{path}"),
        format!("sqlite:///{path}?mode=rw"),
        format!("SQLite:{}", path.replace(' ', "%20")),
    ] {
        let other = connect(&url).await.unwrap();
        assert!(other.mutex("x").try_lock().await.unwrap().is_none(), "{url}");
    }
    assert!(first.inspect().await.unwrap().iter().all(|finding| finding.fix.is_none()));
}

#[tokio::test]
async fn what_is_no_shared_database_is_refused_and_left_alone() {
    let folder = Scratch::new();
    let (folder, notes) = (folder.path().display(), "not a database\n".repeat(99));
    std::fs::write(format!("{folder}/notes"), &notes).unwrap();
    for (url, cause) in [
        ("sqlite:".to_owned(), "names no file"),
        ("sqlite::memory:".to_owned(), "cannot be shared"),
        (format!("sqlite:{folder}/missing/locks.db"), "folder must exist"),
        (format!("sqlite:{folder}/notes"), "not a database"),
        (format!("sqlite:{folder}/locks.db?mode=ro"), "rwc"),
        (format!("sqlite:{folder}/locks.db?cache=shared"), "unknown URL option"),
    ] {
        let error = connect(&url).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Misconfigured && error.cause().contains(cause),
            "{error}"
        );
    }
    assert_eq!(std::fs::read_to_string(format!("{folder}/notes")).unwrap(), notes);
    let in_memory = Sqlite::from_options("sqlite::memory:".parse().unwrap());
    let error = Locks::connect(in_memory, Options::default()).await.unwrap_err();
    assert!(error.cause().contains("cannot be shared"), "{error}");
}

#[tokio::test]
async fn applications_database_keeps_its_journal_mode_and_its_pool() {
    let folder = Scratch::new();
    let url = format!("sqlite:{}/app.db?mode=rwc", folder.path().display());
    let pool = SqlitePoolOptions::new().max_connections(1).connect(&url).await.unwrap();
    let mut taken = pool.acquire().await.unwrap();
    sqlx::raw_sql("CREATE TABLE orders (id INTEGER)").execute(&mut *taken).await.unwrap();
    let locks = Locks::connect(Sqlite::from_pool(&pool), Options::default()).await.unwrap();

    // A reader holds up the commit for a while.
    sqlx::raw_sql("BEGIN; SELECT * FROM orders").execute(&mut *taken).await.unwrap();
    let locking = tokio::spawn(locks.mutex("x").lock());
    tokio::time::sleep(Duration::from_millis(100)).await;
    sqlx::raw_sql("COMMIT").execute(&mut *taken).await.unwrap();
    locking.await.unwrap().unwrap().unlock().await.unwrap();

    let findings = locks.inspect().await.unwrap();
    let journal = findings.iter().find(|finding| finding.topic == "journal_mode").unwrap();
    assert!(journal.found == "delete" && journal.fix.is_some(), "{journal:?}");
}
