//! Every kind of op, and which of them are fused in pairs.
//!
//! Each is described once. A macro writes its handler, and a superinstruction for each common pair,
//! which saves a dispatch.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use std::hint::cold_path;

use bpvm_model::bytecode::{
    Condition, FloatOperation, GeometryOperation, Instruction, IntOperation, PlaceRoot, Register,
    UnaryOperation,
};
use bpvm_model::types::{SLOT_BYTES, Slot};

use super::dispatch::{Cursor, Handler, Pause, Step, Then, pair, single};
use crate::exec::Machine;
use crate::exec::call::Callee;
use crate::exec::frame::Frame;
use crate::heap::{
    CellRef, DelegateRef, LONGEST_FREE_TEXT, ObjectRef, TableRef, ValueRef, copy_slots, key_steps,
    length_of, retain, same_text, text_of,
};
use crate::image::{
    CELL_HEADER_BYTES, CallSite, Divisor, Function, Hop, HostScalar, Link, Linked, LinkedClass,
    Path,
};

/// `leading` steps go on at the next op, and begin or end pairs. `trailing` ones only end pairs.
macro_rules! steps {
    (
        |$machine:ident, $at:ident, $frame:ident, $op:ident|
        leading { $($leading:ident => $leading_body:expr;)* }
        trailing { $($trailing:ident => $trailing_body:expr;)* }
        alone { $($alone:ident => $alone_body:expr;)* }
    ) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum OpKind { $($leading,)* $($trailing,)* $($alone,)* }

        steps! { @each |$machine, $at, $frame, $op|
            $($leading => $leading_body;)* $($trailing => $trailing_body;)* $($alone => $alone_body;)*
        }

        impl OpKind {
            /// The handler for an op of this kind that has `next` after it.
            pub fn handler(self, next: Option<Self>) -> Handler {
                match self {
                    $(Self::$leading => Self::after::<$leading>(next),)*
                    $(Self::$trailing => single::<$trailing>,)*
                    $(Self::$alone => single::<$alone>,)*
                }
            }

            fn after<First: Step>(next: Option<Self>) -> Handler {
                match next {
                    $(Some(Self::$leading) => pair::<First, $leading>,)*
                    $(Some(Self::$trailing) => pair::<First, $trailing>,)*
                    _ => single::<First>,
                }
            }
        }
    };
    (@each |$machine:ident, $at:ident, $frame:ident, $op:ident| $($name:ident => $body:expr;)*) => {$(
        struct $name;

        #[allow(unused_variables, reason = "most steps need only some of these")]
        impl Step for $name {
            #[cfg_attr(optimised, inline(always))]
            unsafe fn run($machine: &mut Machine, $at: Cursor) -> Option<Then> {
                // SAFETY: the op was lowered for this step from a verified instruction. So its
                // registers exist and have the types that the step takes them for, and its offsets
                // and jumps are in range.
                unsafe {
                    let $frame = $at.frame;
                    let $op = $at.operands();
                    Some($body.into())
                }
            }
        }
    )*};
}

/// A step with no value goes on at the next op.
impl From<()> for Then {
    #[inline(always)]
    fn from((): ()) -> Self {
        Self::Next
    }
}

/// A step that gives a bool jumps if it is true.
impl From<bool> for Then {
    #[inline(always)]
    fn from(jumps: bool) -> Self {
        if !jumps {
            return Self::Next;
        }
        // This keeps it a branch. After a conditional move, the next op would wait for the test.
        cold_path();
        Self::Jump
    }
}

#[inline(always)]
fn int(bits: Slot) -> i64 {
    bits as i64
}

#[inline(always)]
fn float(bits: Slot) -> f64 {
    f64::from_bits(bits)
}

/// `as f64`. On x86 that instruction waits for whatever the last op left in its register, so small
/// numbers are added to the digits of a float that counts in ones instead.
#[inline(always)]
fn to_float(number: i64) -> f64 {
    const ONES: f64 = (3u64 << 51) as f64;
    if i32::try_from(number).is_err() {
        cold_path();
        return number as f64;
    }
    f64::from_bits(ONES.to_bits().wrapping_add_signed(number)) - ONES
}

#[inline(always)]
unsafe fn linked<'vm, T: 'vm>(address: Slot) -> &'vm T {
    // SAFETY: the caller gives a constant that was lowered from a `T`.
    unsafe { Linked::<T>::from_slot(address).unwrap_unchecked().as_ref() }
}

/// A property of `self`, which the call has checked.
#[inline(always)]
unsafe fn own(at: Cursor) -> *mut Slot {
    // SAFETY: the caller gives an op of a method, whose first register is its object.
    unsafe {
        ObjectRef::from_slot(*at.frame.registers().0).unwrap_unchecked().at(at.operands().offset)
    }
}

/// A slot of an element: `second` is the index, `number` the stride, and `constant` the slot's offset.
#[inline(always)]
unsafe fn in_array(at: Cursor, slot: Slot, changes: bool) -> Option<*mut Slot> {
    // SAFETY: the caller gives the array that the op indexes.
    unsafe {
        let op = at.operands();
        let element = element(array(slot, changes)?, at.frame.get(op.second), op.number as usize)?;
        Some(element.byte_add(op.constant as usize))
    }
}

#[inline(always)]
unsafe fn geometry<const WIDTH: usize>(at: Cursor, operation: GeometryOperation) -> Option<()> {
    // SAFETY: the caller gives this operation on so many components.
    unsafe {
        let op = at.operands();
        let mut left = [0.0; WIDTH];
        let mut right = [0.0; WIDTH];
        // Volatile, or two axes would be loaded at once, which has to wait for the two stores before it.
        for axis in 0..WIDTH {
            left[axis] = at.frame.at(op.first).add(axis).cast::<f64>().read_volatile();
            right[axis] = at.frame.at(op.second).add(axis).cast::<f64>().read_volatile();
        }
        let result = operation.apply_usually(left, right)?;
        for axis in 0..operation.result_width(WIDTH) {
            at.frame.at(op.value).add(axis).cast::<f64>().write_volatile(*result.get(axis)?);
        }
    }
    Some(())
}

/// Stands for three ops, one for each axis from `value` and `first` on, and jumps over the other two.
#[inline(always)]
unsafe fn each_axis(at: Cursor, operation: impl Fn(f64, usize) -> f64) -> Then {
    // SAFETY: the three ops' registers are floats that follow each other.
    unsafe {
        let op = at.operands();
        let value = at.frame.at(op.value).cast::<f64>();
        let first = at.frame.at(op.first).cast::<f64>();
        for axis in 0..3 {
            value.add(axis).write_volatile(operation(first.add(axis).read_volatile(), axis));
        }
    }
    Then::Goto(at.plus(3))
}

#[inline(always)]
fn jump_back(machine: &mut Machine) -> Then {
    machine.budget.spend(1);
    if machine.budget.can_spend(0) {
        return Then::Jump;
    }
    cold_path();
    Then::Pause(Pause::OutOfFuel)
}

steps! { |machine, at, frame, op|
    leading {
        Set => frame.set(op.value, op.constant);
        Duplicate => frame.set(op.value, frame.get(op.first));
        Add => frame.set(op.value, frame.get(op.first).wrapping_add(frame.get(op.second)));
        Subtract => frame.set(op.value, frame.get(op.first).wrapping_sub(frame.get(op.second)));
        Multiply => frame.set(op.value, frame.get(op.first).wrapping_mul(frame.get(op.second)));
        AddConstant => frame.set(op.value, frame.get(op.first).wrapping_add(op.constant));
        MultiplyConstant => frame.set(op.value, frame.get(op.first).wrapping_mul(op.constant));
        DivideConstant => {
            let divisor = linked::<Divisor>(op.constant);
            frame.set(op.value, divisor.quotient(int(frame.get(op.first))) as Slot)
        };
        AddFloat => frame.set_float(op.value, frame.float(op.first) + frame.float(op.second));
        SubtractFloat => frame.set_float(op.value, frame.float(op.first) - frame.float(op.second));
        MultiplyFloat => frame.set_float(op.value, frame.float(op.first) * frame.float(op.second));
        DivideFloat => frame.set_float(op.value, frame.float(op.first) / frame.float(op.second));
        AddFloatConstant => frame.set_float(op.value, frame.float(op.first) + float(op.constant));
        MultiplyFloatConstant =>
            frame.set_float(op.value, frame.float(op.first) * float(op.constant));
        ToFloat => frame.set_float(op.value, to_float(int(frame.get(op.first))));
        GetOwnField => frame.set(op.value, *own(at));
        SetOwnField => *own(at) = frame.get(op.value);
        GetField => frame.set(op.value, *usable(frame.get(op.first))?.at(op.offset));
        SetField => *usable(frame.get(op.first))?.at(op.offset) = frame.get(op.value);
        GetElement => frame.set(op.value, *in_array(at, frame.get(op.first), false)?);
        SetElement => *in_array(at, frame.get(op.first), true)? = frame.get(op.value);
        GetOwnElement => frame.set(op.value, *in_array(at, *own(at), false)?);
        Length => frame.set(op.value, length_of(frame.get(op.first)) as Slot);
    }

    trailing {
        IfSame => frame.get(op.first) == frame.get(op.second);
        UnlessSame => frame.get(op.first) != frame.get(op.second);
        IfLess => int(frame.get(op.first)) < int(frame.get(op.second));
        UnlessLess => int(frame.get(op.first)) >= int(frame.get(op.second));
        IfSameConstant => frame.get(op.first) == op.constant;
        UnlessSameConstant => frame.get(op.first) != op.constant;
        IfLessConstant => int(frame.get(op.first)) < int(op.constant);
        UnlessLessConstant => int(frame.get(op.first)) >= int(op.constant);
        // In these `number` is the outcome that jumps.
        LessFloat => u32::from(frame.float(op.first) < frame.float(op.second)) == op.number;
        LessFloatConstant => u32::from(frame.float(op.first) < float(op.constant)) == op.number;
        GreaterFloatConstant => u32::from(frame.float(op.first) > float(op.constant)) == op.number;

        Jump => Then::Jump;
        Loop => jump_back(machine);
        Next => match int(frame.get(op.first)) {
            counter if counter < int(frame.get(op.second)) => {
                frame.set(op.first, (counter + 1) as Slot);
                jump_back(machine)
            }
            _ => {
                cold_path();
                Then::Next
            }
        };

        // The arguments are `first` to `third`. `offset` is the size of the calling frame.
        CallFunction => machine.call_with_operands(at, linked::<Function>(op.constant));
        CallVirtual => {
            let table = &usable(frame.get(op.first))?.class().virtual_table;
            machine.call_with_operands(at, table.get(op.number as usize)?)
        };
        // From a function with no counts to release and no `ref` parameters.
        Return => machine.leave_frame(frame);
        ReturnPlain => {
            *frame.header().destination = frame.get(op.value);
            machine.leave_frame(frame)
        };
        // Such as an `int?`.
        ReturnTwo => {
            copy_slots(frame.at(op.value), frame.header().destination, 2);
            machine.leave_frame(frame)
        };
    }

    alone {
        Shared => Then::Pause(Pause::Shared);
        Pay => spend(machine, op.number as usize)?;
        // It stands for as many copies as it jumps over.
        DuplicateRun => {
            copy_slots(frame.at(op.first), frame.at(op.value), op.offset as usize);
            Then::Jump
        };
        DuplicateWide => {
            frame.at(op.value).copy_from(frame.at(op.first), op.offset as usize);
            Then::Jump
        };
        Release => machine.heap.replace(frame.at(op.value), 0);
        SetCounted => machine.heap.replace(frame.at(op.value), retain(op.constant));
        DuplicateCounted => machine.heap.replace(frame.at(op.value), retain(frame.get(op.first)));

        RemainderConstant => {
            let divisor = linked::<Divisor>(op.constant);
            frame.set(op.value, divisor.remainder(int(frame.get(op.first))) as Slot)
        };
        Int => {
            let left = int(frame.get(op.first));
            let right = int(frame.get(op.second));
            frame.set(op.value, linked::<IntOperation>(op.constant).apply(left, right)? as Slot)
        };
        IntConstant => {
            let operation = IntOperation::ALL.get(op.number as usize)?;
            let left = frame.get(op.first);
            frame.set(op.value, operation.apply(int(left), int(op.constant))? as Slot)
        };
        Float => {
            let left = frame.float(op.first);
            let right = frame.float(op.second);
            frame.set_float(op.value, linked::<FloatOperation>(op.constant).apply(left, right))
        };
        FloatConstant => {
            let operation = FloatOperation::ALL.get(op.number as usize)?;
            frame.set_float(op.value, operation.apply(frame.float(op.first), float(op.constant)))
        };
        Sqrt => frame.set_float(op.value, frame.float(op.first).sqrt());
        NegateFloat => frame.set_float(op.value, -frame.float(op.first));
        Unary =>
            frame.set(op.value, linked::<UnaryOperation>(op.constant).apply(frame.get(op.first)));
        AddVector => each_axis(at, |left, axis| left + float(*frame.at(op.second).add(axis)));
        SubtractVector => each_axis(at, |left, axis| left - float(*frame.at(op.second).add(axis)));
        ScaleVector => each_axis(at, |left, _| left * frame.float(op.second));
        ScaleVectorConstant => each_axis(at, |left, _| left * float(op.constant));
        NegateVector => each_axis(at, |left, _| -left);
        Dot2 => geometry::<2>(at, GeometryOperation::Dot)?;
        Cross2 => geometry::<2>(at, GeometryOperation::Cross)?;
        Magnitude2 => geometry::<2>(at, GeometryOperation::Length)?;
        Distance2 => geometry::<2>(at, GeometryOperation::Distance)?;
        Normalize2 => geometry::<2>(at, GeometryOperation::Normalize)?;
        Dot3 => geometry::<3>(at, GeometryOperation::Dot)?;
        Cross3 => geometry::<3>(at, GeometryOperation::Cross)?;
        Magnitude3 => geometry::<3>(at, GeometryOperation::Length)?;
        Distance3 => geometry::<3>(at, GeometryOperation::Distance)?;
        Normalize3 => geometry::<3>(at, GeometryOperation::Normalize)?;

        Test => {
            let holds = machine.test(frame, linked::<Condition>(op.constant));
            frame.set(op.value, (u32::from(holds) == op.number).into())
        };
        If => u32::from(machine.test(frame, linked::<Condition>(op.constant))) == op.number;
        Valid => {
            let object = ObjectRef::from_slot(frame.get(op.first));
            u32::from(object.is_some_and(ObjectRef::is_valid)) == op.number
        };

        CallOut => machine.call_out(at, linked::<CallSite>(op.constant))?;
        CallAny => {
            let site = linked::<CallSite>(op.constant);
            machine.call_with_site(at, site, site.callee(frame.registers())?)
        };
        Invoke => {
            let callee = Callee::of(DelegateRef::from_slot(frame.get(op.first))?)?;
            machine.call_with_site(at, linked::<CallSite>(op.constant), callee)
        };
        ReturnAny => {
            machine.return_any(frame, op.value);
            machine.leave_frame(frame)
        };

        New => {
            let class = Linked::<LinkedClass>::from_slot(frame.get(op.first))?;
            frame.set(op.value, machine.instantiate_quickly(&class)?.to_slot())
        };
        SkipNew => {
            let class = Linked::<LinkedClass>::from_slot(frame.get(op.first))?;
            frame.set(op.value, machine.skip_object(&class)?.to_slot())
        };
        // `first` is the delegate whose arguments are being fixed, if `number` is 1.
        MakeDelegate => {
            let old = (op.number == 1).then(|| frame.get(op.first));
            let site = linked::<CallSite>(op.constant);
            let delegate = machine.make_delegate_quickly(site, frame.registers(), old)?;
            machine.heap.replace(frame.at(op.value), delegate)
        };
        SetObjectField => {
            let object = usable(frame.get(op.first))?;
            machine.before_change(object);
            *object.at(op.offset) = frame.get(op.value)
        };
        GetHostField => {
            let field = usable(frame.get(op.first))?.at(op.offset);
            frame.set(op.value, linked::<HostScalar>(op.constant).load(field).ok()?)
        };
        SetHostField => {
            let scalar = linked::<HostScalar>(op.constant);
            let value = frame.get(op.value);
            // `number` is 1 for a property that is watched.
            if op.number == 1 && machine.needs_barrier(usable(frame.get(op.first))?) {
                return None;
            }
            scalar.check(value).ok()?;
            scalar.store(usable(frame.get(op.first))?.at(op.offset), value)
        };
        GetPacked =>
            frame.set(op.value, (*in_array(at, frame.get(op.first), false)?.cast::<u8>()).into());
        SetPacked => *in_array(at, frame.get(op.first), true)?.cast() = frame.get(op.value) as u8;
        GetCountedField => {
            let cell = *usable(frame.get(op.first))?.at(op.offset);
            machine.heap.replace(frame.at(op.value), retain(cell))
        };
        GetCountedElement => {
            let cell = *in_array(at, frame.get(op.first), false)?;
            machine.heap.replace(frame.at(op.value), retain(cell))
        };
        // In these two `offset` is the width of a value with no counts.
        GetElements => {
            let element = in_array(at, frame.get(op.first), false)?;
            copy_slots(element, frame.at(op.value), op.offset as usize)
        };
        SetElements => {
            let element = in_array(at, frame.get(op.first), true)?;
            copy_slots(frame.at(op.value), element, op.offset as usize)
        };
        // The same where `third` has a bit for each slot that is counted.
        GetCountedElements => {
            let element = in_array(at, frame.get(op.first), false)?;
            let mut counted = op.third.0;
            while counted != 0 {
                let slot = counted.trailing_zeros() as usize;
                machine.heap.replace(frame.at(op.value).add(slot), retain(*element.add(slot)));
                counted &= counted - 1;
            }
            copy_slots(element, frame.at(op.value), op.offset as usize)
        };
        // In these two `third` is the width, and the array a property of `self` that needs no barrier.
        GetOwnElements =>
            copy_slots(in_array(at, *own(at), false)?, frame.at(op.value), op.third.index());
        SetOwnElements =>
            copy_slots(frame.at(op.value), in_array(at, *own(at), true)?, op.third.index());
        OwnLength => frame.set(op.value, length_of(*own(at)) as Slot);
        SameName => {
            let right = short(frame.get(op.second))?;
            frame.set(op.value, machine.heap.same_name_by_hash(frame.get(op.first), right).into())
        };
        SameString => {
            let [left, right] = [frame.get(op.first), short(frame.get(op.second))?];
            frame.set(op.value, (left == right || same_text(left, right)).into())
        };
        Order => {
            let left = text_of(frame.get(op.first));
            let right = text_of(short(frame.get(op.second))?);
            let order = left.bytes().cmp(right.bytes());
            frame.set(op.value, order as i64 as Slot)
        };
        // `first` is a map or a set, and `second` a position in it.
        NextEntry => {
            let table = TableRef::from_slot(frame.get(op.first));
            let next = table.and_then(|table| table.next_entry(frame.get(op.second) as usize));
            frame.set(op.value, next.map_or(Slot::MAX, |position| position as Slot))
        };
        KeyAt => {
            let table = with_entry(frame.get(op.first), frame.get(op.second))?;
            let key = table.key_at(frame.get(op.second) as usize);
            machine.heap.assign(frame.at(op.value), key, table.layout().key())
        };
        ValueAt => {
            let table = with_entry(frame.get(op.first), frame.get(op.second))?;
            let value = table.value_at(frame.get(op.second) as usize);
            machine.heap.assign(frame.at(op.value), value, table.layout().value())
        };
        // These find their instruction by its position, which is `number`.
        Format => machine.format_in_place(frame, op.number as usize)?;
        Collect => machine.collect_in_place(frame, op.number as usize)?;
        Listener => {
            let listeners = array(frame.get(op.first), false)?;
            let listener = DelegateRef::from_slot(*element(listeners, frame.get(op.second), SLOT_BYTES)?);
            let delegate = listener.filter(|it| it.is_listening()).map_or(0, |it| it.to_slot());
            machine.heap.replace(frame.at(op.value), retain(delegate))
        };

        // These walk the path in `constant`. `number` is the width of a value with no counts.
        Load => {
            let place = locate(machine, frame, linked::<Path>(op.constant), false)?;
            copy_slots(place, frame.at(op.value), op.number as usize)
        };
        Store => {
            let place = locate(machine, frame, linked::<Path>(op.constant), true)?;
            copy_slots(frame.at(op.value), place, op.number as usize)
        };
        LoadCounted => {
            let place = locate(machine, frame, linked::<Path>(op.constant), false)?;
            machine.heap.replace(frame.at(op.value), retain(*place))
        };
        LengthAt => {
            let place = locate(machine, frame, linked::<Path>(op.constant), false)?;
            frame.set(op.value, length_of(*place) as Slot)
        };
        LoadAny => {
            let path = linked::<Path>(op.constant);
            let place = locate_any(machine, frame, path, path.hops.len(), false)?;
            machine.heap.assign(frame.at(op.value), place, &path.kinds)
        };
        StoreAny => {
            let path = linked::<Path>(op.constant);
            let place = locate_for_store(machine, frame, path)?;
            machine.heap.assign(place, frame.at(op.value), &path.kinds)
        };
        Has => {
            let found = look_up(machine, frame, linked::<Path>(op.constant), op.first)?;
            frame.set(op.value, found.is_some().into())
        };
        // `second` is the default.
        Get => {
            let path = linked::<Path>(op.constant);
            let value = look_up(machine, frame, path, op.first)?.unwrap_or(frame.at(op.second));
            machine.heap.assign(frame.at(op.value), value, path.layout()?.value())
        };
        // `number` is 1 for `Contains`, and 0 for `Find`.
        Search => {
            let found = search(machine, frame, linked::<Path>(op.constant), op.first)?;
            let index = found.map_or(Slot::MAX, |index| index as Slot);
            frame.set(op.value, if op.number == 1 { found.is_some().into() } else { index })
        };
        AppendText => {
            let path = linked::<Path>(op.constant);
            let place = locate_any(machine, frame, path, path.hops.len(), true)?;
            *place = machine.append_quickly(*place, frame.get(op.first))?
        };
        Push => {
            let path = linked::<Path>(op.constant);
            let place = locate_any(machine, frame, path, path.hops.len(), true)?;
            let cell = match array(*place, true) {
                Some(cell) if cell.length() < cell.capacity() => cell,
                _ => grow(machine, place, path)?,
            };
            cell.push_slots(frame.at(op.first))
        };
        Pop => {
            let cell = array(*locate(machine, frame, linked::<Path>(op.constant), true)?, true)?;
            let last = cell.length().checked_sub(1)?;
            let popped = element(cell, last as Slot, op.number as usize * SLOT_BYTES)?;
            copy_slots(popped, frame.at(op.value), op.number as usize);
            cell.set_length(last)
        };
        Swap => {
            let cell = array(*locate(machine, frame, linked::<Path>(op.constant), true)?, true)?;
            let at = |index| element(cell, frame.get(index), op.number as usize * SLOT_BYTES);
            let first = at(op.first)?;
            let second = at(op.second)?;
            for slot in 0..op.number as usize {
                first.add(slot).swap(second.add(slot));
            }
        };
    }
}

// The fast ways to properties and elements. `None` leaves the op to shared code.
// Each of these takes slots and paths that the verifier has checked. That is why they are unsafe.

#[inline(always)]
unsafe fn usable(object: Slot) -> Option<ObjectRef> {
    // SAFETY: the caller gives an object's register.
    unsafe { ObjectRef::from_slot(object) }.filter(|object| object.is_usable())
}

/// An array that is there, and that is unshared if it `changes`.
#[inline(always)]
unsafe fn array(slot: Slot, changes: bool) -> Option<CellRef> {
    // SAFETY: the caller gives an array.
    unsafe { CellRef::from_slot(slot) }.filter(|cell| !changes || cell.count() == 1)
}

#[inline(always)]
fn element(array: CellRef, index: Slot, stride: usize) -> Option<*mut Slot> {
    (index < array.length() as Slot).then(|| array.at(CELL_HEADER_BYTES + index as usize * stride))
}

/// The end of a path that only indexes script arrays.
#[inline(always)]
unsafe fn locate(machine: &Machine, frame: Frame, path: &Path, changes: bool) -> Option<*mut Slot> {
    // SAFETY: the frame holds the verified path's operands. Each hop leads to a value of the next
    // hop's type.
    unsafe {
        let mut address = root_of(machine, frame, path, changes)?;
        for (hop, offset) in &path.hops {
            let Hop::Element { index, stride, .. } = *hop else { return None };
            let element = element(array(*address, changes)?, frame.get(index), stride)?;
            address = element.byte_offset(*offset as isize);
        }
        Some(address)
    }
}

#[inline(always)]
unsafe fn root_of(
    machine: &Machine,
    frame: Frame,
    path: &Path,
    changes: bool,
) -> Option<*mut Slot> {
    // SAFETY: the frame holds the verified path's root.
    unsafe {
        Some(match path.root {
            PlaceRoot::Register(register) => frame.at(register).byte_offset(path.offset as isize),
            PlaceRoot::Property(object, _) => {
                let object = usable(frame.get(object))?;
                if changes && path.needs_barrier && machine.needs_barrier(object) {
                    return None;
                }
                object.at(path.offset)
            }
        })
    }
}

/// The end of a path's first so many hops, which may look up keys in script maps too.
#[inline(always)]
unsafe fn locate_any(
    machine: &Machine,
    frame: Frame,
    path: &Path,
    hops: usize,
    changes: bool,
) -> Option<*mut Slot> {
    // SAFETY: the frame holds the verified path's operands. Each hop leads to a value of the next hop's type.
    unsafe {
        let mut address = root_of(machine, frame, path, changes)?;
        for (hop, offset) in path.hops.get(..hops)? {
            let cell = array(*address, changes)?;
            address = match *hop {
                Hop::Element { index, stride, .. } => element(cell, frame.get(index), stride)?,
                Hop::Entry(key, ..) => value_of(machine, cell.to_slot(), frame.at(key))??,
                _ => return None,
            }
            .byte_offset(*offset as isize);
        }
        Some(address)
    }
}

/// The slots of a key's value, if the table has it. The outer `None` is for a key that costs steps.
#[inline(never)]
unsafe fn value_of(machine: &Machine, table: Slot, key: *const Slot) -> Option<Option<*mut Slot>> {
    // SAFETY: the caller gives a map or a set, and a key for it.
    unsafe {
        let Some(table) = TableRef::from_slot(table) else { return Some(None) };
        (key_steps(table.layout().key(), key) == 0).then(|| machine.heap.find_value(table, key))
    }
}

/// The end of a path, with its last key added if that is missing.
#[inline(always)]
unsafe fn locate_for_store(machine: &mut Machine, frame: Frame, path: &Path) -> Option<*mut Slot> {
    // SAFETY: the frame holds the verified path's operands.
    unsafe {
        let hops = path.hops.len() - usize::from(path.ends_at_key);
        let place = locate_any(machine, frame, path, hops, true)?;
        let Some((Hop::Entry(key, ..), _)) = path.hops.get(hops) else { return Some(place) };
        let table = TableRef::from_slot(*place).filter(|table| table.count() == 1)?;
        value_of(machine, *place, frame.at(*key))?
            .or_else(|| machine.heap.add_missing_key(table, frame.at(*key)))
    }
}

#[inline(always)]
unsafe fn look_up(
    machine: &Machine,
    frame: Frame,
    path: &Path,
    key: Register,
) -> Option<Option<*mut Slot>> {
    // SAFETY: the path ends at a map or a set, and the register begins a key for it.
    unsafe {
        value_of(machine, *locate_any(machine, frame, path, path.hops.len(), false)?, frame.at(key))
    }
}

#[inline(never)]
unsafe fn search(
    machine: &mut Machine,
    frame: Frame,
    path: &Path,
    value: Register,
) -> Option<Option<usize>> {
    // SAFETY: the path ends at an array or at a host's list of text, and the register begins one of its elements.
    unsafe {
        let place = locate_any(machine, frame, path, path.hops.len(), false)?;
        if path.text_list.is_some() {
            return machine.find_host_text_quickly(path, place.cast(), frame.get(value));
        }
        let Some(array) = CellRef::from_slot(*place) else { return Some(None) };
        // A search that the quantum may not have the steps for is made only once, in shared code.
        let (found, steps) = machine.heap.search(
            Some(array).filter(|it| machine.budget.can_spend(it.length()))?,
            frame.at(value),
        )?;
        machine.budget.spend(steps);
        Some(found)
    }
}

#[inline(never)]
unsafe fn grow(machine: &mut Machine, place: *mut Slot, path: &Path) -> Option<CellRef> {
    // SAFETY: the path ends at this place, which holds an array and owns its count.
    unsafe {
        machine.make_room_quickly(*place, path.layout?, 1).inspect(|cell| *place = cell.to_slot())
    }
}

#[inline(always)]
unsafe fn with_entry(table: Slot, position: Slot) -> Option<TableRef> {
    // SAFETY: the caller gives a map or a set.
    unsafe { TableRef::from_slot(table) }.filter(|table| table.has_entry_at(position as usize))
}

/// Text that can be compared for no steps.
#[inline(always)]
unsafe fn short(text: Slot) -> Option<Slot> {
    // SAFETY: the caller gives a string or a name.
    (unsafe { length_of(text) } <= LONGEST_FREE_TEXT).then_some(text)
}

#[inline(always)]
fn spend(machine: &mut Machine, steps: usize) -> Option<()> {
    machine.budget.can_spend(steps).then(|| machine.budget.spend(steps))
}

impl Machine {
    #[inline(never)]
    unsafe fn format_in_place(&mut self, frame: Frame, position: usize) -> Option<()> {
        let function = frame.function();
        let code = function.code()?;
        let (Instruction::Format { result, parts }, Link::Layout(layout)) =
            (&code.bytecode.instructions[position], &code.links[position])
        else {
            return None;
        };
        // SAFETY: the verifier has checked each operand's type, and the result is text of this layout.
        unsafe {
            let text = self.format_quickly(
                parts,
                |register, ty| ValueRef::new(frame.at(register), ty),
                *layout,
            )?;
            self.heap.replace(frame.at(*result), text);
        }
        Some(())
    }

    /// For an array that is not empty, and whose elements are not packed.
    #[inline(never)]
    unsafe fn collect_in_place(&mut self, frame: Frame, position: usize) -> Option<()> {
        let function = frame.function();
        let code = function.code()?;
        let (Instruction::Collect { result, items }, Link::Layout(layout)) =
            (&code.bytecode.instructions[position], &code.links[position])
        else {
            return None;
        };
        // SAFETY: the items are the array's elements, for which the new cell has room.
        unsafe {
            let cell = self
                .budget
                .can_spend(items.len())
                .then(|| self.make_room_quickly(0, *layout, items.len()))??;
            self.budget.spend(items.len());
            for item in items {
                cell.push_slots(frame.at(*item));
            }
            self.heap.replace(frame.at(*result), cell.to_slot());
        }
        Some(())
    }
}
