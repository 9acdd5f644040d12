//! Rows that farlock did not write.

use farlock_core::ErrorKind;
use farlock_core::backend::Selection;

use super::*;

pub(crate) async fn damaged_rows_fail_their_own_lock_only(store: Store) {
    let (mut holder, mut other) = (store.client().await, store.client().await);
    let id = format!("x'{}'", "ab".repeat(24));
    let columns = "farlock (lock_key,slot,lock_value,mode,ticket,line_ticket,expire_time)";
    // Each is done to a lock with this many claims.
    let damages = [
        (1, "UPDATE farlock SET mode='' WHERE lock_key=KEY".to_owned()),
        (1, "UPDATE farlock SET mode='4/3' WHERE lock_key=KEY".to_owned()),
        (1, "UPDATE farlock SET lock_value=x'ff' WHERE lock_key=KEY".to_owned()),
        (1, "UPDATE farlock SET ticket=-1 WHERE lock_key=KEY".to_owned()),
        (1, format!("UPDATE farlock SET mode='free',ticket={} WHERE lock_key=KEY", i64::MAX)),
        (1, format!("UPDATE farlock SET line_ticket={} WHERE lock_key=KEY", i64::MAX)),
        (2, "DELETE FROM farlock WHERE lock_key=KEY AND slot=x''".to_owned()),
        (2, "UPDATE farlock SET mode='free' WHERE lock_key=KEY".to_owned()),
        (2, "UPDATE farlock SET ticket=5 WHERE lock_key=KEY AND slot<>x''".to_owned()),
        (0, format!("INSERT INTO {columns} VALUES (KEY,x'',x'31','mine',0,0,{})", i64::MAX)),
        (0, format!("INSERT INTO {columns} VALUES (KEY,x'01',x'01','read',1,1,{})", i64::MIN)),
        (0, format!("INSERT INTO {columns} VALUES (KEY,{id},{id},'read',1,1,{})", i64::MAX)),
    ];
    for (number, (claims, damage)) in (0..).zip(&damages) {
        let (name, neighbour, serial) =
            (format!("bad{number}"), format!("good{number}"), 9 * number);
        holder.batch((0..*claims).map(|claim| op(&name, serial + claim, CLAIM))).await;
        store.sql(&damage.replace("KEY", &key(&name))).await;
        let read = Action::Claim { mode: Mode::Read, wait: false };
        let batch = [(&name, CLAIM), (&name, read), (&neighbour, CLAIM)];
        let batch = (serial..).zip(batch).map(|(serial, (name, action))| op(name, serial, action));
        match &other.batch(batch).await[..] {
            [Outcome::Failed(error), Outcome::Failed(_), Outcome::Granted { .. }]
                if error.kind() == ErrorKind::Damaged && error.cause().contains(&name) => {}
            outcomes => panic!("{damage}: {outcomes:?}"),
        }
    }
    let listed = other.connection.list(Selection::Prefix("")).await.unwrap();
    assert_eq!(listed.len(), 2 * damages.len());
    assert!(listed.iter().all(|queue| queue.damaged == queue.name.starts_with("bad")));

    store.sweep_later(&mut other).await;
    other.hold("good0", 1000).await;
    store.sql(&format!("DELETE FROM farlock WHERE lock_key={}", key("bad0"))).await;
    other.hold("bad0", 1001).await;
}

pub(crate) async fn newer_format_is_refused_by_name(store: Store) {
    let mut connected = store.client().await;
    store.sql("UPDATE farlock SET mode='farlock 2'").await;
    let error = connected.connection.ping().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.cause().contains("farlock 2"));
    store.sql("ALTER TABLE farlock DROP COLUMN keep_time").await;
    assert_eq!(store.connect(Uuid::nil(), "n").await.err(), Some(error));
}

pub(crate) async fn sweep_passes_over_a_ticket_from_the_far_future(store: Store) {
    let mut client = store.client().await;
    let ticket = client.hold("x", 1).await;
    store.sql(&format!("UPDATE farlock SET ticket={} WHERE lock_key<>x''", 9 * ticket)).await;
    store.sweep_later(&mut client).await;
    assert!(client.hold("y", 2).await < 2 * ticket);
    assert!(client.hold("x", 3).await > 9 * ticket);
}
