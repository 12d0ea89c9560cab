//! `Delegate`: a script's function as a Rust value with a signature.
//!
//! It is the host's own copy of the function's name and its bound values, and holds no cell. So it
//! can be kept anywhere, and it lasts through a reload.

use std::fmt;
use std::marker::PhantomData;

use bpvm_model::error::Result;
use bpvm_model::from_value::{FromValue, unexpected_none};
use bpvm_model::handle::Obj;
use bpvm_model::value::{DelegateValue, Value};

use super::arguments::{Arguments, Outcome};
use crate::exec::runtime::Runtime;

/// The language's `function(A…) -> R`: a script's or a native's function, with its object.
///
/// It keeps its objects alive only from a reflected field.
pub struct Delegate<A, R = ()> {
    pub(crate) value: DelegateValue,
    signature: PhantomData<fn(A) -> R>,
}

impl<A: Arguments, R: Outcome> Delegate<A, R> {
    pub(super) fn new(value: DelegateValue) -> Self {
        Self { value, signature: PhantomData }
    }

    /// The object that it calls its function on, unless that is global.
    pub fn object(&self, runtime: &Runtime) -> Option<Obj> {
        let registry = &runtime.machine.image().registry;
        registry[registry.function_of_delegate(&self.value).ok()?].owner?;
        self.value.bound.first()?.to().ok()
    }

    /// Calls it.
    #[inline(always)]
    pub fn call(&self, runtime: &mut Runtime, arguments: A::Passed<'_>) -> Result<R> {
        runtime.call_typed_delegate::<A, R>(&self.value, arguments)
    }
}

impl<A, R> Clone for Delegate<A, R> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), signature: PhantomData }
    }
}

impl<A, R> PartialEq for Delegate<A, R> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<A, R> fmt::Debug for Delegate<A, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(formatter)
    }
}

impl<A: Arguments, R: Outcome> FromValue for Delegate<A, R> {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Delegate(delegate) => Ok(Self::new(delegate.clone())),
            Value::None => Err(unexpected_none()),
            other => Err(other.mismatch("function")),
        }
    }
}
