//! The `Container` instruction, on script containers and on the host's.
//!
//! A script's container is worked on by `heap`. A Rust one is searched in place, and changed in place where that takes
//! constant time, and otherwise as a copy that is stored back.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use bpvm_model::bytecode::ContainerOperation;
use bpvm_model::bytecode::ContainerOperation::*;
use bpvm_model::error::{Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{Slot, Type};

use super::Machine;
use super::frame::Registers;
use super::host::{HostEntry, Reader, Writer};
use super::places::Access;
use crate::heap::{
    ArrayPlace, CellRef, DelegateRef, LONGEST_FREE_TEXT, TableRef, append_text, bind_listener,
    checked_index, find_entry, insert_entry, length_of, remove_dead_listeners, remove_entry,
    retain, text_of, text_steps, unbind_listener, unbind_where, unshare, values_equal,
};
use crate::image::{
    CELL_HEADER_BYTES, CellKind, CellLayout, GrowingList, HostAccess, HostForm, Linked, Opaque,
    Path, PathEnd,
};

/// The first slots of an operation's two arguments. Those that it does not have are never read.
type Arguments = [*mut Slot; 2];

// The arguments and the result are slots of the types in the operation's signature, as the
// verifier has checked, and no argument borrows the container's own count. That is why these
// are unsafe.
impl Machine {
    #[inline]
    pub(super) unsafe fn container(
        &mut self,
        operation: ContainerOperation,
        path: &Path,
        registers: Registers,
        arguments: Arguments,
        result: *mut Slot,
    ) -> Result<()> {
        let intent = if operation.mutates() { Access::Change } else { Access::Read };
        // SAFETY: the caller has given a linked path, with its operands and its values.
        unsafe {
            self.along(
                path,
                registers,
                intent,
                #[inline(always)]
                |machine| machine.container_at_end(operation, path, registers, arguments, result),
            )
        }
    }

    #[inline(always)]
    unsafe fn container_at_end(
        &mut self,
        operation: ContainerOperation,
        path: &Path,
        registers: Registers,
        arguments: Arguments,
        result: *mut Slot,
    ) -> Result<()> {
        let intent = if operation.mutates() { Access::Change } else { Access::Read };
        // SAFETY: the registers hold the path's operands and root its object. The path says whether
        // a script's or a host's container is at its end.
        unsafe {
            let address = self.walk(path, path.hops.len(), registers, intent)?;
            let PathEnd::Host(access) = path.end else {
                return self.on_script_container(
                    operation,
                    path,
                    address.cast(),
                    arguments,
                    result,
                );
            };
            self.on_host_container(operation, path, (address, access), arguments, result)
                .map_err(|error| self.about_property(path, error))
        }
    }

    #[inline]
    unsafe fn on_script_container(
        &mut self,
        operation: ContainerOperation,
        path: &Path,
        place: *mut Slot,
        arguments: Arguments,
        result: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the place holds a container with the path's layout, and the operands are of the
        // operation's types. Only a string has no layout in its path.
        unsafe {
            match path.layout {
                None => append_text(self, place, text_of(*arguments[0])),
                Some(layout) if layout.kind == CellKind::Array => {
                    self.on_array(operation, ArrayPlace::new(place, layout), arguments, result)
                }
                Some(layout) => {
                    self.on_table(operation, (place, layout), &path.ty, arguments, result)
                }
            }
        }
    }

    #[inline]
    unsafe fn on_array(
        &mut self,
        operation: ContainerOperation,
        array: ArrayPlace,
        [first, second]: Arguments,
        result: *mut Slot,
    ) -> Result<()> {
        let length = array.length();
        // SAFETY: the operands and the result are slots of the types in the operation's signature.
        // Only text is sorted among counted elements, and only a dispatcher, whose elements are
        // delegates, has listeners.
        unsafe {
            let listener =
                |index| DelegateRef::from_slot(*array.lend(index)).filter(|it| it.is_listening());
            match operation {
                Add => array.push(self, first)?,
                AddUnique => {
                    let is_new = array.find(self, first)?.is_none();
                    if is_new {
                        array.push(self, first)?;
                    }
                    *result = is_new.into();
                }
                Append => array.append(self, *first)?,
                Clear => array.resize(self, 0, first)?,
                Contains => *result = array.find(self, first)?.is_some().into(),
                Find => *result = array.find(self, first)?.map_or(Slot::MAX, |index| index as Slot),
                Insert => array.insert(self, *first, second)?,
                IsValidIndex => *result = (*first < length as Slot).into(),
                Last | Pop => array.last(self, result, operation == Pop)?,
                Remove => {
                    *result = array
                        .remove_where(self, |machine, element| {
                            values_equal(machine, element, first, array.kinds())
                        })?
                        .into();
                }
                RemoveAt | RemoveAtSwap => array.remove_at(self, *first, operation == RemoveAt)?,
                Resize => array.resize(self, *first, second)?,
                Reverse => array.reverse(self)?,
                Shuffle => array.shuffle(self, |machine, most| machine.random.up_to(most))?,
                Sort => array.sort(self)?,
                SortedOrder => {
                    let layout = self.layout_of(&Type::array(Type::Int));
                    let built = self.build(|machine, list| {
                        let list = ArrayPlace::new(list, layout);
                        let less = |machine: &mut Self, left: *const Slot, right: *const Slot| {
                            array.is_less(machine, *left, *right)
                        };
                        array.with_order(machine, less, |machine, order| {
                            list.reserve(machine, order.len())?;
                            for index in order {
                                list.push(machine, &(index as Slot))?;
                            }
                            Ok(())
                        })
                    })?;
                    self.heap.replace(result, built);
                }
                SortBy => array.sort_by(self, |machine, left, right| {
                    let slots = |value: *const Slot| {
                        (0..array.kinds().len()).map(move |slot| *value.add(slot))
                    };
                    Ok(machine.call_delegate(*first, slots(left).chain(slots(right)))? != 0)
                })?,
                Swap => array.swap(
                    self,
                    checked_index(*first, length)?,
                    checked_index(*second, length)?,
                )?,
                Bind => bind_listener(self, array, *first)?,
                Unbind => unbind_listener(self, array, *first)?,
                UnbindAll => unbind_where(self, array, |_, _| Ok(true))?,
                RemoveDeadListeners => remove_dead_listeners(self, array)?,
                IsBound => {
                    let (looks, is_bound) =
                        array.cell().map_or((0, false), |list| list.search_for_listener());
                    self.charge(looks)?;
                    *result = is_bound.into();
                }
                Listener => {
                    let delegate =
                        listener(checked_index(*first, length)?).map_or(0, |it| it.to_slot());
                    self.heap.replace(result, retain(delegate));
                }
                _ => unreachable!("arrays have no `{operation:?}`"),
            }
        }
        Ok(())
    }

    unsafe fn on_table(
        &mut self,
        operation: ContainerOperation,
        (place, layout): (*mut Slot, Linked<CellLayout>),
        ty: &Type,
        [first, second]: Arguments,
        result: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the place holds a table with this layout, and the operands are of its key and
        // value types. What is built holds only what those root.
        unsafe {
            let cell = TableRef::from_slot(*place);
            match operation {
                Add => *result = insert_entry(self, place, layout, first)?.1.into(),
                Clear => self.heap.replace(place, 0),
                Contains => *result = find_entry(self, *place, first)?.is_some().into(),
                Remove => *result = remove_entry(self, place, layout, first)?.into(),
                Get => {
                    let found = find_entry(self, *place, first)?.zip(cell);
                    self.heap.assign(
                        result,
                        found.map_or(second, |(at, cell)| cell.value_at(at)),
                        layout.value(),
                    );
                }
                NextEntry => {
                    let next = cell.and_then(|cell| cell.next_entry(*first as usize));
                    *result = next.map_or(Slot::MAX, |position| position as Slot);
                }
                KeyAt | ValueAt => {
                    let position = *first as usize;
                    let Some(cell) = cell.filter(|cell| cell.has_entry_at(position)) else {
                        return Err(error!(
                            FaultKind::OutOfRange,
                            "there is no entry at {position}"
                        ));
                    };
                    match operation {
                        KeyAt => self.heap.assign(result, cell.key_at(position), layout.key()),
                        _ => self.heap.assign(result, cell.value_at(position), layout.value()),
                    }
                }
                Keys | Values | ToArray => {
                    let list_type = operation.signature(ty).and_then(|signature| signature.result);
                    let list_layout = self.layout_of(&list_type.expect("it gives an array"));
                    let built = self.build(|machine, list| {
                        let (Some(cell), list) = (cell, ArrayPlace::new(list, list_layout)) else {
                            return Ok(());
                        };
                        list.reserve(machine, cell.length())?;
                        machine.charge(layout.steps(cell.length()))?;
                        let part =
                            if operation == Values { TableRef::value_at } else { TableRef::key_at };
                        cell.live_positions().try_for_each(|at| list.push(machine, part(cell, at)))
                    })?;
                    self.heap.replace(result, built);
                }
                _ => {
                    let built = self.build(|machine, set| {
                        machine.combine_sets(operation, [*place, *first], set, layout)
                    })?;
                    self.heap.replace(result, built);
                }
            }
        }
        Ok(())
    }

    unsafe fn combine_sets(
        &mut self,
        operation: ContainerOperation,
        sets: [Slot; 2],
        result: *mut Slot,
        layout: Linked<CellLayout>,
    ) -> Result<()> {
        // SAFETY: the caller gives two sets with this layout, and an empty slot for a third.
        unsafe {
            let sources = &sets[..if operation == Union { 2 } else { 1 }];
            for cell in sources.iter().filter_map(|set| TableRef::from_slot(*set)) {
                self.charge(layout.steps(cell.length()))?;
                for key in cell.live_positions().map(|position| cell.key_at(position)) {
                    if operation == Union
                        || find_entry(self, sets[1], key)?.is_some() == (operation == Intersection)
                    {
                        insert_entry(self, result, layout, key)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Where a host's list has a value. It converts one element at a time.
    unsafe fn search_host_list(
        &mut self,
        list: &dyn GrowingList,
        address: *mut u8,
        element: &Type,
        wanted: *const Slot,
    ) -> Result<Option<usize>> {
        // SAFETY: `address` holds the list, which no script can change meanwhile. The value is of its element type.
        unsafe {
            if matches!(element, Type::String | Type::Name)
                && length_of(*wanted) <= LONGEST_FREE_TEXT
                && let Some((found, steps)) = list.find_text(address, text_of(*wanted))
            {
                return self.charge(steps).map(|()| found);
            }
            self.with_value(element, |machine, value, kinds| {
                for index in 0..list.length(address) {
                    machine.charge(1)?;
                    machine.heap.clear(value, kinds);
                    list.element().load(
                        list.element_at(address, index),
                        Opaque::new(&mut Writer::new(machine, value, element)),
                    )?;
                    if values_equal(machine, value, wanted, kinds)? {
                        return Ok(Some(index));
                    }
                }
                Ok(None)
            })
        }
    }

    /// What is O(1) in script is done in place. The rest is done on a copy, which is stored back.
    unsafe fn on_host_container(
        &mut self,
        operation: ContainerOperation,
        path: &Path,
        (address, access): (*mut u8, &dyn HostAccess),
        arguments @ [first, second]: Arguments,
        result: *mut Slot,
    ) -> Result<()> {
        // SAFETY: `address` holds the host type behind `access`, which nothing borrows, and the
        // operands are of the types in the operation's signature.
        unsafe {
            match (access.form(), &path.ty, operation) {
                (HostForm::Text, ..) => {
                    let text = text_of(*first);
                    self.reserve(text.len())?;
                    self.charge(text_steps(text.len()))?;
                    self.add_host_bytes(text.len());
                    (*address.cast::<String>()).push_str(text);
                }
                (HostForm::List(list), _, Add) => {
                    self.fill_host_field(|machine| {
                        list.push(address, Opaque::new(&mut Reader::for_field(machine, first)))
                    })?;
                }
                (HostForm::List(list), _, IsValidIndex) => {
                    *result = (*first < list.length(address) as Slot).into()
                }
                (HostForm::List(list), Type::Array(element), Contains | Find) => {
                    let found = self.search_host_list(list, address, element, first)?;
                    *result = if operation == Contains {
                        found.is_some().into()
                    } else {
                        found.map_or(Slot::MAX, |index| index as Slot)
                    };
                }
                (HostForm::List(list), _, RemoveAtSwap) => {
                    list.swap_remove(address, checked_index(*first, list.length(address))?);
                }
                (HostForm::List(list), Type::Array(element), Last | Pop)
                    if list.length(address) > 0 =>
                {
                    let last = list.length(address) - 1;
                    self.load_host(
                        list.element(),
                        list.element_at(address, last),
                        element,
                        result,
                    )?;
                    if operation == Pop {
                        list.swap_remove(address, last);
                    }
                }
                (HostForm::Map(set), Type::Set(_), Add) => {
                    let insert = |machine: &mut Self| {
                        set.insert(address, Opaque::new(&mut HostEntry::new(machine, first, first)))
                    };
                    *result = self.fill_host_field(insert)?.into();
                }
                (HostForm::Map(map), Type::Map(entry), Get) => {
                    match map.find(address, Opaque::new(&mut Reader::new(self, first)))? {
                        Some(value) => self.load_host(map.value(), value, &entry.1, result)?,
                        None => self.heap.assign(
                            result,
                            second,
                            path.layout.as_deref().map_or(&[], CellLayout::value),
                        ),
                    }
                }
                (HostForm::Map(map), _, Contains | Remove) => {
                    let mut reader = Reader::new(self, first);
                    let key = Opaque::new(&mut reader);
                    let found = if operation == Remove {
                        map.remove(address, key)?
                    } else {
                        map.find(address, key)?.is_some()
                    };
                    *result = found.into();
                }
                _ => {
                    // A change's result is at most a bool. It waits until the store has worked.
                    let mut flag = 0;
                    let early_result = if operation.mutates() { &raw mut flag } else { result };
                    let copy = self.build(|machine, copy| {
                        access.load(
                            address,
                            Opaque::new(&mut Writer::new(machine, copy, &path.ty)),
                        )?;
                        machine.on_script_container(
                            operation,
                            path,
                            copy,
                            arguments,
                            early_result,
                        )?;
                        if operation.mutates() {
                            machine.fill_host_field(|machine| {
                                access.store(
                                    address,
                                    Opaque::new(&mut Reader::for_field(machine, copy)),
                                )
                            })?;
                        }
                        Ok(())
                    })?;
                    self.heap.release(copy);
                    if matches!(operation, AddUnique | Remove) {
                        *result = flag;
                    }
                }
            }
        }
        Ok(())
    }
}

// What the fast paths of both tiers do with containers. Each gives `None`, and has changed nothing, where shared code
// would collect, fault or end the quantum.
impl Machine {
    /// Gives an array that is unshared or zero room for so many more elements. Its count goes to the result.
    ///
    /// # Safety
    /// The slot must be an array with this layout, and own its count.
    #[inline]
    pub(super) unsafe fn make_room_quickly(
        &mut self,
        mut array: Slot,
        layout: Linked<CellLayout>,
        more: usize,
    ) -> Option<CellRef> {
        // SAFETY: nothing is collected, since the heap has room for the most that growing can take.
        unsafe {
            let length = length_of(array) + more;
            // One with an annex may move before it grows, and would then be lost if that failed.
            let is_special = CellRef::from_slot(array)
                .is_some_and(|cell| cell.count() != 1 || cell.annex() != 0);
            if is_special || !self.heap.has_room_for(layout.cost(2 * length + 4)) {
                return None;
            }
            unshare(self, &raw mut array, layout, length).ok()
        }
    }

    /// A string with some text appended. Its count goes to the result.
    ///
    /// # Safety
    /// Both must be strings with counts of their own.
    #[inline]
    pub(super) unsafe fn append_quickly(&mut self, mut string: Slot, text: Slot) -> Option<Slot> {
        // SAFETY: nothing is collected, since the heap has room for the most that growing can take.
        unsafe {
            let length = length_of(string) + length_of(text);
            let is_shared = CellRef::from_slot(string).is_some_and(|cell| cell.count() != 1);
            let steps = text_steps(if is_shared { length } else { length_of(text) });
            if !self.budget.can_spend(steps)
                || !self.heap.has_room_for(CELL_HEADER_BYTES + 2 * length + 4)
            {
                return None;
            }
            append_text(self, &raw mut string, text_of(text)).ok().map(|()| string)
        }
    }

    /// Where a host's list has some text.
    ///
    /// # Safety
    /// The path must end at the address, and the slot be of its elements' type.
    #[inline(always)]
    pub(super) unsafe fn find_host_text_quickly(
        &mut self,
        path: &Path,
        address: *const u8,
        text: Slot,
    ) -> Option<Option<usize>> {
        // SAFETY: the address holds the path's list, and the slot is text.
        let (found, steps) = unsafe {
            path.text_list?.find_text(
                address,
                Some(text_of(text)).filter(|it| it.len() <= LONGEST_FREE_TEXT)?,
            )?
        };
        self.budget.can_spend(steps).then(|| {
            self.budget.spend(steps);
            found
        })
    }
}
