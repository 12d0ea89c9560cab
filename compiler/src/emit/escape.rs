//! Escape analysis and scalar replacement: an object that never leaves its local lives in registers, and not on the heap.
//!
//! This is done to the bytecode, and not in the JIT, because an allocation moves the next collection closer, and the tiers have to
//! agree on when that comes. The object still takes its number, so the names of the others stay as they are.

use bpvm_model::bytecode::{
    Bytecode, Effect, Instruction, Label, Local, MAX_REGISTERS, Place, PlaceRoot, Register, Step,
};
use bpvm_model::registry::{FunctionDefinition, PropertyFlags, Registry, Storage};
use bpvm_model::types::{PropertyId, SlotKind, Type};
use foldhash::HashMap;

use crate::budget::Budget;

/// A wider object costs more to set up in registers than to copy from its defaults.
const MOST_SLOTS: usize = 24;

struct Replacer<'a> {
    registry: &'a Registry,
    definition: &'a FunctionDefinition,
    code: &'a mut Bytecode,
    /// What stands for the instruction at each of these positions.
    replacements: HashMap<usize, Vec<Instruction>>,
}

/// `candidates` are positions in the code's locals. Each of those is declared as a `new` that runs no code.
pub(super) fn replace_objects(
    registry: &Registry,
    definition: &FunctionDefinition,
    code: &mut Bytecode,
    candidates: &[usize],
    budget: &mut Budget,
) {
    let mut replacer = Replacer { registry, definition, code, replacements: HashMap::default() };
    // A function with very many would take quadratic time.
    let affordable = 1 + (1 << 20) / replacer.code.instructions.len().max(1);
    let mut replaced = Vec::new();
    for &candidate in candidates.iter().take(affordable) {
        let local = replacer.code.locals[candidate].clone();
        budget.spend(local.scope.len() / 64);
        if replacer.replace(&local).is_some() {
            replaced.push(local);
        }
    }
    let Replacer { code, replacements, .. } = replacer;
    if !replaced.is_empty() {
        // That takes along any other name for the same register.
        code.locals.retain(|local| {
            !replaced
                .iter()
                .any(|it| it.register == local.register && it.scope.contains(&local.scope.start))
        });
        splice(code, replacements);
    }
}

fn place_of(instruction: &mut Instruction) -> Option<&mut Place> {
    match instruction {
        Instruction::Load { place, .. }
        | Instruction::Store { place, .. }
        | Instruction::Length { place, .. }
        | Instruction::Container { place, .. } => Some(place),
        _ => None,
    }
}

impl Replacer<'_> {
    /// Gives `None`, and changes nothing, if the object may escape.
    fn replace(&mut self, local: &Local) -> Option<()> {
        let registry = self.registry;
        let object = local.register;
        let before = &self.code.instructions[..local.scope.start as usize];
        let (made, class) =
            before.iter().enumerate().rev().find_map(|(position, it)| match *it {
                Instruction::New { result, class } => {
                    Some((position, (result == object).then_some(class)))
                }
                _ => None,
            })?;
        let class = class?;
        let accesses = self.accesses(object, made + 1..local.scope.end as usize)?;

        let mut properties: Vec<_> = accesses.iter().map(|(_, property)| *property).collect();
        properties.sort_by_key(|property| property.index());
        properties.dedup();
        let slots: usize =
            properties.iter().map(|it| registry.width(&registry[*it].field.ty)).sum();
        if slots > MOST_SLOTS
            || self.code.registers.len() + slots > MAX_REGISTERS
            || !properties.iter().all(|property| self.fits_into_registers(*property))
        {
            return None;
        }

        let mut creation = vec![Instruction::SkipNew { result: object, class }];
        for property in properties {
            let field = &registry[property].field;
            let register = Register(0).plus(self.code.registers.len());
            self.code.registers.extend_from_slice(registry.leaves(&field.ty));
            let name = format!("{}.{}", local.name, field.info.name).into();
            self.code.locals.push(Local {
                name,
                ty: field.ty.clone(),
                register,
                scope: local.scope.clone(),
            });
            let mut is_given = false;
            for &(position, _) in accesses.iter().filter(|it| it.1 == property) {
                is_given |= position < local.scope.start as usize;
                let direct = self.in_registers(position, register, &field.ty);
                self.replacements.insert(position, direct);
            }
            if !is_given {
                let place =
                    Place { root: PlaceRoot::Property(object, property), steps: Box::default() };
                creation.push(Instruction::Load { result: register, place });
            }
        }
        self.replacements.insert(made, creation);
        Some(())
    }

    /// The instructions that use the object, each with its property. `None` if any does something else with it.
    fn accesses(
        &mut self,
        object: Register,
        scope: std::ops::Range<usize>,
    ) -> Option<Vec<(usize, PropertyId)>> {
        let mut accesses = Vec::new();
        for position in scope {
            let mut uses = 0;
            let mut count = |effect| match effect {
                Effect::Read(register) if register == object => uses += 1,
                Effect::Write(register) | Effect::Update(register) if register == object => {
                    uses += 2
                }
                _ => {}
            };
            self.code.effects(self.registry, self.definition, position, &mut count).ok()?;
            match (uses, place_of(&mut self.code.instructions[position]).map(|place| place.root)) {
                (0, _) => {}
                (1, Some(PlaceRoot::Property(root, property))) if root == object => {
                    accesses.push((position, property))
                }
                _ => return None,
            }
        }
        Some(accesses)
    }

    /// The registers keep their counts until the function ends, and so must not keep objects alive through them.
    fn fits_into_registers(&self, property: PropertyId) -> bool {
        let property = &self.registry[property];
        matches!(property.storage, Storage::Script)
            && !property.field.flags.contains(PropertyFlags::DISPATCHER)
            && self.registry.slot_kinds(&property.field.ty).all(|kind| kind != SlotKind::TracedCell)
    }

    /// What does the work of an access to a property, now that this begins at `first`.
    fn in_registers<'a>(
        &'a self,
        position: usize,
        mut first: Register,
        mut ty: &'a Type,
    ) -> Vec<Instruction> {
        let registry = self.registry;
        let mut instruction = self.code.instructions[position].clone();
        let place = place_of(&mut instruction).expect("an access has a place");
        let mut steps = &*place.steps;
        while let ([Step::Field(field), rest @ ..], Type::Struct(id)) = (steps, ty) {
            let (earlier, later) = registry[*id].fields.split_at(usize::from(*field));
            first = first.plus(earlier.iter().map(|field| registry.width(&field.ty)).sum());
            ty = &later[0].ty;
            steps = rest;
        }
        let is_whole = steps.is_empty();
        *place = Place { root: PlaceRoot::Register(first), steps: steps.into() };
        let (result, source) = match instruction {
            Instruction::Load { result, .. } if is_whole => (result, first),
            Instruction::Store { value, .. } if is_whole => (first, value),
            _ => return vec![instruction],
        };
        let copy =
            |slot| Instruction::Copy { result: result.plus(slot), source: source.plus(slot) };
        (0..registry.width(ty)).map(copy).collect()
    }
}

/// Puts the replacements in, and moves all that names a position.
fn splice(code: &mut Bytecode, mut replacements: HashMap<usize, Vec<Instruction>>) {
    let positions = std::mem::take(&mut code.positions);
    let mut moved = Vec::with_capacity(positions.len() + 1);
    for (old, instruction) in std::mem::take(&mut code.instructions).into_iter().enumerate() {
        moved.push(code.instructions.len() as u32);
        match replacements.remove(&old) {
            Some(instructions) => code.instructions.extend(instructions),
            None => code.instructions.push(instruction),
        }
        code.positions.resize(code.instructions.len(), positions[old]);
    }
    moved.push(code.instructions.len() as u32);
    let targets = code.instructions.iter_mut().filter_map(Instruction::target_mut);
    for target in targets.chain(code.handlers.iter_mut().map(|handler| &mut handler.target)) {
        *target = Label(moved[target.index()]);
    }
    for stop in &mut code.stops {
        stop.position = moved[stop.position as usize];
    }
    for range in code.ranges_mut() {
        *range = moved[range.start as usize]..moved[range.end as usize];
    }
}
