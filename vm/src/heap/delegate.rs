//! Delegates: a function with its leading inputs, the object first.

use bpvm_model::error::Result;
use bpvm_model::types::{SLOT_BYTES, Slot};

use super::cell::{CellRef, retain};
use super::object::ObjectRef;
use crate::exec::{Callee, Machine};
use crate::image::{CELL_HEADER_BYTES, CellKind, DELEGATE_HEAD_BYTES, Function, Linked};

pub(crate) struct DelegateHead {
    pub function: Linked<Function>,
    /// Set in a dispatcher's own copy, so that a broadcast under way passes it over.
    pub is_unbound: bool,
    /// Whether its first bound slot is its function's object.
    pub has_object: bool,
}

const _: () = assert!(size_of::<DelegateHead>() <= DELEGATE_HEAD_BYTES);

/// Where a delegate's bound slots begin.
pub(crate) const BOUND_SLOTS_OFFSET: usize =
    CELL_HEADER_BYTES + DELEGATE_HEAD_BYTES.next_multiple_of(SLOT_BYTES);

impl CellRef {
    #[inline(always)]
    fn delegate_head(self) -> *mut DelegateHead {
        debug_assert_eq!(self.layout().kind, CellKind::Delegate);
        self.at(CELL_HEADER_BYTES)
    }

    /// A delegate's function, with any override already resolved.
    #[inline]
    pub fn function(self) -> Linked<Function> {
        // SAFETY: a delegate's head is initialised.
        unsafe { (*self.delegate_head()).function }
    }

    /// A delegate's bound slots, which never change.
    #[inline]
    pub fn bound<'a>(self) -> &'a [Slot] {
        // SAFETY: that many slots are initialised.
        unsafe { std::slice::from_raw_parts(self.at(BOUND_SLOTS_OFFSET), self.length()) }
    }

    /// The elements of an array of delegates.
    ///
    /// # Safety
    /// The cell must be one, and a count of it be held during `'a`.
    #[inline(always)]
    pub unsafe fn delegates<'a>(self) -> &'a [Slot] {
        // SAFETY: each element is one slot, and a shared array is not changed.
        unsafe { std::slice::from_raw_parts(self.at(CELL_HEADER_BYTES), self.length()) }
    }

    /// A delegate's object, if its function has one.
    #[inline]
    pub fn receiver(self) -> Option<ObjectRef> {
        // SAFETY: a method's first input is an object, which the delegate keeps alive.
        unsafe {
            let has_object = (*self.delegate_head()).has_object;
            has_object.then(|| ObjectRef::from_slot(*self.at(BOUND_SLOTS_OFFSET)))?
        }
    }

    /// What a delegate calls, unless its object is gone.
    #[inline]
    pub fn callee<'a>(self) -> Option<Callee<'a>> {
        let function = self.function().get();
        (self.receiver().is_none_or(ObjectRef::is_usable) || function.accepts_destroyed)
            .then(|| Callee { function, bound: self.bound() })
    }

    /// Makes a dispatcher's delegate hear no more, wherever it is still listed.
    pub fn unbind(self) {
        // SAFETY: a delegate's head is initialised.
        unsafe { (*self.delegate_head()).is_unbound = true }
    }

    #[inline]
    pub fn is_unbound(self) -> bool {
        // SAFETY: a delegate's head is initialised.
        unsafe { (*self.delegate_head()).is_unbound }
    }

    /// Whether a dispatcher's delegate is still bound, and its object not destroyed.
    #[inline]
    pub fn is_listening(self) -> bool {
        !self.is_unbound() && self.receiver().is_none_or(ObjectRef::is_valid)
    }
}

impl Machine {
    /// A delegate with one count for the caller. Slots that the function has no use for are left.
    ///
    /// # Safety
    /// `bound` must be rooted values of the function's leading inputs, an object not `none`.
    pub(crate) unsafe fn new_delegate(
        &mut self,
        function: Linked<Function>,
        bound: impl Iterator<Item = Slot> + Clone,
    ) -> Result<Slot> {
        let length = bound.clone().count().min(function.inputs.len());
        let cell = self.allocate_cell(Linked::to(&function.delegate_layout), length)?;
        // SAFETY: the cell is new and has room, and the copies get their own counts.
        unsafe {
            let has_object = function.is_method() && length > 0;
            cell.delegate_head().write(DelegateHead { function, is_unbound: false, has_object });
            for (index, (slot, kind)) in bound.zip(&function.inputs).enumerate() {
                *cell.element(index) = if kind.is_counted() { retain(slot) } else { slot };
            }
        }
        cell.set_length(length);
        Ok(cell.to_slot())
    }
}
