//! Lowering: choosing the op for each instruction.
//!
//! An op is specialised for its operands, so its handler decides nothing that could be known
//! beforehand. Any instruction without an op of its own becomes `Shared`, which calls
//! `Machine::execute`.

use std::sync::atomic::Ordering;

use bpvm_model::bytecode::{
    Comparison, Condition, ContainerOperation, FloatOperation, GeometryOperation, Instruction,
    IntOperation, Label, Operand, PlaceRoot, Register, UnaryOperation,
};
use bpvm_model::types::{SLOT_BYTES, Slot, SlotKind, Type};

use super::dispatch::{Handler, trap};
use super::steps::OpKind;
use crate::image::{CallSite, CellKind, Code, Function, Hop, Link, Op, Operands, Path, PathEnd};

/// How many arguments fit into an op. Every frame has room for so many.
pub(crate) const INLINE_ARGUMENTS: usize = 3;

/// A wider value is worth a call of `memcpy`.
const WIDEST_BY_SLOTS: usize = 12;

const NONE: Operands = {
    let unused = Register(0);
    let value = unused;
    let first = unused;
    let second = unused;
    let third = unused;
    Operands { value, first, second, third, offset: 0, number: 0, constant: 0 }
};

type Lowered = (OpKind, Operands);

const SHARED: Lowered = (OpKind::Shared, NONE);

/// `op!(Add, value, first: left)`: a kind, and the operands that it uses.
macro_rules! op {
    ($kind:ident $(, $field:ident $(: $value:expr)?)*) => {
        (OpKind::$kind, Operands { $($field $(: $value)?,)* ..NONE })
    };
}

/// `target` must be a part of the code.
fn address<T>(target: &T) -> Slot {
    std::ptr::from_ref(target).expose_provenance() as Slot
}

pub(crate) fn lower(function: &Function, code: &Code) -> Box<[Op]> {
    let lowered = (0..code.links.len()).map(|position| lower_one(function, code, position));
    let mut lowered: Vec<_> = lowered.collect();
    for position in 0..lowered.len() {
        if let Some(kind) = lowered[position..].first_chunk().and_then(on_vector) {
            lowered[position].0 = kind;
        }
    }
    let mut lowered = lowered.into_iter().peekable();
    let mut ops = Vec::with_capacity(code.links.len());
    while let Some((kind, operands)) = lowered.next() {
        let handler = kind.handler(lowered.peek().map(|next| next.0)) as *const ();
        ops.push(Op { handler: handler.expose_provenance().into(), operands });
    }
    ops.into()
}

/// Gives a function traps at just these positions, which are in order. While it has any, no op does the work of the next.
pub(crate) fn set_traps(function: &Function, positions: &[usize]) {
    let Some(code) = function.code() else { return };
    let usual = positions.is_empty().then(|| lower(function, code));
    for (position, op) in code.ops.iter().enumerate() {
        let handler = match &usual {
            Some(usual) => usual[position].handler.load(Ordering::Relaxed),
            None if positions.binary_search(&position).is_ok() => {
                (trap as *const ()).expose_provenance()
            }
            None => (lone_handler(function, code, position) as *const ()).expose_provenance(),
        };
        op.handler.store(handler, Ordering::Relaxed);
    }
}

/// The handler that does one op's own work and no more.
pub(super) fn lone_handler(function: &Function, code: &Code, position: usize) -> Handler {
    match lower_one(function, code, position).0 {
        OpKind::DuplicateRun | OpKind::DuplicateWide => OpKind::Duplicate,
        kind => kind,
    }
    .handler(None)
}

/// The op that does these three at once, if they do the same to each axis of a vector. The other two stay, for whatever jumps to them.
fn on_vector(ops @ [(kind, x), ..]: &[Lowered; 3]) -> Option<OpKind> {
    let (whole, second_moves) = match kind {
        OpKind::AddFloat => (OpKind::AddVector, true),
        OpKind::SubtractFloat => (OpKind::SubtractVector, true),
        OpKind::MultiplyFloat => (OpKind::ScaleVector, false),
        OpKind::MultiplyFloatConstant => (OpKind::ScaleVectorConstant, false),
        OpKind::NegateFloat => (OpKind::NegateVector, false),
        _ => return None,
    };
    let follows = |(axis, (own, op)): (usize, &Lowered)| {
        let second = x.second.index() + if second_moves { axis } else { 0 };
        own == kind
            && [op.value, op.first, op.second].map(Register::index)
                == [x.value.index() + axis, x.first.index() + axis, second]
            && op.constant == x.constant
    };
    ops.iter().enumerate().all(follows).then_some(whole)
}

fn lower_one(function: &Function, code: &Code, position: usize) -> Lowered {
    use Instruction as I;
    let is_counted = |register: Register| code.kinds[register.index()].is_counted();
    let to = |target: Label| target.0 as i32 - position as i32;
    let set = |value, constant| match (is_counted(value), constant) {
        (true, 0) => op!(Release, value),
        (true, _) => op!(SetCounted, value, constant),
        (false, _) => op!(Set, value, constant),
    };
    let offset = (code.frame_slots * SLOT_BYTES) as i32;
    match (&code.bytecode.instructions[position], &code.links[position]) {
        (&I::Constant { result, .. }, &Link::Constant(bits)) => set(result, bits),
        (&I::Clear { result }, _) => set(result, 0),
        (&I::Copy { result: value, source: first }, &Link::Run(width @ 3..)) => {
            let offset = width as i32;
            if width > WIDEST_BY_SLOTS {
                op!(DuplicateWide, value, first, offset)
            } else {
                op!(DuplicateRun, value, first, offset)
            }
        }
        (&I::Pay { steps }, _) => op!(Pay, number: steps),
        (&I::Equal { result: value, left: first, right: second, ty: Type::Name }, _) => {
            op!(SameName, value, first, second)
        }
        (&I::Equal { result: value, left: first, right: second, ty: Type::String }, _) => {
            op!(SameString, value, first, second)
        }
        (&I::Order { result: value, left: first, right: second }, _) => {
            op!(Order, value, first, second)
        }
        (I::Format { .. }, _) => op!(Format, number: position as u32),
        (I::Collect { items, .. }, Link::Layout(layout))
            if layout.kind == CellKind::Array && layout.stride > 1 && !items.is_empty() =>
        {
            op!(Collect, number: position as u32)
        }
        (&I::Copy { result: value, source: first }, _) => {
            if is_counted(value) {
                op!(DuplicateCounted, value, first)
            } else {
                op!(Duplicate, value, first)
            }
        }
        (&I::Int { operation, result: value, left: first, .. }, Link::Divisor(divisor)) => {
            let constant = address(&**divisor);
            match operation {
                IntOperation::Divide => op!(DivideConstant, value, first, constant),
                _ => op!(RemainderConstant, value, first, constant),
            }
        }
        (I::Int { operation, result, left, right }, _) => int(operation, *result, *left, *right),
        (I::Float { operation, result, left, right }, _) => {
            float(operation, *result, *left, *right)
        }
        (&I::Unary { ref operation, result: value, source: first }, _) => match operation {
            UnaryOperation::ToFloat => op!(ToFloat, value, first),
            UnaryOperation::Sqrt => op!(Sqrt, value, first),
            UnaryOperation::NegateFloat => op!(NegateFloat, value, first),
            _ => op!(Unary, value, first, constant: address(operation)),
        },
        (&I::Geometry { operation, width, result: value, left: first, right: second }, _) => {
            let [flat, spatial] = match operation {
                GeometryOperation::Dot => [OpKind::Dot2, OpKind::Dot3],
                GeometryOperation::Cross => [OpKind::Cross2, OpKind::Cross3],
                GeometryOperation::Length => [OpKind::Magnitude2, OpKind::Magnitude3],
                GeometryOperation::Distance => [OpKind::Distance2, OpKind::Distance3],
                GeometryOperation::Normalize => [OpKind::Normalize2, OpKind::Normalize3],
            };
            let kind = if width == 2 { flat } else { spatial };
            (kind, Operands { value, first, second, ..NONE })
        }
        (&I::Test { result: value, ref condition, expected }, _) => {
            op!(Test, value, number: expected.into(), constant: address(condition))
        }
        (&I::Jump { target }, _) => op!(Jump, offset: to(target)),
        (&I::Branch { ref condition, expected, target }, _) => {
            let (kind, operands) = branch(condition, expected);
            (kind, Operands { offset: to(target), ..operands })
        }
        (&I::Loop { target }, _) => op!(Loop, offset: to(target)),
        (&I::Next { counter: first, last: second, target }, _) => {
            op!(Next, first, second, offset: to(target))
        }
        (I::Call { .. }, Link::Call(site))
            if site.function.is_some_and(|callee| function.is_made_known_to(&callee)) =>
        {
            SHARED
        }
        (I::Call { .. }, Link::Call(site)) => call(site, offset),
        (&I::Invoke { delegate: first, .. }, Link::Call(site)) => {
            op!(Invoke, value: site.result, first, offset, constant: address(&**site))
        }
        (&I::Return { value }, _) => {
            let is_tidy = code.owned.is_empty() && function.written.is_empty();
            let value = value.unwrap_or(Register(0));
            match *function.outputs {
                [] if is_tidy => op!(Return),
                [kind] if is_tidy && !kind.is_counted() => op!(ReturnPlain, value),
                [first, second] if is_tidy && !first.is_counted() && !second.is_counted() => {
                    op!(ReturnTwo, value)
                }
                _ => op!(ReturnAny, value),
            }
        }
        (&I::Delegate { result: value, .. }, Link::Call(site)) => {
            op!(MakeDelegate, value, constant: address(&**site))
        }
        (&I::With { result: value, delegate: first, .. }, Link::Call(site)) => {
            op!(MakeDelegate, value, first, number: 1, constant: address(&**site))
        }
        (&I::New { result: value, class: first }, _) => op!(New, value, first),
        (&I::SkipNew { result: value, class: first }, _) => op!(SkipNew, value, first),
        (&I::Load { result, .. }, Link::Path(path)) if path.is_plain() => {
            load(function, path, result)
        }
        (&I::Store { value, .. }, Link::Path(path)) if path.is_plain() => {
            store(function, path, value)
        }
        (&I::Load { result: value, .. }, Link::Path(path)) if ends_in_slots(path) => {
            op!(LoadAny, value, constant: address(&**path))
        }
        (&I::Store { value, .. }, Link::Path(path)) if ends_in_slots(path) => {
            op!(StoreAny, value, constant: address(&**path))
        }
        (&I::Length { result: value, .. }, Link::Path(path)) if path.is_plain() => {
            match (path.root, &*path.hops) {
                (PlaceRoot::Register(first), []) => op!(Length, value, first),
                (_, []) if is_own(function, path) => op!(OwnLength, value, offset: path.offset),
                _ => op!(LengthAt, value, constant: address(&**path)),
            }
        }
        (I::Container { operation, arguments, result, .. }, Link::Path(path)) => {
            container(*operation, path, arguments, result.unwrap_or(Register(0)))
        }
        _ => SHARED,
    }
}

fn int(operation: &IntOperation, value: Register, first: Register, right: Operand<i64>) -> Lowered {
    use IntOperation::{Add, Multiply, Subtract};
    let right = match right {
        Operand::Constant(right) => right,
        Operand::Register(second) => {
            return match operation {
                Add => op!(Add, value, first, second),
                Subtract => op!(Subtract, value, first, second),
                Multiply => op!(Multiply, value, first, second),
                _ => op!(Int, value, first, second, constant: address(operation)),
            };
        }
    };
    match operation {
        Add => op!(AddConstant, value, first, constant: right as Slot),
        Subtract => op!(AddConstant, value, first, constant: right.wrapping_neg() as Slot),
        Multiply => op!(MultiplyConstant, value, first, constant: right as Slot),

        _ => op!(IntConstant, value, first, number: *operation as u32, constant: right as Slot),
    }
}

fn float(
    operation: &FloatOperation,
    value: Register,
    first: Register,
    right: Operand<f64>,
) -> Lowered {
    use FloatOperation::{Add, Divide, Multiply, Subtract};
    match (operation, right) {
        (Add, Operand::Register(second)) => op!(AddFloat, value, first, second),
        (Subtract, Operand::Register(second)) => op!(SubtractFloat, value, first, second),
        (Multiply, Operand::Register(second)) => op!(MultiplyFloat, value, first, second),
        (Divide, Operand::Register(second)) => op!(DivideFloat, value, first, second),
        (_, Operand::Register(second)) => {
            op!(Float, value, first, second, constant: address(operation))
        }
        (Add, Operand::Constant(right)) => {
            op!(AddFloatConstant, value, first, constant: right.to_bits())
        }
        (Subtract, Operand::Constant(right)) => {
            op!(AddFloatConstant, value, first, constant: (-right).to_bits())
        }
        (Multiply, Operand::Constant(right)) => {
            op!(MultiplyFloatConstant, value, first, constant: right.to_bits())
        }
        (_, Operand::Constant(right)) => {
            op!(FloatConstant, value, first, number: *operation as u32, constant: right.to_bits())
        }
    }
}

fn branch(condition: &Condition, expected: bool) -> Lowered {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    const SAME: [OpKind; 2] = [OpKind::UnlessSame, OpKind::IfSame];
    const LESS: [OpKind; 2] = [OpKind::UnlessLess, OpKind::IfLess];
    const SAME_CONSTANT: [OpKind; 2] = [OpKind::UnlessSameConstant, OpKind::IfSameConstant];
    const LESS_CONSTANT: [OpKind; 2] = [OpKind::UnlessLessConstant, OpKind::IfLessConstant];
    let registers = |kinds: [OpKind; 2], holds: bool, first, second| {
        (kinds[usize::from(holds)], Operands { first, second, ..NONE })
    };
    let constant = |kinds: [OpKind; 2], holds: bool, first, constant: i64| {
        (kinds[usize::from(holds)], Operands { first, constant: constant as Slot, ..NONE })
    };
    let number = expected.into();
    match *condition {
        Condition::Set(source) => constant(SAME_CONSTANT, !expected, source, 0),
        Condition::Same(left, right) => registers(SAME, expected, left, right),
        Condition::Valid(first) => op!(Valid, first, number),
        Condition::Int(comparison, left, Operand::Register(right)) => match comparison {
            Equal => registers(SAME, expected, left, right),
            Less => registers(LESS, expected, left, right),
            GreaterOrEqual => registers(LESS, !expected, left, right),
            Greater => registers(LESS, expected, right, left),
            LessOrEqual => registers(LESS, !expected, right, left),
        },
        Condition::Int(comparison, left, Operand::Constant(right)) if right < i64::MAX => {
            match comparison {
                Equal => constant(SAME_CONSTANT, expected, left, right),
                Less => constant(LESS_CONSTANT, expected, left, right),
                GreaterOrEqual => constant(LESS_CONSTANT, !expected, left, right),
                LessOrEqual => constant(LESS_CONSTANT, expected, left, right + 1),
                Greater => constant(LESS_CONSTANT, !expected, left, right + 1),
            }
        }
        Condition::Float(Less, first, Operand::Register(second))
        | Condition::Float(Greater, second, Operand::Register(first)) => {
            op!(LessFloat, first, second, number)
        }
        Condition::Float(Less, first, Operand::Constant(right)) => {
            op!(LessFloatConstant, first, number, constant: right.to_bits())
        }
        Condition::Float(Greater, first, Operand::Constant(right)) => {
            op!(GreaterFloatConstant, first, number, constant: right.to_bits())
        }
        _ => op!(If, number, constant: address(condition)),
    }
}

fn call(site: &CallSite, offset: i32) -> Lowered {
    let (Some(function), value) = (site.function, site.result) else { return SHARED };
    let fits = site.arguments.len() <= INLINE_ARGUMENTS && function.written.is_empty();
    let [first, second, third] =
        [0, 1, 2].map(|slot| site.arguments.get(slot).copied().unwrap_or(Register(0)));
    match site.slot {
        None if function.native.is_some() => op!(CallOut, offset, constant: address(site)),
        None if fits && !function.is_method() => {
            op!(CallFunction, value, first, second, third, offset, constant: function.to_slot())
        }
        Some(slot) if fits && slot.interface.is_none() => {
            op!(CallVirtual, value, first, second, third, offset, number: slot.index)
        }
        _ => op!(CallAny, value, offset, constant: address(site)),
    }
}

/// Whether the path begins at a property of `self`.
fn is_own(function: &Function, path: &Path) -> bool {
    function.is_method() && matches!(path.root, PlaceRoot::Property(Register(0), _))
}

fn ends_in_slots(path: &Path) -> bool {
    path.is_keyed() && matches!(path.end, PathEnd::Slots)
}

fn has_counts(kinds: &[SlotKind]) -> bool {
    kinds.iter().any(|kind| kind.is_counted())
}

fn load(function: &Function, path: &Path, value: Register) -> Lowered {
    let (PlaceRoot::Register(first) | PlaceRoot::Property(first, _)) = path.root;
    let offset = path.offset;
    let width = path.kinds.len() as u32;
    let is_single = matches!(path.end, PathEnd::Slots) && width == 1 && !has_counts(&path.kinds);
    match (path.root, &*path.hops, &path.end) {
        (PlaceRoot::Property(..), [], _) if is_single => {
            if is_own(function, path) {
                op!(GetOwnField, value, offset)
            } else {
                op!(GetField, value, first, offset)
            }
        }
        (PlaceRoot::Property(..), [], PathEnd::Scalars(scalars)) if width == 1 => {
            let offset = offset + scalars[0].0;
            let constant = address(&scalars[0].1);
            op!(GetHostField, value, first, offset, constant)
        }
        (PlaceRoot::Register(_), &[(Hop::Element { index: second, stride: 1, .. }, _)], _) => {
            op!(GetPacked, value, first, second, number: 1)
        }
        (root, &[(Hop::Element { index: second, stride, .. }, inner)], _)
            if is_single && (root == PlaceRoot::Register(first) || is_own(function, path)) =>
        {
            let kind =
                if is_own(function, path) { OpKind::GetOwnElement } else { OpKind::GetElement };
            let number = stride as u32;
            let constant = inner as Slot;
            (kind, Operands { value, first, second, offset, number, constant, ..NONE })
        }
        (PlaceRoot::Property(..), [], PathEnd::Slots) if width == 1 => {
            op!(GetCountedField, value, first, offset)
        }
        (
            PlaceRoot::Register(_),
            &[(Hop::Element { index: second, stride, .. }, inner)],
            PathEnd::Slots,
        ) if width == 1 || !has_counts(&path.kinds) => {
            let kind = if width == 1 { OpKind::GetCountedElement } else { OpKind::GetElements };
            let number = stride as u32;
            (
                kind,
                Operands {
                    value,
                    first,
                    second,
                    offset: width as i32,
                    number,
                    constant: inner as Slot,
                    ..NONE
                },
            )
        }
        // What it releases must not be the array.
        (
            PlaceRoot::Register(_),
            &[(Hop::Element { index: second, stride, .. }, inner)],
            PathEnd::Slots,
        ) if width <= u16::BITS
            && !(value.index()..value.index() + path.kinds.len()).contains(&first.index()) =>
        {
            let third = Register(
                path.kinds
                    .iter()
                    .rev()
                    .fold(0, |bits, kind| bits << 1 | u16::from(kind.is_counted())),
            );
            let offset = width as i32;
            let number = stride as u32;
            (
                OpKind::GetCountedElements,
                Operands { value, first, second, third, offset, number, constant: inner as Slot },
            )
        }
        (_, &[(Hop::Element { index: second, stride, .. }, inner)], PathEnd::Slots)
            if is_own(function, path) && !has_counts(&path.kinds) =>
        {
            op!(GetOwnElements, value, second, third: Register(width as u16), offset, number: stride as u32, constant: inner as Slot)
        }
        (.., PathEnd::Slots) if !has_counts(&path.kinds) => {
            op!(Load, value, number: width, constant: address(path))
        }
        (.., PathEnd::Slots) if width == 1 => op!(LoadCounted, value, constant: address(path)),
        (.., PathEnd::Slots) => op!(LoadAny, value, constant: address(path)),
        _ => SHARED,
    }
}

fn store(function: &Function, path: &Path, value: Register) -> Lowered {
    let (PlaceRoot::Register(first) | PlaceRoot::Property(first, _)) = path.root;
    let offset = path.offset;
    let width = path.kinds.len() as u32;
    let is_single = matches!(path.end, PathEnd::Slots) && width == 1;
    match (path.root, &*path.hops, &path.end) {
        _ if has_counts(&path.kinds) => op!(StoreAny, value, constant: address(path)),
        (PlaceRoot::Property(..), [], _) if is_single && !path.is_watched => {
            match is_own(function, path) {
                _ if path.kinds[0] == SlotKind::Object => op!(SetObjectField, value, first, offset),
                true => op!(SetOwnField, value, offset),
                false => op!(SetField, value, first, offset),
            }
        }
        (PlaceRoot::Property(..), [], PathEnd::Scalars(scalars)) if width == 1 => {
            let offset = offset + scalars[0].0;
            let constant = address(&scalars[0].1);
            op!(SetHostField, value, first, offset, constant, number: path.is_watched.into())
        }
        (PlaceRoot::Register(_), &[(Hop::Element { index: second, stride: 1, .. }, _)], _) => {
            op!(SetPacked, value, first, second, number: 1)
        }
        (PlaceRoot::Register(_), &[(Hop::Element { index: second, stride, .. }, inner)], _)
            if is_single =>
        {
            op!(SetElement, value, first, second, number: stride as u32, constant: inner as Slot)
        }
        (
            PlaceRoot::Register(_),
            &[(Hop::Element { index: second, stride, .. }, inner)],
            PathEnd::Slots,
        ) => {
            let offset = width as i32;
            op!(SetElements, value, first, second, offset, number: stride as u32, constant: inner as Slot)
        }
        (_, &[(Hop::Element { index: second, stride, .. }, inner)], PathEnd::Slots)
            if is_own(function, path) && !path.needs_barrier =>
        {
            op!(SetOwnElements, value, second, third: Register(width as u16), offset, number: stride as u32, constant: inner as Slot)
        }
        (.., PathEnd::Slots) => op!(Store, value, number: width, constant: address(path)),
        _ => SHARED,
    }
}

fn container(
    operation: ContainerOperation,
    path: &Path,
    arguments: &[Register],
    value: Register,
) -> Lowered {
    use ContainerOperation::{
        Add, AppendText, Contains, Find, Get, KeyAt, Listener, NextEntry, Pop, Swap, ValueAt,
    };
    let constant = address(path);
    let is_array = matches!(path.ty, Type::Array(_));
    let kinds = path.element_layout().filter(|(stride, _)| *stride > 1).map(|(_, kinds)| kinds);
    let number = kinds.map_or(0, |kinds| kinds.len() as u32);
    let register = match (path.root, &*path.hops) {
        (PlaceRoot::Register(first), []) => Some(first),
        _ => None,
    };
    match (operation, arguments, register) {
        (Contains | Find, &[first], _)
            if is_array && (path.is_keyed() || path.ends_at_host_text()) =>
        {
            op!(Search, value, first, number: (operation == Contains).into(), constant)
        }
        _ if !path.is_keyed() => SHARED,
        (Contains, &[first], _) => op!(Has, value, first, constant),
        (Get, &[first, second], _) => op!(Get, value, first, second, constant),
        (AppendText, &[first], _) => op!(AppendText, first, constant),
        (NextEntry, &[second], Some(first)) => op!(NextEntry, value, first, second),
        (KeyAt, &[second], Some(first)) => op!(KeyAt, value, first, second),
        (ValueAt, &[second], Some(first)) => op!(ValueAt, value, first, second),
        (Listener, &[second], Some(first)) => op!(Listener, value, first, second),
        (Add, &[first], _) if kinds.is_some() => op!(Push, first, constant),
        _ if !path.is_plain() => SHARED,
        (Swap, &[first, second], _) if kinds.is_some() => {
            op!(Swap, first, second, number, constant)
        }
        (Pop, ..) if kinds.is_some_and(|kinds| !has_counts(kinds)) => {
            op!(Pop, value, number, constant)
        }
        _ => SHARED,
    }
}
