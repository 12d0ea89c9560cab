//! Makes a body with waits a state machine: works out what each wait saves, and puts the jumps back
//! to the waits at its start.
//!
//! This comes last, because which registers are still needed after a wait is known only once the
//! whole function has been emitted.

use bpvm_model::bytecode::{
    Bytecode, Comparison, Condition, Effect, Instruction, Label, Operand, Register,
};
use bpvm_model::registry::{FunctionDefinition, Registry};
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

/// The most that a function's registers, times the places that it jumps to, may come to. That
/// bounds both the liveness table and the lists of saved registers.
pub(super) const LARGEST_TABLE: usize = 1 << 24;

/// One wait, by positions in the code.
pub(super) struct WaitSite {
    pub suspend: usize,
    pub restore: usize,
    pub resumed: Label,
    /// The locals in scope. They are saved even if nothing reads them, as they keep objects alive.
    pub named: Vec<Register>,
    pub results: Vec<Register>,
    /// Its text; for a `select`, that of its first arm.
    pub span: crate::source::Span,
    /// The same for every arm. A plain `await` has one.
    pub arms: Vec<crate::source::Span>,
    pub awaited: bpvm_model::Name,
    pub held: Vec<super::wait_points::Held>,
}

/// The registers that are still to be read, at each `Suspend` and each place that is jumped to.
fn live_registers(
    registry: &Registry,
    function: &FunctionDefinition,
    code: &Bytecode,
    places: impl Iterator<Item = usize>,
) -> HashMap<usize, FixedBitSet> {
    let mut live = FixedBitSet::with_capacity(code.registers.len());
    let mut rows: HashMap<_, _> = places.map(|position| (position, live.clone())).collect();
    let mut effects = Vec::new();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for position in (0..code.instructions.len()).rev() {
            effects.clear();
            // Invalid code is for the verifier to refuse.
            _ = code.effects(registry, function, position, &mut |effect| effects.push(effect));
            if effects.contains(&Effect::Stop) {
                live.clear();
            }
            for effect in &effects {
                match *effect {
                    Effect::Jump(target) => live.union_with(&rows[&target.index()]),
                    Effect::Write(register) => live.remove(register.index()),
                    _ => {}
                }
            }
            if let Some(it) = code.handler_at(position) {
                live.union_with(&rows[&it.index()]);
            }
            for effect in &effects {
                if let Effect::Read(register) | Effect::Update(register) = effect {
                    live.insert(register.index());
                }
            }
            if let Some(row) = rows.get_mut(&position).filter(|row| !live.is_subset(row)) {
                row.union_with(&live);
                has_changed = true;
            }
        }
    }
    rows
}

/// What goes before the body, to jump back to a wait. `wait` is any int's register.
pub(super) fn prologue(task: Register, wait: Register, sites: &[WaitSite]) -> Vec<Instruction> {
    let jump_back = |(number, site): (i64, &WaitSite)| Instruction::Branch {
        condition: Condition::Int(Comparison::Equal, wait, Operand::Constant(number)),
        expected: true,
        target: site.resumed,
    };
    [Instruction::Resume { task, wait }]
        .into_iter()
        .chain((1..).zip(sites).map(jump_back))
        .collect()
}

/// Fills in what each wait saves. `labels` are the positions of all that is jumped to.
/// Gives that for each wait, and the registers that are read after it.
pub(super) fn fill_in_saved(
    registry: &Registry,
    function: &FunctionDefinition,
    code: &mut Bytecode,
    (labels, sites): (impl Iterator<Item = usize>, &[WaitSite]),
) -> Vec<(Vec<Register>, FixedBitSet)> {
    let rows =
        live_registers(registry, function, code, labels.chain(sites.iter().map(|it| it.suspend)));
    let inputs: usize = function.inputs().map(|(ty, _)| registry.width(&ty)).sum();
    let fill_in = |site: &WaitSite| {
        let mut kept = rows[&site.suspend].clone();
        let mut own = Vec::new();
        kept.extend(site.named.iter().map(|register| register.index()));
        for register in &site.results {
            kept.remove(register.index());
        }
        for position in [site.suspend, site.restore] {
            if let Instruction::Suspend { task, saved, .. }
            | Instruction::Restore { task, saved, .. } = &mut code.instructions[position]
            {
                let indices =
                    kept.ones().filter(|index| *index >= inputs && *index != task.index());
                own = indices.map(|index| Register(0).plus(index)).collect();
                *saved = own.as_slice().into();
            }
        }
        (own, rows[&site.suspend].clone())
    };
    sites.iter().map(fill_in).collect()
}
