//! The values that a wait keeps, and moving them between there and a running function.
//!
//! They are untagged slots, laid out by the `WaitLayout` of the wait's function. [`WaitSlots`] keeps the two
//! together, and all the `unsafe` code of waiting is here. The rest of this module only links waits and
//! changes their states.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use std::alloc::Layout;
use std::ptr::NonNull;

use bpvm_model::bytecode::{Instruction, Register};
use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::registry::{PropertyFlags, Registry};
use bpvm_model::types::{PropertyId, SLOT_BYTES, Slot, SlotKind, Type};
use bpvm_model::value::Value;

use super::frames::out_of_order;
use super::table::{Ending, Kind, Resuming, State, Wait, WaitId};
use crate::exec::Machine;
use crate::exec::frame::Frame;
use crate::exec::host::{Direction, FFrame, HostType, Outcome, check_spec};
use crate::heap::{
    DelegateRef, Heap, ObjectRef, Traced, ValueMut, ValueRef, WaitIndex, add_listener,
    new_delegate, retain, zero_slots,
};
use crate::image::{Function, Link, Linked, SavedRegisters, WaitLayout};

/// A wait's function, and the slots that it keeps for that. They stay where they are when the table grows.
pub(crate) struct WaitSlots {
    function: Option<Linked<Function>>,
    /// [`NO_SLOTS`], or a block that is laid out for the function and owns its counts.
    first: *mut Slot,
}

const NO_SLOTS: *mut Slot = std::ptr::dangling_mut();

/// A function with the number of slots that its waits have, for making many of them.
#[derive(Clone, Copy)]
pub(crate) struct WaitSize {
    function: Option<Linked<Function>>,
    slots: usize,
}

impl WaitSize {
    #[inline(always)]
    pub fn of(function: Option<Linked<Function>>) -> Self {
        Self { function, slots: function.map_or(0, |it| it.wait_layout().kinds.len()) }
    }

    #[inline(always)]
    pub fn slots(self) -> usize {
        self.slots
    }
}

#[inline(always)]
fn block_of(slots: usize) -> Layout {
    Layout::array::<Slot>(slots).expect("a frame has few slots")
}

impl WaitSlots {
    pub(super) const NONE: Self = Self { function: None, first: NO_SLOTS };

    /// Zeroed slots, which the caller counts; `None` if the system refuses them.
    #[inline(always)]
    pub(super) fn allocate(
        heap: &mut Heap,
        WaitSize { function, slots }: WaitSize,
    ) -> Option<Self> {
        if slots == 0 {
            return Some(Self { function, first: NO_SLOTS });
        }
        let first = heap.blocks.take(block_of(slots))?.cast().as_ptr();
        // SAFETY: the block is that many slots.
        unsafe { zero_slots(first, slots) };
        Some(Self { function, first })
    }

    /// Uses a wait that has no slots again, for a native that needs none.
    #[inline(always)]
    pub(super) fn rearm(&mut self, function: Linked<Function>) {
        debug_assert!(!self.has_slots());
        *self = Self { function: Some(function), first: NO_SLOTS };
    }

    /// Frees the slots with what they hold, and takes them off the heap's tally.
    #[inline(always)]
    pub(super) fn release(&mut self, heap: &mut Heap) {
        let Some(WaitLayout { kinds, has_counts, .. }) = self.layout() else { return };
        heap.subtract(kinds.len() * SLOT_BYTES);
        // SAFETY: the slots own their counts, and are a block of this length, which is then forgotten.
        unsafe {
            if *has_counts {
                for (slot, kind) in kinds.iter().enumerate() {
                    if kind.is_counted() {
                        heap.release(*self.first.add(slot));
                    }
                }
            }
            heap.blocks.give_back(NonNull::new_unchecked(self.first).cast(), block_of(kinds.len()));
        }
        self.first = NO_SLOTS;
    }

    /// Releases what they hold, and leaves zeroes.
    pub(super) fn clear(&self, heap: &mut Heap) {
        // SAFETY: the slots are of these kinds, and own their counts.
        unsafe { heap.clear(self.first, self.kinds()) };
    }

    #[inline(always)]
    pub fn function(&self) -> Option<Linked<Function>> {
        self.function
    }

    #[inline(always)]
    pub fn has_slots(&self) -> bool {
        self.first != NO_SLOTS
    }

    #[inline(always)]
    pub fn address(&self) -> *mut Slot {
        self.first
    }

    #[inline(always)]
    fn layout(&self) -> Option<&WaitLayout> {
        if self.has_slots() { self.function.as_deref().map(Function::wait_layout) } else { None }
    }

    #[inline]
    pub fn kinds(&self) -> &[SlotKind] {
        self.layout().map_or(&[], |layout| &layout.kinds)
    }

    /// What the collector has to follow.
    #[inline]
    pub fn traced(&self) -> impl Iterator<Item = Traced> {
        // SAFETY: each slot holds a live value of its kind, or zero.
        self.kinds()
            .iter()
            .enumerate()
            .map(|(slot, kind)| unsafe { Traced::new(*self.first.add(slot), *kind) })
    }

    /// The value that begins at a slot. Panics unless the slots there are those of this type. It is for
    /// use while no script runs, and a change to it has to come after the wait's write barrier.
    pub fn value<'a>(&self, registry: &Registry, slot: usize, ty: &'a Type) -> ValueMut<'a> {
        assert!(
            self.layout()
                .is_some_and(|layout| layout.types[slot..].starts_with(registry.leaves(ty)))
        );
        // SAFETY: the slots there are of this type, and own their counts.
        unsafe { ValueMut::new(self.first.add(slot), ty) }
    }

    /// The object that a method's frame begins with.
    #[inline(always)]
    pub fn begins_with(&self, object: ObjectRef) -> bool {
        // SAFETY: a block has at least one slot.
        self.has_slots() && unsafe { *self.first } == object.to_slot()
    }

    /// The delegate through which a wait for a dispatcher hears of it.
    pub fn listener(&self) -> Option<DelegateRef> {
        let ty = self.layout()?.types.first().filter(|ty| matches!(ty, Type::Delegate(_)))?;
        // SAFETY: the first slot is of this type.
        unsafe { ValueRef::new(self.first, ty) }.delegate()
    }

    /// Copies the arguments of another frame of the same function.
    pub(super) fn copy_inputs(&self, heap: &mut Heap, other: &Self) {
        assert!(self.function == other.function);
        if let Some(function) =
            self.function.filter(|it| it.code().is_some() && self.has_slots() && other.has_slots())
        {
            // SAFETY: both are frames of one script function, and so begin with its inputs.
            unsafe { heap.assign(self.first, other.first, &function.inputs) };
        }
    }
}

/// A heap frame that is about to be entered. Nothing may free it in between.
pub(super) struct RunningFrame {
    index: WaitIndex,
    id: WaitId,
    function: Option<Linked<Function>>,
    slots: *mut Slot,
}

impl Wait {
    #[inline(always)]
    pub(super) fn start_running(&mut self, index: WaitIndex) -> RunningFrame {
        self.state = State::Running;
        let id = index.with_generation(self.generation);
        RunningFrame { index, id, function: self.slots.function, slots: self.slots.first }
    }
}

/// A running function at a `Suspend` or a `Restore`.
#[derive(Clone, Copy)]
pub(super) struct FrameAtWait<'a> {
    /// It holds the function's inputs, the task's register and the saved ones.
    frame: Frame,
    task: Register,
    saved: &'a SavedRegisters,
}

impl FrameAtWait<'_> {
    #[inline(always)]
    pub fn function(self) -> Linked<Function> {
        self.frame.function()
    }

    #[inline(always)]
    pub fn wait_number(self) -> u32 {
        self.saved.wait
    }

    /// The heap frame that it has been resumed from, if any.
    #[inline(always)]
    pub fn task(self) -> WaitId {
        // SAFETY: the instruction reads this register, which is an int.
        WaitId(unsafe { self.frame.get(self.task) })
    }

    /// A method's object. This is only for a `Suspend`.
    #[inline(always)]
    pub fn object(self) -> Option<ObjectRef> {
        if !self.function().is_method() {
            return None;
        }
        // SAFETY: a `Suspend` reads the function's inputs, of which a method's first is its object.
        unsafe { ObjectRef::from_slot(self.frame.get(Register(0))) }
    }

    /// The slots of a wait, which must be one of this function's.
    #[inline(always)]
    fn own(self, slots: &WaitSlots) -> *mut Slot {
        assert!(slots.function == Some(self.function()));
        slots.first
    }

    pub fn save_inputs(self, heap: &mut Heap, slots: &WaitSlots) {
        // SAFETY: both the frame and a wait of its function begin with the function's inputs.
        unsafe { heap.assign(self.own(slots), self.frame.registers().0, &self.function().inputs) };
    }

    #[inline(always)]
    pub fn save(self, heap: &mut Heap, slots: &WaitSlots) {
        let first = self.own(slots);
        for (register, slot, kind) in &self.saved.registers {
            // SAFETY: the layout has a slot of the same type for each saved register.
            unsafe { heap.assign(first.add(*slot), self.frame.at(*register), &[*kind]) };
        }
    }

    #[inline(always)]
    pub fn restore(self, heap: &mut Heap, slots: &WaitSlots) {
        let first = self.own(slots);
        for (register, slot, kind) in &self.saved.registers {
            // SAFETY: each slot has its register's type. The counts move with the values.
            unsafe {
                let old = self.frame.at(*register).replace(first.add(*slot).replace(0));
                if kind.is_counted() {
                    heap.release(old);
                }
            }
        }
    }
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
                    let resuming = std::mem::take(&mut self.population.waits.resuming);
                    frame.set(task, resuming.frame.0);
                    frame.set(wait, resuming.wait);
                }
                (&I::Suspend { result, task, .. }, Link::Saved(saved)) => {
                    frame.set(result, self.suspend(FrameAtWait { frame, task, saved })?);
                }
                (&I::Restore { result, task, .. }, Link::Saved(saved)) => {
                    frame.set(result, self.restore(FrameAtWait { frame, task, saved })?);
                }
                (I::Finish {}, _) => self.population.waits.suspended = WaitId::default(),
                (I::Take { result, ty }, _) => self.take_result(frame.at(*result), ty)?,
                (I::Started { result, .. }, Link::Call(site)) => {
                    let callee = self.resolve_call(site, frame.registers())?.function;
                    frame.set(*result, self.started_task(callee).0);
                }
                (&I::Invoked { delegate, task }, _) => {
                    let callee = DelegateRef::from_slot(frame.get(delegate))
                        .ok_or_else(out_of_order)?
                        .function();
                    match task {
                        Some(task) => frame.set(task, self.started_task(&callee).0),
                        None if callee.is_latent() => {}
                        None => self.population.waits.suspended = WaitId::default(),
                    }
                }
                (&I::Join { task }, _) => self.join(WaitId(frame.get(task)))?,
                (&I::Listen { object, dispatcher }, _) => {
                    self.listen(frame.get(object), dispatcher)?
                }
                (&I::Orphan { object, function }, _) => {
                    let object = ObjectRef::from_slot(frame.get(object));
                    self.orphan(self.image().function_link(function), object)?;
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

    /// `result` must be slots of this type that own their counts.
    unsafe fn take_result(&mut self, result: *mut Slot, ty: &Type) -> Result<()> {
        let id = std::mem::take(&mut self.population.waits.finished);
        let Some(index) = self.population.waits.find(id) else { return Ok(()) };
        let wait = &self.population.waits[index];
        let given = wait.slots.layout().and_then(|layout| layout.result.as_ref());
        let registry = &self.image().registry;
        let (slots, _) = given
            .filter(|(_, given)| registry.is_assignable(given, ty))
            .ok_or_else(out_of_order)?;
        // SAFETY: the wait's result fits the registers, as has just been checked.
        unsafe {
            self.heap.assign(
                result,
                wait.slots.first.add(slots.start),
                &wait.slots.kinds()[slots.clone()],
            )
        };
        self.free_wait(index);
        Ok(())
    }

    /// Enters the function of a frame that has passed the barrier. If it `is_ready`, its wait has
    /// ended well and with no result.
    #[inline(always)]
    pub(super) fn run_frame(
        &mut self,
        RunningFrame { index, id: frame, function, slots }: RunningFrame,
        number: u32,
        is_ready: bool,
    ) -> Result<()> {
        let Some(function) = function else { return Err(out_of_order()) };
        // A function that has a wait begins with `Resume`, so no other can take these slots.
        let is_ready =
            is_ready && number > 0 && self.population.waits.finished == WaitId::default();
        let ready_slots = if is_ready { slots } else { std::ptr::null_mut() };
        self.population.waits.resuming =
            Resuming { frame, wait: number.into(), slots: ready_slots };
        let outer = self.population.waits.running.replace(index);
        // SAFETY: the slots begin as the function's buffer does, are rooted, and stay while it
        // runs. Its object is usable, since an object's frames stop in the call that destroys it.
        let outcome = unsafe { self.enter(&function, slots) };
        self.population.waits.running = outer;
        outcome
    }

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
        // SAFETY: the buffer holds the native's rooted inputs. Its wait's slots, if it has any,
        // begin as that buffer does.
        let index = unsafe {
            let object = function.is_method().then(|| ObjectRef::from_slot(*buffer)).flatten();
            let index =
                self.new_wait(Kind::Native, State::Running, Some(Linked::to(function)), object)?;
            if !function.wait_layout().kinds.is_empty() {
                self.heap.assign(
                    self.population.waits[index].slots.first,
                    buffer,
                    &function.inputs,
                );
            }
            index
        };
        self.population.waits.token = self.population.waits.id(index);
        let outcome = thunk(self);
        self.after_latent_native(index, outcome)
    }

    /// Binds a one-time listener.
    ///
    /// # Safety
    /// The slot must be zero or a rooted object that has the dispatcher.
    pub(super) unsafe fn listen(&mut self, slot: Slot, dispatcher: PropertyId) -> Result<()> {
        let field = &self.linked_image().registry[dispatcher].field;
        let function = self.awaiter(dispatcher);
        let announces_destruction = field.flags.contains(PropertyFlags::ANNOUNCES_DESTRUCTION);
        self.population.waits.suspended = WaitId::default();
        // SAFETY: the slot is zero or a rooted object that has the dispatcher. The function takes
        // the wait's id, and then no more than the dispatcher broadcasts. The wait's first slot
        // takes over the delegate's count.
        unsafe {
            match ObjectRef::from_slot(slot).filter(|object| !object.is_valid()) {
                Some(_) if announces_destruction => return Ok(()),
                Some(gone) => return self.orphan(function, Some(gone)),
                None => {}
            }
            let object = self.usable(slot, &field.info.name)?;
            let kind = Kind::Listener { announces_destruction };
            let index = self.new_wait(kind, State::Waiting, Some(function), Some(object))?;
            let id = self.population.waits.id(index);
            let bound = new_delegate(self, function, std::iter::once(id.0)).and_then(|delegate| {
                *self.population.waits[index].slots.first = delegate;
                let listeners = self.listeners(object, dispatcher)?;
                add_listener(self, listeners, delegate)
            });
            bound.inspect_err(|_| self.stop(index, Ending::Cancelled))?;
            self.population.waits.suspended = id;
        }
        Ok(())
    }

    /// Puts the result into the slots of a latent native's wait.
    #[inline(always)]
    pub(crate) fn give_native_result<T: Outcome>(
        &mut self,
        index: WaitIndex,
        result: &T,
    ) -> Result<()> {
        let WaitSlots { function: Some(function), first } = self.population.waits[index].slots
        else {
            return Ok(());
        };
        if !T::fits_result(function.plan(&self.image().registry).result.as_ref()) {
            return Err(error!(ErrorKind::WrongType, "`{}` gives another result", function.name));
        }
        // SAFETY: a native that has a result has its buffer for slots, and that result is a `T`. Writing
        // runs no script, so the wait stays.
        unsafe {
            let frame = &mut FFrame::new(self, &function, first);
            let offset = frame.offset_of(function.parameter_slots.len());
            result.give(&mut frame.writer(offset, true))
        }
    }

    /// The same with a result whose type is checked now.
    pub(crate) fn give_native_value(&mut self, index: WaitIndex, result: &Value) -> Result<()> {
        let WaitSlots { function: Some(function), first } = self.population.waits[index].slots
        else {
            return Ok(());
        };
        // SAFETY: a native that has a result has its buffer for slots, and for any other nothing is written. Writing runs no script, so the wait stays.
        unsafe { FFrame::new(self, &function, first) }.write_result(result)
    }

    /// A copy of an argument that a latent native's wait has kept, because it can hold objects.
    pub(crate) fn kept_argument<A: HostType>(
        &mut self,
        index: WaitIndex,
        position: usize,
    ) -> Result<A> {
        let WaitSlots { function, first } = self.population.waits[index].slots;
        let function = function.ok_or_else(out_of_order)?;
        let registry = &self.image().registry;
        let kept = function
            .definition
            .parameters
            .get(position)
            .filter(|parameter| registry.is_traced(&parameter.ty));
        let kept = kept.ok_or_else(|| {
            error!(ErrorKind::NotFound, "the wait has not kept an argument {position}")
        })?;
        check_spec(registry, &A::spec(), &kept.ty, Direction::FromScript)?;
        // SAFETY: a native with such a parameter has its buffer for slots, the type has been checked, and
        // reading runs no script.
        self.scope(|machine| unsafe { FFrame::new(machine, &function, first).argument(position) })
    }

    /// Calls the `function() -> bool` that a latent native's wait has kept as its first argument.
    pub(crate) fn ask_kept_predicate(&mut self, index: Option<WaitIndex>) -> Result<bool> {
        let predicate = Type::delegate(Vec::new(), Some(Type::Bool));
        let slots = index
            .map(|index| &self.population.waits[index].slots)
            .filter(|slots| slots.layout().is_some_and(|it| it.types.first() == Some(&predicate)));
        let first = slots.ok_or_else(|| error!(ErrorKind::NotFound, "no predicate waits"))?.first;
        // SAFETY: the first slot is such a delegate. The call may end the wait, so the delegate is given a
        // count and a pin of its own.
        self.scope(|machine| unsafe {
            let delegate = retain(*first);
            let pins = machine.roots.pin_count();
            machine.roots.pin(Traced::new(delegate, SlotKind::TracedCell));
            let answer = machine.call_delegate(delegate, std::iter::empty());
            machine.roots.unpin_to(pins);
            machine.heap.release(delegate);
            Ok(answer? != 0)
        })
    }
}

/// The exec thunk that a dispatcher calls for an `await`.
pub(super) fn hear_broadcast(frame: &mut FFrame<'_>) -> Result<()> {
    let (machine, function, buffer) = frame.parts();
    // SAFETY: only `listen` makes delegates to this, with a listener's id first. That
    // wait's slots are its delegate and then the rest of these inputs.
    unsafe {
        let found = machine.population.waits.find(WaitId(*buffer));
        let Some(index) = found.filter(|it| machine.population.waits[*it].is_pending()) else {
            return Ok(());
        };
        let result = machine.population.waits[index].slots.first.add(1);
        machine.heap.assign(result, buffer.add(1), &function.inputs[1..]);
        machine.settle(|machine| machine.stop(index, Ending::Finished))
    }
}
