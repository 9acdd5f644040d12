//! A relay for a cluster's bus that can leave one node out. A plain proxy cannot, since it does not
//! know who is sending.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::spawn;

/// Where a message's header has the id of its sender.
const SENDER: std::ops::Range<usize> = 40..80;

/// The id and bus address of the node that is cut off. The relays stop once this is dropped.
pub(super) type Outcast = OnceLock<(String, SocketAddr)>;

pub(super) fn relay(from: SocketAddr, to: SocketAddr, outcast: &Arc<Outcast>) {
    let listener = TcpListener::bind(from).expect("a reserved port");
    let outcast = Arc::downgrade(outcast);
    spawn(move || {
        for link in listener.incoming().flatten().take_while(|_| outcast.strong_count() > 0) {
            let outcast = outcast.clone();
            spawn(move || carry(link, to, outcast));
        }
    });
}

fn carry(mut sender: TcpStream, to: SocketAddr, outcast: Weak<Outcast>) -> std::io::Result<()> {
    let mut buffer = vec![0; 16 * 1024];
    let mut length = SENDER.end;
    sender.read_exact(&mut buffer[..length])?;
    let id = buffer[SENDER].to_vec();
    let is_open = || {
        let spares = |(cut, at): &(String, SocketAddr)| cut.as_bytes() != id && *at != to;
        outcast.upgrade().is_some_and(|outcast| outcast.get().is_none_or(spares))
    };
    let mut receiver = TcpStream::connect(to)?;
    let (mut replies, mut back) = (receiver.try_clone()?, sender.try_clone()?);
    spawn(move || {
        let _ = std::io::copy(&mut replies, &mut back);
        back.shutdown(Shutdown::Both)
    });
    while length > 0 && is_open() && receiver.write_all(&buffer[..length]).is_ok() {
        length = sender.read(&mut buffer).unwrap_or(0);
    }
    receiver.shutdown(Shutdown::Both)
}
