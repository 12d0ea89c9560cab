//! Reading the waits into an empty table, and checking all that the VM relies on in them.

use super::Decoder;
use super::encode_waits::{FAULTS, STATES};
use super::matching::FunctionMatch;
use super::numbering::Numbering;
use super::schema::Shape;
use super::wire::{damaged, require};
use crate::error::{Error, Result};
use crate::fault::{Fault, Location, StackEntry};
use crate::heap::ObjectRef;
use crate::host::Writer;
use crate::types::{Slot, SlotKind, Type};
use crate::waits::{Ending, Kind, State, WaitIndex};

/// A wait whose values have yet to be read, with its function and wait by their old numbers.
struct Unfilled {
    index: WaitIndex,
    function: Option<usize>,
    wait: usize,
}

impl<'a> Decoder<'a> {
    /// The objects must be there, though not yet their members.
    pub(super) fn all_waits(&mut self, numbering: &'a Numbering) -> Result<()> {
        self.waits = Some(numbering);
        let (length, mut all) = (numbering.generations.len(), Vec::new());
        let mut last_children: Vec<Option<WaitIndex>> = vec![None; length];
        for _ in numbering.used() {
            let (position, parent) = (self.input.index(length)?, self.input.optional(length)?);
            let is_vacant =
                numbering.generations[position] != 0 && self.machine.waits.at(position).is_none();
            require(is_vacant, "a wait is listed twice")?;
            // Since a parent comes first, there can be no cycle.
            let parent = parent
                .map(|it| self.machine.waits.at(it).ok_or_else(|| damaged("a wait has no parent")));
            let (parent, unfilled) = (parent.transpose()?, self.wait_head(position, length)?);
            let (waits, index) = (&mut self.machine.waits, unfilled.index);
            waits[index].parent = parent;
            match parent.map(|parent| (parent, last_children[parent.position()].replace(index))) {
                Some((_, Some(sibling))) => waits[sibling].sibling = Some(index),
                Some((parent, None)) => waits[parent].child = Some(index),
                None => {}
            }
            all.push(unfilled);
        }
        require(all.iter().all(|it| self.is_in_order(it.index)), "the waits are out of order")?;

        let rings = self.input.list(|input| input.index(length))?;
        let listed: Vec<_> = rings.into_iter().filter_map(|it| self.machine.waits.at(it)).collect();
        listed
            .into_iter()
            .chain(all.iter().map(|it| it.index))
            .for_each(|it| self.machine.ensure_in_ring(it));
        all.iter().try_for_each(|unfilled| self.wait_values(unfilled))?;
        self.machine.waits.postponed =
            (0..self.input.count()?).map(|_| self.wait()).collect::<Result<_>>()?;
        Ok(self.machine.waits.set_free(&numbering.free))
    }

    fn wait_head(&mut self, position: usize, length: usize) -> Result<Unfilled> {
        let (state, order) = (STATES[self.input.index(STATES.len())?], self.input.narrow()?);
        let (tag, detail): (_, u32) = (self.input.index(5)?, self.input.narrow()?);
        let number = self
            .input
            .flag()?
            .then(|| self.input.index(self.matching.functions.len()))
            .transpose()?;
        let found = number.and_then(|number| self.matching.functions[number].as_ref());
        let (object, is_waiting) = (self.any_object()?, state == State::Waiting);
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

        let index =
            self.machine.new_wait_at(position, kind, found.map(|it| it.function.get()), object)?;
        (self.machine.waits[index].state, self.machine.waits[index].order) = (state, order);
        if state == State::Stopped(Ending::Failed) {
            let fault = self.fault()?;
            self.machine.waits.faults.insert(index, fault);
        }
        Ok(Unfilled { index, function: number, wait: detail as usize })
    }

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
    fn is_in_order(&self, index: WaitIndex) -> bool {
        let waits = &self.machine.waits;
        let (wait, parent) = (&waits[index], waits[index].parent.map(|parent| &waits[parent]));
        let is_select = matches!(wait.kind, Kind::Select { .. });
        let fits_parent = match parent.map(|parent| (parent.kind, parent.has_stopped())) {
            None => !wait.has_stopped() && matches!(wait.kind, Kind::Frame { .. } | Kind::Native),
            Some((Kind::Frame { wait: 1.. }, false)) => wait.sibling.is_none(),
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
            (Kind::Join { task }, None) => {
                waits.is_task(task) && waits[task].state == State::Waiting && wait.object.is_none()
            }
            (Kind::Select { .. }, None) => wait.object.is_none(),
            _ => false,
        };
        fits_parent && is_sound
    }

    fn wait_values(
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
            // Code takes it for granted that its own object is there.
            let is_own = object.is_none_or(|object| ObjectRef::from_slot(*slots) == Some(object));
            require(is_own, "a frame is another object's")?;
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
