//! A dispatcher's listeners: an array of delegates that belong to it alone.
//!
//! Thousands may bind to one dispatcher, so binding and unbinding take amortised constant time. A
//! long list has an index for finding a listener, and one that is unbound leaves a hole.

use std::hash::{BuildHasher, Hasher};

use bpvm_model::error::{Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{Slot, SlotKind};
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::annex::Annex;
use super::array::ArrayPlace;
use super::cell::CellRef;
use crate::exec::Machine;
use crate::image::CellKind;

/// A shorter list is searched, and tidied at each change.
const LONGEST_UNINDEXED: usize = 16;

/// Building it is paid for by the steps that the list's last copy or tidying has cost.
#[derive(Default)]
pub(crate) struct ListenerIndex {
    /// Hashes and positions. Those of holes stay.
    positions: HashTable<(u64, usize)>,
    /// How many of the list's elements it covers, and how many of those are holes.
    length: usize,
    holes: usize,
}

impl CellRef {
    /// The element of a list of listeners, unless it is a hole.
    ///
    /// # Safety
    /// The cell must be an array of delegates.
    unsafe fn listener_at(self, position: usize) -> Option<Self> {
        // SAFETY: each element is zero or a delegate, of which the array holds a count.
        unsafe { Self::from_slot(*self.delegates().get(position)?) }
    }

    /// How many listeners have to be looked at to find one that can hear, and whether one can.
    /// Listeners often end in the order in which they began, or in its reverse, so it looks at both
    /// ends in turn.
    ///
    /// # Safety
    /// The cell must be an array of delegates.
    pub unsafe fn search_for_listener(self) -> (usize, bool) {
        let length = self.length();
        let from_both_ends =
            |turn: usize| if turn.is_multiple_of(2) { turn / 2 } else { length - 1 - turn / 2 };
        // SAFETY: both functions ask the same.
        let hears =
            |position| unsafe { self.listener_at(position) }.is_some_and(Self::is_listening);
        (0..length).map(from_both_ends).position(hears).map_or((length, false), |turn| (turn, true))
    }
}

// `listeners` is an array of delegates, and `delegate` a rooted value of its elements' type. That is
// why these are unsafe.
impl Machine {
    /// Equal delegates have equal hashes. Of a fixed container, only the length counts.
    fn hash_delegate(&self, delegate: CellRef) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u64(delegate.function().to_slot());
        for (slot, kind) in delegate.bound().iter().zip(&delegate.function().inputs) {
            // SAFETY: the delegate holds a count of what is in its counted slots.
            let cell = kind.is_counted().then(|| unsafe { CellRef::from_slot(*slot) }).flatten();
            hasher.write_u64(match cell.map(|cell| (cell.layout().kind, cell.length())) {
                // SAFETY: the cell is text.
                Some((CellKind::String | CellKind::Name, _)) => unsafe { self.text_hash(*slot) },
                Some((_, length)) => length as u64,
                // Adding zero makes -0.0 the 0.0 that it is equal to.
                None if *kind == SlotKind::Float => (f64::from_bits(*slot) + 0.0).to_bits(),
                None => *slot,
            });
        }
        hasher.finish()
    }

    /// Lends a long list's index, brought up to date.
    unsafe fn with_index<T>(
        &mut self,
        list: CellRef,
        body: impl FnOnce(&mut ListenerIndex) -> T,
    ) -> T {
        let mut index = match self.heap.annexes.take(list) {
            Some(Annex::Listeners(index)) => index,
            Some(_) => unreachable!("nothing but binding changes a dispatcher's list"),
            None => Box::default(),
        };
        for position in index.length..list.length() {
            // SAFETY: the list is an array of delegates.
            match unsafe { list.listener_at(position) } {
                Some(listener) => {
                    let hash = self.hash_delegate(listener);
                    index.positions.insert_unique(hash, (hash, position), |entry| entry.0);
                }
                None => index.holes += 1,
            }
        }
        index.length = list.length();
        let outcome = body(&mut index);
        self.heap.annexes.give(list, Annex::Listeners(index));
        outcome
    }

    /// Where a long list has a listener that is equal to the delegate.
    unsafe fn find_listener(&mut self, list: CellRef, delegate: CellRef) -> Result<Option<usize>> {
        let hash = self.hash_delegate(delegate);
        // SAFETY: the list is an array of delegates, each of the same type as this one.
        unsafe {
            let mut alike: SmallVec<[usize; 4]> = self.with_index(list, |index| {
                // Forgotten as they are met, or binding and unbinding one listener would pile them up.
                let is_hole = |it: &(u64, usize)| it.0 == hash && list.listener_at(it.1).is_none();
                while let Ok(hole) = index.positions.find_entry(hash, is_hole) {
                    hole.remove();
                }
                index.positions.iter_hash(hash).filter(|it| it.0 == hash).map(|it| it.1).collect()
            });
            // The steps must not depend on the order in the index.
            alike.sort_unstable();
            self.charge(alike.len())?;
            for position in alike {
                if let Some(listener) = list.listener_at(position).filter(|it| !it.is_unbound())
                    && self.equal(
                        &listener.to_slot(),
                        &delegate.to_slot(),
                        &[SlotKind::TracedCell],
                    )?
                {
                    return Ok(Some(position));
                }
            }
        }
        Ok(None)
    }

    /// Binds a delegate unless an equal one is bound.
    pub(crate) unsafe fn bind(&mut self, listeners: ArrayPlace, delegate: Slot) -> Result<()> {
        // SAFETY: the delegate is rooted, and through it the objects of its copy.
        unsafe {
            let Some(cell) = CellRef::from_slot(delegate) else {
                return Err(error!(FaultKind::NoneAccess, "cannot bind a delegate that is none"));
            };
            let long_list = listeners.cell().filter(|list| list.length() > LONGEST_UNINDEXED);
            let found = match long_list {
                Some(list) => self.find_listener(list, cell)?,
                None => {
                    self.forget_deaf(listeners)?;
                    listeners.find(self, &delegate)?
                }
            };
            if found.is_some() {
                return Ok(());
            }
            let copy = self.new_delegate(cell.function(), cell.bound().iter().copied())?;
            let outcome = match long_list {
                Some(_) => self.add_listener(listeners, copy),
                None => listeners.push(self, &copy),
            };
            self.heap.release(copy);
            outcome
        }
    }

    /// Drops the holes, and the listeners that are destroyed or were for an `await` that is over.
    pub(crate) unsafe fn forget_deaf(&mut self, listeners: ArrayPlace) -> Result<()> {
        // SAFETY: both functions ask the same.
        unsafe { self.unbind_where(listeners, |_, listener| Ok(!listener.is_listening())) }
    }

    /// Adds a delegate that nothing else has bound, and now and then forgets the deaf.
    pub(crate) unsafe fn add_listener(
        &mut self,
        listeners: ArrayPlace,
        delegate: Slot,
    ) -> Result<()> {
        // SAFETY: the delegate is of the elements' type.
        unsafe {
            if listeners.is_full_or_shared() {
                self.forget_deaf(listeners)?;
                listeners.reserve(self, listeners.length())?;
            }
            listeners.push(self, &delegate)
        }
    }

    pub(crate) unsafe fn unbind(&mut self, listeners: ArrayPlace, delegate: Slot) -> Result<()> {
        // SAFETY: the delegate is of the elements' type. The list is unshared before it is changed,
        // and a copy of it has the same positions.
        unsafe {
            let long_list = listeners.cell().filter(|list| list.length() > LONGEST_UNINDEXED);
            let Some((list, cell)) = long_list.zip(CellRef::from_slot(delegate)) else {
                return self.unbind_where(listeners, |machine, listener| {
                    machine.equal(&listener.to_slot(), &delegate, &[SlotKind::TracedCell])
                });
            };
            let Some(position) = self.find_listener(list, cell)? else { return Ok(()) };
            let list = listeners.unshared(self, 0)?;
            let holes = self.with_index(list, |index| {
                index.holes += 1;
                index.holes
            });
            if let Some(listener) = list.listener_at(position) {
                listener.unbind();
            }
            self.heap.replace(list.element(position), 0);
            if 2 * holes > list.length() { self.forget_deaf(listeners) } else { Ok(()) }
        }
    }

    pub(crate) unsafe fn unbind_where(
        &mut self,
        listeners: ArrayPlace,
        mut is_chosen: impl FnMut(&mut Self, CellRef) -> Result<bool>,
    ) -> Result<()> {
        // The positions are about to change.
        if let Some(list) = listeners.cell()
            && matches!(self.heap.annexes.of(list), Some(Annex::Listeners(_)))
        {
            self.heap.annexes.take(list);
        }
        let unbind = |machine: &mut Self, element: *const Slot| {
            // SAFETY: the element is zero or a delegate, of which the array holds a count.
            let Some(listener) = (unsafe { CellRef::from_slot(*element) }) else { return Ok(true) };
            let is_chosen = is_chosen(machine, listener)?;
            if is_chosen {
                listener.unbind();
            }
            Ok(is_chosen)
        };
        listeners.remove_where(self, unbind).map(drop)
    }
}
