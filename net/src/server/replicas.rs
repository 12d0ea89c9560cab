//! All replicated actors, and how the server learns that one needs a look.
//!
//! The VM's write barrier lists the objects that have changed, and the framework lists those that have been spawned or set up anew.
//! Those become *active*, and a pass goes through the active ones alone.

use std::collections::{BTreeMap, BTreeSet};

use bpvm::replication::{NetworkId, Wire};
use bpvm::stable::{Class, Obj, Result, Runtime};
use bpvm_stdlib::gameplay::bridge::{self, Settings};
use bpvm_stdlib::gameplay::public::{Actor, Gameplay};
use foldhash::HashMap;

use super::grid::Grid;
use super::replica::Replica;
use crate::protocol::movement::Parts;
use crate::report::ClassTraffic;

/// The ids of actors and components. One lasts until its object is freed, so that destroying an actor changes no reference to it.
#[derive(Default)]
pub struct Ids {
    by_object: HashMap<Obj, NetworkId>,
    count_when_pruned: usize,
}

impl Ids {
    pub fn get(&self, object: Obj) -> Option<NetworkId> {
        self.by_object.get(&object).copied()
    }

    pub fn insert(&mut self, runtime: &Runtime, object: Obj, id: NetworkId) {
        if self.by_object.len() > 2 * self.count_when_pruned + 256 {
            self.by_object.retain(|object, _| runtime.class_handle_of(*object).is_ok());
            self.count_when_pruned = self.by_object.len();
        }
        self.by_object.insert(object, id);
    }
}

/// An actor that is the `Owner` of replicas. Whose it is may change with no change to them.
#[derive(Default)]
struct Owner {
    player: Option<usize>,
    owned: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Replicas {
    pub all: HashMap<u64, Box<Replica>>,
    pub ids: Ids,
    pub active: Vec<u64>,
    pub grid: Grid,
    /// Those that override `IsRelevantTo`.
    pub polled: BTreeSet<u64>,
    /// Those that refer to something with no id.
    pub with_strangers: BTreeSet<u64>,
    /// The highest place in the spawn order that there was at the last pass.
    pub last_order: u64,
    owners: BTreeMap<Obj<Actor>, Owner>,
    pub traffic: Vec<ClassTraffic>,
    traffic_of: HashMap<Class, usize>,
}

impl Replicas {
    pub fn get(&self, id: u64) -> Option<&Replica> {
        self.all.get(&id).map(|replica| &**replica)
    }

    pub fn activate(&mut self, id: u64) -> Option<&mut Replica> {
        let replica = self.all.get_mut(&id)?;
        if !std::mem::replace(&mut replica.state.is_active, true) {
            self.active.push(id);
        }
        Some(replica)
    }

    /// Has the next pass look at one, and perhaps capture it before its turn.
    pub fn hurry(&mut self, id: u64, is_urgent: bool) {
        if let Some(replica) = self.activate(id) {
            replica.state.is_urgent |= is_urgent;
        }
    }

    fn soil(&mut self, id: u64) -> Option<&mut Replica> {
        let replica = self.activate(id)?;
        replica.state.is_dirty = true;
        Some(replica)
    }

    /// Forgets all, and takes the world's actors as new. No client may have a copy.
    pub fn start_again(&mut self, runtime: &mut Runtime) -> Result<()> {
        *self = Self {
            traffic: std::mem::take(&mut self.traffic),
            traffic_of: std::mem::take(&mut self.traffic_of),
            ..Self::default()
        };
        runtime.close_journal();
        let actors = runtime.actors_of(&runtime.native_class::<Actor>()?)?;
        bridge::role(runtime)?.candidates = actors.into_iter().map(Obj::untyped).collect();
        Ok(())
    }

    /// Follows a reload that has left what replicates as it was.
    pub fn follow_reload(&mut self, runtime: &mut Runtime, wire: &Wire) -> Result<()> {
        for id in Vec::from_iter(self.all.keys().copied()) {
            let Some(replica) = self.soil(id) else { continue };
            for part in &mut replica.parts {
                // A reload destroys the objects of a class that it removes.
                let class =
                    runtime.class_handle_of(part.object).ok().and_then(|class| wire.class(class));
                part.class = class
                    .filter(|class| class.properties.len() == part.slots.len())
                    .cloned()
                    .unwrap_or_default();
            }
        }
        let actors = runtime.actors_of(&runtime.native_class::<Actor>()?)?;
        bridge::role(runtime)?.candidates.extend(actors.into_iter().map(Obj::untyped));
        Ok(())
    }

    /// Gives ids to the actors that have begun to replicate, and to their components, and reads changed settings.
    pub fn admit(&mut self, runtime: &mut Runtime, wire: &Wire) -> Result<()> {
        let mut candidates = std::mem::take(&mut bridge::role(runtime)?.candidates);
        candidates.dedup();
        for candidate in candidates {
            let Some(actor) = runtime.try_cast::<Actor>(candidate) else { continue };
            // A class's default object has none.
            let Ok(id @ 1..) = runtime.get(actor).map(bridge::order) else { continue };
            if !self.all.contains_key(&id) {
                if !Settings::replicates(runtime, actor)?
                    || bridge::is_never_replicated(runtime, candidate)
                {
                    continue;
                }
                let traffic = self.traffic_index(runtime, actor)?;
                self.all.insert(id, Box::new(Replica::new(runtime, id, actor, traffic)?));
            }
            self.set_up(runtime, wire, id)?;
        }
        Ok(())
    }

    fn set_up(&mut self, runtime: &mut Runtime, wire: &Wire, id: u64) -> Result<()> {
        self.soil(id);
        let Some(replica) = self.all.get_mut(&id) else { return Ok(()) };
        let old = std::mem::replace(&mut replica.settings, Settings::of(runtime, replica.actor)?);
        if replica.settings.replicates_movement && !old.replicates_movement {
            replica.state.is_teleported = true;
            replica.motion.transform.scale = bpvm::stable::glam::DVec3::NAN;
        } else if !replica.settings.replicates_movement {
            replica.motion.changed = [0; Parts::COUNT];
        }
        replica.state.is_urgent = true;
        replica.state.needs_relevance = true;
        if bridge::overrides_relevance(runtime, replica.actor)? {
            replica.poll.get_or_insert_default().next_at = 0.0;
            self.polled.insert(id);
        } else if replica.poll.take().is_some() {
            self.polled.remove(&id);
        }
        let mut has_new_ids = replica.groups.is_empty()
            && replica.add_group(runtime, wire, &mut self.ids, replica.actor.untyped())?;
        for component in bridge::added_components(runtime, replica.actor)? {
            has_new_ids |= replica.add_group(runtime, wire, &mut self.ids, component.untyped())?;
        }
        if has_new_ids && id <= self.last_order {
            for holder in std::mem::take(&mut self.with_strangers) {
                self.soil(holder);
            }
        }
        Ok(())
    }

    fn traffic_index(&mut self, runtime: &Runtime, actor: Obj<Actor>) -> Result<usize> {
        let class = runtime.class_of(actor)?;
        Ok(*self.traffic_of.entry(class.handle()).or_insert_with(|| {
            self.traffic
                .push(ClassTraffic { name: class.name().to_owned(), ..ClassTraffic::default() });
            self.traffic.len() - 1
        }))
    }

    /// Activates those that may have changed.
    pub fn take_changes(&mut self, runtime: &mut Runtime) -> Result<()> {
        for object in runtime.take_journal() {
            self.ids.get(object).and_then(|id| self.soil(id.actor));
        }
        for actor in std::mem::take(&mut bridge::role(runtime)?.teleported) {
            if let Some(replica) = self.ids.get(actor).and_then(|id| self.soil(id.actor)) {
                replica.state.is_teleported = true;
            }
        }
        for (actor, owner) in std::mem::take(&mut bridge::role(runtime)?.last_owners) {
            if let Some(replica) = self.ids.get(actor).and_then(|id| self.soil(id.actor)) {
                replica.last_owner = owner;
            }
        }
        let mut affected = Vec::new();
        for (actor, owner) in &mut self.owners {
            let player =
                runtime.is_valid(*actor).then(|| bridge::owning_player(runtime, *actor)).flatten();
            if std::mem::replace(&mut owner.player, player) != player {
                affected.extend(&owner.owned);
            }
        }
        for id in affected {
            self.soil(id);
        }
        Ok(())
    }

    /// Works out whose a replica is. Its values have to follow at once, so that none goes to the wrong client.
    pub fn update_owner(&mut self, runtime: &Runtime, id: u64) {
        let Some(replica) = self.all.get_mut(&id) else { return };
        // Who has owned one at its end is still its owner for the last values and events.
        let owner = match runtime.is_valid(replica.actor) {
            true => bridge::owning_player(runtime, replica.actor),
            false => replica.last_owner,
        };
        if std::mem::replace(&mut replica.owner, owner) != owner {
            replica.state.is_urgent = true;
            replica.state.needs_relevance = true;
            replica.structure += 1;
        }
        let new = runtime.get(replica.actor).ok().and_then(|actor| actor.owner);
        let old = std::mem::replace(&mut replica.owning_actor, new);
        if old != new {
            self.disown(old, id);
            if let Some(actor) = new {
                let start = || Owner {
                    player: bridge::owning_player(runtime, actor),
                    owned: BTreeSet::new(),
                };
                self.owners.entry(actor).or_insert_with(start).owned.insert(id);
            }
        }
    }

    fn disown(&mut self, actor: Option<Obj<Actor>>, id: u64) {
        if let Some(actor) = actor
            && let Some(owner) = self.owners.get_mut(&actor)
            && owner.owned.remove(&id)
            && owner.owned.is_empty()
        {
            self.owners.remove(&actor);
        }
    }

    pub fn remove(&mut self, id: u64) {
        let Some(mut replica) = self.all.remove(&id) else { return };
        self.disown(replica.owning_actor, id);
        self.grid.put(id, &mut replica.place, None);
        self.polled.remove(&id);
        self.with_strangers.remove(&id);
    }
}
