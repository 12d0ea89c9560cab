//! The fields of a host's struct that scripts do not see, and what a snapshot does with each.

use std::any::Any;

use super::{Decoder, Encoder, Stored};
use crate::error::Result;
use crate::name::Name;

/// A Rust field that is not a property.
#[derive(Clone)]
pub(crate) struct Unreflected {
    /// `Class.field`.
    pub(crate) name: Name,
    /// Bytes from the start of the struct, or once it is linked, from the object's header.
    pub(crate) offset: usize,
    pub(crate) size: usize,
    pub(crate) treatment: Treatment,
}

pub(super) type Copied = Box<dyn Any + Send>;

pub(super) type Store = unsafe fn(*const u8, &mut Encoder<'_>);
pub(super) type Revive = unsafe fn(*mut u8, &mut Decoder<'_>) -> Result<()>;

/// What `#[ustate(…)]` says. Each function takes the field's address, which nothing may borrow.
#[derive(Clone, Copy)]
pub enum Treatment {
    /// Nothing.
    Undeclared,
    /// It stays as it is.
    Kept,
    /// Takes a clone, and puts a clone of that back.
    Cloned(unsafe fn(*const u8) -> Copied, unsafe fn(*mut u8, &dyn Any)),
    /// Writes it, and reads it back.
    Stored(Store, Revive),
}

impl Treatment {
    /// For a field of this type.
    pub fn cloned<T: Clone + Send + 'static>() -> Self {
        // SAFETY: whoever calls these promises that the address holds a `T`.
        unsafe {
            Self::Cloned(
                |at| Box::new((*at.cast::<T>()).clone()),
                |at, copy| {
                    copy.downcast_ref::<T>()
                        .into_iter()
                        .for_each(|it| (*at.cast::<T>()).clone_from(it))
                },
            )
        }
    }

    /// For a field of this type.
    pub fn stored<T: Stored>() -> Self {
        // SAFETY: as above. Neither an encoder nor a decoder gives a way to the object.
        unsafe {
            Self::Stored(
                |at, encoder| encoder.field(&*at.cast::<T>()),
                |at, decoder| decoder.field(&mut *at.cast::<T>()),
            )
        }
    }
}
