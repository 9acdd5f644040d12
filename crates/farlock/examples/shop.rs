//! An axum shop on two instances, with one order for each user, though clients hang up mid-commit
//! and try again on the other instance. It ends as a pod does, on SIGTERM.

mod common;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use farlock::tower::LockLayer;
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::sleep;

const USERS: usize = 20;

/// Stands for a database: a commit that was sent lands even if nobody waits for it any more.
#[derive(Default)]
struct Database {
    commits_sent: Mutex<Vec<usize>>,
    orders: Mutex<Vec<usize>>,
}

async fn order(State(database): State<Arc<Database>>, Path(user): Path<usize>) -> StatusCode {
    if database.orders.lock().unwrap().contains(&user) {
        return StatusCode::OK;
    }
    database.commits_sent.lock().unwrap().push(user);
    let commit = tokio::spawn(async move {
        sleep(Duration::from_millis(300)).await;
        database.orders.lock().unwrap().push(user);
    });
    commit.await.map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::CREATED)
}

type Instance = (SocketAddr, JoinHandle<common::Result>);

async fn start_instance(database: Arc<Database>) -> common::Result<Instance> {
    let locks = common::client().await?;
    let one_at_a_time = LockLayer::new(locks.clone(), |request: &Request| {
        // Parsed, so that /orders/7 and /orders/07 take the same lock.
        let user: usize = request.uri().path().rsplit('/').next()?.parse().ok()?;
        Some(format!("shop:order:{user}"))
    });
    let health = locks.clone();
    let ready = async move || match health.health().await {
        Ok(()) => StatusCode::OK,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    let app = Router::new()
        .route("/orders/{user}", post(order).route_layer(one_at_a_time))
        .route("/ready", get(ready))
        .with_state(database);

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let mut sigterm = signal(SignalKind::terminate())?;
    let serving = tokio::spawn(async move {
        let stop = async move { _ = sigterm.recv().await };
        axum::serve(listener, app).with_graceful_shutdown(stop).await?;
        // This also waits for handlers whose clients have hung up.
        Ok(locks.shutdown().await?)
    });
    Ok((address, serving))
}

async fn send(to: SocketAddr, request: &str) -> common::Result<TcpStream> {
    let mut stream = TcpStream::connect(to).await?;
    let head = format!("{request} HTTP/1.1\r\nhost: shop\r\nconnection: close\r\n\r\n");
    stream.write_all(head.as_bytes()).await?;
    Ok(stream)
}

async fn status(to: SocketAddr, request: &str) -> common::Result<u16> {
    let mut response = String::new();
    send(to, request).await?.read_to_string(&mut response).await?;
    Ok(response.split(' ').nth(1).ok_or("no status")?.parse()?)
}

#[tokio::main]
async fn main() -> common::Result {
    let database = Arc::new(Database::default());
    let (first, second) =
        (start_instance(database.clone()).await?, start_instance(database.clone()).await?);
    assert_eq!(status(first.0, "GET /ready").await?, 200);

    let impatient_user = async |user| -> common::Result {
        let request = format!("POST /orders/{user}");
        let connection = send(first.0, &request).await?;
        while !database.commits_sent.lock().unwrap().contains(&user) {
            sleep(Duration::from_millis(1)).await;
        }
        drop(connection);
        while status(second.0, &request).await? == 409 {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    };
    try_join_all((0..USERS).map(impatient_user)).await?;

    std::process::Command::new("sh").args(["-c", "kill -TERM $PPID"]).status()?;
    first.1.await??;
    second.1.await??;
    let orders = database.orders.lock().unwrap().len();
    println!("{USERS} users hung up and tried again, and made {orders} orders");
    assert_eq!(orders, USERS);
    Ok(())
}
