//! Calling a delegate, and finding out whether a dispatcher's listener still hears.
//!
//! If the code at hand has made the delegate, or it is a likely listener, its function is inlined behind a test. Any other is called through a stub that passes what it has bound.

use bpvm_model::bytecode::{ContainerOperation, Effect, Instruction, Place, PlaceRoot, Register};
use bpvm_model::registry::PropertyFlags;
use bpvm_model::value;
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CallSite, Function, Link};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};

use super::Translator;
use super::memory::Slots;
use super::shared::{Slow, external};
use crate::ir::{Block, Call, Callee, Check, Effects, Region, Value};
use crate::listeners::find_listeners;
use crate::shape::{Shape, machine_type};

/// What a delegate probably is, going by the last instruction that wrote its register.
#[derive(Clone, Copy)]
pub struct Guess<'image> {
    function: &'image Function,
    bound_slots: usize,
}

impl<'image> Translator<'_, 'image> {
    pub(super) fn follow_delegate(&mut self, instruction: &Instruction, link: &Link) {
        let image = self.linker.image;
        self.follow_listeners(instruction);
        let guesses = &mut self.frame_mut().guesses;
        let (result, guess) = match (instruction, link) {
            (Instruction::Constant { result, value }, _)
                if let value::Value::Delegate(delegate) = &**value
                    && delegate.bound.is_empty() =>
            {
                (
                    result,
                    Some(Guess { function: image.function(delegate.function), bound_slots: 0 }),
                )
            }
            (Instruction::Delegate { result, function, .. }, Link::Call(site)) => (
                result,
                Some(Guess {
                    function: image.function(*function),
                    bound_slots: site.arguments.len(),
                }),
            ),
            (Instruction::With { result, delegate, .. }, Link::Call(site)) => {
                let bind = |it: &Guess<'image>| Guess {
                    bound_slots: (it.bound_slots + site.arguments.len())
                        .min(it.function.inputs.len()),
                    ..*it
                };
                (result, guesses.get(delegate).map(bind))
            }
            (Instruction::Copy { result, source }, _) => (result, guesses.get(source).copied()),
            (Instruction::Clear { result } | Instruction::Load { result, .. }, _) => (result, None),
            _ => return,
        };
        match guess {
            Some(guess) => guesses.insert(*result, guess),
            None => guesses.remove(result),
        };
    }

    fn follow_listeners(&mut self, instruction: &Instruction) {
        let registry = &self.linker.image.registry;
        let dispatchers = &mut self.frame_mut().dispatchers;
        match *instruction {
            Instruction::Load { result, place: Place { root: PlaceRoot::Property(_, id), .. } }
                if registry[id].field.flags.contains(PropertyFlags::DISPATCHER) =>
            {
                _ = dispatchers.insert(result, id)
            }
            Instruction::Container {
                operation: ContainerOperation::Listener,
                place: Place { root: PlaceRoot::Register(list), .. },
                result: Some(result),
                ..
            } if let Some(&id) = dispatchers.get(&list) => _ = dispatchers.insert(result, id),
            Instruction::Clear { result } => _ = dispatchers.remove(&result),
            _ => {}
        }
    }

    /// What a register's delegate may well be.
    fn guesses_for(&mut self, delegate: Register) -> Vec<Guess<'image>> {
        let image = self.linker.image;
        let Some(dispatcher) = self.frame().dispatchers.get(&delegate).copied() else {
            return self.frame().guesses.get(&delegate).copied().into_iter().collect();
        };
        let listeners = self.linker.listeners.get_or_insert_with(|| find_listeners(image));
        let functions =
            listeners.get(&dispatcher).into_iter().flatten().map(|id| image.function(*id));
        functions
            .map(|function| Guess { function, bound_slots: function.is_method().into() })
            .collect()
    }

    /// `old` is the delegate of a `With`.
    pub(super) fn make_delegate(&mut self, site: &CallSite, old: Option<Register>) {
        self.fast_path(true, |it, slow| {
            let frame = it.frame_address(it.frames.len() - 1, it.frame().code.kinds.len());
            it.spill(frame, &site.arguments);
            let old = match old {
                Some(old) => it.get(old),
                None => it.int(0),
            };
            let arguments = [
                it.machine(),
                it.address_of(site),
                it.add(frame, abi::FRAME_REGISTERS.into()),
                old,
            ];
            let delegate =
                it.call_address(external!(make_delegate), Effects::COUNTS, &arguments, I64);
            it.give_up_if_zero(Check::Other, delegate, slow);
            it.assign(site.result, delegate);
        });
    }

    pub(super) fn invoke(&mut self, delegate: Register, site: &CallSite) {
        let types = |it: &Self, registers: &[Register]| {
            registers.iter().map(|register| machine_type(it.kind(*register))).collect()
        };
        let written = self.effects().into_iter().filter_map(|effect| {
            if let Effect::Write(register) = effect { Some(register) } else { None }
        });
        let shape = Shape {
            inputs: types(self, &site.arguments),
            outputs: types(self, &written.collect::<Vec<_>>()),
            written: Vec::new(),
        };
        if !shape.suits_delegates() || self.frame().function.machine_code.is_profiled() {
            return self.run_shared();
        }
        let mut guesses = self.guesses_for(delegate);
        guesses.retain(|guess| {
            let own = Shape::of(guess.function);
            self.is_worth_inlining(guess.function)
                && own.outputs == shape.outputs
                && own
                    .inputs
                    .get(guess.bound_slots..)
                    .is_some_and(|rest| shape.inputs.starts_with(rest))
        });
        let proof = self.fast_path(false, |it, slow| {
            let cell = it.get(delegate);
            it.give_up_if_zero(Check::Object, cell, slow);
        });
        self.fast_path(true, |it, slow| {
            let cell = it.get(delegate);
            let function = it.load_after(proof, Region::Fixed, I64, cell, abi::DELEGATE_FUNCTION);
            let done = it.next_block();
            for (number, &guess) in guesses.iter().enumerate() {
                let other =
                    if number + 1 < guesses.len() { it.next_block() } else { it.cold_block() };
                it.inline_guess(guess, [cell, function, proof], other, site);
                it.builder.jump(done, &[]);
                it.builder.switch_to(other);
            }
            it.call_through_stub([cell, function], shape, site, slow);
            it.go_on_in(done);
        });
    }

    /// Leaves for `other` if the guess is wrong, or the delegate's object is gone.
    fn inline_guess(
        &mut self,
        Guess { function, bound_slots }: Guess<'image>,
        [cell, actual, mut proof]: [Value; 3],
        other: Block,
        site: &CallSite,
    ) {
        let wanted = self.address_of(function);
        let is_other = self.builder.icmp(IntCC::NotEqual, actual, wanted);
        proof = self.prove(Check::Object, is_other, proof, other);
        let length = self.load_after(proof, Region::Fixed, I64, cell, abi::CELL_LENGTH);
        let is_other = self.compare(IntCC::NotEqual, length, bound_slots as i64);
        proof = self.prove(Check::Object, is_other, proof, other);
        let mut arguments = self.load_slots(
            proof,
            Slots { region: Region::Fixed, base: cell, offset: abi::DELEGATE_BOUND },
            &function.inputs[..bound_slots],
        );
        arguments.append(&mut self.arguments(site));
        if function.is_method() {
            let is_gone = self.is_gone(arguments[0], proof);
            proof = self.prove(Check::Object, is_gone, proof, other);
        }
        self.inline(function, &arguments, proof, site);
    }

    fn call_through_stub(
        &mut self,
        [cell, function]: [Value; 2],
        mut shape: Shape,
        site: &CallSite,
        slow: &mut Slow,
    ) {
        // Another thread installs both, and the stub relies on the direct one.
        let [stub, direct] =
            [abi::FUNCTION_DELEGATE_ENTRY, abi::FUNCTION_DIRECT_ENTRY].map(|field| {
                let entry = self.load(Region::Machine, I64, function, field);
                let is_missing = self.compare(IntCC::Equal, entry, 0);
                self.give_up_without_proof(is_missing, slow);
                entry
            });
        let chosen = self.next_block();
        let [entry, first] = [(); 2].map(|()| self.builder.graph.add_parameter(chosen, I64));
        let has_object = self.load(Region::Fixed, I8, cell, abi::DELEGATE_HAS_OBJECT);
        self.when(None, has_object, |it| {
            let object = it.load(Region::Fixed, I64, cell, abi::DELEGATE_BOUND);
            let pinned = it.pinned();
            let is_gone = it.is_gone(object, pinned);
            it.give_up_without_proof(is_gone, slow);
            // Most listeners are only that, and need no stub: the object takes the delegate's place.
            let length = it.load(Region::Fixed, I64, cell, abi::CELL_LENGTH);
            let is_all = it.compare(IntCC::Equal, length, 1);
            it.divert_if(None, is_all, |it| it.builder.jump(chosen, &[direct, object]));
        });
        self.builder.jump(chosen, &[stub, cell]);
        self.builder.switch_to(chosen);
        shape.inputs.insert(0, I64);
        let arguments = [
            vec![entry, self.builder.read(self.fuel), self.frame().depth, first],
            self.arguments(site),
        ]
        .concat();
        let call = Call {
            name: "delegate".into(),
            callee: Callee::Indirect(shape.signature()),
            effects: Effects::SCRIPT,
        };
        let results = self.with_roots(|it| it.builder.call(call, &arguments, shape.results()));
        self.after_call(results[0], site, &results[1..]);
    }

    /// Gives a register the delegate, or `none` if that is unbound or its object destroyed.
    pub(super) fn listener(&mut self, delegate: Value, result: Register) {
        let not_listening = self.cold_block();
        let done = self.meeting(I64);
        self.leave_if_zero(delegate, not_listening);
        let is_unbound = self.load(Region::State, I8, delegate, abi::DELEGATE_IS_UNBOUND);
        self.leave_if(is_unbound, not_listening);
        let has_object = self.load(Region::Fixed, I8, delegate, abi::DELEGATE_HAS_OBJECT);
        self.when(None, has_object, |it| {
            let object = it.load(Region::Fixed, I64, delegate, abi::DELEGATE_BOUND);
            let is_destroyed = it.load(Region::State, I8, object, abi::OBJECT_STATE);
            it.leave_if(is_destroyed, not_listening);
        });
        self.builder.jump(done, &[delegate]);
        self.builder.switch_to(not_listening);
        let none = self.int(0);
        let listener = self.meet(done, none);
        self.copy_to(result, &[listener]);
    }
}
