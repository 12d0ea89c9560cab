//! Pawns, and the controllers that possess them, one to one.
//!
//! They share a file because each refers to the other, and the two references always change
//! together.

use bpvm::{Class, Obj, Result, Runtime, UClass, ufunctions};

use super::ai_controller::AIController;
use super::seats::{PlayerController, PlayerState};
use crate::gameplay::actors::actor::Actor;
use crate::gameplay::objects::{raise, require_valid, valid};
use crate::gameplay::world::World;

/// An actor that a controller can possess.
#[derive(UClass, Default)]
#[repr(C)]
#[ustate(stored)]
pub struct Pawn {
    /// Its parent class.
    #[uparent]
    pub base: Actor,
    /// If it is set, such a controller is spawned and possesses the pawn before the pawn begins
    /// play. It is destroyed with the pawn, unless it has taken another by then.
    #[uproperty(name = "AIControllerClass")]
    pub ai_controller_class: Option<Class<AIController>>,
    #[uproperty(hidden)]
    possessor: Option<Obj<Controller>>,
    /// For the clients, which have no copy of another player's controller.
    #[uproperty(hidden, replicated)]
    player_record: Option<Obj<PlayerState>>,
    own_controller: Option<Obj<Controller>>,
}

#[ufunctions]
impl Pawn {
    /// Runs when a controller has taken it.
    #[ufunction(implementable_event)]
    fn on_possessed(by: Obj<Controller>);

    /// Runs when a controller has let go of it.
    #[ufunction(implementable_event)]
    fn on_un_possessed(by: Obj<Controller>);

    /// What possesses it, or `none`.
    #[ufunction(pure)]
    pub fn get_controller(runtime: &Runtime, this: Obj<Self>) -> Result<Option<Obj<Controller>>> {
        Ok(valid(runtime, runtime.get(this)?.possessor))
    }

    /// The state of the player who possesses it, or `none`. Unlike the controller, it is there on every client.
    #[ufunction(pure)]
    pub fn get_player_state(
        runtime: &Runtime,
        this: Obj<Self>,
    ) -> Result<Option<Obj<PlayerState>>> {
        let of_controller = Self::get_controller(runtime, this)?
            .and_then(|it| Controller::player_state(runtime, it));
        Ok(valid(runtime, of_controller.or(runtime.get(this)?.player_record)))
    }

    /// Gets its AI controller, and begins play. A native child that overrides this must call it.
    #[ufunction(override)]
    pub fn after_construct_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        if let Some(class) = runtime.get(this)?.ai_controller_class
            && !World::seen_by(runtime)?.role.is_copy(this)
        {
            raise(runtime, this, |this, runtime| {
                let controller =
                    Actor::spawn(runtime, class, |runtime, controller: Obj<Controller>| {
                        runtime.get_mut(this)?.own_controller = Some(controller);
                        let actor = &mut runtime.get_mut(controller)?.base;
                        actor.owner = Some(this.upcast());
                        actor.ends_with = Some(this.untyped());
                        Ok(())
                    })?;
                Controller::possess(runtime, controller, this)
            })?;
        }
        Actor::after_construct_implementation(runtime, this.upcast())
    }

    /// Ends play, and then leaves its controller. A native child that overrides this must call it.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        Actor::before_destroy_implementation(runtime, this.upcast())?;
        Self::get_controller(runtime, this)?
            .map_or(Ok(()), |it| Controller::un_possess(runtime, it))?;
        match valid(runtime, runtime.get(this)?.own_controller) {
            Some(own) if Controller::get_pawn(runtime, own)?.is_none() => runtime.destroy(own),
            Some(own) => {
                runtime.get_mut(own)?.base.ends_with = None;
                Ok(())
            }
            None => Ok(()),
        }
    }
}

/// The will behind a pawn: a player's or an AI's.
#[derive(UClass, Default)]
#[repr(C)]
pub struct Controller {
    /// Its parent class.
    #[uparent]
    pub base: Actor,
    #[uproperty(hidden, replicated)]
    pub(crate) possessed_pawn: Option<Obj<Pawn>>,
}

#[ufunctions]
impl Controller {
    /// Runs when it has taken a pawn, after the pawn's `OnPossessed`.
    #[ufunction(implementable_event)]
    fn on_possess(pawn: Obj<Pawn>);

    /// Runs when it has let go of a pawn, after the pawn's `OnUnPossessed`.
    #[ufunction(implementable_event)]
    fn on_un_possess(pawn: Obj<Pawn>);

    /// What it possesses, or `none`.
    #[ufunction(pure)]
    pub fn get_pawn(runtime: &Runtime, this: Obj<Self>) -> Result<Option<Obj<Pawn>>> {
        Ok(valid(runtime, runtime.get(this)?.possessed_pawn))
    }

    /// Takes a pawn. First it lets go of its own, and the pawn's controller lets go of that.
    #[ufunction]
    pub fn possess(runtime: &mut Runtime, this: Obj<Self>, pawn: Obj<Pawn>) -> Result<()> {
        require_valid(runtime, pawn, "possess")?;
        require_valid(runtime, this, "possess a pawn with")?;
        runtime.as_one_call(|runtime| {
            // The events of letting go may possess again, or destroy either side.
            loop {
                runtime.charge_steps(1)?;
                if !runtime.is_valid(this) || !runtime.is_valid(pawn) {
                    return Ok(());
                }
                match (Self::get_pawn(runtime, this)?, Pawn::get_controller(runtime, pawn)?) {
                    (Some(held), _) if held == pawn => return Ok(()),
                    (Some(_), _) => Self::un_possess(runtime, this)?,
                    (None, Some(other)) if Self::get_pawn(runtime, other)? == Some(pawn) => {
                        Self::un_possess(runtime, other)?
                    }
                    (None, _) => break,
                }
            }
            runtime.get_mut(this)?.possessed_pawn = Some(pawn);
            Pawn::set_possessor(runtime, pawn, Some(this))?;
            raise(runtime, pawn, |pawn, runtime| pawn.on_possessed(runtime, this))?;
            if Self::get_pawn(runtime, this)? == Some(pawn) {
                raise(runtime, this, |this, runtime| this.on_possess(runtime, pawn))?;
            }
            Ok(())
        })
    }

    /// Lets go of its pawn, if it has one.
    #[ufunction]
    pub fn un_possess(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let Some(pawn) = Self::get_pawn(runtime, this)? else { return Ok(()) };
        runtime.get_mut(this)?.possessed_pawn = None;
        Pawn::set_possessor(runtime, pawn, None)?;
        runtime.as_one_call(|runtime| {
            raise(runtime, pawn, |pawn, runtime| pawn.on_un_possessed(runtime, this))?;
            raise(runtime, this, |this, runtime| this.on_un_possess(runtime, pawn)).map(drop)
        })
    }

    /// Ends play, and then leaves its pawn. A native child that overrides this must call it.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        Actor::before_destroy_implementation(runtime, this.upcast())?;
        Self::un_possess(runtime, this)
    }
}

impl Pawn {
    fn set_possessor(
        runtime: &mut Runtime,
        this: Obj<Self>,
        controller: Option<Obj<Controller>>,
    ) -> Result<()> {
        if !World::seen_by(runtime)?.role.is_copy(this) {
            runtime.get_mut(this)?.player_record =
                controller.and_then(|it| Controller::player_state(runtime, it));
        }
        runtime.get_mut(this)?.possessor = controller;
        Ok(())
    }
}

impl Controller {
    fn player_state(runtime: &Runtime, this: Obj<Self>) -> Option<Obj<PlayerState>> {
        runtime.get(runtime.try_cast::<PlayerController>(this)?).ok()?.player_record
    }
}
