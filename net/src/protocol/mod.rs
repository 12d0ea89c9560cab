//! What the two ends say to each other.
//!
//! A server's *pass* has a number, its *tick*. In one it sends each client at most one reliable *batch*, and some unreliable
//! *packets*. Both are lists of [`Item`]s. A packet may build on a batch, and then says how many it needs before it.
//!
//! An actor's [`Record`] has all that has changed since the last one that the client is known to have. So any one that arrives is
//! enough, one that is overtaken is ignored, and nothing is sent twice unless it is still the latest value.

pub mod delta;
pub mod manifest;
pub mod movement;
mod read;
mod write;

use bpvm::replication::{MOST_VALUE_BYTES, NetworkId};
use movement::Movement;
pub use write::{Items, write_slot};

/// Ends with different ones refuse each other. A greeting begins with it in every version.
pub const VERSION: u64 = 1;
/// The most bytes of one message.
pub const LONGEST_FROM_CLIENT: usize = 2 * MOST_VALUE_BYTES;
#[cfg(feature = "udp")]
pub const LONGEST_FROM_SERVER: usize = 256 << 20;

/// The first byte of a message.
mod message {
    pub const GOODBYE: usize = 0;
    pub const HELLO: usize = 1;
    pub const ACKNOWLEDGE: usize = 2;
    pub const CALL: usize = 3;
    pub const BATCH: usize = 4;
    pub const PACKET: usize = 5;
}

/// The first byte of an item. A record has a smaller one, with its [`movement::Parts`].
mod item {
    pub const HAS_SLOTS: u8 = 64;
    pub const EVENT: u8 = 128;
    pub const SPAWN: u8 = 129;
    pub const END: u8 = 130;
    pub const LEAVE: u8 = 131;
    pub const OWNERSHIP: u8 = 132;
    pub const ADD_PART: u8 = 133;
    pub const REMOVE_PART: u8 = 134;
    pub const WELCOME: u8 = 135;
    pub const PACE: u8 = 136;
    pub const CLOSE_LEVEL: u8 = 137;
    pub const LOAD_LEVEL: u8 = 138;
    pub const UNLOAD_LEVEL: u8 = 139;
}

pub enum FromClient<'a> {
    Hello { name: String, manifest: &'a str },
    OtherVersion,
    Acknowledge(Acknowledgement),
    Call(Call),
    Goodbye(String),
}

#[derive(Clone, Copy, Default)]
pub struct Acknowledgement {
    /// How many batches have been taken.
    pub batches: u64,
    /// The highest sequence of a packet that has been.
    pub latest: u64,
    /// The lowest bit stands for that packet, and the others for those before it.
    pub taken: u64,
}

impl Acknowledgement {
    pub fn add(&mut self, sequence: u64) {
        let shifted = |bits: u64, by: u64| if by < 64 { bits << by } else { 0 };
        self.taken = shifted(self.taken, sequence.saturating_sub(self.latest));
        self.latest = self.latest.max(sequence);
        self.taken |= shifted(1, self.latest - sequence);
    }

    pub fn has(&self, sequence: u64) -> bool {
        self.latest.checked_sub(sequence).is_some_and(|age| age < 64 && self.taken >> age & 1 == 1)
    }
}

/// A remote event, on its way in either direction.
pub struct Call {
    pub target: NetworkId,
    /// Its place among its class's events.
    pub event: usize,
    pub arguments: Vec<u8>,
}

pub enum FromServer {
    Batch(Update),
    Packet { sequence: u64, needs: u64, update: Update },
    Goodbye(String),
}

/// When a pass was.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub tick: u64,
    /// Of game time, rounded up.
    pub milliseconds: u64,
}

pub struct Update {
    pub moment: Moment,
    pub items: Vec<Item>,
}

/// Only the first two may be in a packet. An actor is named by its place in the server's spawn order.
pub enum Item {
    Record(Record),
    Event(Call),
    /// Its first record follows.
    Spawn {
        actor: u64,
        is_own: bool,
        newcomer: Newcomer,
    },
    /// The actor has been destroyed, or else is no longer relevant.
    End {
        actor: u64,
        is_destroyed: bool,
    },
    Ownership {
        actor: u64,
        is_own: bool,
    },
    AddPart {
        id: NetworkId,
        newcomer: Newcomer,
    },
    RemovePart(NetworkId),
    Welcome {
        player: usize,
    },
    /// How fast game time runs.
    Pace(f64),
    /// All copies end with it. It is the last item of its batch.
    CloseLevel,
    LoadLevel {
        script: u64,
        is_sublevel: bool,
        class: ClassName,
    },
    UnloadLevel {
        script: u64,
    },
}

/// An actor, or a component that has been added to one.
pub struct Newcomer {
    pub class: ClassName,
    /// Its own, and then those of its declared components, whose part numbers follow on its own.
    pub names: Vec<ObjectName>,
}

/// A class is spelled out once for each connection, and numbered from then on.
pub enum ClassName {
    New(String),
    Known(usize),
}

#[derive(Clone)]
pub enum ObjectName {
    /// Its class's name, an underscore and this number.
    Numbered(u64),
    Other(String),
}

impl ObjectName {
    pub fn new(name: String, class: &str) -> Self {
        let number = name.rsplit_once('_').and_then(|(_, number)| number.parse::<u32>().ok());
        number
            .map(|number| Self::Numbered(number.into()))
            .filter(|short| short.spell(class) == name)
            .unwrap_or(Self::Other(name))
    }

    pub fn spell(&self, class: &str) -> String {
        match self {
            Self::Numbered(number) => format!("{class}_{number}"),
            Self::Other(name) => name.clone(),
        }
    }
}

pub struct Record {
    pub actor: u64,
    pub tick: u64,
    pub movement: Movement,
    pub slots: Vec<SlotValue>,
}

/// A *slot* is one replicated property of an actor or of a component.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId {
    pub part: u32,
    pub property: usize,
}

pub struct SlotValue {
    pub slot: SlotId,
    /// How many ticks before the record it changed. A client that had it then keeps what it may have written since.
    pub age: u64,
    /// Whether the bytes are a [`delta`] from the slot's last one. Those are only in batches.
    pub is_delta: bool,
    pub bytes: Vec<u8>,
}
