//! The interpreter's fast ways to properties and elements. `None` leaves the op to shared code.

use bpvm_model::bytecode::PlaceRoot;
use bpvm_model::types::Slot;

use crate::exec::Machine;
use crate::exec::frame::Frame;
use crate::heap::{CellRef, ObjectRef};
use crate::image::{CELL_HEADER_BYTES, Hop, Path};

// Each of these takes slots and paths that the verifier has checked. That is why they are unsafe.

#[inline(always)]
pub(super) unsafe fn usable(object: Slot) -> Option<ObjectRef> {
    // SAFETY: the caller gives an object's register.
    unsafe { ObjectRef::from_slot(object) }.filter(|object| object.is_usable())
}

/// An array that is there, and that is unshared if it `changes`.
#[inline(always)]
pub(super) unsafe fn array(slot: Slot, changes: bool) -> Option<CellRef> {
    // SAFETY: the caller gives an array.
    unsafe { CellRef::from_slot(slot) }.filter(|cell| !changes || cell.count() == 1)
}

#[inline(always)]
pub(super) fn element(array: CellRef, index: Slot, stride: usize) -> Option<*mut Slot> {
    (index < array.length() as Slot).then(|| array.at(CELL_HEADER_BYTES + index as usize * stride))
}

/// The end of a path that only indexes script arrays.
#[inline(always)]
pub(super) unsafe fn locate(
    machine: &Machine,
    frame: Frame,
    path: &Path,
    changes: bool,
) -> Option<*mut Slot> {
    // SAFETY: the caller's promise. Each hop leads to a value of the next hop's type.
    unsafe {
        let mut address = match path.root {
            PlaceRoot::Register(register) => frame.at(register).byte_offset(path.offset as isize),
            PlaceRoot::Property(..)
                if changes && path.needs_barrier && machine.collector.has_barrier =>
            {
                return None;
            }
            PlaceRoot::Property(object, _) => usable(frame.get(object))?.at(path.offset),
        };
        for (hop, offset) in &path.hops {
            let Hop::Element { index, stride } = *hop else { return None };
            let element = element(array(*address, changes)?, frame.get(index), stride)?;
            address = element.byte_offset(*offset as isize);
        }
        Some(address)
    }
}
