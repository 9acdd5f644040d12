//! Commands and replies on one connection.

use combine::parser::combinator::AnySendSyncPartialState;
use combine::stream::{Decoder, PointerOffset};
use farlock_core::Result;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, RedisResult, Value};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Address;
use crate::errors::{explain, unreadable};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// Not cancel-safe: drop it after a call that did not finish.
pub(crate) struct Socket {
    pub(crate) address: Address,
    transport: Transport,
}

enum Transport {
    /// With one call in flight there is nothing to multiplex, so this spares the driver's task.
    Direct {
        stream: Box<dyn Stream>,
        decoder: Decoder<AnySendSyncPartialState, PointerOffset<[u8]>>,
        request: Vec<u8>,
    },
    Driver(MultiplexedConnection),
}

impl Socket {
    pub(super) fn direct(address: Address, stream: Box<dyn Stream>) -> Self {
        let transport = Transport::Direct { stream, decoder: Decoder::new(), request: Vec::new() };
        Self { address, transport }
    }

    pub(super) fn driver(address: Address, connection: MultiplexedConnection) -> Self {
        Self { address, transport: Transport::Driver(connection) }
    }

    /// Gives one reply for each command. The server's errors are among the replies.
    pub(crate) async fn exchange(&mut self, commands: &[Cmd]) -> Result<Vec<Value>> {
        self.transport.exchange(commands).await.map_err(|error| explain(&self.address, &error))
    }

    /// Ends when the server closes this idle connection, or speaks unasked. It is cancel-safe.
    pub(crate) async fn closed(&mut self) {
        match &mut self.transport {
            Transport::Direct { stream, .. } => _ = stream.read_u8().await,
            // The driver tells only the next call.
            Transport::Driver(_) => std::future::pending().await,
        }
    }

    pub(crate) async fn query<T: FromRedisValue>(&mut self, words: &[&str]) -> Result<T> {
        let mut command = Cmd::new();
        command.arg(words);
        let reply = self.exchange(&[command]).await?.pop().unwrap_or(Value::Nil);
        self.read(reply)
    }

    pub(crate) fn read<T: FromRedisValue>(&self, reply: Value) -> Result<T> {
        let reply = reply.extract_error().map_err(|error| explain(&self.address, &error))?;
        T::from_redis_value(reply).map_err(|_| unreadable(&self.address))
    }
}

impl Transport {
    async fn exchange(&mut self, commands: &[Cmd]) -> RedisResult<Vec<Value>> {
        let mut replies = Vec::with_capacity(commands.len());
        match self {
            Self::Direct { stream, decoder, request } => {
                request.clear();
                commands.iter().for_each(|command| command.write_packed_command(request));
                stream.write_all(request).await?;
                stream.flush().await?;
                for _ in commands {
                    replies.push(redis::parse_redis_value_async(decoder, stream).await?);
                }
            }
            Self::Driver(connection) => {
                for command in commands {
                    replies.push(connection.send_packed_command(command).await?);
                }
            }
        }
        Ok(replies)
    }
}
