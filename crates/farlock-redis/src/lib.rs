//! farlock's Redis backend. Applications turn on the `redis` feature of the `farlock` crate.

mod connection;
#[cfg(test)]
mod differential;
mod errors;
mod scripts;
mod wire;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use connection::RedisConnection;
use errors::explain;
use farlock_core::backend::{
    Backend, Capabilities, Connection, Context, Credentials, Hint, async_trait,
};
use farlock_core::{ErrorKind, Result, StoreUrl};
use futures_util::StreamExt;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ConnectionInfo, IntoConnectionInfo, RedisError};
use scripts::SCRIPTS;

/// Locks on one Redis server.
pub struct Redis {
    info: ConnectionInfo,
    credentials: Option<Credentials>,
    seen_namespace: AtomicBool,
}

impl Redis {
    /// From `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`.
    pub fn from_url(url: StoreUrl) -> Result<Self> {
        let info = format!("{}:{}", url.scheme(), url.address()).into_connection_info();
        let info = info.map_err(|error| {
            ErrorKind::Misconfigured.because(format_args!(
                "{error}; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with any \
                 special characters in the password percent-encoded"
            ))
        })?;
        url.finish()?;
        Ok(Self::new(info))
    }

    /// From the application's own client. Only its settings are used, not its connections.
    pub fn from_client(client: &Client) -> Self {
        Self::new(client.get_connection_info().clone())
    }

    /// Logs in with what `credentials` gives at each new connection.
    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self { credentials: Some(credentials), ..self }
    }

    fn new(info: ConnectionInfo) -> Self {
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        let redis = info.redis_settings().clone().set_skip_set_lib_name();
        let info = info.set_tcp_settings(tcp).set_redis_settings(redis);
        Self { info, credentials: None, seen_namespace: false.into() }
    }

    async fn client(&self) -> Result<Client> {
        let mut settings = self.info.redis_settings().clone();
        if let Some(credentials) = &self.credentials {
            let login = credentials.fetch().await?;
            settings = settings.set_password(login.password);
            if let Some(user) = login.user {
                settings = settings.set_username(user);
            }
        }
        Client::open(self.info.clone().set_redis_settings(settings)).map_err(|e| self.explain(&e))
    }

    async fn open(&self) -> Result<MultiplexedConnection> {
        // The client has its own time limits.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let client = self.client().await?;
        let connection = client.get_multiplexed_async_connection_with_config(&config).await;
        connection.map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &RedisError) -> farlock_core::Error {
        explain(self.info.addr(), error)
    }
}

#[async_trait]
impl Backend for Redis {
    fn capabilities(&self) -> Capabilities {
        Capabilities { can_forget: true, ..Capabilities::default() }
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        let server = self.info.addr().clone();
        let mut connection = RedisConnection::new(self.open().await?, server, &SCRIPTS, context);
        connection.hello(self.seen_namespace.load(Ordering::SeqCst)).await?;
        self.seen_namespace.store(true, Ordering::SeqCst);
        Ok(Box::new(connection))
    }

    async fn listen(&self, context: &Context) -> Result<()> {
        let patience = context.options().lease.min(context.options().timeout) / 2;
        let silent = |_| ErrorKind::Unavailable.because("the wake-up connection is silent");
        let subscribe = async {
            let pubsub = self.client().await?.get_async_pubsub().await;
            let (mut sink, stream) = pubsub.map_err(|error| self.explain(&error))?.split();
            let channel = wire::wake_channel(context.claimant().id);
            sink.subscribe(channel).await.map_err(|error| self.explain(&error))?;
            Result::<_>::Ok((sink, stream))
        };
        let (mut sink, stream) =
            tokio::time::timeout(patience, subscribe).await.map_err(silent)??;
        context.set_pushing(true);
        let deliver = stream.for_each(async |message| {
            wire::hints(message.get_payload_bytes()).for_each(|hint: Hint| context.hint(hint));
        });
        let watch = async {
            loop {
                tokio::time::sleep(patience).await;
                let pong =
                    tokio::time::timeout(patience, sink.ping::<()>()).await.map_err(silent)?;
                pong.map_err(|error| self.explain(&error))?;
            }
        };
        tokio::select! {
            () = deliver => Ok(()),
            failure = watch => failure,
        }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("server", self.info.addr()).finish_non_exhaustive()
    }
}
