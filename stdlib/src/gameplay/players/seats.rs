//! Players: their seats, which outlast levels, and the actors that stand for them in each.
//!
//! A level's end destroys all its actors, so a player's name and input are kept in a seat, which is
//! no object.

use std::collections::BTreeMap;

use bpvm::{Error, ErrorKind, Name, Obj, Result, Runtime, Stored, UClass, ufunctions};

use super::game_mode::GameMode;
use super::input::{Input, InputEvent};
use super::input_listeners::InputListeners;
use super::pawn::{Controller, Pawn};
use crate::gameplay::actors::actor::Actor;
use crate::gameplay::objects::{out_of_range, refused, valid};
use crate::gameplay::world::World;

/// Their input is not in the script heap, and scripts can add them.
pub const MOST_PLAYERS: usize = 256;

#[derive(Stored)]
struct Seat {
    name: String,
    controller: Option<Obj<PlayerController>>,
    input: Input,
}

#[derive(Default, Stored)]
pub struct Players {
    seats: BTreeMap<usize, Seat>,
    /// The actors that have enabled a player's input, oldest first.
    pub listeners: InputListeners,
}

impl Players {
    pub fn indices(&self) -> Vec<usize> {
        self.seats.keys().copied().collect()
    }

    pub fn has(&self, player: usize) -> bool {
        self.seats.contains_key(&player)
    }

    pub fn retain(&mut self, stays: impl Fn(usize) -> bool) {
        self.seats.retain(|player, _| stays(*player));
    }

    fn seat(runtime: &mut Runtime, player: usize) -> Result<&mut Seat> {
        let seat = World::of(runtime)?.players.seats.get_mut(&player);
        seat.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no player {player}")))
    }

    pub fn input(runtime: &mut Runtime, player: usize) -> Result<&mut Input> {
        let player = Self::meant_by(runtime, player)?;
        Ok(&mut Self::seat(runtime, player)?.input)
    }

    pub fn controller(
        runtime: &mut Runtime,
        player: usize,
    ) -> Result<Option<Obj<PlayerController>>> {
        let controller =
            World::of(runtime)?.players.seats.get(&player).and_then(|seat| seat.controller);
        Ok(valid(runtime, controller))
    }

    pub fn take_seat(
        runtime: &mut Runtime,
        player: usize,
        controller: Obj<PlayerController>,
    ) -> Result<()> {
        Self::seat(runtime, player)?.controller = Some(controller);
        Ok(())
    }

    /// Gives the new player's index, the lowest that is free, unless the game mode refuses.
    pub fn add(runtime: &mut Runtime, name: &str) -> Result<Option<usize>> {
        let player = Self::reserve_seat(runtime, name)?;
        Ok(Self::join(runtime, player)?.then_some(player))
    }

    /// Gives a client's own controller the one seat that there is.
    pub fn seat_copy(
        runtime: &mut Runtime,
        player: usize,
        controller: Option<Obj<PlayerController>>,
    ) -> Result<()> {
        let seats = &mut World::of(runtime)?.players.seats;
        // What is held down stays so through a change of level.
        let input = seats.pop_first().map(|(_, seat)| seat.input).unwrap_or_default();
        seats.insert(player, Seat { name: String::new(), controller, input });
        Ok(())
    }

    /// The player whom input for an index is for. A client has one, who is meant by any index.
    pub fn meant_by(runtime: &Runtime, player: usize) -> Result<usize> {
        let World { players, role, .. } = World::seen_by(runtime)?;
        Ok(if role.is_client() {
            players.seats.keys().next().copied().unwrap_or(player)
        } else {
            player
        })
    }

    pub fn reserve_seat(runtime: &mut Runtime, name: &str) -> Result<usize> {
        super::input::check_name(name)?;
        let World { players: Self { seats, .. }, role, .. } = World::of(runtime)?;
        if role.is_client() {
            return Err(refused("only the server can add a player"));
        }
        if seats.len() >= MOST_PLAYERS {
            return Err(out_of_range(format!("there cannot be more than {MOST_PLAYERS} players")));
        }
        let player =
            (0..seats.len()).find(|index| !seats.contains_key(index)).unwrap_or(seats.len());
        seats.insert(
            player,
            Seat { name: name.to_owned(), controller: None, input: Input::default() },
        );
        role.remote_players.remove(&player);
        Ok(player)
    }

    /// Brings a seated player into the level. One who does not get in loses the seat.
    pub fn join(runtime: &mut Runtime, player: usize) -> Result<bool> {
        let name = Self::seat(runtime, player)?.name.clone();
        let outcome = runtime.as_one_call(|runtime| {
            runtime.charge_steps(player)?;
            GameMode::log_in(runtime, player, &name)
        });
        let has_joined = Self::controller(runtime, player)?.is_some();
        if !has_joined {
            World::of(runtime)?.players.seats.remove(&player);
        }
        outcome.map(|()| has_joined)
    }

    /// Brings the players of the last level into the new one.
    pub fn rejoin(runtime: &mut Runtime) -> Result<()> {
        for player in World::of(runtime)?.players.indices() {
            if Self::seat(runtime, player).is_ok() && Self::controller(runtime, player)?.is_none() {
                let outcome = Self::join(runtime, player);
                runtime.report(outcome)?;
            }
        }
        Ok(())
    }

    pub fn remove(runtime: &mut Runtime, player: usize) -> Result<()> {
        Self::seat(runtime, player)?;
        match Self::controller(runtime, player)? {
            Some(controller) => runtime.destroy(controller),
            None => {
                World::of(runtime)?.players.seats.remove(&player);
                Ok(())
            }
        }
    }
}

/// All players' controls as a frame begins, for a debugger to play that frame again.
#[derive(Default, PartialEq)]
pub struct RecordedInput(Vec<(usize, Input)>);

impl RecordedInput {
    /// As they are now. `None` in a world with a network, whose frames depend on more.
    pub fn of(runtime: &Runtime) -> Option<Self> {
        let Ok(World { players, role, .. }) = World::seen_by(runtime) else {
            return Some(Self::default());
        };
        role.driver.is_none().then(|| {
            Self(players.seats.iter().map(|(player, seat)| (*player, seat.input.clone())).collect())
        })
    }

    /// Puts them back.
    pub fn replay(&self, runtime: &mut Runtime) {
        for (player, input) in &self.0 {
            if let Ok(seat) = Players::seat(runtime, *player) {
                seat.input.clone_from(input);
            }
        }
    }

    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(_, input)| 2 * size_of::<Input>() + 64 * input.count()).sum()
    }
}

/// A player's will in one level. Destroying it takes the player out of the game.
#[derive(UClass, Default)]
#[uclass(replicates, only_relevant_to_owner)]
#[repr(C)]
#[ustate(stored)]
pub struct PlayerController {
    /// Its parent class.
    #[uparent]
    pub base: Controller,
    #[uproperty(hidden, replicated)]
    pub(crate) player_record: Option<Obj<PlayerState>>,
    pub(crate) player: Option<usize>,
}

#[ufunctions]
impl PlayerController {
    /// Has a player join, and gives the controller; `none` if the game mode refuses.
    #[ufunction]
    fn add_player(
        runtime: &mut Runtime,
        #[uparam(default = "")] name: &str,
    ) -> Result<Option<Obj<Self>>> {
        Players::add(runtime, name)?.map_or(Ok(None), |player| Players::controller(runtime, player))
    }

    /// A player's controller, or `none`.
    #[ufunction(pure)]
    fn get_player_controller(
        runtime: &mut Runtime,
        #[uparam(default = 0)] index: i64,
    ) -> Result<Option<Obj<Self>>> {
        usize::try_from(index).map_or(Ok(None), |player| Players::controller(runtime, player))
    }

    /// The pawn that a player possesses, or `none`.
    #[ufunction(pure)]
    fn get_player_pawn(
        runtime: &mut Runtime,
        #[uparam(default = 0)] index: i64,
    ) -> Result<Option<Obj<Pawn>>> {
        let controller = Self::get_player_controller(runtime, index)?;
        controller.map_or(Ok(None), |controller| Controller::get_pawn(runtime, controller.upcast()))
    }

    /// Its player's state; `none` if it was spawned without a player.
    #[ufunction(pure, meta(FirstRelease = "true"))]
    pub fn get_player_state(&self) -> Option<Obj<PlayerState>> {
        self.player_record
    }

    /// Whether an action has been pressed and not released, as of this frame's input.
    #[ufunction(pure)]
    fn is_action_held(runtime: &mut Runtime, this: Obj<Self>, action: Name) -> bool {
        Self::input(runtime, this).is_ok_and(|input| input.held.contains(&action))
    }

    /// The value that an axis was last given, or 0.
    #[ufunction(pure)]
    fn get_axis(runtime: &mut Runtime, this: Obj<Self>, axis: Name) -> f64 {
        Self::input(runtime, this)
            .ok()
            .and_then(|input| input.axes.get(&axis).copied())
            .unwrap_or(0.0)
    }

    /// Feeds its player a press as the host does, for bots and tests. It arrives in the next frame.
    #[ufunction]
    fn press_action(runtime: &mut Runtime, this: Obj<Self>, action: Name) -> Result<()> {
        Self::input(runtime, this)?.act(action, InputEvent::Pressed)
    }

    /// Feeds its player a release.
    #[ufunction]
    fn release_action(runtime: &mut Runtime, this: Obj<Self>, action: Name) -> Result<()> {
        Self::input(runtime, this)?.act(action, InputEvent::Released)
    }

    /// Feeds its player an axis's value, which stays until the next.
    #[ufunction]
    fn set_axis(runtime: &mut Runtime, this: Obj<Self>, axis: Name, value: f64) -> Result<()> {
        Self::input(runtime, this)?.set_axis(axis, value)
    }

    /// Logs its player out, unless the level is ending. A native child that overrides this must
    /// call it.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let World { levels, role, .. } = World::seen_by(runtime)?;
        let is_leaving = !levels.is_closing() && !role.is_client();
        let Some(player) = runtime.get(this)?.player.filter(|_| is_leaving) else {
            return Controller::before_destroy_implementation(runtime, this.upcast());
        };
        let outcome = GameMode::log_out(runtime, this);
        runtime.get_mut(this)?.player = None;
        World::of(runtime)?.players.seats.remove(&player);
        outcome
    }
}

impl PlayerController {
    fn input(runtime: &mut Runtime, this: Obj<Self>) -> Result<&mut Input> {
        match runtime.get(this)?.player {
            Some(player) => Players::input(runtime, player),
            None => Err(Error::new(
                ErrorKind::NotFound,
                format!("{} has no player", runtime.name_of(this)?),
            )),
        }
    }
}

/// What everyone may know of a player, for one level.
#[derive(UClass, Default)]
#[uclass(replicates)]
#[repr(C)]
#[non_exhaustive]
pub struct PlayerState {
    /// Its parent class.
    #[uparent]
    pub base: Actor,
    /// The name that the player joined under.
    #[uproperty(replicated)]
    pub player_name: String,
    /// The number by which input and `GetPlayerPawn` know the player.
    #[uproperty(read_only, replicated)]
    pub player_index: usize,
    /// For the game to count with.
    #[uproperty(replicated)]
    pub score: i64,
}

/// A place where players' pawns are spawned.
#[derive(UClass, Default)]
#[repr(C)]
#[non_exhaustive]
pub struct PlayerStart {
    /// Its parent class.
    #[uparent]
    pub base: Actor,
}
