//! Real UDP.
//!
//! It goes by the machine's clock and not by the frames' seconds, since the other end does too.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant, SystemTime};

use bpvm::stable::{Error, ErrorKind, Result};
use sha2::{Digest, Sha256};

use super::Transport;
use super::netcode::{Caller, Listener, Socket};

/// A secret that a server shares with its clients. With one, only they can join, and nobody else can read or change the traffic.
#[derive(Clone, Copy)]
pub struct Key(pub [u8; 32]);

impl Key {
    /// A new one, from the system's randomness.
    pub fn random() -> Self {
        Self(renetcode2::generate_random_bytes())
    }

    /// The SHA-256 of any bytes, such as a file's. It is as hard to guess as they are.
    pub fn from_secret(secret: &[u8]) -> Self {
        Self(Sha256::digest(secret).into())
    }
}

/// Makes transports over UDP.
pub struct Udp {
    socket: UdpSocket,
    address: SocketAddr,
    last_frame: Option<Instant>,
}

impl Udp {
    /// Opens a socket. Port 0 means any that is free.
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let open = || {
            let socket = UdpSocket::bind(address)?;
            socket.set_nonblocking(true)?;
            Ok(Self { address: socket.local_addr()?, socket, last_frame: None })
        };
        open().map_err(|error: io::Error| {
            Error::new(ErrorKind::Io, format!("cannot use the address {address}: {error}"))
        })
    }

    /// The socket's address, with its real port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A server's transport on this socket. Without a key anyone can join, and can read and change the traffic.
    pub fn serve(self, key: Option<Key>) -> impl Transport {
        Listener::new(self, now(), key.map(|key| key.0))
    }

    /// A client's transport, on a socket of its own.
    pub fn connect(server: SocketAddr, key: Option<Key>) -> Result<impl Transport> {
        let own = match server.ip() {
            ip if ip.is_loopback() => ip,
            ip if ip.is_ipv4() => Ipv4Addr::UNSPECIFIED.into(),
            _ => Ipv6Addr::UNSPECIFIED.into(),
        };
        let id = u64::from_le_bytes(renetcode2::generate_random_bytes());
        Caller::new(Self::bind(SocketAddr::new(own, 0))?, server, now(), id, key.map(|key| key.0))
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Socket for Udp {
    fn advance(&mut self, _: f64) -> Duration {
        let now = Instant::now();
        self.last_frame.replace(now).map_or(Duration::ZERO, |last| now - last)
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, SocketAddr)> {
        match self.socket.recv_from(buffer) {
            Ok(datagram) => Some(datagram),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            // Windows reports one that was too long, or an earlier one that did not arrive. More may be waiting.
            Err(_) => Some((0, self.address)),
        }
    }

    fn send(&mut self, to: SocketAddr, datagram: &[u8]) {
        _ = self.socket.send_to(datagram, to);
    }
}
