//! Building a graph an instruction at a time, with variables that may be assigned again and again.
//!
//! A variable that a block uses before it assigns it gets a placeholder, and those are filled in once all blocks are there.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I8, INVALID};
use cranelift_codegen::ir::{Opcode, Type};
use foldhash::HashMap;

use super::definitions::Definitions;
use super::{Block, Call, Edge, Exit, ExitKind, Graph, Operation, Value};

#[derive(Clone, Copy)]
pub struct Variable(usize);

struct Assignments {
    ty: Type,
    at_end: HashMap<Block, Value>,
    placeholders: Vec<(Block, Value)>,
}

pub struct Builder {
    pub graph: Graph,
    current: Block,
    variables: Vec<Assignments>,
}

/// Writes a method for each of these opcodes.
macro_rules! arithmetic {
    (binary { $($binary:ident $binary_code:ident)* } unary { $($unary:ident $unary_code:ident)* } converting { $($converting:ident $converting_code:ident)* }) => {
        $(pub fn $binary(&mut self, left: Value, right: Value) -> Value {
            self.push(Operation::Binary(Opcode::$binary_code), &[left, right], self.graph[left].ty)
        })*
        $(pub fn $unary(&mut self, value: Value) -> Value {
            self.push(Operation::Unary(Opcode::$unary_code), &[value], self.graph[value].ty)
        })*
        $(pub fn $converting(&mut self, ty: Type, value: Value) -> Value {
            self.push(Operation::Unary(Opcode::$converting_code), &[value], ty)
        })*
    };
}

impl Builder {
    /// Begins a function with these parameters, and gives those.
    pub fn new(parameters: impl Iterator<Item = Type>) -> (Self, Vec<Value>) {
        let mut graph = Graph::default();
        let current = graph.add_block(false);
        let parameters = parameters.map(|ty| graph.add_parameter(current, ty)).collect();
        (Self { graph, current, variables: Vec::new() }, parameters)
    }

    pub fn finish(mut self) -> Graph {
        let flow = self.graph.flow();
        let frontiers = flow.frontiers();
        for Assignments { ty, at_end, placeholders } in &self.variables {
            let mut definitions = Definitions::new(&flow, &frontiers, *ty, at_end);
            for &(block, placeholder) in placeholders.iter().filter(|it| flow.reaches(it.0)) {
                let value = definitions.at_start_of(&mut self.graph, block);
                self.graph.replace(placeholder, value);
            }
        }
        self.graph.settle();
        self.graph
    }

    pub fn declare(&mut self, ty: Type) -> Variable {
        self.variables.push(Assignments {
            ty,
            at_end: HashMap::default(),
            placeholders: Vec::new(),
        });
        Variable(self.variables.len() - 1)
    }

    pub fn write(&mut self, variable: Variable, value: Value) {
        self.variables[variable.0].at_end.insert(self.current, value);
    }

    pub fn read(&mut self, variable: Variable) -> Value {
        let Assignments { ty, at_end, placeholders } = &mut self.variables[variable.0];
        let earlier = placeholders.last().filter(|it| it.0 == self.current).map(|it| &it.1);
        at_end.get(&self.current).or(earlier).copied().unwrap_or_else(|| {
            let placeholder = self.graph.add(Operation::Parameter, &[], *ty);
            placeholders.push((self.current, placeholder));
            placeholder
        })
    }

    pub fn switch_to(&mut self, block: Block) {
        self.current = block;
    }

    pub fn current(&self) -> Block {
        self.current
    }

    pub fn is_cold(&self) -> bool {
        self.graph[self.current].is_cold
    }

    pub fn push(&mut self, operation: Operation, arguments: &[Value], ty: Type) -> Value {
        self.graph.append(self.current, operation, arguments, ty)
    }

    arithmetic! {
        binary {
            iadd Iadd  isub Isub  imul Imul  sdiv Sdiv  srem Srem  smin Smin  smax Smax  band Band  bor Bor  bxor Bxor
            ishl Ishl  sshr Sshr  fadd Fadd  fsub Fsub  fmul Fmul  fdiv Fdiv  fcopysign Fcopysign
        }
        unary { ineg Ineg  bnot Bnot  iabs Iabs  fneg Fneg  fabs Fabs  sqrt Sqrt  floor Floor  ceil Ceil }
        converting {
            uextend Uextend  sextend Sextend  ireduce Ireduce  fpromote Fpromote  fdemote Fdemote
            fcvt_from_sint FcvtFromSint  fcvt_to_sint_sat FcvtToSintSat
        }
    }

    pub fn float(&mut self, value: f64) -> Value {
        self.graph.constant(F64, value.to_bits() as i64)
    }

    pub fn icmp(&mut self, condition: IntCC, left: Value, right: Value) -> Value {
        self.push(Operation::Compare(condition), &[left, right], I8)
    }

    pub fn fcmp(&mut self, condition: FloatCC, left: Value, right: Value) -> Value {
        self.push(Operation::CompareFloats(condition), &[left, right], I8)
    }

    pub fn select(&mut self, condition: Value, if_set: Value, if_zero: Value) -> Value {
        self.push(Operation::Select, &[condition, if_set, if_zero], self.graph[if_set].ty)
    }

    /// Gives its results.
    pub fn call(
        &mut self,
        call: Call,
        arguments: &[Value],
        results: impl IntoIterator<Item = Type>,
    ) -> Vec<Value> {
        self.graph.calls.push(call);
        let call = self.push(Operation::Call(self.graph.calls.len() - 1), arguments, INVALID);
        results
            .into_iter()
            .enumerate()
            .map(|(number, ty)| self.push(Operation::Output(number), &[call], ty))
            .collect()
    }

    /// Whether a value is not zero.
    pub fn as_flag(&mut self, value: Value) -> Value {
        if self.graph[value].operation.is_flag() {
            return value;
        }
        let zero = self.graph.constant(self.graph[value].ty, 0);
        self.icmp(IntCC::NotEqual, value, zero)
    }

    /// Ends the block. It goes to the first of the two if the value is not zero.
    pub fn branch(&mut self, kind: ExitKind, condition: Value, blocks: [Block; 2]) {
        let flag = self.as_flag(condition);
        self.graph[self.current].exit = Exit::two_way(kind, flag, blocks.map(Edge::to));
    }

    pub fn jump(&mut self, to: Block, arguments: &[Value]) {
        self.graph[self.current].exit = Exit::jump(Edge { to, arguments: arguments.into() });
    }

    pub fn return_(&mut self, values: &[Value]) {
        self.graph[self.current].exit =
            Exit { kind: ExitKind::Return, arguments: values.into(), edges: Vec::new() };
    }
}
