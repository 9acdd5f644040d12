use farlock_core::{ErrorKind, Lock};
use farlock_testkit::redis::RedisServer;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::connect;

fn url(namespace: &str) -> String {
    format!("{}?namespace={namespace}&restart_grace=0", RedisServer::shared().url())
}

fn overwrite(namespace: &str, field: &[u8], value: &[u8]) {
    let mut connection = RedisServer::shared().connection().unwrap();
    let key = format!("farlock:{{{namespace}}}");
    redis::cmd("HSET").arg(key).arg(field).arg(value).exec(&mut connection).unwrap();
}

#[tokio::test]
async fn newer_format_is_refused_by_name_and_left_alone() {
    let running = connect(&url("newer")).await.unwrap();
    overwrite("newer", b"\xffmeta", b"\x02anything");
    let errors = [connect(&url("newer")).await.unwrap_err(), running.mutex("x").await.unwrap_err()];
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        assert!(error.cause().contains("format 2,"), "{error}");
    }
    assert!(!RedisServer::shared().query::<bool>(&["HEXISTS", "farlock:{newer}", "x"]));
}

#[tokio::test]
async fn foreign_key_is_refused_and_left_alone() {
    RedisServer::shared().query::<()>(&["SET", "farlock:{foreign}", "theirs"]);
    assert_eq!(connect(&url("foreign")).await.unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(RedisServer::shared().query::<String>(&["GET", "farlock:{foreign}"]), "theirs");
}

#[test]
fn damaged_lock_fails_alone_and_is_never_granted() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let locks = runtime.block_on(connect(&url("damaged"))).unwrap();
    let start = prop::sample::select(vec![&b""[..], b"L", b"Q", b"C"]);
    let garbage = (start, prop_oneof![vec(any::<u8>(), 0..160), vec(any::<u8>(), 98)]);
    let config =
        Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::default() };
    let result = TestRunner::new(config).run(&garbage, |(start, rest)| {
        overwrite("damaged", b"bad", &[start, &rest].concat());
        runtime.block_on(async {
            let (bad, good) =
                tokio::join!(locks.mutex("bad").try_lock(), locks.mutex("good").try_lock());
            assert_eq!(bad.unwrap_err().kind(), ErrorKind::Damaged);
            let _good = good.unwrap().unwrap();
            let listed = locks.list("").await.unwrap();
            assert_eq!(listed.iter().map(|queue| queue.damaged).collect::<Vec<_>>(), [true, false]);
        });
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[tokio::test]
async fn queue_with_a_missing_claim_grants_nothing() {
    let locks = connect(&url("missing")).await.unwrap();
    let _readers =
        (locks.rwlock("x").read().await.unwrap(), locks.rwlock("x").read().await.unwrap());
    let mut connection = RedisServer::shared().connection().unwrap();
    let fields: Vec<Vec<u8>> =
        redis::cmd("HKEYS").arg("farlock:{missing}").query(&mut connection).unwrap();
    let claims: Vec<_> = fields.iter().filter(|field| field[0] == 254).collect();
    redis::cmd("HDEL").arg("farlock:{missing}").arg(claims).exec(&mut connection).unwrap();
    assert_eq!(locks.rwlock("x").write().await.unwrap_err().kind(), ErrorKind::Damaged);
}
