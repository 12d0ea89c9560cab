//! Frames, and the stack that holds the interpreter's frames and all parameter buffers.
//!
//! Frames are linked, innermost first, and so are the buffers of the host's calls. These two lists
//! are how the collector finds the roots of running code.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use std::ptr::NonNull;

use bpvm_model::bytecode::{Effect, Instruction, Register};
use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::registry::Registry;
use bpvm_model::types::{SLOT_BYTES, Slot, SlotKind, Type};

use super::{CallState, Machine, WaitId};
use crate::heap::{Traced, ValueMut};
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
        // SAFETY: the memory is slots, and so aligned and not null, and it has room for a header.
        unsafe {
            memory.cast::<FrameHeader>().write(header);
            Self(NonNull::new_unchecked(memory.cast()))
        }
    }

    #[inline(always)]
    pub fn header(self) -> FrameHeader {
        // SAFETY: `open` has written the header, and its memory lasts for as long as the frame is
        // used.
        unsafe { self.0.read() }
    }

    #[inline(always)]
    pub fn set_op(self, op: *const Op) {
        // SAFETY: the header's memory lasts for as long as the frame is used, and nothing borrows
        // it.
        unsafe { (*self.0.as_ptr()).op = op }
    }

    pub fn caller(self) -> Option<Self> {
        self.header().caller
    }

    #[inline(always)]
    pub fn function(self) -> Linked<Function> {
        self.header().function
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
        // SAFETY: the register is one of the function's, so it lies within the frame.
        unsafe { *self.at(register) }
    }

    /// # Safety
    /// The register must be one of the function's, and the value of its type.
    #[inline(always)]
    pub unsafe fn set(self, register: Register, value: Slot) {
        // SAFETY: the register lies within the frame, and the value is of its type.
        unsafe { *self.at(register) = value }
    }

    /// # Safety
    /// As for [`get`](Self::get).
    #[inline(always)]
    pub unsafe fn float(self, register: Register) -> f64 {
        // SAFETY: the register lies within the frame, and any bits are a float.
        unsafe { *self.at(register).cast() }
    }

    /// # Safety
    /// The register must be one of the function's floats.
    #[inline(always)]
    pub unsafe fn set_float(self, register: Register, value: f64) {
        // SAFETY: the register lies within the frame, and is one of its floats.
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
        self.top = range.start;
        self.end = range.end;
        self.current = next;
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
        let before = (self.call.stack.top, self.call.stack.end, self.call.stack.current);
        if !self.call.stack.fits(self.call.stack.top, slots) {
            self.call.has_loose_ends = true;
            self.call.stack.move_to_next_chunk(slots)?;
        }
        let start = self.call.stack.top;
        self.call.stack.top = start.wrapping_add(slots);
        let outcome = guarded(|| body(self, start));
        (self.call.stack.top, self.call.stack.end, self.call.stack.current) = before;
        outcome
    }
}

/// A frame, as a debugger sees it.
pub(crate) struct RunningCall {
    pub address: usize,
    pub function: Linked<Function>,
    pub position: usize,
    /// The wait that it has been resumed from, or zero.
    pub task: WaitId,
    pub is_interpreted: bool,
}

impl Machine {
    fn frames(&self) -> impl Iterator<Item = Frame> + use<> {
        std::iter::successors(self.call.top_frame, |frame| frame.caller())
    }

    /// Machine code builds its frames on the thread's stack, and fills in only some registers.
    fn is_interpreted(&self, frame: Frame) -> bool {
        self.call
            .stack
            .chunks
            .iter()
            .any(|chunk| chunk.as_ptr_range().contains(&frame.plus(0).cast_const()))
    }

    /// Innermost first. The innermost of the interpreter's must be linked.
    pub(crate) fn running_calls(&self) -> impl Iterator<Item = RunningCall> {
        self.frames().map(|frame| {
            let function = frame.function();
            let position = frame.position();
            let is_interpreted = self.is_interpreted(frame);
            let task = match function.code().and_then(|code| code.bytecode.instructions.first()) {
                Some(&Instruction::Resume { task, .. }) if is_interpreted && position > 0 => {
                    // SAFETY: it is one of the function's ints, which that instruction has written.
                    WaitId(unsafe { frame.get(task) })
                }
                _ => WaitId::default(),
            };
            RunningCall { address: frame.plus(0).addr(), function, position, task, is_interpreted }
        })
    }

    /// Lends a local of a frame that a debugger has stopped. The work runs no script, and changes the value only if it `changes`.
    pub(crate) fn with_running_local<T>(
        &mut self,
        address: usize,
        local: usize,
        changes: bool,
        work: impl FnOnce(&mut Self, ValueMut<'_>) -> Result<T>,
    ) -> Result<T> {
        assert!(self.collector.is_suspended());
        let missing = || error!(ErrorKind::NotFound, "the local has no value here");
        let frame = self
            .frames()
            .find(|frame| frame.plus(0).addr() == address && self.is_interpreted(*frame))
            .ok_or_else(missing)?;
        let function = frame.function();
        let position = frame.position();
        let code = function.code().ok_or_else(missing)?;
        let local = code.bytecode.local_at(local, position).ok_or_else(missing)?;
        let registry = &self.image().registry;
        let registers = local.register.index()..local.register.index() + registry.width(&local.ty);
        // A call under way has taken what it will give back. It relies on its other operands, and holds no counts of them.
        let mut is_taken = false;
        let mut is_lent = function.is_lent(registers.start);
        if Some(frame) != self.call.top_frame {
            function.each_effect(registry, position, |effect| match effect {
                Effect::Update(it) => is_taken |= registers.contains(&it.index()),
                Effect::Read(it) => is_lent |= registers.contains(&it.index()),
                _ => {}
            });
        }
        if is_taken {
            return Err(error!(ErrorKind::NotFound, "passed by `ref` to the call above"));
        }
        if changes && is_lent && !registry.leaves(&local.ty).iter().all(Type::is_scalar) {
            return Err(error!(
                ErrorKind::ReadOnly,
                "`{}` cannot be changed here, since one call has lent it to another", local.name
            ));
        }
        // SAFETY: the verifier has checked the local's registers and their type. In scope they are roots, and so hold a live value or
        // zeroes. Those that are changed own their counts, and nothing else is using them.
        work(self, unsafe { ValueMut::new(frame.at(local.register), &local.ty) })
    }
}

/// A call from the host that is under way. It keeps the objects in its buffer alive, at a cost that
/// does not grow with their number.
pub(crate) struct HostCall {
    outer: *const Self,
    function: Linked<Function>,
    buffer: *const Slot,
}

impl HostCall {
    #[inline(always)]
    pub fn new(machine: &Machine, function: &Function, buffer: *const Slot) -> Self {
        // SAFETY: every function is made for a keeper.
        Self { outer: machine.call.host_call, function: unsafe { Linked::to(function) }, buffer }
    }

    /// # Safety
    /// [`unlink`](Self::unlink) must follow, with no panic between. Whenever the collector can run
    /// meanwhile, the buffer's by-value inputs must be values of the function's, or zero.
    #[inline(always)]
    pub unsafe fn link(&self, machine: &mut Machine) {
        machine.call.host_call = self;
    }

    #[inline(always)]
    pub fn unlink(&self, machine: &mut Machine) {
        machine.call.host_call = self.outer;
    }

    /// The inputs that are passed by value. The others are the callee's to keep.
    ///
    /// # Safety
    /// The call must be linked.
    pub unsafe fn roots(&self) -> impl Iterator<Item = (Slot, SlotKind)> {
        let inputs = self.function.inputs.iter().enumerate();
        let traced = inputs.filter(|(slot, kind)| kind.is_traced() && self.function.is_lent(*slot));
        // SAFETY: while the call is linked, its buffer holds these slots.
        traced.map(|(slot, kind)| (unsafe { *self.buffer.add(slot) }, *kind))
    }
}

impl CallState {
    /// Calls `visit` with each root in the buffers of the host's calls, and in the frames.
    pub(super) fn visit_roots(&self, registry: &Registry, mut visit: impl FnMut(Traced)) {
        // SAFETY: a call stays linked only while its buffer holds its inputs. A frame is linked only
        // while the registers that its flow analysis names hold live values of their kinds.
        unsafe {
            let mut next_call = self.host_call;
            while let Some(call) = next_call.as_ref() {
                for (slot, kind) in call.roots() {
                    visit(Traced::new(slot, kind));
                }
                next_call = call.outer;
            }
            let mut next_frame = self.top_frame;
            while let Some(frame) = next_frame {
                for (register, kind) in frame.function().flow(registry).roots(frame.position()) {
                    visit(Traced::new(frame.get(register), kind));
                }
                next_frame = frame.caller();
            }
        }
    }
}
