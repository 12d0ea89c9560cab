//! `Machine::execute`: one instruction, run in shared code.
//!
//! Both tiers have fast paths for what is common, and come here for the rest, which includes every
//! fault. So a new instruction needs only an arm here to work in both.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use bpvm_model::bytecode::{Condition, Dispatch, Instruction, Operand, Register};
use bpvm_model::error::{Error, Result, error, guarded};
use bpvm_model::fault::Fault;
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{ClassId, Slot, SlotKind};

use super::Machine;
use super::frame::Frame;
use crate::heap::new_text;
use crate::heap::{
    ArrayPlace, CellRef, CollectorStress, DelegateRef, ObjectRef, ValueRef, insert_entry,
    new_delegate, order_text, text_of, values_equal,
};
use crate::image::{CellKind, CellLayout, Code, Link, Linked, LinkedClass};

/// The first object that is not of a class.
///
/// # Safety
/// The slot must be an array of objects.
#[inline(always)]
pub(super) unsafe fn stranger_among(array: Slot, wanted: &LinkedClass) -> Option<ObjectRef> {
    // SAFETY: each element is zero or an object that the array keeps alive.
    unsafe {
        let array = CellRef::from_slot(array)?;
        let mut objects =
            (0..array.length()).filter_map(|index| ObjectRef::from_slot(*array.element(index)));
        objects.find(|object| !object.class().is_a(wanted))
    }
}

impl Machine {
    /// Runs the frame's current instruction, which must not be a jump or a return.
    ///
    /// # Safety
    /// The frame must hold the instruction's operands. If the instruction may collect, the frame
    /// must also be linked, and hold its roots.
    pub(crate) unsafe fn execute(&mut self, frame: Frame) -> Result<()> {
        let function = frame.function();
        let code = function.code().expect("a frame belongs to a script function");
        let position = code.position_of(frame.header().op);
        if self.collector.stress() == CollectorStress::AlwaysMarking && code.may_collect(position) {
            self.keep_marking_half_done();
        }
        let pins = self.roots.pin_count();
        // SAFETY: the frame holds this instruction's operands, and is linked if it may collect. The
        // guard is for host types' `Clone`, `Hash` and `Drop`, which run in here.
        let outcome = guarded(|| unsafe { self.execute_at(frame, code, position) });
        self.roots.unpin_to(pins);
        outcome
    }

    unsafe fn execute_at(&mut self, frame: Frame, code: &Code, position: usize) -> Result<()> {
        use Instruction as I;
        let registers = frame.registers();
        // SAFETY: the verifier has checked each operand's type, and the linker made each link.
        unsafe {
            match (&code.bytecode.instructions[position], &code.links[position]) {
                (I::Int { operation, result, left, right }, _) => {
                    let left = frame.get(*left) as i64;
                    let right = match *right {
                        Operand::Register(right) => frame.get(right) as i64,
                        Operand::Constant(right) => right,
                    };
                    let Some(value) = operation.apply(left, right) else {
                        return Err(error!(
                            FaultKind::DivideByZero,
                            "cannot divide {left} by zero"
                        ));
                    };
                    frame.set(*result, value as Slot);
                }
                (&I::Geometry { operation, width, result, left, right }, _) => {
                    let left = frame.at(left);
                    let right = frame.at(right);
                    let value = match width {
                        2 => &operation.apply::<2>(*left.cast(), *right.cast())[..],
                        _ => &operation.apply::<3>(*left.cast(), *right.cast()),
                    };
                    let width = operation.result_width(value.len());
                    frame.at(result).copy_from(value.as_ptr().cast(), width);
                }
                (I::Equal { result, left, right, .. }, Link::Kinds(kinds)) => {
                    frame.set(
                        *result,
                        values_equal(self, frame.at(*left), frame.at(*right), kinds)?.into(),
                    );
                }
                (I::Order { result, left, right }, _) => {
                    let order = order_text(self, frame.get(*left), frame.get(*right))?;
                    frame.set(*result, order as i64 as Slot);
                }
                (I::Call { dispatch, .. }, Link::Call(site)) => {
                    let callee = self.resolve_call(site, registers)?;
                    let is_told = !callee.function.is_remote
                        && frame.function().is_made_known_to(callee.function);
                    self.call.caller = is_told.then(|| (frame.function(), position));
                    self.remote.is_unrouted =
                        callee.function.is_remote && *dispatch == Dispatch::Direct;
                    let outcome = self.call_from(site, registers, callee);
                    self.remote.is_unrouted = false;
                    self.call.caller = None;
                    outcome?;
                }
                (I::Invoke { delegate, .. }, Link::Call(site)) => {
                    self.call_from(site, registers, self.resolve_delegate(frame.get(*delegate))?)?;
                }
                (I::Fail { kind, message }, _) => {
                    return Err(Error::new(*kind, text_of(frame.get(*message))));
                }
                (I::Report {}, _) => {
                    if let Some(error) = self.call.held_faults.pop() {
                        self.report_unless_limit(Err(error))?;
                    }
                }
                (I::Pay { steps }, _) => self.charge(*steps as usize)?,
                (I::Rethrow {}, _) => {
                    let nothing = || error!(FaultKind::Native, "there is no fault to raise again");
                    return Err(self.call.held_faults.pop().unwrap_or_else(nothing));
                }
                (&I::Catch { kind, message }, _) => {
                    let fault = self.take_caught_fault()?;
                    let name = new_text(self, self.heap.layouts.name, &fault.kind().to_string())?;
                    self.heap.replace(frame.at(kind), name);
                    let text = new_text(self, self.heap.layouts.string, fault.message())?;
                    self.heap.replace(frame.at(message), text);
                }
                (I::Load { result, .. }, Link::Path(path)) => {
                    self.load(path, registers, frame.at(*result))?
                }
                (I::Store { value, .. }, Link::Path(path)) => {
                    self.store(path, registers, frame.at(*value))?
                }
                (I::Length { result, .. }, Link::Path(path)) => {
                    frame.set(*result, self.length(path, registers)? as Slot);
                }
                (I::Container { operation, arguments, result, .. }, Link::Path(path)) => {
                    let operand =
                        |index: usize| arguments.get(index).map_or(registers.0, |it| frame.at(*it));
                    let result = result.map_or(registers.0, |result| frame.at(result));
                    self.container(*operation, path, registers, [operand(0), operand(1)], result)?;
                }
                (I::Collect { result, items }, Link::Layout(layout)) => {
                    let built = self.build(|machine, place| {
                        machine.collect_items(frame, *layout, items, place)
                    })?;
                    self.heap.replace(frame.at(*result), built);
                }
                (I::Format { result, parts }, Link::Layout(layout)) => {
                    let text = self.format(
                        parts,
                        |register, ty| ValueRef::new(registers.at(register), ty),
                        *layout,
                    )?;
                    self.heap.replace(frame.at(*result), text);
                }
                (I::Delegate { result, .. }, Link::Call(site)) => {
                    let function = Linked::to(self.resolve_call(site, registers)?.function);
                    let delegate = new_delegate(
                        self,
                        function,
                        site.arguments.iter().map(|it| frame.get(*it)),
                    )?;
                    self.heap.replace(frame.at(*result), delegate);
                }
                (I::With { result, delegate, .. }, Link::Call(site)) => {
                    let Some(old) = DelegateRef::from_slot(frame.get(*delegate)) else {
                        return Err(error!(FaultKind::NoneAccess, "cannot use `With` of none"));
                    };
                    let added = site.arguments.iter().map(|register| frame.get(*register));
                    let delegate = new_delegate(
                        self,
                        old.function(),
                        old.bound().iter().copied().chain(added),
                    )?;
                    self.heap.replace(frame.at(*result), delegate);
                }
                (instruction, link) => self.execute_on_object(frame, code, instruction, link)?,
            }
        }
        Ok(())
    }

    fn take_caught_fault(&mut self) -> Result<Fault> {
        let held = self.call.held_faults.pop();
        let fault = held
            .ok_or_else(|| error!(FaultKind::Native, "there is no fault to catch"))?
            .into_fault();
        if fault.is_cancellation { Err(fault.into()) } else { Ok(fault) }
    }

    unsafe fn execute_on_object(
        &mut self,
        frame: Frame,
        code: &Code,
        instruction: &Instruction,
        link: &Link,
    ) -> Result<()> {
        use Instruction as I;
        // SAFETY: the verifier has checked each operand's type.
        unsafe {
            let class_in = |register: Register, purpose: &str| {
                Linked::<LinkedClass>::from_slot(frame.get(register)).ok_or_else(|| {
                    error!(FaultKind::NoneAccess, "cannot {purpose} a class that is none")
                })
            };
            let object_in = |register: Register| ObjectRef::from_slot(frame.get(register));
            match *instruction {
                I::New { result, class } => {
                    frame.set(
                        result,
                        self.instantiate(&*class_in(class, "create")?, None)?.to_slot(),
                    );
                }
                I::SkipNew { result, class } => {
                    let class = class_in(class, "create")?;
                    let defaults = self.defaults(&class);
                    self.population.take_number(class.id);
                    frame.set(result, defaults.to_slot());
                }
                I::Construct { object, creator } => {
                    let object = self.usable(frame.get(object), "Construct")?;
                    self.construct(object, creator.and_then(object_in))?
                }
                I::Narrow { result, source, class } => {
                    let kind = code.kinds[source.index()];
                    self.check_all_are(frame.get(source), kind, class)?;
                    self.heap.assign(frame.at(result), frame.at(source), &[kind]);
                }
                I::Defaults { result, class } => {
                    frame.set(
                        result,
                        self.defaults(&*class_in(class, "read the defaults of")?).to_slot(),
                    );
                }
                I::Cast { result, source, class } => {
                    let value = frame.get(source);
                    frame.set(
                        result,
                        if self.is(value, code.kinds[source.index()], class) { value } else { 0 },
                    );
                }
                I::IsOfClass { result, source, class } => {
                    let wanted = Linked::<LinkedClass>::from_slot(frame.get(class));
                    let kind = code.kinds[source.index()];
                    frame.set(
                        result,
                        wanted.is_some_and(|it| self.is(frame.get(source), kind, it.id)).into(),
                    );
                }
                I::Weaken { result, source } => {
                    frame.set(result, object_in(source).map_or(0, |it| self.weaken(it)))
                }
                I::Strengthen { result, source } => {
                    frame.set(
                        result,
                        self.strengthen(frame.get(source)).map_or(0, ObjectRef::to_slot),
                    );
                }
                _ => self.execute_wait(frame, instruction, link)?,
            }
        }
        Ok(())
    }

    /// # Safety
    /// The frame must hold the condition's operands.
    #[inline]
    pub(crate) unsafe fn test(&self, frame: Frame, condition: &Condition) -> bool {
        // SAFETY: the frame holds the condition's registers, and the verifier has checked their
        // types.
        unsafe {
            let float = |register| f64::from_bits(frame.get(register));
            match *condition {
                Condition::Set(source) => frame.get(source) != 0,
                Condition::Same(left, right) => frame.get(left) == frame.get(right),
                Condition::Valid(object) => {
                    ObjectRef::from_slot(frame.get(object)).is_some_and(ObjectRef::is_valid)
                }
                Condition::Is(source, class) => frame.function().code().is_some_and(|code| {
                    self.is(frame.get(source), code.kinds[source.index()], class)
                }),
                Condition::Int(comparison, left, right) => {
                    let right = match right {
                        Operand::Register(right) => frame.get(right) as i64,
                        Operand::Constant(right) => right,
                    };
                    comparison.holds(frame.get(left) as i64, right)
                }
                Condition::Float(comparison, left, right) => {
                    let right = match right {
                        Operand::Register(right) => float(right),
                        Operand::Constant(right) => right,
                    };
                    comparison.holds(float(left), right)
                }
            }
        }
    }

    /// The slot is an object if its kind says so, and otherwise a class.
    unsafe fn is(&self, slot: Slot, kind: SlotKind, wanted: ClassId) -> bool {
        // SAFETY: the slot is a live object if its kind says so, and otherwise a class.
        let class = unsafe {
            match kind {
                SlotKind::Object => {
                    ObjectRef::from_slot(slot).filter(|it| it.is_valid()).map(ObjectRef::class)
                }
                _ => Linked::<LinkedClass>::from_slot(slot),
            }
        };
        class.is_some_and(|class| class.is_a(self.image().class(wanted)))
    }

    /// The slot is an object if its kind says so, and otherwise an array of objects or of classes.
    unsafe fn check_all_are(&self, slot: Slot, kind: SlotKind, wanted: ClassId) -> Result<()> {
        let wanted = self.image().class(wanted);
        if kind == SlotKind::Cell {
            // SAFETY: of the arrays that can be narrowed, only one of classes is not traced.
            let stranger = unsafe {
                CellRef::from_slot(slot).and_then(|array| {
                    let classes = (0..array.length()).filter_map(|index| {
                        Linked::<LinkedClass>::from_slot(*array.element(index))
                    });
                    { classes }.find(|class| !class.is_a(wanted))
                })
            };
            return stranger.map_or(Ok(()), |class| {
                Err(error!(
                    FaultKind::Native,
                    "the native gave `{}`, which is not a `{}`",
                    class.name(),
                    wanted.name()
                ))
            });
        }
        // SAFETY: the slot is a live object if its kind says so, and otherwise an array whose
        // elements are objects.
        let stranger = unsafe {
            match kind {
                SlotKind::Object => {
                    ObjectRef::from_slot(slot).filter(|it| !it.class().is_a(wanted))
                }
                _ => stranger_among(slot, wanted),
            }
        };
        stranger.map_or(Ok(()), |object| {
            let name = self.population.objects.name(object);
            let wanted = wanted.name();
            Err(error!(FaultKind::Native, "the native gave {name}, which is not a `{wanted}`"))
        })
    }

    /// Builds a container in a slot of its own, and frees it if that fails. Nothing roots that
    /// slot, so the objects that go into it must be rooted elsewhere.
    pub(crate) fn build(
        &mut self,
        fill: impl FnOnce(&mut Self, *mut Slot) -> Result<()>,
    ) -> Result<Slot> {
        let mut built = 0;
        let outcome = guarded(|| fill(self, &raw mut built));
        // SAFETY: the slot owns whatever was put into it.
        outcome.map(|()| built).inspect_err(|_| unsafe { self.heap.release(built) })
    }

    unsafe fn collect_items(
        &mut self,
        frame: Frame,
        layout: Linked<CellLayout>,
        items: &[Register],
        place: *mut Slot,
    ) -> Result<()> {
        self.charge(items.len())?;
        // SAFETY: the items are the container's elements, or its keys and values in turn.
        unsafe {
            if layout.kind == CellKind::Array {
                let array = ArrayPlace::new(place, layout);
                array.reserve(self, items.len())?;
                for item in items {
                    array.push(self, frame.at(*item))?;
                }
                return Ok(());
            }
            for entry in items.chunks(if layout.value().is_empty() { 1 } else { 2 }) {
                let (value, _) = insert_entry(self, place, layout, frame.at(entry[0]))?;
                self.heap.assign(value, frame.at(entry[entry.len() - 1]), layout.value());
            }
        }
        Ok(())
    }
}
