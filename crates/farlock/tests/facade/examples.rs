//! Each example checks its own outcome, so these run them and look at what they say.

use std::process::{Command, Output};

use farlock_testkit::mysql::{Flavor, MysqlServer};

use crate::stores;

fn start(example: &str, environment: &[(&str, &str)]) -> Output {
    let tests = std::env::current_exe().unwrap();
    let program = tests.parent().unwrap().with_file_name("examples").join(example);
    let mut command = Command::new(program);
    let output = command.env_remove("FARLOCK_URL").envs(environment.iter().copied()).output();
    output.expect("the example, which `cargo test` builds unless it is given --test")
}

fn run(example: &str, environment: &[(&str, &str)], expected: &str) -> String {
    let output = start(example, environment);
    assert!(output.status.success(), "{example}: {}", String::from_utf8_lossy(&output.stderr));
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(said.contains(expected), "{example}: {said}");
    said
}

fn flash_sale(environment: &[(&str, &str)]) {
    let right = "with the lock:    sold 100 of 100 items to 100 buyers: right";
    let said = run("flash_sale", environment, right);
    assert!(said.lines().next().unwrap().ends_with("WRONG"), "{said}");
}

#[test]
fn flash_sale_on_memory() {
    flash_sale(&[]);
}

#[test]
fn flash_sale_on_redis() {
    flash_sale(&[("FARLOCK_URL", &stores::redis())]);
}

#[test]
fn flash_sale_on_mariadb() {
    flash_sale(&[("FARLOCK_URL", &stores::mysql(Flavor::MariaDb))]);
}

#[test]
fn flash_sale_on_conda_mysql() {
    flash_sale(&[("FARLOCK_URL", &stores::mysql(Flavor::Mysql))]);
}

#[test]
fn flash_sale_on_sqlite() {
    flash_sale(&[("FARLOCK_URL", &stores::sqlite())]);
}

#[test]
fn flash_sale_on_zookeeper() {
    flash_sale(&[("FARLOCK_URL", &stores::zookeeper())]);
}

#[test]
fn flash_sale_fails_on_a_bad_url() {
    let output = start("flash_sale", &[("FARLOCK_URL", "nonsense")]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("scheme"));
}

#[test]
fn service_examples_on_memory_and_redis() {
    for url in ["memory:", &stores::redis()] {
        for (example, expected) in [
            ("shop", "made 20 orders"),
            ("reentry", "added lens"),
            ("read_mostly", "now 120"),
            ("transfers", "balances"),
            ("scheduled_job", "host 4 had nothing to do"),
            ("consumer", "[100, 100, 100]"),
        ] {
            run(example, &[("FARLOCK_URL", url)], expected);
        }
    }
}

#[test]
fn database_examples() {
    let (database, locks) = (MysqlServer::shared(Flavor::MariaDb).url(), stores::redis());
    let environment = [("DATABASE_URL", &*database), ("FARLOCK_URL", &*locks)];
    run("fenced_write", &environment, "was refused");
    run("stock_five_ways", &environment, "Farlock            sold  500 of 500");
}
