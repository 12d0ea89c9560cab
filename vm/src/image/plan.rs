//! What the host needs in order to call a function whose types it learns only at run time: a parameter
//! buffer with the default arguments in it, and the shape of each parameter.
//!
//! It is worked out once for each function, when it is first asked for, and kept with the function. Making
//! one converts values, and so is left to a higher layer.

use std::any::TypeId;
use std::sync::Arc;

use bpvm_model::handle::{Class, Obj, VmId};
use bpvm_model::name::Name;
use bpvm_model::registry::{Global, Registry};
use bpvm_model::types::{ClassId, Slot, Type};
use bpvm_model::value::DelegateValue;
use bpvm_platform::with_stack;

pub(crate) struct Plan {
    pub parameters: Box<[PlannedParameter]>,
    pub result: Option<Shape>,
    /// A slot for an object, even if the function takes none; the default arguments; and room for
    /// the result, of at least one slot.
    pub buffer: Packed,
    /// The default of the result's type.
    pub default_result: Packed,
    /// If a copy of `buffer` can itself be given to the function, the slot and the class of each of
    /// its parts. All of them are then references to objects.
    pub objects_in_place: Option<Box<[ObjectSlot]>>,
    /// Otherwise how to make that copy ready, if it still can be given to the function.
    pub lending: Option<Arc<LendingPlan>>,
}

/// What a call has to do to a parameter buffer that has text, flat arrays, flat `ref` or `out`
/// arguments, or a result that is not flat.
pub(crate) struct LendingPlan {
    /// For each of the buffer's parts, its position among the function's leaves, and what it is.
    pub parts: Box<[(usize, LentPart)]>,
    /// Each slot of the buffer that the function may change, with what it starts as for an `out`.
    pub written: Box<[(usize, Option<Slot>)]>,
    pub has_flat_result: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum LentPart {
    Object,
    Text,
    /// An array of elements that fill so many flat slots, and are not packed.
    Array(usize),
}

/// The position of a reference in a buffer, and its class.
pub(crate) type ObjectSlot = (usize, ClassId);

#[derive(Clone)]
pub struct PlannedParameter {
    pub name: Name,
    pub shape: Shape,
    pub(crate) position: Position,
    pub is_out: bool,
    /// Whether a call needs a value that has not been given.
    pub is_missing: bool,
}

/// A script type, in a form that a Rust type can be compared with in a few instructions. It leaves
/// out classes and signatures, which are checked for each value.
#[derive(Clone)]
#[repr(u8)]
#[expect(missing_docs, reason = "most variants are the types of the same names")]
pub enum Shape {
    Bool,
    Int,
    Float,
    String,
    Name,
    Object,
    Weak,
    Class,
    Delegate,
    /// A struct or an enum that this Rust type has defined.
    Rust(TypeId),
    /// A struct or an enum that a script has defined. No Rust type fits it.
    Script,
    Optional(Box<Shape>),
    Array(Box<Shape>),
    Set(Box<Shape>),
    Map(Box<(Shape, Shape)>),
}

impl Shape {
    pub(crate) fn of(registry: &Registry, ty: &Type) -> Self {
        let of = |ty| with_stack(|| Self::of(registry, ty));
        let defined = |wanted| {
            let found = registry.rust_types.iter().find(|(_, global)| **global == wanted);
            found.map_or(Self::Script, |(rust_type, _)| Self::Rust(*rust_type))
        };
        match ty {
            Type::Bool => Self::Bool,
            Type::Int => Self::Int,
            Type::Float => Self::Float,
            Type::String => Self::String,
            Type::Name => Self::Name,
            Type::Object(_) => Self::Object,
            Type::Weak(_) => Self::Weak,
            Type::Class(_) => Self::Class,
            Type::Delegate(_) => Self::Delegate,
            Type::Enum(id) => defined(Global::Enum(*id)),
            _ if let Some(inner) = registry.inside_optional(ty) => Self::Optional(of(inner).into()),
            _ if let Some(id) = registry.enum_of(ty) => defined(Global::Enum(id)),
            Type::Struct(id) => defined(Global::Struct(*id)),
            Type::Array(element) => Self::Array(of(element).into()),
            Type::Set(element) => Self::Set(of(element).into()),
            Type::Map(entry) => Self::Map((of(&entry.0), of(&entry.1)).into()),
        }
    }

    /// Whether it is the struct or the enum that `T` has defined.
    #[inline(always)]
    pub fn is<T: 'static>(&self) -> bool {
        matches!(self, Self::Rust(rust_type) if *rust_type == TypeId::of::<T>())
    }
}

/// Values in slots, outside any VM. Each slot that is not a bool, a number or an enum is left empty,
/// and has a [`Part`] that holds the host's form of its value.
#[derive(Clone, Default)]
pub(crate) struct Packed {
    pub slots: Vec<Slot>,
    pub parts: Vec<Part>,
    /// Whose tasks are among the slots.
    pub vm: Option<VmId>,
}

#[derive(Clone)]
#[repr(u8)]
pub(crate) enum Part {
    /// Strong or weak.
    Object(Option<Obj>),
    Class(Option<Class>),
    Text(String),
    Delegate(Option<Box<DelegateValue>>),
    /// So many elements or entries. What lies after them is left from a longer value.
    Rows(usize, Packed),
}

/// Where a value begins.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub slot: usize,
    pub part: usize,
}
