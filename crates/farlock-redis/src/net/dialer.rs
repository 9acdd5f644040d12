//! Opens connections and logs in.

use farlock_core::Result;
use farlock_core::backend::Credentials;
use redis::aio::PubSub;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, ProtocolVersion,
    RedisConnectionInfo, RedisResult,
};
use tokio::net::TcpStream;

use super::socket::Stream;
use super::{Address, Socket, Tls};
use crate::errors::{explain, explain_login};

/// The login and the database.
pub(crate) type Settings = RedisConnectionInfo;

#[derive(Clone)]
pub(crate) struct Dialer {
    settings: Settings,
    pub(crate) credentials: Option<Credentials>,
    tls: Option<Tls>,
    /// An application's client whose TLS set-up or Unix socket only the driver can use.
    template: Option<ConnectionInfo>,
}

impl Dialer {
    pub(crate) fn new(settings: Settings, tls: Option<Tls>) -> Self {
        let settings = settings.set_skip_set_lib_name().set_protocol(ProtocolVersion::RESP2);
        Self { settings, credentials: None, tls, template: None }
    }

    pub(crate) fn like(client: &Client) -> (Self, Address) {
        let info = client.get_connection_info();
        let (host, port) = match info.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                (host.clone(), *port)
            }
            other => (other.to_string(), 0),
        };
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        let template = Some(info.clone().set_tcp_settings(tcp));
        let dialer = Self { template, ..Self::new(info.redis_settings().clone(), None) };
        (dialer, Address { host, port })
    }

    pub(crate) fn uses_tls(&self) -> bool {
        let address = self.template.as_ref().map(ConnectionInfo::addr);
        self.tls.is_some() || matches!(address, Some(ConnectionAddr::TcpTls { .. }))
    }

    pub(crate) async fn open(&self, address: &Address) -> Result<Socket> {
        let settings = self.settings().await?;
        let failed = |error| explain(address, &error);
        if let Some(client) = self.driver(address, &settings).map_err(failed)? {
            // The client has its own time limits.
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(None)
                .set_response_timeout(None);
            let connection = client.get_multiplexed_async_connection_with_config(&config).await;
            return Ok(Socket::driver(address.clone(), connection.map_err(failed)?));
        }
        let stream = self.stream(address).await.map_err(failed)?;
        let mut socket = Socket::direct(address.clone(), stream);
        if let Some(password) = settings.password() {
            let mut login = redis::cmd("AUTH");
            login.arg(settings.username()).arg(password);
            for reply in socket.exchange(&[login]).await? {
                reply.extract_error().map_err(|error| explain_login(address, &error))?;
            }
        }
        if settings.db() != 0 {
            socket.query::<()>(&["SELECT", &settings.db().to_string()]).await?;
        }
        Ok(socket)
    }

    pub(crate) async fn open_subscriber(&self, address: &Address) -> Result<PubSub> {
        let settings = self.settings().await?;
        let open = async {
            match self.driver(address, &settings)? {
                Some(client) => client.get_async_pubsub().await,
                None => PubSub::new(&settings, self.stream(address).await?).await,
            }
        };
        open.await.map_err(|error| explain(address, &error))
    }

    async fn settings(&self) -> Result<Settings> {
        let Some(credentials) = &self.credentials else { return Ok(self.settings.clone()) };
        let login = credentials.fetch().await?;
        let settings = self.settings.clone().set_password(login.password);
        Ok(match login.user {
            Some(user) => settings.set_username(user),
            None => settings,
        })
    }

    fn driver(&self, address: &Address, settings: &Settings) -> RedisResult<Option<Client>> {
        let Some(template) = &self.template else { return Ok(None) };
        let mut target = template.addr().clone();
        match &mut target {
            ConnectionAddr::TcpTls { host, port, .. } => {
                Tls::ensure_default_provider();
                (*host, *port) = (address.host.clone(), address.port);
            }
            _ if address.port != 0 => return Ok(None),
            _ => {}
        }
        Client::open(template.clone().set_addr(target).set_redis_settings(settings.clone()))
            .map(Some)
    }

    async fn stream(&self, address: &Address) -> RedisResult<Box<dyn Stream>> {
        let stream = TcpStream::connect((&*address.host, address.port)).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.wrap(&address.host, stream).await?),
            None => Box::new(stream),
        })
    }
}
