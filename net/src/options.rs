//! What a host may choose for its server.

/// A server's limits. Those on what a client sends may be passed for a moment, by what two seconds allow.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ServerOptions {
    /// How many clients may play at once. It is 255 by default, and with the local players there cannot be more than 256.
    pub max_clients: usize,
    /// The bytes of copies and changes that each client is sent in a second. Events come on top. It is 1 MiB by default.
    pub sent_bytes_per_second: u64,
    /// The reliable bytes that a client may have left unacknowledged before it is disconnected. It is 4 MiB by default.
    pub max_backlog: usize,
    /// The bytes that a client may send in a second. It is 128 KiB by default.
    pub client_bytes_per_second: u64,
    /// The events that a client may send in a second. It is 1,000 by default.
    pub client_events_per_second: u64,
    /// The steps that a client's events may take in a second, up to their first waits. It is 5 million by default.
    pub client_steps_per_second: u64,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            max_clients: 255,
            sent_bytes_per_second: 1 << 20,
            max_backlog: 4 << 20,
            client_bytes_per_second: 128 << 10,
            client_events_per_second: 1000,
            client_steps_per_second: 5_000_000,
        }
    }
}
