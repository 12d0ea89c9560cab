//! Delegates, and the lists of them that dispatchers hold.
//!
//! A delegate is a function with its leading inputs, the object first. Its override is looked up when it
//! is made, so calling one needs no dispatch.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::hash::{BuildHasher, Hasher};
use std::ops::Deref;

use bpvm_model::error::{Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::registry::Registry;
use bpvm_model::types::{SLOT_BYTES, Slot, SlotKind, Type};
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::annex::Annex;
use super::array::ArrayPlace;
use super::cell::{CellRef, allocate_cell, retain};
use super::object::ObjectRef;
use super::value::{ValueRef, values_equal};
use super::{Heap, Mutator};
use crate::image::{CELL_HEADER_BYTES, CellKind, DELEGATE_HEAD_BYTES, Function, Linked};

pub(crate) struct DelegateHead {
    pub function: Linked<Function>,
    /// Set in a dispatcher's own copy, so that a broadcast under way passes it over.
    pub is_unbound: bool,
    /// Whether its first bound slot is its function's object.
    pub has_object: bool,
}

const _: () = assert!(size_of::<DelegateHead>() <= DELEGATE_HEAD_BYTES);

/// Where a delegate's bound slots begin.
pub(crate) const BOUND_SLOTS_OFFSET: usize =
    CELL_HEADER_BYTES + DELEGATE_HEAD_BYTES.next_multiple_of(SLOT_BYTES);

/// A live cell that is a delegate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DelegateRef(CellRef);

impl Deref for DelegateRef {
    type Target = CellRef;

    #[inline(always)]
    fn deref(&self) -> &CellRef {
        &self.0
    }
}

impl CellRef {
    /// Panics unless it is a delegate.
    pub fn as_delegate(self) -> DelegateRef {
        assert!(self.layout().kind == CellKind::Delegate);
        DelegateRef(self)
    }

    /// The elements of an array of delegates.
    ///
    /// # Safety
    /// The cell must be one, and a count of it be held during `'a`.
    #[inline(always)]
    pub unsafe fn delegates<'a>(self) -> &'a [Slot] {
        // SAFETY: each element is one slot, and a shared array is not changed.
        unsafe { std::slice::from_raw_parts(self.at(CELL_HEADER_BYTES), self.length()) }
    }
}

impl DelegateRef {
    /// # Safety
    /// As for [`CellRef::from_slot`], and the slot must be a delegate.
    #[inline(always)]
    pub unsafe fn from_slot(slot: Slot) -> Option<Self> {
        // SAFETY: a delegate is counted, and something holds a count of it.
        unsafe { CellRef::from_slot(slot) }.map(Self)
    }

    /// Whether it can stand where a value of this type is wanted.
    pub fn is_of_type(self, registry: &Registry, wanted: &Type) -> bool {
        let function = self.function();
        let fixed = function.parameter_slots.partition_point(|start| *start < self.length());
        function
            .definition
            .delegate_type(fixed)
            .is_some_and(|found| registry.is_assignable(&found, wanted))
    }

    /// Its object if it has one, and then its fixed arguments.
    pub fn bound_values(&self) -> impl Iterator<Item = ValueRef<'_>> + Clone {
        // SAFETY: a VM keeps each function for as long as it has a delegate to it.
        let function = unsafe { self.function().as_ref() };
        let starts = function
            .is_method()
            .then_some(0)
            .into_iter()
            .chain(function.parameter_slots.iter().copied());
        let bound = self.bound();
        starts.zip(&function.input_types).take_while(move |(start, _)| *start < bound.len()).map(
            move |(start, ty)| {
                // SAFETY: a delegate holds its function's leading inputs, each of them whole.
                unsafe { ValueRef::new(bound.as_ptr().add(start), ty) }
            },
        )
    }

    #[inline(always)]
    fn head(self) -> *mut DelegateHead {
        debug_assert_eq!(self.layout().kind, CellKind::Delegate);
        self.at(CELL_HEADER_BYTES)
    }

    /// A delegate's function, with any override already resolved.
    #[inline]
    pub fn function(self) -> Linked<Function> {
        // SAFETY: a delegate's head is initialised.
        unsafe { (*self.head()).function }
    }

    /// A delegate's bound slots, which never change.
    #[inline]
    pub fn bound(&self) -> &[Slot] {
        // SAFETY: that many slots are initialised.
        unsafe { std::slice::from_raw_parts(self.at(BOUND_SLOTS_OFFSET), self.length()) }
    }

    /// A delegate's object, if its function has one.
    #[inline]
    pub fn receiver(self) -> Option<ObjectRef> {
        // SAFETY: a method's first input is an object, which the delegate keeps alive.
        unsafe {
            let has_object = (*self.head()).has_object;
            has_object.then(|| ObjectRef::from_slot(*self.at(BOUND_SLOTS_OFFSET)))?
        }
    }

    /// Makes a dispatcher's delegate hear no more, wherever it is still listed.
    pub fn unbind(self) {
        // SAFETY: a delegate's head is initialised.
        unsafe { (*self.head()).is_unbound = true }
    }

    #[inline]
    pub fn is_unbound(self) -> bool {
        // SAFETY: a delegate's head is initialised.
        unsafe { (*self.head()).is_unbound }
    }

    /// Whether a dispatcher's delegate is still bound, and its object not destroyed.
    #[inline]
    pub fn is_listening(self) -> bool {
        !self.is_unbound() && self.receiver().is_none_or(ObjectRef::is_valid)
    }
}

/// A delegate with one count for the caller. Slots that the function has no use for are left.
///
/// # Safety
/// `bound` must be rooted values of the function's leading inputs, an object not `none`.
pub(crate) unsafe fn new_delegate(
    mutator: &mut impl Mutator,
    function: Linked<Function>,
    bound: impl Iterator<Item = Slot> + Clone,
) -> Result<Slot> {
    let length = bound.clone().count().min(function.inputs.len());
    let cell =
        DelegateRef(allocate_cell(mutator, function.part(|it| &it.delegate_layout), length)?);
    // SAFETY: the cell is new and has room, and the copies get their own counts.
    unsafe {
        let has_object = function.is_method() && length > 0;
        cell.head().write(DelegateHead { function, is_unbound: false, has_object });
        for (index, (slot, kind)) in bound.zip(&function.inputs).enumerate() {
            *cell.element(index) = if kind.is_counted() { retain(slot) } else { slot };
        }
        cell.set_length(length);
    }
    Ok(cell.to_slot())
}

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

// A dispatcher's listeners are an array of delegates that belong to it alone. Thousands may bind to one
// dispatcher, so binding and unbinding take amortised constant time: a long list has an index for
// finding a listener, and one that is unbound leaves a hole.
//
// In the functions below, `listeners` must be an array of delegates, and `delegate` a rooted value of
// its elements' type.

impl CellRef {
    /// The element of a list of listeners, unless it is a hole.
    ///
    /// # Safety
    /// The cell must be an array of delegates.
    unsafe fn listener_at(self, position: usize) -> Option<DelegateRef> {
        // SAFETY: each element is zero or a delegate, of which the array holds a count.
        unsafe { DelegateRef::from_slot(*self.delegates().get(position)?) }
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
        // SAFETY: the cell is an array of delegates.
        let hears =
            |position| unsafe { self.listener_at(position) }.is_some_and(DelegateRef::is_listening);
        (0..length).map(from_both_ends).position(hears).map_or((length, false), |turn| (turn, true))
    }
}

impl Heap {
    /// Equal delegates have equal hashes. Of a large value, only its length and its ends count.
    fn hash_delegate(&self, delegate: DelegateRef) -> u64 {
        const MOST_ROWS: usize = 32;
        let mut hasher = self.hasher.state.build_hasher();
        hasher.write_u64(delegate.function().to_slot());
        let mut rows = SmallVec::<[(CellRef, usize); 8]>::new();
        // SAFETY: a delegate is a cell.
        rows.extend(unsafe { CellRef::from_slot(delegate.to_slot()) }.map(|cell| (cell, 0)));
        let mut next = 0;
        while let Some(&(holder, row)) = rows.get(next).filter(|_| next < MOST_ROWS) {
            next += 1;
            for (position, kind) in holder.rows().1.iter().enumerate() {
                // SAFETY: the row has a slot for each kind, and holds a count of what is in the counted ones.
                let (slot, cell) = unsafe {
                    let slot = *holder.element(row).add(position);
                    (slot, if kind.is_counted() { CellRef::from_slot(slot) } else { None })
                };
                let cell = cell
                    .filter(|cell| cell.length() > 0 || cell.layout().kind == CellKind::Delegate);
                hasher.write_u64(match cell.map(|cell| (cell, cell.layout().kind)) {
                    // SAFETY: the cell is text.
                    Some((_, CellKind::String | CellKind::Name)) => unsafe { self.text_hash(slot) },
                    Some((cell, CellKind::Delegate)) => {
                        rows.push((cell, 0));
                        cell.as_delegate().function().to_slot()
                    }
                    Some((cell, CellKind::Array)) if cell.layout().stride > 1 => {
                        let length = cell.length();
                        rows.extend(
                            (0..length.min(2))
                                .chain(length.saturating_sub(2).max(2)..length)
                                .map(|row| (cell, row)),
                        );
                        length as u64
                    }
                    // Equal maps and sets may differ in their order.
                    Some((cell, _)) => cell.length() as u64,
                    None if kind.is_counted() => 0,
                    // Adding zero makes -0.0 the 0.0 that it is equal to.
                    None if *kind == SlotKind::Float => (f64::from_bits(slot) + 0.0).to_bits(),
                    None => slot,
                });
            }
        }
        hasher.finish()
    }

    /// Lends a long list's index, brought up to date.
    unsafe fn with_index<T>(
        &mut self,
        list: CellRef,
        body: impl FnOnce(&mut ListenerIndex) -> T,
    ) -> T {
        let mut index = match self.annexes.take(list) {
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
        self.annexes.give(list, Annex::Listeners(index));
        outcome
    }
}

/// Where a long list has a listener that is equal to the delegate.
unsafe fn find_listener(
    mutator: &mut impl Mutator,
    list: CellRef,
    delegate: DelegateRef,
) -> Result<Option<usize>> {
    let hash = mutator.heap().hash_delegate(delegate);
    // SAFETY: the list is an array of delegates, each of the same type as this one.
    unsafe {
        let mut alike: SmallVec<[usize; 4]> = mutator.heap_mut().with_index(list, |index| {
            // Forgotten as they are met, or binding and unbinding one listener would pile them up.
            let is_hole = |it: &(u64, usize)| it.0 == hash && list.listener_at(it.1).is_none();
            while let Ok(hole) = index.positions.find_entry(hash, is_hole) {
                hole.remove();
            }
            index.positions.iter_hash(hash).filter(|it| it.0 == hash).map(|it| it.1).collect()
        });
        // The steps must not depend on the order in the index.
        alike.sort_unstable();
        mutator.charge(alike.len())?;
        for position in alike {
            if let Some(listener) = list.listener_at(position).filter(|it| !it.is_unbound())
                && values_equal(
                    mutator,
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
pub(crate) unsafe fn bind_listener(
    mutator: &mut impl Mutator,
    listeners: ArrayPlace,
    delegate: Slot,
) -> Result<()> {
    // SAFETY: the delegate is rooted, and through it the objects of its copy.
    unsafe {
        let Some(cell) = DelegateRef::from_slot(delegate) else {
            return Err(error!(FaultKind::NoneAccess, "cannot bind a delegate that is none"));
        };
        let long_list = listeners.cell().filter(|list| list.length() > LONGEST_UNINDEXED);
        let found = match long_list {
            Some(list) => find_listener(mutator, list, cell)?,
            None => {
                remove_dead_listeners(mutator, listeners)?;
                listeners.find(mutator, &delegate)?
            }
        };
        if found.is_some() {
            return Ok(());
        }
        let copy = new_delegate(mutator, cell.function(), cell.bound().iter().copied())?;
        let outcome = match long_list {
            Some(_) => add_listener(mutator, listeners, copy),
            None => listeners.push(mutator, &copy),
        };
        mutator.heap_mut().release(copy);
        outcome
    }
}

/// Drops the holes, and the listeners that are destroyed or were for an `await` that is over.
pub(crate) unsafe fn remove_dead_listeners(
    mutator: &mut impl Mutator,
    listeners: ArrayPlace,
) -> Result<()> {
    // SAFETY: the listeners are an array of delegates.
    unsafe { unbind_where(mutator, listeners, |_, listener| Ok(!listener.is_listening())) }
}

/// Adds a delegate that nothing else has bound, and now and then removes the dead listeners.
pub(crate) unsafe fn add_listener(
    mutator: &mut impl Mutator,
    listeners: ArrayPlace,
    delegate: Slot,
) -> Result<()> {
    // SAFETY: the delegate is of the elements' type.
    unsafe {
        if listeners.is_full_or_shared() {
            remove_dead_listeners(mutator, listeners)?;
            listeners.reserve(mutator, listeners.length())?;
        }
        listeners.push(mutator, &delegate)
    }
}

pub(crate) unsafe fn unbind_listener(
    mutator: &mut impl Mutator,
    listeners: ArrayPlace,
    delegate: Slot,
) -> Result<()> {
    // SAFETY: the delegate is of the elements' type. The list is unshared before it is changed,
    // and a copy of it has the same positions.
    unsafe {
        let long_list = listeners.cell().filter(|list| list.length() > LONGEST_UNINDEXED);
        let Some((list, cell)) = long_list.zip(DelegateRef::from_slot(delegate)) else {
            return unbind_where(mutator, listeners, |mutator, listener| {
                values_equal(mutator, &listener.to_slot(), &delegate, &[SlotKind::TracedCell])
            });
        };
        let Some(position) = find_listener(mutator, list, cell)? else { return Ok(()) };
        let list = listeners.unshared(mutator, 0)?;
        let holes = mutator.heap_mut().with_index(list, |index| {
            index.holes += 1;
            index.holes
        });
        if let Some(listener) = list.listener_at(position) {
            listener.unbind();
        }
        mutator.heap_mut().replace(list.element(position), 0);
        if 2 * holes > list.length() { remove_dead_listeners(mutator, listeners) } else { Ok(()) }
    }
}

pub(crate) unsafe fn unbind_where<M: Mutator>(
    mutator: &mut M,
    listeners: ArrayPlace,
    mut is_chosen: impl FnMut(&mut M, DelegateRef) -> Result<bool>,
) -> Result<()> {
    // The positions are about to change.
    if let Some(list) = listeners.cell()
        && matches!(mutator.heap_mut().annexes.of(list), Some(Annex::Listeners(_)))
    {
        mutator.heap_mut().annexes.take(list);
    }
    let unbind = |mutator: &mut M, element: *const Slot| {
        // SAFETY: the element is zero or a delegate, of which the array holds a count.
        let Some(listener) = (unsafe { DelegateRef::from_slot(*element) }) else { return Ok(true) };
        let is_chosen = is_chosen(mutator, listener)?;
        if is_chosen {
            listener.unbind();
        }
        Ok(is_chosen)
    };
    listeners.remove_where(mutator, unbind).map(drop)
}

/// A delegate with a count of its own, which has to be given up with [`release`](Self::release).
pub(crate) struct CountedDelegate(DelegateRef);

impl CountedDelegate {
    pub fn new(delegate: DelegateRef) -> Self {
        // SAFETY: the delegate is live, and the result holds the new count.
        unsafe { retain(delegate.to_slot()) };
        Self(delegate)
    }

    pub fn get(&self) -> DelegateRef {
        self.0
    }

    pub fn release(self, heap: &mut Heap) {
        // SAFETY: the count is this one's own, and is given up only once.
        unsafe { heap.release(self.0.to_slot()) }
    }
}
