//! What the macros say about Rust items, before any VM has given them ids.
//!
//! Rust types stand in for the ids. The descriptions are plain data, so the macros' output stays
//! small, and each rule is checked in one place.
#![expect(missing_docs, reason = "only the macros fill these in; `registry` documents the fields")]

use std::any::{TypeId, type_name};

use bpvm_model::error::Result;
use bpvm_model::registry::{ClassFlags, FunctionFlags, PropertyFlags};
use bpvm_model::value::Value;

use crate::image::{HostAccess, NativeBody, NativeInstance, Treatment};

/// The functions of a type with no `#[ufunctions]` block. A block's own function hides this one.
pub trait NoMembers {
    fn __bpvm_members() -> Members {
        Members::default()
    }
}

impl<T> NoMembers for T {}

/// One item in the list of all that the program has declared.
pub struct Declared {
    pub module_path: &'static str,
    pub registration: fn() -> Registration,
}

inventory::collect!(Declared);

pub struct Registration {
    pub rust_type: RustType,
    pub item: Item,
    pub members: Members,
}

pub enum Item {
    Class(ClassSpec),
    /// A struct or an enum.
    Value(TypeSpec),
    /// Nothing but its members.
    Library,
}

#[derive(Default)]
pub struct Members {
    pub functions: Vec<FunctionSpec>,
    /// The default of each is its value.
    pub constants: Vec<FieldSpec>,
}

#[derive(Clone, Copy, Debug)]
pub struct RustType {
    pub(crate) id: TypeId,
    pub(crate) name: &'static str,
}

impl RustType {
    pub fn of<T: 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T>() }
    }
}

pub enum TypeSpec {
    Bool,
    Int,
    Float,
    String,
    Name,
    Enum(RustType, fn() -> EnumSpec),
    Struct(RustType, fn() -> StructSpec),
    Array(Box<TypeSpec>),
    Map(Box<(TypeSpec, TypeSpec)>),
    Set(Box<TypeSpec>),
    Object(RustType),
    Weak(RustType),
    Class(RustType),
    Delegate(Vec<TypeSpec>, Option<Box<TypeSpec>>),
}

pub struct InfoSpec {
    pub(super) name: &'static str,
    pub(super) module_path: &'static str,
    pub(super) metadata: Vec<(&'static str, &'static str)>,
}

impl InfoSpec {
    pub fn new(
        name: &'static str,
        module_path: &'static str,
        metadata: Vec<(&'static str, &'static str)>,
    ) -> Self {
        Self { name, module_path, metadata }
    }
}

pub struct FieldSpec {
    pub info: InfoSpec,
    pub spec: TypeSpec,
    pub flags: PropertyFlags,
    pub default: Option<Result<Value>>,
}

pub struct StructSpec {
    pub info: InfoSpec,
    pub fields: Vec<FieldSpec>,
    pub is_vector: bool,
    pub members: fn() -> Members,
}

pub struct EnumSpec {
    pub info: InfoSpec,
    pub entries: Vec<(InfoSpec, i64)>,
    pub members: fn() -> Members,
}

pub struct ClassSpec {
    pub info: InfoSpec,
    pub flags: ClassFlags,
    pub parent: Option<RustType>,
    pub interfaces: Vec<RustType>,
    pub instance: NativeInstance,
    /// Each with its offset in the struct.
    pub properties: Vec<(FieldSpec, usize, &'static dyn HostAccess)>,
    /// The other fields: each with its name, offset and size.
    pub unreflected: Vec<(&'static str, usize, usize, Treatment)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Global,
    /// Called as a method of its first parameter.
    Extension,
    Method,
    /// A method that stands in for a parent's event or an interface's function.
    Override,
    Getter,
    Setter,
    /// No function, but a dispatcher with its parameters, and with these flags.
    Dispatcher(PropertyFlags),
}

pub struct FunctionSpec {
    pub info: InfoSpec,
    pub role: Role,
    pub flags: FunctionFlags,
    pub parameters: Vec<FieldSpec>,
    pub result: Option<TypeSpec>,
    pub body: Option<NativeBody>,
}
