use farlock::ErrorKind;
use farlock_testkit::redis::RedisServer;

#[tokio::test]
async fn service_starts_while_its_store_is_down() {
    let mut server = RedisServer::start();
    server.kill();
    let url = format!("{}?lease=3s&restart_grace=3s&timeout=1s", server.url());
    let locks = farlock::connect_lazy(&url).unwrap();
    let election = locks.election("leader");
    let campaign = tokio::spawn(async move { election.campaign().await });
    assert_eq!(locks.health().await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(locks.mutex("x").await.unwrap_err().kind(), ErrorKind::Unavailable);

    server.restart();
    assert!(locks.health().await.unwrap_err().cause().contains("restart_grace"));
    let leadership = campaign.await.unwrap().unwrap();
    locks.health().await.unwrap();
    leadership.resign().await.unwrap();
    locks.shutdown().await.unwrap();
}
