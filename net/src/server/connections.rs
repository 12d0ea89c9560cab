//! A connection from its start to its end, and the limits that it is held to.
//!
//! Messages are checked here as they arrive. What needs a script becomes a [`Request`].

use bpvm::stable::Result;

use super::Server;
use super::requests::Request;
use crate::options::ServerOptions;
use crate::protocol::{FromClient, FromServer, LONGEST_FROM_CLIENT, manifest};
use crate::report::NetworkEvent;
use crate::transport::{Delivery, Peer, TransportEvent};

const SECONDS_TO_GREET: f64 = 20.0;
/// How long a client who is sent away gets to hear the reason.
const SECONDS_TO_LEAVE: f64 = 3.0;
const SECONDS_OF_BURST: f64 = 2.0;

pub struct Connection {
    pub stage: Stage,
    since: f64,
    bytes_counted: u64,
    bytes: Allowance,
    events: Allowance,
    pub steps: Allowance,
}

#[derive(PartialEq)]
pub enum Stage {
    Greeting,
    /// Its request to join is waiting.
    Joining,
    Playing(usize),
    Leaving {
        reason: String,
    },
}

/// What a client may still use of something.
pub struct Allowance {
    pub left: f64,
    per_second: f64,
}

impl Allowance {
    fn new(per_second: u64) -> Self {
        Self { left: per_second as f64 * SECONDS_OF_BURST, per_second: per_second as f64 }
    }

    fn refill(&mut self, seconds: f64) {
        self.left = (self.left + self.per_second * seconds).min(self.per_second * SECONDS_OF_BURST);
    }

    /// Says whether there was that much.
    pub fn spend(&mut self, amount: u64) -> bool {
        self.left -= amount as f64;
        self.left >= 0.0
    }
}

impl Connection {
    fn new(now: f64, options: &ServerOptions) -> Self {
        Self {
            stage: Stage::Greeting,
            since: now,
            bytes_counted: 0,
            bytes: Allowance::new(options.client_bytes_per_second),
            events: Allowance::new(options.client_events_per_second),
            steps: Allowance::new(options.client_steps_per_second),
        }
    }

    /// Which limit it is past, if any.
    fn check(&mut self, now: f64, seconds: f64, received: u64) -> Option<&'static str> {
        for allowance in [&mut self.bytes, &mut self.events, &mut self.steps] {
            allowance.refill(seconds);
        }
        let bytes = received.saturating_sub(std::mem::replace(&mut self.bytes_counted, received));
        match self.stage {
            Stage::Greeting if now - self.since > SECONDS_TO_GREET => {
                Some("the client has not asked to join")
            }
            // A greeting may be long, and pieces of it may come twice.
            Stage::Greeting => (received > 2 * LONGEST_FROM_CLIENT as u64)
                .then_some("the client has sent too many bytes"),
            Stage::Joining | Stage::Playing(_) => {
                (!self.bytes.spend(bytes)).then_some("the client has sent too many bytes")
            }
            Stage::Leaving { .. } => None,
        }
    }
}

impl Server {
    pub(super) fn read_transport(&mut self, seconds: f64) {
        self.now += seconds;
        let mut events = Vec::new();
        self.transport.receive(seconds, &mut events);
        let offenders = self.connections.iter_mut().filter_map(|(peer, connection)| {
            Some((
                *peer,
                connection.check(self.now, seconds, self.transport.traffic(*peer).received)?,
            ))
        });
        for (peer, reason) in offenders.collect::<Vec<_>>() {
            self.dismiss(peer, reason);
        }
        for event in events {
            match event {
                TransportEvent::Connected(peer) => {
                    _ = self
                        .connections
                        .entry(peer)
                        .or_insert_with(|| Connection::new(self.now, &self.options))
                }
                TransportEvent::Message(peer, bytes) => {
                    if let Err(error) = self.read_message(peer, &bytes) {
                        self.dismiss(
                            peer,
                            &format!("the client has sent a malformed message: {error}"),
                        );
                    }
                }
                TransportEvent::Disconnected(peer, reason) => {
                    self.requests.push_back(Request::Hang { peer, reason })
                }
            }
        }
    }

    fn read_message(&mut self, peer: Peer, bytes: &[u8]) -> Result<()> {
        let Some(connection) =
            self.connections.get_mut(&peer).filter(|it| !matches!(it.stage, Stage::Leaving { .. }))
        else {
            return Ok(());
        };
        match (FromClient::read(bytes)?, &connection.stage) {
            (FromClient::Goodbye(reason), _) => {
                self.requests.push_back(Request::Hang { peer, reason })
            }
            (FromClient::OtherVersion, _) => {
                self.dismiss(peer, "the client has another version of bpvm's protocol")
            }
            (FromClient::Hello { name, manifest }, Stage::Greeting) => {
                connection.stage = Stage::Joining;
                match manifest::first_difference(
                    [&self.manifest, manifest],
                    ["the server", "the client"],
                ) {
                    Some(difference) => {
                        self.dismiss(peer, &format!("the two ends' programs differ: {difference}"))
                    }
                    None => self.requests.push_back(Request::Join { peer, name }),
                }
            }
            (FromClient::Acknowledge(acknowledgement), &Stage::Playing(player)) => {
                if let Some(viewer) = self.audience.get_mut(player) {
                    viewer.acknowledge(acknowledgement, self.now)?;
                }
            }
            (FromClient::Call(call), Stage::Playing(_)) => match connection.events.spend(1) {
                true => self.requests.push_back(Request::Call { peer, call }),
                false => self.dismiss(peer, "the client has sent too many events"),
            },
            _ => return Err(bpvm::replication::damaged("a message has come out of its turn")),
        }
        Ok(())
    }

    /// Tells a client why it has to go. Nothing more of it is heard, and its player is logged out with the next requests.
    pub(super) fn dismiss(&mut self, peer: Peer, reason: &str) {
        let Some(connection) =
            self.connections.get_mut(&peer).filter(|it| !matches!(it.stage, Stage::Leaving { .. }))
        else {
            return;
        };
        connection.since = self.now;
        let reason = reason.to_owned();
        self.transport.send(peer, Delivery::Reliable, &FromServer::goodbye(&reason));
        match std::mem::replace(&mut connection.stage, Stage::Leaving { reason: reason.clone() }) {
            Stage::Playing(player) => {
                let name = self
                    .audience
                    .remove(player, &mut self.replicas)
                    .map(|viewer| viewer.name)
                    .unwrap_or_default();
                self.notices.push(NetworkEvent::Left { player, name, reason });
                // First, so that nobody takes the seat's number meanwhile.
                self.requests.push_front(Request::LogOut { player });
            }
            _ => self.notices.push(NetworkEvent::Refused { reason }),
        }
    }

    pub(super) fn dismiss_all(&mut self, reason: &str) {
        for peer in Vec::from_iter(self.connections.keys().copied()) {
            self.dismiss(peer, reason);
        }
    }

    /// Ends the connections of the clients who have heard why, or have had their time.
    pub(super) fn close_finished_connections(&mut self) {
        let is_finished = |(peer, connection): &(&Peer, &Connection)| {
            matches!(connection.stage, Stage::Leaving { .. })
                && (self.now - connection.since > SECONDS_TO_LEAVE
                    || self.transport.traffic(**peer).backlog == 0)
        };
        let finished: Vec<_> =
            self.connections.iter().filter(is_finished).map(|(peer, _)| *peer).collect();
        self.close_connections(|peer| finished.contains(&peer));
    }

    /// Sends what is queued, and ends the chosen connections, which have to have been dismissed.
    pub(super) fn close_connections(&mut self, is_chosen: impl Fn(Peer) -> bool) {
        let closed: Vec<_> = self.connections.extract_if(.., |peer, _| is_chosen(*peer)).collect();
        for (peer, connection) in &closed {
            // The reliable one may be stuck behind a backlog.
            if let Stage::Leaving { reason } = &connection.stage {
                self.transport.send(*peer, Delivery::Unreliable, &FromServer::goodbye(reason));
            }
        }
        self.transport.flush();
        for (peer, _) in closed {
            self.transport.disconnect(peer);
        }
    }
}
