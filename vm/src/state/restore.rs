//! Restoring a snapshot: all of it, or none.

use std::sync::{Arc, PoisonError};

use bpvm_model::error::{ErrorKind, Result, error, guarded};

use super::Purpose;
use super::decode::{Decoder, Reference};
use super::matching::Matching;
use super::mismatch::Mismatches;
use super::numbering::Numbering;
use super::population::{Both, Population};
use super::snapshot::{Contents, STATES, Snapshot};
use super::survivors::Survivors;
use super::wire::{Input, damaged, require};
use crate::exec::{Machine, Random};
use crate::heap::{ObjectRef, ObjectState, Objects, Pace};
use crate::image::Treatment;

/// What is set only once nothing can fail.
struct Remainder {
    random: Random,
    holds_destroyed: bool,
    held: Vec<ObjectRef>,
    pace: Pace,
    limit_faults: u64,
}

/// The objects that were there before the restore.
struct Old<'a> {
    objects: &'a mut Objects,
    survivors: &'a mut Survivors,
}

impl Machine {
    /// No call may be under way.
    pub(crate) fn restore_snapshot(&mut self, Snapshot(snapshot): &Snapshot) -> Result<()> {
        if snapshot.fingerprint != self.fingerprint {
            return Err(error!(
                ErrorKind::Incompatible,
                "the snapshot was made from other scripts"
            ));
        }
        self.finish_collection();
        let cached =
            self.state_cache.matching.take().filter(|it| Arc::ptr_eq(&it.schema, &snapshot.schema));
        let matching = cached.unwrap_or_else(|| {
            Matching::new(self, snapshot.schema.clone(), Purpose::Snapshot).into()
        });
        self.state_cache.matching = Some(matching.clone());

        let is_own = snapshot.family.as_ref().is_some_and(|it| Arc::ptr_eq(it, &self.image.family));
        let mut spent = self.spent();
        let renumbered = (!is_own)
            .then(|| [0, 1].map(|table| snapshot.numberings[table].renumbered(&mut spent[table])));
        let numberings = renumbered.as_ref().unwrap_or(&snapshot.numberings);
        let mut other = Population::vacant(numberings, spent, self.classes.len());

        let (pace, limit_faults) = self.quietly(self.limits.heap_bytes, |machine| {
            machine.swap_population(&mut other);
            let mut survivors = Survivors::for_table(&other.objects);
            let old = Old { objects: &mut other.objects, survivors: &mut survivors };
            let outcome = guarded(|| machine.read_population(snapshot, &matching, numberings, old));
            match &outcome {
                Ok(remainder) => machine.take_over(&other, remainder, is_own),
                Err(_) => {
                    machine.swap_population(&mut other);
                    survivors.undo(&mut machine.objects, &mut other.objects);
                }
            }
            machine.discard(other, &survivors);
            outcome.map(|remainder| (remainder.pace, remainder.limit_faults))
        })?;
        self.limit_fault_count = limit_faults;
        Ok(self.set_pace(pace))
    }

    fn read_population(
        &mut self,
        snapshot: &Contents,
        matching: &Matching,
        numberings: &Both<Numbering>,
        old: Old<'_>,
    ) -> Result<Remainder> {
        let (constants, mut mismatches) = (self.constant_cells(), Mismatches::default());
        let mut decoder = Decoder::new(self, matching, Input::new(&snapshot.body), &mut mismatches);
        (decoder.constants, decoder.stale_objects) = (constants, &numberings[0].stale);
        let usable = decoder.headers(&numberings[0], old)?;
        let held = decoder.object_list()?;
        decoder.all_waits(&numberings[1])?;
        let mut owners = Vec::new();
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
        let remainder = decoder.remainder(held)?;
        drop(decoder);
        self.check_components(&owners)?;
        self.objects.set_free(&numberings[0].free);
        // For the natives that the snapshot's VM did not have.
        self.make_default_objects(self.image().registry.class_ids())?;

        for (index, name, copy) in
            snapshot.copies.lock().unwrap_or_else(PoisonError::into_inner).iter()
        {
            let Some(object) = self.objects.at(*index).filter(|it| it.is_usable()) else {
                continue;
            };
            let field =
                object.class().get().memory.unreflected.iter().find(|field| field.name == *name);
            if let Some((field, Treatment::Cloned(_, put))) = field.map(|it| (it, it.treatment)) {
                // SAFETY: the treatment is for this field, and checks the copy's type.
                unsafe { put(object.at(field.offset as i32), &**copy) };
            }
        }
        Ok(remainder)
    }

    /// Creating and destroying follow components, and take each to be its owner's alone.
    fn check_components(&self, owners: &[ObjectRef]) -> Result<()> {
        let mut is_taken = vec![false; self.objects.capacity()];
        for &owner in owners {
            for component in owner.components() {
                let is_own = component.outer() == Some(owner)
                    && component.is_template() == owner.is_template();
                require(
                    is_own && !std::mem::replace(&mut is_taken[component.index() as usize], true),
                    "a component is another's",
                )?;
            }
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Population, remainder: &Remainder, is_own: bool) {
        (self.random, self.holds_destroyed) = (remainder.random, remainder.holds_destroyed);
        self.move_roots(old);
        for &object in remainder.held.iter().filter(|_| !is_own) {
            let guard = self.unclaimed_roots.entry(object.index()).or_default();
            self.roots.push((guard.clone(), object));
        }
        // A singleton is the same one in any VM.
        let singletons = old.singletons.iter().filter_map(|(ty, listed)| {
            let (_, after) = self.singletons.iter().find(|it| it.0 == *ty)?;
            // If it has survived, only the table knows where its old contents are.
            Some((old.objects.at(listed.index() as usize)?, *after))
        });
        let singletons: Vec<_> = singletons.collect();
        let others = old.objects.iter().filter(|it| !it.class().memory.is_all_stored);
        let others = others.filter_map(|before| {
            let after = self.objects.find(before.index(), old.objects.generation(before))?;
            (!singletons.iter().any(|it| it.0 == before || it.1 == after))
                .then_some((before, after))
        });
        for (before, after) in others.chain(singletons.iter().copied()) {
            if before.class() != after.class() || !before.is_usable() || !after.is_usable() {
                continue;
            }
            for field in &*after.class().memory.unreflected {
                if matches!(field.treatment, Treatment::Kept | Treatment::Undeclared) {
                    let [before, after] = [before, after]
                        .map(|it| it.at::<std::mem::MaybeUninit<u8>>(field.offset as i32));
                    // SAFETY: both are this field, in two structs of one type that nothing borrows.
                    unsafe { std::ptr::swap_nonoverlapping(before, after, field.size) };
                }
            }
        }
    }
}

impl Decoder<'_> {
    /// Makes the objects, and gives those that have members to read, with their old classes.
    fn headers(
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
                self.input.position = input.position;
                name = self.input.list(Input::text)?.pop();
                input.position = self.input.position;
            }
            let (is_template, is_usable) =
                (number == ObjectRef::TEMPLATE, state != ObjectState::Dead);
            if let Some(found) = &self.matching.classes[class] {
                let may_be = if is_template {
                    state == ObjectState::Alive
                } else {
                    !is_usable || found.class.definition.is_concrete()
                };
                require(may_be, "an object cannot be as it is")?;
                let object = match old.objects.find(index as u32, numbering.generations[index]) {
                    Some(object)
                        if is_usable && object.is_usable() && object.class() == found.class =>
                    {
                        old.survivors.renew(self.machine, old.objects, object)?;
                        object
                    }
                    _ => self.machine.allocate_at(index, &found.class, is_usable)?,
                };
                object.set_identity(number, state);
                self.machine.set_rooted(object, is_rooted);
                name.into_iter().for_each(|name| self.machine.objects.rename(object, name.into()));
                if is_template && !matches!(outer, Reference::Entry(_)) {
                    self.machine.classes[found.class.id.index()].default_object = Some(object);
                }
                self.objects[index] = Some(object);
                if is_usable {
                    usable.push((class, Some(object)));
                }
            } else if is_template {
                usable.extend(is_usable.then_some((class, None)));
            } else {
                let name = &self.matching.schema.classes[class].label.name;
                return Err(error!(
                    ErrorKind::Incompatible,
                    "the snapshot has a `{name:.200}`, and this VM no such class"
                ));
            }
        }
        self.input.position = input.position;
        if !parts.is_empty() {
            check_for_cycles(&parts, self.objects.len())?;
        }
        for (part, outer) in parts {
            if let Some(part) = self.objects[part] {
                part.set_outer(self.objects[outer]);
            }
        }
        Ok(usable)
    }

    fn object_list(&mut self) -> Result<Vec<ObjectRef>> {
        (0..self.input.count()?)
            .map(|_| self.any_object()?.ok_or_else(|| damaged("an object is missing")))
            .collect()
    }

    fn remainder(&mut self, held: Vec<ObjectRef>) -> Result<Remainder> {
        let random = Random::new(self.input.bits()?);
        self.machine.waits.count = self.input.narrow()?;
        let holds_destroyed = self.input.flag()?;
        for object in self.object_list()? {
            let (native, singletons) = (
                object.class().definition.native.is_some().then(|| object.class().memory.native),
                &mut self.machine.singletons,
            );
            let ty = native
                .map(|it| it.rust_type)
                .filter(|ty| object.is_valid() && singletons.iter().all(|it| it.0 != *ty));
            singletons.push((ty.ok_or_else(|| damaged("a singleton cannot be one"))?, object));
        }
        self.machine.destroyed = self.object_list()?;
        require(
            self.machine.destroyed.iter().all(|it| !it.is_valid()),
            "an object is valid and destroyed",
        )?;
        for _ in 0..self.input.count()? {
            let (class, number) = (self.class_handle()?, self.input.index(i64::MAX as usize)?);
            if let Ok(id) = self.machine.image.registry.class_of_handle(class) {
                self.machine.classes[id.index()].next_number = number as u64;
            }
        }
        let pace = Pace {
            threshold: self.input.narrow()?,
            since_slice: self.input.narrow()?,
            halvings: self.input.index(3)? as u32,
            host_bytes: self
                .input
                .narrow::<usize>()?
                .min(self.machine.limits.heap_bytes.min(usize::MAX / 4)),
        };
        let limit_faults = self.input.index(i64::MAX as usize)? as u64;
        self.input.finish().map(|()| Remainder {
            random,
            holds_destroyed,
            held,
            pace,
            limit_faults,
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
            (walks[index], next) = (Some(walk), outers[index]);
        }
        require(
            next.is_none_or(|index| walks[index] != Some(walk)),
            "an object is a part of itself",
        )?;
    }
    Ok(())
}
