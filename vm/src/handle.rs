//! The host's references to objects and classes: small, `Copy`, and checked at every use.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::Deref;
use std::sync::Arc;

use crate::host::{Extends, Object};

/// Tells VMs apart in error messages. It is random, since no global counter may exist; memory
/// safety does not rest on it, as every handle is also checked against its table and its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VmId(NonZeroU32);

impl VmId {
    #[inline(always)]
    pub(crate) fn number(self) -> u32 {
        self.0.get()
    }

    pub(crate) fn from_number(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(Self)
    }

    pub(crate) fn random() -> Self {
        Self(NonZeroU32::new(RandomState::new().hash_one(()) as u32).unwrap_or(NonZeroU32::MIN))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectKey {
    pub vm: VmId,
    pub index: u32,
    pub generation: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClassKey {
    pub vm: VmId,
    pub number: u32,
}

/// The classes in one map are nearly always of one VM, so the number is enough.
impl Hash for ClassKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u32(self.number);
    }
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident($key:ty);)*) => {$(
        $(#[$doc])*
        pub struct $name<T = Object> {
            pub(crate) key: $key,
            class: PhantomData<fn() -> T>,
        }

        impl<T> $name<T> {
            pub(crate) fn from_key(key: $key) -> Self {
                Self { key, class: PhantomData }
            }

            /// The same reference, typed as a parent class or an interface.
            pub fn upcast<Parent>(self) -> $name<Parent>
            where
                T: Extends<Parent>,
            {
                $name::from_key(self.key)
            }

            /// The same reference, typed as plain `Object`.
            pub fn untyped(self) -> $name {
                $name::from_key(self.key)
            }
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> PartialEq for $name<T> {
            fn eq(&self, other: &Self) -> bool {
                self.key == other.key
            }
        }

        impl<T> Eq for $name<T> {}

        impl<T> PartialOrd for $name<T> {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl<T> Ord for $name<T> {
            fn cmp(&self, other: &Self) -> Ordering {
                self.key.cmp(&other.key)
            }
        }

        impl<T> Hash for $name<T> {
            #[inline(always)]
            fn hash<H: Hasher>(&self, hasher: &mut H) {
                self.key.hash(hasher);
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{}({})", stringify!($name), self.key)
            }
        }
    )*};
}

handles! {
    /// A handle to an object of class `T` or a child of it.
    ///
    /// It keeps the object alive only from a reflected field; elsewhere use a [`Root`]. Using a
    /// handle whose object is gone, or one from another VM, is an error and never unsafe.
    Obj(ObjectKey);
    /// The language's `Weak<T>`: a handle that keeps nothing alive, even from a reflected field.
    WeakObj(ObjectKey);
    /// The language's `Class<T>`: the class `T` or a child of it.
    Class(ClassKey);
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "#{}.{}", self.index, self.generation)
    }
}

impl fmt::Display for ClassKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "#{}", self.number)
    }
}

impl<T> Obj<T> {
    /// A handle to the same object for a field that should not keep it alive.
    pub fn downgrade(self) -> WeakObj<T> {
        WeakObj::from_key(self.key)
    }
}

impl<T> WeakObj<T> {
    /// The object, unless it has been destroyed or collected.
    pub fn get(self, runtime: &crate::Runtime) -> Option<Obj<T>> {
        Some(Obj::from_key(self.key)).filter(|object| runtime.is_valid(*object))
    }
}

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
