//! Where things lie in the VM's memory, for machine code.

use std::mem::offset_of;

use bpvm_model::types::{SLOT_BYTES, Slot};

use super::Machine;
use super::budget::Budget;
use super::frame::{FRAME_HEADER_SLOTS, FrameHeader};
use super::stack_guard::StackGuard;
use crate::heap::{
    BOUND_SLOTS_OFFSET, CellHeader, Collector, DelegateHead, EMPTY_TEXT_HASH, IN_USE, ObjectHeader,
    ObjectState, TableHead,
};
use crate::image::{CELL_HEADER_BYTES, Function, LinkedClass};

macro_rules! offsets {
    ($($(#[$doc:meta])* $name:ident = $value:expr;)*) => {$(
        $(#[$doc])*
        pub const $name: i32 = $value as i32;
    )*};
}

offsets! {
    /// In the machine: steps left in this quantum.
    MACHINE_FUEL = offset_of!(Machine, budget) + Budget::FUEL_OFFSET;
    /// In the machine: calls that may still be nested.
    MACHINE_DEPTH = offset_of!(Machine, budget) + Budget::DEPTH_OFFSET;
    /// In the machine: the lowest stack pointer at which a compiled function may start.
    MACHINE_STACK_LIMIT = offset_of!(Machine, stack_guard) + StackGuard::LIMIT_OFFSET;
    /// In the machine: non-zero while a fault unwinds.
    MACHINE_PENDING = offset_of!(Machine, call.pending);
    /// In the machine: the function that [`enter`](super::abi::enter) calls.
    MACHINE_CALLEE = offset_of!(Machine, call.callee);
    /// In the machine: the innermost frame with roots.
    MACHINE_TOP_FRAME = offset_of!(Machine, call.top_frame);
    /// In the machine: a byte that is set while the write barrier is needed.
    MACHINE_HAS_BARRIER = offset_of!(Machine, collector) + Collector::BARRIER_OFFSET;
    /// In the machine: the types of the slots of the native that is about to be called.
    MACHINE_NATIVE_LEAVES = offset_of!(Machine, call.native_leaves);
    /// In the machine: the state of the closure that is about to be called.
    MACHINE_NATIVE_STATE = offset_of!(Machine, call.native_state);
    /// In the machine: the slots of a struct that a native has just given.
    MACHINE_NATIVE_RESULT = offset_of!(Machine, native_result);
    /// In the machine: the id of the frame that the function being entered goes on from, or zero.
    /// Whoever reads this and the next two makes them zero.
    MACHINE_RESUMING_FRAME = offset_of!(Machine, population.waits.resuming.frame);
    /// In the machine: the number of the wait that this frame is at.
    MACHINE_RESUMING_WAIT = offset_of!(Machine, population.waits.resuming.wait);
    /// In the machine: this frame's slots if `Restore` need only move them, and otherwise zero.
    MACHINE_RESUMING_SLOTS = offset_of!(Machine, population.waits.resuming.slots);
    /// In the machine: what the latent call that has just returned is waiting in, or zero.
    MACHINE_SUSPENDED = offset_of!(Machine, population.waits.suspended);
    /// In a frame: the next frame with roots.
    FRAME_CALLER = offset_of!(FrameHeader, caller);
    /// In a frame: its function.
    FRAME_FUNCTION = offset_of!(FrameHeader, function);
    /// In a frame: its position, from `Code::position_address`.
    FRAME_POSITION = offset_of!(FrameHeader, op);
    /// In a frame: its first register.
    FRAME_REGISTERS = FRAME_HEADER_SLOTS * SLOT_BYTES;
    /// In a cell: its count.
    CELL_COUNT = offset_of!(CellHeader, count);
    /// In a cell: its length.
    CELL_LENGTH = offset_of!(CellHeader, length);
    /// In a cell: its capacity.
    CELL_CAPACITY = offset_of!(CellHeader, capacity);
    /// In a text's cell: its hash in 32 bits, or zero if that is not known yet.
    CELL_HASH = offset_of!(CellHeader, detail);
    /// In a table's cell: the address of its buckets. Each has 32 bits: zero, or one more than an entry's position.
    TABLE_INDEX = CELL_HEADER_BYTES + offset_of!(TableHead, index);
    /// In a table's cell: one less than the number of its buckets.
    TABLE_MASK = CELL_HEADER_BYTES + offset_of!(TableHead, mask);
    /// In a table's cell: how many positions are used, gaps included.
    TABLE_POSITIONS = CELL_HEADER_BYTES + offset_of!(TableHead, positions);
    /// In an array's cell: the first element.
    CELL_ELEMENTS = CELL_HEADER_BYTES;
    /// In a delegate's cell: its function.
    DELEGATE_FUNCTION = CELL_HEADER_BYTES + offset_of!(DelegateHead, function);
    /// In a delegate's cell: a byte that is set once it has been unbound.
    DELEGATE_IS_UNBOUND = CELL_HEADER_BYTES + offset_of!(DelegateHead, is_unbound);
    /// In a delegate's cell: a byte that is 1 if its first bound slot is its object, or else 0.
    DELEGATE_HAS_OBJECT = CELL_HEADER_BYTES + offset_of!(DelegateHead, has_object);
    /// In a delegate's cell: its first bound slot. The cell's length says how many there are.
    DELEGATE_BOUND = BOUND_SLOTS_OFFSET;
    /// In an object: its class.
    OBJECT_CLASS = offset_of!(ObjectHeader, class);
    /// In an object: a byte, zero until it is destroyed and [`STATE_DEAD`] once it is unusable.
    OBJECT_STATE = offset_of!(ObjectHeader, state);
    /// The state of an object whose members are gone.
    STATE_DEAD = ObjectState::Dead;
    /// In a class: a flat slice of 32-bit class ids, from `Object` down.
    CLASS_ANCESTORS = offset_of!(LinkedClass, ancestors);
    /// In a class: a flat slice of 32-bit positions in the virtual table, by interface number.
    CLASS_INTERFACE_BLOCKS = offset_of!(LinkedClass, interface_blocks);
    /// In a class: a flat slice of functions.
    CLASS_VIRTUAL_TABLE = offset_of!(LinkedClass, virtual_table);
    /// In a function: its compiled entry with arguments in registers, or zero.
    FUNCTION_DIRECT_ENTRY = offset_of!(Function, machine_code.direct);
    /// In a function: the `BufferedEntry` that calls it in whichever tier has it.
    FUNCTION_BUFFERED_ENTRY = offset_of!(Function, machine_code.entry);
    /// In a function: the entry that takes a delegate to it and the rest of its arguments, or zero.
    FUNCTION_DELEGATE_ENTRY = offset_of!(Function, machine_code.for_delegates);
    /// In a function: its direct entry, also while it is profiled.
    FUNCTION_COMPILED_ENTRY = offset_of!(Function, machine_code.compiled_direct);
}

/// What a native's direct entry gives after a fault, unless it gives a float: then it is a NaN.
pub const NATIVE_FAULTED: i64 = i32::MIN as i64;

/// What `Suspend` gives when the function has to return and wait.
pub const SUSPENDED: Slot = -1i64 as Slot;

/// Machine code runs only with this much of the call depth to spare, so that the calls that it
/// has inlined need no check of their own. Closer to the limit, the interpreter goes on.
pub const DEEPEST_INLINING: usize = 4;

/// Comparing text of up to so many bytes, or looking it up, costs no steps.
pub const LONGEST_FREE_TEXT: usize = crate::heap::LONGEST_FREE_TEXT;

/// Set in the first slot of a table's entry, which is otherwise its key's hash, and clear in a gap.
pub const ENTRY_IN_USE: u64 = IN_USE;

/// Reads as empty text or an empty container, for loads that need no test for zero.
pub static EMPTY_CELL: [u32; 20] = {
    let mut words = [0; _];
    words[CELL_HASH as usize / 4] = EMPTY_TEXT_HASH;
    words
};

const _: () = assert!(TABLE_POSITIONS as usize + 8 <= size_of::<[u32; 20]>());
