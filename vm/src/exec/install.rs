//! Linking new definitions into a VM: all of them, or none.
//!
//! The new image is built beside the old one, and put in its place only once it is verified. If
//! making the default objects fails after that, the old one comes back.

use bpvm_model::bytecode::{Bytecode, Program, verify};
use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::registry::{FunctionFlags, Registry, Storage};
use bpvm_model::types::{ClassId, FunctionId, PropertyId};
use bpvm_model::value::Value;
use bpvm_platform::with_stack;

use super::Machine;
use super::abi::link_function;
use super::limits::Limits;
use super::segments::Segment;
use crate::heap::ObjectRef;
use crate::image::{Image, Keeper, LinkedClass};

pub(super) fn refused(reason: impl std::fmt::Display) -> Error {
    error!(ErrorKind::Load, "{reason}")
}

pub(super) fn check_scripts_only(old: &Registry, new: &Registry) -> Result<()> {
    // Offsets into host structs and thunks are trusted, so only registration may add them.
    let adds_natives = new.classes.iter().skip(old.classes.len()).any(|it| it.native.is_some())
        || new.functions.iter().skip(old.functions.len()).any(|it| it.native.is_some())
        || (new.properties.iter().skip(old.properties.len()))
            .any(|it| !matches!(it.storage, Storage::Script));
    if new.vm != old.vm || !new.extends(old) || adds_natives || new.rust_types != old.rust_types {
        return Err(refused("the program was not compiled for this VM as it is now"));
    }
    Ok(())
}

/// How much of a property a default sets.
#[derive(Clone, Copy)]
enum Part<'a> {
    Whole,
    /// One entry of a map, with its key.
    Entry(&'a Value),
    /// Of a struct, only the fields that the value has.
    GivenFields,
}

impl Machine {
    /// Links a compiled program. No call may be under way.
    pub(crate) fn install(&mut self, program: Program) -> Result<()> {
        check_scripts_only(&self.image().registry, &program.registry)?;
        self.extend(program)
    }

    /// Links whatever the program's registry adds to the VM's. No call may be under way.
    pub(crate) fn extend(&mut self, program: Program) -> Result<()> {
        self.change_program(|machine| machine.link_additions(program))
    }

    fn link_additions(&mut self, Program { registry, bodies }: Program) -> Result<()> {
        let image =
            link_definitions(&self.keeper, self.image(), registry, &bodies).map_err(refused)?;

        self.population.set_class_count(image.classes.len());
        self.population.end_lease();
        let previous = self.edition.replace_image(self.keeper.keep(image));
        let constants = self.edition.constants.count();

        let limits = self.budget.limits();
        self.set_limits(Limits { steps: u64::MAX, ..limits });
        let outcome = self.scope(|machine| {
            machine.link_bodies(bodies)?;
            machine.make_default_objects(
                machine.linked_image().registry.class_ids().skip(previous.classes.len()),
            )
        });
        self.set_limits(limits);

        if outcome.is_err() {
            self.population.set_class_count(previous.classes.len());
            self.collect_everything();
            self.edition.constants.release_from(&mut self.heap, constants);
            self.heap.layouts.forget_types();
            self.edition.replace_image(previous);
            self.population.end_lease();
        }
        if outcome.is_ok() {
            self.extend_compiling();
        }
        outcome.map_err(refused)
    }

    /// Within a scope, and with the bodies' image in place.
    pub(super) fn link_bodies(&mut self, bodies: Vec<(FunctionId, Bytecode)>) -> Result<()> {
        let outcome = bodies.into_iter().try_for_each(|(id, bytecode)| {
            let image = self.linked_image();
            let function = image.function(id);
            let code = self.link_code(function, bytecode);
            code.map(|code| function.give_code(code))
                .map_err(|it| it.about(format_args!("`{}`", function.name)))
        });
        self.edition.constants.stop_sharing();
        outcome
    }

    /// Within a scope. Passes over those that are there.
    pub(crate) fn make_default_objects(
        &mut self,
        classes: impl Iterator<Item = ClassId>,
    ) -> Result<()> {
        for class in classes {
            self.default_object(class, 0).map(drop)?;
        }
        Ok(())
    }

    /// A class's default object, made first if need be, after its parent's and its components'.
    fn default_object(&mut self, id: ClassId, depth: usize) -> Result<ObjectRef> {
        if let Some(object) = self.population.default_object(id) {
            return Ok(object);
        }
        let image = self.linked_image();
        let class = image.class(id);
        if depth > self.image().classes.len() {
            return Err(refused(format_args!(
                "the components of `{}` nest without end",
                class.name()
            )));
        }
        let object = with_stack(|| self.make_default_object(class, depth))?;
        self.population.set_default_object(object);
        Ok(object)
    }

    fn make_default_object(&mut self, class: &LinkedClass, depth: usize) -> Result<ObjectRef> {
        let image = self.linked_image();
        let definition = &class.definition;
        let parent =
            definition.parent.map(|parent| self.default_object(parent, depth + 1)).transpose()?;
        let object = self.copy_template(class, parent, None, true)?;
        self.pin(object);
        for id in definition.properties() {
            let field = &image.registry[id].field;
            let storage = image.registry[id].storage;
            let value = match storage {
                _ if let Some(component) = image.registry.component_class(class.id, id) => {
                    self.default_component(object, component, depth)?
                }
                Storage::Script => image.registry.initial_value(field),
                _ => continue,
            };
            self.set_default(object, &[id], &value, Part::Whole)?;
        }
        for &(id, component) in &definition.component_classes {
            let value = self.default_component(object, component, depth)?;
            self.set_default(object, &[id], &value, Part::Whole)?;
            // What the parents have said of the component holds for the new one too.
            for ancestor in
                Vec::from_iter(image.registry.lineage(class.id).skip(1)).into_iter().rev()
            {
                self.set_defaults(object, ancestor, |path| path[0] == id)?;
            }
        }
        self.set_defaults(object, class.id, |_| true)?;
        Ok(object)
    }

    fn default_component(
        &mut self,
        owner: ObjectRef,
        class: ClassId,
        depth: usize,
    ) -> Result<Value> {
        let template = self.default_object(class, depth + 1)?;
        let copy = self.copy_template(&template.class(), Some(template), Some(owner), true)?;
        Ok(Value::Object(self.handle_of(copy)))
    }

    fn set_defaults(
        &mut self,
        object: ObjectRef,
        id: ClassId,
        is_wanted: impl Fn(&[PropertyId]) -> bool,
    ) -> Result<()> {
        let registry = &self.linked_image().registry;
        let class = &registry[id];
        // A Rust class starts from its own `Default`, and not from its parent's default object.
        let sources: Vec<_> =
            registry.lineage(id).take(if class.info.is_native { usize::MAX } else { 1 }).collect();
        let configured = sources
            .iter()
            .rev()
            .filter_map(|it| registry.configured.get(it))
            .flatten()
            .map(|(path, value)| (path, value, Part::GivenFields));
        let whole = class.defaults.iter().map(|(path, value)| (path, value, Part::Whole));
        let entries = class
            .default_entries
            .iter()
            .map(|(path, [key, value])| (path, value, Part::Entry(key)));
        for (path, value, part) in
            whole.chain(entries).chain(configured).filter(|it| !it.0.is_empty() && is_wanted(it.0))
        {
            self.set_default(object, path, value, part)?;
        }
        Ok(())
    }

    /// Sets the last property of `path`, on the component that the others lead to.
    fn set_default(
        &mut self,
        mut object: ObjectRef,
        path: &[PropertyId],
        value: &Value,
        part: Part<'_>,
    ) -> Result<()> {
        let image = self.linked_image();
        let class = object.class();
        for (index, id) in path.iter().enumerate() {
            let property = &image.registry[*id];
            let offset = image.offset(*id);
            if image.registry.is_setting(*id) {
                // The library reads it from the registry.
                return Ok(());
            }
            let is_stored = !matches!(property.storage, Storage::Accessor { .. });
            if !is_stored || !object.class().is_a(image.class(property.owner)) {
                break;
            }
            if index + 1 == path.len() {
                let outcome = match part {
                    Part::Whole => self.set_property_or_entry(object, *id, None, value),
                    Part::Entry(key) => self.set_property_or_entry(object, *id, Some(key), value),
                    Part::GivenFields => self
                        .get_segment(object, &Segment::new(&image, *id))
                        .and_then(|mut whole| {
                            whole.overlay(value);
                            self.set_property_or_entry(object, *id, None, &whole)
                        }),
                };
                return outcome
                    .map_err(|error| error.about(format_args!("a default of `{}`", class.name())));
            }
            let position = object.class().memory.components.iter().position(|it| *it == offset);
            let Some(component) = position.and_then(|position| object.components().nth(position))
            else {
                break;
            };
            object = component;
        }
        Err(refused(format_args!("a default of `{}` names none of its properties", class.name())))
    }
}

/// The image with the registry's additions, their bodies verified but not yet linked.
pub(super) fn link_definitions(
    keeper: &Keeper,
    old: &Image,
    registry: Registry,
    bodies: &[(FunctionId, Bytecode)],
) -> Result<Image, String> {
    for definition in &registry.structs[old.registry.structs.len()..] {
        let leaves = definition.fields.iter().flat_map(|field| registry.leaves(&field.ty));
        let is_traced = definition.fields.iter().any(|field| registry.is_traced(&field.ty));
        let is_laid_out = definition.fields.is_empty() || leaves.eq(&definition.leaves);
        if definition.leaves.is_empty() || !is_laid_out || is_traced != definition.is_traced {
            return Err(format!("the struct `{}` is not laid out", definition.info.name));
        }
    }
    let mut image = Image { registry, ..old.clone() };
    let registry = &image.registry;
    for id in registry.function_ids().skip(old.functions.len()) {
        image.functions.push(keeper.keep(link_function(
            registry,
            id,
            registry.functions[id.index()].clone(),
        )));
    }
    image.link_classes(keeper)?;
    let registry = &image.registry;
    for (id, bytecode) in bodies {
        let has_no_body = FunctionFlags::ABSTRACT | FunctionFlags::EMPTY_BODY;
        if id.index() < old.functions.len() || registry[*id].flags.intersects(has_no_body) {
            return Err(format!("`{}` cannot be given a body", registry.qualified_name(*id)));
        }
        verify(registry, &registry[*id], bytecode).map_err(|reason| {
            format!("invalid bytecode in `{}`: {reason}", registry.qualified_name(*id))
        })?;
    }
    Ok(image)
}
