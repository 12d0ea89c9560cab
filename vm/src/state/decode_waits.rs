//! Reading the waits into an empty table, and checking all that the VM relies on in them.

use super::Decoder;
use super::decode::Reference;
use super::encode_waits::{FAULTS, STATES};
use super::matching::{FunctionMatch, WaitMatch};
use super::numbering::Numbering;
use super::schema::Shape;
use super::wire::{damaged, require};
use crate::error::{Error, Result};
use crate::fault::{Fault, Location, StackEntry};
use crate::heap::ObjectRef;
use crate::host::Writer;
use crate::types::{Slot, SlotKind, Type};
use crate::waits::{Ending, Kind, State, WaitIndex};

const OUT_OF_ORDER: &str = "the waits are out of order";

/// A wait whose values have yet to be read, with its function and wait by their old numbers.
struct Unfilled {
    index: WaitIndex,
    function: Option<usize>,
    wait: usize,
}

/// Code takes it for granted that its own object is there.
///
/// # Safety
/// With an object, the slots must be those of a method's frame.
#[inline(always)]
unsafe fn check_owner(object: Option<ObjectRef>, slots: *const Slot) -> Result<()> {
    // SAFETY: a method's frame begins with its object.
    let is_own = object.is_none_or(|object| unsafe { *slots } == object.to_slot());
    require(is_own, "a frame is another object's")
}

impl<'a> Decoder<'a> {
    /// The objects must be there, though not yet their members.
    pub(super) fn all_waits(&mut self, numbering: &'a Numbering) -> Result<()> {
        self.waits = Some(numbering);
        let length = numbering.generations.len();
        let mut all = Vec::with_capacity(length);
        // The child that each `select` was last given. Any other wait may have only one.
        let mut last_arms = foldhash::HashMap::default();
        let mut joins = Vec::new();
        for _ in 0..numbering.used().count() {
            let (unfilled, parent) = self.wait_head(numbering)?;
            let (waits, index) = (&mut self.machine.waits, unfilled.index);
            if let Some(parent) = parent {
                let is_select = matches!(waits[parent].kind, Kind::Select { .. });
                match is_select.then(|| last_arms.insert(parent, index)).flatten() {
                    Some(sibling) => waits[sibling].sibling = Some(index),
                    None => require(waits[parent].child.replace(index).is_none(), OUT_OF_ORDER)?,
                }
            }
            if let (Kind::Join { task }, State::Waiting) = (waits[index].kind, waits[index].state) {
                joins.push(task);
            }
            require(self.is_in_order(index), OUT_OF_ORDER)?;
            all.push(unfilled);
        }
        let waits = &self.machine.waits;
        let can_be_joined =
            |task: &WaitIndex| waits.is_task(*task) && waits[*task].state == State::Waiting;
        require(joins.iter().all(can_be_joined), OUT_OF_ORDER)?;

        for _ in 0..self.input.count()? {
            if let Some(index) = self.machine.waits.at(self.input.index(length)?) {
                self.machine.ensure_in_ring(index);
            }
        }
        for unfilled in &all {
            self.machine.ensure_in_ring(unfilled.index);
            self.wait_values(unfilled)?;
        }
        self.machine.waits.postponed =
            (0..self.input.count()?).map(|_| self.wait()).collect::<Result<_>>()?;
        Ok(self.machine.waits.set_free(&numbering.free))
    }

    /// Makes a wait, and gives its parent.
    #[inline(always)]
    fn wait_head(&mut self, numbering: &Numbering) -> Result<(Unfilled, Option<WaitIndex>)> {
        let length = numbering.generations.len();
        let waits = &self.machine.waits;
        // A copy, which the optimiser can keep in registers.
        let mut input = self.input;
        let position = input.index(length)?;
        let is_vacant = |index: &WaitIndex| {
            numbering.generations[position] != 0 && waits[*index].state == State::Free
        };
        let index = WaitIndex::at(position)
            .filter(is_vacant)
            .ok_or_else(|| damaged("a wait is listed twice"))?;
        // Since a parent comes first, there can be no cycle.
        let parent = match input.optional(length)? {
            Some(parent) => Some(waits.at(parent).ok_or_else(|| damaged("a wait has no parent"))?),
            None => None,
        };
        let state = STATES[input.index(STATES.len())?];
        let order = input.narrow()?;
        let tag = input.index(5)?;
        let detail: u32 = input.narrow()?;
        let number =
            if input.flag()? { Some(input.index(self.matching.functions.len())?) } else { None };
        let found = number.and_then(|number| self.matching.functions[number].as_ref());
        let object = match Reference::read(&mut input, self.objects.len(), self.stale_objects)? {
            Reference::Entry(object) => self.objects[object],
            _ => None,
        };
        self.input.position = input.position;
        let is_waiting = state == State::Waiting;
        let kind = match tag {
            0 if is_waiting && detail > 0 => {
                let wait = found.and_then(|it| it.waits.get(detail as usize - 1)?.as_ref());
                Kind::Frame {
                    wait: wait.ok_or_else(|| damaged("a function has no such wait"))?.number,
                }
            }
            0 => Kind::Frame { wait: 0 },
            1 => Kind::Native,
            2 => Kind::Listener { announces_destruction: detail != 0 },
            3 => {
                let task = if is_waiting { detail as usize } else { position };
                Kind::Join {
                    task: WaitIndex::at(task)
                        .filter(|_| task < length)
                        .ok_or_else(|| damaged("a task is missing"))?,
                }
            }
            _ => Kind::Select { winner: detail.checked_sub(1) },
        };
        let is_awaiter = number.is_some_and(|it| {
            self.matching.schema.functions[it].role == super::schema::FunctionRole::Awaiter
        });
        require(!is_waiting || is_awaiter == (tag == 2), "a wait has the wrong function")?;
        require(
            !is_waiting || tag > 1 || found.is_some_and(|it| it.inputs.is_some()),
            "a function has other parameters",
        )?;

        let wait = self.machine.new_wait_at(
            index,
            (kind, state),
            found.map(|it| it.function.get()),
            object,
        )?;
        (wait.parent, wait.order) = (parent, order);
        if state == State::Stopped(Ending::Failed) {
            let fault = self.fault()?;
            self.machine.waits.faults.insert(index, fault);
        }
        Ok((Unfilled { index, function: number, wait: detail as usize }, parent))
    }

    #[cold]
    fn fault(&mut self) -> Result<Error> {
        let mut fault =
            Fault::new(FAULTS[self.input.index(FAULTS.len())?], self.input.text()?.to_owned());
        for _ in 0..self.input.count()? {
            let function = self.input.text()?.into();
            let location = self
                .input
                .list(|it| Ok(Location::new(it.text()?.into(), it.narrow()?, it.narrow()?)))?
                .pop();
            fault.push(StackEntry { function, location });
        }
        fault.omitted += self.input.narrow::<u32>()? as usize;
        Ok(fault.into())
    }

    /// Whether a wait is as one can be between calls, by itself and under its parent.
    #[inline(always)]
    fn is_in_order(&self, index: WaitIndex) -> bool {
        let waits = &self.machine.waits;
        let (wait, parent) = (&waits[index], waits[index].parent.map(|parent| &waits[parent]));
        let is_select = matches!(wait.kind, Kind::Select { .. });
        let fits_parent = match parent.map(|parent| (parent.kind, parent.has_stopped())) {
            None => !wait.has_stopped() && matches!(wait.kind, Kind::Frame { .. } | Kind::Native),
            Some((Kind::Frame { wait: 1.. }, false)) => true,
            Some((Kind::Select { .. }, has_stopped)) => {
                !is_select && (wait.has_stopped() || !has_stopped)
            }
            Some(_) => false,
        };
        let is_sound = match (wait.kind, wait.function) {
            _ if wait.has_stopped() => true,
            _ if wait.object.is_some_and(|object| !object.is_valid()) => false,
            (Kind::Frame { wait: number }, Some(function)) => {
                function.code().is_some()
                    && (number > 0 || function.is_latent())
                    && function.is_method() == wait.object.is_some()
            }
            (Kind::Native, Some(function)) => {
                function.is_latent() && function.definition.native.is_some()
            }
            (Kind::Listener { .. }, Some(_)) => wait.object.is_some(),
            (Kind::Join { .. } | Kind::Select { .. }, None) => wait.object.is_none(),
            _ => false,
        };
        fits_parent && is_sound
    }

    #[inline(always)]
    fn wait_values(&mut self, unfilled: &Unfilled) -> Result<()> {
        let wait = &self.machine.waits[unfilled.index];
        let (Some(number), State::Waiting) = (unfilled.function, wait.state) else {
            return self.any_wait_values(unfilled);
        };
        if wait.kind == Kind::Native && self.input.skip_zero() {
            return Ok(());
        }
        let matching = self.matching;
        let old_wait = unfilled.wait.wrapping_sub(1);
        if let (Kind::Frame { .. }, true) = (wait.kind, wait.has_slots())
            && let Some(found) = &matching.functions[number]
            && let Some(Some(WaitMatch { frame: Some(frame), .. })) = found.waits.get(old_wait)
            && self.input.rest().first() == Some(&1)
        {
            let (slots, object) = (wait.slots, wait.object);
            self.input.take(1)?;
            let walk = |decoder: &mut Self, part: usize| {
                let old = &matching.schema.functions[number];
                let member = old
                    .inputs
                    .get(part)
                    .unwrap_or_else(|| &old.waits[old_wait].values[part - old.inputs.len()]);
                decoder.subject = [&old.label.name, &member.label.name];
                let (slot, ty) = &frame.parts[part];
                // SAFETY: the part's slots are the frame's, and of this type.
                unsafe { decoder.element((&member.shape, ty), slots.add(*slot)) }.map(drop)
            };
            // SAFETY: the steps are for this function at this wait, and its slots are still zero.
            unsafe {
                self.follow_steps(&frame.steps, slots.cast(), |part| &frame.parts[part].1, walk)?;
                return check_owner(object, slots);
            }
        }
        self.any_wait_values(unfilled)
    }

    #[inline(never)]
    fn any_wait_values(
        &mut self,
        &Unfilled { index, function, wait: old_wait }: &Unfilled,
    ) -> Result<()> {
        let Some(number) = function else { return Ok(()) };
        let (old, found) =
            (&self.matching.schema.functions[number], self.matching.functions[number].as_ref());
        let wait = &self.machine.waits[index];
        let (kind, state, slots, object) = (wait.kind, wait.state, wait.slots, wait.object);
        let layout = found.map(|it| it.function.get().wait_layout());
        self.subject = [&old.label.name, "result"];
        // SAFETY: the slots were made for the matched function, and each value goes to those of its type.
        unsafe {
            let found = match (state, &old.result, found) {
                (State::Stopped(Ending::Finished), Some(shape), _) => {
                    return match layout.and_then(|it| it.result.as_ref()) {
                        Some((range, ty)) => {
                            self.element((shape, ty), slots.add(range.start)).map(drop)
                        }
                        None => self.skip(shape),
                    };
                }
                (State::Waiting, _, Some(found)) => found,
                _ => return Ok(()),
            };
            if let Kind::Listener { .. } = kind {
                let ty = found
                    .function
                    .definition
                    .delegate_type(1)
                    .ok_or_else(|| damaged("a listener has no wait"))?;
                self.value(&Shape::Delegate, &ty, slots)?;
                // The collector does not look into this slot.
                let cell = crate::heap::CellRef::from_slot(*slots);
                let is_own = cell
                    .is_some_and(|cell| cell.function() == found.function && cell.length() == 1);
                return require(is_own, "a wait has another's listener");
            }
            match (self.input.flag()?, layout.is_some_and(|it| !it.kinds.is_empty())) {
                (true, true) => self.inputs(number, found, slots)?,
                (true, false) => self.skip_all(&old.inputs)?,
                (false, _) => {}
            }
            let Kind::Frame { wait: new_wait } = kind else { return Ok(()) };
            check_owner(object, slots)?;
            let Some((old_wait, pairs)) = old_wait
                .checked_sub(1)
                .and_then(|it| Some((&old.waits[it], found.waits[it].as_ref()?)))
            else {
                return Ok(());
            };
            let (function, values) =
                (found.function.get(), found.function.get().values_at_wait(new_wait));
            for (old, new) in old_wait.values.iter().zip(&pairs.values) {
                let Some(value) = new.map(|index| &values[index]) else {
                    self.skip(&old.shape)?;
                    continue;
                };
                self.subject[1] = &old.label.name;
                if !matches!(value.ty, Type::Struct(_))
                    && let Some(slot) = function.slot_at_wait(new_wait, value.register)
                {
                    self.element((&old.shape, &value.ty), slots.add(slot))?;
                    continue;
                }
                // Of a struct, the wait may keep only a part.
                self.with_scratch(&value.ty, |decoder, scratch| {
                    decoder.element((&old.shape, &value.ty), scratch)?;
                    for part in 0..decoder.machine.image.registry.width(&value.ty) {
                        if let Some(slot) =
                            function.slot_at_wait(new_wait, value.register.plus(part))
                        {
                            let kind: SlotKind = function.wait_layout().kinds[slot];
                            decoder.machine.heap.assign(
                                slots.add(slot),
                                scratch.add(part),
                                &[kind],
                            );
                        }
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// `slots` must be the zeroed buffer of the matched function.
    unsafe fn inputs(
        &mut self,
        number: usize,
        found: &FunctionMatch,
        slots: *mut Slot,
    ) -> Result<()> {
        let (function, first) = (found.function.get(), usize::from(found.function.is_method()));
        let pairs = found.inputs.as_deref().unwrap_or_default();
        let at = |input: usize| {
            slots
                .wrapping_add(input.checked_sub(first).map_or(0, |it| function.parameter_slots[it]))
        };
        // SAFETY: each value goes to the slots of the input of its type.
        unsafe {
            for (index, parameter) in function.definition.parameters.iter().enumerate() {
                if let Some(default) =
                    parameter.default.as_ref().filter(|_| !pairs.contains(&Some(first + index)))
                {
                    Writer::new(self.machine, at(first + index), &parameter.ty)
                        .value(&parameter.ty, default)?;
                }
            }
            for (old, new) in self.matching.schema.functions[number].inputs.iter().zip(pairs) {
                self.subject[1] = &old.label.name;
                match *new {
                    Some(new) => _ = self.element((&old.shape, &found.types[new]), at(new))?,
                    None => self.skip(&old.shape)?,
                }
            }
        }
        Ok(())
    }
}
