//! Reading the waits into an empty table: first their heads, and then what each holds.

use bpvm_model::error::Result;
use bpvm_model::types::{Slot, SlotKind, Type};

use super::decode::Decoder;
use super::decode_heads::{Form, Forms};
use super::matching::FunctionMatch;
use super::numbering::Numbering;
use super::schema::Shape;
use super::wire::{damaged, require};
use crate::exec::{Ending, Kind, State, Wait, WaitIndex, Writer};
use crate::heap::{CellRef, ObjectRef};

/// Code takes it for granted that its own object is there.
///
/// # Safety
/// With an object, the slots must be those of a method's frame.
#[inline(always)]
unsafe fn check_owner(object: Option<ObjectRef>, slots: *const Slot) -> Result<()> {
    // SAFETY: a method's frame begins with its object.
    let is_own = object.is_none_or(|object| unsafe { *slots } == object.to_slot());
    require(is_own, "a frame is another object's")
}

impl<'a> Decoder<'a> {
    /// The objects must be there, though not yet their members.
    pub(super) fn all_waits(&mut self, numbering: &'a Numbering) -> Result<()> {
        self.waits = Some(numbering);
        let mut forms = Forms::default();
        let all = self.wait_heads(numbering, &mut forms)?;
        for _ in 0..self.input.count()? {
            let position = self.input.index(numbering.generations.len())?;
            if let Some(index) = self.machine.waits.at(position) {
                self.machine.ensure_in_ring(index);
            }
        }
        for (index, form, may_be_in_ring) in all {
            let form = forms.get(form);
            if may_be_in_ring {
                self.machine.ensure_in_ring(index);
            }
            self.wait_values(index, form)?;
        }
        self.machine.waits.postponed =
            (0..self.input.count()?).map(|_| self.wait()).collect::<Result<_>>()?;
        self.machine.waits.set_free(&numbering.free);
        Ok(())
    }

    #[inline(always)]
    fn wait_values(&mut self, index: WaitIndex, form: &Form<'a>) -> Result<()> {
        match (form.frame, form.function) {
            (None, _) if form.is_waiting_native && self.input.skip_zero() => Ok(()),
            (Some(frame), Some(number)) if self.input.rest().first() == Some(&1) => {
                self.input.position += 1;
                let Wait { slots, object, .. } = self.machine.waits[index];
                let walk = |decoder: &mut Self, part: usize| {
                    let old = &decoder.matching.schema.functions[number];
                    let kept = || &old.waits[form.old_wait - 1].values[part - old.inputs.len()];
                    let member = old.inputs.get(part).unwrap_or_else(kept);
                    decoder.subject = [&old.label.name, &member.label.name];
                    let (slot, ty) = &frame.parts[part];
                    // SAFETY: the part's slots are the frame's, and of this type.
                    unsafe { decoder.element((&member.shape, ty), slots.add(*slot)) }.map(drop)
                };
                // SAFETY: the steps are for this function at this wait, and its slots are still zero.
                unsafe {
                    self.follow_steps(&frame.steps, slots.cast(), walk)?;
                    check_owner(object, slots)
                }
            }
            _ => self.any_wait_values(index, form),
        }
    }

    #[inline(never)]
    fn any_wait_values(&mut self, index: WaitIndex, form: &Form<'a>) -> Result<()> {
        let Form { function, old_wait, .. } = *form;
        let Some(number) = function else { return Ok(()) };
        let (old, found) =
            (&self.matching.schema.functions[number], self.matching.functions[number].as_ref());
        let wait = &self.machine.waits[index];
        let (kind, state, slots, object) = (wait.kind, wait.state, wait.slots, wait.object);
        let layout = found.map(|it| it.function.get().wait_layout());
        self.subject = [&old.label.name, "result"];
        // SAFETY: the slots were made for the matched function, and each value goes to those of its type.
        unsafe {
            let found = match (state, &old.result, found) {
                (State::Stopped(Ending::Finished), Some(shape), _) => {
                    return match layout.and_then(|it| it.result.as_ref()) {
                        Some((range, ty)) => {
                            self.element((shape, ty), slots.add(range.start)).map(drop)
                        }
                        None => self.skip(shape),
                    };
                }
                (State::Waiting, _, Some(found)) => found,
                _ => return Ok(()),
            };
            if let Kind::Listener { .. } = kind {
                let ty = found
                    .function
                    .definition
                    .delegate_type(1)
                    .ok_or_else(|| damaged("a listener has no wait"))?;
                self.value(&Shape::Delegate, &ty, slots)?;
                // The collector does not look into this slot.
                let cell = CellRef::from_slot(*slots);
                let is_own = cell
                    .is_some_and(|cell| cell.function() == found.function && cell.length() == 1);
                return require(is_own, "a wait has another's listener");
            }
            match (self.input.flag()?, layout.is_some_and(|it| !it.kinds.is_empty())) {
                (true, true) => self.inputs(number, found, slots)?,
                (true, false) => self.skip_all(&old.inputs)?,
                (false, _) => {}
            }
            let Kind::Frame { wait: new_wait } = kind else { return Ok(()) };
            check_owner(object, slots)?;
            let Some((old_wait, pairs)) = old_wait
                .checked_sub(1)
                .and_then(|it| Some((&old.waits[it], found.waits[it].as_ref()?)))
            else {
                return Ok(());
            };
            let (function, values) =
                (found.function.get(), found.function.get().values_at_wait(new_wait));
            for (old, new) in old_wait.values.iter().zip(&pairs.values) {
                let Some(value) = new.map(|index| &values[index]) else {
                    self.skip(&old.shape)?;
                    continue;
                };
                self.subject[1] = &old.label.name;
                if !matches!(value.ty, Type::Struct(_))
                    && let Some(slot) = function.slot_at_wait(new_wait, value.register)
                {
                    self.element((&old.shape, &value.ty), slots.add(slot))?;
                    continue;
                }
                // Of a struct, the wait may keep only a part.
                self.with_scratch(&value.ty, |decoder, scratch| {
                    decoder.element((&old.shape, &value.ty), scratch)?;
                    for part in 0..decoder.machine.image.registry.width(&value.ty) {
                        if let Some(slot) =
                            function.slot_at_wait(new_wait, value.register.plus(part))
                        {
                            let kind: SlotKind = function.wait_layout().kinds[slot];
                            decoder.machine.heap.assign(
                                slots.add(slot),
                                scratch.add(part),
                                &[kind],
                            );
                        }
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// `slots` must be the zeroed buffer of the matched function.
    unsafe fn inputs(
        &mut self,
        number: usize,
        found: &FunctionMatch,
        slots: *mut Slot,
    ) -> Result<()> {
        let (function, first) = (found.function.get(), usize::from(found.function.is_method()));
        let pairs = found.inputs.as_deref().unwrap_or_default();
        let at = |input: usize| {
            slots
                .wrapping_add(input.checked_sub(first).map_or(0, |it| function.parameter_slots[it]))
        };
        // SAFETY: each value goes to the slots of the input of its type.
        unsafe {
            for (index, parameter) in function.definition.parameters.iter().enumerate() {
                if let Some(default) =
                    parameter.default.as_ref().filter(|_| !pairs.contains(&Some(first + index)))
                {
                    Writer::new(self.machine, at(first + index), &parameter.ty)
                        .value(&parameter.ty, default)?;
                }
            }
            for (old, new) in self.matching.schema.functions[number].inputs.iter().zip(pairs) {
                self.subject[1] = &old.label.name;
                match *new {
                    Some(new) => _ = self.element((&old.shape, &found.types[new]), at(new))?,
                    None => self.skip(&old.shape)?,
                }
            }
        }
        Ok(())
    }
}
