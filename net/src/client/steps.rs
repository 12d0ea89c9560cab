//! Plays out what the server has sent, one step at a time.
//!
//! Each step runs on steps of its own, so that a fault or a runaway script loses no other. Once a frame's budget is used up, the
//! rest waits for the next frame.

use std::collections::BTreeMap;

use bpvm::replication::{NetworkId, damaged, require};
use bpvm::stable::{Class, ErrorKind, FunctionFlags, Obj, Result, Runtime, Transform};
use bpvm_stdlib::gameplay::bridge::{self, Settings};
use bpvm_stdlib::gameplay::public::{
    Actor, ActorComponent, Controller, GameState, GameStateEvents, Gameplay, LevelScript,
    MatchState, PlayerController,
};

use super::Client;
use super::copies::{Copy, Setter, Tidings};
use super::glide::place;
use crate::end::{End, run_scripts, without_steps};
use crate::framework::has_own_members;
use crate::protocol::movement::Rounded;
use crate::protocol::{Call, ObjectName, Record};

pub enum Step {
    /// Runs `Construct`.
    Spawn {
        actor: u64,
        is_own: bool,
        class: String,
        names: Vec<ObjectName>,
    },
    AddPart {
        id: NetworkId,
        class: String,
        names: Vec<ObjectName>,
    },
    /// Sets them, and lists the steps that follow from that.
    SetValues(Arrivals),
    /// Runs `Notify`, and then `BeginPlay` for what is new.
    Announce {
        actor: u64,
        tidings: Tidings,
    },
    LoadLevel {
        script: u64,
        is_sublevel: bool,
        class: String,
    },
    UnloadLevel {
        script: u64,
    },
    Possess,
    AnnounceMatch(MatchState),
    Event(Call),
    RemovePart(NetworkId),
    End {
        actor: u64,
        is_destroyed: bool,
    },
    CloseLevel,
}

#[derive(Default)]
pub struct Arrivals {
    pub records: Vec<Record>,
    pub owners: Vec<(u64, bool)>,
    /// Each with its script's place in the server's spawn order, so that a level begins play between the same actors as there.
    pub levels: Vec<(u64, Step)>,
}

pub fn run(runtime: &mut Runtime) -> Result<()> {
    let budget = runtime.limits().steps;
    let mut used = 0;
    while used < budget
        && let Some(step) = Client::with(runtime, Client::next_step)?
    {
        used += run_scripts(runtime, budget, |runtime| match step.run(runtime) {
            Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Incompatible) => {
                Client::with(runtime, |_, client| {
                    client.give_up(&format!(
                        "the server has sent what this client cannot take: {error}"
                    ));
                    Ok(())
                })
            }
            outcome => outcome,
        })?;
    }
    Ok(())
}

impl Client {
    fn next_step(runtime: &mut Runtime, client: &mut Self) -> Result<Option<Step>> {
        if client.steps.is_empty() {
            if let Err(error) = client.plan_round() {
                client.give_up(&format!("the server has sent a malformed message: {error}"));
            }
            client.estimate_server_time(runtime)?;
        }
        if client.steps.is_empty() && client.farewell.is_some() && client.is_open {
            client.close(runtime)?;
            return Ok(client.player.map(|_| Step::CloseLevel));
        }
        Ok(client.steps.pop_front())
    }

    fn set_values(
        &mut self,
        runtime: &mut Runtime,
        Arrivals { records, owners, levels }: Arrivals,
    ) -> Result<()> {
        for (actor, is_own) in owners {
            if let Some(copy) = self.copies.all.get_mut(&actor) {
                copy.is_own = is_own;
                bridge::role(runtime)?.copies.insert(copy.actor.untyped(), is_own);
            }
        }
        let match_state = |runtime: &mut Runtime| {
            Ok(runtime
                .game_state()?
                .and_then(|state| runtime.get(state).ok())
                .map(|state| state.match_state))
        };
        let old_match_state: Result<_> = match_state(runtime);
        let old_pawn = self.copies.pawn;
        // The controller's pawn is written like any value, but has to change by `Possess`, with its events.
        let controller = own_controller(runtime, self.player)?;
        let possessed = controller
            .map(|controller| bridge::replace_pawn(runtime, controller, old_pawn))
            .transpose()?;
        let notifier = bridge::notifier(runtime)?;
        let mut setter = Setter { runtime, wire: &self.wire, notifier: &notifier };
        let unsettled = std::mem::take(&mut self.copies.unsettled);
        let outcome = self.copies.settle_references(&mut setter, unsettled);
        let outcome = outcome.and_then(|()| {
            records.into_iter().try_for_each(|record| self.copies.apply(&mut setter, record))
        });
        if let Some((controller, possessed)) = controller.zip(possessed) {
            self.copies.pawn = bridge::replace_pawn(runtime, controller, possessed)?;
        }
        outcome?;

        let tidings = std::mem::take(&mut self.copies.tidings).into_iter();
        let mut steps: Vec<_> = tidings
            .map(|(actor, tidings)| (actor, Step::Announce { actor, tidings }))
            .chain(levels)
            .collect();
        steps.sort_by_key(|(order, _)| *order);
        let possess = (self.copies.pawn != old_pawn).then_some(Step::Possess);
        let old_match_state = old_match_state?;
        let announce_match = match_state(runtime)?
            .filter(|state| Some(*state) != old_match_state)
            .map(Step::AnnounceMatch);
        for step in
            steps.into_iter().map(|(_, step)| step).chain(possess).chain(announce_match).rev()
        {
            self.steps.push_front(step);
        }
        Ok(())
    }

    /// Makes an object and its declared components parts of a copy, under the server's names.
    fn bind(
        &mut self,
        runtime: &mut Runtime,
        first: NetworkId,
        root: Obj,
        names: &[ObjectName],
    ) -> Result<()> {
        let components = bridge::declared_components(runtime, root)?;
        if names.len() != 1 + components.len() {
            let name = runtime.class_of(root)?.name().to_owned();
            return Err(bpvm::stable::Error::new(
                ErrorKind::Incompatible,
                format!("its `{name}` has other components"),
            ));
        }
        for (index, (object, name)) in [root]
            .into_iter()
            .chain(components.into_iter().map(Obj::untyped))
            .zip(names)
            .enumerate()
        {
            let class = runtime.class_of(object)?;
            runtime.rename(object, &name.spell(class.name()))?;
            runtime.set_protected(object, true);
            let part = first
                .part
                .checked_add(index as u32)
                .ok_or_else(|| damaged("a number is too large"))?;
            self.copies.add_part(
                NetworkId { part, ..first },
                object,
                self.wire.class(class.handle()).cloned().unwrap_or_default(),
            );
        }
        Ok(())
    }
}

fn own_controller(runtime: &mut Runtime, player: Option<usize>) -> Result<Option<Obj<Controller>>> {
    Ok(player
        .map(|player| runtime.player_controller(player))
        .transpose()?
        .flatten()
        .map(Obj::upcast))
}

fn class_named<T: bpvm::stable::NativeClass>(runtime: &Runtime, name: &str) -> Result<Class<T>> {
    let class = runtime.cast_class(name).ok().filter(|class| {
        runtime
            .class(*class)
            .is_ok_and(|it| !it.flags().contains(bpvm::stable::ClassFlags::ABSTRACT))
    });
    class.ok_or_else(|| {
        bpvm::stable::Error::new(
            ErrorKind::Incompatible,
            format!("there is no such class as its `{name}` here"),
        )
    })
}

impl Step {
    fn run(self, runtime: &mut Runtime) -> Result<()> {
        match self {
            Self::Spawn { actor, is_own, class, names } => {
                spawn(runtime, actor, is_own, &class, &names)
            }
            Self::AddPart { id, class, names } => add_part(runtime, id, &class, &names),
            Self::SetValues(arrivals) => without_steps(runtime, |runtime| {
                Client::with(runtime, |runtime, client| client.set_values(runtime, arrivals))
            }),
            Self::Announce { actor, tidings } => {
                at_target(runtime, actor, |runtime| announce(runtime, actor, &tidings))
            }
            Self::LoadLevel { script, is_sublevel, class } => {
                load_level(runtime, script, is_sublevel, &class)
            }
            Self::UnloadLevel { script } => {
                let script = Client::with(runtime, |_, client| Ok(client.levels.remove(&script)))?;
                script.map_or(Ok(()), |script| destroy(runtime, script.untyped()))
            }
            Self::Possess => {
                let (player, pawn) =
                    Client::with(runtime, |_, client| Ok((client.player, client.copies.pawn)))?;
                match (
                    own_controller(runtime, player)?,
                    pawn.filter(|pawn| runtime.is_valid(*pawn)),
                ) {
                    (Some(controller), Some(pawn)) => {
                        Controller::possess(runtime, controller, pawn)
                    }
                    (Some(controller), None) => Controller::un_possess(runtime, controller),
                    (None, _) => Ok(()),
                }
            }
            Self::AnnounceMatch(state) => runtime
                .game_state()?
                .map_or(Ok(()), |game| game.broadcast_on_match_state_changed(runtime, state)),
            Self::Event(call) => {
                at_target(runtime, call.target.actor, |runtime| run_event(runtime, &call))
            }
            Self::RemovePart(id) => {
                require(id.part != 0, "an actor is no component")?;
                let object = Client::with(runtime, |runtime, client| {
                    Ok(client.copies.remove_part(runtime, id, true))
                })?;
                object.map_or(Ok(()), |object| destroy(runtime, object))
            }
            Self::End { actor, is_destroyed } => end(runtime, actor, is_destroyed),
            Self::CloseLevel => {
                Client::with(runtime, |runtime, client| client.release_copies(runtime))?;
                let outcome = runtime.close_level();
                let role = bridge::role(runtime)?;
                role.copies.clear();
                role.game_state = None;
                outcome
            }
        }
    }
}

fn spawn(
    runtime: &mut Runtime,
    id: u64,
    is_own: bool,
    class: &str,
    names: &[ObjectName],
) -> Result<()> {
    let class = class_named::<Actor>(runtime, class)?;
    require(
        Client::of(runtime).is_some_and(|client| !client.copies.all.contains_key(&id)),
        "an actor is spawned twice",
    )?;
    let prepare = |runtime: &mut Runtime, object: Obj| {
        require(!bridge::is_never_replicated(runtime, object), "such an actor has no copies")?;
        Client::with(runtime, |runtime, client| {
            let actor = runtime.cast::<Actor>(object)?;
            let update_rate = Settings::of(runtime, actor)?.update_rate;
            let copy = Copy {
                actor,
                is_own,
                tick: 0,
                parts: BTreeMap::new(),
                target: Transform::default(),
                rounded: Rounded::default(),
                update_rate,
            };
            client.copies.all.insert(id, copy);
            client.bind(runtime, NetworkId { actor: id, part: 0 }, object, names)?;
            make_room_for_names(runtime, class)?;
            let has_game_state = runtime.game_state()?.is_some();
            let is_game_state = runtime.try_cast::<GameState>(object).is_some();
            let role = bridge::role(runtime)?;
            role.copies.insert(object, is_own);
            if is_game_state && !has_game_state {
                role.game_state = Some(object);
            }
            match (runtime.try_cast::<PlayerController>(object), client.player) {
                (Some(controller), Some(player))
                    if is_own && own_controller(runtime, client.player)?.is_none() =>
                {
                    client.copies.pawn = None;
                    bridge::seat_local_player(runtime, Some(controller), player)
                }
                _ => Ok(()),
            }
        })
    };
    runtime.begin_creating(class.untyped(), prepare).map(drop)
}

/// Where only some actors of a class replicate, this client's own could have the names of copies.
fn make_room_for_names(runtime: &mut Runtime, class: Class<Actor>) -> Result<()> {
    if bridge::role(runtime)?.copied_classes.insert(class.untyped()) {
        for actor in runtime.actors_of(class)? {
            if runtime.class_handle_of(actor)? == class.untyped()
                && Actor::has_authority(runtime, actor)?
            {
                bridge::give_local_name(runtime, actor)?;
            }
        }
    }
    Ok(())
}

/// Destroys what a new copy's `Construct` has added, and the server's actor no longer has.
fn remove_stale_components(runtime: &mut Runtime, actor: Obj<Actor>) -> Result<()> {
    for component in bridge::added_components(runtime, actor)? {
        let is_stale = Client::of(runtime).is_some_and(|client| {
            let class =
                runtime.class_handle_of(component).ok().and_then(|class| client.wire.class(class));
            client.copies.id_of(component.untyped()).is_none()
                && class.is_some_and(|class| has_own_members(&client.wire, class))
        });
        if is_stale {
            runtime.destroy(component)?;
        }
    }
    Ok(())
}

/// Destroys what only the server may.
fn destroy(runtime: &mut Runtime, object: Obj) -> Result<()> {
    runtime.set_protected(object, false);
    if runtime.is_valid(object) { runtime.destroy(object) } else { Ok(()) }
}

fn add_part(runtime: &mut Runtime, id: NetworkId, class: &str, names: &[ObjectName]) -> Result<()> {
    let class = class_named::<ActorComponent>(runtime, class)?;
    let Some(client) = Client::of(runtime) else { return Ok(()) };
    let Some(actor) = client
        .copies
        .all
        .get(&id.actor)
        .map(|copy| copy.actor)
        .filter(|actor| runtime.is_valid(*actor))
    else {
        return Ok(());
    };
    require(
        client.copies.find(id).is_none_or(|part| !runtime.is_valid(part)),
        "a component is added twice",
    )?;
    // The copy's `Construct` may have added the same one.
    let is_twin = |it: &Obj<ActorComponent>| {
        client.copies.id_of(it.untyped()).is_none()
            && runtime.class_handle_of(*it).is_ok_and(|it| it == class.untyped())
    };
    let twin = bridge::added_components(runtime, actor)?.into_iter().find(is_twin);
    let component = twin.map_or_else(|| bridge::construct_component(runtime, actor, class), Ok)?;
    Client::with(runtime, |runtime, client| client.bind(runtime, id, component.untyped(), names))
}

fn announce(runtime: &mut Runtime, id: u64, tidings: &Tidings) -> Result<()> {
    let mut new = Vec::new();
    let found = Client::with(runtime, |_, client| {
        let Some(copy) = client.copies.all.get_mut(&id) else { return Ok(None) };
        let mut changes = Vec::new();
        for (number, properties) in tidings {
            let Some(part) = copy.parts.get_mut(number) else { continue };
            new.extend(std::mem::take(&mut part.is_new).then_some(part.object));
            changes.push((part.object, properties));
        }
        Ok(Some((copy.actor, changes)))
    })?;
    let Some((actor, changes)) = found.filter(|(actor, _)| runtime.is_valid(*actor)) else {
        return Ok(());
    };
    let notifier = bridge::notifier(runtime)?;
    for (object, properties) in changes {
        if runtime.is_valid(object) {
            notifier.notify(runtime, object, |property| properties.contains(&property))?;
        }
    }
    if new.first() == Some(&actor.untyped()) {
        remove_stale_components(runtime, actor)?;
        return runtime.finish_creating(actor.untyped());
    }
    for component in new {
        if runtime.is_valid(component) {
            bridge::begin_component(runtime, actor, component)?;
        }
    }
    Ok(())
}

/// Runs a copy's scripts with it where the server has said that it is, since they are to see all that came with them.
fn at_target(
    runtime: &mut Runtime,
    id: u64,
    work: impl FnOnce(&mut Runtime) -> Result<()>,
) -> Result<()> {
    let gliding = Client::of(runtime).and_then(|client| {
        client.copies.all.get(&id).filter(|_| client.copies.glides.contains_key(&id))
    });
    if let Some((actor, target)) = gliding.map(|copy| (copy.actor, copy.target)) {
        // The glide puts it back before the frame goes on.
        place(runtime, actor, target);
    }
    work(runtime)
}

fn run_event(runtime: &mut Runtime, call: &Call) -> Result<()> {
    let found = Client::with(runtime, |_, client| {
        let part = client
            .copies
            .all
            .get(&call.target.actor)
            .and_then(|copy| copy.parts.get(&call.target.part));
        Ok(part.map(|part| (part.object, part.class.clone(), client.wire.clone())))
    })?;
    let Some((object, class, wire)) = found.filter(|(object, ..)| runtime.is_valid(*object)) else {
        return Ok(());
    };
    let event =
        class.events.get(call.event).filter(|event| !event.flags.contains(FunctionFlags::SERVER));
    let find = |runtime: &Runtime, id| Client::of(runtime)?.copies.find(id);
    let outcome = wire.run_event(
        runtime,
        object,
        event.ok_or_else(|| damaged("it is no event for clients"))?,
        &find,
        &call.arguments,
    )?;
    // The event's own fault says nothing about the server.
    runtime.report(outcome).map(drop)
}

fn end(runtime: &mut Runtime, id: u64, is_destroyed: bool) -> Result<()> {
    let Some(actor) = Client::of(runtime)
        .and_then(|client| client.copies.all.get(&id))
        .map(|copy| copy.actor.untyped())
    else {
        return Ok(());
    };
    Client::with(runtime, |runtime, client| {
        for part in client.copies.all.get(&id).into_iter().flat_map(|copy| copy.parts.values()) {
            runtime.set_protected(part.object, false);
        }
        Ok(())
    })?;
    let outcome = at_target(runtime, id, |runtime| destroy(runtime, actor));
    Client::with(runtime, |runtime, client| {
        client.copies.remove(runtime, id, is_destroyed);
        bridge::role(runtime)?.copies.remove(&actor);
        outcome
    })
}

fn load_level(runtime: &mut Runtime, id: u64, is_sublevel: bool, class: &str) -> Result<()> {
    let class = class_named::<LevelScript>(runtime, class)?;
    let script = match is_sublevel {
        true => Some(bridge::load_sublevel(runtime, class)?),
        false => bridge::open_level(runtime, class).and_then(|()| bridge::level(runtime))?,
    };
    if let Some(script) = script {
        runtime.set_protected(script.untyped(), true);
    }
    Client::with(runtime, |_, client| {
        client.levels.extend(script.map(|script| (id, script)));
        Ok(())
    })
}
