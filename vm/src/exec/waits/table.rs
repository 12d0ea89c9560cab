//! The table of waits, and the links among them.
//!
//! Waits refer to each other by index, and not by pointer. So the table can grow, a snapshot can
//! write the links as they are, and an old id finds nothing.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use bpvm_model::error::Error;
use bpvm_model::types::Slot;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::slots::WaitSlots;
use crate::heap::{ObjectRef, Spent, WaitIndex};
use crate::image::{Function, Linked};

/// Names a wait that may be gone: a generation and an index. Zero names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WaitId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A script function, at its wait of this number; with 0, at its start.
    Frame {
        wait: u32,
    },
    Native,
    /// For a dispatcher. One that announces its object's end counts as broadcast by that end.
    Listener {
        announces_destruction: bool,
    },
    Join {
        task: WaitIndex,
    },
    Select {
        winner: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Free,
    Waiting,
    /// Its code is on the stack, so nothing but that code's end can stop it.
    Running,
    /// It is kept until its parent has seen how it ended.
    Stopped(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Finished,
    /// The fault is in [`Waits::faults`].
    Failed,
    Cancelled,
}

pub(crate) struct Wait {
    pub(super) generation: u32,
    pub kind: Kind,
    pub state: State,
    /// Once set, it is set in everything below too.
    pub is_cancelled: bool,
    /// The collection that last scanned it.
    pub mark: u8,
    /// Its place in its `select`, if it is an arm. Otherwise, the count of waits when it was made.
    pub order: u32,
    pub parent: Option<WaitIndex>,
    pub child: Option<WaitIndex>,
    pub sibling: Option<WaitIndex>,
    /// Its neighbours in a ring: of the waits on its object or, for a join, on its task.
    pub(super) ring: Option<[WaitIndex; 2]>,
    /// The oldest of the joins that wait for it.
    pub joins: Option<WaitIndex>,

    /// Whose end is its end.
    pub object: Option<ObjectRef>,
    pub slots: WaitSlots,
}

impl Wait {
    /// With no slots, and linked to nothing.
    pub(super) const RUNNING_NATIVE: Self = Self {
        generation: 0,
        kind: Kind::Native,
        state: State::Running,
        is_cancelled: false,
        mark: 0,
        order: 0,
        parent: None,
        child: None,
        sibling: None,
        ring: None,
        joins: None,
        object: None,
        slots: WaitSlots::NONE,
    };

    #[inline(always)]
    pub fn function(&self) -> Option<Linked<Function>> {
        self.slots.function()
    }

    #[inline(always)]
    pub fn has_stopped(&self) -> bool {
        matches!(self.state, State::Stopped(_))
    }

    /// Whether the wait, which is at this index, is in a ring with others.
    #[inline(always)]
    pub fn has_company(&self, index: WaitIndex) -> bool {
        self.ring.is_some_and(|[previous, _]| previous != index)
    }

    /// Whether it may still finish.
    #[inline(always)]
    pub fn is_pending(&self) -> bool {
        !self.has_stopped() && !self.is_cancelled
    }
}

/// All that machine code needs to go on from a frame, without a look into the table.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Resuming {
    pub frame: WaitId,
    /// The number of the wait that it is at.
    pub wait: Slot,
    /// Its slots, if nothing is left of that wait but to take the registers back. Otherwise null.
    pub slots: *mut Slot,
}

/// The entries that are not in use, as a stack.
#[derive(Default)]
pub(super) struct FreeEntries {
    pub rest: Vec<WaitIndex>,
    /// The top of the stack, if that is the entry of the native whose frame was woken last. It is
    /// still set up for a native with no slots. So when the frame sleeps again, as a loop does, no
    /// entry is made: the frame has kept its own, and this one is armed again.
    pub woken: Option<WaitIndex>,
}

impl FreeEntries {
    #[inline(always)]
    pub fn last(&self) -> Option<WaitIndex> {
        self.woken.or_else(|| self.rest.last().copied())
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<WaitIndex> {
        self.woken.take().or_else(|| self.rest.pop())
    }

    #[inline(always)]
    pub fn push(&mut self, index: WaitIndex) {
        if let Some(woken) = self.woken.take() {
            self.rest.push(woken);
        }
        self.rest.push(index);
    }

    #[inline(always)]
    pub fn push_woken(&mut self, index: WaitIndex) {
        if let Some(earlier) = self.woken.replace(index) {
            self.rest.push(earlier);
        }
    }
}

#[derive(Default)]
pub(crate) struct Waits {
    pub(super) all: Vec<Wait>,
    pub(super) free: FreeEntries,
    /// How many have been made, wrapping.
    pub count: u32,
    pub faults: HashMap<WaitIndex, Error>,
    /// The waits to look at next, last first. A list, since waits nest without limit.
    pub agenda: Vec<WaitId>,
    /// Frames that were ready when a limit fault ended the call.
    pub postponed: Vec<WaitId>,
    /// The `select`s whose arms are being started, innermost last.
    pub open_selects: Vec<WaitIndex>,
    /// The innermost frame that has been resumed and is running.
    pub running: Option<WaitIndex>,
    pub spent: Spent,
    /// Changes whenever a wait stops or is cancelled, other than by being woken.
    pub endings: u64,

    // Each of these carries one wait to the very next instruction or thunk.
    /// The frame that the function being entered goes on from.
    pub resuming: Resuming,
    /// What the latent call that has just returned is waiting in, if it has not finished.
    pub suspended: WaitId,
    /// The wait whose result is about to be taken.
    pub finished: WaitId,
    /// For the latent native that is being called.
    pub token: WaitId,
}

impl Index<WaitIndex> for Waits {
    type Output = Wait;

    #[inline(always)]
    fn index(&self, index: WaitIndex) -> &Wait {
        &self.all[index.0.get() as usize - 1]
    }
}

impl IndexMut<WaitIndex> for Waits {
    #[inline(always)]
    fn index_mut(&mut self, index: WaitIndex) -> &mut Wait {
        &mut self.all[index.0.get() as usize - 1]
    }
}

impl WaitIndex {
    #[inline(always)]
    pub(super) fn with_generation(self, generation: u32) -> WaitId {
        WaitId(u64::from(generation) << 32 | u64::from(self.0.get()))
    }
}

impl WaitId {
    /// From a position in the table, and a generation.
    pub fn of((position, generation): (u32, u32)) -> Self {
        Self(u64::from(generation) << 32 | u64::from(position.wrapping_add(1)))
    }

    /// The position in the table. For the id of no wait, it is one that no table has.
    #[inline(always)]
    pub(super) fn position(self) -> usize {
        (self.0 as u32 as usize).wrapping_sub(1)
    }

    pub fn parts(self) -> (u32, u32) {
        ((self.0 as u32).wrapping_sub(1), (self.0 >> 32) as u32)
    }
}

impl Waits {
    #[inline]
    pub fn id(&self, index: WaitIndex) -> WaitId {
        index.with_generation(self[index].generation)
    }

    #[inline]
    pub fn find(&self, id: WaitId) -> Option<WaitIndex> {
        self.find_entry(id).filter(|(_, wait)| wait.state != State::Free).map(|(index, _)| index)
    }

    /// The entry with this id's generation, which may be free.
    #[inline(always)]
    pub(super) fn find_entry(&self, id: WaitId) -> Option<(WaitIndex, &Wait)> {
        let position = id.position();
        if position >= self.all.len() {
            return None;
        }
        let wait = &self.all[position];
        let index = WaitIndex(NonZeroU32::new(id.0 as u32)?);
        (wait.generation == (id.0 >> 32) as u32).then_some((index, wait))
    }

    /// The task of this name, if it has not stopped.
    #[inline]
    pub fn find_task(&self, id: WaitId) -> Option<WaitIndex> {
        self.find(id).filter(|index| self.is_task(*index))
    }

    #[inline]
    pub fn is_task(&self, index: WaitIndex) -> bool {
        let wait = &self[index];
        wait.parent.is_none()
            && !wait.has_stopped()
            // A native that is still in its own call has yet to be given to its awaiter.
            && matches!((wait.kind, wait.state), (Kind::Frame { .. }, _) | (Kind::Native, State::Waiting))
    }

    pub fn capacity(&self) -> usize {
        self.all.len()
    }

    /// The wait at a position of the table.
    #[inline(always)]
    pub fn at(&self, position: usize) -> Option<WaitIndex> {
        WaitIndex::at(position).filter(|index| self[*index].state != State::Free)
    }

    pub fn indices(&self) -> impl Iterator<Item = WaitIndex> {
        (0..self.capacity()).filter_map(|position| self.at(position))
    }

    /// The waits that have no parent.
    pub fn roots(&self) -> Vec<WaitIndex> {
        let mut roots = Vec::with_capacity(self.all.len());
        for (position, wait) in self.all.iter().enumerate() {
            if wait.parent.is_none() && wait.state != State::Free {
                roots.push(WaitIndex(NonZeroU32::MIN.saturating_add(position as u32)));
            }
        }
        roots
    }

    pub fn children(&self, index: WaitIndex) -> impl Iterator<Item = WaitIndex> {
        std::iter::successors(self[index].child, |child| self[*child].sibling)
    }

    /// The wait, its parent, and so on up to its task.
    pub fn lineage(&self, index: WaitIndex) -> impl Iterator<Item = WaitIndex> {
        std::iter::successors(Some(index), |index| self[*index].parent)
    }

    /// The ring that begins at `first`, oldest first.
    pub fn ring(&self, first: Option<WaitIndex>) -> SmallVec<[WaitIndex; 4]> {
        let next = |index: &WaitIndex| Some(self[*index].ring?[1]).filter(|it| Some(*it) != first);
        std::iter::successors(first, next).collect()
    }

    /// What follows a wait and all below it, in a walk of its task that visits parents first.
    #[inline(always)]
    pub fn after_descendants<'a>(&'a self, mut wait: &'a Wait) -> Option<WaitIndex> {
        while wait.sibling.is_none() {
            wait = &self[wait.parent?];
        }
        wait.sibling
    }

    #[inline]
    pub fn adopt(&mut self, parent: WaitIndex, child: WaitIndex) {
        self[child].parent = Some(parent);
        match self.children(parent).last() {
            Some(last) => self[last].sibling = Some(child),
            None => self[parent].child = Some(child),
        }
    }

    #[inline]
    pub fn look_at(&mut self, index: WaitIndex) {
        self.agenda.push(self.id(index));
    }

    pub(super) fn set_neighbour(&mut self, index: WaitIndex, side: usize, neighbour: WaitIndex) {
        if let Some(ring) = &mut self[index].ring {
            ring[side] = neighbour;
        }
    }
}
