//! Describes a VM's types in a schema, each as it is first needed.
//!
//! So a file names only the types that it holds. The catalog also keeps the steps for each class
//! and each wait, and is used again from one snapshot to the next.

use std::sync::Arc;

use bpvm_model::registry::Registry;
use bpvm_model::types::{ClassId, FunctionId, Type};
use bpvm_platform::with_stack;
use foldhash::HashMap;

use super::place::PropertyPlace;
use super::policy::{Fields, Policy};
use super::schema::{
    ClassShape, EnumShape, FunctionRole, FunctionShape, Label, Member, Role, Schema, Shape,
    StructShape, WaitShape,
};
use super::steps::{FrameSteps, Steps};
use crate::exec::Machine;
use crate::image::{Function, Image, Linked, Store, Treatment};

pub(crate) struct ClassEntry {
    /// Its place in the schema.
    pub number: usize,
    pub places: Vec<PropertyPlace>,
    /// For those, where the policy is not sparse.
    pub steps: Steps,
    /// The offsets of the fields that are declared `stored`, and what writes each.
    pub stored: Vec<(i32, Store)>,
}

pub(crate) struct FunctionEntry {
    pub number: usize,
    pub role: FunctionRole,
    pub inputs: Vec<Type>,
    /// For each of its waits.
    pub frames: Vec<Option<FrameSteps>>,
    /// What stands for it in a hash.
    pub name_hash: u64,
}

/// An entry stays where it is for as long as the catalog, which outlives the encoders that use it.
pub(crate) struct Catalog {
    pub policy: Policy,
    pub schema: Arc<Schema>,
    pub task: Type,
    classes: Vec<Option<Arc<ClassEntry>>>,
    /// By address, since not every function has an id.
    functions: HashMap<usize, Arc<FunctionEntry>>,
    /// The same entries, for the functions that have one.
    by_id: Vec<Option<Linked<FunctionEntry>>>,
    values: HashMap<Type, Shape>,
}

/// The types of a function's inputs. An awaiter's first is its wait.
pub(crate) fn input_types(
    registry: &Registry,
    function: &Function,
    role: FunctionRole,
) -> Vec<Type> {
    let mut types: Vec<_> = function.definition.inputs().map(|(ty, _)| ty).collect();
    if role == FunctionRole::Awaiter {
        types[0] = registry.task_type();
    }
    types
}

impl Catalog {
    pub fn new(image: &Image, policy: Policy) -> Self {
        Self {
            policy,
            schema: Arc::default(),
            task: image.registry.task_type(),
            classes: vec![None; image.classes.len()],
            functions: HashMap::default(),
            by_id: vec![None; image.functions.len()],
            values: HashMap::default(),
        }
    }

    fn schema(&mut self) -> &mut Schema {
        Arc::make_mut(&mut self.schema)
    }

    fn shape(&mut self, registry: &Registry, ty: &Type) -> Shape {
        let mut part = |ty| with_stack(|| self.shape(registry, ty));
        match ty {
            Type::Bool => Shape::Bool,
            Type::Int => Shape::Int,
            Type::Float => Shape::Float,
            Type::String => Shape::String,
            Type::Name => Shape::Name,
            Type::Object(_) => Shape::Object,
            Type::Weak(_) => Shape::Weak,
            Type::Class(_) => Shape::Class,
            Type::Delegate(_) => Shape::Delegate,
            Type::Array(element) => Shape::Array(part(element).into()),
            Type::Set(element) => Shape::Set(part(element).into()),
            Type::Map(entry) => Shape::Map((part(&entry.0), part(&entry.1)).into()),
            _ if self.is_task(ty) => Shape::Task,
            _ if let Some(shape) = self.values.get(ty) => shape.clone(),
            _ if let Some(inner) = registry.inside_optional(ty) => {
                Shape::Optional(with_stack(|| self.shape(registry, inner)).into())
            }
            Type::Struct(_) if let Some(id) = registry.enum_of(ty) => {
                let mut number_of = |ty: Type| match with_stack(|| self.shape(registry, &ty)) {
                    Shape::Enum(number) | Shape::Struct(number) => number,
                    _ => unreachable!("an enum and a struct have numbers"),
                };
                let payloads = registry[id].variants.iter().flat_map(|it| &it.payloads);
                let payloads =
                    payloads.map(|it| it.map(|it| number_of(Type::Struct(it.id)))).collect();
                let shape = Shape::Variants(number_of(Type::Enum(id)), payloads);
                self.remember(ty, shape)
            }
            Type::Enum(id) => {
                let label = Label::of(&registry[*id].info);
                let entries = &registry[*id].entries;
                let entries = entries.iter().map(|(name, it)| (name.clone(), it.1)).collect();
                self.schema().enums.push(EnumShape { label, entries });
                self.remember(ty, Shape::Enum(self.schema.enums.len() - 1))
            }
            Type::Struct(id) => {
                let mut fields = Vec::new();
                for field in &registry[*id].fields {
                    if self.policy.writes(registry, field) {
                        fields.push(self.member(registry, Label::of(&field.info), &field.ty));
                    }
                }
                let label = Label::of(&registry[*id].info);
                self.schema().structs.push(StructShape { label, fields });
                self.remember(ty, Shape::Struct(self.schema.structs.len() - 1))
            }
        }
    }

    /// Where only lasting fields are written, a task is a struct whose one field is transient.
    #[inline]
    pub fn is_task(&self, ty: &Type) -> bool {
        self.policy.fields != Fields::Lasting && *ty == self.task
    }

    fn remember(&mut self, ty: &Type, shape: Shape) -> Shape {
        self.values.entry(ty.clone()).or_insert(shape).clone()
    }

    fn member(&mut self, registry: &Registry, label: Label, ty: &Type) -> Member {
        Member { label, role: Role::Value, shape: with_stack(|| self.shape(registry, ty)) }
    }

    #[inline(always)]
    pub fn class(&mut self, image: &Image, id: ClassId) -> Linked<ClassEntry> {
        match &self.classes[id.index()] {
            Some(entry) => Linked::to(entry),
            None => self.describe_class(image, id),
        }
    }

    #[cold]
    fn describe_class(&mut self, image: &Image, id: ClassId) -> Linked<ClassEntry> {
        let registry = &image.registry;
        let places = PropertyPlace::all(image, id, self.policy);
        let property = |place: &PropertyPlace| {
            let label = Label::of(&registry[place.id].field.info);
            Member { role: place.role, ..self.member(registry, label, &place.ty) }
        };
        let properties = places.iter().map(property).collect();
        let mut names = Vec::new();
        let mut stored = Vec::new();
        for field in &*image.class(id).memory.unreflected {
            if let Treatment::Stored(store, _) = field.treatment {
                names.extend((self.policy.fields == Fields::All).then(|| field.name.clone()));
                stored.push((field.offset as i32, store));
            }
        }
        let mut steps = Steps::default();
        for (part, place) in places.iter().enumerate() {
            steps.add_property(registry, place, part);
        }
        let entry =
            Arc::new(ClassEntry { number: self.schema.classes.len(), places, steps, stored });
        let label = Label::of(&registry[id].info);
        self.schema().classes.push(ClassShape { label, properties, stored: names });
        Linked::to(self.classes[id.index()].insert(entry))
    }

    #[inline(always)]
    pub fn function(&mut self, machine: &Machine, function: &Function) -> Linked<FunctionEntry> {
        match self.by_id.get(function.id.index()) {
            Some(Some(entry)) => *entry,
            _ => self.find_function(machine, function),
        }
    }

    #[inline(never)]
    fn find_function(&mut self, machine: &Machine, function: &Function) -> Linked<FunctionEntry> {
        let entry = match self.functions.get(&std::ptr::from_ref(function).addr()) {
            Some(entry) => Linked::to(&**entry),
            None => self.describe_function(machine, function),
        };
        if let Some(place) = self.by_id.get_mut(function.id.index()) {
            *place = Some(entry);
        }
        entry
    }

    #[cold]
    fn describe_function(
        &mut self,
        machine: &Machine,
        function: &Function,
    ) -> Linked<FunctionEntry> {
        let image = machine.image();
        let definition = &function.definition;
        let registry = &image.registry;
        let (role, owner) = if function.id == FunctionId::UNLISTED {
            let dispatcher = machine.edition.dispatcher_of(function);
            let role =
                if function.is_method() { FunctionRole::Closure } else { FunctionRole::Awaiter };
            (role, dispatcher.map(|id| registry[id].owner))
        } else {
            (FunctionRole::Declared, definition.owner)
        };

        let types = input_types(registry, function, role);
        let object = definition.owner.map(|_| Label { name: "self".into(), is_native: false });
        let labels =
            object.into_iter().chain(definition.parameters.iter().map(|it| Label::of(&it.info)));
        let inputs =
            labels.zip(&types).map(|(label, ty)| self.member(registry, label, ty)).collect();
        let mut waits = Vec::new();
        for point in function.wait_points() {
            let values = point.values.iter().map(|value| {
                let label = Label { name: value.name.clone(), is_native: false };
                self.member(registry, label, &value.ty)
            });
            waits.push(WaitShape { landmarks: point.landmarks.clone(), values: values.collect() });
        }
        let shape = FunctionShape {
            role,
            owner: owner.map(|owner| self.class(image, owner).number),
            label: Label { name: registry.lasting_name(definition), ..Label::of(&definition.info) },
            inputs,
            result: function.wait_layout().result.as_ref().map(|(_, ty)| self.shape(registry, ty)),
            waits,
            statement_hashes: function.statement_hashes(),
            copies: definition.lambda.as_ref().map(|lambda| lambda.copies),
        };
        if definition.lambda.is_some() && self.schema.lambdas.is_empty() {
            Arc::make_mut(&mut self.schema).lambdas = registry.all_lambdas();
        }
        let frames = (1..=function.wait_points().len() as u32)
            .map(|wait| FrameSteps::new(registry, function, wait, |_, _| true));
        let entry = Arc::new(FunctionEntry {
            number: self.schema.functions.len(),
            role,
            inputs: types,
            frames: frames.collect(),
            name_hash: xxhash_rust::xxh3::xxh3_64(
                definition.lambda.as_ref().map_or(&function.name, |it| &it.key).as_bytes(),
            ),
        });
        self.schema().functions.push(shape);
        Linked::to(self.functions.entry(std::ptr::from_ref(function).addr()).or_insert(entry))
    }
}
