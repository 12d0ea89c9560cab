//! Reading a snapshot by [`Steps`].

use std::mem::{Discriminant, discriminant};

use bpvm_model::error::Result;
use bpvm_model::types::{ClassId, SLOT_BYTES, Slot, Type};

use super::decode::Decoder;
use super::encode::tag;
use super::steps::{StepKind, Steps};
use super::wire::{Input, damaged};
use crate::heap::retain;
use crate::image::HostScalar;

impl Decoder<'_> {
    /// `walk` reads a part that its step cannot.
    ///
    /// # Safety
    /// The steps must be for what lies at `base`. That must be new: its counted slots zero, and its Rust
    /// fields borrowed by nothing.
    #[inline(always)]
    pub(super) unsafe fn follow_steps(
        &mut self,
        steps: &Steps,
        base: *mut u8,
        mut walk: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        // A copy, which the optimiser can keep in registers.
        let mut input = self.input;
        // SAFETY: each step's place is of its kind, and is given only a value that is valid for it.
        unsafe {
            for step in &steps.all {
                let (at, before) = (base.offset(step.offset as isize), input.position);
                match step.kind {
                    StepKind::Float => *at.cast() = input.bits()?,
                    StepKind::Floats(count) => {
                        let (floats, _) = input.take(count as usize * SLOT_BYTES)?.as_chunks();
                        let slots = std::slice::from_raw_parts_mut(at.cast(), floats.len());
                        for (slot, bytes) in slots.iter_mut().zip(floats) {
                            *slot = u64::from_le_bytes(*bytes);
                        }
                    }
                    StepKind::Int => *at.cast() = input.int()?,
                    StepKind::BoolSlot => *at.cast() = Slot::from(input.flag()?),
                    StepKind::RustBool => *at.cast() = input.flag()?,
                    StepKind::Scalar(scalar) => {
                        let bits = if scalar == HostScalar::F32 {
                            input.bits()?
                        } else {
                            input.int()? as Slot
                        };
                        scalar.check(bits).map_err(|_| damaged("a number is too large"))?;
                        scalar.store(at, bits);
                    }
                    StepKind::Object(class)
                        if let Some(slot) = self.object_of(&mut input, class) =>
                    {
                        *at.cast() = slot;
                    }
                    StepKind::Text(_) | StepKind::Cell if input.skip_zero() => {}
                    StepKind::Text(kind) if let Some(text) = self.text_again(&mut input, kind) => {
                        *at.cast() = retain(text);
                    }
                    StepKind::Host(access) if access.is_empty(at) && input.skip_zero() => {}
                    _ => {
                        self.input.position = before;
                        walk(self, step.part as usize)?;
                        input.position = self.input.position;
                    }
                }
            }
        }
        self.input.position = input.position;
        Ok(())
    }

    /// Reads `none`, or a reference to an object that is sure to be of this class.
    #[inline(always)]
    fn object_of(&self, input: &mut Input<'_>, class: ClassId) -> Option<Slot> {
        let number = input.narrow::<usize>().ok()?;
        if number % 2 == 0 {
            return (number == 0).then_some(0);
        }
        let object = (*self.objects.get(number / 2)?)?;
        object.class().is_surely_a(class).then(|| object.to_slot())
    }

    /// Reads a reference to text that has been read before, as this type.
    #[inline(always)]
    fn text_again(&mut self, input: &mut Input<'_>, kind: Discriminant<Type>) -> Option<Slot> {
        let position = input.narrow::<usize>().ok()?.checked_sub(tag::AGAIN)?;
        if self.last_text.is_none_or(|(last, ..)| last != position) {
            let (ty, text) = self.shared.get(&position)?.first()?;
            self.last_text = Some((position, discriminant(ty), *text));
        }
        self.last_text.filter(|(_, known, _)| *known == kind).map(|(.., text)| text)
    }
}
