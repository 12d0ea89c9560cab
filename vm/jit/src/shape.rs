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

/// Functions with more slots than this in their buffer stay interpreted.
pub const WIDEST_BUFFER: usize = 256;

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
        let results = [I64].into_iter().chain(self.given_back().map(|(_, ty)| ty));
        signature(
            CallConv::Tail,
            [I64, I64].into_iter().chain(self.inputs.iter().copied()),
            results,
        )
    }

    /// What follows the fuel among the results, each with its slot in the buffer.
    pub fn given_back(&self) -> impl Iterator<Item = (usize, Type)> {
        let outputs = (self.inputs.len()..).zip(self.outputs.iter().copied());
        outputs.chain(self.written.iter().map(|slot| (*slot, self.inputs[*slot])))
    }
}
