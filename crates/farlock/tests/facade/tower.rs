use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::http::{Request, Response};
use farlock::Memory;
use farlock::prelude::*;
use farlock::tower::LockLayer;
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

const WORK: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct App {
    locks: Locks,
    commits: Arc<AtomicUsize>,
    wait: Duration,
}

impl App {
    fn on(locks: Locks) -> Self {
        Self { locks, commits: Arc::default(), wait: Duration::ZERO }
    }

    async fn status(&self, key: Option<&str>) -> u16 {
        let commits = self.commits.clone();
        let handler = service_fn(move |request: Request<Option<String>>| {
            let commits = commits.clone();
            async move {
                let held = request.extensions().get::<Held>().unwrap();
                assert_eq!(request.extensions().get::<Fence>(), Some(&held.fence()));
                sleep(WORK).await;
                commits.fetch_add(1, SeqCst);
                Ok::<_, Infallible>(Response::new(()))
            }
        });
        let key_of = |request: &Request<Option<String>>| request.body().clone();
        let service = LockLayer::new(self.locks.clone(), key_of).waiting(self.wait).layer(handler);
        service.oneshot(Request::new(key.map(str::to_owned))).await.unwrap().status().as_u16()
    }
}

#[tokio::test(start_paused = true)]
async fn each_outcome_has_its_status() {
    let store = Memory::new();
    let app = App::on(store.test_client().unwrap());
    let patient = App { wait: 2 * WORK, ..app.clone() };
    let (x, y) = (Some("x"), Some("y"));
    let statuses = tokio::join!(app.status(x), app.status(x), patient.status(x), app.status(y));
    assert_eq!(statuses, (200, 409, 200, 200));
    assert_eq!((app.status(None).await, app.status(Some("")).await), (400, 400));
    let lose = async {
        sleep(WORK / 2).await;
        store.lose("x");
    };
    assert_eq!(tokio::join!(app.status(x), lose).0, 500);
    app.locks.shutdown().await.unwrap();
    assert_eq!(app.status(x).await, 503);
    assert_eq!(app.commits.load(SeqCst), 3);
}

#[tokio::test]
async fn store_that_is_down_gives_503() {
    let nobody = farlock_testkit::Port::reserve();
    let locks = farlock::connect_lazy(&format!("redis://{}?timeout=200ms", nobody.address()));
    assert_eq!(App::on(locks.unwrap()).status(Some("x")).await, 503);
}

#[tokio::test(start_paused = true)]
async fn handler_finishes_before_the_release_when_its_client_hangs_up() {
    let app = App::on(Memory::new().test_client().unwrap());
    assert!(timeout(WORK / 2, app.status(Some("x"))).await.is_err());
    let _next = app.locks.mutex("x").await.unwrap();
    assert_eq!(app.commits.load(SeqCst), 1);
}
