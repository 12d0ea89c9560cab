//! Comparing, joining and searching for text.
//!
//! Short text costs no steps to compare, so a comparison is a plain read that the passes can move. What makes text calls a helper
//! that needs no frame, and that does nothing where it would have to collect or fault.

use bpvm_model::bytecode::{ContainerOperation, Instruction, Part, Register};
use bpvm_model::types::Type;
use bpvm_model::value;
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CellLayout, Path};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};

use super::Translator;
use super::places::At;
use super::shared::{Slow, external};
use crate::ir::{Check, Effects, Operation, Region, Text, Value};

/// Whether `abi::format` can print a part.
pub fn is_brief(part: &Part) -> bool {
    matches!(part, Part::Text(_) | Part::Value(_, Type::String | Type::Name | Type::Int))
}

impl Translator<'_, '_> {
    /// Tells the passes what a constant is, if that is short text.
    pub(super) fn note_text(&mut self, constant: Value, value: &value::Value, register: Register) {
        let text = match (value, self.type_of(register)) {
            (value::Value::String(text), Type::String) => text.clone(),
            (value::Value::Name(name), Type::Name) => name.to_string(),
            _ => return,
        };
        if (1..=abi::LONGEST_FREE_TEXT).contains(&text.len()) {
            let hash = self.linker.hasher.text(&text, *self.type_of(register) == Type::Name);
            self.builder.graph.texts.insert(constant, Text { text, hash });
        }
    }

    fn is_known_to_be_short(&self, text: Value) -> bool {
        self.builder.graph.texts.contains_key(&text) || self.builder.graph.bits_of(text) == Some(0)
    }

    fn is_long(&mut self, text: Value) -> Value {
        let length = self.header(Region::Fixed, text, abi::CELL_LENGTH);
        self.compare(IntCC::UnsignedGreaterThan, length, abi::LONGEST_FREE_TEXT as i64)
    }

    pub(super) fn check_short(&mut self, text: Value, slow: &mut Slow) {
        if self.is_known_to_be_short(text) {
            return;
        }
        let is_long = self.is_long(text);
        self.give_up_if(Check::Other, is_long, slow);
        slow.can_recover = true;
    }

    /// The arguments of a comparison, with any constant second, and whether they have been swapped for that.
    fn compared(&mut self, operands: [Register; 2]) -> ([Value; 3], bool) {
        let mut operands = operands.map(|it| self.get(it));
        let are_swapped = self.is_known_to_be_short(operands[0]);
        operands.swap(0, are_swapped.into());
        if self.is_known_to_be_short(operands[1]) {
            return ([operands[0], operands[1], self.always()], are_swapped);
        }
        // Shared code is run only for its steps, so that the result has one definition.
        let is_long = self.is_long(operands[1]);
        self.when(Some(Check::Other), is_long, Self::run_shared);
        ([operands[0], operands[1], self.pinned()], are_swapped)
    }

    pub(super) fn equal_text(&mut self, result: Register, operands: [Register; 2]) {
        let are_names = *self.type_of(operands[0]) == Type::Name;
        let (arguments, _) = self.compared(operands);
        let is_same = self.builder.push(Operation::SameText { are_names }, &arguments, I8);
        self.set_flag(result, is_same);
    }

    pub(super) fn order_text(&mut self, result: Register, operands: [Register; 2]) {
        let (arguments, are_swapped) = self.compared(operands);
        let order = self.builder.push(Operation::OrderText, &arguments, I64);
        let order = if are_swapped { self.builder.ineg(order) } else { order };
        self.set(result, order);
    }

    /// Calls a helper that counts its steps in the machine, and gives `refusal` where it has done nothing.
    fn try_helper(
        &mut self,
        helper: (&str, *const ()),
        effects: Effects,
        arguments: &[Value],
        refusal: i64,
        slow: &mut Slow,
    ) -> Value {
        self.save_fuel();
        let arguments = [&[self.machine()], arguments].concat();
        let result = self.call_address(helper, effects, &arguments, I64);
        let has_refused = self.compare(IntCC::Equal, result, refusal);
        self.give_up_without_proof(has_refused, slow);
        slow.can_recover = true;
        self.reload_fuel();
        result
    }

    pub(super) fn format(
        &mut self,
        instruction: &Instruction,
        result: Register,
        layout: &CellLayout,
    ) {
        let Instruction::Format { parts, .. } = instruction else { return self.run_shared() };
        let operands: Vec<_> = parts
            .iter()
            .filter_map(
                |part| if let Part::Value(register, _) = part { Some(*register) } else { None },
            )
            .collect();
        self.fast_path(true, |it, slow| {
            let frame = it.frame_address(it.frames.len() - 1, it.frame().code.kinds.len());
            it.spill(frame, &operands);
            let arguments = [
                it.address_of(instruction),
                it.add(frame, abi::FRAME_REGISTERS.into()),
                it.address_of(layout),
            ];
            let text = it.try_helper(external!(format), Effects::NONE, &arguments, 0, slow);
            it.assign(result, text);
        });
    }

    pub(super) fn append_text(&mut self, path: &Path, text: Register) {
        self.along(path, path.hops.len(), true, |it, at, slow| {
            let arguments = [it.cell_at(at, slow), it.get(text)];
            let longer = it.try_helper(
                external!(append_text),
                Effects { takes: true, ..Effects::COUNTS },
                &arguments,
                0,
                slow,
            );
            it.put_cell(at, longer);
        });
    }

    pub(super) fn search_host_text(
        &mut self,
        operation: ContainerOperation,
        path: &Path,
        text: Register,
        result: Register,
    ) {
        self.along(path, path.hops.len(), false, |it, at, slow| {
            let At::Memory(list) = at else { unreachable!("a host's list is in an object") };
            let arguments =
                [it.address_of(path), it.add(list.base, list.offset.into()), it.get(text)];
            let index =
                it.try_helper(external!(find_host_text), Effects::NONE, &arguments, -2, slow);
            it.set_found(operation, result, index);
        });
    }
}
