use std::time::Duration;

use farlock::Memory;
use tokio::time::timeout;

#[tokio::test(start_paused = true)]
async fn followers_see_leaders_come_and_go() {
    let store = Memory::new();
    let [a, b, watcher] = [(); 3].map(|()| store.test_client().unwrap());
    let mut follower = watcher.election("x").follow();
    assert_eq!(follower.next().await, Ok(None));

    let first = a.election("x").campaign().await.unwrap();
    let leader = follower.next().await.unwrap().unwrap();
    assert_eq!((&leader.claimant, leader.term), (a.claimant(), first.held().fence()));

    let election = b.election("x");
    let second = tokio::spawn(async move { election.campaign().await });
    assert!(timeout(Duration::from_secs(60), follower.next()).await.is_err());
    assert!(!second.is_finished());

    first.resign().await.unwrap();
    let second = second.await.unwrap().unwrap();
    let successor = follower.next().await.unwrap().unwrap();
    assert_eq!(&successor.claimant, b.claimant());
    assert!(successor.term > leader.term);

    watcher.revoke("x", None).await.unwrap();
    assert_eq!(follower.next().await, Ok(None));
    assert!(second.run(|_| std::future::pending::<()>()).await.is_err());
}
