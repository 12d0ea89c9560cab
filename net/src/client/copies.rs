//! A client's copies, and setting their values. No script runs here.
//!
//! A value's bytes are kept if they name an actor, so that they can be read again when that actor's copy comes or goes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bpvm::replication::{NetworkId, Notifier, Wire, WireClass, damaged};
use bpvm::stable::{ErrorKind, Obj, Result, Runtime, Transform};
use bpvm_model::types::PropertyId;
use bpvm_stdlib::gameplay::bridge;
use bpvm_stdlib::gameplay::public::{Actor, Pawn};
use foldhash::HashMap;

use super::glide::{Glide, place};
use crate::framework::{Special, special};
use crate::protocol::movement::Rounded;
use crate::protocol::{Record, SlotId, delta};

pub struct Copy {
    pub actor: Obj<Actor>,
    pub is_own: bool,
    /// Of the last record, or zero.
    pub tick: u64,
    pub parts: BTreeMap<u32, Part>,
    pub target: Transform,
    pub rounded: Rounded,
    pub update_rate: f64,
}

pub struct Part {
    pub object: Obj,
    pub class: Arc<WireClass>,
    /// Whether it has yet to begin play.
    pub is_new: bool,
    /// For each large slot, what its next delta starts from.
    bases: HashMap<usize, Vec<u8>>,
    with_references: HashMap<usize, Referring>,
    /// A scene component's. Losing its parent's copy changes that, so it is set again when the parent is back.
    relative_transform: BTreeMap<usize, Vec<u8>>,
}

struct Referring {
    bytes: Vec<u8>,
    actors: BTreeSet<u64>,
}

/// What a copy's scripts have yet to hear of: the properties that have been set, by part.
pub type Tidings = BTreeMap<u32, Vec<PropertyId>>;

#[derive(Default)]
pub struct Copies {
    pub all: HashMap<u64, Copy>,
    pub glides: HashMap<u64, Glide>,
    ids: HashMap<Obj, NetworkId>,
    /// What the server has destroyed, until it is freed. References to it stay.
    destroyed: HashMap<NetworkId, Obj>,
    count_when_pruned: usize,
    /// Which slots name which actor: the named actor, and then the slot's own.
    references: BTreeSet<(u64, u64, SlotId)>,
    /// The actors whose copies have come or gone since the references were last read.
    pub unsettled: BTreeSet<u64>,
    pub tidings: BTreeMap<u64, Tidings>,
    /// The pawn that the server has last given to this client's controller.
    pub pawn: Option<Obj<Pawn>>,
}

/// What setting values works with.
pub struct Setter<'a> {
    pub runtime: &'a mut Runtime,
    pub wire: &'a Wire,
    pub notifier: &'a Notifier,
}

impl Copies {
    pub fn id_of(&self, object: Obj) -> Option<NetworkId> {
        self.ids.get(&object).copied()
    }

    pub fn find(&self, id: NetworkId) -> Option<Obj> {
        let part = self.all.get(&id.actor).and_then(|copy| copy.parts.get(&id.part));
        part.map(|part| part.object).or_else(|| self.destroyed.get(&id).copied())
    }

    pub fn add_part(&mut self, id: NetworkId, object: Obj, class: Arc<WireClass>) {
        let Some(copy) = self.all.get_mut(&id.actor) else { return };
        copy.parts.insert(
            id.part,
            Part {
                object,
                class,
                is_new: true,
                bases: HashMap::default(),
                with_references: HashMap::default(),
                relative_transform: BTreeMap::new(),
            },
        );
        self.ids.insert(object, id);
        self.unsettled.insert(id.actor);
        self.tidings.entry(id.actor).or_default().entry(id.part).or_default();
    }

    pub fn remove_part(
        &mut self,
        runtime: &Runtime,
        id: NetworkId,
        is_destroyed: bool,
    ) -> Option<Obj> {
        let part = self.all.get_mut(&id.actor)?.parts.remove(&id.part)?;
        self.ids.remove(&part.object);
        for (property, referring) in part.with_references {
            for named in referring.actors {
                self.references.remove(&(named, id.actor, SlotId { part: id.part, property }));
            }
        }
        if !is_destroyed {
            self.unsettled.insert(id.actor);
            return Some(part.object);
        }
        if self.destroyed.len() > 2 * self.count_when_pruned + 256 {
            self.destroyed.retain(|_, object| runtime.class_handle_of(*object).is_ok());
            self.count_when_pruned = self.destroyed.len();
        }
        self.destroyed.insert(id, part.object);
        Some(part.object)
    }

    pub fn remove(&mut self, runtime: &Runtime, actor: u64, is_destroyed: bool) {
        for part in Vec::from_iter(
            self.all.get(&actor).into_iter().flat_map(|copy| copy.parts.keys().copied()),
        ) {
            self.remove_part(runtime, NetworkId { actor, part }, is_destroyed);
        }
        self.all.remove(&actor);
        self.glides.remove(&actor);
    }

    pub fn follow_reload(&mut self, runtime: &Runtime, wire: &Wire) {
        for part in self.all.values_mut().flat_map(|copy| copy.parts.values_mut()) {
            part.class = runtime
                .class_handle_of(part.object)
                .ok()
                .and_then(|class| wire.class(class))
                .cloned()
                .unwrap_or_default();
        }
    }

    pub fn apply(&mut self, setter: &mut Setter<'_>, record: Record) -> Result<()> {
        // Its copy may have ended, or a later record may have overtaken it.
        let Some(copy) = self.all.get_mut(&record.actor).filter(|copy| copy.tick < record.tick)
        else {
            return Ok(());
        };
        let last_tick = std::mem::replace(&mut copy.tick, record.tick);
        let is_news = |age: u64| record.tick.saturating_sub(age) > last_tick;
        if record.movement.apply(&mut copy.target, &mut copy.rounded) {
            let is_new = copy.parts.get(&0).is_some_and(|part| part.is_new);
            if is_new || record.movement.teleport_age.is_some_and(is_news) {
                self.glides.remove(&record.actor);
                place(setter.runtime, copy.actor, copy.target);
            } else if let Ok(actor) = setter.runtime.get(copy.actor) {
                let from = self
                    .glides
                    .get(&record.actor)
                    .map_or(actor.get_transform(), |glide| glide.shown);
                self.glides.insert(record.actor, Glide::new(from, copy.update_rate));
            }
        }
        for mut value in record.slots {
            let Some(part) = self
                .all
                .get_mut(&record.actor)
                .and_then(|copy| copy.parts.get_mut(&value.slot.part))
            else {
                continue;
            };
            if value.is_delta {
                let base = part.bases.entry(value.slot.property).or_default();
                *base = delta::apply(base, &value.bytes)?;
                value.bytes.clone_from(base);
            }
            if is_news(value.age) {
                self.set(setter, record.actor, value.slot, value.bytes)?;
            }
        }
        Ok(())
    }

    /// Reads the values again that name an actor whose copy has come or gone.
    pub fn settle_references(
        &mut self,
        setter: &mut Setter<'_>,
        actors: BTreeSet<u64>,
    ) -> Result<()> {
        let first = SlotId { part: 0, property: 0 };
        let naming = |named: u64| {
            self.references
                .range((named, 0, first)..)
                .take_while(move |(other, ..)| *other == named)
        };
        let slots: BTreeSet<_> =
            actors.into_iter().flat_map(naming).map(|(_, holder, slot)| (*holder, *slot)).collect();
        for (holder, slot) in slots {
            let referring = self
                .all
                .get(&holder)
                .and_then(|copy| copy.parts.get(&slot.part)?.with_references.get(&slot.property));
            if let Some(bytes) = referring.map(|referring| referring.bytes.clone()) {
                self.set(setter, holder, slot, bytes)?;
                self.restore_relative_transform(setter, holder, slot)?;
            }
        }
        Ok(())
    }

    fn restore_relative_transform(
        &mut self,
        setter: &mut Setter<'_>,
        actor: u64,
        slot: SlotId,
    ) -> Result<()> {
        let Some(part) = self.all.get(&actor).and_then(|copy| copy.parts.get(&slot.part)) else {
            return Ok(());
        };
        let is_parent =
            part.class.properties.get(slot.property).and_then(|it| special(setter.wire, it))
                == Some(Special::AttachParent);
        if is_parent
            && setter
                .runtime
                .try_cast(part.object)
                .is_some_and(|it| bridge::attach_parent(setter.runtime, it).is_some())
        {
            for (property, bytes) in part.relative_transform.clone() {
                self.set(setter, actor, SlotId { property, ..slot }, bytes)?;
            }
        }
        Ok(())
    }

    fn set(
        &mut self,
        setter: &mut Setter<'_>,
        actor: u64,
        slot: SlotId,
        bytes: Vec<u8>,
    ) -> Result<()> {
        let Setter { runtime, wire, notifier } = setter;
        // A reload may have destroyed a component.
        let Some(part) = self
            .all
            .get(&actor)
            .and_then(|copy| copy.parts.get(&slot.part))
            .filter(|part| runtime.is_valid(part.object))
        else {
            return Ok(());
        };
        let object = part.object;
        let property = part
            .class
            .properties
            .get(slot.property)
            .ok_or_else(|| damaged("a class has no such property"))?;
        let special = special(wire, property);
        if special == Some(Special::ChildActor) && bridge::has_local_child(runtime, object) {
            return Ok(());
        }
        let changed = self.tidings.entry(actor).or_default().entry(slot.part).or_default();
        if !changed.contains(&property.id) {
            changed.push(property.id);
            // A new copy's values are compared with its defaults.
            if !part.is_new {
                notifier.mark_as_seen(runtime, object, property.id)?;
            }
        }
        let named = RefCell::new(BTreeSet::new());
        let find = |_: &Runtime, id: NetworkId| {
            named.borrow_mut().insert(id.actor);
            self.find(id)
        };
        match wire.read_property(runtime, object, property, &find, &bytes) {
            Err(error) if error.kind() == ErrorKind::Damaged => return Err(error),
            Err(error) => runtime
                .report_fault(crate::end::as_fault(&error, "a replicated value cannot be set")),
            Ok(()) if special == Some(Special::AttachParent) => {
                bridge::note_attached(runtime, runtime.cast(object)?)?
            }
            Ok(()) => {}
        }
        let actors = named.into_inner();
        let Some(part) = self.all.get_mut(&actor).and_then(|copy| copy.parts.get_mut(&slot.part))
        else {
            return Ok(());
        };
        let old =
            part.with_references.remove(&slot.property).map(|old| old.actors).unwrap_or_default();
        for named in old.difference(&actors) {
            self.references.remove(&(*named, actor, slot));
        }
        self.references.extend(actors.difference(&old).map(|named| (*named, actor, slot)));
        if special == Some(Special::RelativeTransform) {
            part.relative_transform.insert(slot.property, bytes);
        } else if !actors.is_empty() {
            part.with_references.insert(slot.property, Referring { bytes, actors });
        }
        Ok(())
    }
}
