//! Describes a VM's types in a schema, each as it is first needed.
//!
//! So a file names only the types that it holds. The catalog also keeps the steps for each class
//! and each wait, and is used again from one snapshot to the next.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use bpvm_model::registry::Registry;
use bpvm_model::types::{ClassId, Type};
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

/// Entries are filled in through a shared borrow, so an encoder can hold some while it asks for more.
pub(crate) struct Catalog {
    pub policy: Policy,
    pub task: Type,
    classes: Vec<OnceCell<Box<ClassEntry>>>,
    functions: Vec<OnceCell<Box<FunctionEntry>>>,
    /// The functions that have no id: for each dispatcher, that of its awaiters and that of its closures.
    unlisted: OnceCell<Vec<[OnceCell<Box<FunctionEntry>>; 2]>>,
    schema: RefCell<Arc<Schema>>,
    values: RefCell<HashMap<Type, Shape>>,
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

fn vacant<T: Default>(count: usize) -> Vec<T> {
    std::iter::repeat_with(T::default).take(count).collect()
}

impl Catalog {
    pub fn new(image: &Image, policy: Policy) -> Self {
        Self {
            policy,
            task: image.registry.task_type(),
            classes: vacant(image.classes.len()),
            functions: vacant(image.functions.len()),
            unlisted: OnceCell::new(),
            schema: RefCell::default(),
            values: RefCell::default(),
        }
    }

    /// All that has been described so far.
    pub fn schema(&self) -> Arc<Schema> {
        self.schema.borrow().clone()
    }

    /// Adds to one of the schema's lists, and gives the position there.
    fn add<T>(&self, list: impl FnOnce(&mut Schema) -> &mut Vec<T>, shape: T) -> usize {
        let mut schema = self.schema.borrow_mut();
        let list = list(Arc::make_mut(&mut schema));
        list.push(shape);
        list.len() - 1
    }

    fn remembered(&self, ty: &Type) -> Option<Shape> {
        self.values.borrow().get(ty).cloned()
    }

    pub fn shape(&self, registry: &Registry, ty: &Type) -> Shape {
        let part = |ty| with_stack(|| self.shape(registry, ty));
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
            _ if let Some(shape) = self.remembered(ty) => shape,
            _ if let Some(inner) = registry.inside_optional(ty) => {
                Shape::Optional(with_stack(|| self.shape(registry, inner)).into())
            }
            Type::Struct(_) if let Some(id) = registry.enum_of(ty) => {
                let number_of = |ty: Type| match with_stack(|| self.shape(registry, &ty)) {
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
                self.remember(
                    ty,
                    Shape::Enum(self.add(|it| &mut it.enums, EnumShape { label, entries })),
                )
            }
            Type::Struct(id) => {
                let mut fields = Vec::new();
                for field in &registry[*id].fields {
                    if self.policy.writes(registry, field) {
                        fields.push(self.member(registry, Label::of(&field.info), &field.ty));
                    }
                }
                let label = Label::of(&registry[*id].info);
                self.remember(
                    ty,
                    Shape::Struct(self.add(|it| &mut it.structs, StructShape { label, fields })),
                )
            }
        }
    }

    /// Where only lasting fields are written, a task is a struct whose one field is transient.
    #[inline]
    pub fn is_task(&self, ty: &Type) -> bool {
        self.policy.fields != Fields::Lasting && *ty == self.task
    }

    fn remember(&self, ty: &Type, shape: Shape) -> Shape {
        self.values.borrow_mut().entry(ty.clone()).or_insert(shape).clone()
    }

    fn member(&self, registry: &Registry, label: Label, ty: &Type) -> Member {
        Member { label, role: Role::Value, shape: with_stack(|| self.shape(registry, ty)) }
    }

    #[inline(always)]
    pub fn class(&self, image: &Image, id: ClassId) -> &ClassEntry {
        match self.classes[id.index()].get() {
            Some(entry) => entry,
            None => self.new_class(image, id),
        }
    }

    #[cold]
    #[inline(never)]
    fn new_class(&self, image: &Image, id: ClassId) -> &ClassEntry {
        self.classes[id.index()].get_or_init(|| self.describe_class(image, id))
    }

    #[cold]
    fn describe_class(&self, image: &Image, id: ClassId) -> Box<ClassEntry> {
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
        let label = Label::of(&registry[id].info);
        let number =
            self.add(|it| &mut it.classes, ClassShape { label, properties, stored: names });
        Box::new(ClassEntry { number, places, steps, stored })
    }

    #[inline(always)]
    pub fn function(&self, machine: &Machine, function: Linked<Function>) -> &FunctionEntry {
        match self.functions.get(function.id.index()).and_then(OnceCell::get) {
            Some(entry) => entry,
            None => self.other_function(machine, function),
        }
    }

    #[cold]
    #[inline(never)]
    fn other_function(&self, machine: &Machine, function: Linked<Function>) -> &FunctionEntry {
        let entry = self.functions.get(function.id.index());
        let entry = entry.unwrap_or_else(|| self.unlisted(machine, &function));
        entry.get_or_init(|| self.describe_function(machine, function))
    }

    fn unlisted(&self, machine: &Machine, function: &Function) -> &OnceCell<Box<FunctionEntry>> {
        let dispatcher = function.dispatcher.expect("a function with no id is a dispatcher's");
        let all = self.unlisted.get_or_init(|| vacant(machine.image().registry.properties.len()));
        &all[dispatcher.index()][usize::from(function.is_method())]
    }

    #[cold]
    fn describe_function(
        &self,
        machine: &Machine,
        function: Linked<Function>,
    ) -> Box<FunctionEntry> {
        let image = machine.image();
        let definition = &function.definition;
        let registry = &image.registry;
        let (role, owner) = if let Some(dispatcher) = function.dispatcher {
            let role =
                if function.is_method() { FunctionRole::Closure } else { FunctionRole::Awaiter };
            (role, Some(registry[dispatcher].owner))
        } else {
            (FunctionRole::Declared, definition.owner)
        };

        let types = input_types(registry, &function, role);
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
        if definition.lambda.is_some() && self.schema.borrow().lambdas.is_empty() {
            Arc::make_mut(&mut self.schema.borrow_mut()).lambdas = registry.all_lambdas();
        }
        let frames = (1..=function.wait_points().len() as u32)
            .map(|wait| FrameSteps::new(registry, function, wait, |_, _| true));
        Box::new(FunctionEntry {
            number: self.add(|it| &mut it.functions, shape),
            role,
            inputs: types,
            frames: frames.collect(),
            name_hash: xxhash_rust::xxh3::xxh3_64(
                definition.lambda.as_ref().map_or(&function.name, |it| &it.key).as_bytes(),
            ),
        })
    }
}
