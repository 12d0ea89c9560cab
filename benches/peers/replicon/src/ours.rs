//! bpvm's side. Its time is the server's whole frame, with the decisions on who sees what.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use bpvm::glam::DVec3;
use bpvm::net::{Delivery, Multiplayer, Peer, ServerOptions, Traffic, Transport, TransportEvent};
use bpvm::{Actor, Gameplay, Obj, Vm};
use bpvm_bench_common::Failure;

use crate::Game;
use crate::scene::{CLIENTS, FRAME_SECONDS, MOVERS, RANGE, Scene};

/// One end of a network that loses nothing and takes no time.
struct Pipes {
    own: Peer,
    inbox: Receiver<TransportEvent>,
    /// By the peers' numbers, each with the bytes that have been sent to it.
    outboxes: Vec<(Sender<TransportEvent>, u64)>,
}

impl Transport for Pipes {
    fn receive(&mut self, _: f64, events: &mut Vec<TransportEvent>) {
        events.extend(self.inbox.try_iter());
    }

    fn send(&mut self, peer: Peer, _: Delivery, message: &[u8]) {
        let (outbox, sent) = &mut self.outboxes[peer.0 as usize];
        *sent += message.len() as u64;
        _ = outbox.send(TransportEvent::Message(self.own, message.to_vec()));
    }

    fn flush(&mut self) {}

    fn disconnect(&mut self, _: Peer) {}

    fn traffic(&self, peer: Peer) -> Traffic {
        Traffic::new(self.outboxes[peer.0 as usize].1, 0, 0)
    }
}

pub struct Ours {
    server: Vm,
    clients: Vec<Vm>,
    movers: Vec<Obj<Actor>>,
    pawns: Vec<Obj<Actor>>,
}

fn vm() -> Result<Vm, Failure> {
    let script = format!(
        "blueprint Creature : Actor {{
            default Replicates = true;
            default ReplicatesMovement = true;
            default NetCullDistance = {RANGE:?};
            @Replicated var Health = 100;
        }}"
    );
    let mut vm = Vm::builder().with_stdlib().build()?;
    vm.load_source("scene.bp", &script)?;
    Ok(vm)
}

impl Ours {
    pub fn start(scene: &Scene) -> Result<Self, Failure> {
        let mut server = vm()?;
        let mut actors = Vec::new();
        for index in 0..scene.homes.len() {
            actors.push(server.spawn("Creature")?);
            server.get_mut(actors[index])?.location = scene.actor(index, 0);
        }
        let (to_server, inbox) = channel();
        let mut outboxes = Vec::new();
        let mut clients = Vec::new();
        for own in (0..CLIENTS as u64).map(Peer) {
            let (to_client, inbox) = channel();
            to_client.send(TransportEvent::Connected(Peer(0)))?;
            to_server.send(TransportEvent::Connected(own))?;
            outboxes.push((to_client, 0));
            let mut client = vm()?;
            client
                .connect(Pipes { own, inbox, outboxes: vec![(to_server.clone(), 0)] }, "Player")?;
            client.tick(FRAME_SECONDS)?;
            clients.push(client);
        }
        server.listen(Pipes { own: Peer(0), inbox, outboxes }, ServerOptions::default())?;
        server.tick(FRAME_SECONDS)?;
        let pawns = server.actors_of("Pawn")?;
        actors.truncate(MOVERS);
        Ok(Self { server, clients, movers: actors, pawns })
    }

    fn bytes_sent(&self) -> u64 {
        self.server
            .network_statistics()
            .connections
            .iter()
            .map(|connection| connection.bytes_sent)
            .sum()
    }
}

impl Game for Ours {
    fn play(&mut self, scene: &Scene, frame: usize) -> Result<(Duration, usize), Failure> {
        let movers = self
            .movers
            .iter()
            .enumerate()
            .map(|(index, actor)| (*actor, scene.actor(index, frame)));
        let pawns =
            self.pawns.iter().enumerate().map(|(index, pawn)| (*pawn, scene.player(index, frame)));
        let moves: Vec<_> = movers.chain(pawns).collect();
        let bytes = self.bytes_sent();
        let began = Instant::now();
        for (actor, location) in moves {
            self.server.get_mut(actor)?.location = location;
        }
        self.server.tick(FRAME_SECONDS)?;
        let time = began.elapsed();
        for client in &mut self.clients {
            client.tick(FRAME_SECONDS)?;
        }
        Ok((time, (self.bytes_sent() - bytes) as usize))
    }

    fn copies(&mut self, client: usize) -> Result<Vec<DVec3>, Failure> {
        let vm = &mut self.clients[client];
        vm.actors_of("Creature")?.into_iter().map(|copy| Ok(vm.get(copy)?.location)).collect()
    }
}
