//! Script memory: cells, objects, and the marking half of the collector.
//!
//! Strings, containers and delegates are cells with reference counts, which is enough because they
//! cannot form cycles. Objects can, so they are traced. This layer knows nothing of frames, waits or
//! steps. Where an operation has to pay steps or make room, it asks its [`Mutator`].
//!
//! # The rooting rule
//!
//! [`CellRef`], [`ObjectRef`] and [`ValueRef`] check types and bounds, but they are plain pointers and
//! keep nothing alive. Whoever holds one across anything that may collect or run a script must see to it
//! that its target is rooted or counted meanwhile. None of them is ever given to the host.

mod annex;
mod array;
mod array_order;
mod blocks;
mod cell;
mod collector;
mod delegate;
mod generations;
mod hashing;
mod object;
mod object_table;
mod table;
mod text;
mod text_index;
mod value;
mod watch;

use annex::Annexes;
pub(crate) use array::{ArrayPlace, checked_index};
use blocks::{Blocks, LentCells};
pub(crate) use blocks::{Lent, lend_array, lend_array_slowly, lend_text, lend_text_slowly};
use bpvm_model::error::Result;
pub(crate) use cell::{
    CellHeader, CellRef, allocate_paid_array, allocate_short_array, copy_slots, length_of,
    refused_by_system, retain, unshare, zero_slots,
};
pub use collector::CollectorStress;
pub(crate) use collector::{Collector, Pace, Traced};
pub(crate) use delegate::{
    BOUND_SLOTS_OFFSET, CountedDelegate, DelegateHead, DelegateRef, add_listener, bind_listener,
    new_delegate, remove_dead_listeners, unbind_listener, unbind_where,
};
pub(crate) use generations::{Spent, WaitIndex};
pub use hashing::{EMPTY_TEXT_HASH, KeyHasher};
pub(crate) use object::{ObjectHeader, ObjectRef, ObjectState};
pub(crate) use object_table::{FreeEntry, Objects};
pub(crate) use table::{
    IN_USE, TableHead, TableRef, find_entry, insert_entry, key_steps, remove_entry, unshare_table,
};
pub(crate) use text::{
    LONGEST_FREE_TEXT, ShortText, append_text, join_text, new_short_text, new_text, order_text,
    same_text, text_of, text_steps,
};
pub(crate) use text_index::TextIndex;
pub(crate) use value::{OwnedValue, Unpacked, ValueMut, ValueRef, values_equal};

use crate::image::{Keeper, Layouts};

/// The memory behind cells, objects and waits, with its tally.
pub(crate) struct Heap {
    /// Bytes in use, objects included.
    bytes: usize,
    /// Bytes ever allocated, wrapping. It paces the collector.
    allocated: usize,
    /// Up to this size, allocating needs no collection first.
    unchecked_bytes: usize,
    limit: usize,
    pub blocks: Blocks,
    pub layouts: Layouts,
    lent: LentCells,
    annexes: Annexes,
    /// Cells whose count has reached zero. It is a list, since delegates nest without limit.
    dying: Vec<CellRef>,
    pub hasher: KeyHasher,
}

impl Heap {
    pub fn new(keeper: Keeper) -> Self {
        Self {
            bytes: 0,
            allocated: 0,
            unchecked_bytes: 0,
            limit: 0,
            blocks: Blocks::default(),
            layouts: Layouts::new(keeper),
            lent: LentCells::default(),
            annexes: Annexes::default(),
            dying: Vec::new(),
            hasher: Default::default(),
        }
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Counts memory that has been allocated.
    #[inline(always)]
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.allocated = self.allocated.wrapping_add(bytes);
    }

    /// Counts memory that has been freed.
    #[inline(always)]
    pub fn subtract(&mut self, bytes: usize) {
        self.bytes -= bytes;
    }

    /// With `checks_always`, no allocation is taken to fit without a collection first.
    pub fn set_limit(&mut self, limit: usize, checks_always: bool) {
        self.limit = limit;
        self.unchecked_bytes = if checks_always { 0 } else { limit };
    }

    #[inline(always)]
    pub fn has_room_for(&self, bytes: usize) -> bool {
        // The heap is never half of all memory, so the sum cannot overflow.
        bytes <= isize::MAX as usize && self.bytes + bytes <= self.unchecked_bytes
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.lent.give_back(&mut self.blocks);
        debug_assert!(self.bytes == 0 || std::thread::panicking(), "script memory has leaked");
    }
}

/// Whoever changes the heap, as the literature on collectors calls it. That is always the machine.
/// The trait is all that the heap needs of it: the budget of steps, and a way to make room.
pub(crate) trait Mutator {
    fn heap(&self) -> &Heap;
    fn heap_mut(&mut self) -> &mut Heap;
    /// Checks that `bytes` more fit under the heap limit, and runs a whole collection if they do not.
    fn reserve(&mut self, bytes: usize) -> Result<()>;
    /// Counts steps against the budget.
    fn charge(&mut self, steps: usize) -> Result<()>;
    /// Whether a few steps can be counted with `spend`, which cannot fault.
    fn can_spend(&self, steps: usize) -> bool;
    fn spend(&mut self, steps: usize);
    /// Sees to it that `can_spend` holds for these steps, or faults as counting them would.
    fn prepare_to_spend(&mut self, steps: usize) -> Result<()>;
    /// See [`Collector::before_element_changes`].
    fn before_element_changes(&mut self, array: CellRef, index: usize) -> bool;
}
