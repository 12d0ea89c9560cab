//! `process_event` for a signature with text, flat arrays, flat `ref` or `out` parameters, or a
//! result that is not flat.
//!
//! The function still works in the slots of the [`Params`]. The slots of the text and the arrays,
//! which are zero between calls, hold lent cells meanwhile.

use bpvm_model::error::{Result, guarded};
use bpvm_model::types::{SLOT_BYTES, Slot, Type};

use super::params::Params;
use crate::exec::{Footprint, HostCall, Machine, Reader, Receiver, Sink, Writer};
use crate::heap::{Lent, ObjectRef};
use crate::image::{CELL_HEADER_BYTES, Function, LendingPlan, LentPart, Part, Position};

impl Machine {
    /// Makes the call, in a scope of its own.
    ///
    /// # Safety
    /// The parameters must be the callee's and have a lending plan. A method's object must be one
    /// that it may be called on, found since the collector last ran.
    #[inline(never)]
    pub(super) unsafe fn call_lending(
        &mut self,
        callee: &Function,
        object: Option<ObjectRef>,
        params: &mut Params,
    ) -> Result<()> {
        self.open_scope()?;
        let buffer = params.begin_buffer(object.map_or(Receiver::Global, Receiver::Object));
        let arguments = buffer.wrapping_add(object.is_some().into());
        // SAFETY: the plan is there, stays in its `Arc` throughout, and names only slots of this
        // buffer. Those of the parts are zero until they are written, so the collector may look at
        // any time. None of the host's code runs between linking and unlinking, so nothing panics.
        unsafe {
            let plan = &*std::sync::Arc::as_ptr(params.lending.as_ref().unwrap_unchecked());
            let call = HostCall::new(self, callee, buffer);
            call.link(self);
            let mut outcome = self.lend_parts(callee, plan, params, arguments);
            if outcome.is_ok() {
                outcome = match plan.written.is_empty() {
                    true => self.enter(callee, buffer),
                    false => self.enter_changing(callee, buffer, plan, params, arguments),
                };
            }
            call.unlink(self);
            for (leaf, part) in &plan.parts {
                let bits = arguments.add(*leaf).replace(0);
                match part {
                    LentPart::Text => self.heap.take_back(Lent::Text, bits),
                    LentPart::Array(_) => self.heap.take_back(Lent::Array, bits),
                    LentPart::Object => {}
                }
            }
            if !plan.has_flat_result {
                let outcome = outcome.and_then(|()| self.copy_result(callee, buffer, params));
                return self.close_scope(outcome);
            }
            self.close_scope(outcome)?;
            params.keep_result(callee, buffer);
        }
        Ok(())
    }

    /// # Safety
    /// The plan and the parameters must be the callee's, and `arguments` the first of their slots
    /// after the object's. The call must be linked.
    #[inline(always)]
    unsafe fn lend_parts(
        &mut self,
        callee: &Function,
        plan: &LendingPlan,
        params: &Params,
        arguments: *mut Slot,
    ) -> Result<()> {
        for ((leaf, planned), index) in plan.parts.iter().zip(0..) {
            // SAFETY: the plan has an entry for each of the buffer's parts, with the position of
            // its slot and its type. A part was checked against that type when it was set.
            let written = unsafe {
                let (slot, ty) = (arguments.add(*leaf), callee.leaves.get_unchecked(*leaf));
                match (params.buffer.parts.get_unchecked(index), *planned) {
                    (Part::Text(text), LentPart::Text) => {
                        Writer::at(self, slot, ty, false).lending(true).text(text)
                    }
                    (Part::Object(handle), LentPart::Object) => {
                        Writer::at(self, slot, ty, false).object(*handle)
                    }
                    (Part::Rows(length @ 1.., rows), LentPart::Array(width)) => self
                        .lend_rows(ty, *length, &rows.slots[..length * width])
                        .map(|array| *slot = array),
                    _ => Ok(()),
                }
            };
            if let Err(error) = written {
                return Err(params.about_slot(leaf + 1, error));
            }
        }
        Ok(())
    }

    /// # Safety
    /// The type must be an array of flat elements that are not packed, and the slots so many of them.
    #[inline(always)]
    unsafe fn lend_rows(&mut self, ty: &Type, length: usize, slots: &[Slot]) -> Result<Slot> {
        let layout = self.layouts.of(&self.image().registry, ty);
        let cell = match self.lend_array(layout, length, slots.len() * SLOT_BYTES) {
            Some(cell) => cell,
            None => self.new_array_sparing(None, true, layout, length)?,
        };
        // SAFETY: the cell has just been made or lent, with room for these elements.
        unsafe {
            cell.at::<Slot>(CELL_HEADER_BYTES).copy_from_nonoverlapping(slots.as_ptr(), slots.len())
        };
        cell.set_length(length);
        Ok(cell.to_slot())
    }

    /// Enters a function that has `ref` or `out` parameters. If it fails, they are as they were.
    ///
    /// # Safety
    /// As for `enter` and for `lend_parts`.
    #[inline(always)]
    unsafe fn enter_changing(
        &mut self,
        callee: &Function,
        buffer: *mut Slot,
        plan: &LendingPlan,
        params: &mut Params,
        arguments: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the plan lists flat slots of this buffer, and counts them from the object's.
        unsafe {
            for ((slot, start), old) in plan.written.iter().zip(&mut params.overwritten) {
                *old = *arguments.add(slot - 1);
                *arguments.add(slot - 1) = start.unwrap_or(*old);
            }
            self.enter(callee, buffer).inspect_err(|_| {
                for ((slot, _), old) in plan.written.iter().zip(&params.overwritten) {
                    *arguments.add(slot - 1) = *old;
                }
            })
        }
    }

    /// Gives the parameters their own copy of a result that is not flat, and releases the result.
    ///
    /// # Safety
    /// The buffer must be the callee's, which has just returned.
    #[inline(never)]
    unsafe fn copy_result(
        &mut self,
        callee: &Function,
        buffer: *mut Slot,
        params: &mut Params,
    ) -> Result<()> {
        let leaves = &callee.leaves[callee.leaves.len() - callee.outputs.len()..];
        let registry = &self.image().registry;
        // SAFETY: the result follows the inputs, is of these leaves, and owns its counts.
        unsafe {
            let result = buffer.add(callee.inputs.len());
            let copied = guarded(|| {
                let reader = &mut Reader::of(self, result, Footprint::CELL, true);
                params.result.packer(Position::default()).copy(registry, leaves, reader)
            });
            self.heap.clear(result, &callee.outputs);
            copied
        }
    }
}
