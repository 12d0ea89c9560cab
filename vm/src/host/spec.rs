//! What the macros say about Rust items, before any VM has given them ids.
#![expect(missing_docs, reason = "only the macros fill these in; `registry` documents the fields")]

use std::any::{TypeId, type_name};

use super::{HostAccess, NativeBody};
use crate::error::{Error, Result};
use crate::heap::OBJECT_HEADER_BYTES;
use crate::registry::{ClassFlags, FunctionFlags, PropertyFlags};
use crate::value::Value;

/// A Rust struct that is a class of objects. Derive it with `UClass`.
///
/// # Safety
/// The struct must begin with its parent's, `DEPTH` be one more than its parent's, and
/// `IS_INTERFACE` be as it is registered.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a class",
    label = "derive `UClass` for it"
)]
pub unsafe trait NativeClass: Default + Send + 'static {
    #[doc(hidden)]
    const DEPTH: usize;
    /// The objects that implement an interface do not have its struct.
    #[doc(hidden)]
    const IS_INTERFACE: bool = false;
}

/// Says that a class is `Parent`, inherits from it, or implements it. `UClass` derives it.
#[diagnostic::on_unimplemented(message = "the class `{Self}` is not a `{Parent}`")]
pub trait Extends<Parent> {}

/// Something that can be registered with a VM: a derived class, struct or enum, a
/// `#[ufunction]`, or a `#[ufunctions(library)]` type.
///
/// # Safety
/// The offsets, layouts and entries in the registration must be those of the Rust items.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be registered",
    note = "derive `UClass`, `UStruct` or `UEnum`, or use `#[ufunction]` or `#[ufunctions(library)]`"
)]
pub unsafe trait Register: 'static {
    #[doc(hidden)]
    fn registration() -> Registration;
}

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
    pub unreflected: Vec<(&'static str, usize, usize, crate::state::Treatment)>,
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

/// How to make and end a class's struct.
#[derive(Clone, Copy)]
pub struct NativeInstance {
    pub(crate) rust_type: TypeId,
    pub(crate) size: usize,
    pub(crate) align: usize,
    pub(crate) initialise: unsafe fn(*mut u8),
    pub(crate) drop: Option<unsafe fn(*mut u8)>,
}

impl NativeInstance {
    pub const fn of<T: NativeClass>() -> Self {
        const {
            assert!(
                align_of::<T>() <= OBJECT_HEADER_BYTES,
                "a class may be aligned to at most 32 bytes"
            )
        };
        // SAFETY: the heap calls these with room for a `T`, once each, in this order.
        let [initialise, drop]: [unsafe fn(*mut u8); 2] = unsafe {
            [|at| at.cast::<T>().write(T::default()), |at| at.cast::<T>().drop_in_place()]
        };
        let drop = if std::mem::needs_drop::<T>() { Some(drop) } else { None };
        Self {
            rust_type: TypeId::of::<T>(),
            size: size_of::<T>(),
            align: align_of::<T>(),
            initialise,
            drop,
        }
    }
}

/// Checks that a value is a struct with no fields but these.
pub fn check_fields(value: &Value, struct_name: &str, names: &[&str]) -> Result<()> {
    let Value::Struct(fields) = value else { return Err(value.mismatch(struct_name)) };
    match fields.iter().find(|(field, _)| !names.iter().any(|name| field == name)) {
        Some((field, _)) => Err(Error::not_found(
            format_args!("`{struct_name}` has no field"),
            field,
            names.iter().copied(),
        )),
        None => Ok(()),
    }
}

/// The position among `names` of the entry that a value is.
pub fn find_entry(value: &Value, enum_name: &str, names: &[&str]) -> Result<usize> {
    let Value::Enum(entry) = value else { return Err(value.mismatch(enum_name)) };
    names.iter().position(|name| entry == name).ok_or_else(|| {
        Error::not_found(format_args!("`{enum_name}` has no entry"), entry, names.iter().copied())
    })
}
