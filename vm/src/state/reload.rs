//! Replacing all scripts under a running world. The world is written as for a snapshot, and read
//! back into the new classes; each Rust struct then moves over as it is.

use bpvm_model::bytecode::Program;
use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::Obj;
use bpvm_model::registry::Registry;
use bpvm_model::types::ClassId;
use bpvm_platform::with_stack;
use foldhash::HashMap;

use super::casualties::Casualties;
use super::codec::{
    Both, Catalog, Decoder, Encoder, Fields, Input, Matching, Mismatch, MismatchKind, Mismatches,
    Numbering, Policy, Role, spent_generations, vacant_population,
};
use super::host_fields::FieldPlan;
use super::structs::{StructField, Survivors, Transplants, dead_successor, discard};
use crate::exec::{Edition, Machine, Population};
use crate::heap::ObjectRef;
use crate::image::Image;
use crate::image::{Linked, LinkedClass};

/// A reload keeps all that a snapshot does, but leaves out what is at its default, so that a changed default
/// takes effect. Rust structs are moved rather than written, and what no longer fits is only reported.
const POLICY: Policy = Policy {
    fields: Fields::Script,
    is_sparse: true,
    must_fit: false,
    is_trusted: true,
    find_class: Registry::class_succeeding,
    find_lambda: Registry::lambda_succeeding,
    ..Policy::EVERYTHING
};

/// `EndPlay` can spawn actors of a removed class, so ending things is repeated until none is left. After so
/// many rounds no script runs any more, and so the rounds come to an end.
const ROUNDS_WITH_SCRIPTS: usize = 8;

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
    /// For each old class, the offsets of the properties whose defaults were a config file's.
    configured: Vec<Vec<i32>>,
}

/// No call may be under way. After an error the old scripts are in place.
pub(crate) fn reload(machine: &mut Machine, program: Program) -> Result<Migration> {
    machine.change_program(|machine| replace_scripts(machine, program))
}

fn replace_scripts(machine: &mut Machine, mut program: Program) -> Result<Migration> {
    program.registry.follow_lambdas(&machine.image().registry);
    // Garbage needs no new home, and its loss no report.
    machine.collect_everything();
    let mut edition = machine
        .with_collector_suspended(machine.budget.limits().heap_bytes, |machine| {
            machine.link_edition(program)
        })?;
    let outcome = move_to(machine, &mut edition);
    // By now it is the old one, unless that has failed.
    machine.discard_edition(edition);
    outcome.map_err(|error| error!(ErrorKind::Load, "{error}"))
}

fn matched(machine: &mut Machine, edition: &mut Edition, catalog: &Catalog) -> Matching {
    machine.swap_edition(edition);
    let matching = Matching::new(machine, catalog.schema(), POLICY);
    machine.swap_edition(edition);
    matching
}

fn move_to(machine: &mut Machine, edition: &mut Edition) -> Result<Migration> {
    let catalog = Catalog::new(machine.image(), POLICY);
    let mut mismatches = Mismatches::default();
    let image = machine.edition.shared_image();
    for id in image.registry.class_ids() {
        _ = catalog.class(&image, id);
    }
    let mut room = machine.budget.limits().heap_bytes;
    let mut round = 0;
    let matching = loop {
        for function in machine
            .population
            .waits
            .indices()
            .filter_map(|index| machine.population.waits[index].function())
        {
            catalog.function(machine, function);
        }
        let matching = matched(machine, edition, &catalog);
        let casualties = Casualties::find(machine, &catalog, &matching);
        if casualties.is_empty() {
            break matching;
        }
        if round == 0 {
            // Nothing ends until the last thing that could refuse the new scripts has been tried.
            try_default_objects(machine, edition)?;
            check_room(machine, &catalog, &matching)?;
            room = usize::MAX;
        }
        let limit = (round >= ROUNDS_WITH_SCRIPTS).then(|| {
            error!(FaultKind::BudgetExceeded, "what a reload ends keeps making more to end")
        });
        if let Err(limit) = machine.scope(|machine| casualties.end(machine, limit, &mut mismatches))
        {
            machine.handlers.report(limit);
        }
        machine.collect_everything();
        round += 1;
    };

    let departure = machine
        .with_collector_suspended(usize::MAX, |machine| depart(machine, &matching, &catalog))?;
    // Writing the world has added to the catalog.
    let matching = matched(machine, edition, &catalog);
    machine.stop_compiling();
    let outcome = machine.with_collector_suspended(room, |machine| {
        let mut other = vacant_population(
            &departure.numberings,
            spent_generations(&machine.population),
            edition.image().classes.len(),
        );
        other.set_holds_destroyed(machine.population.holds_destroyed());
        machine.swap_edition(edition);
        machine.swap_population(&mut other);
        let mut arrival = Arrival {
            departure: &departure,
            old: &other,
            matching: &matching,
            templates: HashMap::default(),
            moved: Vec::new(),
        };
        let outcome = Transplants::run(machine, |machine, transplants| {
            arrival.read(machine, transplants, &mut mismatches)
        });
        let components = outcome.map(|()| arrival.commit(machine, &mut mismatches));
        if components.is_err() {
            machine.swap_population(&mut other);
            machine.swap_edition(edition);
        }
        discard(machine, other, &Survivors::default());
        components
    });
    machine.start_compiling();
    outcome.map(|components| Migration { mismatches: mismatches.finish(), components })
}

fn check_room(machine: &Machine, catalog: &Catalog, matching: &Matching) -> Result<()> {
    let successors = machine
        .population
        .objects
        .to_vec()
        .into_iter()
        .filter_map(|it| matching.successor(machine, catalog, &it.class()));
    let bytes = successors.map(|it| it.class.memory.cost).sum::<usize>();
    let limit = machine.budget.limits().heap_bytes;
    if bytes > limit {
        return Err(error!(
            FaultKind::OutOfMemory,
            "the objects would take the script heap past its limit of {limit}"
        ));
    }
    Ok(())
}

fn try_default_objects(machine: &mut Machine, edition: &mut Edition) -> Result<()> {
    machine.with_collector_suspended(machine.budget.limits().heap_bytes, |machine| {
        let mut other =
            vacant_population(&Both::default(), Both::default(), edition.image().classes.len());
        machine.swap_edition(edition);
        machine.swap_population(&mut other);
        let outcome =
            guarded(|| machine.make_default_objects(machine.linked_image().registry.class_ids()));
        machine.swap_population(&mut other);
        machine.swap_edition(edition);
        discard(machine, other, &Survivors::default());
        outcome
    })
}

/// The default object, or the component of one, that an object began as a copy of.
pub(super) fn template_of(machine: &Machine, object: ObjectRef) -> ObjectRef {
    let as_component = object.outer().and_then(|outer| {
        let offsets = &outer.class().memory.components;
        let offset = offsets.iter().find(|it| outer.component_at(**it) == Some(object))?;
        with_stack(|| template_of(machine, outer)).component_at(*offset)
    });
    as_component
        .filter(|it| it.class() == object.class())
        .unwrap_or_else(|| machine.defaults(&object.class()))
}

fn depart(machine: &mut Machine, matching: &Matching, catalog: &Catalog) -> Result<Departure> {
    let image = machine.linked_image();
    let mut migrants = Vec::new();
    for old in machine.population.objects.to_vec().into_iter().filter(|it| !it.is_template()) {
        let successor = matching
            .successor(machine, catalog, &old.class())
            .filter(|it| it.class.definition.is_concrete());
        let template = successor.filter(|_| old.is_usable()).map(|_| template_of(machine, old));
        // A reference to a destroyed object stays one, even if its class goes.
        let mut lineage = image.registry.lineage(old.class().id);
        let nearest = lineage.find_map(|id| matching.successor(machine, catalog, image.class(id)));
        let class = nearest.ok_or_else(|| error!(ErrorKind::Load, "`Object` is gone"))?.class;
        migrants.push(Migrant {
            old,
            number: catalog.class(&image, old.class().id).number,
            class,
            template,
        });
    }
    let components = |id| {
        let entry = catalog.class(&image, id);
        let places = entry.places.iter().enumerate().filter(|(_, it)| it.role == Role::Component);
        (entry.number, places.map(|(position, it)| (position, it.offset)).collect())
    };
    let classes = image.registry.class_ids().map(components).collect();
    let mut encoder = Encoder::new(machine, catalog, None);
    encoder.all_waits()?;
    for migrant in migrants.iter().filter(|it| it.template.is_some()) {
        encoder.members(migrant.old, migrant.template)?;
    }
    let (body, numberings) = encoder.finish();
    let configured = image.registry.class_ids().map(|id| configured_offsets(&image, id)).collect();
    Ok(Departure { body, numberings, migrants, classes, configured })
}

fn configured_offsets(image: &Image, class: ClassId) -> Vec<i32> {
    let registry = &image.registry;
    let all = registry.lineage(class).filter_map(|it| registry.configured.get(&it)).flatten();
    all.map(|(path, _)| image.offset(path[0])).collect()
}

/// The new population as it is built. The new edition is in place.
struct Arrival<'a> {
    departure: &'a Departure,
    old: &'a Population,
    matching: &'a Matching,
    /// For each old template by its index, the new one.
    templates: HashMap<u32, ObjectRef>,
    /// Each new object with members, and its template before and after.
    moved: Vec<(ObjectRef, [ObjectRef; 2])>,
}

impl Arrival<'_> {
    fn read(
        &mut self,
        machine: &mut Machine,
        transplants: &mut Transplants,
        mismatches: &mut Mismatches,
    ) -> Result<()> {
        let Departure { body, numberings, migrants, .. } = self.departure;
        machine.population.objects.set_free(&numberings[0].free);
        self.make_templates(machine)?;
        for &Migrant { old, class, template, .. } in migrants {
            let new = match template {
                Some(before) => {
                    let after = self
                        .templates
                        .get(&before.index())
                        .copied()
                        .filter(|it| it.class() == class);
                    let after = after.unwrap_or_else(|| machine.defaults(&class));
                    let new = transplants.add(machine, old, after)?;
                    self.moved.push((new, [before, after]));
                    new
                }
                None => dead_successor(machine, old, &class)?,
            };
            machine.set_rooted(new, self.old.objects.is_rooted(old));
            if old.is_renamed() || template.is_none() && old.class().name() != class.name() {
                machine
                    .population
                    .objects
                    .rename(new, self.old.objects.name(old).to_string().into());
            }
        }
        let objects: Vec<_> = (0..numberings[0].generations.len())
            .map(|index| {
                machine
                    .population
                    .objects
                    .at(index)
                    .filter(|_| numberings[0].generations[index] != 0)
            })
            .collect();
        let successor = |old: ObjectRef| objects[old.index() as usize];
        for Migrant { old, .. } in migrants {
            if let Some(new) = successor(*old) {
                new.set_outer(old.outer().and_then(successor));
            }
        }
        for singleton in self.old.singletons().iter().filter_map(|(_, old)| successor(*old)) {
            machine.population.add_singleton(singleton);
        }
        for destroyed in self.old.destroyed().iter().copied().filter_map(successor) {
            machine.population.note_destroyed(destroyed);
        }
        machine.population.waits.count = self.old.waits.count;

        let mut decoder = Decoder::new(machine, self.matching, Input::new(body), mismatches);
        decoder.objects = objects.clone();
        decoder.stale_objects = &numberings[0].stale;
        decoder.all_waits::<false>(&numberings[1])?;
        decoder.machine.population.waits.count = self.old.waits.count;
        for it in migrants.iter().filter(|it| it.template.is_some()) {
            decoder.members(it.number, successor(it.old))?;
        }
        Ok(())
    }

    /// Makes the default objects afresh, and gives them the old ones' handles.
    fn make_templates(&mut self, machine: &mut Machine) -> Result<()> {
        let registry = &machine.linked_image().registry;
        let mut pairs = Vec::new();
        machine
            .make_default_objects(registry.class_ids().filter(|id| registry[*id].info.is_native))?;
        for old in self.old.default_objects() {
            let old_class = old.class().id;
            let (number, _) = self.departure.classes[old_class.index()];
            let Some(found) = &self.matching.classes[number] else { continue };
            let next_number =
                self.old.next_number(old_class).max(machine.population.next_number(found.class.id));
            machine.population.set_next_number(found.class.id, next_number);
            pairs.push((old, found.class));
            // The host may have changed a Rust class's defaults, which its children then start from.
            if found.class.definition.info.is_native
                && found.class.memory.rust_types == old.class().memory.rust_types
            {
                let new = machine.defaults(&found.class);
                let configured = [
                    &self.departure.configured[old_class.index()][..],
                    &configured_offsets(machine.image(), found.class.id),
                ]
                .concat();
                for field in StructField::all(&found.class)
                    .filter(|field| !configured.contains(&field.offset()))
                {
                    field.copy(old, new);
                }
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
                machine.population.objects.relocate(new, old.index());
            }
        }
        // The entries of the templates that are gone can be used again.
        for index in self.departure.numberings[0].used() {
            if self.old.objects.at(index).is_some_and(ObjectRef::is_template)
                && machine.population.objects.at(index).is_none()
            {
                machine.population.objects.vacate(index as u32);
            }
        }
        Ok(())
    }

    /// From here on the old population is only good for freeing. Gives the new components.
    fn commit(&self, machine: &mut Machine, mismatches: &mut Mismatches) -> Vec<Obj> {
        machine.roots.move_to(&self.old.objects, &machine.population.objects);
        let mut plans = HashMap::default();
        let mut added = Vec::new();
        for &(object, [before, after]) in &self.moved {
            let outcome = guarded(|| {
                let plan = plans
                    .entry((before.index(), after.index()))
                    .or_insert_with(|| FieldPlan::new(machine, before, after));
                plan.apply(machine, object, after, mismatches);
                for offset in object.class().memory.components.iter().filter(|_| object.is_valid())
                {
                    if let Some(component) =
                        machine.add_missing_component(object, after, *offset)?
                    {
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
