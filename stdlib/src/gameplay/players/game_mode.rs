//! The rules of a level: who may join, what they get, and when the match starts and ends.
//!
//! Each decision is an event with a default, so a script overrides only those that it cares about.

use bpvm::{Class, Obj, Result, Runtime, UClass, UEnum, ufunctions};

use super::pawn::{Controller, Pawn};
use super::seats::{PlayerController, PlayerStart, PlayerState, Players};
use crate::gameplay::actors::actor::Actor;
use crate::gameplay::actors::roster::Roster;
use crate::gameplay::objects::{class_or_base, if_of_class, raise, valid};
use crate::gameplay::world::World;

/// How far a match is.
#[derive(UEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatchState {
    /// It has not begun.
    #[default]
    WaitingToStart,
    /// It is being played.
    InProgress,
    /// It is over.
    WaitingPostMatch,
}

/// What everyone may know of the match.
#[derive(UClass, Default)]
#[uclass(replicates)]
#[repr(C)]
#[non_exhaustive]
pub struct GameState {
    /// Its parent class.
    #[uparent]
    pub base: Actor,
    /// How far the match is.
    #[uproperty(read_only, replicated)]
    pub match_state: MatchState,
    /// The players' states, in the order of joining.
    #[uproperty(read_only, replicated)]
    pub players: Vec<Obj<PlayerState>>,
}

#[ufunctions]
impl GameState {
    /// Broadcast when the match starts, and when it ends.
    #[ufunction(dispatcher)]
    fn on_match_state_changed(state: MatchState);

    /// The game mode's state, or `none`. With a class, it is typed as that, or else `none`.
    #[ufunction(pure)]
    pub(crate) fn get_game_state(
        runtime: &mut Runtime,
        #[uparam(types_result, default = None)] class: Option<Class<Self>>,
    ) -> Result<Option<Obj<Self>>> {
        let mode = GameMode::get_game_mode(runtime, None)?;
        let copy = World::seen_by(runtime)?.role.game_state.and_then(|it| runtime.try_cast(it));
        if_of_class(runtime, mode.and_then(|mode| GameMode::state(runtime, mode)).or(copy), class)
    }
}

/// The rules of a level. The first that is spawned is the world's. A class that is `none` means
/// the framework's own.
#[derive(UClass, Default)]
#[repr(C)]
pub struct GameMode {
    /// Its parent class.
    #[uparent]
    pub base: Actor,
    /// What each player gets to possess.
    #[uproperty]
    pub pawn_class: Option<Class<Pawn>>,
    /// Each player's controller.
    #[uproperty]
    pub controller_class: Option<Class<PlayerController>>,
    /// Each player's state.
    #[uproperty]
    pub player_state_class: Option<Class<PlayerState>>,
    /// The match's state.
    #[uproperty]
    pub game_state_class: Option<Class<GameState>>,
    #[uproperty(hidden)]
    match_record: Option<Obj<GameState>>,
}

#[ufunctions]
impl GameMode {
    /// The world's game mode, or `none`. With a class, it is typed as that, or else `none`.
    #[ufunction(pure)]
    pub(crate) fn get_game_mode(
        runtime: &mut Runtime,
        #[uparam(types_result, default = None)] class: Option<Class<Self>>,
    ) -> Result<Option<Obj<Self>>> {
        let mode = World::of(runtime)?.mode;
        if_of_class(runtime, mode, class)
    }

    /// Whether a player may join. Everyone may, unless this is overridden.
    #[ufunction(native_event)]
    fn pre_login_implementation(&self, _name: &str) -> bool {
        true
    }

    /// Runs when a player has a controller and a state, and no pawn yet.
    #[ufunction(implementable_event)]
    fn post_login(player: Obj<PlayerController>);

    /// Runs when a player leaves, but not when the level changes.
    #[ufunction(implementable_event)]
    fn logout(player: Obj<PlayerController>);

    /// Where a player's pawn is spawned; `none` for the origin. The players take the starts in turn.
    #[ufunction(native_event)]
    fn choose_player_start_implementation(
        runtime: &mut Runtime,
        _this: Obj<Self>,
        player: Obj<PlayerController>,
    ) -> Result<Option<Obj<Actor>>> {
        let starts = Roster::actors_of(runtime, runtime.native_class::<PlayerStart>()?.handle())?;
        let turn = runtime.get(player)?.player.unwrap_or(0).checked_rem(starts.len());
        Ok(turn.map(|turn| starts[turn]))
    }

    /// Gives a player a new pawn, and destroys the old one.
    #[ufunction(native_event)]
    fn restart_player_implementation(
        runtime: &mut Runtime,
        this: Obj<Self>,
        player: Obj<PlayerController>,
    ) -> Result<()> {
        Controller::get_pawn(runtime, player.upcast())?
            .map_or(Ok(()), |old| runtime.destroy(old))?;
        let start = this.choose_player_start(runtime, player)?;
        let place = start
            .map(|start| runtime.get(start).map(|it| (it.location, it.rotation)))
            .transpose()?;
        let class = class_or_base(runtime, runtime.get(this)?.pawn_class)?;
        let pawn = Actor::spawn(runtime, class, |runtime, pawn: Obj<Pawn>| {
            let actor = &mut runtime.get_mut(pawn)?.base;
            (actor.location, actor.rotation) = place.unwrap_or_default();
            actor.owner = Some(player.upcast());
            Ok(())
        })?;
        if runtime.is_valid(pawn) && runtime.is_valid(player) {
            Controller::possess(runtime, player.upcast(), pawn)
        } else {
            runtime.destroy(pawn)
        }
    }

    /// Asked once a frame before the match. Unless this is overridden, one player is enough.
    #[ufunction(native_event)]
    fn ready_to_start_match_implementation(runtime: &mut Runtime, this: Obj<Self>) -> bool {
        Self::state(runtime, this)
            .and_then(|it| runtime.get(it).ok())
            .is_some_and(|it| !it.players.is_empty())
    }

    /// Asked once a frame during the match. Unless this is overridden, only `EndMatch` ends it.
    #[ufunction(native_event)]
    fn ready_to_end_match_implementation(&self) -> bool {
        false
    }

    /// Runs when the match has started.
    #[ufunction(implementable_event)]
    fn on_match_started();

    /// Runs when the match has ended.
    #[ufunction(implementable_event)]
    fn on_match_ended();

    /// Starts the match now, if it has not begun.
    #[ufunction]
    fn start_match(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let states = [MatchState::WaitingToStart, MatchState::InProgress];
        Self::change_match(runtime, this, states, GameModeEvents::on_match_started)
    }

    /// Ends the match now, if it is being played.
    #[ufunction]
    fn end_match(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let states = [MatchState::InProgress, MatchState::WaitingPostMatch];
        Self::change_match(runtime, this, states, GameModeEvents::on_match_ended)
    }

    /// Spawns the game state. A native child that overrides this must call it.
    #[ufunction(override)]
    pub fn before_construct_implementation(
        runtime: &mut Runtime,
        this: Obj<Self>,
        creator: Option<Obj>,
    ) -> Result<()> {
        Actor::before_construct_implementation(runtime, this.upcast(), creator)?;
        if Self::get_game_mode(runtime, None)?.is_none() {
            World::of(runtime)?.mode = Some(this);
        }
        let class = class_or_base(runtime, runtime.get(this)?.game_state_class)?;
        let prepare = |runtime: &mut Runtime, state: Obj<GameState>| {
            runtime.get_mut(state)?.base.ends_with = Some(this.untyped());
            runtime.get_mut(this)?.match_record = Some(state);
            Ok(())
        };
        Actor::spawn::<GameState>(runtime, class, prepare).map(drop)
    }

    /// Ends play, and destroys the game state. A native child that overrides this must call it.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        Actor::before_destroy_implementation(runtime, this.upcast())?;
        Self::state(runtime, this).map_or(Ok(()), |state| runtime.destroy(state))
    }
}

impl GameMode {
    fn state(runtime: &Runtime, this: Obj<Self>) -> Option<Obj<GameState>> {
        valid(runtime, runtime.get(this).ok()?.match_record)
    }

    /// The world's mode, and how far its match is.
    fn current_match(runtime: &mut Runtime) -> Result<Option<(Obj<Self>, MatchState)>> {
        let mode = Self::get_game_mode(runtime, None)?;
        Ok(mode.and_then(|mode| {
            Some((mode, runtime.get(Self::state(runtime, mode)?).ok()?.match_state))
        }))
    }

    fn change_match(
        runtime: &mut Runtime,
        this: Obj<Self>,
        [from, to]: [MatchState; 2],
        event: fn(Obj<Self>, &mut Runtime) -> Result<()>,
    ) -> Result<()> {
        let Some(state) = Self::state(runtime, this) else { return Ok(()) };
        if runtime.get(state)?.match_state == from {
            runtime.get_mut(state)?.match_state = to;
            // The listeners first, so that they hear in order if the event moves the match on.
            state.broadcast_on_match_state_changed(runtime, to)?;
            raise(runtime, this, event)?;
        }
        Ok(())
    }

    pub(crate) fn advance_match(runtime: &mut Runtime) -> Result<()> {
        match Self::current_match(runtime)? {
            _ if World::is_over(runtime)? => Ok(()),
            Some((mode, MatchState::WaitingToStart))
                if raise(runtime, mode, GameModeEvents::ready_to_start_match)? == Some(true) =>
            {
                Self::start_match(runtime, mode)
            }
            Some((mode, MatchState::InProgress))
                if raise(runtime, mode, GameModeEvents::ready_to_end_match)? == Some(true) =>
            {
                Self::end_match(runtime, mode)
            }
            _ => Ok(()),
        }
    }

    /// Whether the next frame will ask the game's own code about the match, or start it.
    pub(crate) fn has_work(runtime: &mut Runtime) -> Result<bool> {
        let (mode, question) = match Self::current_match(runtime)? {
            Some((mode, MatchState::WaitingToStart))
                if Self::ready_to_start_match_implementation(runtime, mode) =>
            {
                return Ok(true);
            }
            Some((mode, MatchState::WaitingToStart)) => (mode, "ReadyToStartMatch"),
            Some((mode, MatchState::InProgress)) => (mode, "ReadyToEndMatch"),
            _ => return Ok(false),
        };
        let question = runtime.native_class::<Self>()?.find_function(question)?;
        Ok(runtime.override_of(mode, &question)? != question)
    }

    /// Gives a seated player a controller, unless the mode refuses. Without a mode, it spawns one.
    pub(crate) fn log_in(runtime: &mut Runtime, player: usize, name: &str) -> Result<()> {
        let this = match Self::get_game_mode(runtime, None)? {
            Some(mode) => mode,
            None => Actor::spawn(runtime, &runtime.native_class::<Self>()?, |_, _| Ok(()))?,
        };
        if raise(runtime, this, |this, runtime| this.pre_login(runtime, name))? != Some(true) {
            return Ok(());
        }
        let Self { controller_class, player_state_class, .. } = *runtime.get(this)?;
        let state_class = class_or_base(runtime, player_state_class)?;
        let controller = Actor::spawn(
            runtime,
            class_or_base(runtime, controller_class)?,
            |runtime, controller| {
                // Before the controller's own events, so that they find it.
                let state =
                    Actor::spawn(runtime, state_class, |runtime, state: Obj<PlayerState>| {
                        let state = runtime.get_mut(state)?;
                        state.base.ends_with = Some(Obj::untyped(controller));
                        state.player_name = name.to_owned();
                        state.player_index = player;
                        Ok(())
                    })?;
                if let Some(game) = Self::state(runtime, this) {
                    runtime.get_mut(game)?.players.push(state);
                }
                let prepared: &mut PlayerController = runtime.get_mut(controller)?;
                prepared.player = Some(player);
                prepared.player_record = Some(state);
                Players::take_seat(runtime, player, controller)
            },
        )?;
        for event in [GameModeEvents::post_login, GameModeEvents::restart_player] {
            if runtime.is_valid(controller) {
                raise(runtime, this, |this, runtime| event(this, runtime, controller))?;
            }
        }
        Ok(())
    }

    /// Ends a controller whose player is leaving, with its pawn and its state.
    pub(crate) fn log_out(runtime: &mut Runtime, controller: Obj<PlayerController>) -> Result<()> {
        if let Some(this) = Self::get_game_mode(runtime, None)? {
            raise(runtime, this, |this, runtime| this.logout(runtime, controller))?;
        }
        Controller::get_pawn(runtime, controller.upcast())?
            .map_or(Ok(()), |pawn| runtime.destroy(pawn))?;
        Controller::before_destroy_implementation(runtime, controller.upcast())?;
        let Some(state) = runtime.get(controller)?.player_record else { return Ok(()) };
        if let Some(game) = GameState::get_game_state(runtime, None)? {
            runtime.get_mut(game)?.players.retain(|other| *other != state);
        }
        runtime.destroy(state)
    }
}
