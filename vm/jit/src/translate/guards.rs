//! Finding guard clauses, such as `if !IsValid(Target) { return; }` or a recursion's base case.
//!
//! Cranelift saves registers on entry whether or not the path taken needs them, so a function that
//! returns at once still pays for its largest path. The caller can test such a clause itself.

use bpvm_model::bytecode::{Condition, Instruction, Operand, Register};
use bpvm_model::types::Slot;
use bpvm_vm::image::{CallSite, Code, Function, Link};

/// A function's first instruction, where that is a branch and one way leads straight to a return.
/// All registers are the caller's.
pub struct Guard {
    pub condition: Condition,
    pub returns_if: bool,
    pub result: Option<Operand<Slot>>,
}

impl Guard {
    pub fn of(function: &Function, site: &CallSite) -> Option<Self> {
        let code = function.code()?;
        let Instruction::Branch { condition, expected, target } = code.bytecode.instructions[0]
        else {
            return None;
        };
        if function.outputs.len() > 1 || function.outputs.iter().any(|kind| kind.is_counted()) {
            return None;
        }
        let argument = |register: Register| site.arguments.get(register.index()).copied();
        let ways = [(1, !expected), (target.index(), expected)];
        let (result, returns_if) = ways
            .into_iter()
            .find_map(|(start, outcome)| Some((result_from(code, start, argument)?, outcome)))?;
        Some(Self { condition: with_registers(condition, argument)?, returns_if, result })
    }
}

/// What is returned from `position` on, if nothing but choosing that value happens on the way.
fn result_from(
    code: &Code,
    mut position: usize,
    argument: impl Fn(Register) -> Option<Register>,
) -> Option<Option<Operand<Slot>>> {
    let mut chosen = None;
    // It ends, since `Jump` only goes forward.
    loop {
        match (&code.bytecode.instructions[position], &code.links[position], chosen) {
            (Instruction::Return { value: None }, _, None) => return Some(None),
            (&Instruction::Return { value: Some(value) }, _, None) => {
                return Some(Some(Operand::Register(argument(value)?)));
            }
            (&Instruction::Return { value: Some(value) }, _, Some((register, result)))
                if value == register =>
            {
                return Some(Some(result));
            }
            (Instruction::Jump { target }, ..) => position = target.index() - 1,
            // A parameter that is written is a `ref`, which the caller would have to see.
            (&Instruction::Constant { result, .. }, &Link::Constant(bits), None)
                if argument(result).is_none() =>
            {
                chosen = Some((result, Operand::Constant(bits)));
            }
            (&Instruction::Copy { result, source }, _, None) if argument(result).is_none() => {
                chosen = Some((result, Operand::Register(argument(source)?)));
            }
            _ => return None,
        }
        position += 1;
    }
}

fn with_registers(
    condition: Condition,
    register: impl Fn(Register) -> Option<Register>,
) -> Option<Condition> {
    fn operand<T>(
        operand: Operand<T>,
        register: impl Fn(Register) -> Option<Register>,
    ) -> Option<Operand<T>> {
        if let Operand::Register(own) = operand {
            register(own).map(Operand::Register)
        } else {
            Some(operand)
        }
    }
    Some(match condition {
        Condition::Set(source) => Condition::Set(register(source)?),
        Condition::Valid(object) => Condition::Valid(register(object)?),
        Condition::Is(source, class) => Condition::Is(register(source)?, class),
        Condition::Same(left, right) => Condition::Same(register(left)?, register(right)?),
        Condition::Int(comparison, left, right) => {
            Condition::Int(comparison, register(left)?, operand(right, register)?)
        }
        Condition::Float(comparison, left, right) => {
            Condition::Float(comparison, register(left)?, operand(right, register)?)
        }
    })
}
