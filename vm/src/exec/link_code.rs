//! Linking a function's bytecode: resolving each constant, callee and path once, so that neither
//! tier looks anything up while it runs.
//!
//! The links lie beside the instructions, one for each, so the bytecode stays as the verifier saw
//! it.

use std::sync::OnceLock;

use bpvm_model::bytecode::{
    Bytecode, Dispatch, Instruction, IntOperation, Operand, Place, PlaceRoot, Register,
};
use bpvm_model::error::Result;
use bpvm_model::types::{FunctionId, SlotKind, Type};

use super::Machine;
use super::frame::FRAME_HEADER_SLOTS;
use super::interpreter::{INLINE_ARGUMENTS, lower};
use crate::image::{CallSite, Code, Divisor, Function, Image, Link, Path, WaitLayout};

impl Machine {
    /// `bytecode` must be verified against `function`, which is in the machine's image.
    pub(crate) fn link_code(&mut self, function: &Function, bytecode: Bytecode) -> Result<Code> {
        let image = self.edition.shared_image();
        let registry = &image.registry;
        let kinds: Box<[_]> =
            bytecode.registers.iter().flat_map(|ty| registry.slot_kinds(ty)).collect();
        // A reload may call any latent function from a frame on the heap.
        if bytecode.is_resumable() || function.is_latent() {
            function.give_wait_layout(WaitLayout::of_script(function, &bytecode, &kinds));
        }
        let links = bytecode.instructions.iter().enumerate().map(|(position, it)| match it {
            Instruction::Suspend { saved, .. } | Instruction::Restore { saved, .. } => {
                Ok(Link::Saved(function.wait_layout().link(position, saved).into()))
            }
            _ => self.link(&image, &bytecode, it),
        });
        let mut links: Box<[_]> = links.collect::<Result<_>>()?;
        find_runs(&bytecode.instructions, &kinds, &mut links);
        let locals = || (function.inputs.len()..kinds.len()).map(|index| Register(index as u16));
        // A wait may save a register that has no value yet, and must save the same in each tier.
        let starts_as_zero = |register: &Register| {
            !bytecode.registers[register.index()].is_scalar()
                || bytecode.is_resumable() && function.wait_layout().slot_of(*register).is_some()
        };
        let mut code = Code {
            owned: locals().filter(|register| kinds[register.index()].is_counted()).collect(),
            zeroed: locals().filter(starts_as_zero).collect(),
            frame_slots: FRAME_HEADER_SLOTS
                + kinds.len().max(function.buffer_slots()).max(INLINE_ARGUMENTS),
            ops: Box::default(),
            flow: OnceLock::new(),
            bytecode,
            kinds,
            links,
        };
        code.ops = lower(function, &code);
        Ok(code)
    }

    fn link(&mut self, image: &Image, code: &Bytecode, instruction: &Instruction) -> Result<Link> {
        let registry = &image.registry;
        let type_of = |register: Register| &code.registers[register.index()];
        let site =
            |function: Option<(FunctionId, Dispatch)>, arguments, result: Option<Register>| {
                let function = function.map(|(id, dispatch)| (image.function_link(id), dispatch));
                let overridable = function.filter(|(_, dispatch)| *dispatch == Dispatch::Virtual);
                Link::Call(Box::new(CallSite {
                    arguments,
                    result: result.unwrap_or(Register(0)),
                    slot: overridable.and_then(|(function, _)| function.virtual_slot()),
                    function: function.map(|(function, _)| function),
                }))
            };
        let spread = |arguments: &[Register], types: &mut dyn Iterator<Item = Type>| {
            let slots = |(first, ty): (&Register, Type)| {
                let first = *first;
                (0..registry.width(&ty)).map(move |slot| first.plus(slot))
            };
            arguments.iter().zip(types).flat_map(slots).collect()
        };
        let spread_for_delegate =
            |delegate: Register, arguments: &[Register]| match type_of(delegate) {
                Type::Delegate(signature) => {
                    spread(arguments, &mut signature.parameters.iter().cloned())
                }
                _ => Box::default(),
            };
        Ok(match instruction {
            Instruction::Constant { result, value } => {
                Link::Constant(self.constant(value, type_of(*result))?)
            }
            Instruction::Int {
                operation: IntOperation::Divide | IntOperation::Remainder,
                right: Operand::Constant(right),
                ..
            } => Divisor::of(*right).map_or(Link::None, |divisor| Link::Divisor(Box::new(divisor))),
            Instruction::Call { function, dispatch, arguments, result } => {
                let slots = spread(arguments, &mut registry[*function].inputs().map(|(ty, _)| ty));
                site(Some((*function, *dispatch)), slots, *result)
            }
            Instruction::Delegate { result, function, dispatch, object }
            | Instruction::Started { result, function, dispatch, object } => {
                site(Some((*function, *dispatch)), object.as_slice().into(), Some(*result))
            }
            Instruction::Invoke { delegate, arguments, result } => {
                site(None, spread_for_delegate(*delegate, arguments), *result)
            }
            Instruction::With { result, delegate, arguments } => {
                site(None, spread_for_delegate(*delegate, arguments), Some(*result))
            }
            Instruction::Load { place, .. }
            | Instruction::Store { place, .. }
            | Instruction::Length { place, .. }
            | Instruction::Container { place, .. } => {
                let Place {
                    root: PlaceRoot::Register(root) | PlaceRoot::Property(root, _), ..
                } = place;
                Link::Path(Box::new(Path::link(
                    image,
                    &mut self.heap.layouts,
                    place,
                    type_of(*root),
                )))
            }
            Instruction::Collect { result, .. } | Instruction::Format { result, .. } => {
                Link::Layout(self.layout_of(type_of(*result)))
            }
            Instruction::Equal { ty, .. } => Link::Kinds(registry.slot_kinds(ty).collect()),
            _ => Link::None,
        })
    }
}

/// A struct is copied a slot at a time. This lets both tiers copy its numbers in one move.
fn find_runs(instructions: &[Instruction], kinds: &[SlotKind], links: &mut [Link]) {
    let mut following = None;
    for (instruction, link) in instructions.iter().zip(links).rev() {
        following = match (instruction, following) {
            (&Instruction::Copy { result, .. }, _) if kinds[result.index()].is_counted() => None,
            (&Instruction::Copy { result, source }, Some((next, count)))
                if next == [result.plus(1), source.plus(1)]
                    && result.index().abs_diff(source.index()) > count =>
            {
                *link = Link::Run(count + 1);
                Some(([result, source], count + 1))
            }
            (&Instruction::Copy { result, source }, _) => Some(([result, source], 1)),
            _ => None,
        };
    }
}
