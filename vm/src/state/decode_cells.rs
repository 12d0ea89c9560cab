//! Reading strings, containers and delegates. Each reader gives a cell with one count for its
//! caller, or `None` for a value that does not fit.

use bpvm_model::error::{Result, guarded};
use bpvm_model::types::{Slot, SlotKind, Type};
use bpvm_platform::with_stack;
use smallvec::smallvec;

use super::decode::{Decoder, Scratch};
use super::encode::tag;
use super::matching::FunctionMatch;
use super::schema::{FunctionRole, Shape};
use super::wire::{damaged, require};
use super::{Purpose, check_delegate_depth};
use crate::api::Runtime;
use crate::exec::{Kind, WaitId};
use crate::heap::{ArrayPlace, CellRef, ObjectRef, retain};
use crate::image::{Function, Linked};

impl<'a> Decoder<'a> {
    fn is_exact(&self) -> bool {
        self.matching.purpose != Purpose::Save
    }

    /// The shape must convert to the type, which is counted.
    pub(super) fn cell(&mut self, shape: &'a Shape, ty: &Type) -> Result<Option<Slot>> {
        let (start, is_exact) = (self.input.position, self.is_exact());
        let tag = if is_exact { self.input.narrow()? } else { tag::UNSHARED };
        let position = match tag {
            tag::EMPTY => return Ok(Some(0)),
            tag::UNSHARED => return with_stack(|| self.contents(shape, ty)),
            tag::SHARED => start,
            again => again - tag::AGAIN,
        };
        let is_wanted =
            |(other, slot): &&(Type, Slot)| other == ty || self.is_delegate_of(other, *slot, ty);
        if let Some((_, slot)) =
            self.shared.get(&position).and_then(|all| all.iter().find(is_wanted))
        {
            let slot = *slot;
            if tag == tag::SHARED {
                self.input.position = start;
                self.skip(shape)?;
            }
            // SAFETY: the table holds a count of it.
            return Ok(Some(unsafe { retain(slot) }));
        }
        if tag != tag::SHARED {
            // Where it first stood may be gone, or of another type by now. A file is not followed
            // back, since it could have the same bytes read over and over.
            require(self.matching.purpose == Purpose::Reload, "a shared value is missing")?;
            let here = self.input;
            self.input = here.since(position);
            let outcome = self.cell(shape, ty);
            self.input = here;
            return outcome;
        }
        let constant = self.input.optional(usize::MAX - 1)?;
        let Some(mut slot) = with_stack(|| self.contents(shape, ty))? else {
            return Ok(None);
        };
        // SAFETY: both cells are of this type. The constant's count is the code's.
        unsafe {
            if let Some((&constant, _)) =
                constant.and_then(|it| self.constants.get_index(it)).filter(|it| it.1 == ty)
                && self.is_copy_of(slot, constant)
            {
                self.machine.heap.replace(&raw mut slot, retain(constant));
            }
            self.shared.entry(position).or_default().push((ty.clone(), retain(slot)));
        }
        Ok(Some(slot))
    }

    /// Both must be cells of one type.
    unsafe fn is_copy_of(&mut self, cell: Slot, constant: Slot) -> bool {
        let mut equal = |left, right| {
            // SAFETY: the caller's promise.
            unsafe { self.machine.equal(&left, &right, &[SlotKind::Cell]) }.unwrap_or(false)
        };
        // With a NaN in it, a value does not even equal itself.
        equal(cell, constant) || !equal(cell, cell) && !equal(constant, constant)
    }

    /// Whether a cell of one type is a delegate that is also of another.
    fn is_delegate_of(&self, known: &Type, slot: Slot, wanted: &Type) -> bool {
        // SAFETY: the caller holds a count of the cell.
        let cell =
            unsafe { CellRef::from_slot(slot) }.filter(|_| matches!(known, Type::Delegate(_)));
        cell.is_some_and(|cell| {
            let function = cell.function();
            let fixed = function.parameter_slots.partition_point(|start| *start < cell.length());
            self.is_callable_as(&function, fixed, wanted)
        })
    }

    fn is_callable_as(&self, function: &Function, fixed: usize, ty: &Type) -> bool {
        let found = function.definition.delegate_type(fixed);
        found.is_some_and(|found| self.machine.image.registry.is_assignable(&found, ty))
    }

    /// Frees what `fill` has put into a slot of its own, if that fails.
    fn build(
        &mut self,
        fill: impl FnOnce(&mut Self, *mut Slot) -> Result<()>,
    ) -> Result<Option<Slot>> {
        let mut built = 0;
        let outcome = guarded(|| fill(self, &raw mut built));
        // SAFETY: the slot holds zero or a count of its own.
        outcome.map(|()| Some(built)).inspect_err(|_| unsafe { self.machine.heap.release(built) })
    }

    fn contents(&mut self, shape: &'a Shape, ty: &Type) -> Result<Option<Slot>> {
        if let Shape::Delegate = shape {
            return self.within_delegate(|decoder| decoder.delegate(ty));
        }
        let spare: usize = if self.is_exact() { self.input.narrow()? } else { 0 };
        let layout = self.machine.layouts.of(&self.machine.image.registry, ty);
        let (key, value) = match (shape, ty) {
            (Shape::Array(shape), Type::Array(element))
            | (Shape::Set(shape), Type::Set(element)) => ((&**shape, &**element), None),
            (Shape::Map(shapes), Type::Map(entry)) => {
                ((&shapes.0, &entry.0), Some((&shapes.1, &entry.1)))
            }
            _ => {
                let text = self.input.text()?;
                if spare == 0 || *ty == Type::Name {
                    return self.machine.new_text(layout, text).map(Some);
                }
                // SAFETY: the slot is given a string of its own, with room for the text.
                return self.build(|decoder, place| unsafe {
                    *place =
                        decoder.machine.empty_cell(layout, spare.saturating_add(text.len()))?;
                    decoder.machine.append_text(place, text)
                });
            }
        };
        let length = self.input.count()?;
        if length == 0 && !self.is_exact() {
            return Ok(Some(0));
        }
        self.machine.charge(length)?;
        // SAFETY: the slot is given a container of this type with room for all that is put into it.
        // Keys and elements are read into scratch of their types.
        self.build(|decoder, place| unsafe {
            *place = decoder.machine.empty_cell(layout, spare.saturating_add(length))?;
            decoder.with_scratch(key.1, |decoder, scratch| {
                (0..length).try_for_each(|_| match ty {
                    Type::Array(_) => {
                        decoder.element(key, scratch)?;
                        ArrayPlace::new(place, layout).push(decoder.machine, scratch)
                    }
                    _ => decoder.entry(place, key, value, scratch),
                })
            })
        })
    }

    /// Reads a value over its type's default.
    pub(super) unsafe fn element(
        &mut self,
        (shape, ty): (&'a Shape, &Type),
        slots: *mut Slot,
    ) -> Result<bool> {
        // SAFETY: the caller's promise, which is that of `value`.
        unsafe {
            self.reset(slots, ty)?;
            self.value(shape, ty, slots)
        }
    }

    /// Fills the next position of an unshared table with room. An entry whose key is lost leaves a gap.
    unsafe fn entry(
        &mut self,
        table: *mut Slot,
        key: (&'a Shape, &Type),
        value: Option<(&'a Shape, &Type)>,
        scratch: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the caller's promise. Reading the value changes no table but new ones.
        unsafe {
            let Some(cell) = CellRef::from_slot(*table) else { return Ok(()) };
            if self.is_exact() && !self.input.flag()? {
                return Ok(cell.add_gap());
            }
            let added = match self.element(key, scratch)? {
                true => Some(self.machine.insert_entry(table, cell.layout(), scratch)?),
                false => None,
            };
            let slots = added.filter(|(_, is_new)| *is_new).map(|(slots, _)| slots);
            if added.is_some() && slots.is_none() {
                self.report_merged_key()?;
            }
            if slots.is_none() && self.is_exact() {
                cell.add_gap();
            }
            match (value, slots) {
                (Some(value), Some(slots)) => self.element(value, slots).map(drop),
                (Some((shape, _)), None) => self.skip(shape),
                (None, _) => Ok(()),
            }
        }
    }

    #[cold]
    fn report_merged_key(&mut self) -> Result<()> {
        const PROBLEM: &str = "a key is now equal to an earlier one, so its entry was dropped";
        if self.matching.purpose != Purpose::Snapshot {
            return self.mismatch(PROBLEM).map(drop);
        }
        // Two names in an older snapshot can be one by a newer Unicode, and it still has to open.
        let [owner, member] = self.subject;
        Runtime::of(self.machine).warn(&format!("`{owner}.{member}`: {PROBLEM}"));
        Ok(())
    }

    /// Reads a dispatcher, and drops the listeners that are lost.
    pub(super) unsafe fn listeners(
        &mut self,
        shape: &'a Shape,
        ty: &Type,
        slot: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the caller's promise, which is that of `value`; the type is an array of delegates.
        unsafe {
            self.value(shape, ty, slot)?;
            // A snapshot loses none, and the holes that `Unbind` has left in it cost steps.
            let is_whole = self.matching.purpose == Purpose::Snapshot;
            let Some(cell) = CellRef::from_slot(*slot).filter(|_| !is_whole) else { return Ok(()) };
            let array = ArrayPlace::new(slot, cell.layout());
            if (0..array.length()).any(|index| *array.lend(index) == 0) {
                array.remove_where(self.machine, |_, listener| Ok(*listener == 0))?;
            }
        }
        Ok(())
    }

    fn within_delegate<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        check_delegate_depth(self.depth)?;
        self.depth += 1;
        read(self).inspect(|_| self.depth -= 1)
    }

    fn delegate(&mut self, ty: &Type) -> Result<Option<Slot>> {
        let number = self.input.index(self.matching.functions.len())?;
        let old = &self.matching.schema.functions[number];
        let (is_dispatched, is_unbound) = (self.input.flag()?, self.input.flag()?);
        let bound = &old.inputs[..self.input.index(old.inputs.len() + 1)?];
        let fits = |found: &&FunctionMatch| {
            let fixed = bound.len().checked_sub(found.function.is_method().into());
            fixed.is_some_and(|fixed| self.is_callable_as(&found.function, fixed, ty))
                && bound
                    .iter()
                    .zip(&found.types)
                    .all(|(old, new)| self.matching.converts(&old.shape, new))
        };
        let found = self.matching.functions[number].as_ref();
        let Some(FunctionMatch { function, types, .. }) = found.filter(fits) else {
            // Nobody misses what would never have been called again.
            let has_object =
                old.owner.is_some() && old.role != FunctionRole::Awaiter && !bound.is_empty();
            let is_gone = has_object && self.any_object()?.is_none_or(|object| !object.is_valid());
            self.skip_all(&bound[has_object.into()..])?;
            if !(is_gone || is_unbound) || self.matching.purpose == Purpose::Snapshot {
                let problem = if found.is_some() { "has other parameters" } else { "is gone" };
                self.mismatch(format_args!("the function `{:.100}` {problem}", old.label.name))?;
            }
            return Ok(None);
        };

        let mut inputs: Scratch = smallvec![0; function.inputs.len()];
        let (slots, mut used) = (inputs.as_mut_ptr(), 0);
        // SAFETY: each value is read into the slots of its input, which are cleared at the end. An
        // override has the same inputs.
        unsafe {
            let outcome = guarded(|| {
                for (old, ty) in bound.iter().zip(types) {
                    self.element((&old.shape, ty), slots.add(used))?;
                    used += self.machine.image.registry.width(ty);
                }
                let mut function = *function;
                if function.is_method() {
                    let Some(object) = ObjectRef::from_slot(*slots) else { return Ok(None) };
                    let slot = function.virtual_slot().filter(|_| is_dispatched);
                    function = slot.map_or(function, |slot| object.class().dispatch(slot));
                }
                if old.role == FunctionRole::Awaiter {
                    self.check_awaiter(function, (used == 1).then(|| WaitId(*slots)))?;
                }
                let delegate = self
                    .machine
                    .new_delegate(function, (0..used).map(|index| *slots.add(index)))?;
                CellRef::from_slot(delegate)
                    .filter(|_| is_unbound)
                    .into_iter()
                    .for_each(CellRef::unbind);
                Ok(Some(delegate))
            });
            self.machine.heap.clear(slots, &function.inputs);
            outcome
        }
    }

    /// An awaiter writes into the slots of its wait, so that must be one of its own.
    fn check_awaiter(&self, function: Linked<Function>, wait: Option<WaitId>) -> Result<()> {
        let waits = &self.machine.waits;
        let wait = waits
            .find(wait.ok_or_else(|| damaged("a listener has no wait"))?)
            .map(|index| &waits[index]);
        let is_own = wait.is_none_or(|it| {
            it.has_stopped()
                || matches!(it.kind, Kind::Listener { .. }) && it.function == Some(function)
        });
        require(is_own, "a listener is for another wait")
    }

    pub(super) fn skip_cell(&mut self, shape: &Shape) -> Result<()> {
        if self.is_exact() {
            match self.input.narrow()? {
                tag::UNSHARED => {}
                tag::SHARED => _ = self.input.number()?,
                _ => return Ok(()),
            }
            if *shape != Shape::Delegate {
                self.input.number()?;
            }
        }
        let (key, value) = match shape {
            Shape::Array(element) | Shape::Set(element) => (&**element, None),
            Shape::Map(entry) => (&entry.0, Some(&entry.1)),
            Shape::Delegate => {
                let functions = &self.matching.schema.functions;
                let inputs = &functions[self.input.index(functions.len())?].inputs;
                self.input.take(2)?;
                let bound = self.input.index(inputs.len() + 1)?;
                return self.within_delegate(|decoder| decoder.skip_all(&inputs[..bound]));
            }
            _ => return self.input.text().map(drop),
        };
        let has_gaps = self.is_exact() && !matches!(shape, Shape::Array(_));
        for _ in 0..self.input.count()? {
            if !has_gaps || self.input.flag()? {
                [key].into_iter().chain(value).try_for_each(|shape| self.skip(shape))?;
            }
        }
        Ok(())
    }
}
