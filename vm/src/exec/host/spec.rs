//! What the macros say about Rust items, before any VM has given them ids.
//!
//! Rust types stand in for the ids. The descriptions are plain data, so the macros' output stays
//! small, and each rule is checked in one place.
#![expect(missing_docs, reason = "only the macros fill these in; `registry` documents the fields")]

use std::any::{TypeId, type_name};
use std::sync::Arc;

use bpvm_model::error::Result;
use bpvm_model::name::Name;
use bpvm_model::registry::Native;
use bpvm_model::registry::{ClassFlags, FunctionFlags, PropertyFlags};
use bpvm_model::value::Value;

use crate::image::{HostAccess, NativeBody, NativeInstance, Treatment};

/// One item in the list of all that the program has declared.
pub struct Declared {
    pub module_path: &'static str,
    pub registration: fn() -> Registration,
}

inventory::collect!(Declared);

/// One `#[ufunctions]` block of a class or a value. A type may have several, and none knows of the others.
pub struct Block {
    pub owner: fn() -> RustType,
    /// Its module and its line, which put the blocks in the same order in every build.
    pub place: (&'static str, u32),
    pub members: fn() -> Members,
}

inventory::collect!(Block);

impl Members {
    /// Those of all the type's blocks.
    pub fn of<T: 'static>() -> Self {
        let is_own = |block: &&Block| (block.owner)().id == TypeId::of::<T>();
        let mut blocks: Vec<_> = inventory::iter::<Block>().filter(is_own).collect();
        blocks.sort_by_key(|block| block.place);
        let mut all = Self::default();
        for block in blocks {
            let Self { functions, constants } = (block.members)();
            all.functions.extend(functions);
            all.constants.extend(constants);
        }
        all
    }
}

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
    pub fn of<T: ?Sized + 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T>() }
    }
}

#[derive(Clone)]
pub enum TypeSpec {
    Bool,
    Int,
    Float,
    String,
    Name,
    Enum(RustType, fn() -> EnumSpec),
    Struct(RustType, fn() -> StructSpec),
    /// A native type, by its name in scripts.
    Named(Name),
    Optional(Box<TypeSpec>),
    Array(Box<TypeSpec>),
    Map(Box<(TypeSpec, TypeSpec)>),
    Set(Box<TypeSpec>),
    Object(RustType),
    Weak(RustType),
    Class(RustType),
    Delegate(Vec<TypeSpec>, Option<Box<TypeSpec>>),
}

#[derive(Clone)]
pub struct InfoSpec {
    pub(super) name: Name,
    pub(super) module_path: Arc<str>,
    pub(super) metadata: Vec<(Name, Arc<str>)>,
}

impl InfoSpec {
    pub fn new(name: &str, module_path: &str, metadata: Vec<(&str, &str)>) -> Self {
        let metadata =
            metadata.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self { name: name.into(), module_path: module_path.into(), metadata }
    }

    /// For one of its fields or parameters.
    pub(super) fn for_part(&self, name: &str) -> Self {
        Self::new(name, &self.module_path, Vec::new())
    }
}

#[derive(Clone)]
pub struct FieldSpec {
    pub info: InfoSpec,
    pub spec: TypeSpec,
    pub flags: PropertyFlags,
    pub default: Option<Result<Value>>,
}

#[derive(Clone)]
pub struct StructSpec {
    pub info: InfoSpec,
    pub fields: Vec<FieldSpec>,
    pub is_vector: bool,
    pub describe: Option<fn(&Value) -> String>,
    pub members: fn() -> Members,
}

#[derive(Clone)]
pub struct EnumSpec {
    pub info: InfoSpec,
    /// Each with its number and its fields. If any has fields, they are numbered from 0.
    pub entries: Vec<(InfoSpec, i64, Vec<FieldSpec>)>,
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

#[derive(Clone)]
pub struct FunctionSpec {
    pub info: InfoSpec,
    pub role: Role,
    pub flags: FunctionFlags,
    pub parameters: Vec<FieldSpec>,
    pub result: Option<TypeSpec>,
    pub body: Option<NativeBody>,
    /// The types of its `#[context]` parameters.
    pub contexts: Vec<RustType>,
    pub closure: Option<Native>,
}
