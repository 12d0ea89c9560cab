//! From `ir` to bytecode: registers, labels, and the order of evaluation.
//!
//! A register is reused only for its own type. A counted one is cleared as soon as its value is
//! done with, since a forgotten count would make the next change copy the whole container.

mod calls;
mod conditions;
mod escape;
mod expressions;
mod faults;
mod guarded;
mod payment;
mod places;
mod resumption;
mod scopes;
mod statements;
mod stops;
mod wait_points;
mod waits;

use bpvm_model::bytecode::{Bytecode, Handler, Instruction, Label, MAX_REGISTERS, Register};
use bpvm_model::registry::{FunctionDefinition, FunctionFlags, Registry};
use bpvm_model::types::Type;
use foldhash::HashMap;
use payment::Unpaid;
use resumption::WaitSite;
use scopes::{Cleanup, Exit, Inlined, Loop};
pub(crate) use wait_points::{Statements, hash_text};

use crate::budget::Budget;
use crate::diagnostic::{Mistake, mistake};
use crate::ir::Body;
use crate::source::{File, Span};

struct Emitter<'a> {
    registry: &'a Registry,
    file: &'a File<'a>,
    definition: &'a FunctionDefinition,
    body: &'a Body,
    /// Once it is spent the program is refused, and nothing more is worked out.
    budget: &'a mut Budget,
    code: Bytecode,
    /// Until the end, a `Label` in the code is an index into this: its position, and whether
    /// anything leads to it.
    labels: Vec<(u32, bool)>,
    /// Code that nothing leads to is left out.
    is_reachable: bool,
    /// The line and column of what is emitted now.
    position: (u32, u32),
    /// Where a fault in what is emitted now goes.
    handler: Option<Label>,
    free: HashMap<Type, Vec<Register>>,
    temporaries: Vec<(Register, Type)>,
    /// In a function that waits, every value that has registers now, oldest first.
    allocated: Vec<(Register, Type)>,
    /// Each local's register, once it is declared.
    locals: Vec<Register>,
    cleanups: Vec<Cleanup>,
    /// How many of the cleanups are `defer` blocks.
    deferred_count: usize,
    loops: Vec<Loop>,
    inlined: Vec<Inlined>,
    /// Inside a `try`, every value that has been given registers.
    tried: Option<Vec<(Register, Type)>>,
    /// Holds the result while `defer` blocks run.
    result: Option<Register>,
    /// In a function that waits, names its heap frame.
    task: Option<Register>,
    waits: Vec<WaitSite>,
    unpaid: Unpaid,
    /// The locals in scope that were declared as a `new` which runs no code.
    fresh_objects: foldhash::HashSet<usize>,
    /// Where those are among the code's locals, once their scopes have ended.
    may_not_escape: Vec<usize>,
    /// Where in the text the stops so far are. What lowering adds to a statement often has its place too.
    stop_offsets: foldhash::HashSet<u32>,
}

pub(crate) fn emit(
    registry: &Registry,
    file: &File<'_>,
    definition: &FunctionDefinition,
    body: &Body,
    budget: &mut Budget,
) -> Result<Bytecode, Mistake> {
    let mut emitter = Emitter {
        registry,
        file,
        definition,
        body,
        budget,
        code: Bytecode { file: file.name.clone(), ..Bytecode::default() },
        labels: Vec::new(),
        is_reachable: true,
        position: (0, 0),
        handler: None,
        free: HashMap::default(),
        temporaries: Vec::new(),
        allocated: Vec::new(),
        locals: vec![Register(0); body.locals.len()],
        cleanups: Vec::new(),
        deferred_count: 0,
        loops: Vec::new(),
        inlined: Vec::new(),
        tried: None,
        result: None,
        task: None,
        waits: Vec::new(),
        unpaid: Unpaid::default(),
        fresh_objects: Default::default(),
        may_not_escape: Vec::new(),
        stop_offsets: Default::default(),
    };
    emitter.function();
    if emitter.code.registers.len() > MAX_REGISTERS {
        let mistake =
            mistake!(body.name, "this function holds more than {MAX_REGISTERS} values at once");
        return Err(mistake.hint("split it into several"));
    }
    let places = emitter.labels.len() + emitter.waits.len();
    if body.waits && places * emitter.code.registers.len() > resumption::LARGEST_TABLE {
        let mistake = mistake!(body.name, "this function is too large to wait");
        return Err(mistake.hint("split it into several"));
    }
    // Each wait lists what it saves.
    emitter.budget.spend(emitter.waits.len() * emitter.code.registers.len() / 16);
    if emitter.budget.is_spent() {
        let mistake = mistake!(body.name, "the program's code is too large for its text");
        return Err(mistake.hint("look for huge structs, or many exits past many locals"));
    }
    Ok(emitter.finish())
}

impl Emitter<'_> {
    fn function(&mut self) {
        let body = self.body;
        self.budget.spend(body.locals.len() / 64);
        for &input in &body.inputs {
            let register = self.allocate(&body.locals[input.0].ty);
            self.adopt(Some(input), register, &body.locals[input.0].ty);
        }
        self.task = body.waits.then(|| self.allocate(&Type::Int));
        // The prologue is done with this one before the body begins, so the body may use it too.
        let wait = body.waits.then(|| self.with_temporaries(|it| it.temporary(&Type::Int)));
        self.statements(&body.statements);
        self.at(body.end);
        if body.result.is_none() {
            self.leave(Exit::Return);
        }
        self.close_scope(0);
        // The checker has seen that no path ends here, but the verifier cannot know its reasons.
        if self.is_reachable {
            let message = self.text("the function ended without a result");
            self.emit(Instruction::Fail { kind: bpvm_model::FaultKind::Native, message });
        }
        self.pay_for_frame();
        if let Some((task, wait)) = self.task.zip(wait) {
            self.prepend(resumption::prologue(task, wait, &self.waits));
        }
    }

    /// Ends the function, as opposed to leaving it to wait.
    fn return_with(&mut self, value: Option<Register>) {
        self.pay();
        if self.body.waits || self.definition.flags.contains(FunctionFlags::LATENT) {
            self.emit(Instruction::Finish {});
        }
        self.emit(Instruction::Return { value });
    }

    /// Puts instructions before all the others.
    fn prepend(&mut self, instructions: Vec<Instruction>) {
        let count = instructions.len();
        let position = self.file.line_and_column(self.body.name.start);
        self.code.instructions.splice(..0, instructions);
        self.code.positions.splice(..0, vec![position; count]);
        for range in self.code.ranges_mut() {
            *range = range.start + count as u32..range.end + count as u32;
        }
        for stop in &mut self.code.stops {
            stop.position += count as u32;
        }
        for (position, _) in &mut self.labels {
            *position += count as u32;
        }
        for site in &mut self.waits {
            site.suspend += count;
            site.restore += count;
        }
    }

    fn finish(mut self) -> Bytecode {
        let targets = self.code.instructions.iter_mut().filter_map(Instruction::target_mut);
        for target in
            targets.chain(self.code.handlers.iter_mut().map(|handler| &mut handler.target))
        {
            *target = Label(self.labels[target.index()].0);
        }
        if self.task.is_some() {
            let places = (self.labels.iter().map(|label| label.0 as usize), &*self.waits);
            let kept =
                resumption::fill_in_saved(self.registry, self.definition, &mut self.code, places);
            let statements =
                Statements::of(self.file, Span::new(self.body.name.end, self.body.end.end));
            let points = kept
                .iter()
                .enumerate()
                .map(|(number, (saved, read))| self.wait_point(number, saved, read, &statements));
            self.code.wait_points = points.collect();
            self.code.statement_hashes = statements.hashes.into();
        } else {
            // What a wait keeps is part of a snapshot, so a function that waits has its objects on the heap.
            escape::replace_objects(
                self.registry,
                self.definition,
                &mut self.code,
                &self.may_not_escape,
                self.budget,
            );
        }
        self.code
    }

    fn at(&mut self, span: Span) {
        self.position = self.file.line_and_column(span.start);
    }

    fn here(&self) -> u32 {
        self.code.instructions.len() as u32
    }

    fn emit(&mut self, mut instruction: Instruction) {
        use Instruction::{Fail, Jump, Loop, Rethrow, Return};
        self.budget.spend(1);
        if !self.is_reachable || self.budget.is_spent() {
            return;
        }
        self.unpaid.add_instruction(&instruction);
        for label in instruction.target_mut().map(|target| *target).into_iter().chain(self.handler)
        {
            self.labels[label.index()].1 = true;
            self.unpaid.reach(label);
        }
        let here = self.here();
        match (self.handler, self.code.handlers.last_mut()) {
            (Some(target), Some(last)) if last.target == target && last.range.end == here => {
                last.range.end += 1
            }
            (Some(target), _) => self.code.handlers.push(Handler { range: here..here + 1, target }),
            (None, _) => {}
        }
        self.is_reachable = !matches!(
            instruction,
            Jump { .. } | Loop { .. } | Return { .. } | Fail { .. } | Rethrow {}
        );
        self.code.instructions.push(instruction);
        self.code.positions.push(self.position);
    }

    /// Emits a call that the runtime makes on the script's behalf: its fault is reported, and
    /// the code goes on.
    fn emit_reporting(&mut self, call: Instruction) {
        let on_fault = self.label();
        let after = self.label();
        let outer = self.handler.replace(on_fault);
        self.emit(call);
        self.handler = outer;
        self.emit(Instruction::Jump { target: after });
        self.bind(on_fault);
        self.emit(Instruction::Report {});
        self.bind(after);
    }

    fn label(&mut self) -> Label {
        self.labels.push((0, false));
        Label(self.labels.len() as u32 - 1)
    }

    fn bind(&mut self, label: Label) {
        self.labels[label.index()].0 = self.here();
        self.unpaid.arrive(label, self.is_reachable);
        self.is_reachable |= self.labels[label.index()].1;
    }

    /// A label that is bound here, for jumping back to.
    fn label_here(&mut self) -> Label {
        self.pay_before_loop();
        let label = self.label();
        self.bind(label);
        label
    }

    fn allocate(&mut self, ty: &Type) -> Register {
        let register = self.free.get_mut(ty).and_then(Vec::pop).unwrap_or_else(|| {
            let first = Register(0).plus(self.code.registers.len());
            // Once there are too many, the function is refused, and more would only take memory.
            if self.code.registers.len() <= MAX_REGISTERS {
                self.code.registers.extend_from_slice(self.registry.leaves(ty));
            }
            first
        });
        if let Some(tried) = &mut self.tried {
            tried.push((register, ty.clone()));
        }
        self.allocated.extend(self.body.waits.then(|| (register, ty.clone())));
        register
    }

    /// Releases the counts in a value's registers.
    fn clear(&mut self, first: Register, ty: &Type) {
        for (slot, _) in
            self.registry.leaves(ty).iter().enumerate().filter(|(_, leaf)| leaf.is_counted())
        {
            self.emit(Instruction::Clear { result: first.plus(slot) });
        }
    }

    fn release(&mut self, first: Register, ty: Type) {
        self.clear(first, &ty);
        if let Some(position) = self.allocated.iter().rposition(|(register, _)| *register == first)
        {
            self.allocated.remove(position);
        }
        self.free.entry(ty).or_default().push(first);
    }

    /// A register that lasts until the innermost `with_temporaries` ends.
    fn temporary(&mut self, ty: &Type) -> Register {
        let register = self.allocate(ty);
        self.temporaries.push((register, ty.clone()));
        register
    }

    fn with_temporaries<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.temporaries.len();
        let outcome = bpvm_model::with_stack(|| emit(self));
        while self.temporaries.len() > outer
            && let Some((register, ty)) = self.temporaries.pop()
        {
            self.release(register, ty);
        }
        outcome
    }

    fn copy(&mut self, result: Register, source: Register, ty: &Type) {
        for slot in (0..self.registry.width(ty)).filter(|_| result != source) {
            self.emit(Instruction::Copy { result: result.plus(slot), source: source.plus(slot) });
        }
    }

    fn copied(&mut self, source: Register, ty: &Type) -> Register {
        let copy = self.temporary(ty);
        self.copy(copy, source, ty);
        copy
    }
}
