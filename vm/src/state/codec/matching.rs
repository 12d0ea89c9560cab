//! Pairs what a schema names with what a program has now. Saves, snapshots and reloads share this.
//!
//! Names are compared once for each type, and not for each value. The result is lists of positions,
//! which the decoder only has to follow.

use std::sync::Arc;

use bpvm_model::bytecode::KeptValue;
use bpvm_model::bytecode::{Version, pair_waits};
use bpvm_model::name::Name;
use bpvm_model::registry::Lambda;
use bpvm_model::registry::{Field, Info, PropertyFlags, Registry};
use bpvm_model::types::{EnumId, StructId, Type};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::catalog::input_types;
use super::place::PropertyPlace;
use super::policy::{Fields, Policy};
use super::schema::{
    ClassShape, EnumShape, FunctionRole, FunctionShape, Member, Role, Schema, Shape, StructShape,
};
use super::steps::{FrameSteps, Steps, is_numeric};
use crate::exec::Machine;
use crate::image::{Function, Image, Linked, LinkedClass, Revive, Treatment, Unreflected};

pub(crate) struct EnumMatch {
    pub id: EnumId,
    /// Each old value's name, and its new value if it has one.
    pub entries: HashMap<i64, (Name, Option<i64>)>,
}

// In each of these, a list has an entry for each old member, which says where that goes.

pub(crate) struct StructMatch {
    pub id: StructId,
    /// Slots from the struct's start, and the new type.
    pub fields: Vec<Option<(usize, Type)>>,
    /// Whether it goes nowhere, although it has not been removed.
    pub is_stranded: Vec<bool>,
}

pub(crate) struct ClassMatch {
    pub class: Linked<LinkedClass>,
    pub places: Vec<Option<PropertyPlace>>,
    /// Whether it goes nowhere, although it has not been removed.
    pub is_stranded: Vec<bool>,
    /// For a policy that is not sparse.
    pub steps: Steps,
    pub stored: Vec<Option<(Unreflected, Revive)>>,
}

pub(crate) struct FunctionMatch {
    pub function: Linked<Function>,
    /// The new inputs' types.
    pub types: Vec<Type>,
    /// `None` if the old inputs do not give every new one a value.
    pub inputs: Option<Vec<Option<usize>>>,
    /// Only a lambda has these.
    pub copies: Option<Copies>,
    pub waits: Vec<Option<WaitMatch>>,
}

/// Where the object and the copies of a lambda go, and how many it has now.
pub(crate) struct Copies {
    targets: Vec<Option<usize>>,
    count: usize,
}

impl FunctionMatch {
    /// The input that each of a delegate's old bound values goes to. `None` unless they fill the first inputs.
    pub fn targets_of_bound(&self, bound: usize) -> Option<SmallVec<[Option<usize>; 4]>> {
        let Some(Copies { targets, count }) = &self.copies else {
            return Some((0..bound).map(Some).collect());
        };
        let fixed = bound.checked_sub(targets.len())?;
        let is_filled = |position| targets.iter().filter(|it| **it == Some(position)).count() == 1;
        (0..*count)
            .all(is_filled)
            .then(|| targets.iter().copied().chain((*count..count + fixed).map(Some)).collect())
    }
}

pub(crate) struct WaitMatch {
    /// Its number in the new function, from 1.
    pub number: u32,
    pub values: Vec<Option<usize>>,
    /// If the policy is not sparse, and the inputs and the values are those of the old function, in their order.
    pub frame: Option<FrameSteps>,
}

pub(crate) struct Matching {
    pub schema: Arc<Schema>,
    /// What it has been matched with.
    pub image: Arc<Image>,
    pub policy: Policy,
    pub task: Type,
    pub enums: Vec<Option<EnumMatch>>,
    pub structs: Vec<Option<StructMatch>>,
    pub classes: Vec<Option<ClassMatch>>,
    pub functions: Vec<Option<FunctionMatch>>,
    /// In a migration, what has become of the lambdas, by their old keys.
    lambdas: HashMap<Arc<str>, bpvm_model::types::FunctionId>,
}

/// For each old member, the new one that takes its value.
fn pair(old: &[(&Name, bool, Role)], new: &[(&Info, Role)]) -> Vec<Option<usize>> {
    let mut by_name = HashMap::<&Name, SmallVec<[usize; 1]>>::default();
    for (index, it) in old.iter().enumerate() {
        by_name.entry(it.0).or_default().push(index);
    }
    let mut pairs = vec![None; old.len()];
    let mut is_paired = vec![false; new.len()];
    let mut claim = |index: usize, name: &Name, same_side: bool| {
        let (info, role) = new[index];
        let fits = |it: &&usize| {
            pairs[**it].is_none()
                && old[**it].2 == role
                && (!same_side || old[**it].1 == info.is_native)
        };
        let found = by_name.get(name).and_then(|all| all.iter().find(fits).copied());
        if let Some(found) = found.filter(|_| !is_paired[index]) {
            pairs[found] = Some(index);
            is_paired[index] = true;
        }
    };
    // Renamed ones first, since another member may have taken over the old name.
    for (index, (info, _)) in new.iter().enumerate() {
        let former = info.former_names().filter(|_| !by_name.contains_key(&info.name));
        for name in former {
            claim(index, &name.into(), false);
        }
    }
    for same_side in [true, false] {
        for (index, (info, _)) in new.iter().enumerate() {
            claim(index, &info.name, same_side);
        }
    }
    pairs
}

fn pair_members(old: &[Member], new: &[(&Info, Role)]) -> Vec<Option<usize>> {
    pair(&Vec::from_iter(old.iter().map(|it| (&it.label.name, it.label.is_native, it.role))), new)
}

fn as_values(fields: &[Field]) -> Vec<(&Info, Role)> {
    fields.iter().map(|field| (&field.info, Role::Value)).collect()
}

/// The members that have lost their old values although they are still there: each old one that
/// found no partner, and whose name a member among `present` has or had.
fn stranded<'a, T>(
    old: &[Member],
    partners: &[Option<T>],
    present: impl Iterator<Item = &'a Field> + Clone,
) -> Vec<bool> {
    let is_stranded = |old: &Member| {
        present.clone().any(|Field { info, flags, .. }| {
            let is_named =
                info.name == old.label.name || info.former_names().any(|it| old.label.name == it);
            is_named
                && info.is_native == old.label.is_native
                && !flags.contains(PropertyFlags::TRANSIENT)
        })
    };
    old.iter().zip(partners).map(|(old, partner)| partner.is_none() && is_stranded(old)).collect()
}

impl Matching {
    pub fn new(machine: &mut Machine, schema: Arc<Schema>, policy: Policy) -> Self {
        let image = machine.linked_image();
        let registry = &image.registry;
        let mut matching = Self {
            enums: schema.enums.iter().map(|old| match_enum(registry, old)).collect(),
            structs: schema.structs.iter().map(|old| match_struct(registry, old, policy)).collect(),
            classes: schema.classes.iter().map(|old| match_class(&image, old, policy)).collect(),
            functions: Vec::new(),
            lambdas: registry.successors_of(if policy.must_fit || policy.is_trusted {
                &[]
            } else {
                &schema.lambdas
            }),
            task: registry.task_type(),
            image: machine.edition.shared_image(),
            schema,
            policy,
        };
        for (number, old) in matching.schema.classes.iter().enumerate() {
            let Some(found) = &matching.classes[number] else { continue };
            let mut steps = Steps::default();
            for (part, (old, new)) in old.properties.iter().zip(&found.places).enumerate() {
                match new
                    .as_ref()
                    .filter(|new| matching.is_as_written(registry, &old.shape, &new.ty))
                {
                    Some(place) => steps.add_property(registry, place, part),
                    None => steps.add_other(part),
                }
            }
            if let Some(found) = &mut matching.classes[number] {
                found.steps = steps;
            }
        }
        let functions = matching.schema.functions.iter();
        matching.functions = functions.map(|old| matching.match_function(machine, old)).collect();
        matching
    }

    /// Whether the steps for a type read values of this shape.
    fn is_as_written(&self, registry: &Registry, shape: &Shape, ty: &Type) -> bool {
        if is_numeric(registry, ty) {
            return self.is_plain(registry, shape, ty);
        }
        !matches!(ty, Type::Struct(_) | Type::Enum(_))
            && !matches!(shape, Shape::Optional(_))
            && self.converts(shape, ty)
    }

    fn is_plain(&self, registry: &Registry, shape: &Shape, ty: &Type) -> bool {
        let (Shape::Struct(number), Type::Struct(id), true) = (shape, ty, self.converts(shape, ty))
        else {
            return matches!(
                (shape, ty),
                (Shape::Bool, Type::Bool) | (Shape::Int, Type::Int) | (Shape::Float, Type::Float)
            );
        };
        let old = &self.schema.structs[*number].fields;
        let new = &registry[*id].fields;
        let targets = self.structs[*number].iter().flat_map(|found| &found.fields);
        old.len() == new.len()
            && old.iter().zip(targets).enumerate().all(|(index, (old, target))| {
                target.as_ref().is_some_and(|(offset, ty)| {
                    *offset == registry.field_offset(new, index)
                        && self.is_plain(registry, &old.shape, ty)
                })
            })
    }

    /// Whether values of a shape can become values of a type, though some may still not fit.
    #[inline]
    pub fn converts(&self, shape: &Shape, ty: &Type) -> bool {
        match (shape, ty) {
            (Shape::Bool, Type::Bool)
            | (Shape::Int, Type::Int)
            | (Shape::Int | Shape::Float, Type::Float)
            | (Shape::String | Shape::Name, Type::String | Type::Name)
            | (Shape::Object | Shape::Weak, Type::Object(_) | Type::Weak(_))
            | (Shape::Class, Type::Class(_))
            | (Shape::Delegate, Type::Delegate(_)) => true,
            (Shape::Optional(old), ty) => self.converts(old, ty),
            _ if let Some(inner) = self.image.registry.inside_optional(ty) => {
                self.converts(shape, inner)
            }
            (Shape::Task, ty) => *ty == self.task,
            (Shape::Enum(old) | Shape::Variants(old, _), ty) => self.enums[*old]
                .as_ref()
                .is_some_and(|it| Some(it.id) == self.image.registry.enum_of(ty)),
            (Shape::Struct(old), Type::Struct(id)) => {
                self.structs[*old].as_ref().is_some_and(|it| it.id == *id)
            }
            (Shape::Array(old), Type::Array(new)) | (Shape::Set(old), Type::Set(new)) => {
                self.converts(old, new)
            }
            (Shape::Map(old), Type::Map(new)) => {
                self.converts(&old.0, &new.0) && self.converts(&old.1, &new.1)
            }
            _ => false,
        }
    }

    fn match_function(&self, machine: &mut Machine, old: &FunctionShape) -> Option<FunctionMatch> {
        let image = machine.linked_image();
        let label = &old.label;
        let registry = &image.registry;
        let owner = match old.owner {
            Some(owner) => Some(self.classes[owner].as_ref()?.class.id),
            None => None,
        };
        let function = if label.name.contains(Lambda::MARK) {
            let followed = self.lambdas.get(label.name.as_str()).copied();
            image.function_link(
                followed.or_else(|| (self.policy.find_lambda)(registry, &label.name))?,
            )
        } else if old.role == FunctionRole::Declared {
            image.function_link(registry.function_once_named(
                owner,
                &label.name,
                label.is_native,
            )?)
        } else {
            let properties =
                registry.lineage(owner?).flat_map(|class| registry[class].properties());
            let dispatchers = properties
                .filter(|id| registry[*id].field.flags.contains(PropertyFlags::DISPATCHER))
                .map(|id| (id, &registry[id].field.info));
            let dispatcher = Info::find_renamed(dispatchers, &label.name, label.is_native)?;
            match old.role {
                FunctionRole::Awaiter => machine.awaiter(dispatcher),
                _ => machine.listener_function(dispatcher).ok()?,
            }
        };
        let types = input_types(registry, &function, old.role);
        let points = function.wait_points();
        let inputs = self.match_inputs(old, &function, &types);
        let copies =
            function.definition.lambda.as_ref().map(|it| self.match_copies(old, &function, it));
        // A parent's function of the same name is other code, whatever it awaits.
        let can_go_on = inputs.is_some() && function.definition.owner == owner;
        let are_same =
            |pairs: &[Option<usize>], count| pairs.iter().copied().eq((0..count).map(Some));
        let has_same_inputs = inputs.as_ref().is_some_and(|pairs| are_same(pairs, types.len()));
        let old_inputs = &old.inputs;
        let pairs = pair_waits(
            &Version {
                statements: &old.statement_hashes,
                waits: old.waits.iter().map(|wait| &wait.landmarks).collect(),
            },
            &Version {
                statements: &function.statement_hashes(),
                waits: points.iter().map(|point| &point.landmarks).collect(),
            },
        );
        let waits = old.waits.iter().zip(pairs).map(|(old, new)| {
            let index = new.filter(|_| can_go_on)?;
            let number = index as u32 + 1;
            let values = self.match_values(&old.values, &points[index].values)?;
            let is_same = !self.policy.is_sparse
                && has_same_inputs
                && are_same(&values, points[index].values.len());
            let members: Vec<_> = old_inputs.iter().chain(&old.values).collect();
            let is_as_written =
                |part: usize, ty: &Type| self.is_as_written(registry, &members[part].shape, ty);
            let frame = is_same
                .then(|| FrameSteps::new(registry, function, number, is_as_written))
                .flatten();
            Some(WaitMatch { number, values, frame })
        });
        let waits = waits.collect();
        Some(FunctionMatch { function, types, inputs, copies, waits })
    }

    /// A lambda's object and its copies pair up by name alone, since an edit may change their order.
    fn match_copies(&self, old: &FunctionShape, function: &Function, lambda: &Lambda) -> Copies {
        let old_count = usize::from(old.owner.is_some()) + old.copies.unwrap_or(lambda.copies);
        let copied =
            function.definition.parameters[..lambda.copies].iter().map(|it| it.info.name.as_str());
        let names: Vec<_> =
            function.is_method().then_some("self").into_iter().chain(copied).collect();
        let new_position =
            |old: &Member| names.iter().position(|name| *name == old.label.name.as_str());
        Copies {
            targets: old.inputs.iter().take(old_count).map(new_position).collect(),
            count: names.len(),
        }
    }

    /// Parameters pair up by name or, if only names have changed, by position.
    fn match_inputs(
        &self,
        shape: &FunctionShape,
        function: &Function,
        types: &[Type],
    ) -> Option<Vec<Option<usize>>> {
        let old = &shape.inputs;
        let first = usize::from(function.is_method());
        let parameters = &function.definition.parameters;
        let named = pair_members(old.get(first..)?, &as_values(parameters));
        let stays = |(index, new): (usize, &Option<usize>)| new.is_none_or(|new| new == index);
        // A lambda that copies another local than before has no value for that.
        let copies = function.definition.lambda.as_ref().map_or(0, |lambda| lambda.copies);
        let has_its_copies = named.iter().take(copies).all(Option::is_some);
        let pairs: Vec<_> =
            if old.len() == types.len() && has_its_copies && named.iter().enumerate().all(stays) {
                (0..old.len()).map(Some).collect()
            } else {
                (0..first).map(Some).chain(named.iter().map(|it| Some(first + (*it)?))).collect()
            };
        let mut has_value: Vec<_> = (0..first)
            .map(|_| false)
            .chain(parameters.iter().map(|it| it.default.is_some()))
            .collect();
        for (old, new) in old.iter().zip(&pairs).filter_map(|(old, new)| Some((old, (*new)?))) {
            has_value[new] = self.converts(&old.shape, &types[new]);
        }
        has_value.into_iter().all(|it| it).then_some(pairs)
    }

    /// Locals pair up by name, and temporaries in order. Each that the new code reads needs a value.
    fn match_values(&self, old: &[Member], new: &[KeptValue]) -> Option<Vec<Option<usize>>> {
        // Unlike members, locals may differ in case alone.
        let mut unused = HashMap::<&str, Vec<usize>>::default();
        for (index, it) in old.iter().enumerate().rev() {
            unused.entry(it.label.name.as_str()).or_default().push(index);
        }
        let temporaries = new.iter().filter(|it| it.name.is_empty()).count();
        if temporaries > 0 && unused.get("").map(Vec::len) != Some(temporaries) {
            return None;
        }
        let mut pairs = vec![None; old.len()];
        for (index, value) in new.iter().enumerate() {
            let source = unused.get_mut(value.name.as_str()).and_then(Vec::pop);
            match source.filter(|source| self.converts(&old[*source].shape, &value.ty)) {
                Some(source) => pairs[source] = Some(index),
                None if value.is_read => return None,
                None => {}
            }
        }
        Some(pairs)
    }
}

fn match_enum(registry: &Registry, old: &EnumShape) -> Option<EnumMatch> {
    let id = registry.enum_once_named(&old.label.name, old.label.is_native)?;
    let new = &registry[id].entries;
    let names: Vec<_> =
        old.entries.iter().map(|it| (&it.0, old.label.is_native, Role::Value)).collect();
    let pairs = pair(&names, &Vec::from_iter(new.values().map(|it| (&it.0, Role::Value))));
    let entries = old.entries.iter().zip(pairs).rev();
    let entries =
        entries.map(|((name, value), it)| (*value, (name.clone(), it.map(|it| new[it].1))));
    Some(EnumMatch { id, entries: entries.collect() })
}

fn match_struct(registry: &Registry, old: &StructShape, policy: Policy) -> Option<StructMatch> {
    let id = registry.struct_once_named(&old.label.name, old.label.is_native)?;
    let new = &registry[id].fields;
    // A task is written as a reference. As a struct, it would be any number that a file likes.
    let is_open = Type::Struct(id) != registry.task_type();
    let field = |index: Option<usize>| {
        let index = index.filter(|it| is_open && policy.writes(registry, &new[*it]))?;
        Some((registry.field_offset(new, index), new[index].ty.clone()))
    };
    let fields: Vec<_> =
        pair_members(&old.fields, &as_values(new)).into_iter().map(field).collect();
    let is_stranded = stranded(&old.fields, &fields, new.iter());
    Some(StructMatch { id, fields, is_stranded })
}

fn match_class(image: &Image, old: &ClassShape, policy: Policy) -> Option<ClassMatch> {
    let registry = &image.registry;

    let class = image.class((policy.find_class)(registry, &old.label.name, old.label.is_native)?);
    let places = PropertyPlace::all(image, class.id, policy);
    let new: Vec<_> = places.iter().map(|it| (&registry[it.id].field.info, it.role)).collect();
    let pairs = pair_members(&old.properties, &new);
    let stored = |name: &Name| {
        let field = class.memory.unreflected.iter().find(|field| field.name == *name)?;
        let Treatment::Stored(_, revive) = field.treatment else { return None };
        (policy.fields == Fields::All).then(|| (field.clone(), revive))
    };
    let properties: Vec<_> =
        registry.lineage(class.id).flat_map(|class| registry[class].properties()).collect();
    let fields = properties.iter().map(|id| &registry[*id].field);
    Some(ClassMatch {
        is_stranded: stranded(&old.properties, &pairs, fields),
        class: image.class_link(class.id),
        steps: Steps::default(),
        places: pairs.into_iter().map(|index| Some(places[index?].clone())).collect(),
        stored: old.stored.iter().map(stored).collect(),
    })
}
