//! The printed form of a graph, for `bp disasm --optimised` and for the passes' tests.
//!
//! Values and blocks are numbered afresh and addresses are left out, so the text is the same in each run.

use std::fmt;

use cranelift_codegen::ir::types::{F64, INVALID};
use foldhash::HashMap;

use super::{Block, Edge, ExitKind, Flow, Graph, Node, Operation, Value};

struct Names<'a> {
    graph: &'a Graph,
    values: HashMap<Value, usize>,
    blocks: HashMap<Block, usize>,
}

impl Names<'_> {
    fn value(&self, value: Value) -> String {
        match self.graph[value].operation {
            Operation::Constant(bits) if self.graph[value].ty == F64 => {
                format!("{:?}", f64::from_bits(bits as u64))
            }
            Operation::Constant(bits) => bits.to_string(),
            Operation::Address(_) => self
                .graph
                .texts
                .get(&value)
                .map_or("address".to_owned(), |it| format!("{:?}", it.text)),
            _ => self.values.get(&value).map_or("?".to_owned(), |number| format!("v{number}")),
        }
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|it| self.value(*it)).collect::<Vec<_>>().join(", ")
    }

    fn edge(&self, Edge { to, arguments }: &Edge) -> String {
        let block = self.blocks[to];
        if arguments.is_empty() {
            format!("b{block}")
        } else {
            format!("b{block}({})", self.list(arguments))
        }
    }

    fn instruction(&self, value: Value) -> String {
        let Node { operation, arguments, ty } = &self.graph[value];
        let title = match operation {
            Operation::Unary(opcode) | Operation::Binary(opcode) => opcode.to_string(),
            Operation::Compare(condition) => format!("compare {condition}"),
            Operation::CompareFloats(condition) => format!("compare {condition}"),
            Operation::Load(region, offset) => format!("load {region:?}+{offset}"),
            Operation::Store(region, offset) => format!("store {region:?}+{offset}"),
            Operation::Call(number) => format!("call {}", self.graph.calls[*number].name),
            Operation::FunctionAddress(_) => "stub".to_owned(),
            other => format!("{other:?}"),
        };
        let (operands, proof) =
            arguments.split_at(arguments.len() - usize::from(operation.reads()));
        let proof = proof
            .first()
            .filter(|it| !self.graph.is_constant(**it))
            .map(|it| format!(" after {}", self.value(*it)));
        let result = if operation.has_effect() && !matches!(operation, Operation::Call(_)) {
            String::new()
        } else if *ty == INVALID {
            format!("{} = ", self.value(value))
        } else {
            format!("{}: {ty} = ", self.value(value))
        };
        format!("{result}{title} {}{}", self.list(operands), proof.unwrap_or_default())
            .trim_end()
            .to_owned()
    }

    fn exit(&self, block: Block) -> String {
        let exit = &self.graph[block].exit;
        let arguments = self.list(&exit.arguments);
        let edges: Vec<_> = exit.edges.iter().map(|edge| self.edge(edge)).collect();
        match &exit.kind {
            ExitKind::Trap => "trap".to_owned(),
            ExitKind::Return => format!("return {arguments}"),
            ExitKind::Jump => format!("jump {}", edges[0]),
            ExitKind::Branch => format!("if {arguments} then {} else {}", edges[0], edges[1]),
            ExitKind::Stretch => {
                format!("stretch while {arguments} then {} else {}", edges[0], edges[1])
            }
            ExitKind::Check(check) => {
                format!("check {check:?}: if {arguments} then {} else {}", edges[0], edges[1])
            }
            // Hashes differ from run to run.
            ExitKind::Switch(_)
                if self.graph[exit.arguments[0]].operation == Operation::HashText =>
            {
                format!("switch {arguments} to {}", edges.join(", "))
            }
            ExitKind::Switch(cases) => {
                format!("switch {arguments} on {cases:?} to {}", edges.join(", "))
            }
        }
    }
}

impl fmt::Display for Graph {
    /// The cold blocks come last, and the alternate form leaves them out.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut order = Flow::of(self).order;
        order.sort_by_key(|block| self[*block].is_cold);
        let defined = order
            .iter()
            .flat_map(|block| self[*block].parameters.iter().chain(&self[*block].instructions));
        let has_name =
            |value: &&Value| self[**value].ty != INVALID || self.effects(**value).is_some();
        let names = Names {
            graph: self,
            values: defined.filter(has_name).copied().zip(0..).collect(),
            blocks: order.iter().copied().zip(0..).collect(),
        };
        let shows_cold = !formatter.alternate();
        for block in order.into_iter().filter(|block| shows_cold || !self[*block].is_cold) {
            let heading =
                names.edge(&Edge { to: block, arguments: self[block].parameters.clone() });
            writeln!(formatter, "  {heading}:{}", if self[block].is_cold { " cold" } else { "" })?;
            for instruction in &self[block].instructions {
                writeln!(formatter, "    {}", names.instruction(*instruction))?;
            }
            writeln!(formatter, "    {}", names.exit(block))?;
        }
        Ok(())
    }
}
