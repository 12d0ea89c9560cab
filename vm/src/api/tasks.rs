//! Tasks: starting, cancelling and looking into code that waits.
//!
//! A task is only the id of a wait. So it is `Copy`, and one that has ended simply finds nothing.

use std::cmp::Reverse;

use bpvm_model::bytecode::Local;
use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::fault::StackEntry;
use bpvm_model::handle::Obj;
use bpvm_model::name::Name;
use bpvm_model::value::Value;

use crate::exec::{Kind, Machine, Runtime, State, Task};
use crate::heap::WaitIndex;
use crate::image::{Function, Linked};

impl Task {
    /// The object whose function it is, while it runs.
    pub fn object(self, runtime: &Runtime) -> Option<Obj> {
        let object = runtime.machine.population.waits[self.find(&runtime.machine)?].object?;
        Some(Obj::from_key(runtime.machine.key_of(object)))
    }

    /// Where it waits, innermost first: each function's `await`, as far in as a `select`.
    pub fn stack(self, runtime: &Runtime) -> Vec<StackEntry> {
        let frames = self.frames(&runtime.machine).into_iter();
        frames.map(|frame| frame.function.stack_entry(frame.position)).collect()
    }

    /// Copies of `self`, the parameters and the locals in scope, for an entry of the
    /// [`stack`](Self::stack).
    pub fn locals(self, runtime: &mut Runtime, entry: usize) -> Result<Vec<(Name, Value)>> {
        self.id_in(Some(runtime.machine.id))?;
        let Some(&frame) = self.frames(&runtime.machine).get(entry) else {
            return Err(error!(ErrorKind::NotFound, "the task's stack has no entry {entry}"));
        };
        runtime.machine.scope(|machine| frame.locals(machine))
    }

    fn frames(self, machine: &Machine) -> Vec<WaitingFrame> {
        let chain = std::iter::successors(self.find(machine), |index| {
            machine.population.waits[*index].child
        });
        let frame = |index| {
            let wait = &machine.population.waits[index];
            let (Some(function), Kind::Frame { wait: number }, State::Waiting) =
                (wait.function(), wait.kind, wait.state)
            else {
                return None;
            };
            Some(WaitingFrame { function, position: function.position_of_wait(number), index })
        };
        let mut frames: Vec<_> = chain.map_while(frame).collect();
        frames.reverse();
        frames
    }
}

/// A script function at a wait, for as long as no script runs.
#[derive(Clone, Copy)]
struct WaitingFrame {
    function: Linked<Function>,
    position: usize,
    index: WaitIndex,
}

/// Where a frame on the heap keeps a local, if it keeps all of it.
pub(super) fn slot_of_local(
    machine: &Machine,
    function: &Function,
    local: &Local,
) -> Option<usize> {
    let first = local.register;
    let last = machine.image().registry.width(&local.ty) - 1;
    if first.index() + last < function.inputs.len() {
        return Some(first.index());
    }
    let layout = function.wait_layout();
    layout.slot_of(first).filter(|slot| layout.slot_of(first.plus(last)) == Some(slot + last))
}

impl WaitingFrame {
    fn locals(self, machine: &mut Machine) -> Result<Vec<(Name, Value)>> {
        let function = self.function;

        let all = function.code().into_iter().flat_map(|code| &code.bytecode.locals);
        let mut locals = Vec::new();
        // The table lists a local where its scope ends, and so the innermost first.
        for local in all.filter(|local| local.scope.contains(&(self.position as u32))).rev() {
            let Some(slot) = slot_of_local(machine, &function, local) else { continue };
            let value = machine.population.waits[self.index].slots.value(
                &machine.image().registry,
                slot,
                &local.ty,
            );
            let value = machine.read_value(value.get())?;
            locals.push((local.name.clone(), value));
        }
        Ok(locals)
    }
}

impl Runtime {
    /// Each event that waits and each latent call that was started, in the order of their first waits.
    pub fn tasks(&self) -> Vec<Task> {
        let waits = &self.machine.population.waits;
        let is_running = |it: &WaitIndex| waits.is_task(*it) && waits[*it].is_pending();
        let mut running: Vec<_> = waits.indices().filter(is_running).collect();
        running.sort_by_key(|index| Reverse(waits.count.wrapping_sub(waits[*index].order)));
        running.into_iter().map(|index| Task::of(self.machine.id, waits.id(index))).collect()
    }

    /// Cancels tasks together, so that none of them goes on because another has stopped.
    pub fn cancel_tasks(&mut self, tasks: &[Task]) -> Result<()> {
        self.machine.cancel_tasks(tasks)
    }

    /// The task that was resumed last and has not waited again, if a native is called from one.
    #[doc(hidden)]
    #[inline]
    pub fn resumed_task(&self) -> Option<Task> {
        let waits = &self.machine.population.waits;
        waits.lineage(waits.running?).last().map(|index| Task::of(self.machine.id, waits.id(index)))
    }

    /// Goes on with code whose wait was over when a limit fault ended the call, such as code that
    /// awaited the task that faulted. A frame of the gameplay framework does this by itself.
    #[inline]
    pub fn resume_postponed(&mut self) -> Result<()> {
        if !self.has_postponed() {
            return Ok(());
        }
        self.machine.scope(Machine::resume_postponed)
    }

    /// Whether [`resume_postponed`](Self::resume_postponed) has anything to do.
    #[inline]
    #[doc(hidden)]
    pub fn has_postponed(&self) -> bool {
        !self.machine.population.waits.postponed.is_empty()
    }
}
