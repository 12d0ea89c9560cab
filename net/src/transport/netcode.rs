//! The two transports over datagrams: connections, authentication and encryption by `renetcode2`, and a [`Link`] for each.
//!
//! `renet2_netcode` joins those two crates too, but hands each decrypted packet straight to `renet2`, where one from a stranger can
//! panic. So this drives `renetcode2` itself.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use bpvm::stable::{Error, ErrorKind, Result};
use renetcode2::{
    ClientAuthentication, ConnectToken, DisconnectReason, NETCODE_MAX_PACKET_BYTES, NetcodeClient,
    NetcodeServer, ServerAuthentication, ServerConfig, ServerResult, ServerSocketConfig,
};

use super::link::Link;
use super::{Delivery, Peer, Traffic, Transport, TransportEvent};
use crate::protocol::{LONGEST_FROM_CLIENT, LONGEST_FROM_SERVER};

const PROTOCOL: u64 = u64::from_le_bytes(*b"bpvm-net");
const TOKEN_SECONDS: u16 = 300;
/// A server seldom knows the address that its clients reach it by, so every token names this one. Nothing is sent to it.
const NOMINAL_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 1));
/// A flood must not keep a frame from ending.
const MOST_DATAGRAMS_IN_A_FRAME: usize = 1 << 14;
/// Nothing acknowledges the last packet of a connection.
const FAREWELLS: usize = 4;

/// What differs between real and simulated UDP.
pub trait Socket: Send + 'static {
    /// How much time has passed, when a frame of so many seconds begins.
    fn advance(&mut self, seconds: f64) -> Duration;
    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, SocketAddr)>;
    /// One that cannot be sent is lost, as any may be.
    fn send(&mut self, to: SocketAddr, datagram: &[u8]);
}

pub struct Listener<S> {
    socket: S,
    netcode: NetcodeServer,
    links: BTreeMap<Peer, Link>,
    /// Clients choose their own ids, and may use one again.
    peers: BTreeMap<u64, Peer>,
    last_peer: u64,
}

impl<S: Socket> Listener<S> {
    /// `now` counts from the same moment at both ends.
    pub fn new(socket: S, now: Duration, key: Option<[u8; 32]>) -> Self {
        let netcode = NetcodeServer::new(ServerConfig {
            current_time: now,
            // With a key, a token from before this server began must not be used again.
            max_token_lifetime: if key.is_some() { TOKEN_SECONDS } else { 0 },
            max_clients: 512,
            protocol_id: PROTOCOL,
            sockets: vec![ServerSocketConfig::new(vec![NOMINAL_ADDRESS])],
            authentication: key.map_or(ServerAuthentication::Unsecure, |private_key| {
                ServerAuthentication::Secure { private_key }
            }),
        });
        Self { socket, netcode, links: BTreeMap::new(), peers: BTreeMap::new(), last_peer: 0 }
    }

    fn take(&mut self, from: SocketAddr, datagram: &mut [u8], events: &mut Vec<TransportEvent>) {
        let wire_bytes = datagram.len();
        match self.netcode.process_packet(0, from, datagram) {
            ServerResult::Payload { client_id, payload } => {
                if let Some(peer) = self.peers.get(&client_id)
                    && let Some(link) = self.links.get_mut(peer)
                {
                    link.receive(payload, wire_bytes, |message| {
                        events.push(TransportEvent::Message(*peer, message))
                    });
                }
            }
            ServerResult::ClientConnected { client_id, addr, payload, .. } => {
                self.socket.send(addr, payload);
                self.last_peer += 1;
                self.peers.insert(client_id, Peer(self.last_peer));
                self.links.insert(Peer(self.last_peer), Link::new(LONGEST_FROM_CLIENT));
                events.push(TransportEvent::Connected(Peer(self.last_peer)));
            }
            ServerResult::ClientDisconnected { client_id, .. } => {
                if let Some(peer) = self.peers.remove(&client_id) {
                    self.links.remove(&peer);
                    events.push(TransportEvent::Disconnected(
                        peer,
                        "the client has closed the connection".to_owned(),
                    ));
                }
            }
            other => answer(&mut self.socket, other, 1),
        }
    }
}

fn answer(socket: &mut impl Socket, result: ServerResult<'_, '_>, times: usize) {
    if let ServerResult::PacketToSend { addr, payload, .. }
    | ServerResult::ConnectionAccepted { addr, payload, .. }
    | ServerResult::ConnectionDenied { addr, payload: Some(payload), .. }
    | ServerResult::ClientDisconnected { addr, payload: Some(payload), .. } = result
    {
        for _ in 0..times {
            socket.send(addr, payload);
        }
    }
}

impl<S: Socket> Transport for Listener<S> {
    fn receive(&mut self, seconds: f64, events: &mut Vec<TransportEvent>) {
        let time = self.socket.advance(seconds);
        self.netcode.update(time);
        for link in self.links.values_mut() {
            link.advance(time);
        }
        let mut buffer = [0; NETCODE_MAX_PACKET_BYTES];
        for _ in 0..MOST_DATAGRAMS_IN_A_FRAME {
            let Some((length, from)) = self.socket.receive(&mut buffer) else { break };
            self.take(from, &mut buffer[..length], events);
        }
        // Netcode's own time-out is in a token that the client has written, so the link's is used.
        let failed: Vec<_> =
            self.links.iter().filter_map(|(peer, link)| Some((*peer, link.failure()?))).collect();
        for (peer, reason) in failed {
            self.disconnect(peer);
            events.push(TransportEvent::Disconnected(peer, reason.to_owned()));
        }
    }

    fn send(&mut self, peer: Peer, delivery: Delivery, message: &[u8]) {
        if let Some(link) = self.links.get_mut(&peer) {
            link.send(delivery, message);
        }
    }

    fn flush(&mut self) {
        for (slot, client) in self.netcode.clients_id_with_slots() {
            let Some(link) = self.peers.get(&client).and_then(|peer| self.links.get_mut(peer))
            else {
                continue;
            };
            // A client that has missed the keep-alive which confirms its connection needs another, and payloads put that off.
            if link.traffic().received > 0 {
                link.flush(|packet| {
                    let Ok((_, to, datagram)) =
                        self.netcode.generate_payload_packet(slot, client, packet)
                    else {
                        return 0;
                    };
                    self.socket.send(to, datagram);
                    datagram.len()
                });
            }
            answer(&mut self.socket, self.netcode.generate_client_ping(slot, client), 1);
        }
    }

    fn disconnect(&mut self, peer: Peer) {
        self.links.remove(&peer);
        for (client, _) in self.peers.extract_if(.., |_, other| *other == peer) {
            answer(&mut self.socket, self.netcode.disconnect(client), FAREWELLS);
        }
    }

    fn traffic(&self, peer: Peer) -> Traffic {
        self.links.get(&peer).map(Link::traffic).unwrap_or_default()
    }
}

/// A client's transport.
pub struct Caller<S> {
    socket: S,
    server: SocketAddr,
    netcode: NetcodeClient,
    link: Link,
    has_connected: bool,
    has_ended: bool,
}

const SERVER: Peer = Peer(0);

impl<S: Socket> Caller<S> {
    pub fn new(
        socket: S,
        server: SocketAddr,
        now: Duration,
        id: u64,
        key: Option<[u8; 32]>,
    ) -> Result<Self> {
        const TIME_OUT_SECONDS: i32 = 10;
        let failed = |error: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Io, format!("cannot connect to {server}: {error}"))
        };
        let addresses = vec![NOMINAL_ADDRESS];
        let token = ConnectToken::generate(
            now,
            PROTOCOL,
            TOKEN_SECONDS.into(),
            id,
            TIME_OUT_SECONDS,
            0,
            addresses,
            None,
            &key.unwrap_or_default(),
        );
        let authentication =
            ClientAuthentication::Secure { connect_token: token.map_err(|error| failed(&error))? };
        let netcode = NetcodeClient::new(now, authentication).map_err(|error| failed(&error))?;
        Ok(Self {
            socket,
            server,
            netcode,
            link: Link::new(LONGEST_FROM_SERVER),
            has_connected: false,
            has_ended: false,
        })
    }

    fn failure(&self) -> Option<&'static str> {
        match self.netcode.disconnect_reason() {
            None => self.link.failure().filter(|_| self.has_connected),
            Some(DisconnectReason::ConnectionDenied) => Some("the server is full"),
            Some(DisconnectReason::DisconnectedByServer) => {
                Some("the server has closed the connection")
            }
            Some(DisconnectReason::ConnectionTimedOut) => Some("the connection has timed out"),
            Some(_) => Some("the server does not answer: check the address, the key and the clock"),
        }
    }
}

impl<S: Socket> Transport for Caller<S> {
    fn receive(&mut self, seconds: f64, events: &mut Vec<TransportEvent>) {
        if self.has_ended {
            return;
        }
        let time = self.socket.advance(seconds);
        self.netcode.update(time);
        if self.has_connected {
            self.link.advance(time);
        }
        let mut buffer = [0; NETCODE_MAX_PACKET_BYTES];
        for _ in 0..MOST_DATAGRAMS_IN_A_FRAME {
            let Some((length, from)) = self.socket.receive(&mut buffer) else { break };
            let is_from_server = from.ip() == self.server.ip() && from.port() == self.server.port();
            if is_from_server
                && let Some(packet) = self.netcode.process_packet(&mut buffer[..length])
            {
                self.link.receive(packet, length, |message| {
                    events.push(TransportEvent::Message(SERVER, message))
                });
            }
            if self.netcode.is_connected() && !std::mem::replace(&mut self.has_connected, true) {
                events.push(TransportEvent::Connected(SERVER));
            }
        }
        if let Some(reason) = self.failure() {
            self.disconnect(SERVER);
            events.push(TransportEvent::Disconnected(SERVER, reason.to_owned()));
        }
    }

    fn send(&mut self, _: Peer, delivery: Delivery, message: &[u8]) {
        self.link.send(delivery, message);
    }

    fn flush(&mut self) {
        if self.netcode.is_connected() {
            self.link.flush(|packet| {
                let Ok((_, datagram)) = self.netcode.generate_payload_packet(packet) else {
                    return 0;
                };
                self.socket.send(self.server, datagram);
                datagram.len()
            });
        }
        if let Some((datagram, _)) = self.netcode.generate_ping() {
            self.socket.send(self.server, datagram);
        }
    }

    fn disconnect(&mut self, _: Peer) {
        if !std::mem::replace(&mut self.has_ended, true)
            && let Ok((_, datagram)) = self.netcode.disconnect()
        {
            for _ in 0..FAREWELLS {
                self.socket.send(self.server, datagram);
            }
        }
    }

    fn traffic(&self, _: Peer) -> Traffic {
        self.link.traffic()
    }
}
