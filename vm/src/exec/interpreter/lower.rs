//! Lowering: choosing the op for each instruction.
//!
//! An op is specialised for its operands, so its handler decides nothing that could be known
//! beforehand. Any instruction without an op of its own becomes `Shared`, which calls
//! `Machine::execute`.

use bpvm_model::bytecode::{
    Comparison, Condition, ContainerOperation, FloatOperation, GeometryOperation, Instruction,
    IntOperation, Label, Operand, PlaceRoot, Register, UnaryOperation,
};
use bpvm_model::types::{SLOT_BYTES, Slot, SlotKind};

use super::steps::OpKind;
use crate::image::{CallSite, Code, Function, Hop, Link, Linked, Op, Operands, Path, PathEnd};

/// How many arguments fit into an op. Every frame has room for so many.
pub(crate) const INLINE_ARGUMENTS: usize = 3;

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
    Linked::to(target).to_slot()
}

pub(crate) fn lower(function: &Function, code: &Code) -> Box<[Op]> {
    let lowered = (0..code.links.len()).map(|position| lower_one(function, code, position));
    let mut lowered = lowered.peekable();
    let mut ops = Vec::with_capacity(code.links.len());
    while let Some((kind, operands)) = lowered.next() {
        let handler = kind.handler(lowered.peek().map(|next| next.0)) as *const ();
        ops.push(Op { handler: handler.expose_provenance(), operands });
    }
    ops.into()
}

fn lower_one(function: &Function, code: &Code, position: usize) -> Lowered {
    use Instruction as I;
    let is_counted = |register: Register| code.kinds[register.index()].is_counted();
    let to = |target: Label| target.0 as i32 - position as i32;
    let set = |value, constant| {
        if is_counted(value) { op!(SetCounted, value, constant) } else { op!(Set, value, constant) }
    };
    let offset = (code.frame_slots * SLOT_BYTES) as i32;
    match (&code.bytecode.instructions[position], &code.links[position]) {
        (&I::Constant { result, .. }, &Link::Constant(bits)) => set(result, bits),
        (&I::Clear { result }, _) => set(result, 0),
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
        (&I::Geometry { operation, width: 3, result: value, left: first, right: second }, _) => {
            let kind = match operation {
                GeometryOperation::Dot => OpKind::Dot,
                GeometryOperation::Cross => OpKind::Cross,
                GeometryOperation::Length => OpKind::Magnitude,
                GeometryOperation::Distance => OpKind::Distance,
                GeometryOperation::Normalize => OpKind::Normalize,
            };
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
        (&I::New { result: value, class: first }, _) => op!(New, value, first),
        (&I::Load { result, .. }, Link::Path(path)) if path.is_plain() => {
            load(function, path, result)
        }
        (&I::Store { value, .. }, Link::Path(path)) if path.is_plain() => {
            store(function, path, value)
        }
        (&I::Length { result: value, .. }, Link::Path(path)) if path.is_plain() => {
            match (path.root, &*path.hops) {
                (PlaceRoot::Register(first), []) => op!(Length, value, first),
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
        None if function.native.is_some() => op!(CallOut, offset),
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
        (PlaceRoot::Register(_), &[(Hop::Element { index: second, stride: 1 }, _)], _) => {
            op!(GetPacked, value, first, second, number: 1)
        }
        (root, &[(Hop::Element { index: second, stride }, inner)], _)
            if is_single && (root == PlaceRoot::Register(first) || is_own(function, path)) =>
        {
            let kind =
                if is_own(function, path) { OpKind::GetOwnElement } else { OpKind::GetElement };
            let number = stride as u32;
            let constant = inner as Slot;
            (kind, Operands { value, first, second, offset, number, constant, ..NONE })
        }
        (.., PathEnd::Slots) if !has_counts(&path.kinds) => {
            op!(Load, value, number: width, constant: address(path))
        }
        (.., PathEnd::Slots) if width == 1 => op!(LoadCounted, value, constant: address(path)),
        _ => SHARED,
    }
}

fn store(function: &Function, path: &Path, value: Register) -> Lowered {
    let (PlaceRoot::Register(first) | PlaceRoot::Property(first, _)) = path.root;
    let offset = path.offset;
    let width = path.kinds.len() as u32;
    let is_single = matches!(path.end, PathEnd::Slots) && width == 1;
    match (path.root, &*path.hops, &path.end) {
        _ if has_counts(&path.kinds) => SHARED,
        (PlaceRoot::Property(..), [], _) if is_single && !path.is_watched => {
            match is_own(function, path) {
                _ if path.kinds[0] == SlotKind::Object => op!(SetObjectField, value, first, offset),
                true => op!(SetOwnField, value, offset),
                false => op!(SetField, value, first, offset),
            }
        }
        (PlaceRoot::Property(..), [], PathEnd::Scalars(scalars))
            if width == 1 && !path.is_watched =>
        {
            let offset = offset + scalars[0].0;
            let constant = address(&scalars[0].1);
            op!(SetHostField, value, first, offset, constant)
        }
        (PlaceRoot::Register(_), &[(Hop::Element { index: second, stride: 1 }, _)], _) => {
            op!(SetPacked, value, first, second, number: 1)
        }
        (PlaceRoot::Register(_), &[(Hop::Element { index: second, stride }, inner)], _)
            if is_single =>
        {
            op!(SetElement, value, first, second, number: stride as u32, constant: inner as Slot)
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
    let is_unpacked = |(stride, _): &(usize, _)| *stride > 1 && path.is_plain();
    let Some((_, kinds)) = path.element_layout().filter(is_unpacked) else { return SHARED };
    let number = kinds.len() as u32;
    let constant = address(path);
    match (operation, arguments, path.root, &*path.hops) {
        (ContainerOperation::Listener, &[second], PlaceRoot::Register(first), []) => {
            op!(Listener, value, first, second)
        }
        (ContainerOperation::Swap, &[first, second], ..) => {
            op!(Swap, first, second, number, constant)
        }
        _ if has_counts(kinds) => SHARED,
        (ContainerOperation::Add, &[first], ..) => op!(Push, first, number, constant),
        (ContainerOperation::Pop, ..) => op!(Pop, value, number, constant),
        _ => SHARED,
    }
}
