//! Running a console's line, once the compiler has made a function of it.
//!
//! The line's inputs and outputs are that function's parameters, so this is an ordinary call.

use bpvm_model::bytecode::Program;
use bpvm_model::error::Result;
use bpvm_model::handle::Obj;
use bpvm_model::types::FunctionId;
use bpvm_model::value::Value;

use super::Engine;
use crate::exec::{Contexts, Machine, Runtime, UFunction};

impl Engine {
    /// Calls the first function that a program adds, and forgets the program. Gives each parameter's value afterwards, and the printed form of the one at `printed`.
    pub fn evaluate(
        &mut self,
        contexts: &mut Contexts<'_>,
        program: Program,
        target: Option<Obj>,
        inputs: &[Value],
        printed: Option<usize>,
    ) -> Result<(Vec<Value>, Option<String>)> {
        let id = FunctionId::at(self.registry().functions.len());
        self.with_contexts(contexts, |runtime| {
            runtime
                .machine
                .with_transient(program, |machine| call_line(machine, id, target, inputs, printed))
        })
    }
}

pub(super) fn call_line(
    machine: &mut Machine,
    id: FunctionId,
    target: Option<Obj>,
    inputs: &[Value],
    printed: Option<usize>,
) -> Result<(Vec<Value>, Option<String>)> {
    let function = UFunction::new(machine.edition.shared_image(), id);
    let parameters = &function.linked().definition.parameters;
    let mut params = function.params();
    for (position, value) in inputs.iter().enumerate() {
        params.set_at(position, value)?;
    }
    Runtime::of(machine).process_event(target, &function, &mut params)?;
    let values =
        (0..parameters.len()).map(|position| params.value_at(position)).collect::<Vec<_>>();
    let print = |position: usize| {
        machine.with_scratch(&parameters[position].ty, |machine, scratch| {
            machine.write_value(scratch, &values[position])?;
            machine.show(scratch.get())
        })
    };
    let text = printed.map(print).transpose()?;
    Ok((values, text))
}
