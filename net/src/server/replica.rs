//! What the server keeps of one replicated actor: its values as they were last *captured*, and when each last changed.
//!
//! The values are kept as the bytes that are sent. Comparing those finds a change, and every client is sent the same ones.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use bpvm::replication::{NetworkId, Output, Wire, WireClass};
use bpvm::stable::{Class, Obj, Result, Runtime, Transform};
use bpvm_stdlib::gameplay::bridge::{self, Settings};
use bpvm_stdlib::gameplay::public::Actor;

use super::grid::Place;
use super::players::Players;
use super::replicas::Ids;
use crate::framework::{Special, special};
use crate::protocol::movement::{Parts, Rounded};
use crate::protocol::{ObjectName, delta};

/// How long an actor has to lie still before it is sent exactly.
const SECONDS_TO_REST: f64 = 1.0;

pub struct Replica {
    pub id: u64,
    pub actor: Obj<Actor>,
    /// Its class's place in the statistics.
    pub traffic: usize,
    pub settings: Settings,
    /// Whether a client needs it at once, to begin a level or to play.
    pub is_essential: bool,
    /// The actor's own, and then one for each component that has been added to it.
    pub groups: Vec<Group>,
    /// By number.
    pub parts: Vec<Part>,
    /// Counts the changes to that list.
    pub structure: u32,
    next_part: u32,
    pub motion: Motion,
    pub owner: Option<usize>,
    /// Whose it was as it ended.
    pub last_owner: Option<usize>,
    /// Its `Owner`, as that was when `owner` was worked out.
    pub owning_actor: Option<Obj<Actor>>,
    pub viewers: Players,
    /// For an actor that overrides `IsRelevantTo`.
    pub poll: Option<Poll>,
    /// Where the grid has it.
    pub place: Option<Place>,
    pub state: State,
    captured_at: f64,
}

#[derive(Default)]
pub struct State {
    /// Whether it is on the list of those that the next pass looks at.
    pub is_active: bool,
    /// Whether it may have changed since it was captured.
    pub is_dirty: bool,
    /// Whether it is to be captured before its turn.
    pub is_urgent: bool,
    pub is_teleported: bool,
    pub needs_relevance: bool,
    /// Whether it refers to something that has no id, but may get one.
    pub has_strangers: bool,
}

#[derive(Default)]
pub struct Poll {
    pub answers: Players,
    pub next_at: f64,
}

/// An object, with the components that its class declares.
pub struct Group {
    pub first_part: u32,
    pub class: Class,
    pub names: Vec<ObjectName>,
}

/// The actor, or a component.
pub struct Part {
    pub number: u32,
    pub object: Obj,
    pub class: Arc<WireClass>,
    /// One for each of the class's properties.
    pub slots: Vec<Slot>,
    /// A destroyed component stays for one pass, in which its last values and events are sent.
    has_ended: bool,
}

#[derive(Default)]
pub struct Slot {
    pub bytes: Arc<[u8]>,
    /// The tick at which it last changed, or zero if it has never been captured.
    pub changed: u64,
    /// The last one that was asked for, with its base. Most clients have the same base.
    delta: RefCell<Option<Box<Delta>>>,
}

struct Delta {
    base: Arc<[u8]>,
    bytes: Arc<[u8]>,
}

impl Slot {
    pub fn delta_from(&self, base: &Arc<[u8]>) -> Arc<[u8]> {
        let known = &mut *self.delta.borrow_mut();
        known.take_if(|known| !Arc::ptr_eq(&known.base, base));
        known
            .get_or_insert_with(|| {
                Box::new(Delta {
                    base: base.clone(),
                    bytes: delta::between(base, &self.bytes).into(),
                })
            })
            .bytes
            .clone()
    }
}

#[derive(Default)]
pub struct Motion {
    pub transform: Transform,
    pub rounded: Rounded,
    /// The tick at which each of the [`Parts`] last changed. That of the exact one is zero while it is out of date.
    pub changed: [u64; Parts::COUNT],
    /// When it last moved, until it has come to rest.
    moved_at: Option<f64>,
}

impl Motion {
    pub fn parts_since(&self, tick: u64) -> Parts {
        let mut parts = Parts::default();
        let is_exact = self.changed[Parts::EXACT] > tick;
        for part in if is_exact { Parts::SCALE } else { 0 }..Parts::COUNT {
            parts.set(part, self.changed[part] > tick);
        }
        parts
    }

    /// Says whether there is something to send.
    fn follow(&mut self, transform: Transform, is_teleported: bool, tick: u64, now: f64) -> bool {
        let old = std::mem::replace(&mut self.transform, transform);
        let old_rounded = std::mem::replace(&mut self.rounded, Rounded::new(&transform));
        // By their bits, so that a NaN is not a change each time.
        let pose = |it: &Transform| {
            (it.location.to_array().map(f64::to_bits), it.rotation.to_array().map(f64::to_bits))
        };
        let scale = |it: &Transform| it.scale.to_array().map(f64::to_bits);
        if pose(&old) != pose(&transform) {
            self.changed[Parts::EXACT] = 0;
            self.moved_at = Some(now);
        }
        let changes = [
            (Parts::FINE, old_rounded.fine != self.rounded.fine),
            (Parts::CELL, old_rounded.cell != self.rounded.cell),
            (Parts::ROTATION, old_rounded.rotation != self.rounded.rotation),
            (Parts::SCALE, scale(&old) != scale(&transform)),
            (Parts::EXACT, is_teleported),
            (Parts::TELEPORT, is_teleported),
        ];
        for (part, _) in changes.iter().filter(|(_, has_changed)| *has_changed) {
            self.changed[*part] = tick;
        }
        self.moved_at.take_if(|_| is_teleported);
        self.changed.contains(&tick)
    }

    /// Says whether it has just come to rest.
    pub fn settle(&mut self, tick: u64, now: f64) -> bool {
        let is_due = self.moved_at.take_if(|moved_at| now - *moved_at >= SECONDS_TO_REST).is_some();
        if is_due {
            self.changed[Parts::EXACT] = tick;
        }
        is_due
    }

    pub fn is_at_rest(&self) -> bool {
        self.moved_at.is_none()
    }
}

/// What a capture works with.
pub struct Capture<'a> {
    pub wire: &'a Wire,
    pub ids: &'a Ids,
    pub tick: u64,
    pub now: f64,
    pub scratch: &'a mut Output,
}

impl Replica {
    pub fn new(runtime: &Runtime, id: u64, actor: Obj<Actor>, traffic: usize) -> Result<Self> {
        Ok(Self {
            id,
            actor,
            traffic,
            settings: Settings::of(runtime, actor)?,
            is_essential: crate::framework::is_essential(runtime, actor),
            groups: Vec::new(),
            parts: Vec::new(),
            structure: 0,
            next_part: 0,
            motion: Motion::default(),
            owner: None,
            last_owner: None,
            owning_actor: None,
            viewers: Players::default(),
            poll: None,
            place: None,
            state: State::default(),
            captured_at: f64::NEG_INFINITY,
        })
    }

    pub fn part(&self, number: u32) -> Option<&Part> {
        self.parts
            .binary_search_by_key(&number, |part| part.number)
            .ok()
            .map(|index| &self.parts[index])
    }

    /// Numbers an object and its declared components, unless they have parts already. Says whether it has.
    pub fn add_group(
        &mut self,
        runtime: &mut Runtime,
        wire: &Wire,
        ids: &mut Ids,
        root: Obj,
    ) -> Result<bool> {
        // One that has replicated before keeps its number, which other actors' bytes may hold.
        let known = ids.get(root).map(|id| id.part);
        if known.is_some_and(|number| self.part(number).is_some()) {
            return Ok(false);
        }
        let components = bridge::declared_components(runtime, root)?;
        let mut members = Vec::new();
        for object in [root].into_iter().chain(components.into_iter().map(Obj::untyped)) {
            members.push((
                object,
                wire.class(runtime.class_handle_of(object)?).cloned().unwrap_or_default(),
            ));
        }
        // Scripts that run on both ends add the other components themselves.
        if root != self.actor.untyped()
            && !members.iter().any(|(_, class)| crate::framework::has_own_members(wire, class))
        {
            return Ok(false);
        }
        let first_part = known.unwrap_or(0).max(self.next_part);
        let mut names = Vec::new();
        for (number, (object, class)) in (first_part..).zip(members) {
            names.push(ObjectName::new(runtime.name_of(object)?, runtime.class_of(object)?.name()));
            ids.insert(runtime, object, NetworkId { actor: self.id, part: number });
            self.parts.push(Part {
                has_ended: false,
                number,
                object,
                slots: class.properties.iter().map(|_| Slot::default()).collect(),
                class,
            });
            self.next_part = number + 1;
        }
        self.groups.push(Group { first_part, class: runtime.class_handle_of(root)?, names });
        self.structure += 1;
        Ok(true)
    }

    /// Whether `NetUpdateRate` allows a capture. All actors with one rate are due in the same frames, so they share packets.
    pub fn is_due(&self, now: f64) -> bool {
        const SLOWEST_RATE: f64 = 0.01;
        let turn =
            |time: f64| (time * self.settings.update_rate.clamp(SLOWEST_RATE, 1e6) + 1e-3).floor();
        turn(now) > turn(self.captured_at)
    }

    /// Brings the values up to date, and says whether any has changed.
    pub fn capture(&mut self, runtime: &mut Runtime, capture: &mut Capture<'_>) -> bool {
        let mut has_changed = self.parts.iter().any(|part| part.has_ended);
        if has_changed {
            self.parts.retain(|part| !part.has_ended);
            self.groups
                .retain(|group| self.parts.iter().any(|part| part.number == group.first_part));
            self.structure += 1;
        }
        let Ok(transform) = runtime.get(self.actor).map(Actor::get_transform) else {
            return has_changed;
        };
        let is_first = self.captured_at == f64::NEG_INFINITY;
        if self.settings.replicates_movement && !is_first {
            has_changed |=
                self.motion.follow(transform, self.state.is_teleported, capture.tick, capture.now);
        } else {
            self.motion.transform = transform;
            self.motion.rounded = Rounded::new(&transform);
        }
        let has_strangers = Cell::new(false);
        for part in &mut self.parts {
            has_changed |=
                part.capture(runtime, capture, self.settings.replicates_movement, &has_strangers);
            runtime.track(part.object);
            part.has_ended = part.number != 0 && !runtime.is_valid(part.object);
        }
        self.captured_at = capture.now;
        let has_ended_parts = self.parts.iter().any(|part| part.has_ended);
        self.state = State {
            is_dirty: has_ended_parts,
            is_urgent: has_ended_parts,
            is_teleported: false,
            has_strangers: has_strangers.get(),
            ..self.state
        };
        has_changed
    }
}

impl Part {
    fn capture(
        &mut self,
        runtime: &mut Runtime,
        capture: &mut Capture<'_>,
        replicates_movement: bool,
        has_strangers: &Cell<bool>,
    ) -> bool {
        let identify = |runtime: &mut Runtime, object: Obj| {
            let id = capture.ids.get(object);
            has_strangers.set(has_strangers.get() || id.is_none() && runtime.is_valid(object));
            id
        };
        let mut has_changed = false;
        let mut is_reattached = false;
        // Backwards, since what a component is attached to is declared after its relative transform.
        for (property, slot) in self.class.properties.iter().zip(&mut self.slots).rev() {
            let special = if self.number == 0 { None } else { special(capture.wire, property) };
            // Both ends may animate a component, and would then fight over it.
            if special == Some(Special::RelativeTransform)
                && slot.changed != 0
                && !replicates_movement
                && !is_reattached
            {
                continue;
            }
            match capture.wire.write_property(
                runtime,
                self.object,
                property,
                &identify,
                capture.scratch,
            ) {
                Ok(()) if slot.changed != 0 && *slot.bytes == *capture.scratch.0 => {}
                Ok(()) => {
                    *slot = Slot {
                        bytes: capture.scratch.0[..].into(),
                        changed: capture.tick,
                        delta: RefCell::default(),
                    };
                    is_reattached |= special == Some(Special::AttachParent);
                    has_changed = true;
                }
                Err(error) if runtime.is_valid(self.object) => {
                    let name = &capture.wire.registry()[property.id].field.info.name;
                    let object = runtime.name_of(self.object).unwrap_or_default();
                    runtime.report_fault(crate::end::as_fault(
                        &error,
                        &format!("{object}.{name} cannot be replicated"),
                    ));
                }
                Err(_) => {}
            }
        }
        has_changed
    }
}
