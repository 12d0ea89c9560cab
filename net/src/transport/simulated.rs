//! A network inside one process, which drops, delays, duplicates and reorders datagrams by a seed.
//!
//! The datagrams are those that UDP would carry. Its time is that of the server's frames, so a run can be repeated exactly.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bpvm::stable::{Random, Result};

use super::Transport;
use super::netcode::{Caller, Listener, Socket};

/// How bad a simulated network is. The default is a perfect one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Conditions {
    /// How long each datagram takes, one way.
    pub lag: Duration,
    /// The most that one takes longer than that, by chance.
    pub jitter: Duration,
    /// The fraction that is lost. A tenth as many arrive twice.
    pub loss: f64,
}

impl Conditions {
    /// The arguments are its fields.
    pub fn new(lag: Duration, jitter: Duration, loss: f64) -> Self {
        Self { lag, jitter, loss }
    }
}

/// A simulated network with one server. A clone is the same network.
#[derive(Clone)]
pub struct SimulatedNetwork(Arc<Mutex<Medium>>);

struct Medium {
    conditions: Conditions,
    random: Random,
    now: Duration,
    sent: u64,
    /// For each end, with the server first. An end that has been dropped has none.
    inboxes: Vec<Option<Inbox>>,
}

/// Datagrams with their senders, by when they arrive and then by when they were sent.
type Inbox = BTreeMap<(Duration, u64), (SocketAddr, Vec<u8>)>;

struct Port {
    network: SimulatedNetwork,
    index: usize,
}

/// The index of an end is all that its address says. No real socket ever sees it.
fn address_of(index: usize) -> SocketAddr {
    SocketAddr::new(
        Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + (index >> 16) as u32).into(),
        index as u16,
    )
}

fn index_of(address: SocketAddr) -> usize {
    let SocketAddr::V4(address) = address else { return usize::MAX };
    ((address.ip().to_bits() - Ipv4Addr::LOCALHOST.to_bits()) as usize) << 16
        | usize::from(address.port())
}

impl SimulatedNetwork {
    /// A new one.
    pub fn new(conditions: Conditions, seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Medium {
            conditions,
            random: Random::new(seed),
            now: Duration::ZERO,
            sent: 0,
            inboxes: vec![None],
        })))
    }

    /// Changes how the datagrams that are sent from now on fare.
    pub fn set_conditions(&self, conditions: Conditions) {
        self.lock().conditions = conditions;
    }

    /// The server's transport.
    pub fn server(&self) -> impl Transport + use<> {
        let mut medium = self.lock();
        medium.inboxes[0] = Some(Inbox::new());
        Listener::new(Port { network: self.clone(), index: 0 }, medium.now, None)
    }

    /// A transport for one more client.
    pub fn client(&self) -> Result<impl Transport + use<>> {
        let mut medium = self.lock();
        let index = medium.inboxes.len();
        let now = medium.now;
        medium.inboxes.push(Some(Inbox::new()));
        drop(medium);
        Caller::new(Port { network: self.clone(), index }, address_of(0), now, index as u64, None)
    }

    fn lock(&self) -> MutexGuard<'_, Medium> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Socket for Port {
    fn advance(&mut self, seconds: f64) -> Duration {
        const LONGEST_FRAME_SECONDS: f64 = 3600.0;
        let time =
            Duration::try_from_secs_f64(seconds.min(LONGEST_FRAME_SECONDS)).unwrap_or_default();
        if self.index == 0 {
            self.network.lock().now += time;
        }
        time
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, SocketAddr)> {
        let Medium { now, inboxes, .. } = &mut *self.network.lock();
        let (from, datagram) = inboxes[self.index]
            .as_mut()?
            .first_entry()
            .filter(|first| first.key().0 <= *now)?
            .remove();
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Some((datagram.len(), from))
    }

    fn send(&mut self, to: SocketAddr, datagram: &[u8]) {
        let Medium { conditions, random, now, sent, inboxes } = &mut *self.network.lock();
        let Some(Some(inbox)) = inboxes.get_mut(index_of(to)) else { return };
        let count = usize::from(random.fraction() >= conditions.loss)
            * (1 + usize::from(random.fraction() < conditions.loss / 10.0));
        for _ in 0..count {
            *sent += 1;
            let arrival = now
                .saturating_add(conditions.lag)
                .saturating_add(conditions.jitter.mul_f64(random.fraction()));
            inbox.insert((arrival, *sent), (address_of(self.index), datagram.to_vec()));
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.network.lock().inboxes[self.index] = None;
    }
}
