//! Input: what players have done, and its way down the stack of actors that may want it.
//!
//! The host may feed it at any time. It is kept until the frame's input phase, so that scripts
//! always hear of it at the same point.

use bpvm::__private::LentDelegate;
use bpvm::{Name, Obj, Result, Runtime, Stored, UClass, UEnum, ufunctions};
use indexmap::{IndexMap, IndexSet};

use super::pawn::Controller;
use super::seats::Players;
use crate::gameplay::actors::actor::Actor;
use crate::gameplay::objects::out_of_range;
use crate::gameplay::world::World;

/// The most actions that may wait for a frame, and the most axes and held actions, for one player.
/// These are not in the script heap, and scripts can feed them.
const MOST_INPUTS: usize = 4096;
const LONGEST_NAME_BYTES: usize = 128;

/// For the name of an input or of a player, which is kept outside the script heap too.
pub fn check_name(name: &str) -> Result<()> {
    if name.len() > LONGEST_NAME_BYTES {
        return Err(out_of_range(format!(
            "this name cannot be longer than {LONGEST_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}

/// What has happened to an action.
#[derive(UEnum, Clone, Copy, Debug, Default, PartialEq, Eq, Stored)]
#[non_exhaustive]
pub enum InputEvent {
    /// It has begun.
    #[default]
    Pressed,
    /// It has ended.
    Released,
}

/// One player's controls.
#[derive(Clone, Default, PartialEq, Stored)]
pub struct Input {
    waiting: Vec<(Name, InputEvent)>,
    pub held: IndexSet<Name>,
    pub axes: IndexMap<Name, f64>,
}

impl Input {
    pub fn count(&self) -> usize {
        self.waiting.len() + self.held.len() + self.axes.len()
    }

    fn check_room(count: usize) -> Result<()> {
        if count >= MOST_INPUTS {
            return Err(out_of_range(format!(
                "a player cannot have more than {MOST_INPUTS} inputs at once"
            )));
        }
        Ok(())
    }

    pub fn act(&mut self, action: Name, event: InputEvent) -> Result<()> {
        check_name(&action)?;
        Self::check_room(
            self.waiting.len() + if event == InputEvent::Pressed { self.held.len() } else { 0 },
        )?;
        self.waiting.push((action, event));
        Ok(())
    }

    pub fn set_axis(&mut self, axis: Name, value: f64) -> Result<()> {
        check_name(&axis)?;
        if !value.is_finite() {
            return Err(out_of_range(format!("the axis `{axis}` cannot be {value:?}")));
        }
        if !self.axes.contains_key(&axis) {
            Self::check_room(self.axes.len())?;
        }
        _ = self.axes.insert(axis, value);
        Ok(())
    }
}

/// What a binding listens for.
#[derive(Clone, Default, PartialEq, Stored)]
struct Trigger {
    input: Name,
    /// `None` for an axis.
    event: Option<InputEvent>,
    consumes: bool,
}

/// The functions that one actor has bound in one way. Unbinding destroys it.
#[derive(UClass, Default)]
#[uclass(hidden)]
#[ustate(stored)]
pub struct InputBinding {
    trigger: Trigger,
}

#[ufunctions]
impl InputBinding {
    /// An action's functions take no value, and so ignore it.
    #[ufunction(dispatcher, hidden)]
    fn on_input(value: f64);

    /// Binding the same twice binds once.
    pub fn add<A>(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        (input, event, consumes): (Name, Option<InputEvent>, bool),
        function: &LentDelegate<A>,
    ) -> Result<()> {
        check_name(&input)?;
        let trigger = Trigger { input, event, consumes };
        let mut kept = Self::of(runtime, actor, |_| true)?;
        let same =
            kept.iter().find(|other| runtime.get(**other).is_ok_and(|it| it.trigger == trigger));
        if let Some(binding) = same {
            return function.bind_to(runtime, *binding, "OnInput");
        }
        let binding = runtime.create_native::<Self>()?;
        runtime.get_mut(&binding)?.trigger = trigger;
        function.bind_to(runtime, &binding, "OnInput")?;
        kept.push(*binding);
        runtime.get_mut(actor)?.input_bindings = kept;
        Ok(())
    }

    pub fn remove(runtime: &mut Runtime, actor: Obj<Actor>, input: &Name) -> Result<()> {
        let bindings = Self::of(runtime, actor, |trigger| trigger.input == *input)?;
        for binding in bindings {
            runtime.destroy(binding)?;
        }
        Ok(())
    }

    /// What it listens for, unless it has been removed or its functions' objects destroyed.
    fn trigger(runtime: &Runtime, this: Obj<Self>) -> Option<&Trigger> {
        let is_live = runtime.is_valid(this) && runtime.is_bound(this, "OnInput").ok()?;
        Some(&runtime.get(this).ok()?.trigger).filter(|_| is_live)
    }

    fn of(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        is_wanted: impl Fn(&Trigger) -> bool,
    ) -> Result<Vec<Obj<Self>>> {
        runtime.charge_steps(runtime.get(actor)?.input_bindings.len())?;
        let all = runtime.get(actor)?.input_bindings.iter().copied();
        Ok(all.filter(|binding| Self::trigger(runtime, *binding).is_some_and(&is_wanted)).collect())
    }

    /// Calls the actor's bindings that are wanted, and still there at their turns. Gives the
    /// inputs that they have consumed.
    fn call(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        is_wanted: impl Fn(&Trigger) -> bool,
        value_of: impl Fn(&Name) -> f64,
    ) -> Result<Vec<Name>> {
        let mut consumed = Vec::new();
        for binding in Self::of(runtime, actor, is_wanted)? {
            let goes_on = runtime.is_valid(actor) && !World::is_over(runtime)?;
            if let Some(trigger) = Self::trigger(runtime, binding).filter(|_| goes_on).cloned() {
                binding.broadcast_on_input(runtime, value_of(&trigger.input))?;
                consumed.extend(trigger.consumes.then_some(trigger.input));
            }
        }
        Ok(consumed)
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
    let player = Players::meant_by(runtime, player)?;
    let mut listeners = std::mem::take(&mut World::of(runtime)?.players.listeners);
    let work = listeners.set(player, actor, listens, |actor| runtime.is_valid(actor));
    World::of(runtime)?.players.listeners = listeners;
    runtime.charge_steps(work)
}

/// Who gets a player's input, first to last.
fn stack_of(runtime: &mut Runtime, player: usize) -> Result<Vec<Obj<Actor>>> {
    let controller = Players::controller(runtime, player)?.map(Obj::upcast::<Controller>);
    let pawn =
        controller.map(|controller| Controller::get_pawn(runtime, controller)).transpose()?;
    let World { players, levels, .. } = World::of(runtime)?;
    let listeners = players.listeners.latest_first(player);
    let stack: IndexSet<Obj<Actor>> = listeners
        .chain(controller.map(Obj::upcast))
        .chain(levels.scripts().map(Obj::upcast))
        .chain(pawn.flatten().map(Obj::upcast))
        .collect();
    let listeners = players.listeners.count();
    runtime.charge_steps(listeners)?;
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
    let is_wanted = |it: &Trigger| it.event == Some(event) && it.input == action;
    for actor in stack_of(runtime, player)? {
        if !InputBinding::call(runtime, actor, is_wanted, |_| 0.0)?.is_empty() {
            break;
        }
    }
    Ok(())
}

fn deliver_axes(runtime: &mut Runtime, player: usize) -> Result<()> {
    let Ok(input) = Players::input(runtime, player) else { return Ok(()) };
    let mut axes = input.axes.clone();
    for actor in stack_of(runtime, player)? {
        let value_of = |axis: &Name| axes.get(axis).copied().unwrap_or(0.0);
        let consumed = InputBinding::call(runtime, actor, |it| it.event.is_none(), value_of)?;
        for axis in &consumed {
            _ = axes.swap_remove(axis);
        }
    }
    Ok(())
}

/// Player by player: the axes, so that an action finds them up to date, and then the actions.
pub fn deliver(runtime: &mut Runtime) -> Result<()> {
    for player in World::of(runtime)?.players.indices() {
        let Ok(input) = Players::input(runtime, player) else { continue };
        let actions = std::mem::take(&mut input.waiting).into_iter();
        deliver_axes(runtime, player)?;
        for (action, event) in actions {
            deliver_action(runtime, player, action, event)?;
        }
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
                .any(|it| InputBinding::trigger(runtime, *it).is_some_and(|it| it.event.is_none()))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
