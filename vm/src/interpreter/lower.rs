//! Chooses the op for each instruction.

use super::Op;
use crate::bytecode::{
    Comparison, Condition, FloatOperation, Instruction, IntOperation, Label, Operand, PlaceRoot,
    Register, UnaryOperation,
};
use crate::heap::CELL_HEADER_BYTES;
use crate::image::{Code, Function, Hop, Link, Linked, Path, PathEnd};
use crate::types::SlotKind;

pub(crate) fn lower(function: &Function, code: &Code) -> Box<[Op]> {
    (0..code.links.len()).map(|position| lower_one(function, code, position)).collect()
}

fn lower_one(function: &Function, code: &Code, position: usize) -> Op {
    use Instruction as I;
    let is_counted = |register: Register| code.kinds[register.index()].is_counted();
    let to = |target: Label| target.0 as i32 - position as i32;
    let set = |result, bits| match is_counted(result) {
        true => Op::SetCounted { result, bits },
        false => Op::Set { result, bits },
    };
    let frame_slots = code.frame_slots as u32;
    match (&code.bytecode.instructions[position], &code.links[position]) {
        (&I::Constant { result, .. }, &Link::Constant(bits)) => set(result, bits),
        (&I::Clear { result }, _) => set(result, 0),
        (&I::Copy { result, source }, _) if is_counted(result) => {
            Op::CopyCounted { result, source }
        }
        (&I::Copy { result, source }, _) => Op::Copy { result, source },
        (&I::Move { result, source }, _) => Op::Move { result, source },
        (&I::Int { operation, result, left, right }, _) => int(operation, result, left, right),
        (&I::Float { operation, result, left, right }, _) => float(operation, result, left, right),
        (&I::Unary { operation: UnaryOperation::ToFloat, result, source }, _) => {
            Op::ToFloat { result, source }
        }
        (&I::Unary { operation, result, source }, _) => Op::Unary { operation, result, source },
        (&I::Test { result, ref condition, expected }, _) => {
            Op::Test { expected, result, condition: Linked::to(condition) }
        }
        (&I::Jump { target }, _) => Op::Jump { jump: to(target) },
        (&I::Branch { ref condition, expected, target }, _) => {
            branch(condition, expected, to(target))
        }
        (&I::Loop { target }, _) => Op::Loop { jump: to(target) },
        (&I::Next { counter, last, target }, _) => Op::Next { counter, last, jump: to(target) },
        (I::Call { .. }, Link::Call(site)) => Op::Call { frame_slots, site: Linked::to(site) },
        (&I::Invoke { delegate, .. }, Link::Call(site)) => {
            Op::Invoke { delegate, frame_slots, site: Linked::to(site) }
        }
        (&I::Return { value }, _) => {
            let is_tidy = code.owned.is_empty() && function.written.is_empty();
            let value = value.unwrap_or(Register(0));
            match *function.outputs {
                [] if is_tidy => Op::Return,
                [kind] if is_tidy && !kind.is_counted() => Op::ReturnPlain { value },
                _ => Op::ReturnAny { value },
            }
        }
        (&I::Load { result, .. }, Link::Path(path)) => load(path, result),
        (&I::Store { value, .. }, Link::Path(path)) => store(path, value),
        (&I::Length { result, .. }, Link::Path(path)) => match (path.root, &*path.hops) {
            (PlaceRoot::Register(source), []) => Op::Length { result, source },
            _ => Op::Shared,
        },
        _ => Op::Shared,
    }
}

fn int(operation: IntOperation, result: Register, left: Register, right: Operand<i64>) -> Op {
    use IntOperation::{Add, Multiply, Subtract};
    match (operation, right) {
        (Add, Operand::Register(right)) => Op::Add { result, left, right },
        (Subtract, Operand::Register(right)) => Op::Subtract { result, left, right },
        (Multiply, Operand::Register(right)) => Op::Multiply { result, left, right },
        (_, Operand::Register(right)) => Op::Int { operation, result, left, right },
        (Add, Operand::Constant(right)) => Op::AddConstant { result, left, right },
        (Subtract, Operand::Constant(right)) => {
            Op::AddConstant { result, left, right: right.wrapping_neg() }
        }
        (Multiply, Operand::Constant(right)) => Op::MultiplyConstant { result, left, right },
        (_, Operand::Constant(right)) => Op::IntConstant { operation, result, left, right },
    }
}

fn float(operation: FloatOperation, result: Register, left: Register, right: Operand<f64>) -> Op {
    use FloatOperation::{Add, Divide, Multiply, Subtract};
    match (operation, right) {
        (Add, Operand::Register(right)) => Op::AddFloat { result, left, right },
        (Subtract, Operand::Register(right)) => Op::SubtractFloat { result, left, right },
        (Multiply, Operand::Register(right)) => Op::MultiplyFloat { result, left, right },
        (Divide, Operand::Register(right)) => Op::DivideFloat { result, left, right },
        (_, Operand::Register(right)) => Op::Float { operation, result, left, right },
        (Add, Operand::Constant(right)) => Op::AddFloatConstant { result, left, right },
        (Subtract, Operand::Constant(right)) => {
            Op::AddFloatConstant { result, left, right: -right }
        }
        (Multiply, Operand::Constant(right)) => Op::MultiplyFloatConstant { result, left, right },
        (_, Operand::Constant(right)) => Op::FloatConstant { operation, result, left, right },
    }
}

fn branch(condition: &Condition, expected: bool, jump: i32) -> Op {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    match *condition {
        Condition::Set(source) => Op::IfSet { expected, source, jump },
        Condition::Same(left, right) => Op::IfSame { expected, left, right, jump },
        Condition::Int(comparison, left, Operand::Register(right)) => match comparison {
            Equal => Op::IfSame { expected, left, right, jump },
            Less => Op::IfLess { expected, left, right, jump },
            GreaterOrEqual => Op::IfLess { expected: !expected, left, right, jump },
            Greater => Op::IfLess { expected, left: right, right: left, jump },
            LessOrEqual => Op::IfLess { expected: !expected, left: right, right: left, jump },
        },
        Condition::Int(comparison, left, Operand::Constant(right)) if right < i64::MAX => {
            match comparison {
                Equal => Op::IfSameConstant { expected, left, right, jump },
                Less => Op::IfLessConstant { expected, left, right, jump },
                GreaterOrEqual => Op::IfLessConstant { expected: !expected, left, right, jump },
                LessOrEqual => Op::IfLessConstant { expected, left, right: right + 1, jump },
                Greater => Op::IfLessConstant { expected: !expected, left, right: right + 1, jump },
            }
        }
        Condition::Float(Less, left, Operand::Register(right))
        | Condition::Float(Greater, right, Operand::Register(left)) => {
            Op::IfLessFloat { expected, left, right, jump }
        }
        Condition::Float(Less, left, Operand::Constant(right)) => {
            Op::IfLessFloatConstant { expected, left, right, jump }
        }
        Condition::Float(Greater, left, Operand::Constant(right)) => {
            Op::IfGreaterFloatConstant { expected, left, right, jump }
        }
        _ => Op::If { expected, condition: Linked::to(condition), jump },
    }
}

fn load(path: &Path, result: Register) -> Op {
    let (&[kind], offset) = (&*path.kinds, path.offset) else { return Op::Shared };
    match (path.root, &*path.hops, &path.end) {
        (PlaceRoot::Property(object, _), [], PathEnd::Slots) if kind.is_counted() => {
            Op::GetCountedField { result, object, offset }
        }
        (PlaceRoot::Property(object, _), [], PathEnd::Slots) => {
            Op::GetField { result, object, offset }
        }
        (PlaceRoot::Property(object, _), [], PathEnd::Scalars(scalars)) => {
            Op::GetHostField { scalar: scalars[0].1, result, object, offset: offset + scalars[0].0 }
        }
        (PlaceRoot::Register(array), &[(Hop::Element { index, stride: 1 }, _)], _) => {
            Op::GetPacked { result, array, index }
        }
        (PlaceRoot::Register(array), &[(Hop::Element { index, stride }, offset)], _)
            if !kind.is_counted() =>
        {
            Op::GetElement {
                result,
                array,
                index,
                stride: stride as u32,
                offset: offset + CELL_HEADER_BYTES as i32,
            }
        }
        _ => Op::Shared,
    }
}

fn store(path: &Path, value: Register) -> Op {
    let (&[kind], offset) = (&*path.kinds, path.offset) else { return Op::Shared };
    match (path.root, &*path.hops, &path.end) {
        _ if kind.is_counted() => Op::Shared,
        (PlaceRoot::Property(object, _), [], PathEnd::Slots) if kind == SlotKind::Object => {
            Op::SetObjectField { object, value, offset }
        }
        (PlaceRoot::Property(object, _), [], PathEnd::Slots) => {
            Op::SetField { object, value, offset }
        }
        (PlaceRoot::Property(object, _), [], PathEnd::Scalars(scalars)) => {
            Op::SetHostField { scalar: scalars[0].1, object, value, offset: offset + scalars[0].0 }
        }
        (PlaceRoot::Register(array), &[(Hop::Element { index, stride: 1 }, _)], _) => {
            Op::SetPacked { array, index, value }
        }
        (PlaceRoot::Register(array), &[(Hop::Element { index, stride }, offset)], _) => {
            Op::SetElement {
                array,
                index,
                value,
                stride: stride as u32,
                offset: offset + CELL_HEADER_BYTES as i32,
            }
        }
        _ => Op::Shared,
    }
}
