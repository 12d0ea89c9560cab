//! How compiled functions call each other: in registers, with the limits as arguments.
//!
//! A direct entry takes the fuel, the depth and the inputs. It gives the fuel, the outputs and the
//! inputs that are written back. After a fault the fuel that it gives is negative, and the real
//! one is in the machine.

use bpvm_model::types::SlotKind;
use bpvm_vm::image::Function;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{AbiParam, Signature, Type};
use cranelift_codegen::isa::CallConv;

/// A value of so many slots stays in memory.
pub const WIDE: usize = 32;

/// Every supported processor passes at least so many ints and floats in registers, beside the fuel, the depth and a delegate.
/// There a function can ignore the trailing arguments that it lacks.
pub const DELEGATE_ARGUMENTS: [(Type, usize); 2] = [(I64, 3), (F64, 8)];
/// And it gives so many back in registers, beside the fuel.
const DELEGATE_RESULTS: usize = 4;

/// Whether a function has no direct entry, and is called through a buffer.
pub fn is_wide(function: &Function) -> bool {
    function.buffer_slots() >= WIDE
}

pub fn machine_type(kind: SlotKind) -> Type {
    if kind == SlotKind::Float { F64 } else { I64 }
}

pub fn signature(
    convention: CallConv,
    parameters: impl IntoIterator<Item = Type>,
    results: impl IntoIterator<Item = Type>,
) -> Signature {
    let mut signature = Signature::new(convention);
    signature.params.extend(parameters.into_iter().map(AbiParam::new));
    signature.returns.extend(results.into_iter().map(AbiParam::new));
    signature
}

/// All that a caller needs to know of a function. Functions of one shape share their stubs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    pub inputs: Vec<Type>,
    pub outputs: Vec<Type>,
    pub written: Vec<usize>,
}

impl Shape {
    pub fn of(function: &Function) -> Self {
        let types = |kinds: &[SlotKind]| kinds.iter().copied().map(machine_type).collect();
        Self {
            inputs: types(&function.inputs),
            outputs: types(&function.outputs),
            written: function.written.to_vec(),
        }
    }

    pub fn signature(&self) -> Signature {
        signature(
            CallConv::Tail,
            [I64, I64].into_iter().chain(self.inputs.iter().copied()),
            self.results(),
        )
    }

    pub fn results(&self) -> impl Iterator<Item = Type> {
        [I64].into_iter().chain(self.given_back().map(|(_, ty)| ty))
    }

    /// Whether a call of a delegate with these arguments and results needs only registers.
    pub fn suits_delegates(&self) -> bool {
        let fit =
            |(ty, most): &(Type, usize)| self.inputs.iter().filter(|it| *it == ty).count() <= *most;
        DELEGATE_ARGUMENTS.iter().all(fit) && self.can_stand_behind_delegates()
    }

    /// Whether the results of a function of this shape reach the caller of a delegate to it.
    pub fn can_stand_behind_delegates(&self) -> bool {
        self.outputs.len() <= DELEGATE_RESULTS && self.written.is_empty()
    }

    /// What follows the fuel among the results, each with its slot in the buffer.
    pub fn given_back(&self) -> impl Iterator<Item = (usize, Type)> {
        let outputs = (self.inputs.len()..).zip(self.outputs.iter().copied());
        outputs.chain(self.written.iter().map(|slot| (*slot, self.inputs[*slot])))
    }
}
