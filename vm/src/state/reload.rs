//! Replacing all scripts under a running world. The world is written as for a snapshot, and read
//! back into the new classes; each Rust struct then moves over as it is.

use bpvm_model::bytecode::Program;
use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::Obj;
use bpvm_platform::with_stack;
use foldhash::HashMap;

use super::Purpose;
use super::casualties::Casualties;
use super::catalog::Catalog;
use super::decode::Decoder;
use super::encode::Encoder;
use super::host_fields::{FieldPlan, copy_field};
use super::matching::Matching;
use super::mismatch::{Mismatch, MismatchKind, Mismatches};
use super::numbering::Numbering;
use super::population::{Both, Population};
use super::schema::Role;
use super::survivors::Survivors;
use super::wire::Input;
use crate::exec::{Edition, Machine};
use crate::heap::{ObjectRef, ObjectState, copy_defaults};
use crate::image::{Linked, LinkedClass, OBJECT_HEADER_BYTES};

/// What ends may begin more that has to end. After so many rounds, no script runs.
const POLITE_ROUNDS: usize = 8;

/// What a reload has done to the world.
pub struct Migration {
    /// What did not fit the new scripts.
    pub mismatches: Vec<Mismatch>,
    /// The components that the new scripts have added to living objects, not yet constructed.
    pub components: Vec<Obj>,
}

/// An object that is not a template, and what it is to become.
struct Migrant {
    old: ObjectRef,
    /// Its old class in the schema.
    number: usize,
    class: Linked<LinkedClass>,
    /// What it was copied from; `None` if it ends with no members, or had none.
    template: Option<ObjectRef>,
}

/// All that is needed of the old image, once the new one is in its place.
struct Departure {
    body: Vec<u8>,
    numberings: Both<Numbering>,
    migrants: Vec<Migrant>,
    /// For each old class, its number in the schema, and its components' positions and offsets.
    classes: Vec<(usize, Vec<(usize, i32)>)>,
}

impl Machine {
    /// No call may be under way. After an error the old scripts are in place.
    pub(crate) fn reload(&mut self, program: Program) -> Result<Migration> {
        // Garbage needs no new home, and its loss no report.
        self.collect_everything();
        let mut edition =
            self.quietly(self.limits.heap_bytes, |machine| machine.link_edition(program))?;
        let outcome = self.move_to(&mut edition);
        // By now it is the old one, unless that has failed.
        self.swap_edition(&mut edition);
        self.release_constants(0);
        self.swap_edition(&mut edition);
        outcome.map_err(|error| error!(ErrorKind::Load, "{error}"))
    }

    fn matched(&mut self, edition: &mut Edition, catalog: &Catalog) -> Matching {
        self.swap_edition(edition);
        let matching = Matching::new(self, catalog.schema.clone(), Purpose::Reload);
        self.swap_edition(edition);
        matching
    }

    fn move_to(&mut self, edition: &mut Edition) -> Result<Migration> {
        let (mut catalog, mut mismatches) =
            (Catalog::new(&self.image, Purpose::Reload), Mismatches::default());
        let image = self.image.clone();
        image.registry.class_ids().for_each(|id| _ = catalog.class(&image, id));
        let (mut room, mut round) = (self.limits.heap_bytes, 0);
        let matching = loop {
            for function in self.waits.indices().filter_map(|index| self.waits[index].function) {
                catalog.function(self, &function);
            }
            let matching = self.matched(edition, &catalog);
            let casualties = Casualties::find(self, &mut catalog, &matching);
            if casualties.is_empty() {
                break matching;
            }
            if round == 0 {
                // Nothing ends until the last thing that could refuse the new scripts has been tried.
                self.try_default_objects(edition)?;
                self.check_room(&mut catalog, &matching)?;
                room = usize::MAX;
            }
            let limit = (round >= POLITE_ROUNDS).then(|| {
                error!(FaultKind::BudgetExceeded, "what a reload ends keeps making more to end")
            });
            if let Err(limit) =
                self.scope(|machine| casualties.end(machine, limit, &mut mismatches))
            {
                self.report(limit);
            }
            self.collect_everything();
            round += 1;
        };

        let departure =
            self.quietly(usize::MAX, |machine| machine.depart(&matching, &mut catalog))?;
        // Writing the world has added to the catalog.
        let matching = self.matched(edition, &catalog);
        self.stop_compiling();
        let outcome = self.quietly(room, |machine| {
            let mut other = Population::vacant(
                &departure.numberings,
                machine.spent(),
                edition.image.classes.len(),
            );
            machine.swap_edition(edition);
            machine.swap_population(&mut other);
            let mut arrival = Arrival {
                departure: &departure,
                old: &other,
                matching: &matching,
                templates: HashMap::default(),
                moved: Vec::new(),
            };
            let outcome = guarded(|| arrival.read(machine, &mut mismatches));
            let components = outcome.map(|()| arrival.commit(machine, &mut mismatches));
            if components.is_err() {
                arrival.moved.iter().for_each(|(_, new, _)| machine.forget_struct(*new));
                machine.swap_population(&mut other);
                machine.swap_edition(edition);
            }
            machine.discard(other, &Survivors::default());
            components
        });
        self.start_compiling();
        outcome.map(|components| Migration { mismatches: mismatches.finish(), components })
    }

    fn check_room(&self, catalog: &mut Catalog, matching: &Matching) -> Result<()> {
        let heirs = self
            .all_objects()
            .into_iter()
            .filter_map(|it| matching.heir(self, catalog, &it.class()));
        let (bytes, limit) = (
            heirs.map(|it| it.class.memory.allocation.size()).sum::<usize>(),
            self.limits.heap_bytes,
        );
        if bytes > limit {
            return Err(error!(
                FaultKind::OutOfMemory,
                "the objects would take the script heap past its limit of {limit}"
            ));
        }
        Ok(())
    }

    fn try_default_objects(&mut self, edition: &mut Edition) -> Result<()> {
        self.quietly(self.limits.heap_bytes, |machine| {
            let mut other =
                Population::vacant(&Both::default(), Both::default(), edition.image.classes.len());
            machine.swap_edition(edition);
            machine.swap_population(&mut other);
            let outcome =
                guarded(|| machine.make_default_objects(machine.image().registry.class_ids()));
            machine.swap_population(&mut other);
            machine.swap_edition(edition);
            machine.discard(other, &Survivors::default());
            outcome
        })
    }

    /// The default object, or the component of one, that an object began as a copy of.
    fn template_of(&self, object: ObjectRef) -> ObjectRef {
        let as_component = object.outer().and_then(|outer| {
            let offsets = &outer.class().get().memory.components;
            let offset = offsets.iter().find(|it| outer.component_at(**it) == Some(object))?;
            with_stack(|| self.template_of(outer)).component_at(*offset)
        });
        as_component
            .filter(|it| it.class() == object.class())
            .unwrap_or_else(|| self.defaults(&object.class()))
    }

    fn depart(&mut self, matching: &Matching, catalog: &mut Catalog) -> Result<Departure> {
        let (image, mut migrants) = (self.image(), Vec::new());
        for old in self.all_objects().into_iter().filter(|it| !it.is_template()) {
            let heir = matching
                .heir(self, catalog, &old.class())
                .filter(|it| it.class.definition.is_concrete());
            let template = heir.filter(|_| old.is_usable()).map(|_| self.template_of(old));
            // A reference to a destroyed object stays one, even if its class goes.
            let mut lineage = image.registry.lineage(old.class().id);
            let nearest = lineage.find_map(|id| matching.heir(self, catalog, image.class(id)));
            let class = nearest.ok_or_else(|| error!(ErrorKind::Load, "`Object` is gone"))?.class;
            migrants.push(Migrant {
                old,
                number: catalog.class(image, old.class().id).number,
                class,
                template,
            });
        }
        let components = |id| {
            let entry = catalog.class(image, id);
            let places =
                entry.places.iter().enumerate().filter(|(_, it)| it.role == Role::Component);
            (entry.number, places.map(|(position, it)| (position, it.offset)).collect())
        };
        let classes = image.registry.class_ids().map(components).collect();
        let mut encoder = Encoder::new(self, catalog);
        encoder.all_waits()?;
        for migrant in migrants.iter().filter(|it| it.template.is_some()) {
            encoder.members(migrant.old, migrant.template)?;
        }
        let (body, numberings) = encoder.finish();
        Ok(Departure { body, numberings, migrants, classes })
    }
}

/// The new population as it is built. The new edition is in place.
struct Arrival<'a> {
    departure: &'a Departure,
    old: &'a Population,
    matching: &'a Matching,
    /// For each old template by its index, the new one.
    templates: HashMap<u32, ObjectRef>,
    /// Each object with members, its heir that has no Rust struct yet, and both their templates.
    moved: Vec<(ObjectRef, ObjectRef, [ObjectRef; 2])>,
}

impl Arrival<'_> {
    fn read(&mut self, machine: &mut Machine, mismatches: &mut Mismatches) -> Result<()> {
        let Departure { body, numberings, migrants, .. } = self.departure;
        machine.objects.set_free(&numberings[0].free);
        self.make_templates(machine)?;
        for &Migrant { old, class, template, .. } in migrants {
            let new = machine.allocate_at(old.index() as usize, &class, false)?;
            new.set_identity(
                old.number(),
                if template.is_some() { old.state() } else { ObjectState::Dead },
            );
            if let Some(before) = template {
                let after =
                    self.templates.get(&before.index()).copied().filter(|it| it.class() == class);
                let after = after.unwrap_or_else(|| machine.defaults(&class));
                self.moved.push((old, new, [before, after]));
                // SAFETY: the two are of one class, and the new one's slots are zero.
                unsafe { copy_defaults(after, new) };
                class
                    .memory
                    .components
                    .iter()
                    .for_each(|offset| new.set_component_at(*offset, None));
            }
            machine.set_rooted(new, self.old.objects.is_rooted(old));
            if old.is_renamed() || template.is_none() && old.class().name() != class.name() {
                machine.objects.rename(new, self.old.objects.name(old).to_string().into());
            }
        }
        let objects: Vec<_> = (0..numberings[0].generations.len())
            .map(|index| {
                machine.objects.at(index).filter(|_| numberings[0].generations[index] != 0)
            })
            .collect();
        let heir = |old: ObjectRef| objects[old.index() as usize];
        for Migrant { old, .. } in migrants {
            heir(*old).into_iter().for_each(|new| new.set_outer(old.outer().and_then(heir)));
        }
        machine.singletons =
            self.old.singletons.iter().filter_map(|(ty, old)| Some((*ty, heir(*old)?))).collect();
        machine.destroyed = self.old.destroyed.iter().copied().filter_map(heir).collect();
        machine.waits.count = self.old.waits.count;

        let mut decoder = Decoder::new(machine, self.matching, Input::new(body), mismatches);
        (decoder.objects, decoder.stale_objects) = (objects.clone(), &numberings[0].stale);
        decoder.all_waits(&numberings[1])?;
        decoder.machine.waits.count = self.old.waits.count;
        migrants
            .iter()
            .filter(|it| it.template.is_some())
            .try_for_each(|it| decoder.members(it.number, heir(it.old)))
    }

    /// Makes the default objects afresh, and gives them the old ones' handles.
    fn make_templates(&mut self, machine: &mut Machine) -> Result<()> {
        let (registry, mut pairs) = (&machine.image().registry, Vec::new());
        machine
            .make_default_objects(registry.class_ids().filter(|id| registry[*id].info.is_native))?;
        for (state, (number, _)) in self.old.classes.iter().zip(&self.departure.classes) {
            let Some((old, found)) =
                state.default_object.zip(self.matching.classes[*number].as_ref())
            else {
                continue;
            };
            let counter = &mut machine.classes[found.class.id.index()].next_number;
            *counter = state.next_number.max(*counter);
            pairs.push((old, found.class));
            // The host may have changed a Rust class's defaults, which its children then start from.
            if found.class.definition.info.is_native
                && found.class.memory.rust_types == old.class().memory.rust_types
            {
                let new = machine.defaults(&found.class);
                found.class.memory.host_fields.iter().for_each(|field| copy_field(field, old, new));
            }
        }
        machine.make_default_objects(registry.class_ids())?;

        let mut pairs: Vec<_> =
            pairs.into_iter().map(|(old, class)| (old, machine.defaults(&class))).collect();
        let mut has_moved = foldhash::HashSet::default();
        while let Some((old, new)) = pairs.pop() {
            let (number, components) = &self.departure.classes[old.class().id.index()];
            let Some(found) =
                self.matching.classes[*number].as_ref().filter(|it| it.class == new.class())
            else {
                continue;
            };
            for (position, offset) in components {
                let after = found.places[*position]
                    .as_ref()
                    .and_then(|place| new.component_at(place.offset));
                pairs.extend(old.component_at(*offset).zip(after));
            }
            self.templates.insert(old.index(), new);
            if has_moved.insert(new.to_slot()) {
                machine.objects.relocate(new, old.index());
            }
        }
        // The entries of the templates that are gone can be used again.
        for index in self.departure.numberings[0].used() {
            if self.old.objects.at(index).is_some_and(ObjectRef::is_template)
                && machine.objects.at(index).is_none()
            {
                machine.objects.vacate(index as u32);
            }
        }
        Ok(())
    }

    /// From here on the old population is only good for freeing. Gives the new components.
    fn commit(&self, machine: &mut Machine, mismatches: &mut Mismatches) -> Vec<Obj> {
        for &(old, new, _) in &self.moved {
            let [from, to] = [old, new].map(|object| object.at::<u8>(OBJECT_HEADER_BYTES as i32));
            // SAFETY: both classes have the same Rust struct, which from now on only the new has.
            unsafe { to.copy_from_nonoverlapping(from, new.class().memory.native.size) };
            machine.forget_struct(old);
        }
        machine.move_roots(self.old);
        let (mut plans, mut added) = (HashMap::default(), Vec::new());
        for &(_, object, [before, after]) in &self.moved {
            let outcome = guarded(|| {
                let plan = plans
                    .entry((before.index(), after.index()))
                    .or_insert_with(|| FieldPlan::new(machine, before, after));
                plan.apply(machine, object, after, mismatches);
                for offset in
                    object.class().get().memory.components.iter().filter(|_| object.is_valid())
                {
                    if let (None, Some(template)) =
                        (object.component_at(*offset), after.component_at(*offset))
                    {
                        let component = machine.copy_template(
                            &template.class(),
                            Some(template),
                            Some(object),
                            false,
                        )?;
                        object.set_component_at(*offset, Some(component));
                        added.push(Obj::from_key(machine.key_of(component)));
                    }
                }
                Ok(())
            });
            if let Err(error) = outcome {
                mismatches.add(MismatchKind::Value, object.class().name(), error.message());
            }
        }
        added
    }
}
