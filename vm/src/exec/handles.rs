//! The ways in which the host names the object of a call: a plain handle, a root, or none at all.
//!
//! `Obj` itself is in the model, since values hold one. These are here because only a running VM can
//! keep an object alive.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::{Obj, Object, ObjectKey, ObjectTable, VmId};
use bpvm_model::name::same_name;
use bpvm_model::types::Slot;

use super::Machine;
use super::runtime::Runtime;
use crate::heap::{ObjectRef, Traced};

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

impl Machine {
    #[inline]
    pub(crate) fn key_of(&self, object: ObjectRef) -> ObjectKey {
        ObjectKey {
            vm: self.id,
            index: object.index(),
            generation: self.population.objects.generation(object),
        }
    }

    /// A handle for the host. Inside a call, the object then lives until that call returns.
    #[inline]
    pub(crate) fn handle_of<T>(&mut self, object: ObjectRef) -> Obj<T> {
        self.pin(object);
        Obj::from_key(self.key_of(object))
    }

    #[inline]
    pub(crate) fn pin(&mut self, object: ObjectRef) {
        if self.call.nesting > 0 {
            self.roots.pin(Traced::object(object));
        }
    }

    /// The handle's object, for a look that is over before the collector next runs.
    #[inline(always)]
    pub(crate) fn find(&self, key: ObjectKey) -> Option<ObjectRef> {
        let object = self.population.objects.find(key.index, key.generation)?;
        if self.collector.is_idle_for(key.vm) {
            return Some(object);
        }
        std::hint::cold_path();
        (key.vm == self.id && !self.collector.is_condemned(object)).then_some(object)
    }

    /// The handle's object, if [`resolve`](Self::resolve) would have nothing more to do.
    #[inline(always)]
    pub(crate) fn find_quickly(&self, key: ObjectKey) -> Option<ObjectRef> {
        if !self.collector.is_idle_for(key.vm) {
            return None;
        }
        self.population.objects.find(key.index, key.generation)
    }

    /// As [`find`](Self::find), with the reason if there is none.
    #[inline(always)]
    pub(crate) fn peek(&self, key: ObjectKey) -> Result<ObjectRef> {
        self.find(key).ok_or_else(|| self.lost_handle(key.vm))
    }

    #[cold]
    fn lost_handle(&self, vm: VmId) -> Error {
        if vm == self.id {
            error!(ErrorKind::StaleHandle, "the handle is stale: its object has been collected")
        } else {
            error!(ErrorKind::ForeignHandle, "the object handle belongs to another VM")
        }
    }

    /// The handle's object. A collection under way may have missed it, so it is told.
    #[inline]
    pub(crate) fn resolve(&mut self, key: ObjectKey) -> Result<ObjectRef> {
        let object = self.peek(key)?;
        self.collector.keep(object);
        Ok(object)
    }

    /// Adds an object to the root set, or takes it out.
    #[inline]
    pub(crate) fn set_rooted(&mut self, object: ObjectRef, is_rooted: bool) {
        // Marking keeps whatever was a root when it began.
        self.collector.keep(object);
        self.population.objects.set_rooted(object, is_rooted);
    }

    /// The bits of a weak reference.
    pub(crate) fn weaken(&self, object: ObjectRef) -> Slot {
        self.key_of(object).to_weak()
    }

    pub(crate) fn weak_key(&self, weak: Slot) -> ObjectKey {
        ObjectKey { vm: self.id, index: weak as u32, generation: (weak >> 32) as u32 }
    }

    /// The object behind a weak reference, unless it has been destroyed or collected.
    pub(crate) fn strengthen(&mut self, weak: Slot) -> Option<ObjectRef> {
        let key = self.weak_key(weak);
        let object = self.population.objects.find(key.index, key.generation)?;
        (object.is_valid() && !self.collector.is_condemned(object)).then(|| {
            self.collector.keep(object);
            object
        })
    }

    #[cold]
    pub(crate) fn unusable(&self, object: Option<ObjectRef>, member: &str) -> Error {
        match object {
            Some(object) => self.destroyed(object, member),
            None => error!(FaultKind::NoneAccess, "cannot use `{member}` of none"),
        }
    }

    #[cold]
    pub(crate) fn destroyed(&self, object: ObjectRef, member: &str) -> Error {
        let name = self.population.objects.name(object);
        error!(FaultKind::Destroyed, "cannot use `{member}` of {name}, which has been destroyed")
    }
}

impl Machine {
    pub(crate) fn live_objects(&self) -> impl Iterator<Item = ObjectRef> {
        let all = self.population.objects.iter();
        all.filter(|object| !self.collector.is_condemned(*object))
    }

    /// The object that prints as `name`, whatever its case; a valid one before a destroyed one.
    pub(crate) fn object_named(&self, name: &str) -> Result<ObjectRef> {
        let number = name.rsplit_once('_').and_then(|(_, number)| number.parse().ok());
        let may_match = |it: &ObjectRef| {
            it.is_renamed()
                || it.is_template() && it.outer().is_none()
                || Some(it.number()) == number
        };
        let is_match = |object: &ObjectRef| {
            same_name(&self.population.objects.name(*object).to_string(), name)
        };
        let found =
            self.live_objects().filter(may_match).filter(is_match).min_by_key(|it| !it.is_valid());
        found.ok_or_else(|| Error::not_found("there is no object", name, []))
    }

    /// Keeps an object alive for as long as the host keeps the result.
    pub(crate) fn root<T>(&mut self, object: ObjectRef) -> Root<T> {
        let guard = self.roots.hold(object);
        Root { object: self.handle_of(object), guard }
    }

    /// Opens a scope with the handle's object pinned.
    pub(crate) fn with_object<T>(
        &mut self,
        object: impl Handle,
        body: impl FnOnce(&mut Self, ObjectRef) -> Result<T>,
    ) -> Result<T> {
        self.scope(|machine| {
            let object = machine.resolve(object.handle().key)?;
            machine.pin(object);
            body(machine, object)
        })
    }
}
