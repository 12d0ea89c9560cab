//! Values of many slots, which stay in memory.
//!
//! As variables they would be spilled one by one, and be slower than in the interpreter. So their numbers have *homes*, and move with one call.
//! A function with a wide buffer is entered only through that.

use bpvm_model::bytecode::{Effect, Instruction, Register};
use bpvm_model::types::{SLOT_BYTES, Type};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CallSite, Function, Link, Path};
use cranelift_codegen::ir::types::I64;

use super::Translator;
use super::frame::Frame;
use super::memory::{Room, Slots};
use super::shared::registers_of;
use crate::ir::{Effects, Operation, Region, Value};
use crate::shape::{WIDE, is_wide, machine_type};
use crate::stubs::offset_of_slot;

/// Fewer slots than this are moved one by one.
const SHORTEST_MOVE: usize = 8;

/// Whether a place is read and written a slot at a time.
pub fn is_narrow(path: &Path) -> bool {
    path.is_keyed() && path.kinds.len() < WIDE
}

fn run_of(first: Register, width: usize) -> impl Iterator<Item = Register> {
    (0..width).map(move |slot| first.plus(slot))
}

impl<'image> Translator<'_, 'image> {
    /// Gives the numbers of the outermost frame's wide values their homes. So many of its first registers are in `given` already, and stay there.
    pub(super) fn find_homes(&mut self, frame: &mut Frame<'image>, given: Option<(Value, usize)>) {
        let Frame { function, code, .. } = *frame;
        // What a wait saves has to start as zero.
        if code.kinds.len() < WIDE || function.is_latent() {
            return;
        }
        let mut wide: Vec<_> =
            run_of(Register(0), if is_wide(function) { function.inputs.len() } else { 0 })
                .collect();
        for (position, instruction) in code.bytecode.instructions.iter().enumerate() {
            let mut touched = Vec::new();
            function.each_effect(&self.linker.image.registry, position, |effect| {
                if let Effect::Read(register) | Effect::Write(register) | Effect::Update(register) =
                    effect
                {
                    touched.push(register);
                }
            });
            if let (&Instruction::Copy { result, source }, &Link::Run(width @ WIDE..)) =
                (instruction, &code.links[position])
                && !matches!(position.checked_sub(1).map(|it| &code.links[it]), Some(&Link::Run(longer)) if longer == width + 1)
            {
                touched = run_of(result, width).chain(run_of(source, width)).collect();
            }
            wide.extend(
                touched
                    .chunk_by(|left, right| left.plus(1) == *right)
                    .filter(|run| run.len() >= WIDE)
                    .flatten(),
            );
        }
        wide.retain(|it| {
            matches!(
                code.bytecode.registers[it.index()],
                Type::Bool | Type::Int | Type::Float | Type::Enum(_)
            )
        });
        if wide.is_empty() {
            return;
        }
        let own = registers_of(self.frame_address(0, code.kinds.len()));
        for register in wide {
            let outside = given
                .filter(|(_, count)| register.index() < *count)
                .map(|(base, _)| Slots { region: Region::Slots, base, offset: 0 });
            frame.homes.insert(register, outside.unwrap_or(own).plus(register.index()));
        }
        frame.variable_count -= frame.homes.len();
    }

    fn is_same_place(&self, left: Slots, right: Slots) -> bool {
        let [own, other] = [left, right].map(|it| self.builder.graph[it.base].operation);
        left.offset == right.offset
            && (left.base == right.base
                || own == other && matches!(own, Operation::StackAddress(_)))
    }

    /// The registers in runs, each with its home if it lies in memory in one piece, and with the number of slots before it.
    fn runs<'a>(&self, registers: &'a [Register]) -> Vec<(&'a [Register], Option<Slots>, usize)> {
        let frame = self.frame();
        let follows = |left: &Register, right: &Register| {
            frame
                .home(*left)
                .zip(frame.home(*right))
                .is_some_and(|(left, right)| self.is_same_place(left.plus(1), right))
        };
        let mut before = 0;
        registers
            .chunk_by(follows)
            .map(|run| {
                before += run.len();
                (run, frame.home(run[0]), before - run.len())
            })
            .collect()
    }

    fn move_slots(&mut self, to: Slots, from: Slots, width: usize) {
        let [to, from] = [to, from].map(|it| self.add(it.base, it.offset.into()));
        let arguments = [to, from, self.int(width as i64)];
        let address =
            self.builder.graph.address((abi::copy_slots as *const ()).expose_provenance());
        self.call_external("copy_slots", address, Effects::NONE, &arguments, None);
    }

    /// Stores registers side by side on the stack or in a buffer. It changes no counts.
    pub(super) fn store_registers(&mut self, registers: &[Register], to: Slots) {
        for (run, home, before) in self.runs(registers) {
            match home {
                Some(home) if self.is_same_place(home, to.plus(before)) => {}
                Some(home) if run.len() >= SHORTEST_MOVE => {
                    self.move_slots(to.plus(before), home, run.len())
                }
                _ => {
                    for (slot, register) in (before..).zip(run) {
                        let value = self.get(*register);
                        self.store(to.region, value, to.base, to.plus(slot).offset);
                    }
                }
            }
        }
    }

    /// The reverse.
    pub(super) fn load_registers(&mut self, registers: &[Register], from: Slots) {
        for (run, home, before) in self.runs(registers) {
            match home {
                Some(home) if self.is_same_place(home, from.plus(before)) => {}
                Some(home) if run.len() >= SHORTEST_MOVE => {
                    self.move_slots(home, from.plus(before), run.len())
                }
                _ => {
                    for (slot, register) in (before..).zip(run) {
                        let value = self.load(
                            from.region,
                            machine_type(self.kind(*register)),
                            from.base,
                            from.plus(slot).offset,
                        );
                        self.set(*register, value);
                    }
                }
            }
        }
    }

    /// Does a run of copies in one move, if it can. Gives how many instructions it has done.
    pub(super) fn copy_run(&mut self, instruction: &Instruction, link: &Link) -> usize {
        let (&Instruction::Copy { result, source }, &Link::Run(width @ SHORTEST_MOVE..)) =
            (instruction, link)
        else {
            return 0;
        };
        let frame = self.frame();
        let (Some(to), Some(from)) = (frame.home(result), frame.home(source)) else { return 0 };
        let lies_at = |register, slots| {
            frame.home(register).is_some_and(|home| self.is_same_place(home, slots))
        };
        let goes_on = |slot: &usize| {
            frame.blocks[frame.position + slot].is_none()
                && lies_at(result.plus(*slot), to.plus(*slot))
                && lies_at(source.plus(*slot), from.plus(*slot))
        };
        let width = 1 + (1..width).take_while(goes_on).count();
        if width < SHORTEST_MOVE {
            return 0;
        }
        self.move_slots(to, from, width);
        width
    }

    /// Calls a function as the VM does. `callee` is it, or its override.
    pub(super) fn call_wide(&mut self, function: &Function, callee: Value, site: &CallSite) {
        let base = self.room(Room::Arguments, (function.buffer_slots() * SLOT_BYTES) as i32);
        let buffer = Slots { region: Region::Frame, base, offset: 0 };
        self.store_registers(&site.arguments, buffer);
        for input in &function.written {
            if self.kind(site.arguments[*input]).is_counted() {
                self.take(site.arguments[*input]);
            }
        }
        self.save_fuel();
        self.set_machine_field(abi::MACHINE_DEPTH, self.frame().depth);
        let entry = self.load(Region::Machine, I64, callee, abi::FUNCTION_BUFFERED_ENTRY);
        let arguments = [self.machine(), base, callee];
        let fault = self.with_roots(|it| {
            it.call_external(&function.name, entry, Effects::ALL, &arguments, Some(I64))[0]
        });
        for run in function.written.chunk_by(|left, right| left + 1 == *right) {
            self.load_registers(&site.arguments[run[0]..][..run.len()], buffer.plus(run[0]));
        }
        self.divert_if(Some(crate::ir::Check::Other), fault, |it| {
            it.set_machine_field(abi::MACHINE_PENDING, fault);
            it.fault();
        });
        self.reload_fuel();
        let results: Vec<_> = run_of(site.result, function.outputs.len()).collect();
        for register in &results {
            if self.may_hold(*register) {
                let old = self.get(*register);
                self.release(*register, old);
            }
        }
        self.load_registers(
            &results,
            Slots { offset: offset_of_slot(function.inputs.len()), ..buffer },
        );
    }
}
