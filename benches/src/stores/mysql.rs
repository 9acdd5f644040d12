//! MySQL and MariaDB, with the insert/delete recipe and `GET_LOCK`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use farlock_bench::{Contender, Locker, Result, Section};
use farlock_testkit::mysql::{Flavor, MysqlServer};
use sqlx::{Connection, MySqlConnection};

use super::{Arena, NAMESPACE, Network, Store};

pub(super) const STORES: &[Store] = &[
    Store { name: "mysql", start: |network| arena(Flavor::Mysql, network) },
    Store { name: "mariadb", start: |network| arena(Flavor::MariaDb, network) },
];

const RETRY: Duration = Duration::from_millis(1);

/// More only adds threads to the server.
const MOST_CONNECTIONS: usize = 256;

fn arena(flavor: Flavor, network: &mut Network) -> Arena {
    let server = MysqlServer::start(flavor);
    server.query(
        "CREATE TABLE locks.recipe (lock_key VARBINARY(255) PRIMARY KEY, \
         lock_value BIGINT NOT NULL, expire_time DATETIME(6) NOT NULL)",
    );
    let url = MysqlServer::url_at(network.route(server.address()));
    let peer = |recipe| Box::new(Peer { recipe, url: url.clone() }) as _;
    let peers = vec![peer(Recipe::InsertDelete), peer(Recipe::GetLock)];
    let rows = move || farlock_testkit::sql::records(&server.url(), NAMESPACE);
    Arena { url, peers, records: Box::new(rows) }
}

#[derive(Clone, Copy)]
enum Recipe {
    InsertDelete,
    GetLock,
}

struct Peer {
    recipe: Recipe,
    url: String,
}

#[async_trait]
impl Contender for Peer {
    fn name(&self) -> String {
        match self.recipe {
            Recipe::InsertDelete => format!("insert/delete, {RETRY:?} retry"),
            Recipe::GetLock => "GET_LOCK".to_owned(),
        }
    }

    async fn client(&self, tasks: usize) -> Result<Arc<dyn Locker>> {
        let mut idle = Vec::new();
        for _ in 0..tasks.min(MOST_CONNECTIONS) {
            idle.push(MySqlConnection::connect(&self.url).await?);
        }
        let turns = tokio::sync::Semaphore::new(idle.len());
        Ok(Arc::new(Client { recipe: self.recipe, idle: Mutex::new(idle), turns }))
    }
}

/// Each task gets a connection with prepared statements. sqlx's pool would add a ping to each use,
/// and so slow the peers unfairly.
struct Client {
    recipe: Recipe,
    idle: Mutex<Vec<MySqlConnection>>,
    turns: tokio::sync::Semaphore,
}

#[async_trait]
impl Locker for Client {
    async fn cycle(&self, name: &str, section: &mut Section<'_>) -> Result<()> {
        let _turn = self.turns.acquire().await?;
        let mut connection = self.idle.lock().unwrap().pop().ok_or("a connection has failed")?;
        match self.recipe {
            Recipe::InsertDelete => insert_delete(&mut connection, name, section).await?,
            Recipe::GetLock => get_lock(&mut connection, name, section).await?,
        }
        self.idle.lock().unwrap().push(connection);
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        let idle = std::mem::take(&mut *self.idle.lock().unwrap());
        for connection in idle {
            connection.close().await?;
        }
        Ok(())
    }
}

/// At its cheapest: it never looks for an expired holder.
async fn insert_delete(
    connection: &mut MySqlConnection,
    name: &str,
    section: &mut Section<'_>,
) -> Result<()> {
    let value = fastrand::i64(..);
    let mut succeeds = async |sql: &'static str| {
        match sqlx::query(sql).bind(name).bind(value).execute(&mut *connection).await {
            Ok(_) => Ok(true),
            // A duplicate key, or a deadlock among those who wait to insert it.
            Err(sqlx::Error::Database(error))
                if matches!(error.code().as_deref(), Some("23000" | "40001")) =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    };
    while !succeeds("INSERT INTO recipe VALUES (?, ?, NOW(6) + INTERVAL 10 SECOND)").await? {
        tokio::time::sleep(RETRY).await;
    }
    section.run().await;
    while !succeeds("DELETE FROM recipe WHERE lock_key = ? AND lock_value = ?").await? {}
    Ok(())
}

async fn get_lock(
    connection: &mut MySqlConnection,
    name: &str,
    section: &mut Section<'_>,
) -> Result<()> {
    let take = || sqlx::query_scalar::<_, i64>("SELECT GET_LOCK(?, 60)").bind(name);
    while take().fetch_all(&mut *connection).await? != [1] {}
    section.run().await;
    sqlx::query("DO RELEASE_LOCK(?)").bind(name).execute(connection).await?;
    Ok(())
}
