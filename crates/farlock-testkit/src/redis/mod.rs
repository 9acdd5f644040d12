//! Redis servers, alone and as they are deployed.
//!
//! A deployment's servers are a public field, so that a test can kill, restart, freeze and thaw any.

mod bus;
mod cluster;
mod independent;
mod replicated;
mod sentinel;
mod server;

pub use cluster::Cluster;
pub use independent::Independent;
pub use replicated::Replicated;
pub use sentinel::Sentinel;
pub use server::{Engine, RedisServer};

/// `HOST:PORT,HOST:PORT...`
fn addresses(servers: &[RedisServer]) -> String {
    servers.iter().map(|server| server.address().to_string()).collect::<Vec<_>>().join(",")
}

/// How many fields of locks and claims `namespace` has on the servers at `urls`.
pub fn records(urls: impl IntoIterator<Item = String>, namespace: &str) -> usize {
    let on_server = |url: String| -> redis::RedisResult<usize> {
        let connection = &mut redis::Client::open(url)?.get_connection()?;
        // Lets a cluster's replica answer for itself. Other servers refuse it.
        let _ = redis::cmd("READONLY").exec(connection);
        let pattern = format!("farlock:*{namespace}*");
        let mut count = 0;
        for key in redis::cmd("KEYS").arg(pattern).query::<Vec<String>>(connection)? {
            let fields: Vec<Vec<u8>> = redis::cmd("HKEYS").arg(key).query(connection)?;
            // Fields that start with byte 255 describe the namespace.
            count += fields.iter().filter(|field| field[0] != 255).count();
        }
        Ok(count)
    };
    urls.into_iter().map(|url| on_server(url).expect("a count")).sum()
}
