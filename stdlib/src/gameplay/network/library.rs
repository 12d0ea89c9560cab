//! What scripts can ask about the network, and who owns an actor.
//!
//! On a client the server's word on ownership counts, since a chain of owners may go through actors that have no copies.

use bpvm::glam::DVec3;
use bpvm::{Obj, Result, Runtime, ufunctions};

use crate::gameplay::actors::actor::Actor;
use crate::gameplay::actors::settings::Settings;
use crate::gameplay::players::ownership::{chain_of_owners, owning_player};
use crate::gameplay::players::pawn::Controller;
use crate::gameplay::players::seats::{PlayerController, Players};
use crate::gameplay::role::Side;
use crate::gameplay::world::World;

/// The global functions.
pub struct Network;

#[ufunctions(library)]
impl Network {
    /// Whether this is the server. A game with no network is one.
    #[ufunction(pure)]
    fn is_server(runtime: &Runtime) -> Result<bool> {
        Ok(!World::seen_by(runtime)?.role.is_client())
    }

    /// The controller of the first player at this machine, or `none`.
    #[ufunction(pure)]
    pub fn get_local_player(runtime: &mut Runtime) -> Result<Option<Obj<PlayerController>>> {
        let World { players, role, .. } = World::seen_by(runtime)?;
        let local =
            players.indices().into_iter().find(|player| !role.remote_players.contains(player));
        local.map_or(Ok(None), |player| Players::controller(runtime, player))
    }

    /// The server's `GameTime()`. On a client it is an estimate, which never goes back.
    #[ufunction(pure)]
    fn server_time(runtime: &Runtime) -> Result<f64> {
        let World { role, clock, .. } = World::seen_by(runtime)?;
        Ok(if role.is_client() { role.server_time } else { clock.game.now })
    }
}

#[ufunctions(events = ActorNetworkEvents)]
impl Actor {
    /// Whether this end decides about it: on the server always, and on a client unless it is a copy.
    #[ufunction(pure)]
    pub fn has_authority(runtime: &Runtime, this: Obj<Self>) -> Result<bool> {
        Ok(!World::seen_by(runtime)?.role.is_copy(this))
    }

    /// Whether the player who owns it is at this machine.
    #[ufunction(pure)]
    pub fn is_locally_controlled(runtime: &Runtime, this: Obj<Self>) -> Result<bool> {
        let role = &World::seen_by(runtime)?.role;
        if let Some(is_own) =
            chain_of_owners(runtime, this).find_map(|it| role.copies.get(&it.untyped()))
        {
            return Ok(*is_own);
        }
        Ok(owning_player(runtime, this)
            .is_some_and(|player| !role.remote_players.contains(&player)))
    }

    /// Puts it somewhere at once. Its copies jump there, and do not glide.
    #[ufunction]
    pub fn teleport(runtime: &mut Runtime, this: Obj<Self>, to: DVec3) -> Result<()> {
        runtime.get_mut(this)?.location = to;
        let role = &mut World::of(runtime)?.role;
        if role.side == Side::Server && role.teleported.last() != Some(&this.untyped()) {
            role.teleported.push(this.untyped());
        }
        Ok(())
    }

    /// Whether a player who does not own it has a copy. Unless this is overridden, `OnlyRelevantToOwner` and `NetCullDistance` decide.
    #[ufunction(native_event)]
    pub fn is_relevant_to_implementation(
        runtime: &Runtime,
        this: Obj<Self>,
        player: Obj<PlayerController>,
    ) -> Result<bool> {
        let Settings { only_relevant_to_owner, cull_distance, .. } = Settings::of(runtime, this)?;
        let location = runtime.get(this)?.location;
        let pawn =
            Controller::get_pawn(runtime, player.upcast())?.and_then(|pawn| runtime.get(pawn).ok());
        let is_near =
            pawn.is_some_and(|pawn| pawn.base.location.distance(location) <= cull_distance);
        Ok(!only_relevant_to_owner && (is_near || cull_distance == f64::INFINITY))
    }
}
