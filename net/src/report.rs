//! What the host is told: who has come and gone, and where the bytes go.

use std::fmt;
use std::time::Duration;

/// Something that has happened to a connection. Names and reasons may be the other end's words.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are named after what they hold")]
pub enum NetworkEvent {
    /// On a server, a client has become a player. On a client, this end has.
    Joined { player: usize, name: String },
    /// On a server, a client who was a player is gone.
    Left { player: usize, name: String, reason: String },
    /// On a server, a connection has ended without becoming a player.
    Refused { reason: String },
    /// On a client, the server is gone, or could not be joined.
    Disconnected { reason: String },
}

impl fmt::Display for NetworkEvent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Joined { player, name } => {
                write!(formatter, "{name} has joined as player {player}")
            }
            Self::Left { name, reason, .. } => write!(formatter, "{name} has left: {reason}"),
            Self::Refused { reason } => write!(formatter, "a client was refused: {reason}"),
            Self::Disconnected { reason } => write!(formatter, "disconnected: {reason}"),
        }
    }
}

/// Totals since this end began to listen or to connect.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NetworkStatistics {
    /// On a server, the clients who are playing. On a client, its one connection.
    pub connections: Vec<ConnectionTraffic>,
    /// What a server has sent of each class, to all its clients, with the most bytes first.
    pub classes: Vec<ClassTraffic>,
}

/// One connection's totals.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ConnectionTraffic {
    /// The client's player.
    pub player: usize,
    /// That player's name.
    pub name: String,
    /// By this end, as the transport counts.
    pub bytes_sent: u64,
    /// By this end, as the transport counts.
    pub bytes_received: u64,
    /// How many copies the client has now.
    pub copies: usize,
    /// The time until a packet is acknowledged. Only a server knows it, and only once there has been one.
    pub round_trip: Option<Duration>,
}

/// One class's totals, with those of its actors' components.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassTraffic {
    /// The class's name.
    pub name: String,
    /// Of all the following, without the packets' headers.
    pub bytes: u64,
    /// Copies that have been created.
    pub copies: u64,
    /// Changes of one actor to one client.
    pub updates: u64,
    /// Events to one client.
    pub events: u64,
}

impl fmt::Display for NetworkStatistics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "network connections: {}", self.connections.len())?;
        for ConnectionTraffic { name, bytes_sent, bytes_received, copies, round_trip, .. } in
            &self.connections
        {
            write!(
                formatter,
                "\n  {name}: {bytes_sent} bytes sent, {bytes_received} bytes received, {copies} copies"
            )?;
            if let Some(time) = round_trip {
                write!(formatter, ", round trip {} ms", time.as_millis())?;
            }
        }
        for ClassTraffic { name, bytes, copies, updates, events } in &self.classes {
            write!(
                formatter,
                "\n  class {name}: {bytes} bytes in {copies} copies, {updates} updates and {events} events"
            )?;
        }
        Ok(())
    }
}

/// The events that the host has not taken yet.
#[derive(Default)]
pub(crate) struct Notices(std::collections::VecDeque<NetworkEvent>);

impl Notices {
    /// Strangers cause events, and a host need not take them.
    const MOST: usize = 4096;

    pub fn push(&mut self, event: NetworkEvent) {
        if self.0.len() == Self::MOST {
            self.0.pop_front();
        }
        self.0.push_back(event);
    }

    pub fn take(&mut self) -> Vec<NetworkEvent> {
        std::mem::take(&mut self.0).into()
    }
}
