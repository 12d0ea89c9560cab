//! From the optimiser's form to Cranelift's. Most instructions become one of Cranelift's, and those about cells a few blocks.

mod anchors;
mod cells;
mod division;
mod tables;
mod text;

use bpvm_vm::exec::abi;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{F64, F64X2, I64};
use cranelift_codegen::ir::{
    self, AliasRegionData, BlockArg, FuncRef, InstBuilder, MemFlagsData, Opcode, StackSlotData,
    StackSlotKind, TrapCode, Type,
};
use cranelift_frontend::{FunctionBuilder, Switch};
use foldhash::HashMap;

use crate::arena::Symbol;
use crate::generation::{Compiled, Linker};
use crate::ir::{Block, Callee, Edge, ExitKind, Flow, Graph, Node, Operation, Region, Value};
use crate::shape::signature;
use crate::stubs::Stub;

struct Emitter<'a, 'image, 'builder> {
    linker: &'a mut Linker<'image>,
    builder: &'a mut FunctionBuilder<'builder>,
    graph: &'a Graph,
    values: Vec<Option<ir::Value>>,
    blocks: HashMap<Block, ir::Block>,
    calls: HashMap<Value, ir::Inst>,
    stack_slots: Vec<ir::StackSlot>,
    imported: HashMap<Symbol, FuncRef>,
    loop_depths: Vec<u32>,
}

pub fn emit(
    linker: &mut Linker<'_>,
    builder: &mut FunctionBuilder<'_>,
    graph: &Graph,
) -> Compiled<()> {
    let flow = Flow::of(graph);
    let loops = flow.loops();
    let anchored = anchors::anchored_values(graph, &loops);
    let mut loop_depths = vec![0; graph.block_count()];
    for block in loops.iter().flat_map(|it| &it.blocks) {
        loop_depths[block.index()] += 1;
    }
    let order = flow.order;
    let mut emitter = Emitter {
        linker,
        builder,
        graph,
        values: vec![None; graph.value_count()],
        blocks: HashMap::default(),
        calls: HashMap::default(),
        stack_slots: Vec::new(),
        imported: HashMap::default(),
        loop_depths,
    };
    for bytes in &graph.stack_slots {
        let slot = emitter.stack_slot(*bytes);
        emitter.stack_slots.push(slot);
    }
    let needed = needed_values(graph, &order);
    let mut anchor = None;
    for &block in &order {
        let made = emitter.new_block(graph[block].is_cold);
        emitter.blocks.insert(block, made);
        for parameter in
            graph[block].parameters.iter().filter(|it| block == Block::ENTRY || needed[it.index()])
        {
            emitter.values[parameter.index()] =
                Some(emitter.builder.append_block_param(made, graph[*parameter].ty));
        }
    }
    for &block in &order {
        emitter.builder.switch_to_block(emitter.blocks[&block]);
        for &value in graph[block].instructions.iter().filter(|it| needed[it.index()]) {
            let made = emitter.instruction(value)?;
            emitter.values[value.index()] = made;
            if let Some(made) = made.filter(|_| anchored.contains(&value)) {
                let slot = *anchor.get_or_insert_with(|| emitter.stack_slot(size_of::<u128>()));
                let address = emitter.builder.ins().stack_addr(I64, slot, 0);
                emitter.store(Region::Frame, made, address, 0);
            }
        }
        emitter.exit(block);
    }
    Ok(())
}

/// Without its proof, which has done its job.
fn operands(node: &Node) -> &[Value] {
    match node.operation {
        Operation::Known(_) => &node.arguments[..1],
        other => &node.arguments[..node.arguments.len() - usize::from(other.reads())],
    }
}

/// All but the proofs, and what only they use.
fn needed_values(graph: &Graph, order: &[Block]) -> Vec<bool> {
    let mut passed = HashMap::<Value, Vec<Value>>::default();
    let mut open = Vec::new();
    for &block in order {
        open.extend(
            graph[block]
                .instructions
                .iter()
                .filter(|it| graph[**it].operation.has_effect())
                .chain(&graph[block].exit.arguments)
                .copied(),
        );
        for edge in &graph[block].exit.edges {
            for (parameter, value) in graph[edge.to].parameters.iter().zip(&edge.arguments) {
                passed.entry(*parameter).or_default().push(*value);
            }
        }
    }
    let mut needed = vec![false; graph.value_count()];
    while let Some(value) = open.pop() {
        if !std::mem::replace(&mut needed[value.index()], true) {
            open.extend(
                operands(&graph[value]).iter().chain(passed.get(&value).into_iter().flatten()),
            );
        }
    }
    needed
}

impl Emitter<'_, '_, '_> {
    fn value(&mut self, value: Value) -> ir::Value {
        match (self.graph[value].operation, self.graph[value].ty) {
            // Cranelift would make a plain one afresh at each use, in two instructions. A vector's it loads, and before a loop.
            (Operation::Constant(bits), F64) if bits != 0 => {
                let both = self
                    .builder
                    .func
                    .dfg
                    .constants
                    .insert([bits; 2].map(i64::to_le_bytes).as_flattened().into());
                let both = self.builder.ins().vconst(F64X2, both);
                self.builder.ins().extractlane(both, 0)
            }
            (Operation::Constant(_), F64) => self.builder.ins().f64const(0.0),
            (Operation::Constant(bits), ty) => self.builder.ins().iconst(ty, bits),
            (Operation::Address(address), _) => self.int(address as i64),
            _ => self.values[value.index()].expect("a value is defined before it is used"),
        }
    }

    fn instruction(&mut self, value: Value) -> Compiled<Option<ir::Value>> {
        let node @ Node { operation, arguments, ty } = &self.graph[value];
        if let Operation::Output(number) = operation {
            return Ok(Some(self.builder.inst_results(self.calls[&arguments[0]])[*number]));
        }
        let given: Vec<_> = operands(node).iter().map(|it| self.value(*it)).collect();
        Ok(Some(match *operation {
            Operation::Binary(Opcode::Iadd)
                if let (Operation::StackAddress(slot), Some(offset)) =
                    (self.graph[arguments[0]].operation, self.graph.bits_of(arguments[1])) =>
            {
                self.builder.ins().stack_addr(I64, self.stack_slots[slot], offset as i32)
            }
            Operation::Binary(opcode) if operation.divides() => {
                self.divide(opcode, node, [given[0], given[1]])
            }
            Operation::Unary(opcode) => {
                let (made, values) = self.builder.ins().Unary(opcode, *ty, given[0]);
                values.first_result(made)
            }
            Operation::Binary(opcode) => {
                let (made, values) = self.builder.ins().Binary(opcode, *ty, given[0], given[1]);
                values.first_result(made)
            }
            Operation::Compare(condition) => self.builder.ins().icmp(condition, given[0], given[1]),
            Operation::CompareFloats(condition) => {
                self.builder.ins().fcmp(condition, given[0], given[1])
            }
            Operation::Select => self.builder.ins().select(given[0], given[1], given[2]),
            Operation::Pair => {
                let both = self.builder.ins().splat(F64X2, given[0]);
                if arguments[0] == arguments[1] {
                    both
                } else {
                    self.builder.ins().insertlane(both, given[1], 1)
                }
            }
            Operation::Lane(lane) => self.builder.ins().extractlane(given[0], lane),
            Operation::Known(_) => given[0],
            Operation::StackAddress(slot) => {
                self.builder.ins().stack_addr(I64, self.stack_slots[slot], 0)
            }
            Operation::StackPointer => self.builder.ins().get_stack_pointer(I64),
            Operation::FunctionAddress(symbol) => {
                let function = self.import(symbol);
                self.builder.ins().func_addr(I64, function)
            }
            Operation::Load(region, offset) => self.load(region, *ty, given[0], offset),
            Operation::Find(family, layout) => {
                self.find(family, &self.graph.tables[layout], given[0], &given[1..])
            }
            Operation::SameText { are_names: true } => {
                self.same_name(arguments[1], [given[0], given[1]])
            }
            Operation::SameText { are_names: false } => {
                self.same_string(arguments[1], [given[0], given[1]])
            }
            Operation::OrderText => self.order_strings(arguments[1], [given[0], given[1]]),
            Operation::HashText => self.hash_text(given[0]),
            _ => return self.effect(value, &given).map(|()| None),
        }))
    }

    fn effect(&mut self, value: Value, given: &[ir::Value]) -> Compiled<()> {
        let first = self.graph[value].arguments.first().map(|it| &self.graph[*it]);
        match (self.graph[value].operation, first) {
            (Operation::Store(region, offset), Some(stored)) => {
                // A constant float is stored more quickly as an int.
                let bits = if let (Operation::Constant(bits), F64) = (stored.operation, stored.ty) {
                    self.int(bits)
                } else {
                    given[0]
                };
                self.store(region, bits, given[1], offset);
            }
            (Operation::Retain(_), Some(cell)) => self.retain(cell, given[0])?,
            (Operation::Release(_), Some(cell)) => self.release(cell, given[0])?,
            (Operation::Call(number), _) => {
                let call = match &self.graph.calls[number].callee {
                    Callee::Helper(helper) => {
                        return self.call_helper(*helper, [given[0], given[1]]);
                    }
                    Callee::Symbol(symbol) => {
                        let function = self.import(*symbol);
                        self.builder.ins().call(function, given)
                    }
                    Callee::Indirect(signature) => {
                        let signature = self.builder.import_signature(signature.clone());
                        self.builder.ins().call_indirect(signature, given[0], &given[1..])
                    }
                };
                self.calls.insert(value, call);
            }
            (other, _) => unreachable!("`{other:?}` is no instruction"),
        }
        Ok(())
    }

    fn edge(&mut self, Edge { to, arguments }: &Edge) -> (ir::Block, Vec<BlockArg>) {
        let mut passed = Vec::new();
        for (parameter, value) in self.graph[*to].parameters.iter().zip(arguments) {
            if self.values[parameter.index()].is_some() {
                passed.push(self.value(*value).into());
            }
        }
        (self.blocks[to], passed)
    }

    fn exit(&mut self, block: Block) {
        let exit = &self.graph[block].exit;
        let given: Vec<_> = exit.arguments.iter().map(|it| self.value(*it)).collect();
        // Cranelift works a value out in the block that first uses it. With a block of its own, only the edge that is taken pays for what it passes.
        let is_apart = |edge: &Edge| {
            matches!(exit.kind, ExitKind::Switch(_))
                || exit.edges.len() > 1 && !edge.arguments.is_empty() && edge.to != block
        };
        let apart: Vec<_> = exit
            .edges
            .iter()
            .map(|edge| {
                is_apart(edge)
                    .then(|| self.new_block(self.is_cold() || self.graph[edge.to].is_cold))
            })
            .collect();
        let edges: Vec<_> = exit
            .edges
            .iter()
            .zip(&apart)
            .map(|(edge, own)| own.map_or_else(|| self.edge(edge), |own| (own, Vec::new())))
            .collect();
        match &exit.kind {
            ExitKind::Trap => _ = self.builder.ins().trap(TrapCode::unwrap_user(1)),
            ExitKind::Return => _ = self.builder.ins().return_(&given),
            ExitKind::Jump => _ = self.builder.ins().jump(edges[0].0, &edges[0].1),
            // Cranelift lays the second way out next, which should be the one that stays in a loop.
            ExitKind::Branch
                if let Node { operation: Operation::Compare(condition), arguments, .. } =
                    &self.graph[exit.arguments[0]]
                    && self.loop_depths[exit.edges[0].to.index()]
                        > self.loop_depths[exit.edges[1].to.index()] =>
            {
                let [left, right] = [0, 1].map(|side| self.value(arguments[side]));
                let opposite = self.builder.ins().icmp(condition.complement(), left, right);
                self.builder.ins().brif(opposite, edges[1].0, &edges[1].1, edges[0].0, &edges[0].1);
            }
            ExitKind::Branch | ExitKind::Check(_) | ExitKind::Stretch => {
                _ = self.builder.ins().brif(
                    given[0],
                    edges[0].0,
                    &edges[0].1,
                    edges[1].0,
                    &edges[1].1,
                )
            }
            ExitKind::Switch(keys) => {
                let mut switch = Switch::new();
                for (key, edge) in keys.iter().zip(&edges) {
                    switch.set_entry((*key as u64).into(), edge.0);
                }
                switch.emit(self.builder, given[0], edges[keys.len()].0);
            }
        }
        for (edge, own) in exit.edges.iter().zip(apart) {
            let Some(own) = own else { continue };
            self.builder.switch_to_block(own);
            let (to, arguments) = self.edge(edge);
            self.builder.ins().jump(to, &arguments);
        }
    }

    // Small helpers for building.

    fn int(&mut self, value: i64) -> ir::Value {
        self.builder.ins().iconst(I64, value)
    }

    fn compare(&mut self, condition: IntCC, value: ir::Value, constant: i64) -> ir::Value {
        let ty = self.builder.func.dfg.value_type(value);
        let constant = self.builder.ins().iconst(ty, constant);
        self.builder.ins().icmp(condition, value, constant)
    }

    fn add(&mut self, value: ir::Value, amount: i64) -> ir::Value {
        let amount = self.int(amount);
        self.builder.ins().iadd(value, amount)
    }

    fn stack_slot(&mut self, bytes: usize) -> ir::StackSlot {
        self.builder.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            bytes as u32,
            3,
        ))
    }

    /// Cranelift reuses loads too, and needs to know only which regions are written by no store of another.
    fn flags(&mut self, region: Region, ty: Type) -> MemFlagsData {
        let (user_id, description) = match region {
            // It is then loaded only where it is used.
            Region::Inputs => return MemFlagsData::trusted().with_readonly().with_can_move(),
            Region::Machine | Region::Barrier => (0, "machine"),
            Region::Frame | Region::Slots => (1, "slots"),
            Region::Fixed | Region::State | Region::Keys(_) => (2, "runtime"),
            Region::Count(_) => (3, "counts"),
            Region::Length(_) => (4, "lengths"),
            Region::Elements(_) => (5, "elements"),
            Region::Fields => (6, "fields"),
        };
        let regions = &mut self.builder.func.dfg.alias_regions;
        let region = regions.get(user_id).unwrap_or_else(|| {
            regions.insert(AliasRegionData { user_id, description: description.into() })
        });
        let flags =
            if ty == F64X2 { MemFlagsData::new().with_notrap() } else { MemFlagsData::trusted() };
        flags.with_alias_region(Some(region))
    }

    fn load(&mut self, region: Region, ty: Type, base: ir::Value, offset: i32) -> ir::Value {
        let flags = self.flags(region, ty);
        self.builder.ins().load(ty, flags, base, offset)
    }

    fn store(&mut self, region: Region, value: ir::Value, base: ir::Value, offset: i32) {
        let flags = self.flags(region, self.builder.func.dfg.value_type(value));
        self.builder.ins().store(flags, value, base, offset);
    }

    fn cell_or_empty(&mut self, cell: ir::Value) -> ir::Value {
        let empty = self.int(abi::EMPTY_CELL.as_ptr().expose_provenance() as i64);
        self.builder.ins().select(cell, cell, empty)
    }

    fn is_cold(&self) -> bool {
        self.builder.current_block().is_some_and(|block| self.builder.func.layout.is_cold(block))
    }

    fn new_block(&mut self, is_cold: bool) -> ir::Block {
        let block = self.builder.create_block();
        if is_cold {
            self.builder.set_cold_block(block);
        }
        block
    }

    /// A block that is as cold as the current one.
    fn next_block(&mut self) -> ir::Block {
        self.new_block(self.is_cold())
    }

    /// A block where several ways to one value meet.
    fn meeting(&mut self, ty: Type) -> ir::Block {
        let block = self.next_block();
        self.builder.append_block_param(block, ty);
        block
    }

    /// Goes to `block` with these values if the flag is not zero, and otherwise on in a new block.
    fn leave_if(&mut self, flag: ir::Value, block: ir::Block, values: &[ir::Value]) {
        let next = self.next_block();
        let values: Vec<_> = values.iter().copied().map(BlockArg::Value).collect();
        self.builder.ins().brif(flag, block, &values, next, &[]);
        self.builder.switch_to_block(next);
    }

    /// Takes the last way to a [`meeting`](Self::meeting), and gives its value.
    fn meet(&mut self, block: ir::Block, value: ir::Value) -> ir::Value {
        self.builder.ins().jump(block, &[value.into()]);
        self.builder.switch_to_block(block);
        self.builder.block_params(block)[0]
    }

    fn import(&mut self, symbol: Symbol) -> FuncRef {
        *self
            .imported
            .entry(symbol)
            .or_insert_with(|| self.linker.arena.import(symbol, self.builder.func))
    }

    /// On a cold path the call saves every register itself, and so costs the hot path around it nothing.
    fn call_helper(&mut self, helper: usize, arguments: [ir::Value; 2]) -> Compiled<()> {
        let helper = self.int(helper as i64);
        if self.is_cold() {
            let stub = self.linker.stub(Stub::Cold)?;
            let stub = self.import(stub);
            self.builder.ins().call(stub, &[helper, arguments[0], arguments[1]]);
        } else {
            self.linker.target.call_helper(self.builder, helper, arguments);
        }
        Ok(())
    }

    /// Calls an `extern "C"` function that takes and gives words.
    fn call_function(&mut self, function: *const (), arguments: &[ir::Value]) -> ir::Value {
        let signature = signature(self.linker.target.native, arguments.iter().map(|_| I64), [I64]);
        let signature = self.builder.import_signature(signature);
        let address = self.int(function.expose_provenance() as i64);
        let call = self.builder.ins().call_indirect(signature, address, arguments);
        self.builder.inst_results(call)[0]
    }
}
