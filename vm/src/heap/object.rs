//! An object's header, and the pointer to it that scripts hold.
//!
//! All that the VM knows of an object lies in the header, outside the host's struct. So the host may do
//! anything to that struct, even assign a whole new one.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::ptr;
use std::ptr::NonNull;

use bpvm_model::types::Slot;

use super::cell::header_fields;
use crate::image::{Linked, LinkedClass, NativeClass, OBJECT_HEADER_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum ObjectState {
    Alive,
    /// Destroyed, with its members usable until the host's outermost call returns.
    Destroyed,
    /// Destroyed, with its members gone.
    Dead,
}

/// All that the VM knows of an object lies here, outside the host's struct.
#[repr(C)]
pub(crate) struct ObjectHeader {
    pub class: Linked<LinkedClass>,
    pub index: u32,
    pub state: ObjectState,
    pub mark: u8,
    pub is_renamed: bool,
    /// Whether destroying it has begun.
    pub is_ending: bool,
    /// Its place among the objects of its class; `TEMPLATE` for default objects.
    pub number: u64,
    pub outer: Option<ObjectRef>,
}

impl ObjectHeader {
    #[inline(always)]
    pub fn new(
        class: Linked<LinkedClass>,
        index: u32,
        mark: u8,
        number: u64,
        outer: Option<ObjectRef>,
    ) -> Self {
        Self {
            class,
            index,
            state: ObjectState::Alive,
            mark,
            is_renamed: false,
            is_ending: false,
            number,
            outer,
        }
    }
}

const _: () = assert!(size_of::<ObjectHeader>() <= OBJECT_HEADER_BYTES);

/// An object that has not been swept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ObjectRef(NonNull<ObjectHeader>);

impl ObjectRef {
    pub const TEMPLATE: u64 = u64::MAX;

    /// # Safety
    /// The slot must be of the object kind, and the object rooted whenever the collector runs.
    #[inline(always)]
    pub unsafe fn from_slot(slot: Slot) -> Option<Self> {
        NonNull::new(ptr::with_exposed_provenance_mut(slot as usize)).map(Self)
    }

    #[inline(always)]
    pub fn to_slot(self) -> Slot {
        self.0.as_ptr().expose_provenance() as Slot
    }

    /// # Safety
    /// A header must be written at this address before the result is used in any other way.
    #[inline(always)]
    pub unsafe fn at_address(header: NonNull<u8>) -> Self {
        Self(header.cast())
    }

    header_fields! {
        class: Linked<LinkedClass>;
        index: u32;
        state: ObjectState;
        mark: u8;
        is_renamed: bool;
        is_ending: bool;
        number: u64;
        outer: Option<ObjectRef>;
    }

    /// # Safety
    /// The object must have its Rust struct unless it is dead, and a dead one must hold no references.
    #[inline(always)]
    pub(crate) unsafe fn set_state(self, state: ObjectState) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).state = state }
    }

    #[inline(always)]
    pub(super) fn set_mark(self, mark: u8) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).mark = mark }
    }

    #[inline(always)]
    pub(super) fn set_index(self, index: u32) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).index = index }
    }

    #[inline(always)]
    pub(super) fn set_is_renamed(self, is_renamed: bool) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).is_renamed = is_renamed }
    }

    #[inline(always)]
    pub(crate) fn set_outer(self, outer: Option<Self>) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).outer = outer }
    }

    #[inline(always)]
    pub fn is_valid(self) -> bool {
        self.state() == ObjectState::Alive
    }

    pub fn begin_ending(self) {
        // SAFETY: the object is live, and no reference to its header is ever held.
        unsafe { (*self.0.as_ptr()).is_ending = true }
    }

    /// For an object that is being put back as it was.
    ///
    /// # Safety
    /// As for [`set_state`](Self::set_state).
    pub unsafe fn set_identity(self, number: u64, state: ObjectState) {
        // SAFETY: the header is there for as long as the object.
        let header = unsafe { &mut *self.0.as_ptr() };
        header.is_ending = state != ObjectState::Alive;
        header.state = state;
        header.number = number;
    }

    /// The component at this offset, if the class has one there.
    pub fn component_at(self, offset: i32) -> Option<Self> {
        self.class()
            .memory
            .components
            .contains(&offset)
            // SAFETY: a component's slot holds an object, or zero.
            .then(|| unsafe { Self::from_slot(*self.at(offset)) })?
    }

    /// Takes a component away from its owner.
    pub fn clear_component_at(self, offset: i32) {
        assert!(self.class().memory.components.contains(&offset));
        // SAFETY: it is a component's slot, for which `none` is a value.
        unsafe { *self.at::<Slot>(offset) = 0 };
    }

    /// Whether its members can be used.
    #[inline(always)]
    pub fn is_usable(self) -> bool {
        self.state() != ObjectState::Dead
    }

    /// Whether it is a class default object, or a component of one.
    #[inline(always)]
    pub fn is_template(self) -> bool {
        self.number() == Self::TEMPLATE
    }

    /// The address `bytes` from the header.
    #[inline(always)]
    pub fn at<T>(self, bytes: i32) -> *mut T {
        self.0.as_ptr().wrapping_byte_offset(bytes as isize).cast()
    }

    /// As [`at`](Self::at), but an `Option` or a `Result` of it needs no test for null.
    ///
    /// # Safety
    /// The object must be live, and at least `bytes` large.
    #[inline(always)]
    pub unsafe fn inside<T>(self, bytes: usize) -> NonNull<T> {
        // SAFETY: the address is within the object's allocation, or at its end.
        unsafe { self.0.byte_add(bytes).cast() }
    }

    /// The start of its memory, which has room for some things before the header.
    #[inline(always)]
    pub fn block(self) -> *mut u8 {
        self.at::<u8>(0).wrapping_sub(self.class().memory.prefix)
    }

    /// # Safety
    /// `block` must be a copy of this object's, aligned as that is.
    #[inline(always)]
    pub unsafe fn in_block(self, block: *mut u8) -> Self {
        // SAFETY: the copy has its header at the same offset.
        Self(unsafe { NonNull::new_unchecked(block.add(self.class().memory.prefix).cast()) })
    }

    /// The host's struct, if it is still there and is, or begins with, a `T`.
    #[inline(always)]
    pub fn host<T: NativeClass>(self) -> Option<NonNull<T>> {
        let is_there = self.is_usable() && self.class().has_struct::<T>();
        // SAFETY: the struct lies within the object.
        is_there.then(|| unsafe { self.0.byte_add(OBJECT_HEADER_BYTES).cast() })
    }

    /// The memory that its Rust properties hold. Nothing may be borrowing its struct.
    #[inline]
    pub fn host_bytes(self) -> usize {
        if !self.is_usable() {
            return 0;
        }
        let class = self.class();
        let fields = class.memory.owning_host_fields.iter();
        // SAFETY: the layout says what is where, and the struct is still there.
        fields.map(|field| unsafe { field.access.owned_bytes(self.at(field.offset as i32)) }).sum()
    }

    /// Its components, while its members can be used.
    #[inline]
    pub fn components(self) -> impl Iterator<Item = Self> {
        // SAFETY: a VM keeps each class for as long as it has an object of it. These slots hold objects,
        // which this one keeps alive.
        unsafe {
            let offsets = self.class().as_ref().memory.components.iter();
            offsets.filter_map(move |offset| Self::from_slot(*self.at(*offset)))
        }
    }
}
