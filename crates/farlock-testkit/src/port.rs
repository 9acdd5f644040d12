//! Loopback ports that stay free across a server's restart.

use std::fmt;
use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

/// A port that no other test takes while this lives.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _reservation: File,
}

impl Port {
    /// Reserves a free port.
    pub fn reserve() -> Self {
        let user = rustix::process::getuid().as_raw();
        let folder = std::env::temp_dir().join(format!("farlock-ports-{user}"));
        std::fs::create_dir_all(&folder).expect("a folder for port reservations");
        loop {
            // Below the range of outgoing connections, which could take a port while its server
            // is down.
            let number = fastrand::u16(20_000..24_000);
            let file = File::create(folder.join(number.to_string())).expect("a port reservation");
            if file.try_lock().is_ok() && is_free(number) {
                return Self { number, _reservation: file };
            }
        }
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// The port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

/// It binds but does not listen. A child that another thread is starting inherits the socket for a
/// moment, and a listening one would keep the port's real user out for that long.
fn is_free(port: u16) -> bool {
    let socket = TcpSocket::new_v4().expect("a socket");
    socket.set_reuseaddr(true).and(socket.bind((Ipv4Addr::LOCALHOST, port).into())).is_ok()
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
