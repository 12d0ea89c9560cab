//! Small things that all parts of the framework do with objects, and the errors that they give.
//!
//! Any event may destroy any object, so most of these begin by asking whether theirs is still valid.

use bpvm::{Class, Error, FaultKind, Handle, NativeClass, Obj, Result, Runtime};

pub fn out_of_range(message: impl Into<String>) -> Error {
    Error::new(FaultKind::OutOfRange, message)
}

pub fn refused(message: impl Into<String>) -> Error {
    Error::new(FaultKind::Native, message)
}

/// For what would outlive an object that is gone. `action` completes "cannot…".
pub fn require_valid(runtime: &Runtime, object: impl Handle, action: &str) -> Result<()> {
    if runtime.is_valid(object) { Ok(()) } else { Err(destroyed(runtime, object, action)) }
}

pub fn destroyed(runtime: &Runtime, object: impl Handle, action: &str) -> Error {
    let message = |name| format!("cannot {action} {name}, which has been destroyed");
    runtime
        .name_of(object)
        .map_or_else(|error| error, |name| Error::new(FaultKind::Destroyed, message(name)))
}

/// For an object in a weak list, which an earlier event may have ended.
pub fn destroy_if_valid(runtime: &mut Runtime, object: impl Handle) -> Result<()> {
    if runtime.is_valid(object) { runtime.destroy(object) } else { Ok(()) }
}

pub fn valid<T>(runtime: &Runtime, object: Option<Obj<T>>) -> Option<Obj<T>> {
    object.filter(|object| runtime.is_valid(*object))
}

/// Raises an event, unless its object has been destroyed, and reports any fault in it.
#[inline(always)]
pub fn raise<T, R>(
    runtime: &mut Runtime,
    object: Obj<T>,
    event: impl FnOnce(Obj<T>, &mut Runtime) -> Result<R>,
) -> Result<Option<R>> {
    if !runtime.is_valid(object) {
        return Ok(None);
    }
    let outcome = event(object, runtime);
    runtime.report(outcome)
}

/// The class that a property names, or else the framework's own.
pub fn class_or_base<T: NativeClass>(runtime: &Runtime, class: Option<Class<T>>) -> Result<Class> {
    class.map_or_else(|| Ok(runtime.native_class::<T>()?.handle()), |class| Ok(class.untyped()))
}

/// The object, if it is valid and of the class that a script has asked for, if any.
pub fn if_of_class<T>(
    runtime: &Runtime,
    object: Option<Obj<T>>,
    class: Option<Class<T>>,
) -> Result<Option<Obj<T>>> {
    match (valid(runtime, object), class) {
        (Some(found), Some(class)) if !runtime.class_of(found)?.is_a(&runtime.class(class)?) => {
            Ok(None)
        }
        (found, _) => Ok(found),
    }
}

/// The object itself or the nearest that it is a part of, if one is a `T`.
pub fn enclosing<T: NativeClass>(runtime: &mut Runtime, object: Obj) -> Result<Option<Obj<T>>> {
    let mut next = Some(object);
    while let Some(object) = next {
        if let Some(found) = runtime.try_cast(object) {
            return Ok(Some(found));
        }
        next = runtime.outer_of(object)?;
    }
    Ok(None)
}
