//! References between the parts of an image, which form cycles and share one lifetime.
//!
//! A function points to its callees and a class to its functions, so counted pointers would never
//! be freed. A link is a plain pointer instead, which also fits into a slot.
#![expect(unsafe_code, reason = "the borrow checker cannot see how long an image lives")]

use std::ops::Deref;
use std::ptr::NonNull;

use bpvm_model::types::Slot;

/// A reference to something that is never moved or freed while the VM's code or heap is in use:
/// a class, a function, a part of a function's code, a layout, or what a snapshot has worked out for one.
#[repr(transparent)]
pub(crate) struct Linked<T>(NonNull<T>);

// SAFETY: it is a shared reference in all but lifetime.
unsafe impl<T: Sync> Send for Linked<T> {}
// SAFETY: it gives only shared access to its target.
unsafe impl<T: Sync> Sync for Linked<T> {}

impl<T> Linked<T> {
    /// `target` must be owned, behind a box or an `Arc`, by the VM that will use the result.
    #[inline(always)]
    pub fn to(target: &T) -> Self {
        Self(NonNull::from(target))
    }

    /// A borrow that outlasts this copy of the link.
    ///
    /// # Safety
    /// The VM must keep the target during `'a`. It does for the whole of any call from the host.
    #[inline(always)]
    pub unsafe fn as_ref<'a>(self) -> &'a T {
        // SAFETY: the target is alive during `'a`, and nothing changes a part of an image.
        unsafe { self.0.as_ref() }
    }

    pub fn to_slot(self) -> Slot {
        self.0.as_ptr().expose_provenance() as Slot
    }

    /// # Safety
    /// The slot must be zero or come from [`to_slot`](Self::to_slot) of the same `T`.
    #[inline(always)]
    pub unsafe fn from_slot(slot: Slot) -> Option<Self> {
        NonNull::new(std::ptr::with_exposed_provenance_mut(slot as usize)).map(Self)
    }
}

impl<T> Clone for Linked<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Linked<T> {}

impl<T> PartialEq for Linked<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Deref for Linked<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a VM drops the parts of an image only between calls, and only after all that has a link
        // to one: its objects, its cells, its waits and its code.
        unsafe { self.0.as_ref() }
    }
}
