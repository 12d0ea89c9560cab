//! Every kind of op, and which of them are fused in pairs.
//!
//! Each is described once. A macro writes its handler, and a superinstruction for each common pair,
//! which saves a dispatch.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use std::hint::cold_path;

use bpvm_model::bytecode::{
    Condition, FloatOperation, GeometryOperation, IntOperation, PlaceRoot, UnaryOperation,
};
use bpvm_model::types::{SLOT_BYTES, Slot};

use super::dispatch::{Cursor, Handler, Pause, Step, Then, pair, single};
use crate::exec::Machine;
use crate::exec::call::Callee;
use crate::exec::frame::Frame;
use crate::heap::{CellRef, DelegateRef, ObjectRef, copy_slots, length_of, retain};
use crate::image::{
    CELL_HEADER_BYTES, CallSite, Divisor, Function, Hop, HostScalar, Linked, LinkedClass, Path,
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
unsafe fn geometry(at: Cursor, operation: GeometryOperation) {
    // SAFETY: the caller gives this operation on three components.
    unsafe {
        let op = at.operands();
        let [left, right] = [op.first, op.second].map(|it| *at.frame.at(it).cast::<[f64; 3]>());
        let result = operation.apply(left, right);
        at.frame.at(op.value).copy_from(result.as_ptr().cast(), operation.result_width(3));
    }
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
            frame.header().destination.copy_from(frame.at(op.value), 2);
            machine.leave_frame(frame)
        };
    }

    alone {
        Shared => Then::Pause(Pause::Shared);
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
        Dot => geometry(at, GeometryOperation::Dot);
        Cross => geometry(at, GeometryOperation::Cross);
        Magnitude => geometry(at, GeometryOperation::Length);
        Distance => geometry(at, GeometryOperation::Distance);
        Normalize => geometry(at, GeometryOperation::Normalize);

        Test => {
            let holds = machine.test(frame, linked::<Condition>(op.constant));
            frame.set(op.value, (u32::from(holds) == op.number).into())
        };
        If => u32::from(machine.test(frame, linked::<Condition>(op.constant))) == op.number;
        Valid => {
            let object = ObjectRef::from_slot(frame.get(op.first));
            u32::from(object.is_some_and(ObjectRef::is_valid)) == op.number
        };

        CallOut => Then::Pause(Pause::Call);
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
            scalar.check(value).ok()?;
            scalar.store(usable(frame.get(op.first))?.at(op.offset), value)
        };
        GetPacked =>
            frame.set(op.value, (*in_array(at, frame.get(op.first), false)?.cast::<u8>()).into());
        SetPacked => *in_array(at, frame.get(op.first), true)?.cast() = frame.get(op.value) as u8;
        Length => frame.set(op.value, length_of(frame.get(op.first)) as Slot);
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
        Push => {
            let cell = array(*locate(machine, frame, linked::<Path>(op.constant), true)?, true)?;
            let length = Some(cell.length()).filter(|length| *length < cell.capacity())?;
            let end = cell.at(CELL_HEADER_BYTES + length * op.number as usize * SLOT_BYTES);
            copy_slots(frame.at(op.first), end, op.number as usize);
            cell.set_length(length + 1)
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
        let mut address = match path.root {
            PlaceRoot::Register(register) => frame.at(register).byte_offset(path.offset as isize),
            PlaceRoot::Property(..)
                if changes && path.needs_barrier && machine.collector.has_barrier() =>
            {
                return None;
            }
            PlaceRoot::Property(object, _) => usable(frame.get(object))?.at(path.offset),
        };
        for (hop, offset) in &path.hops {
            let Hop::Element { index, stride } = *hop else { return None };
            let element = element(array(*address, changes)?, frame.get(index), stride)?;
            address = element.byte_offset(*offset as isize);
        }
        Some(address)
    }
}
