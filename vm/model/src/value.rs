//! Owned copies of script values, for hosts that learn types at run time.
//!
//! A `Value` shares nothing with the VM, so it can be kept, or sent to another thread. The compiler
//! uses it for constants too.

use crate::error::{Error, ErrorKind, Result, error};
use crate::from_value::FromValue;
use crate::handle::{Class, Obj, VmId};
use crate::name::Name;
use crate::types::FunctionId;

/// An owned copy of any script value.
///
/// Where a value goes into the VM, an `Int` also does for a `float`, a `String` for a `name`,
/// an `Array` for a set, and a struct may leave out fields that keep their defaults.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A reference, class, delegate or optional that is `none`. Any other optional is just its value.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int`.
    Int(i64),
    /// A `float`.
    Float(f64),
    /// A `string`.
    String(String),
    /// A `name`.
    Name(Name),
    /// An enum's entry, by name.
    Enum(Name),
    /// A struct's fields, by name.
    Struct(Vec<(Name, Value)>),
    /// An array's elements.
    Array(Vec<Value>),
    /// A map's entries, in order.
    Map(Vec<(Value, Value)>),
    /// A set's elements, in order.
    Set(Vec<Value>),
    /// A reference to an object, strong or weak.
    Object(Obj),
    /// A class.
    Class(Class),
    /// A delegate.
    Delegate(DelegateValue),
    /// An enum's entry that has data, with its fields by name. An entry without any is an `Enum`.
    Variant(Name, Vec<(Name, Value)>),
}

const _: () = assert!(size_of::<Value>() == Value::BYTES || usize::BITS < 64);

/// A function with its object and any fixed leading arguments.
#[derive(Clone, Debug)]
pub struct DelegateValue {
    #[doc(hidden)]
    pub vm: VmId,
    #[doc(hidden)]
    pub function: FunctionId,
    /// After a reload, the function is found by its name instead.
    #[doc(hidden)]
    pub edition: u32,
    #[doc(hidden)]
    pub name: std::sync::Arc<str>,
    #[doc(hidden)]
    pub is_native: bool,
    /// The object first, if the function has one.
    #[doc(hidden)]
    pub bound: Vec<Value>,
    /// The number by which the VM knows this copy of a large delegate again, or zero.
    #[doc(hidden)]
    pub copy_number: u64,
}

impl DelegateValue {
    /// As `clone_from`, with the memory for the bound values used again.
    #[doc(hidden)]
    pub fn copy_from(&mut self, other: &Self) {
        let mut bound = std::mem::take(&mut self.bound);
        bound.clone_from(&other.bound);
        *self = Self { bound, name: other.name.clone(), ..*other };
    }
}

impl PartialEq for DelegateValue {
    fn eq(&self, other: &Self) -> bool {
        (self.vm, &self.name, self.is_native, &self.bound)
            == (other.vm, &other.name, other.is_native, &other.bound)
    }
}

impl Value {
    /// What one counts as, whatever the width of a pointer.
    #[doc(hidden)]
    pub const BYTES: usize = 64;

    /// Converts to a Rust type: any that implements `HostType`.
    pub fn to<T: FromValue>(&self) -> Result<T> {
        T::from_value(self)
    }

    /// The memory that it takes, with all that it holds.
    #[doc(hidden)]
    pub fn bytes(&self) -> usize {
        let held = crate::with_stack(|| match self {
            Self::String(text) => text.len(),
            Self::Name(name) => name.len(),
            Self::Struct(fields) | Self::Variant(_, fields) => {
                fields.iter().map(|(_, value)| value.bytes()).sum()
            }
            Self::Map(entries) => {
                entries.iter().map(|(key, value)| key.bytes() + value.bytes()).sum()
            }
            Self::Array(values)
            | Self::Set(values)
            | Self::Delegate(DelegateValue { bound: values, .. }) => {
                values.iter().map(Self::bytes).sum()
            }
            _ => 0,
        });
        Self::BYTES + held
    }

    /// The error for finding this value where `wanted` was needed.
    #[doc(hidden)]
    pub fn mismatch(&self, wanted: &str) -> Error {
        let found = match self {
            Self::None => "`none`",
            Self::Bool(_) => "a `bool`",
            Self::Int(_) => "an `int`",
            Self::Float(_) => "a `float`",
            Self::String(_) => "a `string`",
            Self::Name(_) => "a `name`",
            Self::Enum(_) | Self::Variant(..) => "an enum entry",
            Self::Struct(_) => "a struct",
            Self::Array(_) => "an array",
            Self::Map(_) => "a map",
            Self::Set(_) => "a set",
            Self::Object(_) => "an object",
            Self::Class(_) => "a class",
            Self::Delegate(_) => "a delegate",
        };
        error!(ErrorKind::WrongType, "expected `{wanted}`, found {found}")
    }

    /// A struct's or an entry's field by name, whatever its case.
    pub fn field(&self, name: &str) -> Option<&Value> {
        let (Self::Struct(fields) | Self::Variant(_, fields)) = self else { return None };
        fields.iter().find(|(field, _)| field == name).map(|(_, value)| value)
    }

    /// Calls `visit` with every object that the value refers to.
    #[doc(hidden)]
    pub fn each_object(&self, visit: &mut dyn FnMut(Obj)) {
        match self {
            Self::Object(object) => visit(*object),
            Self::Struct(fields) | Self::Variant(_, fields) => {
                for (_, value) in fields {
                    value.each_object(visit);
                }
            }
            Self::Array(values)
            | Self::Set(values)
            | Self::Delegate(DelegateValue { bound: values, .. }) => {
                for value in values {
                    value.each_object(visit);
                }
            }
            Self::Map(entries) => {
                for (key, value) in entries {
                    key.each_object(visit);
                    value.each_object(visit);
                }
            }
            _ => {}
        }
    }
}

/// What the struct `Task` holds as a [`Value`]: the id of a wait, and the VM that it is in.
#[derive(Clone, Copy)]
pub struct TaskValue {
    pub id: u64,
    /// The default task is of no VM.
    pub vm: Option<VmId>,
}

impl TaskValue {
    /// Refuses a task of another VM.
    #[inline(always)]
    pub fn check_owner(self, vm: Option<VmId>) -> Result<()> {
        if self.vm.is_some() && self.vm != vm {
            return Err(error!(ErrorKind::ForeignHandle, "the task belongs to another VM"));
        }
        Ok(())
    }
}
