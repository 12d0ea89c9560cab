//! Reading strings, containers and delegates.
//!
//! With exact fidelity, a cell that was shared is written once and then referred to by its position. Reading
//! makes it shared again, since steps and the heap's tally depend on that.

use bpvm_model::error::{Result, guarded};
use bpvm_model::registry::Lambda;
use bpvm_model::types::Type;
use bpvm_platform::with_stack;

use super::check_delegate_depth;
use super::decode::Decoder;
use super::encode::tag;
use super::matching::FunctionMatch;
use super::policy::Fidelity;
use super::schema::Member;
use super::schema::{FunctionRole, Shape};
use super::wire::{damaged, require};
use crate::exec::{Kind, WaitId};
use crate::heap::{OwnedValue, ValueMut, ValueRef};
use crate::image::{Function, Linked};

impl<'a> Decoder<'a> {
    fn is_exact(&self) -> bool {
        self.matching.policy.fidelity == Fidelity::Exact
    }

    /// As `value`, for a counted type that the shape converts to.
    pub(super) fn counted(&mut self, shape: &'a Shape, target: ValueMut<'_>) -> Result<bool> {
        let registry = &self.machine.linked_image().registry;
        let start = self.input.position();
        let tag = if self.is_exact() { self.input.narrow()? } else { tag::UNSHARED };
        let position = match tag {
            tag::EMPTY => {
                target.clear(&mut self.machine.heap, registry);
                return Ok(true);
            }
            tag::UNSHARED => return with_stack(|| self.contents(shape, target)),
            tag::SHARED => start,
            again => again - tag::AGAIN,
        };
        let mut known = self.shared.get(&position).into_iter().flatten().map(OwnedValue::get);
        if let Some(known) = known.find(|known| known.fits(registry, target.ty())) {
            target.assign(&mut self.machine.heap, registry, known);
            if tag == tag::SHARED {
                self.input.seek(start);
                self.skip(shape)?;
            }
            return Ok(true);
        }
        if tag != tag::SHARED {
            // The place where it first stood may be gone, or of another type by now.
            require(
                self.matching.policy.is_trusted || self.bytes_to_reread > 0 && position < start,
                "a shared value is missing",
            )?;
            let here = self.input;
            self.input = here.since(position);
            let outcome = with_stack(|| self.counted(shape, target));
            self.bytes_to_reread = self
                .bytes_to_reread
                .saturating_sub(self.input.position().saturating_sub(position) + 1);
            self.input = here;
            return outcome;
        }
        let constant = self.input.optional(usize::MAX - 1)?;
        if !with_stack(|| self.contents(shape, target))? {
            return Ok(false);
        }
        let constants = self.constants.clone();
        if let Some(constant) = constant.and_then(|index| constants.get(index))
            && constant.ty() == target.ty()
            && self.is_copy_of(target.get(), constant)
        {
            target.assign(&mut self.machine.heap, registry, constant);
        }
        let copy = OwnedValue::copy_of(&mut self.machine.heap, registry, target.get());
        self.shared.entry(position).or_default().push(copy);
        Ok(true)
    }

    fn is_copy_of<'v>(&mut self, value: ValueRef<'v>, constant: ValueRef<'v>) -> bool {
        let registry = &self.machine.linked_image().registry;
        let mut equal =
            |left: ValueRef<'v>, right| left.equals(self.machine, registry, right).unwrap_or(false);
        // With a NaN in it, a value does not even equal itself.
        equal(value, constant) || !equal(value, value) && !equal(constant, constant)
    }

    fn is_callable_as(&self, function: &Function, fixed: usize, ty: &Type) -> bool {
        let found = function.definition.delegate_type(fixed);
        found.is_some_and(|found| self.machine.image().registry.is_assignable(&found, ty))
    }

    fn contents(&mut self, shape: &'a Shape, target: ValueMut<'_>) -> Result<bool> {
        if let Shape::Delegate = shape {
            return self.within_delegate(|decoder| decoder.delegate(target));
        }
        let registry = &self.machine.linked_image().registry;
        let spare: usize = if self.is_exact() { self.input.narrow()? } else { 0 };
        let (key_shape, key_type, value_shape) = match (shape, target.ty()) {
            (Shape::Array(shape), Type::Array(element))
            | (Shape::Set(shape), Type::Set(element)) => (&**shape, &**element, None),
            (Shape::Map(shapes), Type::Map(entry)) => (&shapes.0, &entry.0, Some(&shapes.1)),
            _ => return target.set_text(self.machine, self.input.text()?, spare).map(|()| true),
        };
        let length = self.input.count()?;
        if length == 0 && !self.is_exact() {
            target.clear(&mut self.machine.heap, registry);
            return Ok(true);
        }
        self.machine.charge(length)?;
        target.set_empty(self.machine, registry, spare.saturating_add(length))?;
        self.with_scratch(key_type, |decoder, scratch| {
            for _ in 0..length {
                if let Type::Array(_) = target.ty() {
                    decoder.element(key_shape, scratch.get_mut())?;
                    target.push(decoder.machine, scratch)?;
                } else {
                    decoder.entry(target, key_shape, value_shape, scratch)?;
                }
            }
            Ok(true)
        })
    }

    /// Reads a value over its type's default.
    pub(crate) fn element(&mut self, shape: &'a Shape, target: ValueMut<'_>) -> Result<bool> {
        self.reset(target)?;
        self.value(shape, target)
    }

    /// Fills the next position of an unshared table with room. An entry whose key is lost leaves a gap.
    fn entry(
        &mut self,
        table: ValueMut<'_>,
        key_shape: &'a Shape,
        value_shape: Option<&'a Shape>,
        key: &mut OwnedValue,
    ) -> Result<()> {
        let add_gap = || {
            if let Some(cell) = table.get().cell() {
                cell.as_table().add_gap();
            }
        };
        if self.is_exact() && !self.input.flag()? {
            add_gap();
            return Ok(());
        }
        let mut added = None;
        let unresolved = self.unresolved;
        if self.element(key_shape, key.get_mut())? && self.unresolved == unresolved {
            added = table.insert_key(self.machine, key)?;
            // Keys from a stranger may be equal, as may floats that have been rounded.
            if added.is_none() && self.resolving.is_none() {
                self.report_merged_key()?;
            }
        }
        if added.is_none() && self.is_exact() {
            add_gap();
        }
        match (value_shape, added.flatten()) {
            (Some(shape), Some(value)) => self.element(shape, value).map(drop),
            // Only `resolving` knows how long its references and floats are.
            (Some(shape), None)
                if let (Some(_), Type::Map(entry)) = (self.resolving, table.ty()) =>
            {
                self.with_scratch(&entry.1, |decoder, value| {
                    decoder.element(shape, value.get_mut()).map(drop)
                })
            }
            (Some(shape), None) => self.skip(shape),
            (None, _) => Ok(()),
        }
    }

    #[cold]
    fn report_merged_key(&mut self) -> Result<()> {
        const PROBLEM: &str = "a key is now equal to an earlier one, so its entry was dropped";
        if !self.matching.policy.must_fit {
            return self.mismatch(PROBLEM).map(drop);
        }
        // Two names in an older snapshot can be one by a newer Unicode, and it still has to open.
        let [owner, member] = self.subject;
        self.machine.handlers.warn(&format!("`{owner}.{member}`: {PROBLEM}"));
        Ok(())
    }

    /// Reads a dispatcher, and drops the listeners that are lost.
    pub(super) fn listeners(&mut self, shape: &'a Shape, list: ValueMut<'_>) -> Result<()> {
        self.value(shape, list)?;
        // Where all has to fit none is lost, and the holes that `Unbind` has left cost steps.
        if self.matching.policy.must_fit { Ok(()) } else { list.remove_none(self.machine) }
    }

    fn within_delegate<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        check_delegate_depth(self.depth)?;
        self.depth += 1;
        read(self).inspect(|_| self.depth -= 1)
    }

    fn delegate(&mut self, target: ValueMut<'_>) -> Result<bool> {
        let ty = target.ty();
        let number = self.input.index(self.matching.functions.len())?;
        let old = &self.matching.schema.functions[number];
        let is_dispatched = self.input.flag()?;
        let is_unbound = self.input.flag()?;
        let bound = &old.inputs[..self.input.index(old.inputs.len() + 1)?];
        let fitting = |found: &'a FunctionMatch| {
            let targets = found.targets_of_bound(bound.len())?;
            let fixed =
                targets.iter().flatten().count().checked_sub(found.function.is_method().into())?;
            let converts = |(old, target): (&Member, &Option<usize>)| {
                target.is_none_or(|it| self.matching.converts(&old.shape, &found.types[it]))
            };
            let fits = self.is_callable_as(&found.function, fixed, ty)
                && bound.iter().zip(&targets).all(converts);
            fits.then_some((found, targets))
        };
        let found = self.matching.functions[number].as_ref();
        let Some((FunctionMatch { function, types, .. }, targets)) = found.and_then(fitting) else {
            // Nobody misses what would never have been called again.
            let has_object =
                old.owner.is_some() && old.role != FunctionRole::Awaiter && !bound.is_empty();
            let is_gone = has_object && self.any_object()?.is_none_or(|object| !object.is_valid());
            self.skip_all(&bound[has_object.into()..])?;
            if !(is_gone || is_unbound) || self.matching.policy.must_fit {
                self.report_lost_function(&old.label.name, found.is_some())?;
            }
            return Ok(false);
        };

        let image = self.machine.linked_image();
        let mut inputs: Vec<_> = types[..targets.iter().flatten().count()]
            .iter()
            .map(|ty| OwnedValue::zeroed(&image.registry, ty))
            .collect();
        let outcome = guarded(|| {
            for (old, target) in bound.iter().zip(targets) {
                match target {
                    Some(position) => _ = self.element(&old.shape, inputs[position].get_mut())?,
                    None => self.skip(&old.shape)?,
                }
            }
            let mut function = *function;
            if function.is_method() {
                let Some(object) = inputs[0].get().object() else { return Ok(false) };
                let slot = function.virtual_slot().filter(|_| is_dispatched);
                function = slot.map_or(function, |slot| object.class().dispatch(slot));
            }
            if old.role == FunctionRole::Awaiter {
                self.check_awaiter(
                    function,
                    (inputs.len() == 1).then(|| WaitId(inputs[0].get().bits())),
                )?;
            }
            target.set_delegate(self.machine, &image, function, &inputs)?;
            if is_unbound && let Some(delegate) = target.get().delegate() {
                delegate.unbind();
            }
            Ok(true)
        });
        for input in inputs {
            input.release(&mut self.machine.heap);
        }
        outcome
    }

    #[cold]
    fn report_lost_function(&mut self, name: &str, is_there: bool) -> Result<bool> {
        match (name.split_once(Lambda::MARK), is_there) {
            (Some((lambda, _)), true) => {
                self.mismatch(format_args!("the {lambda:.100}takes or copies other values now"))
            }
            (Some((lambda, _)), false) => {
                self.mismatch(format_args!("the {lambda:.100}cannot be found in the new text"))
            }
            (None, true) => {
                self.mismatch(format_args!("the function `{name:.100}` has other parameters"))
            }
            (None, false) => self.mismatch(format_args!("the function `{name:.100}` is gone")),
        }
    }

    /// An awaiter writes into the slots of its wait, so that must be one of its own.
    fn check_awaiter(&self, function: Linked<Function>, wait: Option<WaitId>) -> Result<()> {
        let waits = &self.machine.population.waits;
        let wait = waits
            .find(wait.ok_or_else(|| damaged("a listener has no wait"))?)
            .map(|index| &waits[index]);
        let is_own = wait.is_none_or(|it| {
            it.has_stopped()
                || matches!(it.kind, Kind::Listener { .. }) && it.function() == Some(function)
        });
        require(is_own, "a listener is for another wait")
    }

    pub(crate) fn skip_cell(&mut self, shape: &Shape) -> Result<()> {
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
                for shape in [key].into_iter().chain(value) {
                    self.skip(shape)?;
                }
            }
        }
        Ok(())
    }
}
