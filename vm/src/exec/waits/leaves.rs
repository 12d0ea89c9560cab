//! What is waited for in the end: a latent native, a dispatcher, or another task.
//!
//! These are the leaves of a tree of waits. Each is ended from outside, and that end then travels
//! up to the frames above it.

use std::sync::Arc;

use bpvm_model::error::{Result, guarded};
use bpvm_model::registry::{Field, FunctionDefinition, Native, PropertyFlags};
use bpvm_model::types::{FunctionId, PropertyId, SlotKind, Type};

use super::slots::hear_broadcast;
use super::table::{Ending, Kind, State, WaitId};
use crate::exec::Machine;
use crate::exec::abi::link_function;
use crate::exec::host::WaitKey;
use crate::exec::runtime::Runtime;
use crate::heap::{ObjectRef, WaitIndex};
use crate::image::{Function, Linked, NativeBody, WaitLayout};

impl Machine {
    /// Ends the call of a latent native, which may have ended its wait too.
    pub(crate) fn after_latent_native(
        &mut self,
        index: WaitIndex,
        outcome: Result<()>,
    ) -> Result<()> {
        if let Err(error) = outcome {
            self.mark_stopped(index, Ending::Cancelled);
            self.population.waits.faults.remove(&index);
            self.free_wait(index);
            return Err(error);
        }
        if self.population.waits[index].state == State::Running {
            self.population.waits[index].state = State::Waiting;
        }
        self.hand_to_caller(index)
    }

    /// The latent native's wait of this name, if it may still be completed.
    #[inline]
    pub(crate) fn pending_native(&self, id: WaitId) -> Option<WaitIndex> {
        let is_pending = |it: &WaitIndex| {
            self.population.waits[*it].kind == Kind::Native
                && self.population.waits[*it].is_pending()
        };
        self.population.waits.find(id).filter(is_pending)
    }

    /// Ends a latent native's wait, whose result is in its slots.
    #[inline(never)]
    pub(crate) fn complete_native(&mut self, index: WaitIndex, outcome: Result<()>) -> Result<()> {
        let ending = if outcome.is_ok() { Ending::Finished } else { Ending::Failed };
        if let (Err(error), Some(function)) = (outcome, self.population.waits[index].function()) {
            self.population.waits.faults.insert(index, error.leaving(function.stack_entry(0)));
        }
        if self.population.waits[index].state == State::Running {
            // Its own call is not over yet, and the caller will find it ended.
            self.mark_stopped(index, ending);
            return Ok(());
        }
        self.settle(|machine| machine.stop(index, ending))
    }

    /// Only a limit fault is an error.
    pub(super) fn tell_native_of_cancellation(&mut self, index: WaitIndex) -> Result<()> {
        let Some(function) = self.population.waits[index].function() else { return Ok(()) };
        let Some(on_cancel) = function.native.and_then(|native| native.on_cancel()) else {
            return Ok(());
        };
        let key = WaitKey { vm: self.id, id: self.population.waits.id(index) };
        let pins = self.roots.pin_count();
        self.population.waits[index].state = State::Running;
        let outcome = guarded(|| on_cancel(Runtime::of(self), key));
        self.roots.unpin_to(pins);
        let outcome = self.budget.limit_fault().cloned().map_or(outcome, Err);
        self.report_unless_limit(outcome.map_err(|error| error.leaving(function.stack_entry(0))))
    }

    /// Stands for a wait on an object that is gone.
    pub(super) fn orphan(
        &mut self,
        function: Linked<Function>,
        object: Option<ObjectRef>,
    ) -> Result<()> {
        let state = State::Stopped(Ending::Cancelled);
        let index = self.new_wait(Kind::Native, state, Some(function), object)?;
        self.population.waits.suspended = self.population.waits.id(index);
        Ok(())
    }

    pub(super) fn join(&mut self, task: WaitId) -> Result<()> {
        self.population.waits.suspended = WaitId::default();
        if let Some(task) = self.population.waits.find_task(task) {
            let index = self.new_wait(Kind::Join { task }, State::Waiting, None, None)?;
            self.population.waits.suspended = self.population.waits.id(index);
        }
        Ok(())
    }

    pub(super) fn stop_listening(&mut self, index: WaitIndex) {
        if let Some(delegate) = self.population.waits[index].slots.listener() {
            delegate.unbind();
        }
    }

    /// The native that a dispatcher calls for an `await`: it takes the wait and the first argument.
    pub(crate) fn awaiter(&mut self, dispatcher: PropertyId) -> Linked<Function> {
        self.edition.awaiter_function(dispatcher, |registry| {
            let info = &registry[dispatcher].field.info;
            let first = registry[dispatcher].parameters.first();
            let flags = PropertyFlags::empty();
            let wait = Field { info: info.clone(), ty: Type::Int, flags, default: None };
            let definition = FunctionDefinition {
                info: info.clone(),
                parameters: [wait].into_iter().chain(first.cloned()).collect(),
                native: Some(Native::new(NativeBody::of_thunk(hear_broadcast))),
                ..FunctionDefinition::default()
            };
            let function = link_function(registry, FunctionId::UNLISTED, Arc::new(definition));
            let kinds: Box<[_]> = [&[SlotKind::Cell], &function.inputs[1..]].concat().into();
            let result = first.map(|first| (1..kinds.len(), first.ty.clone()));
            let listener =
                function.definition.delegate_type(1).expect("a dispatcher has no `ref` parameters");
            let types =
                [listener].into_iter().chain(function.leaves[1..].iter().cloned()).collect();
            function.give_wait_layout(WaitLayout { types, result, ..WaitLayout::of_kinds(kinds) });
            function
        })
    }
}
