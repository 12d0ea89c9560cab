//! The checks that let both tiers run bytecode without looking at types or bounds.
//!
//! A register has one type for the whole function, so each instruction can be checked by itself, in
//! one pass. The compiler is not trusted: whatever passes here must be safe to run.

use smallvec::SmallVec;

use super::effects::Checked;
use super::{
    Bytecode, Comparison, Condition, Effect, Instruction, MAX_REGISTERS, Operand, Register,
};
use crate::registry::{FunctionDefinition, Registry};
use crate::types::Type;

/// Checks a body against its function's definition. The error names the instruction.
pub fn verify(registry: &Registry, function: &FunctionDefinition, code: &Bytecode) -> Checked {
    let is_lent = verify_registers(registry, function, code)?;
    verify_tables(registry, code)?;
    // A frame is handed to the next `Resume` that runs, which therefore has to be its own function's.
    let suspends = code.instructions.iter().any(|it| matches!(it, Instruction::Suspend { .. }));
    if suspends && !code.is_resumable() {
        return Err("it waits, but does not begin with `Resume`".to_owned());
    }
    for (position, instruction) in code.instructions.iter().enumerate() {
        let mut effects = SmallVec::<[Effect; 16]>::new();
        let is_last = position + 1 == code.instructions.len();
        code.effects(registry, function, position, &mut |effect| effects.push(effect))
            .and_then(|()| verify_effects(code, &effects, &is_lent, is_last))
            .and_then(|()| verify_leaving(registry, function, &code.instructions[position..]))
            .map_err(|reason| format!("{} at {position}: {reason}", instruction.name()))?;
    }
    Ok(())
}

/// Gives, for each of the parameters' registers, whether the caller only lends it.
fn verify_registers(
    registry: &Registry,
    function: &FunctionDefinition,
    code: &Bytecode,
) -> Checked<Vec<bool>> {
    if code.registers.len() > MAX_REGISTERS {
        return Err("there are too many registers".to_owned());
    }
    if code.registers.iter().any(|ty| matches!(ty, Type::Struct(_))) {
        return Err("a register holds a whole struct".to_owned());
    }
    let mut is_lent = Vec::new();
    for (ty, is_written_back) in function.inputs() {
        for leaf in registry.leaves(&ty) {
            if code.registers.get(is_lent.len()) != Some(leaf) {
                return Err("the first registers are not the parameters".to_owned());
            }
            is_lent.push(!is_written_back);
        }
    }
    Ok(is_lent)
}

fn verify_tables(registry: &Registry, code: &Bytecode) -> Checked {
    let length = code.instructions.len();
    if length == 0 || length > i32::MAX as usize / 64 || code.positions.len() != length {
        return Err("the code is empty, too long, or lacks positions".to_owned());
    }
    let mut covered = 0;
    for handler in &code.handlers {
        let ordered = [covered, handler.range.start, handler.range.end, handler.target.0];
        if !ordered.is_sorted() || handler.target.index() >= length {
            return Err("handlers overlap, or one does not lead forward".to_owned());
        }
        covered = handler.range.end;
    }
    let holds = |first: Register, ty: &Type| {
        code.registers.get(first.index()..).is_some_and(|it| it.starts_with(registry.leaves(ty)))
    };
    for local in &code.locals {
        if !holds(local.register, &local.ty) || local.scope.end as usize > length {
            return Err(format!("the local `{}` is misplaced", local.name));
        }
    }
    let waits = code.instructions.iter().filter(|it| matches!(it, Instruction::Suspend { .. }));
    let mut values = code.wait_points.iter().flat_map(|point| &point.values);
    if waits.count() != code.wait_points.len() || !values.all(|it| holds(it.register, &it.ty)) {
        return Err("a wait is not described as it is".to_owned());
    }
    Ok(())
}

fn verify_effects(code: &Bytecode, effects: &[Effect], is_lent: &[bool], is_last: bool) -> Checked {
    if is_last && !effects.contains(&Effect::Stop) {
        return Err("the code runs off its end".to_owned());
    }
    for effect in effects {
        let (Effect::Write(register) | Effect::Update(register)) = *effect else { continue };
        if is_lent.get(register.index()) == Some(&true) {
            return Err(format!("the parameter r{} is written", register.0));
        }
        // A change in place could free the cell under a second use of the same count.
        if *effect == Effect::Update(register) && code.registers[register.index()].is_counted() {
            let uses = [Effect::Read(register), *effect];
            if effects.iter().filter(|other| uses.contains(other)).count() > 1 {
                return Err(format!("r{} is used while it is being changed", register.0));
            }
        }
    }
    Ok(())
}

/// A function that has suspended has to return at once, and with zero. If it ran on, it could end its
/// own wait, which holds the buffer that its result goes to. A count in that result would be lost.
fn verify_leaving(
    registry: &Registry,
    function: &FunctionDefinition,
    rest: &[Instruction],
) -> Checked {
    let [Instruction::Suspend { result, .. }, rest @ ..] = rest else { return Ok(()) };
    let has_suspended = Condition::Int(Comparison::Less, *result, Operand::Constant(0));
    let width = function.result.as_ref().map_or(0, |ty| registry.width(ty));
    if let [Instruction::Branch { condition, expected: false, .. }, rest @ ..] = rest
        && *condition == has_suspended
        && let Some((clears, [Instruction::Return { value }, ..])) = rest.split_at_checked(width)
        && clears.iter().enumerate().all(|(slot, clear)| {
            value.is_some_and(|first| *clear == Instruction::Clear { result: first.plus(slot) })
        })
    {
        return Ok(());
    }
    Err("the function does not return once it has suspended".to_owned())
}
