//! A function's way to the heap and back.

use bpvm_model::bytecode::{Instruction, Register};
use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{Slot, Type};

use super::table::{Ending, Kind, Resuming, State, WaitId, WaitIndex};
use crate::exec::Machine;
use crate::exec::abi::SUSPENDED;
use crate::exec::frame::Frame;
use crate::heap::ObjectRef;
use crate::image::{Function, Link, Linked, SavedRegisters};

/// For what the compiler never emits, and the verifier cannot rule out.
#[cold]
pub(super) fn out_of_order() -> Error {
    error!(FaultKind::Native, "the bytecode's waits are out of order")
}

impl Machine {
    /// Runs one of the instructions for waiting.
    ///
    /// # Safety
    /// As for `execute`; the instruction and its link must be the frame's current ones.
    pub(crate) unsafe fn execute_wait(
        &mut self,
        frame: Frame,
        instruction: &Instruction,
        link: &Link,
    ) -> Result<()> {
        use Instruction as I;
        // SAFETY: the verifier has checked each operand's type, and the linker made each link.
        unsafe {
            match (instruction, link) {
                (&I::Resume { task, wait }, _) => {
                    let resuming = std::mem::take(&mut self.waits.resuming);
                    frame.set(task, resuming.frame.0);
                    frame.set(wait, resuming.wait);
                }
                (&I::Suspend { result, task, .. }, Link::Saved(saved)) => {
                    frame.set(result, self.suspend(frame, task, saved)?);
                }
                (&I::Restore { result, task, .. }, Link::Saved(saved)) => {
                    frame.set(result, self.restore(frame, task, saved)?);
                }
                (I::Finish {}, _) => self.waits.suspended = WaitId::default(),
                (I::Take { result, ty }, _) => self.take_result(frame.at(*result), ty)?,
                (I::Started { result, .. }, Link::Call(site)) => {
                    let callee = self.resolve_call(site, frame.registers())?.function;
                    frame.set(*result, self.started_task(callee).0);
                }
                (&I::Join { task }, _) => self.join(WaitId(frame.get(task)))?,
                (&I::Listen { object, dispatcher }, _) => {
                    self.listen(frame.get(object), dispatcher)?
                }
                (&I::Orphan { object, function }, _) => {
                    let object = ObjectRef::from_slot(frame.get(object));
                    self.orphan(self.image().function(function), object)?;
                }
                (I::OpenSelect {}, _) => self.open_select()?,
                (&I::AddArm { result, arm }, _) => frame.set(result, self.add_arm(arm)?.into()),
                (I::CloseSelect {}, _) => self.close_select()?,
                (I::AbandonSelect {}, _) => self.abandon_select(None)?,
                _ => unreachable!("each tier runs `{}` itself", instruction.name()),
            }
        }
        Ok(())
    }

    /// What the latent call that has just returned is waiting in.
    #[inline]
    pub(super) fn take_suspended(&mut self) -> Option<WaitIndex> {
        let id = std::mem::take(&mut self.waits.suspended);
        self.waits.find(id).filter(|index| self.waits[*index].parent.is_none())
    }

    /// The task of a call that has just returned; none if it has ended.
    pub(crate) fn started_task(&mut self, callee: &Function) -> WaitId {
        match callee.can_wait().then(|| self.take_suspended()).flatten() {
            Some(index) if self.waits[index].has_stopped() => self.free_wait(index),
            Some(index) => return self.waits.id(index),
            None => {}
        }
        WaitId::default()
    }

    /// The heap frame that a running function was resumed from.
    #[inline]
    unsafe fn resumed_from(&self, frame: Frame, task: Register) -> Option<WaitIndex> {
        // SAFETY: the caller gives an int's register.
        let index = self.waits.find(WaitId(unsafe { frame.get(task) }))?;
        let wait = &self.waits[index];
        (wait.state == State::Running && wait.function == Some(frame.header().function))
            .then_some(index)
    }

    unsafe fn suspend(
        &mut self,
        frame: Frame,
        task: Register,
        saved: &SavedRegisters,
    ) -> Result<Slot> {
        let (function, child) = (frame.function(), self.take_suspended());
        // SAFETY: the instruction reads the function's inputs, of which a method's first is its
        // object, and the saved registers. The layout has a slot of the same type for each.
        unsafe {
            let resumed = self.resumed_from(frame, task);
            let object = function
                .is_method()
                .then(|| ObjectRef::from_slot(frame.get(Register(0))))
                .flatten();
            let must_stop = resumed.is_some_and(|index| self.waits[index].is_cancelled)
                || object.is_some_and(|object| !object.is_valid());
            if !must_stop && child.is_none_or(|child| self.waits[child].has_stopped()) {
                return self.take_outcome(child);
            }
            let index = match resumed {
                Some(index) => index,
                None => self.first_suspension(frame, object, child)?,
            };
            let wait = &mut self.waits[index];
            (wait.kind, wait.state) = (Kind::Frame { wait: saved.wait }, State::Waiting);
            for (register, slot, kind) in &saved.registers {
                self.heap.assign(wait.slots.add(*slot), frame.at(*register), &[*kind]);
            }
            child.into_iter().for_each(|child| self.waits.adopt(index, child));
            match resumed {
                // Whoever resumed it sees to the rest, once it has returned.
                Some(_) if must_stop => {
                    self.waits[index].is_cancelled = false;
                    self.cancel(index);
                }
                Some(_) => {}
                None => self.hand_to_caller(index)?,
            }
        }
        Ok(SUSPENDED)
    }

    /// Makes the heap frame, which owns the inputs from now on and lends them to each resumption.
    unsafe fn first_suspension(
        &mut self,
        frame: Frame,
        object: Option<ObjectRef>,
        child: Option<WaitIndex>,
    ) -> Result<WaitIndex> {
        let function = frame.function();
        let made = self.new_wait(Kind::Frame { wait: 0 }, State::Running, Some(function), object);
        let index = made.inspect_err(|limit| {
            // Nothing will ever wait for it. The only error is the limit itself.
            _ = self.settle_after(Some(limit.clone()), |machine| match child {
                Some(child) if machine.waits[child].has_stopped() => machine.free_wait(child),
                child => child.into_iter().for_each(|child| machine.cancel(child)),
            });
        })?;
        // SAFETY: both begin with the function's inputs.
        unsafe { self.heap.assign(self.waits[index].slots, frame.registers().0, &function.inputs) };
        Ok(index)
    }

    /// Ends the first run of a frame or a latent native, whose object may be gone by now.
    pub(super) fn hand_to_caller(&mut self, index: WaitIndex) -> Result<()> {
        let wait = &mut self.waits[index];
        let (function, object) = (wait.function, wait.object);
        if let Some(function) = function
            && !wait.has_stopped()
            && object.is_some_and(|object| !object.is_valid())
        {
            wait.is_cancelled = false;
            self.settle(|machine| machine.cancel(index))?;
            // Nobody need be told of an event's end, and nobody would free the stand-in.
            self.waits.suspended = WaitId::default();
            return if function.is_latent() { self.orphan(&function, object) } else { Ok(()) };
        }
        self.waits.suspended = self.waits.id(index);
        Ok(())
    }

    unsafe fn restore(
        &mut self,
        frame: Frame,
        task: Register,
        saved: &SavedRegisters,
    ) -> Result<Slot> {
        // SAFETY: the heap frame is this function's, so each slot has its register's type. The
        // counts move with the values.
        unsafe {
            let index = self.resumed_from(frame, task).ok_or_else(out_of_order)?;
            // A whole collection may have begun and ended since the frame was resumed.
            self.before_wait_changes(index);
            let wait = &mut self.waits[index];
            for (register, slot, kind) in &saved.registers {
                let old = frame.at(*register).replace(wait.slots.add(*slot).replace(0));
                if kind.is_counted() {
                    self.heap.release(old);
                }
            }
            let child = wait.child.take();
            if wait.is_cancelled {
                child.into_iter().for_each(|child| self.free_wait(child));
                // It unwinds like a fault, through the `defer` blocks, and `resume` drops it.
                return Err(Error::new(FaultKind::Native, String::new()));
            }
            self.take_outcome(child)
        }
    }

    /// Gives the arm that has finished, or raises what the wait ended with.
    #[inline]
    fn take_outcome(&mut self, child: Option<WaitIndex>) -> Result<Slot> {
        self.drop_untaken_result();
        let (arm, child) = match child.map(|index| (index, self.waits[index].kind)) {
            Some((select, Kind::Select { .. })) => self.take_winner(select),
            _ => (0, child),
        };
        let Some(child) = child else { return Ok(arm.into()) };
        let wait = &self.waits[child];
        let outcome = match wait.state {
            State::Stopped(Ending::Finished) => {
                if wait.function.is_some_and(|function| function.wait_layout().result.is_some()) {
                    self.waits.finished = self.waits.id(child);
                    return Ok(arm.into());
                }
                Ok(arm.into())
            }
            State::Stopped(Ending::Failed) => {
                Err(self.waits.faults.remove(&child).unwrap_or_else(out_of_order))
            }
            // Only its object's end cancels a wait under an awaiter that is not cancelled too.
            _ => Err(wait.object.zip(wait.function).map_or_else(
                out_of_order,
                |(object, function)| {
                    let (member, name) =
                        (&function.definition.info.name, self.objects.name(object));
                    error!(
                        FaultKind::Destroyed,
                        "cannot wait for `{member}` of {name}, which has been destroyed"
                    )
                },
            )),
        };
        self.free_wait(child);
        outcome
    }

    /// `result` must be slots of this type that own their counts.
    unsafe fn take_result(&mut self, result: *mut Slot, ty: &Type) -> Result<()> {
        let id = std::mem::take(&mut self.waits.finished);
        let Some(index) = self.waits.find(id) else { return Ok(()) };
        let wait = &self.waits[index];
        let given = wait.function.and_then(|it| it.get().wait_layout().result.as_ref());
        let registry = &self.image.registry;
        let (slots, _) = given
            .filter(|(_, given)| registry.is_assignable(given, ty))
            .ok_or_else(out_of_order)?;
        // SAFETY: the wait's result fits the registers, as has just been checked.
        unsafe {
            self.heap.assign(result, wait.slots.add(slots.start), &wait.kinds()[slots.clone()])
        };
        self.free_wait(index);
        Ok(())
    }

    /// Runs a frame whose wait is over, up to its next wait or its end.
    pub(super) fn resume(&mut self, index: WaitIndex, limit: &mut Option<Error>) {
        let (wait, id) = (&self.waits[index], self.waits.id(index));
        let (Some(function), Kind::Frame { wait: number }) = (wait.function, wait.kind) else {
            return;
        };
        let is_cancelled = wait.is_cancelled;
        if is_cancelled && (limit.is_some() || !function.has_defer_at_wait(number)) {
            return self.end_frame(index, Ok(Ending::Cancelled));
        }
        if limit.is_some() {
            return self.waits.postponed.push(id);
        }
        let is_ready = !is_cancelled && wait.child.is_none();
        self.before_wait_changes(index);
        let outcome = self.run_frame(index, function, number, is_ready);
        self.after_running(index, is_cancelled, outcome, limit);
    }

    /// Enters the function of a frame that has passed the barrier. If it `is_ready`, its wait has
    /// ended well and with no result.
    #[inline(always)]
    pub(super) fn run_frame(
        &mut self,
        index: WaitIndex,
        function: Linked<Function>,
        number: u32,
        is_ready: bool,
    ) -> Result<()> {
        // SAFETY: the index is this table's.
        let wait = unsafe { &mut *self.waits.entry(index) };
        wait.state = State::Running;
        let (frame, slots) = (index.with_generation(wait.generation), wait.slots);
        // A function that has a wait begins with `Resume`, so no other can take these slots.
        let is_ready = is_ready && number > 0 && self.waits.finished == WaitId::default();
        let ready_slots = if is_ready { slots } else { std::ptr::null_mut() };
        self.waits.resuming = Resuming { frame, wait: number.into(), slots: ready_slots };
        let outer = self.waits.running.replace(index);
        // SAFETY: the slots begin as the function's buffer does, are rooted, and stay while it
        // runs. Its object is usable, since an object's frames stop in the call that destroys it.
        let outcome = unsafe { self.enter(&function, slots) };
        self.waits.running = outer;
        outcome
    }

    /// Ends a frame that has returned or faulted, unless it waits again.
    pub(super) fn after_running(
        &mut self,
        index: WaitIndex,
        was_cancelled: bool,
        outcome: Result<()>,
        limit: &mut Option<Error>,
    ) {
        // It is still set if the function has no wait, or faulted before its first instruction.
        self.waits.resuming = Resuming::default();
        self.drop_untaken_result();
        match outcome {
            Ok(()) if self.waits[index].state == State::Waiting => {}
            Ok(()) => self.end_frame(index, Ok(Ending::Finished)),
            Err(error) if error.is_limit() => *limit = Some(self.drop_task(index, error)),
            Err(_) if was_cancelled => self.end_frame(index, Ok(Ending::Cancelled)),
            Err(fault) => self.end_frame(index, Err(fault)),
        }
    }

    /// After a reload, a wait may give a result that the new code has no use for.
    #[inline(always)]
    fn drop_untaken_result(&mut self) {
        if self.waits.finished != WaitId::default() {
            let untaken = std::mem::take(&mut self.waits.finished);
            if let Some(index) = self.waits.find(untaken) {
                self.free_wait(index);
            }
        }
    }

    fn end_frame(&mut self, index: WaitIndex, ending: Result<Ending>) {
        self.waits[index].child.take().into_iter().for_each(|child| self.free_wait(child));
        match ending {
            Ok(ending) => self.stop(index, ending),
            Err(fault) => self.fail(index, fault),
        }
    }

    /// A limit fault unwinds through all that awaits the frame, and runs none of it.
    #[cold]
    fn drop_task(&mut self, index: WaitIndex, mut limit: Error) -> Error {
        for awaiter in self.waits.lineage(index).skip(1) {
            if let (Some(function), Kind::Frame { wait }) =
                (self.waits[awaiter].function, self.waits[awaiter].kind)
            {
                limit = limit.leaving(function.stack_entry(function.position_of_wait(wait)));
            }
        }
        self.cancel_task_of(index);
        self.end_frame(index, Ok(Ending::Cancelled));
        limit
    }
}
