//! What is waited for in the end: a latent native, a dispatcher, or another task.

use std::sync::Arc;

use bpvm_model::error::{Result, guarded};
use bpvm_model::registry::{Field, FunctionDefinition, Native, PropertyFlags};
use bpvm_model::types::{FunctionId, PropertyId, Slot, SlotKind, Type};

use super::table::{Ending, Kind, State, WaitId, WaitIndex};
use crate::api::Runtime;
use crate::exec::Machine;
use crate::exec::entries::link_function;
use crate::exec::host::{FFrame, WaitKey};
use crate::heap::{CellRef, ObjectRef};
use crate::image::{Function, Linked, NativeBody, WaitLayout};

impl Machine {
    /// Calls a latent native's thunk, with a wait for it to complete.
    ///
    /// # Safety
    /// `buffer` must hold the function's inputs, rooted.
    pub(crate) unsafe fn call_latent_native(
        &mut self,
        function: &Function,
        buffer: *mut Slot,
        thunk: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise. A native's slots, if it has any, begin as its buffer does.
        let index = unsafe {
            let object = function.is_method().then(|| ObjectRef::from_slot(*buffer)).flatten();
            let index = self.new_wait(Kind::Native, State::Running, Some(function), object)?;
            if !function.wait_layout().kinds.is_empty() {
                self.heap.assign(self.waits[index].slots, buffer, &function.inputs);
            }
            index
        };
        self.waits.token = self.waits.id(index);
        let outcome = thunk(self);
        self.after_latent_native(index, outcome)
    }

    /// Ends the call of a latent native, which may have ended its wait too.
    pub(crate) fn after_latent_native(
        &mut self,
        index: WaitIndex,
        outcome: Result<()>,
    ) -> Result<()> {
        if let Err(error) = outcome {
            self.mark_stopped(index, Ending::Cancelled);
            self.waits.faults.remove(&index);
            self.free_wait(index);
            return Err(error);
        }
        if self.waits[index].state == State::Running {
            self.waits[index].state = State::Waiting;
        }
        self.hand_to_caller(index)
    }

    /// The latent native's wait of this name, if it may still be completed.
    #[inline]
    pub(crate) fn pending_native(&self, id: WaitId) -> Option<WaitIndex> {
        let is_pending =
            |it: &WaitIndex| self.waits[*it].kind == Kind::Native && self.waits[*it].is_pending();
        self.waits.find(id).filter(is_pending)
    }

    /// Ends a latent native's wait, whose result is in its slots.
    #[inline(never)]
    pub(crate) fn complete_native(&mut self, index: WaitIndex, outcome: Result<()>) -> Result<()> {
        let ending = if outcome.is_ok() { Ending::Finished } else { Ending::Failed };
        if let (Err(error), Some(function)) = (outcome, self.waits[index].function) {
            self.waits.faults.insert(index, error.leaving(function.stack_entry(0)));
        }
        if self.waits[index].state == State::Running {
            // Its own call is not over yet, and the caller will find it ended.
            return Ok(self.mark_stopped(index, ending));
        }
        self.settle(|machine| machine.stop(index, ending))
    }

    /// Only a limit fault is an error.
    pub(super) fn tell_native_of_cancellation(&mut self, index: WaitIndex) -> Result<()> {
        let Some(function) = self.waits[index].function else { return Ok(()) };
        let Some(on_cancel) = function.native.and_then(|native| native.on_cancel()) else {
            return Ok(());
        };
        let (key, pins) = (WaitKey { vm: self.id, id: self.waits.id(index) }, self.pins.len());
        self.waits[index].state = State::Running;
        let outcome = guarded(|| on_cancel(Runtime::of(self), key));
        self.pins.truncate(pins);
        let outcome = self.limit_fault.clone().map_or(outcome, Err);
        self.report_unless_limit(outcome.map_err(|error| error.leaving(function.stack_entry(0))))
    }

    /// Stands for a wait on an object that is gone.
    pub(super) fn orphan(&mut self, function: &Function, object: Option<ObjectRef>) -> Result<()> {
        let state = State::Stopped(Ending::Cancelled);
        let index = self.new_wait(Kind::Native, state, Some(function), object)?;
        self.waits.suspended = self.waits.id(index);
        Ok(())
    }

    pub(super) fn join(&mut self, task: WaitId) -> Result<()> {
        self.waits.suspended = WaitId::default();
        if let Some(task) = self.waits.find_task(task) {
            let index = self.new_wait(Kind::Join { task }, State::Waiting, None, None)?;
            self.waits.suspended = self.waits.id(index);
        }
        Ok(())
    }

    /// Binds a one-time listener.
    ///
    /// # Safety
    /// The slot must be zero or a rooted object that has the dispatcher.
    pub(super) unsafe fn listen(&mut self, slot: Slot, dispatcher: PropertyId) -> Result<()> {
        let (field, function) =
            (&self.image().registry[dispatcher].field, self.awaiter(dispatcher));
        let announces_destruction = field.flags.contains(PropertyFlags::ANNOUNCES_DESTRUCTION);
        self.waits.suspended = WaitId::default();
        // SAFETY: the caller's promise. The function takes the wait's id, and then no more than
        // the dispatcher broadcasts. The wait's first slot takes over the delegate's count.
        unsafe {
            match ObjectRef::from_slot(slot).filter(|object| !object.is_valid()) {
                Some(_) if announces_destruction => return Ok(()),
                Some(gone) => return self.orphan(&function, Some(gone)),
                None => {}
            }
            let object = self.usable(slot, &field.info.name)?;
            let kind = Kind::Listener { announces_destruction };
            let index = self.new_wait(kind, State::Waiting, Some(&function), Some(object))?;
            let id = self.waits.id(index);
            let bound = self.new_delegate(function, std::iter::once(id.0)).and_then(|delegate| {
                *self.waits[index].slots = delegate;
                let (listeners, _) = self.listeners(object, dispatcher)?;
                self.add_listener(listeners, delegate)
            });
            bound.inspect_err(|_| self.stop(index, Ending::Cancelled))?;
            self.waits.suspended = id;
        }
        Ok(())
    }

    pub(super) fn stop_listening(&mut self, index: WaitIndex) {
        // SAFETY: a listener's first slot is its delegate, or zero.
        unsafe { CellRef::from_slot(*self.waits[index].slots) }
            .into_iter()
            .for_each(CellRef::unbind);
    }

    /// The native that a dispatcher calls for an `await`: it takes the wait and the first argument.
    pub(crate) fn awaiter(&mut self, dispatcher: PropertyId) -> Linked<Function> {
        fn hear(frame: &mut FFrame<'_>) -> Result<()> {
            let (machine, function, buffer) = frame.parts();
            // SAFETY: only `listen` makes delegates to this, with a listener's id first. That
            // wait's slots are its delegate and then the rest of these inputs.
            unsafe {
                let found = machine.waits.find(WaitId(*buffer));
                let Some(index) = found.filter(|it| machine.waits[*it].is_pending()) else {
                    return Ok(());
                };
                let result = machine.waits[index].slots.add(1);
                machine.heap.assign(result, buffer.add(1), &function.inputs[1..]);
                machine.settle(|machine| machine.stop(index, Ending::Finished))
            }
        }
        let registry = &self.image.registry;
        let function = self.awaiter_functions.entry(dispatcher).or_insert_with(|| {
            let (info, first) =
                (&registry[dispatcher].field.info, registry[dispatcher].parameters.first());
            let flags = PropertyFlags::empty();
            let wait = Field { info: info.clone(), ty: Type::Int, flags, default: None };
            let definition = FunctionDefinition {
                info: info.clone(),
                parameters: [wait].into_iter().chain(first.cloned()).collect(),
                native: Some(Native::new(NativeBody::of_thunk(hear))),
                ..FunctionDefinition::default()
            };
            let function = link_function(registry, FunctionId::UNLISTED, Arc::new(definition));
            let kinds: Box<[_]> = [&[SlotKind::Cell], &function.inputs[1..]].concat().into();
            let result = first.map(|first| (1..kinds.len(), first.ty.clone()));
            function.give_wait_layout(WaitLayout { kinds, result, ..WaitLayout::default() });
            Arc::new(function)
        });
        Linked::to(function)
    }
}
