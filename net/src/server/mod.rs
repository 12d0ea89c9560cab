//! The server.
//!
//! As a frame begins, `connections` reads what has arrived, and `requests` runs the scripts that it asks for. As it ends, `pass`
//! finds each change once (`replicas`), decides who has which copy (`relevance`), and writes to each client (`viewer`, `writer`).
//! All of that costs in proportion to what has changed: an actor that nothing touches is not looked at.

mod connections;
mod grid;
mod pass;
mod players;
mod relevance;
mod replica;
mod replicas;
mod requests;
mod routing;
mod viewer;
mod writer;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bpvm::replication::Wire;
use bpvm::stable::{Error, ErrorKind, Result, Runtime};
use bpvm_stdlib::gameplay::bridge::{self, Driver, Side};
use connections::Connection;
use relevance::Audience;
use replicas::Replicas;
use requests::Request;
use routing::QueuedCall;

use crate::end::End;
use crate::options::ServerOptions;
use crate::protocol::manifest;
use crate::report::{ConnectionTraffic, NetworkStatistics, Notices};
use crate::transport::{Peer, Transport};

pub struct Server {
    pub notices: Notices,
    transport: Box<dyn Transport>,
    options: ServerOptions,
    wire: Arc<Wire>,
    manifest: String,
    /// Real seconds since it began to listen.
    now: f64,
    tick: u64,
    has_sent: bool,
    /// Whether the world may have been restored since the replicas were made.
    is_outdated: bool,
    connections: BTreeMap<Peer, Connection>,
    requests: VecDeque<Request>,
    replicas: Replicas,
    audience: Audience,
    /// The events since the last pass, in the order of the calls.
    calls: Vec<QueuedCall>,
    queued_bytes: usize,
}

const DRIVER: Driver = Driver {
    receive: requests::receive,
    send: pass::end_frame,
    level_has_closed: pass::end_level,
    has_reloaded: |runtime| Server::with(runtime, |_, _| Ok(())),
    will_restore: |runtime| Server::with(runtime, |_, server| server.allow_restore()),
};

impl End for Server {
    const ABSENT: &'static str = "this world is not a server that listens";

    fn refresh(&mut self, runtime: &mut Runtime) -> Result<()> {
        if !self.wire.is_current(runtime) {
            self.wire = Wire::new(runtime).into();
            let old =
                std::mem::replace(&mut self.manifest, manifest::describe(runtime, &self.wire)?);
            match manifest::first_difference(
                [&old, &self.manifest],
                ["the old program", "the new program"],
            ) {
                Some(difference) => {
                    self.dismiss_all(&format!(
                        "a reload has changed what replicates: {difference}"
                    ));
                    self.is_outdated = true;
                }
                None if !self.is_outdated => self.replicas.follow_reload(runtime, &self.wire)?,
                None => {}
            }
        }
        if std::mem::take(&mut self.is_outdated) {
            self.calls.clear();
            self.audience = Audience::default();
            self.replicas.start_again(runtime)?;
        }
        Ok(())
    }
}

impl Server {
    pub fn start(
        runtime: &mut Runtime,
        transport: Box<dyn Transport>,
        options: ServerOptions,
    ) -> Result<()> {
        let wire = Arc::new(Wire::new(runtime));
        let server = Self {
            notices: Notices::default(),
            transport,
            options,
            manifest: manifest::describe(runtime, &wire)?,
            wire,
            now: 0.0,
            tick: 0,
            has_sent: true,
            is_outdated: true,
            connections: BTreeMap::new(),
            requests: VecDeque::new(),
            replicas: Replicas::default(),
            audience: Audience::default(),
            calls: Vec::new(),
            queued_bytes: 0,
        };
        let role = bridge::role(runtime)?;
        role.side = Side::Server;
        role.driver = Some(DRIVER);
        role.state = Some(Box::new(server));
        runtime.set_router(Some(routing::route));
        runtime.hold_destroyed(true);
        Ok(())
    }

    pub fn stop(runtime: &mut Runtime) -> Result<()> {
        pass::end_frame(runtime)?;
        Self::with(runtime, |_, server| {
            server.dismiss_all("the server has shut down");
            server.close_connections(|_| true);
            Ok(())
        })?;
        requests::serve(runtime)
    }

    fn allow_restore(&mut self) -> Result<()> {
        if !self.connections.is_empty() || !self.requests.is_empty() {
            return Err(Error::new(
                ErrorKind::WrongOrder,
                "a world cannot be restored while clients are connected to it",
            ));
        }
        self.is_outdated = true;
        Ok(())
    }

    pub fn kick(&mut self, player: usize, reason: &str) -> Result<()> {
        let viewer = self.audience.get(player).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("player {player} is no client"))
        })?;
        self.dismiss(viewer.peer, reason);
        Ok(())
    }

    pub fn connection_count(&self) -> usize {
        self.connections.len()
    }

    pub fn statistics(&self) -> NetworkStatistics {
        let connections = self.audience.iter().map(|viewer| {
            let traffic = self.transport.traffic(viewer.peer);
            ConnectionTraffic {
                player: viewer.player,
                name: viewer.name.clone(),
                bytes_sent: traffic.sent,
                bytes_received: traffic.received,
                copies: viewer.views.values().filter(|view| view.has_copy).count(),
                round_trip: viewer
                    .round_trip
                    .and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok()),
            }
        });
        let mut classes: Vec<_> =
            self.replicas.traffic.iter().filter(|class| class.bytes > 0).cloned().collect();
        classes.sort_by(|left, right| {
            right.bytes.cmp(&left.bytes).then_with(|| left.name.cmp(&right.name))
        });
        NetworkStatistics { connections: connections.collect(), classes }
    }
}
