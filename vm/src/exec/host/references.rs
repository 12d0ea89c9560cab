//! Handles and delegates as host types. Only an `Option` of one may be `none`.

use std::fmt;
use std::marker::PhantomData;

use bpvm_model::error::Result;
use bpvm_model::from_value::{FromValue, Nullable, unexpected_none};
use bpvm_model::handle::{Class, Obj, WeakObj};
use bpvm_model::types::Slot;
use bpvm_model::value::{DelegateValue, Value};

use super::access::HostType;
use super::arguments::{Arguments, Outcome};
use super::convert::{Footprint, Sink, Source};
use super::spec::{RustType, TypeSpec};
use crate::api::Runtime;
use crate::image::{NativeClass, Shape};

/// The language's `function(A…) -> R`: a script's or a native's function, with its object.
///
/// It keeps its objects alive only from a reflected field.
pub struct Delegate<A, R = ()> {
    pub(crate) value: DelegateValue,
    signature: PhantomData<fn(A) -> R>,
}

impl<A: Arguments, R: Outcome> Delegate<A, R> {
    fn new(value: DelegateValue) -> Self {
        Self { value, signature: PhantomData }
    }

    /// The object that it calls its function on, unless that is global.
    pub fn object(&self, runtime: &Runtime) -> Option<Obj> {
        let registry = &runtime.machine.image.registry;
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

#[inline(always)]
fn required<T>(found: Option<T>) -> Result<T> {
    found.ok_or_else(unexpected_none)
}

macro_rules! references {
    ($(
        [$($generics:tt)*] $ty:ty, $footprint:ident, $shape:ident, |$this:ident, $source:ident| {
            spec: $spec:expr, read: $read:expr, write: |$sink:ident| $write:expr, write_none: $write_none:ident,
            to_value: $to_value:expr,
            $(trace: $trace:expr,)?
            $(owned_bytes: $owned_bytes:expr,)?
        }
    )*) => {$(
        // SAFETY: it claims no form.
        unsafe impl<$($generics)*> HostType for $ty {
            type Wide = Slot;
            const FOOTPRINT: Footprint = Footprint::$footprint;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                matches!(shape, Shape::$shape)
            }

            fn spec() -> TypeSpec {
                $spec
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                let ($this, $sink) = (self, sink);
                $write
            }

            #[inline(always)]
            fn from_script(source: &mut impl Source) -> Result<Self> {
                required(Option::from_script(source)?)
            }

            fn to_value(&self) -> Result<Value> {
                let $this = self;
                Ok($to_value)
            }

            $(fn trace(&self, visit: &mut dyn FnMut(Obj)) {
                let $this = self;
                $trace(visit)
            })?

            $(fn owned_bytes(&self) -> usize {
                let $this = self;
                $owned_bytes
            })?
        }

        // SAFETY: it claims no form.
        unsafe impl<$($generics)*> HostType for Option<$ty> {
            type Wide = Slot;
            const FOOTPRINT: Footprint = Footprint::$footprint;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                matches!(shape, Shape::$shape)
            }

            fn spec() -> TypeSpec {
                $spec
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                match self {
                    Some(reference) => reference.to_script(sink),
                    None => sink.$write_none(None),
                }
            }

            #[inline(always)]
            fn from_script($source: &mut impl Source) -> Result<Self> {
                Ok($read)
            }

            fn to_value(&self) -> Result<Value> {
                self.as_ref().map_or(Ok(Value::None), HostType::to_value)
            }

            fn is_nothing(&self) -> bool {
                self.is_none()
            }

            fn trace(&self, visit: &mut dyn FnMut(Obj)) {
                self.iter().for_each(|reference| reference.trace(visit));
            }

            fn owned_bytes(&self) -> usize {
                self.as_ref().map_or(0, HostType::owned_bytes)
            }
        }
    )*};
}

type Visit<'a> = &'a mut dyn FnMut(Obj);

references! {
    [T: NativeClass] Obj<T>, OBJECT, Object, |this, source| {
        spec: TypeSpec::Object(RustType::of::<T>()),
        read: source.object().map(|object| Obj::from_key(object.key)),
        write: |sink| sink.some_object(this.untyped()),
        write_none: object,
        to_value: Value::Object(this.untyped()),
        trace: |visit: Visit<'_>| visit(this.untyped()),
    }
    [T: NativeClass] WeakObj<T>, HANDLE, Weak, |this, source| {
        spec: TypeSpec::Weak(RustType::of::<T>()),
        read: source.weak().map(|object| WeakObj::from_key(object.key)),
        write: |sink| sink.weak(Some(Obj::from_key(this.key))),
        write_none: weak,
        to_value: Value::Object(Obj::from_key(this.key)),
    }
    [T: NativeClass] Class<T>, HANDLE, Class, |this, source| {
        spec: TypeSpec::Class(RustType::of::<T>()),
        read: source.class().map(|class| Class::from_key(class.key)),
        write: |sink| sink.class(Some(this.untyped())),
        write_none: class,
        to_value: Value::Class(this.untyped()),
    }
    [A: Arguments + 'static, R: Outcome + 'static] Delegate<A, R>, CELL, Delegate, |this, source| {
        spec: TypeSpec::Delegate(A::specs().into_iter().map(|(spec, _)| spec).collect(), R::spec().map(Box::new)),
        read: source.delegate()?.map(Delegate::new),
        write: |sink| sink.delegate(Some(&this.value)),
        write_none: delegate,
        to_value: Value::Delegate(this.value.clone()),
        trace: |visit: Visit<'_>| this.value.bound.iter().for_each(|value| value.each_object(visit)),
        owned_bytes: this.value.bound.iter().map(Value::bytes).sum(),
    }
}

impl<A: Arguments, R: Outcome> Nullable for Delegate<A, R> {}

impl<A: Arguments, R: Outcome> FromValue for Delegate<A, R> {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Delegate(delegate) => Ok(Self::new(delegate.clone())),
            Value::None => Err(unexpected_none()),
            other => Err(other.mismatch("function")),
        }
    }
}
