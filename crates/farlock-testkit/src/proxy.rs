//! A TCP proxy on loopback that misbehaves on demand.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use crate::Port;

/// What happens to the bytes that go one way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    /// They pass.
    #[default]
    Open,
    /// They pass this much later.
    Delayed(Duration),
    /// They wait until the flow changes, and then arrive even if their sender has gone.
    Held,
    /// They are lost, and their connection is closed.
    Lost,
}

type Rewrite = Arc<dyn Fn(&mut [u8]) + Send + Sync>;

struct Rules {
    target: SocketAddr,
    requests: Flow,
    replies: Flow,
    accepted: usize,
    /// Connections are numbered as they are accepted. Those below these marks are affected.
    reset_below: usize,
    silent_below: usize,
    rewrite_replies: Rewrite,
}

/// Forwards its own port to a server. It has its own thread, so it works while a test's runtime
/// is blocked.
pub struct Proxy {
    port: Port,
    rules: watch::Sender<Rules>,
    open: Arc<AtomicUsize>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl Proxy {
    /// Starts a proxy to `target`, with both flows open.
    pub fn to(target: SocketAddr) -> Self {
        let port = Port::reserve();
        let listener = std::net::TcpListener::bind(port.address()).expect("a reserved port");
        listener.set_nonblocking(true).expect("a non-blocking listener");
        let (requests, replies) = Default::default();
        let rules = watch::Sender::new(Rules {
            target,
            requests,
            replies,
            accepted: 0,
            reset_below: 0,
            silent_below: 0,
            rewrite_replies: Arc::new(|_| ()),
        });
        let open = Arc::<AtomicUsize>::default();
        let (stop, stopped) = tokio::sync::oneshot::channel();
        let accepting = accept(listener, rules.clone(), open.clone());
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.expect("a runtime for the proxy");
            runtime.spawn(accepting);
            let _ = runtime.block_on(stopped);
        });
        Self { port, rules, open, _stop: stop }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Sends new connections to another server, as a moved address would.
    pub fn retarget(&self, target: SocketAddr) {
        self.rules.send_modify(|rules| rules.target = target);
    }

    /// Sets what happens on the way to the server and on the way back, on all connections.
    pub fn set(&self, requests: Flow, replies: Flow) {
        self.rules.send_modify(|rules| (rules.requests, rules.replies) = (requests, replies));
    }

    /// Lets `rewrite` change what the server says on new connections, in the pieces that are read.
    pub fn rewrite_replies(&self, rewrite: impl Fn(&mut [u8]) + Send + Sync + 'static) {
        self.rules.send_modify(|rules| rules.rewrite_replies = Arc::new(rewrite));
    }

    /// Holds everything both ways, as a partition does.
    pub fn silence(&self) {
        self.set(Flow::Held, Flow::Held);
    }

    /// Lets everything pass again.
    pub fn heal(&self) {
        self.set(Flow::Open, Flow::Open);
    }

    /// Makes the open connections silent, and leaves new ones alone.
    pub fn silence_open_connections(&self) {
        self.rules.send_modify(|rules| rules.silent_below = rules.accepted);
    }

    /// Lets what the silent connections held arrive after all.
    pub fn revive_silent_connections(&self) {
        self.rules.send_modify(|rules| rules.silent_below = 0);
    }

    /// Closes the open connections, and forgets what they held.
    pub fn reset(&self) {
        self.rules.send_modify(|rules| rules.reset_below = rules.accepted);
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.open.load(Ordering::SeqCst)
    }
}

async fn accept(
    listener: std::net::TcpListener,
    rules: watch::Sender<Rules>,
    open: Arc<AtomicUsize>,
) {
    let listener = TcpListener::from_std(listener).expect("a listener");
    loop {
        let Ok((client, _)) = listener.accept().await else { continue };
        let number = rules.borrow().accepted;
        rules.send_modify(|rules| rules.accepted += 1);
        let (rules, open) = (rules.subscribe(), open.clone());
        tokio::spawn(async move {
            open.fetch_add(1, Ordering::SeqCst);
            let _ = relay(client, number, rules).await;
            open.fetch_sub(1, Ordering::SeqCst);
        });
    }
}

async fn relay(
    mut client: TcpStream,
    number: usize,
    mut rules: watch::Receiver<Rules>,
) -> std::io::Result<()> {
    let target = rules.borrow().target;
    let rewrite = rules.borrow().rewrite_replies.clone();
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let flow = move |rules: &Rules, of_all| match number {
        // A reset and a healing may both come between the check below and a pump's.
        _ if number < rules.reset_below => Flow::Lost,
        _ if number < rules.silent_below => Flow::Held,
        _ => of_all,
    };
    let requests =
        pump(from_client, to_server, rules.clone(), |_| (), |rules| flow(rules, rules.requests));
    let replies =
        pump(from_server, to_client, rules.clone(), &*rewrite, |rules| flow(rules, rules.replies));
    tokio::select! {
        biased;
        _ = rules.wait_for(|rules| number < rules.reset_below) => {}
        () = requests => {}
        () = replies => {}
    }
    Ok(())
}

/// Carries one direction until it ends. The end travels like the bytes do, so a held flow hides it.
async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut rules: watch::Receiver<Rules>,
    rewrite: impl Fn(&mut [u8]),
    flow: impl Fn(&Rules) -> Flow,
) {
    let (sender, mut chunks) = mpsc::channel(1024);
    let read = async {
        let mut buffer = vec![0; 16 * 1024];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            rewrite(&mut buffer[..length]);
            let _ = sender.send((Instant::now(), buffer[..length].to_vec())).await;
            if length == 0 {
                std::future::pending::<()>().await;
            }
        }
    };
    let write = async {
        while let Some((read_at, chunk)) = chunks.recv().await {
            let passing = rules.wait_for(|rules| flow(rules) != Flow::Held).await;
            match passing.map_or(Flow::Lost, |rules| flow(&rules)) {
                Flow::Delayed(delay) => tokio::time::sleep_until(read_at + delay).await,
                Flow::Lost => return,
                Flow::Open | Flow::Held => {}
            }
            if chunk.is_empty() || to.write_all(&chunk).await.is_err() {
                return;
            }
        }
    };
    tokio::select! {
        () = read => {}
        () = write => {}
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_held_reply_does_not_slip_between_a_reset_and_a_healing() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy::to(server.local_addr().unwrap());
        for round in 0..2000 {
            proxy.set(Flow::Open, Flow::Held);
            let mut client = TcpStream::connect(proxy.address()).unwrap();
            let (mut accepted, _) = server.accept().unwrap();
            accepted.write_all(b"reply").unwrap();
            // The faults meet the reply at a different point of its way each time.
            let written = std::time::Instant::now();
            while written.elapsed() < Duration::from_micros(round % 100) {}
            proxy.reset();
            proxy.heal();
            assert_eq!(client.read(&mut [0]).unwrap_or(0), 0, "in round {round}");
        }
    }
}
