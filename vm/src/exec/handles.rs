//! The ways in which the host names the object of a call: a plain handle, a root, or none at all.
//!
//! `Obj` itself is in the model, since values hold one. These are here because only a running VM can
//! keep an object alive.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bpvm_model::handle::{Obj, Object, ObjectKey, ObjectTable};

use crate::api::Runtime;
use crate::heap::ObjectRef;

/// Keeps an object alive until the last clone is dropped. Derefs to the object's handle.
pub struct Root<T = Object> {
    pub(crate) object: Obj<T>,
    /// The VM holds the other end, and sees the count fall.
    pub(crate) guard: Arc<()>,
}

impl<T> Clone for Root<T> {
    fn clone(&self) -> Self {
        Self { object: self.object, guard: self.guard.clone() }
    }
}

impl<T> Deref for Root<T> {
    type Target = Obj<T>;

    fn deref(&self) -> &Obj<T> {
        &self.object
    }
}

impl<T> fmt::Debug for Root<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Root({})", self.object.key)
    }
}

/// Closes a trait to other crates' types, so that it can grow.
pub trait Sealed {}

impl<T> Sealed for Obj<T> {}
impl<T> Sealed for &Root<T> {}
impl Sealed for Option<Obj> {}

/// Anything that names an object: an [`Obj`], or a reference to a [`Root`].
pub trait Handle: Copy + Sealed {
    /// The class that the handle is typed as.
    type Class;

    /// The plain handle.
    fn handle(self) -> Obj<Self::Class>;
}

impl<T> Handle for Obj<T> {
    type Class = T;

    fn handle(self) -> Self {
        self
    }
}

impl<T> Handle for &Root<T> {
    type Class = T;

    fn handle(self) -> Obj<T> {
        self.object
    }
}

/// An `Option` of a call's object, with a tag of its own. The optimiser then knows which it is at
/// nearly every call, where it would test an `Option` again and again.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Receiver<T> {
    Global,
    Object(T),
}

impl<T> Receiver<T> {
    #[inline(always)]
    pub(crate) fn object(self) -> Option<T> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    #[inline(always)]
    pub(crate) fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }
}

/// What a function is called on: a [`Handle`], or `None` for a global function.
pub trait Target: Sealed {
    /// The object, if there is one.
    fn target(self) -> Option<Obj>;

    #[doc(hidden)]
    fn receiver(self) -> Receiver<Obj>;
}

impl<H: Handle> Target for H {
    #[inline]
    fn target(self) -> Option<Obj> {
        Some(self.handle().untyped())
    }

    #[inline(always)]
    fn receiver(self) -> Receiver<Obj> {
        Receiver::Object(self.handle().untyped())
    }
}

impl Target for Option<Obj> {
    #[inline]
    fn target(self) -> Option<Obj> {
        self
    }

    #[inline(always)]
    fn receiver(self) -> Receiver<Obj> {
        self.map_or(Receiver::Global, Receiver::Object)
    }
}

impl ObjectTable for Runtime {
    #[inline]
    fn has_valid_object(&self, key: ObjectKey) -> bool {
        self.machine.find(key).is_some_and(ObjectRef::is_valid)
    }
}
