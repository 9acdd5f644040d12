//! One client's way to every server of a deployment.

use farlock_testkit::{Flow, Proxy};

use crate::deployments::Servers;

const HOST: &[u8] = b"127.0.0.1";

/// The most bytes between a host and its port in a reply: those of `\r\n$4\r\nport\r\n$5\r\n`.
const GAP: usize = 16;

/// A proxy in front of each server.
pub struct Gateway {
    proxies: Vec<Proxy>,
    url: String,
}

impl Gateway {
    /// Starts the proxies, with everything passing.
    pub fn to(servers: &dyn Servers) -> Self {
        let addresses = servers.addresses();
        let proxies: Vec<_> = addresses.iter().copied().map(Proxy::to).collect();
        let ports = addresses.iter().zip(&proxies).map(|(server, proxy)| {
            [server.port(), proxy.address().port()].map(|port| port.to_string().into_bytes())
        });
        let ports: Vec<_> = ports.collect();
        let mut url = servers.url().into_bytes();
        translate(&mut url, &ports);
        if servers.name_each_other() {
            for proxy in &proxies {
                let ports = ports.clone();
                proxy.rewrite_replies(move |reply| translate(reply, &ports));
            }
        }
        Self { proxies, url: String::from_utf8(url).expect("a URL") }
    }

    /// The deployment's URL by way of the proxies, without options.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// One for each server. There are none in front of a file.
    pub fn proxies(&self) -> &[Proxy] {
        &self.proxies
    }

    /// Does the same to every proxy.
    pub fn each(&self, act: impl Fn(&Proxy)) {
        self.proxies.iter().for_each(act);
    }

    /// See [`Proxy::set`].
    pub fn set(&self, requests: Flow, replies: Flow) {
        self.each(|proxy| proxy.set(requests, replies));
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.proxies.iter().map(Proxy::connections).sum()
    }
}

/// Puts each proxy's port in place of its server's. All reserved ports have five digits.
fn translate(text: &mut [u8], ports: &[[Vec<u8>; 2]]) {
    for host in 0..text.len() {
        if text[host] != HOST[0] || !text[host..].starts_with(HOST) {
            continue;
        }
        let found = (host + HOST.len()..text.len()).take(GAP + 1).find_map(|at| {
            Some((at, ports.iter().find(|[server, _]| text[at..].starts_with(server))?))
        });
        if let Some((at, [_, proxy])) = found {
            text[at..at + proxy.len()].copy_from_slice(proxy);
        }
    }
}
