//! What moves messages between the ends.
//!
//! Replication sees only the [`Transport`] trait. The two that come with it share all their code but the socket: `netcode` makes
//! connections and encrypts, and a `link` for each gives reliable and unreliable messages.

#[cfg(feature = "udp")]
pub mod link;
#[cfg(feature = "udp")]
mod netcode;
#[cfg(feature = "udp")]
pub mod simulated;
#[cfg(feature = "udp")]
pub mod udp;

/// The other end of one connection. A transport never uses a number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(pub u64);

/// What is promised of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It arrives once, and in order with the other reliable ones. It may have any length.
    Reliable,
    /// It may be lost or overtaken, but never arrives twice or in part. It has at most 1,100 bytes.
    Unreliable,
}

/// The most bytes of an unreliable message.
pub const PACKET_BYTES: usize = 1100;

/// Something that a transport has received.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransportEvent {
    /// A connection has been made. A client's transport makes one.
    Connected(Peer),
    /// A whole message.
    Message(Peer, Vec<u8>),
    /// A connection has been lost, or a client's could not be made, for this reason.
    Disconnected(Peer, String),
}

/// One connection's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// So far.
    pub sent: u64,
    /// So far. A server holds a client to its limit by this.
    pub received: u64,
    /// Of reliable messages that have not been acknowledged.
    pub backlog: usize,
}

impl Traffic {
    /// The arguments are its fields.
    pub fn new(sent: u64, received: u64, backlog: usize) -> Self {
        Self { sent, received, backlog }
    }
}

/// Moves messages between a server and its clients. No method may wait, and one that is given an unknown peer does nothing.
pub trait Transport: Send + 'static {
    /// Comes as a frame begins, with its seconds. Adds what has happened since the last to the list.
    fn receive(&mut self, seconds: f64, events: &mut Vec<TransportEvent>);

    /// Queues a message.
    fn send(&mut self, peer: Peer, delivery: Delivery, message: &[u8]);

    /// Comes as a frame ends. Sends what is queued.
    fn flush(&mut self);

    /// Ends a connection, with no event at this end.
    fn disconnect(&mut self, peer: Peer);

    /// A connection's bytes.
    fn traffic(&self, peer: Peer) -> Traffic;
}

impl Transport for Box<dyn Transport> {
    fn receive(&mut self, seconds: f64, events: &mut Vec<TransportEvent>) {
        (**self).receive(seconds, events);
    }

    fn send(&mut self, peer: Peer, delivery: Delivery, message: &[u8]) {
        (**self).send(peer, delivery, message);
    }

    fn flush(&mut self) {
        (**self).flush();
    }

    fn disconnect(&mut self, peer: Peer) {
        (**self).disconnect(peer);
    }

    fn traffic(&self, peer: Peer) -> Traffic {
        (**self).traffic(peer)
    }
}
