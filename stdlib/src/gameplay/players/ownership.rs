//! Which player owns an actor. The network sends some things to that player alone.

use bpvm::{Obj, Runtime};

use super::pawn::Pawn;
use super::seats::{PlayerController, PlayerState};
use crate::gameplay::actors::actor::Actor;
use crate::gameplay::objects::valid;

/// Owners may form a cycle, so a chain of them is followed only so far.
const LONGEST_CHAIN: usize = 64;

/// An actor, its `Owner`, and so on up.
pub fn chain_of_owners(runtime: &Runtime, actor: Obj<Actor>) -> impl Iterator<Item = Obj<Actor>> {
    std::iter::successors(Some(actor), |actor| valid(runtime, runtime.get(*actor).ok()?.owner))
        .take(LONGEST_CHAIN)
}

/// The index of the player who owns an actor: through its controller, or else its `Owner`, and so on up.
pub fn owning_player(runtime: &Runtime, actor: Obj<Actor>) -> Option<usize> {
    chain_of_owners(runtime, actor).find_map(|actor| {
        let controller = match runtime.try_cast::<Pawn>(actor) {
            Some(pawn) => Pawn::get_controller(runtime, pawn).ok()??.untyped(),
            None if runtime.try_cast::<PlayerState>(actor).is_some() => {
                runtime.get(actor).ok()?.ends_with?
            }
            None => actor.untyped(),
        };
        runtime.get(runtime.try_cast::<PlayerController>(controller)?).ok()?.player
    })
}
