//! The methods of `Runtime` that only a debugger needs. They are no part of the stable API.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bpvm_model::bytecode::{Instruction, Program};
use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::handle::Obj;
use bpvm_model::types::FunctionId;
use bpvm_model::value::Value;

use super::evaluate::call_line;
use crate::exec::{Kind, Machine, Observer, RunningCall, Runtime, State, Tap, Task, WaitId};
use crate::heap::{ValueMut, WaitIndex};
use crate::image::Image;

/// One call of a script function, for as long as it neither waits, goes on nor ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallId {
    /// By its frame's address.
    Running(usize),
    /// By its wait's id.
    Waiting(u64),
}

impl CallId {
    /// A wait's place in the table of waits. Unlike its id, that is the same in a replay.
    pub fn place(self) -> Option<u32> {
        if let Self::Waiting(id) = self { Some(id as u32) } else { None }
    }
}

/// How far the scripts have got. All tiers agree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The calls from the host that have ended.
    pub host_calls: u64,
    /// The steps that the one under way has left.
    pub steps_left: u64,
    /// The script calls on the stack.
    pub depth: i64,
}

/// A call, and where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallInfo {
    /// Its name for now.
    pub id: CallId,
    /// The name that it had while it last waited, if it has.
    pub last_wait: Option<CallId>,
    /// What has been called.
    pub function: FunctionId,
    /// The instruction that it is at.
    pub position: usize,
    /// Only then can its locals be seen.
    pub is_interpreted: bool,
}

fn no_local() -> bpvm_model::error::Error {
    error!(ErrorKind::NotFound, "the local has no value here")
}

#[doc(hidden)]
impl Runtime {
    /// The program.
    pub fn image(&self) -> Arc<Image> {
        self.machine.edition.shared_image()
    }

    /// Attaches a debugger, with the flag by which another thread asks for its attention.
    pub fn attach_observer(&mut self, observer: Observer, attention: Arc<AtomicBool>, tap: Tap) {
        self.machine.debugging.observer = Some(observer);
        self.machine.debugging.attention = Some(attention);
        self.machine.handlers.tap = Some(tap);
    }

    /// Whether the debugger with this flag is attached.
    pub fn is_observed_with(&self, attention: &Arc<AtomicBool>) -> bool {
        self.machine.debugging.attention.as_ref().is_some_and(|own| Arc::ptr_eq(own, attention))
    }

    /// Takes it away. Its traps and holds are its own to remove.
    pub fn detach_observer(&mut self) {
        self.machine.debugging.observer = None;
        self.machine.debugging.attention = None;
        self.machine.handlers.tap = None;
    }

    /// Gives a function traps at just these positions, which have to be in order.
    pub fn set_traps(&mut self, function: FunctionId, positions: &[usize]) {
        crate::exec::set_traps(self.machine.image().function(function), positions);
    }

    /// Has a function's calls interpreted from now on, or undoes that. Machine code that calls it may have a copy of it, and so has to be held too.
    pub fn set_held(&mut self, function: FunctionId, is_held: bool) {
        self.machine.image().function(function).machine_code.set_held(is_held);
    }

    /// Counts the calls from the host from zero.
    pub fn count_host_calls(&mut self) {
        self.machine.count_host_calls();
    }

    /// Not for use within [`aside`](Self::aside).
    pub fn progress(&self) -> Progress {
        let budget = &self.machine.budget;
        Progress {
            host_calls: self.machine.debugging.host_calls,
            steps_left: budget.steps_left(),
            depth: i64::from(budget.limits().call_depth) - budget.depth(),
        }
    }

    /// Whether work aside may change the world here.
    pub fn check_may_change(&mut self) -> Result<()> {
        self.machine.check_may_change()
    }

    /// Whether a snapshot would finish a collection, which a `Weak` can tell.
    pub fn is_collecting(&self) -> bool {
        self.machine.collector.is_under_way()
    }

    /// Does work that uses none of the steps of the call under way, and moves no collection closer.
    pub fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.machine.aside(|machine| work(Self::of(machine)))
    }

    /// The calls on the stack, innermost first. Machine code shows only some of its own.
    pub fn running_calls(&self) -> impl Iterator<Item = CallInfo> {
        self.machine.running_calls().map(
            |RunningCall { address, function, position, task, is_interpreted }| CallInfo {
                id: CallId::Running(address),
                last_wait: (task != WaitId::default()).then_some(CallId::Waiting(task.0)),
                function: function.id,
                position,
                is_interpreted,
            },
        )
    }

    /// If the innermost call is about to return in order to wait, its name while it does.
    pub fn coming_wait(&self) -> Option<CallId> {
        let call = self.machine.running_calls().next()?;
        let code = &call.function.code()?.bytecode;
        let has_finished =
            matches!(code.instructions[call.position.saturating_sub(1)], Instruction::Finish {});
        let waits = &self.machine.population.waits;
        let id = if call.task == WaitId::default() { waits.suspended } else { call.task };
        (code.is_resumable() && !has_finished && waits.find(id).is_some())
            .then_some(CallId::Waiting(id.0))
    }

    /// The call with such a name, while it waits.
    pub fn waiting_call(&self, id: CallId) -> Option<CallInfo> {
        waiting_call(&self.machine, wait_of(&self.machine, id)?)
    }

    /// The call that awaits one, if that is waiting now.
    pub fn awaiter_of(&self, id: CallId) -> Option<CallInfo> {
        let waits = &self.machine.population.waits;
        let mut above = std::iter::successors(wait_of(&self.machine, id), |index| {
            waits[*index].parent.or(waits[*index].joins)
        })
        .skip(1);
        waiting_call(
            &self.machine,
            above.find(|index| matches!(waits[*index].kind, Kind::Frame { .. }))?,
        )
    }

    /// The calls of a task that waits, innermost first, as far in as a `select`. There are none while any of them runs.
    pub fn calls_of(&self, task: Task) -> Vec<CallInfo> {
        let waits = &self.machine.population.waits;
        let chain = || std::iter::successors(task.find(&self.machine), |index| waits[*index].child);
        let is_running = chain().any(|index| waits[index].state == State::Running);
        let mut calls: Vec<_> = chain()
            .map_while(|index| waiting_call(&self.machine, index).filter(|_| !is_running))
            .collect();
        calls.reverse();
        calls
    }

    /// A copy of one of a call's locals, by its place in its function's list.
    pub fn read_local(&mut self, call: CallId, local: usize) -> Result<Value> {
        self.machine.aside(|machine| {
            with_local(machine, call, local, false, |machine, value| {
                machine.read_value(value.get())
            })
        })
    }

    /// Changes one.
    pub fn write_local(&mut self, call: CallId, local: usize, value: &Value) -> Result<()> {
        self.machine.aside(|machine| {
            machine.check_may_change()?;
            machine.note_written(value);
            let assign = |machine: &mut Machine, target: ValueMut<'_>| {
                machine.with_scratch(target.ty(), |machine, scratch| {
                    machine.write_value(scratch, value)?;
                    target.assign(
                        &mut machine.heap,
                        &machine.edition.image().registry,
                        scratch.get(),
                    );
                    Ok(())
                })
            };
            with_local(machine, call, local, true, assign)?;
            with_saved_input(machine, call, local, assign).unwrap_or(Ok(()))
        })
    }

    /// Calls the first function that a program adds, aside, and forgets the program. Gives each parameter's value afterwards.
    pub fn evaluate_aside(
        &mut self,
        program: Program,
        is_pure: bool,
        target: Option<Obj>,
        inputs: &[Value],
    ) -> Result<Vec<Value>> {
        let id = FunctionId::at(self.machine.image().registry.functions.len());
        self.machine.aside(|machine| {
            if !is_pure {
                machine.check_may_change()?;
            }
            machine
                .with_transient_aside(program, |machine| {
                    call_line(machine, id, target, inputs, None)
                })
                .map(|(values, _)| values)
        })
    }
}

fn wait_of(machine: &Machine, call: CallId) -> Option<WaitIndex> {
    let CallId::Waiting(id) = call else { return None };
    machine.population.waits.find(WaitId(id))
}

fn waiting_call(machine: &Machine, index: WaitIndex) -> Option<CallInfo> {
    let wait = &machine.population.waits[index];
    let (Some(function), Kind::Frame { wait: number }, State::Waiting) =
        (wait.function(), wait.kind, wait.state)
    else {
        return None;
    };
    let id = CallId::Waiting(machine.population.waits.id(index).0);
    Some(CallInfo {
        id,
        last_wait: Some(id),
        function: function.id,
        position: function.position_of_wait(number),
        is_interpreted: true,
    })
}

/// Within work aside.
fn with_local<T>(
    machine: &mut Machine,
    call: CallId,
    local: usize,
    changes: bool,
    work: impl FnOnce(&mut Machine, ValueMut<'_>) -> Result<T>,
) -> Result<T> {
    if let CallId::Running(address) = call {
        return machine.with_running_local(address, local, changes, work);
    }
    let index = wait_of(machine, call).ok_or_else(no_local)?;
    let CallInfo { function, position, .. } = waiting_call(machine, index).ok_or_else(no_local)?;
    let function = machine.image().function_link(function);
    let local = function.code().and_then(|code| code.bytecode.local_at(local, position));
    let local = local
        .filter(|it| !(changes && function.is_method() && it.register.index() == 0))
        .ok_or_else(no_local)?;
    let slot = super::tasks::slot_of_local(machine, &function, local).ok_or_else(no_local)?;
    if changes {
        machine.before_wait_changes(index);
    }
    let value =
        machine.population.waits[index].slots.value(&machine.image().registry, slot, &local.ty);
    work(machine, value)
}

/// A call saves its inputs only as it first waits. If a running call has, and the local is one of them, this lends the saved copy.
fn with_saved_input<T>(
    machine: &mut Machine,
    call: CallId,
    local: usize,
    work: impl FnOnce(&mut Machine, ValueMut<'_>) -> T,
) -> Option<T> {
    let RunningCall { function, position, task, .. } =
        machine.running_calls().find(|it| CallId::Running(it.address) == call)?;
    let index = machine.population.waits.find(task)?;
    let local = function
        .code()?
        .bytecode
        .local_at(local, position)
        .filter(|it| function.is_lent(it.register.index()))?;
    let slot = super::tasks::slot_of_local(machine, &function, local)?;
    machine.before_wait_changes(index);
    let value =
        machine.population.waits[index].slots.value(&machine.image().registry, slot, &local.ty);
    Some(work(machine, value))
}
