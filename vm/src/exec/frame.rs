//! Frames, and the stack that holds the interpreter's frames and all parameter buffers.

use std::ptr::NonNull;

use bpvm_model::bytecode::Register;
use bpvm_model::error::{Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{SLOT_BYTES, Slot};

use super::Machine;
use crate::image::{Function, Linked, Op};

/// Comes before a frame's registers. Machine code builds the same on the thread's stack, with
/// only the registers that an instruction needs, when it calls on shared code.
#[repr(C)]
pub(crate) struct FrameHeader {
    pub caller: Option<Frame>,
    pub function: Linked<Function>,
    /// The instruction that is running. Up to date only while the frame has called out.
    pub op: *const Op,
    /// Where the result goes.
    pub destination: *mut Slot,
    /// The caller's next op; null if the call came from outside this run of the interpreter.
    pub resume: *const Op,
}

pub(crate) const FRAME_HEADER_SLOTS: usize = size_of::<FrameHeader>().div_ceil(SLOT_BYTES);

/// The frame of a script function that is running.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Frame(NonNull<FrameHeader>);

impl Frame {
    /// # Safety
    /// `memory` must have room for the function's frame for as long as that is used.
    #[inline(always)]
    pub unsafe fn open(memory: *mut Slot, header: FrameHeader) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            memory.cast::<FrameHeader>().write(header);
            Self(NonNull::new_unchecked(memory.cast()))
        }
    }

    #[inline(always)]
    pub fn header(self) -> FrameHeader {
        // SAFETY: promised to `open`.
        unsafe { self.0.read() }
    }

    #[inline(always)]
    pub fn set_op(self, op: *const Op) {
        // SAFETY: promised to `open`.
        unsafe { (*self.0.as_ptr()).op = op }
    }

    pub fn caller(self) -> Option<Self> {
        self.header().caller
    }

    #[inline(always)]
    pub fn function<'call>(self) -> &'call Function {
        self.header().function.get()
    }

    pub fn position(self) -> usize {
        self.function().code().map_or(0, |code| code.position_of(self.header().op))
    }

    /// The address `slots` from the frame's start.
    #[inline(always)]
    pub fn plus(self, slots: usize) -> *mut Slot {
        self.0.as_ptr().cast::<Slot>().wrapping_add(slots)
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        Registers(self.plus(FRAME_HEADER_SLOTS))
    }

    /// # Safety
    /// The register must be one of the function's.
    #[inline(always)]
    pub unsafe fn get(self, register: Register) -> Slot {
        // SAFETY: the caller's promise.
        unsafe { *self.at(register) }
    }

    /// # Safety
    /// The register must be one of the function's, and the value of its type.
    #[inline(always)]
    pub unsafe fn set(self, register: Register, value: Slot) {
        // SAFETY: the caller's promise.
        unsafe { *self.at(register) = value }
    }

    /// # Safety
    /// As for [`get`](Self::get).
    #[inline(always)]
    pub unsafe fn float(self, register: Register) -> f64 {
        // SAFETY: the caller's promise.
        unsafe { *self.at(register).cast() }
    }

    /// # Safety
    /// The register must be one of the function's floats.
    #[inline(always)]
    pub unsafe fn set_float(self, register: Register, value: f64) {
        // SAFETY: the caller's promise.
        unsafe { *self.at(register).cast() = value }
    }

    #[inline(always)]
    pub fn at(self, register: Register) -> *mut Slot {
        // The checked mode: builds with debug assertions do not take the verifier's word.
        debug_assert!(self.has(register));
        self.registers().at(register)
    }

    fn has(self, register: Register) -> bool {
        self.function().code().is_some_and(|code| register.index() < code.kinds.len().max(1))
    }
}

/// Slots that registers count from.
#[derive(Clone, Copy)]
pub(crate) struct Registers(pub *mut Slot);

impl Registers {
    #[inline(always)]
    pub fn at(self, register: Register) -> *mut Slot {
        self.0.wrapping_add(register.index())
    }
}

/// Grows by adding chunks, so that nothing on it ever moves.
pub(crate) struct ValueStack {
    /// The first free slot. The interpreter updates it only when it calls out.
    pub top: *mut Slot,
    /// The end of the chunk in use.
    pub end: *mut Slot,
    chunks: Vec<Vec<Slot>>,
    current: usize,
}

impl ValueStack {
    const FIRST_CHUNK_SLOTS: usize = 4 << 10;
    const LARGEST_CHUNK_SLOTS: usize = 16 << 20;

    pub(super) fn new() -> Self {
        let mut chunk = vec![0; Self::FIRST_CHUNK_SLOTS];
        let range = chunk.as_mut_ptr_range();
        Self { top: range.start, end: range.end, chunks: vec![chunk], current: 0 }
    }

    /// Whether `slots` fit from `start`, which is in the chunk in use.
    #[inline(always)]
    pub fn fits(&self, start: *mut Slot, slots: usize) -> bool {
        start.addr() + slots * SLOT_BYTES <= self.end.addr()
    }

    /// Gives back what deep recursion took. No call may be under way.
    pub(super) fn shrink(&mut self) {
        self.chunks.truncate(2);
    }

    #[cold]
    fn move_to_next_chunk(&mut self, slots: usize) -> Result<()> {
        let next = self.current + 1;
        if self.chunks.get(next).is_none_or(|chunk| chunk.len() < slots) {
            let length = slots.max(self.chunks[self.current].len() * 8);
            if length > Self::LARGEST_CHUNK_SLOTS {
                return Err(error!(
                    FaultKind::StackOverflow,
                    "the frames of the calls are too large"
                ));
            }
            self.chunks.truncate(next);
            self.chunks.push(vec![0; length]);
        }
        let range = self.chunks[next].as_mut_ptr_range();
        (self.top, self.end, self.current) = (range.start, range.end, next);
        Ok(())
    }
}

impl Machine {
    /// Lends slots that hold whatever was last left in them.
    #[inline(always)]
    pub(crate) fn with_slots<T>(
        &mut self,
        slots: usize,
        body: impl FnOnce(&mut Self, *mut Slot) -> Result<T>,
    ) -> Result<T> {
        let before = (self.stack.top, self.stack.end, self.stack.current);
        if !self.stack.fits(self.stack.top, slots) {
            self.has_loose_ends = true;
            self.stack.move_to_next_chunk(slots)?;
        }
        let start = self.stack.top;
        self.stack.top = start.wrapping_add(slots);
        let outcome = guarded(|| body(self, start));
        (self.stack.top, self.stack.end, self.stack.current) = before;
        outcome
    }
}
