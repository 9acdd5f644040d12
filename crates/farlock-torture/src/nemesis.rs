//! The faults, and what is done to one client. Each deployment adds those of its servers.

use std::fmt::Display;
use std::time::{Duration, Instant};

use farlock_testkit::{Flow, Proxy};
use fastrand::Rng;

use crate::Gateway;
use crate::client::Running;
use crate::recorder::Recorder;

/// One source of faults, with a seed of its own. Several are at work at once.
pub struct Nemesis<'a> {
    pub(crate) rng: Rng,
    pub(crate) recorder: &'a Recorder,
    pub(crate) lease: Duration,
    pub(crate) end: Instant,
}

impl Nemesis<'_> {
    /// Waits for `mean` on average, and says whether there is time for another fault.
    pub(crate) fn rest(&mut self, mean: Duration) -> bool {
        let pause = mean.mul_f64(2.0 * self.rng.f64());
        std::thread::sleep(pause.min(self.end.saturating_duration_since(Instant::now())));
        Instant::now() < self.end
    }

    pub(crate) fn pick(&mut self, choices: usize) -> usize {
        self.rng.usize(..choices)
    }

    pub(crate) fn fault(&self, fault: impl Display) {
        self.recorder.fault(fault);
    }

    /// Lets a fault last: mostly for a moment, and often for longer than a lease.
    pub(crate) fn linger(&mut self) {
        let longest = [0.05, 0.3, 0.3, 2.0, 2.0][self.pick(5)];
        std::thread::sleep(self.lease.mul_f64(longest * self.rng.f64()));
    }

    pub(crate) fn upset_client(&mut self, client: &mut Running, gateway: &Gateway) {
        let who = format!("process {}", client.number());
        match self.pick(if gateway.proxies().is_empty() { 3 } else { 10 }) {
            0 => {
                self.fault(format_args!("{who} is killed"));
                client.replace(self.recorder);
            }
            1 | 2 => {
                self.fault(format_args!("{who} is frozen"));
                client.process().freeze();
                self.linger();
                self.recorder.note(format_args!("{who} is thawed"));
                client.process().thaw();
            }
            _ => self.upset_network(&who, gateway.proxies()),
        }
    }

    fn upset_network(&mut self, who: &str, all: &[Proxy]) {
        let first = self.pick(all.len());
        let routes = if self.rng.bool() { 0..all.len() } else { first..all.len().min(first + 2) };
        let (who, proxies) = (format!("{who}'s routes {routes:?}"), &all[routes]);
        let delayed = Flow::Delayed(self.lease.mul_f64(self.rng.f64() / 8.0));
        let (requests, replies) = match self.pick(8) {
            0 => {
                self.fault(format_args!("{who} are reset"));
                return proxies.iter().for_each(Proxy::reset);
            }
            1 => {
                self.fault(format_args!("{who}: the open connections go silent"));
                proxies.iter().for_each(Proxy::silence_open_connections);
                self.linger();
                self.recorder.note(format_args!("{who}: what they held arrives"));
                return proxies.iter().for_each(Proxy::revive_silent_connections);
            }
            2 => (Flow::Open, Flow::Lost),
            3 => (Flow::Open, Flow::Held),
            4 => (Flow::Held, Flow::Open),
            5 => (delayed, delayed),
            _ => (Flow::Held, Flow::Held),
        };
        self.fault(format_args!("{who}: requests are {requests:.0?}, replies are {replies:.0?}"));
        proxies.iter().for_each(|proxy| proxy.set(requests, replies));
        self.linger();
        self.recorder.note(format_args!("{who} heal"));
        proxies.iter().for_each(Proxy::heal);
    }
}
