//! Threads and their stacks.
//!
//! The first thread is the game's own, and each waiting task is another. A stack has the natives between its script calls, and the calls that await them.

use std::collections::HashMap;

use bpvm_model::bytecode::Instruction;
use bpvm_model::types::FunctionId;
use bpvm_vm::debugging::CallInfo;
use serde_json::{Value as Json, json};

use super::program::Program;
use super::protocol::Outcome;
use crate::{Fault, Runtime, Task};

pub const GAME_THREAD: u64 = 1;

#[derive(Clone, Copy)]
pub enum Frame {
    Script(CallInfo),
    Native(FunctionId),
    /// The only one of the game's thread while no script runs.
    Host,
}

impl Frame {
    pub fn call(self) -> Option<CallInfo> {
        if let Self::Script(call) = self { Some(call) } else { None }
    }
}

/// The numbers of the tasks. Each keeps its own for as long as it runs.
#[derive(Default)]
pub struct Threads {
    numbers: HashMap<Task, u64>,
    given: u64,
}

impl Threads {
    pub fn list(&mut self, runtime: &Runtime, program: &Program) -> Vec<Json> {
        self.numbers.retain(|task, _| task.is_running(runtime));
        let mut threads = vec![json!({ "id": GAME_THREAD, "name": "Game" })];
        for task in runtime.tasks() {
            let calls = runtime.calls_of(task);
            let (Some(innermost), Some(outermost)) = (calls.first(), calls.last()) else {
                continue;
            };
            let id = *self.numbers.entry(task).or_insert_with(|| {
                self.given += 1;
                GAME_THREAD + self.given
            });
            let function = &program.image.function(outermost.function);
            let name = match task.object(runtime).and_then(|object| runtime.name_of(object).ok()) {
                Some(object) => format!("{object}.{}", function.definition.info.name),
                None => function.name.to_string(),
            };
            threads.push(json!({ "id": id, "name": format!("{name} awaits {}", awaited(program, innermost)) }));
        }
        threads
    }

    /// Innermost first.
    pub fn stack(&self, runtime: &Runtime, program: &Program, thread: u64) -> Outcome<Vec<Frame>> {
        if thread == GAME_THREAD {
            return Ok(game_stack(runtime, program));
        }
        let (task, _) = self
            .numbers
            .iter()
            .find(|(_, number)| **number == thread)
            .ok_or_else(|| format!("there is no thread {thread}"))?;
        Ok(runtime.calls_of(*task).into_iter().map(Frame::Script).collect())
    }
}

fn awaited<'a>(program: &'a Program, call: &CallInfo) -> &'a str {
    let waits = program.positions(call.function, |it| matches!(it, Instruction::Suspend { .. }));
    let number = waits.take_while(|position| *position <= call.position).count();
    program
        .code(call.function)
        .and_then(|code| code.wait_points.get(number.checked_sub(1)?))
        .map_or("", |point| &point.landmarks.awaited)
}

pub fn game_stack(runtime: &Runtime, program: &Program) -> Vec<Frame> {
    let mut frames = Vec::new();
    for call in runtime.running_calls() {
        if let Some(&Instruction::Call { function, .. }) =
            program.instruction(call.function, call.position)
        {
            let registry = &program.image.registry;
            let callee = frames
                .iter()
                .rev()
                .find_map(|frame: &Frame| frame.call().filter(|it| it.last_wait != Some(it.id)));
            if registry[function].info.is_native
                && callee.is_some_and(|callee| !registry.stands_in_for(callee.function, function))
            {
                frames.push(Frame::Native(function));
            }
        }
        frames.push(Frame::Script(call));
        let awaiters =
            std::iter::successors(call.last_wait.and_then(|wait| runtime.awaiter_of(wait)), |it| {
                runtime.awaiter_of(it.id)
            });
        frames.extend(awaiters.map(Frame::Script));
    }
    if frames.is_empty() {
        frames.push(Frame::Host);
    }
    frames
}

/// Those of all threads, in an order that a replay keeps.
pub fn all_calls(runtime: &Runtime, program: &Program) -> Vec<CallInfo> {
    let waiting = runtime.tasks().into_iter().flat_map(|task| runtime.calls_of(task));
    game_stack(runtime, program).into_iter().filter_map(Frame::call).chain(waiting).collect()
}

/// Whether a `try` on the game's stack will catch a fault that has just been raised.
pub fn will_be_caught(runtime: &Runtime, program: &Program, fault: &Fault) -> bool {
    let verdict = |call: CallInfo| {
        let code = program.code(call.function)?;
        let mut position = call.position;
        loop {
            let handler = code.handler_at(position)?.index();
            let rest = &code.instructions[handler..];
            match rest.iter().find(|it| !matches!(it, Instruction::Clear { .. }))? {
                Instruction::Catch { .. } => return Some(true),
                Instruction::Report {} => return Some(false),
                // It cleans up, and raises the fault again.
                _ => {
                    position = handler
                        + rest.iter().position(|it| matches!(it, Instruction::Rethrow {}))?
                }
            }
        }
    };
    // What a native does with a fault cannot be known.
    !fault.kind().is_limit()
        && game_stack(runtime, program)
            .into_iter()
            .map_while(Frame::call)
            .find_map(verdict)
            .unwrap_or(false)
}
