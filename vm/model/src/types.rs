//! The language's types, and how each lies in untagged slots.
//!
//! Types are checked before anything runs, so a value needs no tag. A struct is its fields' slots
//! in a row, in registers, objects and arrays alike.

use std::sync::Arc;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// The position in the registry's list.
            pub fn index(self) -> usize {
                self.0 as usize
            }

            pub fn at(index: usize) -> Self {
                Self(u32::try_from(index).expect("a registry holds fewer than 2^32 definitions"))
            }
        }
    )*};
}

ids! {
    /// A class or an interface in a registry.
    ClassId,
    /// A struct in a registry.
    StructId,
    /// An enum in a registry.
    EnumId,
    /// A function or an event in a registry.
    FunctionId,
    /// A class's property in a registry.
    PropertyId,
    /// A constant in a registry.
    ConstantId,
}

impl ClassId {
    /// `Object`, the root class, which every registry defines first.
    pub const OBJECT: Self = Self(0);
    /// The id of no class, which no object is.
    pub const NONE: Self = Self(u32::MAX);
}

impl FunctionId {
    /// For the natives that only dispatchers hold. They are in no registry, and nothing asks for
    /// their ids, since a dispatcher cannot be read.
    pub const UNLISTED: Self = Self(u32::MAX);
}

/// Eight untagged bytes: one scalar, one reference, or one field of a struct.
pub type Slot = u64;

/// The size of a [`Slot`] in bytes.
pub const SLOT_BYTES: usize = size_of::<Slot>();

/// A type of the language. The ids mean something only beside their registry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    Int,
    Float,
    String,
    Name,
    Enum(EnumId),
    Struct(StructId),
    Array(Arc<Type>),
    Map(Arc<(Type, Type)>),
    Set(Arc<Type>),
    Object(ClassId),
    Weak(ClassId),
    Class(ClassId),
    Delegate(Arc<Signature>),
}

/// What a delegate takes and gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The parameters' types, in order.
    pub parameters: Vec<Type>,
    /// The result's type, if there is one.
    pub result: Option<Type>,
    /// Whether its function may wait before it gives that.
    pub is_latent: bool,
}

impl Signature {
    /// The type of such a delegate once its first `count` arguments are fixed.
    pub fn without_first(&self, count: usize) -> Option<Type> {
        let parameters = self.parameters.get(count..)?.to_vec();
        Some(Type::Delegate(Arc::new(Self { parameters, ..self.clone() })))
    }
}

impl Type {
    /// A reference to any object.
    pub const OBJECT: Self = Self::Object(ClassId::OBJECT);

    /// `Array<element>`.
    pub fn array(element: Self) -> Self {
        Self::Array(Arc::new(element))
    }

    /// `Map<key, value>`.
    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(Arc::new((key, value)))
    }

    /// `Set<element>`.
    pub fn set(element: Self) -> Self {
        Self::Set(Arc::new(element))
    }

    /// `function(parameters) -> result`.
    pub fn delegate(parameters: Vec<Self>, result: Option<Self>) -> Self {
        Self::any_delegate(parameters, result, false)
    }

    /// The same, or else `latent function(parameters) -> result`.
    pub fn any_delegate(parameters: Vec<Self>, result: Option<Self>, is_latent: bool) -> Self {
        Self::Delegate(Arc::new(Signature { parameters, result, is_latent }))
    }

    /// Whether it is a reference, a class or a delegate. Those can be `none` by themselves.
    pub fn is_nullable(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Weak(_) | Self::Class(_) | Self::Delegate(_))
    }

    /// Whether it is a `bool`, an `int`, a `float` or an enum.
    #[inline(always)]
    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Bool | Self::Int | Self::Float | Self::Enum(_))
    }

    /// Whether a value of this type is one reference-counted pointer.
    pub fn is_counted(&self) -> bool {
        use Type::{Array, Delegate, Map, Name, Set, String};
        matches!(self, String | Name | Array(_) | Map(_) | Set(_) | Delegate(_))
    }
}

/// All that copying, freeing, comparing and tracing need to know of a slot. Zero is a valid
/// value of every kind: `false`, `0`, `none`, or an empty string or container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SlotKind {
    /// 0 or 1. Arrays pack these into bytes.
    Bool,
    /// Equal when the bits are: an int, an enum, a class or a weak reference.
    Bits,
    /// An IEEE double.
    Float,
    /// A pointer to an object, which the collector follows.
    Object,
    /// A counted pointer to a cell that can hold no objects.
    Cell,
    /// A counted pointer to a cell that can hold objects.
    TracedCell,
}

impl SlotKind {
    /// Whether a slot of this kind owns one count of its cell.
    pub fn is_counted(self) -> bool {
        matches!(self, Self::Cell | Self::TracedCell)
    }

    /// Whether the collector has to look at a slot of this kind.
    pub fn is_traced(self) -> bool {
        matches!(self, Self::Object | Self::TracedCell)
    }
}
