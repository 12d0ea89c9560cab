//! Restoring a snapshot: all of it, or none.
//!
//! The snapshot is read into a second population, which takes the place of the first only if all
//! went well. Even one from memory is checked as if it were a file.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};

use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::handle::Obj;

use super::codec::{
    Both, ConstantCells, Decoder, Input, Matching, Mismatches, Numbering, Reference, damaged,
    require, spent_generations, vacant_population,
};
use super::codec::{CLASS_IS_GONE, ClassMatch, MismatchKind};
use super::migrate::{Misfits, can_succeed};
use super::snapshot::{Contents, SNAPSHOT_POLICY, STATES, Snapshot, Snapshots};
use super::structs::start_as;
use super::structs::{Survivors, discard, put_clone, swap_kept_fields};
use crate::exec::{Machine, Population, Random};
use crate::heap::{ObjectRef, ObjectState, Objects, Pace};

/// In a migration, a shared value is read again for each type that it has to become.
const MOST_READINGS: usize = 16;

/// What is set only once nothing can fail.
struct Remainder {
    random: Random,

    held: Vec<ObjectRef>,
    pace: Pace,
    limit_faults: u64,
    stopped_mods: BTreeSet<Arc<str>>,
    misfits: Misfits,
}

/// The objects that were there before the restore.
struct Old<'a> {
    objects: &'a mut Objects,
    survivors: &'a mut Survivors,
    /// In a migration, the new objects that were parts of what is gone.
    orphans: &'a mut Vec<ObjectRef>,
}

impl Decoder<'_> {
    /// Makes the objects, and gives those that have members to read, with their old classes.
    fn headers<const MIGRATES: bool>(
        &mut self,
        numbering: &Numbering,
        old: Old<'_>,
    ) -> Result<Vec<(usize, Option<ObjectRef>)>> {
        self.objects = vec![None; numbering.generations.len()];
        let mut usable = Vec::with_capacity(self.objects.len());
        // Each object that is a part of another, with that one.
        let mut parts = Vec::new();
        // A copy, which the optimiser can keep in registers.
        let mut input = self.input;
        for index in numbering.used() {
            let class = input
                .optional(self.matching.classes.len())?
                .ok_or_else(|| damaged("an object has no class"))?;
            let state = STATES[input.tag(STATES.len())?];
            let number = input.number()?.wrapping_sub(1);
            let outer = Reference::read(&mut input, self.objects.len(), self.stale_objects)?;
            if let Reference::Entry(outer) = outer {
                parts.push((index, outer));
            }
            let is_rooted = input.flag()?;
            let mut name = None;
            if !input.skip_zero() {
                self.input.seek(input.position());
                name = self.input.list(Input::text)?.pop();
                input.seek(self.input.position());
            }
            let is_template = number == ObjectRef::TEMPLATE;
            let is_usable = state != ObjectState::Dead;
            let fits = |found: &&ClassMatch| {
                !MIGRATES
                    || is_template
                    || !is_usable
                    || can_succeed(&self.matching.schema.classes[class], &found.class)
            };
            if let Some(found) = self.matching.classes[class].as_ref().filter(fits) {
                let may_be = if is_template {
                    state == ObjectState::Alive
                } else {
                    !is_usable || found.class.definition.is_concrete()
                };
                require(may_be, "an object cannot be as it is")?;
                let key = (index, numbering.generations[index]);
                let object = old.survivors.recreate(
                    self.machine,
                    old.objects,
                    key,
                    found.class,
                    (number, state),
                )?;
                self.machine.set_rooted(object, is_rooted);
                if let Some(name) = name {
                    self.machine.population.objects.rename(object, name.into());
                }
                if is_template && !matches!(outer, Reference::Entry(_)) {
                    self.machine.population.set_default_object(object);
                }
                self.objects[index] = Some(object);
                if is_usable {
                    usable.push((class, Some(object)));
                }
            } else if is_template || MIGRATES {
                if !is_template && state == ObjectState::Alive {
                    self.mismatches.add(
                        MismatchKind::Object,
                        format_args!("{:.150}", self.matching.schema.classes[class].label.name),
                        CLASS_IS_GONE,
                    );
                }
                usable.extend(is_usable.then_some((class, None)));
            } else {
                let name = &self.matching.schema.classes[class].label.name;
                return Err(error!(
                    ErrorKind::Incompatible,
                    "the snapshot has a `{name:.200}`, and this VM no such class"
                ));
            }
        }
        self.input.seek(input.position());
        if !parts.is_empty() {
            check_for_cycles(&parts, self.objects.len())?;
        }
        for (part, outer) in parts {
            if let Some(part) = self.objects[part] {
                part.set_outer(self.objects[outer]);
                if MIGRATES && self.objects[outer].is_none() {
                    old.orphans.push(part);
                }
            }
        }
        Ok(usable)
    }

    fn object_list(&mut self) -> Result<Vec<ObjectRef>> {
        let mut objects = Vec::new();
        for _ in 0..self.input.count()? {
            let object = self.any_object()?;
            require(object.is_some() || !self.matching.policy.must_fit, "an object is missing")?;
            objects.extend(object);
        }
        Ok(objects)
    }

    fn remainder(&mut self, held: Vec<ObjectRef>) -> Result<Remainder> {
        let random = Random::new(self.input.bits()?);
        self.machine.population.waits.count = self.input.narrow()?;
        self.machine.population.set_holds_destroyed(self.input.flag()?);
        for object in self.object_list()? {
            require(self.machine.population.add_singleton(object), "a singleton cannot be one")?;
        }
        for object in self.object_list()? {
            require(!object.is_valid(), "an object is valid and destroyed")?;
            self.machine.population.note_destroyed(object);
        }
        for _ in 0..self.input.count()? {
            let class = self.class_handle()?;
            let number = self.input.index(i64::MAX as usize)?;
            if let Ok(id) = self.machine.image().registry.class_of_handle(class) {
                self.machine.population.set_next_number(id, number as u64);
            }
        }
        let pace = Pace {
            threshold: self.input.narrow()?,
            since_slice: self.input.narrow()?,
            halvings: self.input.index(3)? as u32,
            host_bytes: self
                .input
                .narrow::<usize>()?
                .min(self.machine.budget.limits().heap_bytes.min(usize::MAX / 4)),
        };
        let limit_faults = self.input.index(i64::MAX as usize)? as u64;
        let mut stopped_mods = BTreeSet::new();
        while !self.input.rest().is_empty() {
            let name = self.input.text()?;
            let found = self.machine.image().registry.mods.get_key_value(name);
            require(found.is_some() || !self.matching.policy.must_fit, "a mod is missing")?;
            stopped_mods.extend(found.map(|(name, _)| name.clone()));
        }
        Ok(Remainder {
            random,
            held,
            pace,
            limit_faults,
            stopped_mods,
            misfits: Misfits::default(),
        })
    }
}

fn check_for_cycles(parts: &[(usize, usize)], objects: usize) -> Result<()> {
    let mut outers = vec![None; objects];
    for (part, outer) in parts {
        outers[*part] = Some(*outer);
    }
    // Which walk first came to each. A walk that meets itself has gone round.
    let mut walks = vec![None; objects];
    for &(walk, _) in parts {
        let mut next = Some(walk);
        while let Some(index) = next.filter(|index| walks[*index].is_none()) {
            next = outers[index];
            walks[index] = Some(walk);
        }
        require(
            next.is_none_or(|index| walks[index] != Some(walk)),
            "an object is a part of itself",
        )?;
    }
    Ok(())
}

impl Snapshots {
    /// No call may be under way.
    pub fn restore(&mut self, machine: &mut Machine, Snapshot(snapshot): &Snapshot) -> Result<()> {
        if snapshot.fingerprint != self.fingerprint {
            return Err(error!(
                ErrorKind::Incompatible,
                "the snapshot was made from other scripts, mods or config files: migrate it to load it all the same"
            ));
        }
        machine.finish_collection();
        let cache = self.cache(machine);
        let constants = cache.constants(machine);
        let cached = cache.matching.take().filter(|it| Arc::ptr_eq(&it.schema, &snapshot.schema));
        let matching = cache.matching.insert(cached.unwrap_or_else(|| {
            Matching::new(machine, snapshot.schema.clone(), SNAPSHOT_POLICY).into()
        }));

        replace_population::<false>(machine, snapshot, matching, constants).map(drop)
    }
}

/// If it `MIGRATES`, what does not fit is left out. Otherwise that is an error.
pub(super) fn replace_population<const MIGRATES: bool>(
    machine: &mut Machine,
    snapshot: &Contents,
    matching: &Matching,
    constants: Arc<ConstantCells>,
) -> Result<Misfits> {
    let is_own =
        snapshot.family.as_ref().is_some_and(|it| Arc::ptr_eq(it, &machine.image().family));
    let mut spent = spent_generations(&machine.population);
    let renumbered = (!is_own)
        .then(|| [0, 1].map(|table| snapshot.numberings[table].renumbered(&mut spent[table])));
    let numberings = renumbered.as_ref().unwrap_or(&snapshot.numberings);
    let mut other = vacant_population(numberings, spent, machine.image().classes.len());

    let room = machine.budget.limits().heap_bytes;
    let (pace, limit_faults, misfits) = machine.with_collector_suspended(room, |machine| {
        machine.swap_population(&mut other);
        let mut survivors = Survivors::for_table(&other.objects);
        let old = Old {
            objects: &mut other.objects,
            survivors: &mut survivors,
            orphans: &mut Vec::new(),
        };
        let outcome = guarded(|| {
            read_population::<MIGRATES>(machine, snapshot, matching, constants, numberings, old)
        });
        match &outcome {
            Ok(remainder) => take_over(machine, &other, remainder, is_own),
            Err(_) => {
                machine.swap_population(&mut other);
                survivors.undo(&mut machine.population.objects, &mut other.objects);
            }
        }
        discard(machine, other, &survivors);
        outcome.map(|remainder| (remainder.pace, remainder.limit_faults, remainder.misfits))
    })?;
    machine.budget.set_limit_fault_count(limit_faults);
    machine.set_pace(pace);
    Ok(misfits)
}

fn read_population<const MIGRATES: bool>(
    machine: &mut Machine,
    snapshot: &Contents,
    matching: &Matching,
    constants: Arc<ConstantCells>,
    numberings: &Both<Numbering>,
    old: Old<'_>,
) -> Result<Remainder> {
    let mut mismatches = Mismatches::default();
    let mut decoder = Decoder::new(machine, matching, Input::new(&snapshot.body), &mut mismatches);
    decoder.constants = constants;
    decoder.stale_objects = &numberings[0].stale;
    if MIGRATES {
        decoder.bytes_to_reread = snapshot.body.len().saturating_mul(MOST_READINGS);
    }
    let Old { objects, survivors, orphans } = old;
    let usable =
        decoder.headers::<MIGRATES>(&numberings[0], Old { objects, survivors, orphans })?;
    let held = decoder.object_list()?;
    decoder.all_waits::<MIGRATES>(&numberings[1])?;
    let mut owners = Vec::new();
    if MIGRATES {
        orphans.extend(decoder.migrated_members(&usable, start_as)?);
        owners.extend(usable.iter().filter_map(|it| it.1));
    } else {
        for (class, object) in usable {
            let Some(object) = object else {
                decoder.members(class, None)?;
                continue;
            };
            decoder.whole_object(class, object)?;
            if !object.class().memory.components.is_empty() {
                owners.push(object);
            }
        }
    }
    let mut remainder = decoder.remainder(held)?;
    let lost_waits = std::mem::take(&mut decoder.lost_waits);
    drop(decoder);
    let orphans = orphans
        .iter()
        .filter(|it| !it.is_template())
        .map(|it| Obj::from_key(machine.key_of(*it)))
        .collect();
    remainder.misfits = Misfits { mismatches, orphans, lost_waits };
    check_components(machine, &owners)?;
    machine.population.objects.set_free(&numberings[0].free);
    if MIGRATES {
        for index in numberings[0].used() {
            if machine.population.objects.at(index).is_none() {
                machine.population.objects.vacate(index as u32);
            }
        }
    }
    // For the natives that the snapshot's VM did not have.
    machine.make_default_objects(machine.linked_image().registry.class_ids())?;

    for (index, name, copy) in snapshot.copies.lock().unwrap_or_else(PoisonError::into_inner).iter()
    {
        if let Some(object) = machine.population.objects.at(*index) {
            put_clone(object, name, copy);
        }
    }
    Ok(remainder)
}

/// Creating and destroying follow components, and take each to be its owner's alone.
fn check_components(machine: &Machine, owners: &[ObjectRef]) -> Result<()> {
    let mut is_taken = vec![false; machine.population.objects.capacity()];
    for &owner in owners {
        for component in owner.components() {
            let is_own =
                component.outer() == Some(owner) && component.is_template() == owner.is_template();
            require(
                is_own && !std::mem::replace(&mut is_taken[component.index() as usize], true),
                "a component is another's",
            )?;
        }
    }
    Ok(())
}

fn take_over(machine: &mut Machine, old: &Population, remainder: &Remainder, is_own: bool) {
    machine.random = remainder.random;
    machine.shares.stopped.clone_from(&remainder.stopped_mods);
    machine.roots.move_to(&old.objects, &machine.population.objects);
    for &object in remainder.held.iter().filter(|_| !is_own) {
        machine.roots.hold_until_claimed(object);
    }
    // A singleton is the same one in any VM.
    let singletons = old.singletons().iter().filter_map(|(ty, listed)| {
        let (_, after) = machine.population.singletons().iter().find(|it| it.0 == *ty)?;
        // If it has survived, only the table knows where its old contents are.
        Some((old.objects.at(listed.index() as usize)?, *after))
    });
    let singletons: Vec<_> = singletons.collect();
    let others = old.objects.iter().filter(|it| !it.class().memory.is_all_stored);
    let others = others.filter_map(|before| {
        let after =
            machine.population.objects.find(before.index(), old.objects.generation(before))?;
        (!singletons.iter().any(|it| it.0 == before || it.1 == after)).then_some((before, after))
    });
    for (before, after) in others.chain(singletons.iter().copied()) {
        swap_kept_fields(before, after);
    }
}
