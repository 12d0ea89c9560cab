//! Input: what players have done, and its way down the stack of actors that may want it.

use bpvm::{Delegate, Name, Obj, Result, Runtime, UClass, UEnum};
use indexmap::{IndexMap, IndexSet};

use super::actor::Actor;
use super::pawn::Controller;
use super::players::Players;
use super::world::{World, out_of_range, valid};

/// The most actions that may wait for a frame, and the most axes and held actions, for one player.
/// These are not in the script heap, and scripts can feed them.
const MOST_INPUTS: usize = 4096;

/// What has happened to an action.
#[derive(UEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputEvent {
    /// It has begun.
    #[default]
    Pressed,
    /// It has ended.
    Released,
}

/// One player's controls.
#[derive(Default)]
pub struct Input {
    waiting: Vec<(Name, InputEvent)>,
    pub held: IndexSet<Name>,
    pub axes: IndexMap<Name, f64>,
}

impl Input {
    fn check_room(count: usize) -> Result<()> {
        if count >= MOST_INPUTS {
            return Err(out_of_range(format!(
                "a player cannot have more than {MOST_INPUTS} inputs at once"
            )));
        }
        Ok(())
    }

    pub fn act(&mut self, action: Name, event: InputEvent) -> Result<()> {
        Self::check_room(
            self.waiting.len() + if event == InputEvent::Pressed { self.held.len() } else { 0 },
        )?;
        Ok(self.waiting.push((action, event)))
    }

    pub fn set_axis(&mut self, axis: Name, value: f64) -> Result<()> {
        if !value.is_finite() {
            return Err(out_of_range(format!("the axis `{axis}` cannot be {value:?}")));
        }
        if !self.axes.contains_key(&axis) {
            Self::check_room(self.axes.len())?;
        }
        Ok(_ = self.axes.insert(axis, value))
    }
}

pub enum Handler {
    Action(InputEvent, Delegate<()>),
    Axis(Delegate<(f64,)>),
}

/// It is an object so that its actor keeps its function's objects alive. Unbinding destroys it.
#[derive(UClass, Default, Clone, PartialEq)]
#[uclass(hidden)]
pub struct InputBinding {
    input: Name,
    event: InputEvent,
    consumes: bool,
    #[uproperty(hidden)]
    on_action: Option<Delegate<()>>,
    #[uproperty(hidden)]
    on_axis: Option<Delegate<(f64,)>>,
}

impl InputBinding {
    /// Binding the same twice binds once.
    pub fn add(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        input: Name,
        handler: Handler,
        consumes: bool,
    ) -> Result<()> {
        let bare = Self { input, consumes, ..Self::default() };
        let binding = match handler {
            Handler::Action(event, function) => Self { event, on_action: Some(function), ..bare },
            Handler::Axis(function) => Self { on_axis: Some(function), ..bare },
        };
        let mut kept = Self::of(runtime, actor, |_| true)?;
        let is_bound = kept.iter().any(|other| runtime.get(*other).is_ok_and(|it| *it == binding));
        if !is_bound {
            let object = runtime.create_native()?;
            *runtime.get_mut(&object)? = binding;
            kept.push(*object);
        }
        runtime.get_mut(actor).map(|actor| actor.input_bindings = kept)
    }

    pub fn remove(runtime: &mut Runtime, actor: Obj<Actor>, input: &Name) -> Result<()> {
        let bindings = Self::of(runtime, actor, |binding| binding.input == *input)?;
        bindings.into_iter().try_for_each(|binding| runtime.destroy(binding))
    }

    /// The binding, unless it has been removed or its function's object destroyed.
    fn live(runtime: &Runtime, this: Obj<Self>) -> Option<&Self> {
        let binding = runtime.get(valid(runtime, Some(this))?).ok()?;
        let of_action = binding.on_action.as_ref().and_then(|function| function.object(runtime));
        let object = of_action.or_else(|| binding.on_axis.as_ref()?.object(runtime));
        object.is_none_or(|object| runtime.is_valid(object)).then_some(binding)
    }

    fn of(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        is_wanted: impl Fn(&Self) -> bool,
    ) -> Result<Vec<Obj<Self>>> {
        runtime.charge_steps(runtime.get(actor)?.input_bindings.len())?;
        let all = runtime.get(actor)?.input_bindings.iter().copied();
        Ok(all.filter(|binding| Self::live(runtime, *binding).is_some_and(&is_wanted)).collect())
    }

    /// Gives `call` each of the actor's bindings that `is_wanted`, if it is still there at its turn.
    fn each(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        is_wanted: impl Fn(&Self) -> bool,
        mut call: impl FnMut(&mut Runtime, Self) -> Result<()>,
    ) -> Result<()> {
        for binding in Self::of(runtime, actor, is_wanted)? {
            let goes_on = runtime.is_valid(actor) && !World::is_over(runtime)?;
            if let Some(binding) = Self::live(runtime, binding).filter(|_| goes_on).cloned() {
                let outcome = call(runtime, binding);
                runtime.report(outcome)?;
            }
        }
        Ok(())
    }
}

/// Adds an actor to those that have enabled a player's input, or removes it. The player need not
/// have joined yet.
pub fn set_listening(
    runtime: &mut Runtime,
    actor: Obj<Actor>,
    player: usize,
    listens: bool,
) -> Result<()> {
    let mut listeners = std::mem::take(&mut World::of(runtime)?.players.listeners);
    listeners.retain(|entry| *entry != (player, actor) && runtime.is_valid(entry.1));
    listeners.extend(listens.then_some((player, actor)));
    let count = listeners.len();
    World::of(runtime)?.players.listeners = listeners;
    runtime.charge_steps(count)
}

/// Who gets a player's input, first to last.
fn stack_of(runtime: &mut Runtime, player: usize) -> Result<Vec<Obj<Actor>>> {
    let controller = Players::controller(runtime, player)?.map(Obj::upcast::<Controller>);
    let pawn =
        controller.map(|controller| Controller::get_pawn(runtime, controller)).transpose()?;
    let World { players, levels, .. } = World::of(runtime)?;
    let listeners = players.listeners.iter().rev().filter(|it| it.0 == player).map(|it| it.1);
    let stack: IndexSet<Obj<Actor>> = listeners
        .chain(controller.map(Obj::upcast))
        .chain(levels.scripts().map(Obj::upcast))
        .chain(pawn.flatten().map(Obj::upcast))
        .collect();
    Ok(stack.into_iter().filter(|actor| runtime.is_valid(*actor)).collect())
}

fn deliver_action(
    runtime: &mut Runtime,
    player: usize,
    action: Name,
    event: InputEvent,
) -> Result<()> {
    let Ok(input) = Players::input(runtime, player) else { return Ok(()) };
    match event {
        InputEvent::Pressed => input.held.insert(action.clone()),
        InputEvent::Released => input.held.swap_remove(&action),
    };
    let is_wanted =
        |it: &InputBinding| it.on_action.is_some() && it.event == event && it.input == action;
    let mut is_consumed = false;
    for actor in stack_of(runtime, player)? {
        InputBinding::each(runtime, actor, is_wanted, |runtime, binding| {
            is_consumed |= binding.consumes;
            binding.on_action.map_or(Ok(()), |function| function.call(runtime, ()))
        })?;
        if is_consumed {
            break;
        }
    }
    Ok(())
}

fn deliver_axes(runtime: &mut Runtime, player: usize) -> Result<()> {
    let Ok(input) = Players::input(runtime, player) else { return Ok(()) };
    let mut axes = input.axes.clone();
    for actor in stack_of(runtime, player)? {
        let mut consumed = Vec::new();
        InputBinding::each(
            runtime,
            actor,
            |it| it.on_axis.is_some(),
            |runtime, binding| {
                let value = axes.get(&binding.input).copied().unwrap_or(0.0);
                consumed.extend(binding.consumes.then_some(binding.input));
                binding.on_axis.map_or(Ok(()), |function| function.call(runtime, (value,)))
            },
        )?;
        consumed.iter().for_each(|axis| _ = axes.swap_remove(axis));
    }
    Ok(())
}

/// Player by player: the axes, so that an action finds them up to date, and then the actions.
pub fn deliver(runtime: &mut Runtime) -> Result<()> {
    for player in World::of(runtime)?.players.indices() {
        let Ok(input) = Players::input(runtime, player) else { continue };
        let mut actions = std::mem::take(&mut input.waiting).into_iter();
        deliver_axes(runtime, player)?;
        actions.try_for_each(|(action, event)| deliver_action(runtime, player, action, event))?;
    }
    Ok(())
}

/// Whether the next frame has any input to deliver.
pub fn has_work(runtime: &mut Runtime) -> Result<bool> {
    for player in World::of(runtime)?.players.indices() {
        let has_actions = !Players::input(runtime, player)?.waiting.is_empty();
        let stack = stack_of(runtime, player)?;
        let mut bindings =
            stack.iter().filter_map(|it| runtime.get(*it).ok()).flat_map(|it| &it.input_bindings);
        if has_actions
            || bindings
                .any(|it| InputBinding::live(runtime, *it).is_some_and(|it| it.on_axis.is_some()))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
