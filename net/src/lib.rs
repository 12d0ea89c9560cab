//! Multiplayer: a server owns the world, and clients hold copies of the actors that matter to them.
//!
//! The layers, from the bottom: a `transport` moves messages, `protocol` says what is in them, `server` and `client` are the two
//! ends, and `host` is the API. Only the transports do any IO.
#![warn(missing_docs)]
#![forbid(unsafe_code)]

// Named as in the library, so that code can move between the two.
extern crate bpvm_vm as bpvm;

mod client;
mod end;
mod framework;
mod host;
mod options;
mod protocol;
mod report;
mod server;
mod transport;

pub use host::Multiplayer;
pub use options::ServerOptions;
pub use report::{ClassTraffic, ConnectionTraffic, NetworkEvent, NetworkStatistics};
#[cfg(feature = "udp")]
#[doc(hidden)]
pub use transport::link::Link;
pub use transport::{Delivery, Peer, Traffic, Transport, TransportEvent};
#[cfg(feature = "udp")]
pub use transport::{
    simulated::{Conditions, SimulatedNetwork},
    udp::{Key, Udp},
};
