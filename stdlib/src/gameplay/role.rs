//! Which end of a network game this world is.
//!
//! The framework behaves a little differently on each end, and asks here. The work of replication is in `bpvm-net`, which plugs
//! a [`Driver`] in. None of this is in snapshots: a world with connections cannot be restored.

use std::any::Any;
use std::collections::BTreeSet;

use bpvm::{Class, Obj, Result, Runtime};
use foldhash::{HashMap, HashSet};

/// Which end a world is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Side {
    /// A server that does not listen.
    #[default]
    Alone,
    /// A server that clients can join.
    Server,
    /// A client, also once it has lost its server.
    Client,
}

/// What the frames call in a world that has a network. These run scripts, which may call the network in turn,
/// so they are plain functions and find their state themselves.
#[derive(Clone, Copy)]
pub struct Driver {
    /// Comes as a frame begins, with its real seconds.
    pub receive: fn(&mut Runtime, f64) -> Result<()>,
    /// Comes as a frame ends.
    pub send: fn(&mut Runtime) -> Result<()>,
    /// Comes between the end of one level and the start of the next.
    pub level_has_closed: fn(&mut Runtime) -> Result<()>,
    /// Comes after a reload.
    pub has_reloaded: fn(&mut Runtime) -> Result<()>,
    /// Comes before a restore, and may refuse it.
    pub will_restore: fn(&mut Runtime) -> Result<()>,
}

/// A world's part in a network game.
#[derive(Default)]
pub struct Role {
    /// Which end it is.
    pub side: Side,
    /// There is one for as long as there is a network.
    pub driver: Option<Driver>,
    /// The driver's own.
    pub state: Option<Box<dyn Any + Send>>,
    /// On a server, the actors that have been spawned, or have had a setting changed or a component added, until the driver takes them.
    pub candidates: Vec<Obj>,
    /// The same for those that have been teleported.
    pub teleported: Vec<Obj>,
    /// The same for those that have ended, each with the player who owned it then. A pawn loses its controller as it ends, so that cannot be found out later.
    pub last_owners: Vec<(Obj, Option<usize>)>,
    /// On a server, the players who are clients.
    pub remote_players: BTreeSet<usize>,
    /// On a client, the copies, each with whether the local player owns it.
    pub copies: HashMap<Obj, bool>,
    /// On a client, the classes of which there have been copies.
    pub copied_classes: HashSet<Class>,
    /// On a client, the copy of the game state.
    pub game_state: Option<Obj>,
    /// On a client, its estimate of the server's game time.
    pub server_time: f64,
}

impl Role {
    #[inline(always)]
    pub(super) fn is_client(&self) -> bool {
        self.side == Side::Client
    }

    pub(super) fn note_candidate(&mut self, actor: Obj) {
        if self.side == Side::Server && self.candidates.last() != Some(&actor) {
            self.candidates.push(actor);
        }
    }

    pub(super) fn is_copy<T>(&self, actor: Obj<T>) -> bool {
        self.copies.contains_key(&actor.untyped())
    }
}
