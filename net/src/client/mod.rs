//! The client.
//!
//! As a frame begins, `inbox` sorts what has arrived into a list of steps, and `steps` does them: it creates `copies`, sets their
//! values, and runs their scripts. Then the copies `glide`. The only things that a client sends are its greeting, acknowledgements
//! and `@Server` events.

mod copies;
mod glide;
mod inbox;
mod steps;

use std::collections::VecDeque;
use std::sync::Arc;

use bpvm::replication::{Output, RemoteCall, Wire};
use bpvm::stable::{Error, ErrorKind, FunctionFlags, Obj, Result, Runtime};
use bpvm_stdlib::gameplay::bridge::{self, Driver, Side};
use bpvm_stdlib::gameplay::public::{Gameplay, LevelScript};
use copies::Copies;
use foldhash::HashMap;
use inbox::Inbox;
use steps::Step;

use crate::end::End;
use crate::protocol::{Call, FromClient, FromServer, Moment, manifest};
use crate::report::{ConnectionTraffic, NetworkEvent, NetworkStatistics, Notices};
use crate::transport::{Delivery, PACKET_BYTES, Peer, Transport, TransportEvent};

pub struct Client {
    pub notices: Notices,
    pub player: Option<usize>,
    name: String,
    transport: Box<dyn Transport>,
    server: Option<Peer>,
    /// Why the connection is over, once it is. What had arrived before is still played out.
    farewell: Option<String>,
    is_open: bool,
    wire: Arc<Wire>,
    manifest: String,
    /// Real seconds since it began to connect.
    now: f64,
    inbox: Inbox,
    steps: VecDeque<Step>,
    copies: Copies,
    /// The names of the classes that the server has spelled out.
    classes: Vec<String>,
    /// This end's scripts for the server's levels.
    levels: HashMap<u64, Obj<LevelScript>>,
    /// The latest that the server has told, with when that was.
    clock: (Moment, f64),
    pace: f64,
}

const DRIVER: Driver = Driver {
    receive,
    send,
    level_has_closed: |_| Ok(()),
    has_reloaded: |runtime| Client::with(runtime, |_, _| Ok(())),
    will_restore: |_| {
        Err(Error::new(ErrorKind::WrongOrder, "a client cannot be restored while it is connected"))
    },
};

impl End for Client {
    const ABSENT: &'static str = "this world is not a client";

    fn refresh(&mut self, runtime: &mut Runtime) -> Result<()> {
        if self.is_open && !self.wire.is_current(runtime) {
            self.wire = Wire::new(runtime).into();
            let old =
                std::mem::replace(&mut self.manifest, manifest::describe(runtime, &self.wire)?);
            self.copies.follow_reload(runtime, &self.wire);
            if let Some(difference) = manifest::first_difference(
                [&old, &self.manifest],
                ["the old program", "the new program"],
            ) {
                self.give_up(&format!("a reload has changed what replicates: {difference}"));
            }
        }
        Ok(())
    }
}

impl Client {
    pub fn start(runtime: &mut Runtime, transport: Box<dyn Transport>, name: &str) -> Result<()> {
        let wire = Arc::new(Wire::new(runtime));
        let client = Self {
            notices: Notices::default(),
            player: None,
            name: name.to_owned(),
            transport,
            server: None,
            farewell: None,
            is_open: true,
            manifest: manifest::describe(runtime, &wire)?,
            wire,
            now: 0.0,
            inbox: Inbox::default(),
            steps: VecDeque::new(),
            copies: Copies::default(),
            classes: Vec::new(),
            levels: HashMap::default(),
            clock: Default::default(),
            pace: 0.0,
        };
        let role = bridge::role(runtime)?;
        role.side = Side::Client;
        role.driver = Some(DRIVER);
        role.state = Some(Box::new(client));
        runtime.set_router(Some(route));
        // So that the host can feed input from the start.
        bridge::seat_local_player(runtime, None, 0)
    }

    pub fn stop(runtime: &mut Runtime) -> Result<()> {
        Self::with(runtime, |runtime, client| {
            client.give_up("the player has left");
            client.release_copies(runtime)
        })
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn statistics(&self) -> NetworkStatistics {
        let connection = self.server.zip(self.player).map(|(server, player)| {
            let traffic = self.transport.traffic(server);
            let copies = self.copies.all.len();
            ConnectionTraffic {
                player,
                name: self.name.clone(),
                bytes_sent: traffic.sent,
                bytes_received: traffic.received,
                copies,
                round_trip: None,
            }
        });
        NetworkStatistics { connections: connection.into_iter().collect(), classes: Vec::new() }
    }

    fn send(&mut self, delivery: Delivery, message: &[u8]) {
        if let Some(server) = self.server.filter(|_| self.farewell.is_none()) {
            self.transport.send(server, delivery, message);
        }
    }

    /// Ends the connection from this end, and takes nothing more from it.
    fn give_up(&mut self, reason: &str) {
        self.send(Delivery::Unreliable, &FromServer::goodbye(reason));
        self.hang_up(reason);
        self.inbox = Inbox::default();
        self.steps.clear();
    }

    fn hang_up(&mut self, reason: &str) {
        if self.farewell.is_none() {
            self.farewell = Some(reason.to_owned());
            self.transport.flush();
            self.transport.disconnect(self.server.unwrap_or(Peer(0)));
        }
    }

    fn read_transport(&mut self, seconds: f64) {
        self.now += seconds;
        let mut events = Vec::new();
        if self.farewell.is_none() {
            self.transport.receive(seconds, &mut events);
        }
        for event in events {
            match event {
                _ if self.farewell.is_some() => break,
                TransportEvent::Connected(server) => {
                    self.server = Some(server);
                    self.send(Delivery::Reliable, &FromClient::hello(&self.name, &self.manifest));
                }
                TransportEvent::Message(_, bytes) => match FromServer::read(&bytes) {
                    Ok(FromServer::Goodbye(reason)) => self.hang_up(&reason),
                    Ok(FromServer::Batch(update)) => self.inbox.add_batch(update),
                    Ok(FromServer::Packet { sequence, needs, update }) => {
                        self.inbox.add_packet(sequence, needs, update, self.now)
                    }
                    Err(error) => {
                        self.give_up(&format!("the server has sent a malformed message: {error}"))
                    }
                },
                TransportEvent::Disconnected(_, reason) => self.hang_up(&reason),
            }
        }
    }

    /// Makes the copies ordinary actors, which the level's end then destroys.
    fn release_copies(&mut self, runtime: &mut Runtime) -> Result<()> {
        let parts =
            self.copies.all.values().flat_map(|copy| copy.parts.values().map(|part| part.object));
        for object in parts.chain(self.levels.values().map(|script| script.untyped())) {
            runtime.set_protected(object, false);
        }
        self.copies = Copies::default();
        self.levels.clear();
        Ok(())
    }
}

fn receive(runtime: &mut Runtime, seconds: f64) -> Result<()> {
    Client::with(runtime, |_, client| {
        client.read_transport(seconds);
        Ok(())
    })?;
    if !runtime.has_quit()? {
        steps::run(runtime)?;
    }
    Client::with(runtime, |runtime, client| {
        client.copies.glide(runtime, seconds);
        client.estimate_server_time(runtime)
    })
}

fn send(runtime: &mut Runtime) -> Result<()> {
    Client::with(runtime, |runtime, client| {
        if runtime.has_quit()? {
            client.give_up("the player has quit");
            return client.close(runtime);
        }
        if let Some(acknowledgement) = client.inbox.take_acknowledgement() {
            client.send(Delivery::Unreliable, &acknowledgement.to_message());
        }
        if client.server.is_some_and(|server| {
            client.transport.traffic(server).backlog > crate::ServerOptions::default().max_backlog
        }) {
            client.give_up("the backlog of events for the server is too large");
        }
        client.transport.flush();
        Ok(())
    })
}

impl Client {
    fn estimate_server_time(&self, runtime: &mut Runtime) -> Result<()> {
        let (moment, told_at) = self.clock;
        let time = &mut bridge::role(runtime)?.server_time;
        *time = time.max(moment.milliseconds as f64 / 1000.0 + (self.now - told_at) * self.pace);
        Ok(())
    }

    /// The last thing that a connection does. The world stays a client's, so that no script takes it for the server.
    fn close(&mut self, runtime: &mut Runtime) -> Result<()> {
        self.is_open = false;
        self.notices
            .push(NetworkEvent::Disconnected { reason: self.farewell.clone().unwrap_or_default() });
        bridge::role(runtime)?.driver = None;
        Ok(())
    }
}

fn route(runtime: &mut Runtime, call: &RemoteCall<'_>) -> Result<bool> {
    let flags = call.function.definition.flags;
    if !flags.contains(FunctionFlags::SERVER) {
        return Ok(true);
    }
    Client::with(runtime, |runtime, client| {
        // The `EndPlay` of a copy may call one after the connection or the level has ended.
        if client.farewell.is_some() || bridge::is_level_closing(runtime)? {
            return Ok(false);
        }
        let find = || {
            let target = client.copies.id_of(call.object)?;
            let copy = client.copies.all.get(&target.actor).filter(|copy| copy.is_own)?;
            Some((
                target,
                copy.parts
                    .get(&target.part)?
                    .class
                    .events
                    .iter()
                    .position(|event| event.function == call.function.id)?,
            ))
        };
        let Some((target, event)) = find() else {
            let name = runtime.name_of(call.object)?;
            runtime.warn(&format!(
                "`{}` is dropped: {name} is no copy that this client's player owns",
                call.function.name
            ));
            return Ok(false);
        };
        let mut arguments = Output::default();
        client.wire.write_arguments(
            runtime,
            call,
            &|_, object| client.copies.id_of(object),
            &mut arguments,
        )?;
        let message = Call { target, event, arguments: arguments.0 }.to_message();
        let is_reliable =
            !flags.contains(FunctionFlags::UNRELIABLE) || message.len() > PACKET_BYTES;
        runtime.charge_steps(message.len())?;
        runtime.check_allocation(
            client.server.map_or(0, |server| client.transport.traffic(server).backlog),
        )?;
        client.send(if is_reliable { Delivery::Reliable } else { Delivery::Unreliable }, &message);
        Ok(false)
    })
}
