//! `bench`.

use std::process::Stdio;

use farlock_bench::Row;
use farlock_testkit::redis::RedisServer;
use farlock_testkit::{Process, wait_until};
use rustix::process::Signal;

use crate::site::{Ran, Site, Store};

const QUICK: &str = "bench --rounds 1 --duration 20ms";

#[test]
fn stores_are_compared_without_showing_passwords_or_leaving_locks() {
    let site = Site::on(Store::Sqlite);
    let urls = [Store::Sqlite, Store::Redis, Store::Mysql, Store::ZooKeeper]
        .map(|store| Site::on(store).url.replace("lease=3s", "timeout=30s"));
    let options = urls.each_ref().map(|url| format!("--url {url}")).join(" ");
    let ran = site.farlock(&format!("{QUICK} {options} --json --html report.html"));
    let page = site.read("report.html");
    assert!(!format!("{ran:?}{page}").contains("s3cret"));

    let rows: Vec<Row> = serde_json::from_str(&ran.output()).unwrap();
    assert_eq!(rows.len(), 8 * urls.len());
    assert!(rows.iter().all(|row| row.wait_max_us > 0 && page.contains(&row.contender)));
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(!page.contains("src=") && !page.contains("href="));
    for url in urls {
        let (location, _) = url.split_once('?').unwrap();
        let list = format!("list --json --url {location}?namespace=farlock-bench");
        assert_eq!(site.farlock(&list).output(), "[]\n");
    }
}

#[test]
fn an_interrupted_benchmark_releases_its_locks_and_keeps_the_old_report() {
    let (mut site, server) = (Site::on(Store::Sqlite), RedisServer::start());
    site.url = format!("{}?restart_grace=0&lease=10m&namespace=shop", server.url());
    std::fs::write(site.path("report.html"), "old").unwrap();
    let mut command = site.program("farlock");
    command.args(["bench", "--duration", "1m", "--html", "report.html"]).stderr(Stdio::null());
    let mut bench = Process::spawn(&mut command);
    let list = format!("list --json --url {}?namespace=farlock-bench", server.url());
    wait_until("it holds a lock", || site.farlock(&list).output() != "[]\n");
    bench.signal(Signal::INT);
    site.expect_exit(&mut bench, 130);
    assert_eq!((&*site.farlock(&list).output(), &*site.read("report.html")), ("[]\n", "old"));
    assert_eq!(server.query::<Vec<String>>(&["KEYS", "*shop*"]), [""; 0]);
}

#[test]
fn like_urls_are_told_apart_and_a_bad_path_is_refused_first() {
    let site = Site::on(Store::Sqlite);
    let table = site.farlock(&format!("{QUICK} --url memory: --url memory:?lease=5s")).output();
    assert!(table.contains("memory: #1") && table.contains("memory: #2"), "{table}");
    let Ran { status, err, .. } = site.farlock("bench --html missing/report.html");
    assert!(status == 71 && err.starts_with("farlock: cannot write missing/report.html"), "{err}");
}
