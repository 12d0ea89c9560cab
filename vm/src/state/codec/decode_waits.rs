//! Reading the waits into an empty table: first their heads, and then what each holds.
//!
//! A value may name any task, so every wait has to exist before the first value is read.

use bpvm_model::bytecode::KeptValue;
use bpvm_model::error::Result;
use bpvm_model::types::Type;

use super::decode::Decoder;
use super::decode_heads::{Form, Forms};
use super::matching::FunctionMatch;
use super::memory::FrameValues;
use super::numbering::Numbering;
use super::schema::Shape;
use super::wire::require;
use crate::exec::{Ending, Kind, State, Wait};
use crate::heap::{ValueMut, WaitIndex};
use crate::image::Function;

/// Code takes it for granted that its own object is there.
#[inline(always)]
pub(super) fn check_owner(wait: &Wait) -> Result<()> {
    require(
        wait.object.is_none_or(|object| wait.slots.begins_with(object)),
        "a frame is another object's",
    )
}

impl<'a> Decoder<'a> {
    /// The objects must be there, though not yet their members.
    pub(crate) fn all_waits<const MIGRATES: bool>(
        &mut self,
        numbering: &'a Numbering,
    ) -> Result<()> {
        self.waits = Some(numbering);
        let mut forms = Forms::default();
        let all = self.wait_heads::<MIGRATES>(numbering, &mut forms)?;
        for _ in 0..self.input.count()? {
            let position = self.input.index(numbering.generations.len())?;
            if let Some(index) = self.machine.population.waits.at(position) {
                self.machine.ensure_in_ring(index);
            }
        }
        for (index, form, may_be_in_ring) in all {
            let form = forms.get(form);
            if may_be_in_ring {
                self.machine.ensure_in_ring(index);
            }
            if MIGRATES && form.is_lost {
                self.lost_values(index, form)?;
            } else {
                self.wait_values(index, form)?;
            }
        }
        self.machine.population.waits.postponed =
            (0..self.input.count()?).map(|_| self.wait()).collect::<Result<_>>()?;
        self.machine.population.waits.set_free(&numbering.free);
        Ok(())
    }

    #[inline(always)]
    fn wait_values(&mut self, index: WaitIndex, form: &Form<'a>) -> Result<()> {
        match (form.frame, form.function) {
            (None, _) if form.is_waiting_native && self.input.skip_zero() => Ok(()),
            (Some(frame), Some(number)) if self.input.rest().first() == Some(&1) => {
                self.input.take(1)?;
                let values = FrameValues::new(frame, &self.machine.population.waits[index].slots);
                let values = values.expect("the wait has been made for the function of its form");
                self.frame_values(values, |decoder, part, target| {
                    let old = &decoder.matching.schema.functions[number];
                    let kept = || &old.waits[form.old_wait - 1].values[part - old.inputs.len()];
                    let member = old.inputs.get(part).unwrap_or_else(kept);
                    decoder.subject = [&old.label.name, &member.label.name];
                    decoder.element(&member.shape, target).map(drop)
                })?;
                check_owner(&self.machine.population.waits[index])
            }
            _ => self.any_wait_values(index, form),
        }
    }

    #[inline(never)]
    fn any_wait_values(&mut self, index: WaitIndex, form: &Form<'a>) -> Result<()> {
        let Some(number) = form.function else { return Ok(()) };
        let old = &self.matching.schema.functions[number];
        let found = self.matching.functions[number].as_ref();
        let Wait { kind, state, .. } = self.machine.population.waits[index];
        self.subject = [&old.label.name, "result"];
        let found = match (state, &old.result, found) {
            (State::Stopped(Ending::Finished), Some(shape), _) => {
                return match found.and_then(|it| it.function.wait_layout().result.as_ref()) {
                    Some((range, ty)) => {
                        self.element(shape, self.wait_value(index, range.start, ty)).map(drop)
                    }
                    None => self.skip(shape),
                };
            }
            (State::Waiting, _, Some(found)) => found,
            _ => return Ok(()),
        };
        let layout = found.function.wait_layout();
        if let Kind::Listener { .. } = kind {
            self.value(&Shape::Delegate, self.wait_value(index, 0, &layout.types[0]))?;
            // The collector does not look into this slot, so the delegate must hold nothing but the wait's id.
            let listener = self.machine.population.waits[index].slots.listener();
            let is_own =
                listener.is_some_and(|it| it.function() == found.function && it.length() == 1);
            return require(is_own, "a wait has another's listener");
        }
        if self.input.flag()? {
            if layout.kinds.is_empty() {
                self.skip_all(&old.inputs)?;
            } else {
                self.inputs(index, number, found)?;
            }
        }
        let Kind::Frame { wait: new_wait } = kind else { return Ok(()) };
        check_owner(&self.machine.population.waits[index])?;
        let Some(old_wait) = form.old_wait.checked_sub(1) else { return Ok(()) };
        let Some(pairs) = &found.waits[old_wait] else { return Ok(()) };
        let values = found.function.values_at_wait(new_wait);
        for (old, new) in old.waits[old_wait].values.iter().zip(&pairs.values) {
            match new {
                Some(new) => {
                    self.subject[1] = &old.label.name;
                    self.kept_value(index, (&found.function, new_wait), &old.shape, &values[*new])?;
                }
                None => self.skip(&old.shape)?,
            }
        }
        Ok(())
    }

    fn wait_value<'t>(&self, index: WaitIndex, slot: usize, ty: &'t Type) -> ValueMut<'t> {
        self.machine.population.waits[index].slots.value(&self.machine.image().registry, slot, ty)
    }

    /// Reads a local or a temporary into a frame that is at this wait of this function.
    fn kept_value(
        &mut self,
        index: WaitIndex,
        (function, wait): (&Function, u32),
        shape: &'a Shape,
        value: &KeptValue,
    ) -> Result<()> {
        let registry = &self.machine.linked_image().registry;
        let slot_of = |part| function.slot_at_wait(wait, value.register.plus(part));
        if !matches!(value.ty, Type::Struct(_))
            && let Some(slot) = slot_of(0)
        {
            return self.element(shape, self.wait_value(index, slot, &value.ty)).map(drop);
        }
        // Of a struct, the wait may keep only a part.
        self.with_scratch(&value.ty, |decoder, whole| {
            decoder.element(shape, whole.get_mut())?;
            for (part, leaf) in registry.leaves(&value.ty).iter().enumerate() {
                if let Some(slot) = slot_of(part) {
                    let target = decoder.wait_value(index, slot, leaf);
                    target.assign(
                        &mut decoder.machine.heap,
                        registry,
                        whole.get().part(registry, part, leaf),
                    );
                }
            }
            Ok(())
        })
    }

    /// Reads the object and the arguments of a wait. A parameter that is new gets its default.
    pub(super) fn inputs(
        &mut self,
        wait: WaitIndex,
        number: usize,
        found: &FunctionMatch,
    ) -> Result<()> {
        let function = &*found.function;
        let first = usize::from(function.is_method());
        let pairs = found.inputs.as_deref().unwrap_or_default();
        let input = |decoder: &Self, input: usize| {
            let slot = input.checked_sub(first).map_or(0, |it| function.parameter_slots[it]);
            decoder.wait_value(wait, slot, &found.types[input])
        };
        for (index, parameter) in function.definition.parameters.iter().enumerate() {
            if let Some(default) = &parameter.default
                && !pairs.contains(&Some(first + index))
            {
                let target = input(self, first + index);
                self.machine.write_value(target, default)?;
            }
        }
        for (old, new) in self.matching.schema.functions[number].inputs.iter().zip(pairs) {
            self.subject[1] = &old.label.name;
            match *new {
                Some(new) => _ = self.element(&old.shape, input(self, new))?,
                None => self.skip(&old.shape)?,
            }
        }
        Ok(())
    }
}
