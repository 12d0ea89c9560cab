//! The host's references to objects and classes: small, `Copy`, and checked at every use.
//!
//! A handle is an index and a generation, and never a pointer. So the host can keep, copy or forge
//! one as it likes, and the worst that comes of it is an error.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::marker::PhantomData;
use std::num::NonZeroU32;

use crate::types::Slot;

/// Tells VMs apart in error messages. It is random, since no global counter may exist; memory
/// safety does not rest on it, as every handle is also checked against its table and its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VmId(NonZeroU32);

impl VmId {
    #[inline(always)]
    pub fn number(self) -> u32 {
        self.0.get()
    }

    pub fn from_number(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(Self)
    }

    pub fn random() -> Self {
        Self(NonZeroU32::new(RandomState::new().hash_one(()) as u32).unwrap_or(NonZeroU32::MIN))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub vm: VmId,
    pub index: u32,
    pub generation: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClassKey {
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
            #[doc(hidden)]
            pub key: $key,
            class: PhantomData<fn() -> T>,
        }

        impl<T> $name<T> {
            #[doc(hidden)]
            pub fn from_key(key: $key) -> Self {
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
    /// It keeps the object alive only from a reflected field; elsewhere use a `Root`. Using a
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
    /// The object, unless it has been destroyed or collected. Pass the `Runtime` or the `Vm`.
    pub fn get(self, runtime: &(impl ObjectTable + ?Sized)) -> Option<Obj<T>> {
        runtime.has_valid_object(self.key).then(|| Obj::from_key(self.key))
    }
}

/// Whatever knows which objects exist. That is the runtime, which this crate cannot name, and
/// anything that derefs to it.
#[doc(hidden)]
pub trait ObjectTable {
    /// Whether the key's object is there, and has not been destroyed.
    fn has_valid_object(&self, key: ObjectKey) -> bool;
}

impl<Pointer: std::ops::Deref<Target: ObjectTable>> ObjectTable for Pointer {
    fn has_valid_object(&self, key: ObjectKey) -> bool {
        (**self).has_valid_object(key)
    }
}

impl ObjectKey {
    /// The bits of a weak reference to the object.
    #[inline]
    pub fn to_weak(self) -> Slot {
        Slot::from(self.generation) << 32 | Slot::from(self.index)
    }
}

/// The class that every other inherits from.
///
/// A native class may override these events of it, with `#[ufunction(override)]`. Scripts see
/// only `Construct` and `PostLoad`. An override calls its parent's, if that has one.
///
/// | Event | Runs |
/// |---|---|
/// | `before_construct(creator: Option<Obj>)` | before any `Construct`, but not on components; the creator is the object whose script is making this one |
/// | `construct()` | when it has been created and its properties set, after its components' |
/// | `after_construct()` | after every `Construct`, but not on components |
/// | `post_load()` | when it has been loaded from a save game |
/// | `before_destroy()` | once when it is destroyed, while it is still valid, and before its components' |
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Object;

impl Extends<Self> for Object {}

/// Says that a class is `Parent`, inherits from it, or implements it. `UClass` derives it.
#[diagnostic::on_unimplemented(message = "the class `{Self}` is not a `{Parent}`")]
pub trait Extends<Parent> {}
