//! Making long code cost more steps than short code.
//!
//! A loop's pass and a call cost one step each, which covers the body of nearly any. Along every
//! path this adds up what the instructions weigh, and where a step's worth has come together, it
//! has the code pay. So the budget of steps bounds the time, however long a body is.

use bpvm_model::bytecode::{FloatOperation, Instruction, IntOperation, Label, Part, Step};
use bpvm_model::types::Type;

use super::Emitter;

/// What one step pays for. A unit is about the time of the interpreter's simplest instructions.
const WEIGHT_PER_STEP: usize = 128;
/// For an instruction that hashes, allocates, or calls into shared code.
const HEAVY: usize = 16;

/// The weight of the code since the last step: here, and at each label.
#[derive(Default)]
pub(super) struct Unpaid {
    here: usize,
    at_labels: Vec<usize>,
}

fn weight(instruction: &Instruction) -> usize {
    use Instruction as I;
    match instruction {
        I::Load { place, .. } | I::Store { place, .. } | I::Length { place, .. } => {
            let weight_of = |step: &Step| if matches!(step, Step::Key(_)) { HEAVY } else { 1 };
            1 + place.steps.iter().map(weight_of).sum::<usize>()
        }
        I::Format { parts, .. } => {
            let weight_of = |part: &Part| match part {
                Part::Text(_) | Part::Value(_, Type::String | Type::Name | Type::Int) => HEAVY / 2,
                _ => WEIGHT_PER_STEP / 2,
            };
            2 * HEAVY + parts.iter().map(weight_of).sum::<usize>()
        }
        I::Catch { .. }
        | I::Collect { .. }
        | I::New { .. }
        | I::Delegate { .. }
        | I::With { .. } => 2 * HEAVY,
        I::Container { .. }
        | I::Construct { .. }
        | I::Equal { .. }
        | I::Order { .. }
        | I::Defaults { .. }
        | I::Cast { .. }
        | I::IsOfClass { .. }
        | I::Invoked { .. }
        | I::Narrow { .. }
        | I::Weaken { .. }
        | I::Strengthen { .. }
        | I::Join { .. }
        | I::Listen { .. } => HEAVY,
        I::Geometry { .. }
        | I::Int { operation: IntOperation::Divide | IntOperation::Remainder, .. } => 4,
        I::Float { operation: FloatOperation::Remainder, .. } => HEAVY,
        I::Pay { .. } => 0,
        _ => 1,
    }
}

impl Unpaid {
    pub fn add_instruction(&mut self, instruction: &Instruction) {
        self.here += weight(instruction);
    }

    /// Notes that the code may go from here to a label.
    pub fn reach(&mut self, label: Label) {
        if self.at_labels.len() <= label.index() {
            self.at_labels.resize(label.index() + 1, 0);
        }
        self.at_labels[label.index()] = self.at_labels[label.index()].max(self.here);
    }

    /// Where paths meet, the one that owes the most counts.
    pub fn arrive(&mut self, label: Label, falls_through: bool) {
        let by_jump = self.at_labels.get(label.index()).copied().unwrap_or(0);
        self.here = if falls_through { self.here.max(by_jump) } else { by_jump };
    }
}

impl Emitter<'_> {
    /// Adds what an instruction does with each slot of a wide value.
    pub(super) fn weigh(&mut self, ty: &Type) {
        self.unpaid.here += self.registry.width(ty) / 2;
    }

    /// Must not come between the start of a wait and the instruction that takes it.
    pub(super) fn pay(&mut self) {
        let steps = self.unpaid.here / WEIGHT_PER_STEP;
        if steps > 0 {
            self.unpaid.here %= WEIGHT_PER_STEP;
            self.emit(Instruction::Pay { steps: steps as u32 });
        }
    }

    /// What is owed at a loop's top would be paid again in each pass, so little may be.
    pub(super) fn pay_before_loop(&mut self) {
        if self.unpaid.here > WEIGHT_PER_STEP / 4 {
            self.unpaid.here = self.unpaid.here.next_multiple_of(WEIGHT_PER_STEP);
            self.pay();
        }
    }

    /// A call sets up and tears down all registers, whatever path it takes. Comes once their number
    /// is known.
    pub(super) fn pay_for_frame(&mut self) {
        let steps = (self.code.registers.len() / 4 / WEIGHT_PER_STEP) as u32;
        if steps > 0 {
            self.prepend(vec![Instruction::Pay { steps }]);
        }
    }

    /// Going on after a wait searches the list of waits, and brings back what this one has kept.
    pub(super) fn weigh_resumption(&mut self) {
        self.unpaid.here += self.waits.len() + self.code.registers.len() / 4;
    }
}
