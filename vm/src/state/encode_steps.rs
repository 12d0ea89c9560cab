//! Writing by [`Steps`].

use bpvm_model::error::Result;
use bpvm_model::types::Slot;

use super::Purpose;
use super::encode::{Encoder, tag};
use super::steps::{StepKind, Steps};
use super::wire::Cursor;
use crate::heap::ObjectRef;
use crate::image::HostScalar;

impl Encoder<'_> {
    /// `walk` writes a part that its step cannot. This is not for a save game.
    ///
    /// # Safety
    /// The steps must be for what lies at `base`, which nothing changes meanwhile.
    #[inline(always)]
    pub(super) unsafe fn follow_steps<const IS_HASH: bool>(
        &mut self,
        steps: &Steps,
        base: *const u8,
        mut walk: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        debug_assert_eq!(IS_HASH, self.purpose() == Purpose::Hash);
        // SAFETY: each step's value is of its kind, and the cursor always has room for all steps.
        unsafe {
            let mut cursor = self.output.open(steps.most_bytes);
            for step in &steps.all {
                let at = base.offset(step.offset as isize);
                match step.kind {
                    StepKind::Float => cursor.float::<IS_HASH>(*at.cast()),
                    StepKind::Floats(count) => cursor.floats::<IS_HASH>(at.cast(), count as usize),
                    StepKind::Int => cursor.int(*at.cast()),
                    StepKind::BoolSlot => cursor.flag(*at.cast::<Slot>() != 0),
                    StepKind::RustBool => cursor.flag(*at.cast()),
                    StepKind::Scalar(scalar) => {
                        let bits = scalar.load(at)?;
                        if scalar == HostScalar::F32 {
                            cursor.float::<IS_HASH>(bits)
                        } else {
                            cursor.int(bits as i64)
                        }
                    }
                    StepKind::Object(_) => {
                        self.object_at::<IS_HASH>(&mut cursor, ObjectRef::from_slot(*at.cast()))
                    }
                    StepKind::Text(_) | StepKind::Cell if *at.cast::<Slot>() == 0 => {
                        cursor.count(tag::EMPTY)
                    }
                    StepKind::Text(_) if let Some(mark) = self.mark_of_text(*at.cast()) => {
                        if IS_HASH {
                            cursor.bits(mark)
                        } else {
                            cursor.number(tag::AGAIN as u64 + mark)
                        }
                    }
                    StepKind::Host(access) if access.is_empty(at) => cursor.count(tag::EMPTY),
                    _ => {
                        self.output.close(cursor);
                        walk(self, step.part as usize)?;
                        cursor = self.output.open(steps.most_bytes);
                    }
                }
            }
            self.output.close(cursor);
        }
        Ok(())
    }

    /// What stands for shared text that has been written before.
    #[inline(always)]
    fn mark_of_text(&mut self, text: Slot) -> Option<u64> {
        if self.last_text.0 != text {
            self.last_text = (text, self.shared.get(&text)?.1);
        }
        Some(self.last_text.1)
    }

    /// Writes a reference, for anything but a save game.
    ///
    /// # Safety
    /// The cursor must have room for two numbers.
    #[inline(always)]
    pub(super) unsafe fn object_at<const IS_HASH: bool>(
        &mut self,
        cursor: &mut Cursor,
        object: Option<ObjectRef>,
    ) {
        // SAFETY: no more than two numbers are written.
        unsafe {
            match object {
                None => cursor.count(0),
                Some(object) if IS_HASH => {
                    self.reach.add(object);
                    cursor.count(object.class().id.index() + 1);
                    cursor.number(object.number());
                }
                Some(object) => cursor.count(2 * object.index() as usize + 1),
            }
        }
    }
}
