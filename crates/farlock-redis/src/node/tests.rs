use farlock_core::backend::{Action, Context, Op};
use farlock_core::{Claimant, Mode, Options};
use farlock_testkit::redis::RedisServer;

use super::{Arc, Node, Reply, Request, Site};
use crate::site::Plan;
use crate::wire::Seal;

#[tokio::test]
async fn seal_whose_script_is_unknown_stays_ahead_of_its_release() {
    let server = RedisServer::start();
    let site = Arc::new(Site::new(Plan::like(&redis::Client::open(server.url()).unwrap())));
    let keeper = tokio::runtime::Handle::current();
    let context = Context::detached(Claimant::default(), Options::default(), keeper);
    let primary = site.locate().await.unwrap();
    let mut node = Node::open(primary, &site, &context, ["key".to_owned()].into()).await.unwrap();
    for script in [&site.scripts.apply, &site.scripts.bare_apply] {
        server.query::<()>(&["SCRIPT", "LOAD", &script.source]);
    }
    let seal = Seal { name: "x".into(), serial: 1, mode: Mode::Exclusive, ticket: 1, spread: true };
    let release = Op { name: "x".into(), serial: 1, action: Action::Release { unkeep: true } };
    let calls = [Request::Seal(vec![seal]).into(), Request::Apply(vec![release].into()).into()];
    let replies = node.run(&calls).await.unwrap();
    assert!(matches!(replies[..], [Reply::Done { .. }, Reply::Done { .. }]));
    assert!(!server.query::<bool>(&["HEXISTS", "key", "x"]));
}
