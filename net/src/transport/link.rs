//! One connection's reliable and unreliable messages, over `renet2`.
//!
//! `renet2` trusts the other end more than a server can, so each packet is looked at first:
//! - It reserves memory for all the slices that a packet announces, and panics at a slice past the last. So slices are refused, and
//!   long messages go as a stream of short ones.
//! - It keeps any number of empty messages that come early. So those that are too far ahead are dropped, and will be sent again.
//! - It ends a connection that has more than 63 ranges to acknowledge, which late packets can cause. So those are dropped near that.

use std::collections::VecDeque;
use std::time::Duration;

use octets::Octets;
use renet2::{ChannelConfig, ConnectionConfig, RenetClient, SendType};

use super::{Delivery, PACKET_BYTES, Traffic};

const RELIABLE: u8 = 0;
const UNRELIABLE: u8 = 1;
/// How many reliable pieces past a missing one are kept.
const WINDOW: u64 = 2048;
const CHANNEL_BYTES: usize = WINDOW as usize * 1300;
/// `renet2` goes through all that it holds at each flush, so the rest of a backlog waits here.
const MOST_BYTES_IN_FLIGHT: usize = 512 << 10;
const MOST_RANGES: u8 = 63;
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
const MALFORMED: &str = "a packet was malformed";

/// The first byte of a packet. The two that are missing are for slices.
mod kind {
    pub const RELIABLE: u8 = 0;
    pub const UNRELIABLE: u8 = 1;
    pub const ACKNOWLEDGEMENTS: u8 = 4;
    pub const SEQUENCE: u8 = 5;
}

/// One end of a connection.
#[doc(hidden)]
pub struct Link {
    connection: RenetClient,
    /// Reliable messages, each after four bytes with its length.
    outgoing: VecDeque<u8>,
    incoming: VecDeque<u8>,
    longest_message: usize,
    pieces_received: u64,
    highest_sequence: u64,
    /// No fewer than `renet2` has to acknowledge.
    ranges: u8,
    silence: Duration,
    failure: Option<&'static str>,
    traffic: Traffic,
}

/// What has to be known of a packet.
#[derive(Default)]
struct Outline {
    sequence: Option<u64>,
    last_piece: u64,
    ranges: Option<u8>,
    /// Where its acknowledgements begin, if they need none in turn.
    plain_acknowledgements: Option<usize>,
}

impl Outline {
    fn of(packet: &[u8]) -> Option<Self> {
        let mut bytes = Octets::with_slice(packet);
        let mut outline = Self::default();
        let (has_sequence, has_messages) = match bytes.get_u8().ok()? {
            kind::RELIABLE => (true, true),
            kind::UNRELIABLE => (false, true),
            kind::ACKNOWLEDGEMENTS => (false, false),
            kind::SEQUENCE => (true, false),
            _ => return None,
        };
        if has_sequence {
            outline.sequence = Some(bytes.get_varint().ok()?);
        }
        if has_messages {
            let _channel = bytes.get_u8().ok()?;
            for _ in 0..bytes.get_u16().ok()? {
                if has_sequence {
                    outline.last_piece = outline.last_piece.max(bytes.get_varint().ok()?);
                }
                let length = bytes.get_varint().ok()?;
                bytes.skip(length.try_into().ok()?).ok()?;
            }
        }
        if let Ok(acknowledgements) = bytes.get_u8() {
            const HAS_SEQUENCE: u8 = 1 << 6;
            outline.ranges = Some(acknowledgements & MOST_RANGES);
            if acknowledgements & HAS_SEQUENCE != 0 {
                outline.sequence = Some(bytes.get_varint().ok()?);
            } else {
                outline.plain_acknowledgements = Some(bytes.off() - 1);
            }
        }
        Some(outline)
    }
}

impl Link {
    /// One that fails at a message that is longer than so many bytes.
    pub fn new(longest_message: usize) -> Self {
        let channel = |channel_id, send_type| ChannelConfig {
            channel_id,
            max_memory_usage_bytes: CHANNEL_BYTES,
            send_type,
        };
        let channels = vec![
            channel(
                RELIABLE,
                SendType::ReliableOrdered { resend_time: Duration::from_millis(150) },
            ),
            channel(UNRELIABLE, SendType::Unreliable { ordered_reliable_substrate: false }),
        ];
        let mut connection =
            RenetClient::new(ConnectionConfig::from_shared_channels(channels), false);
        connection.set_connected();
        Self {
            connection,
            outgoing: VecDeque::new(),
            incoming: VecDeque::new(),
            longest_message,
            pieces_received: 0,
            highest_sequence: 0,
            ranges: 0,
            silence: Duration::ZERO,
            failure: None,
            traffic: Traffic::default(),
        }
    }

    /// Lets time pass.
    pub fn advance(&mut self, time: Duration) {
        // After a stall at this end, the other's packets may only be waiting to be read.
        self.silence += time.min(LONGEST_SILENCE / 2);
        self.connection.update(time);
    }

    /// Takes a packet that had so many bytes on the wire, and passes on the messages that it completes.
    pub fn receive(&mut self, packet: &[u8], wire_bytes: usize, mut deliver: impl FnMut(Vec<u8>)) {
        self.traffic.received += wire_bytes as u64;
        self.silence = Duration::ZERO;
        let Some(outline) = Outline::of(packet).filter(|_| self.failure.is_none()) else {
            self.failure.get_or_insert(MALFORMED);
            return;
        };
        let is_late = outline.sequence.is_some_and(|sequence| sequence < self.highest_sequence);
        if outline.last_piece >= self.pieces_received + WINDOW
            || is_late && self.ranges == MOST_RANGES
        {
            // These are what makes the ranges fewer.
            if let Some(start) = outline.plain_acknowledgements {
                self.connection
                    .process_packet(&[&[kind::ACKNOWLEDGEMENTS], &packet[start..]].concat());
            }
            return;
        }
        if let Some(sequence) = outline.sequence {
            self.highest_sequence = self.highest_sequence.max(sequence);
            self.ranges = MOST_RANGES.min(self.ranges + 1);
        }
        self.connection.process_packet(packet);
        while let Some(piece) = self.connection.receive_message(RELIABLE) {
            self.pieces_received += 1;
            self.incoming.extend(&piece[..]);
        }
        while let Some(message) = self.next_reliable() {
            deliver(message);
        }
        while let Some(message) = self.connection.receive_message(UNRELIABLE) {
            deliver(message.into());
        }
    }

    fn next_reliable(&mut self) -> Option<Vec<u8>> {
        let head = [0, 1, 2, 3].map(|index| self.incoming.get(index).copied());
        let length = u32::from_le_bytes([head[0]?, head[1]?, head[2]?, head[3]?]) as usize;
        if length > self.longest_message {
            self.failure = Some("a message was too long");
            return None;
        }
        (self.incoming.len() >= 4 + length)
            .then(|| self.incoming.drain(..4 + length).skip(4).collect())
    }

    /// Queues a message.
    pub fn send(&mut self, delivery: Delivery, message: &[u8]) {
        match delivery {
            Delivery::Reliable => {
                self.outgoing
                    .extend(u32::try_from(message.len()).unwrap_or(u32::MAX).to_le_bytes());
                self.outgoing.extend(message);
            }
            Delivery::Unreliable if message.len() <= PACKET_BYTES => {
                self.connection.send_message(UNRELIABLE, message.to_vec())
            }
            Delivery::Unreliable => {}
        }
    }

    /// Passes on the packets that are due. `transmit` says how many bytes each has taken on the wire.
    pub fn flush(&mut self, mut transmit: impl FnMut(&[u8]) -> usize) {
        while !self.outgoing.is_empty() && self.bytes_in_flight() < MOST_BYTES_IN_FLIGHT {
            let piece: Vec<_> =
                self.outgoing.drain(..self.outgoing.len().min(PACKET_BYTES)).collect();
            self.connection.send_message(RELIABLE, piece);
        }
        for packet in self.connection.get_packets_to_send() {
            self.ranges =
                Outline::of(packet).and_then(|outline| outline.ranges).unwrap_or(self.ranges);
            self.traffic.sent += transmit(packet) as u64;
        }
    }

    fn bytes_in_flight(&self) -> usize {
        CHANNEL_BYTES - self.connection.channel_available_memory(RELIABLE)
    }

    /// Why it cannot go on, if it cannot.
    pub fn failure(&self) -> Option<&'static str> {
        let silence = (self.silence > LONGEST_SILENCE).then_some("the connection has timed out");
        self.failure.or(self.connection.is_disconnected().then_some(MALFORMED)).or(silence)
    }

    /// Its bytes.
    pub fn traffic(&self) -> Traffic {
        Traffic { backlog: self.outgoing.len() + self.bytes_in_flight(), ..self.traffic }
    }
}
