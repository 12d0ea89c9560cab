//! Taking and giving up counts.

use bpvm_vm::exec::abi;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::Emitter;
use crate::generation::Compiled;
use crate::ir::{Fact, Family, Node, Operation, Region};
use crate::stubs::address_of;

impl Emitter<'_, '_, '_> {
    /// Gives the new count, and the block that a cell which is zero has gone to. `origin` is where the cell has come from.
    fn add_to_count(&mut self, origin: &Node, cell: Value, amount: i64) -> (Value, Block) {
        let done = self.next_block();
        if !matches!(origin.operation, Operation::Address(_)) {
            let present = self.next_block();
            self.builder.ins().brif(cell, present, &[], done, &[]);
            self.builder.switch_to_block(present);
        }
        // Cranelift is told of no families.
        let region = Region::Count(Family::TEXT);
        let count = self.load(region, I64, cell, abi::CELL_COUNT);
        let count = self.add(count, amount);
        self.store(region, count, cell, abi::CELL_COUNT);
        (count, done)
    }

    fn go_on_in(&mut self, block: Block) {
        self.builder.ins().jump(block, &[]);
        self.builder.switch_to_block(block);
    }

    pub(super) fn retain(&mut self, origin: &Node, cell: Value) -> Compiled<()> {
        if self.is_cold() {
            return self.call_helper(address_of(abi::retain), [cell, cell]);
        }
        let (_, done) = self.add_to_count(origin, cell, 1);
        self.go_on_in(done);
        Ok(())
    }

    pub(super) fn release(&mut self, origin: &Node, cell: Value) -> Compiled<()> {
        if self.is_cold() {
            return self.call_helper(address_of(abi::release), [cell, cell]);
        }
        let (count, done) = self.add_to_count(origin, cell, -1);
        if !matches!(origin.operation, Operation::Address(_) | Operation::Known(Fact::Lent)) {
            // What was loaded is nearly always still where it was. What was made, such as a temporary string, dies here all the time.
            let last = self.new_block(matches!(
                origin.operation,
                Operation::Load(Region::Fields | Region::Elements(_) | Region::Keys(_), _)
            ));
            self.builder.ins().brif(count, done, &[], last, &[]);
            self.builder.switch_to_block(last);
            self.call_helper(address_of(abi::free), [cell, cell])?;
        }
        self.go_on_in(done);
        Ok(())
    }
}
