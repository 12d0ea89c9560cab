//! `Multiplayer`, the host's side of a network game.
//!
//! It is a trait on `Runtime`, as `Gameplay` is. Nothing here waits: the traffic moves as each frame begins and ends.

use bpvm::stable::{Error, ErrorKind, Result, Runtime};
use bpvm_stdlib::gameplay::bridge::{self, Role, Side};
use bpvm_stdlib::gameplay::public::Gameplay;

use crate::client::Client;
use crate::end::End;
use crate::options::ServerOptions;
use crate::report::{NetworkEvent, NetworkStatistics};
use crate::server::Server;
use crate::transport::Transport;

mod sealed {
    pub trait Sealed {}
    impl Sealed for bpvm::stable::Runtime {}
}

/// Makes a [`Runtime`], and so a `Vm`, a server or a client.
pub trait Multiplayer: sealed::Sealed {
    /// Lets clients join through a transport, from the next frame on. The game may be running already.
    fn listen(&mut self, transport: impl Transport, options: ServerOptions) -> Result<()>;

    /// Begins to join the server at the other end of a transport, under a player's name. The world must have no players.
    fn connect(&mut self, transport: impl Transport, name: &str) -> Result<()>;

    /// Disconnects a client, who is told the reason. Its player is logged out as the next frame begins.
    fn kick(&mut self, player: usize, reason: &str) -> Result<()>;

    /// Ends all connections at once, between frames, and makes this a game with no network again. A server logs its clients'
    /// players out, and a client closes its level. What has not arrived yet is lost.
    fn disconnect(&mut self) -> Result<()>;

    /// What has happened since this was last asked, oldest first.
    fn take_network_events(&mut self) -> Vec<NetworkEvent>;

    /// How many connections are open, with those that are still joining or taking their leave.
    fn connection_count(&self) -> usize;

    /// Whether this end is a client: from `connect` until `disconnect`, even if the server is gone.
    fn is_client(&self) -> bool;

    /// On a client that has joined, its player's index.
    fn local_player(&self) -> Option<usize>;

    /// The bytes so far, for each client and each class.
    fn network_statistics(&self) -> NetworkStatistics;
}

fn wrong_order(message: &str) -> Error {
    Error::new(ErrorKind::WrongOrder, message)
}

fn require_between_frames(runtime: &Runtime) -> Result<()> {
    if bridge::is_in_frame(runtime)? {
        Err(wrong_order("a network can begin and end only between frames"))
    } else {
        Ok(())
    }
}

fn require_alone(runtime: &Runtime) -> Result<()> {
    require_between_frames(runtime)?;
    match bridge::role_seen_by(runtime)?.side {
        Side::Alone => Ok(()),
        _ => Err(wrong_order("this world has a network already: call `disconnect` first")),
    }
}

impl Multiplayer for Runtime {
    fn listen(&mut self, transport: impl Transport, options: ServerOptions) -> Result<()> {
        require_alone(self)?;
        Server::start(self, Box::new(transport), options)
    }

    fn connect(&mut self, transport: impl Transport, name: &str) -> Result<()> {
        require_alone(self)?;
        if (0..bridge::MOST_PLAYERS).any(|player| bridge::is_seated(self, player)) {
            return Err(wrong_order(
                "a world with players cannot become a client: remove them first",
            ));
        }
        Client::start(self, Box::new(transport), name)
    }

    fn kick(&mut self, player: usize, reason: &str) -> Result<()> {
        Server::with(self, |_, server| server.kick(player, reason))
    }

    fn disconnect(&mut self) -> Result<()> {
        require_between_frames(self)?;
        let outcome = match bridge::role_seen_by(self)?.side {
            Side::Alone => return Ok(()),
            Side::Server => self.as_one_call(Server::stop),
            Side::Client => Client::stop(self).and_then(|()| self.close_level()),
        };
        bridge::clear_remote_seats(self)?;
        *bridge::role(self)? = Role::default();
        self.set_router(None);
        self.close_journal();
        self.hold_destroyed(false);
        outcome
    }

    fn take_network_events(&mut self) -> Vec<NetworkEvent> {
        let Some(state) = bridge::role(self).ok().and_then(|role| role.state.as_mut()) else {
            return Vec::new();
        };
        match state.downcast_mut::<Server>() {
            Some(server) => server.notices.take(),
            None => state
                .downcast_mut::<Client>()
                .map(|client| client.notices.take())
                .unwrap_or_default(),
        }
    }

    fn connection_count(&self) -> usize {
        Server::of(self).map_or_else(
            || Client::of(self).is_some_and(Client::is_open).into(),
            Server::connection_count,
        )
    }

    fn is_client(&self) -> bool {
        bridge::role_seen_by(self).is_ok_and(|role| role.side == Side::Client)
    }

    fn local_player(&self) -> Option<usize> {
        Client::of(self).filter(|client| client.is_open())?.player
    }

    fn network_statistics(&self) -> NetworkStatistics {
        Server::of(self)
            .map(Server::statistics)
            .or_else(|| Client::of(self).map(Client::statistics))
            .unwrap_or_default()
    }
}
