//! The only scripts that a client can make the server run: joining, leaving, and `@Server` events on what it owns.
//!
//! Each runs on steps of its own, so none can end the frame for the others.

use bpvm::replication::{NetworkId, damaged};
use bpvm::stable::{FunctionFlags, Obj, Result, Runtime};
use bpvm_stdlib::gameplay::bridge;
use bpvm_stdlib::gameplay::public::Gameplay;

use super::connections::Stage;
use super::viewer::Viewer;
use super::{Server, pass};
use crate::end::{End, run_scripts};
use crate::protocol::Call;
use crate::report::NetworkEvent;
use crate::transport::Peer;

pub enum Request {
    Join {
        peer: Peer,
        name: String,
    },
    Call {
        peer: Peer,
        call: Call,
    },
    /// The client has gone. It waits in line so that what the client had sent before still counts.
    Hang {
        peer: Peer,
        reason: String,
    },
    LogOut {
        player: usize,
    },
}

pub fn receive(runtime: &mut Runtime, seconds: f64) -> Result<()> {
    // A limit fault has ended the last frame early.
    if !Server::with(runtime, |_, server| Ok(server.has_sent))? {
        pass::end_frame(runtime)?;
    }
    Server::with(runtime, |_, server| {
        server.has_sent = false;
        server.read_transport(seconds);
        Ok(())
    })?;
    serve(runtime)
}

pub fn serve(runtime: &mut Runtime) -> Result<()> {
    while let Some(request) = Server::with(runtime, |_, server| Ok(server.requests.pop_front()))? {
        let is_over = runtime.has_quit()?;
        match request {
            Request::Join { peer, .. } if is_over => dismiss(runtime, peer, "the game is over")?,
            Request::Join { peer, name } => join(runtime, peer, name)?,
            Request::Call { .. } | Request::LogOut { .. } if is_over => {}
            Request::Call { peer, call } => run_event(runtime, peer, &call)?,
            Request::Hang { peer, reason } => Server::with(runtime, |_, server| {
                server.dismiss(peer, &reason);
                server.connections.remove(&peer);
                server.transport.disconnect(peer);
                Ok(())
            })?,
            Request::LogOut { player } => log_out(runtime, player)?,
        }
    }
    Ok(())
}

fn dismiss(runtime: &mut Runtime, peer: Peer, reason: &str) -> Result<()> {
    Server::with(runtime, |_, server| {
        server.dismiss(peer, reason);
        Ok(())
    })
}

fn join(runtime: &mut Runtime, peer: Peer, name: String) -> Result<()> {
    let is_welcome = Server::with(runtime, |runtime, server| {
        server.dismiss_unseated(runtime);
        if server.audience.iter().count() >= server.options.max_clients {
            server.dismiss(peer, "the server is full");
        }
        Ok(server
            .connections
            .get(&peer)
            .is_some_and(|connection| connection.stage == Stage::Joining))
    })?;
    if !is_welcome {
        return Ok(());
    }
    let player = match bridge::reserve_remote_seat(runtime, &name) {
        Ok(player) => player,
        Err(error) => {
            return dismiss(
                runtime,
                peer,
                &error
                    .fault()
                    .map_or_else(|| error.to_string(), |fault| fault.message().to_owned()),
            );
        }
    };
    // Before any script, since `PostLogin` may call the client.
    Server::with(runtime, |_, server| {
        server.requests.retain(
            |request| !matches!(request, Request::LogOut { player: other } if *other == player),
        );
        server.audience.add(Viewer::new(peer, player, name.clone()));
        Ok(())
    })?;
    run_scripts(runtime, runtime.limits().steps, |runtime| bridge::log_in(runtime, player))?;
    Server::with(runtime, |runtime, server| {
        match server
            .connections
            .get_mut(&peer)
            .filter(|it| it.stage == Stage::Joining && bridge::is_seated(runtime, player))
        {
            Some(connection) => {
                connection.stage = Stage::Playing(player);
                server.notices.push(NetworkEvent::Joined { player, name });
            }
            None => {
                server.audience.remove(player, &mut server.replicas);
                server.dismiss(peer, "the game has refused the player");
                server.requests.push_front(Request::LogOut { player });
            }
        }
        Ok(())
    })
}

fn log_out(runtime: &mut Runtime, player: usize) -> Result<()> {
    if is_remote_and_seated(runtime, player) {
        run_scripts(runtime, runtime.limits().steps, |runtime| runtime.remove_player(player))?;
    }
    bridge::role(runtime)?.remote_players.remove(&player);
    Ok(())
}

fn is_remote_and_seated(runtime: &Runtime, player: usize) -> bool {
    bridge::is_seated(runtime, player)
        && bridge::role_seen_by(runtime).is_ok_and(|role| role.remote_players.contains(&player))
}

fn run_event(runtime: &mut Runtime, peer: Peer, call: &Call) -> Result<()> {
    let found = Server::with(runtime, |runtime, server| {
        let find = || {
            let connection = server.connections.get(&peer)?;
            let Stage::Playing(player) = connection.stage else { return None };
            let replica = server
                .replicas
                .get(call.target.actor)
                .filter(|replica| runtime.is_valid(replica.actor))?;
            let part =
                replica.part(call.target.part).filter(|part| runtime.is_valid(part.object))?;
            let is_owner = bridge::owning_player(runtime, replica.actor) == Some(player);
            is_owner.then(|| {
                (
                    player,
                    part.object,
                    part.class.clone(),
                    server.wire.clone(),
                    connection.steps.left as u64,
                )
            })
        };
        Ok(find())
    })?;
    // Its actor may have ended or changed its owner on the way, so this is no offence.
    let Some((player, object, class, wire, steps_left)) = found else { return Ok(()) };
    let find = |runtime: &Runtime, id| Server::of(runtime)?.find_for(player, id);
    let mut malformed = None;
    let steps = runtime.limits().steps.min(steps_left);
    let used = run_scripts(runtime, steps, |runtime| {
        let event = class
            .events
            .get(call.event)
            .filter(|event| event.flags.contains(FunctionFlags::SERVER));
        let outcome = event
            .ok_or_else(|| damaged("it is no `@Server` event"))
            .and_then(|event| wire.run_event(runtime, object, event, &find, &call.arguments));
        outcome.unwrap_or_else(|error| {
            malformed = Some(error);
            Ok(())
        })
    })?;
    Server::with(runtime, |_, server| {
        if let Some(error) = malformed {
            server.dismiss(peer, &format!("the client has sent a malformed event: {error}"));
        } else if server
            .connections
            .get_mut(&peer)
            .is_some_and(|connection| !connection.steps.spend(used + 1))
        {
            server.dismiss(peer, "the client's events have taken too many steps");
        }
        Ok(())
    })
}

impl Server {
    /// What a client means by an id, if it has a copy of that.
    fn find_for(&self, player: usize, id: NetworkId) -> Option<Obj> {
        self.audience.get(player)?.views.get(&id.actor).filter(|view| view.has_copy)?;
        Some(self.replicas.get(id.actor)?.part(id.part)?.object)
    }

    /// Sends away the clients whose players the game has removed.
    pub(super) fn dismiss_unseated(&mut self, runtime: &Runtime) {
        let unseated =
            self.audience.iter().filter(|viewer| !is_remote_and_seated(runtime, viewer.player));
        for peer in unseated.map(|viewer| viewer.peer).collect::<Vec<_>>() {
            self.dismiss(peer, "the game has removed the player");
        }
    }
}
