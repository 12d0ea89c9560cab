//! Reading a snapshot by [`Steps`].

use super::Decoder;
use super::encode::tag;
use super::steps::{StepKind, Steps};
use super::wire::{Input, damaged};
use crate::error::Result;
use crate::heap::{ObjectRef, retain};
use crate::host::HostScalar;
use crate::types::{ClassId, SLOT_BYTES, Slot, Type};

impl Decoder<'_> {
    /// `walk` reads a part that its step cannot. `type_of` gives a part's type.
    ///
    /// # Safety
    /// The steps must be for what lies at `base`. That must be new: its slots zero, and its Rust
    /// fields borrowed by nothing.
    #[inline(always)]
    pub(super) unsafe fn follow_steps<'t>(
        &mut self,
        steps: &Steps,
        base: *mut u8,
        type_of: impl Fn(usize) -> &'t Type,
        mut walk: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        // A copy, which the optimiser can keep in registers.
        let mut input = self.input;
        // SAFETY: each step's place is of its kind, and is given only a value that is valid for it.
        unsafe {
            for step in &steps.all {
                let (at, before) = (base.offset(step.offset as isize), input.position);
                match step.kind {
                    StepKind::Floats(count) => {
                        let (floats, _) = input.take(count as usize * SLOT_BYTES)?.as_chunks();
                        for (index, bytes) in floats.iter().enumerate() {
                            // Volatile, or the optimiser makes a call of this short loop.
                            at.cast::<u64>().add(index).write_volatile(u64::from_le_bytes(*bytes));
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
                    StepKind::Object(_) | StepKind::Text | StepKind::Cell if input.skip_zero() => {}
                    StepKind::Object(class)
                        if let Some(object) = self.object_of(&mut input, class) =>
                    {
                        *at.cast() = object.to_slot();
                    }
                    StepKind::Text
                        if let Some(text) =
                            self.text_again(&mut input, type_of(step.part as usize)) =>
                    {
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

    /// Reads a reference to an object that is sure to be of this class.
    #[inline(always)]
    fn object_of(&self, input: &mut Input<'_>, class: ClassId) -> Option<ObjectRef> {
        let number = input.narrow::<usize>().ok().filter(|number| number % 2 == 1)?;
        self.objects.get(number / 2)?.filter(|object| object.class().is_surely_a(class))
    }

    /// Reads a reference to text that has been read before, as this type.
    #[inline(always)]
    fn text_again(&self, input: &mut Input<'_>, ty: &Type) -> Option<Slot> {
        let position = input.narrow::<usize>().ok()?.checked_sub(tag::AGAIN)?;
        let (known, text) = self.shared.get(&position)?.first()?;
        (std::mem::discriminant(known) == std::mem::discriminant(ty)).then_some(*text)
    }
}
