//! The memory of one generation's code, and the links between its functions.
//!
//! Cranelift's own `JITModule` would do this too, but it logs each function at `Info`, which most
//! games show, and it panics where it finds no symbol for a library call.
#![expect(unsafe_code, reason = "machine code is copied to raw memory, and patched there")]

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{
    self, ExtFuncData, ExternalName, FuncRef, LibCall, Signature, UserExternalName,
};
use cranelift_codegen::{CompiledCode, FinalizedRelocTarget};
use cranelift_jit::{ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider};
use region::Protection;

use crate::generation::{Compiled, failed};

/// The most address space for a generation.
const ARENA_BYTES: usize = 256 << 20;
/// Whether that is in one piece, so that calls can be relative. Those reach 2 GiB on x86, and less elsewhere.
/// Windows would commit all of it at once, so there it comes in pieces, each twice as large as the last.
const IS_ONE_PIECE: bool = cfg!(all(target_arch = "x86_64", unix));
const FIRST_PIECE_BYTES: usize = if IS_ONE_PIECE { ARENA_BYTES } else { 256 << 10 };

/// A function of an [`Arena`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol(u32);

pub struct Arena {
    pieces: Vec<ArenaMemoryProvider>,
    /// The size of all of those.
    reserved: usize,
    /// Each symbol's signature and, once it has code, its address.
    functions: Vec<(Signature, Option<usize>)>,
}

impl Arena {
    /// Fails where Cranelift would find out later by a panic, which not every host survives.
    pub fn reserve() -> Compiled<Self> {
        check_code_may_be_unsigned()?;
        let no_memory = |error| format!("no memory could be reserved for code: {error}");
        let page = region::alloc(1, Protection::READ_WRITE).map_err(no_memory)?;
        // SAFETY: the page is our own, and nothing is in it.
        unsafe { region::protect(page.as_ptr::<u8>(), 1, Protection::READ_EXECUTE) }
            .map_err(|error| format!("executable memory is refused: {error}"))?;
        let memory = ArenaMemoryProvider::new_with_size(FIRST_PIECE_BYTES).map_err(no_memory)?;
        Ok(Self { pieces: vec![memory], reserved: FIRST_PIECE_BYTES, functions: Vec::new() })
    }

    fn allocate(&mut self, bytes: usize, alignment: u64) -> Compiled<*mut u8> {
        loop {
            if let Some(Ok(room)) = self
                .pieces
                .last_mut()
                .map(|piece| piece.allocate(bytes, alignment, JITMemoryKind::Executable))
            {
                return Ok(room);
            }
            if self.reserved >= ARENA_BYTES {
                return Err(failed("the memory for code is used up"));
            }
            self.pieces.push(ArenaMemoryProvider::new_with_size(self.reserved).map_err(failed)?);
            self.reserved *= 2;
        }
    }

    pub fn declare(&mut self, signature: Signature) -> Symbol {
        self.functions.push((signature, None));
        Symbol(self.functions.len() as u32 - 1)
    }

    /// Lets `caller` call a function.
    pub fn import(&self, Symbol(index): Symbol, caller: &mut ir::Function) -> FuncRef {
        let signature = caller.import_signature(self.functions[index as usize].0.clone());
        let name = caller.declare_imported_user_function(UserExternalName { namespace: 0, index });
        caller.import_function(ExtFuncData {
            name: ExternalName::user(name),
            signature,
            colocated: IS_ONE_PIECE,
            patchable: false,
        })
    }

    /// Gives a function its code, which may call only itself and the functions that have theirs.
    pub fn define(
        &mut self,
        symbol: Symbol,
        source: &ir::Function,
        code: &CompiledCode,
        least_alignment: u32,
    ) -> Compiled<()> {
        let mut bytes = code.code_buffer().to_vec();
        let alignment = code.buffer.alignment.max(least_alignment).into();
        let room = self.allocate(bytes.len(), alignment)?;
        let start = room.expose_provenance();
        for relocation in code.buffer.relocs() {
            let target = match &relocation.target {
                FinalizedRelocTarget::Func(offset) => Some(start + *offset as usize),
                FinalizedRelocTarget::ExternalName(ExternalName::User(name)) => {
                    let callee = Symbol(source.params.user_named_funcs()[*name].index);
                    if callee == symbol { Some(start) } else { self.address(callee) }
                }
                FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)) => helper(*call),
                FinalizedRelocTarget::ExternalName(_) => None,
            };
            let target =
                target.ok_or_else(|| failed(format_args!("{relocation:?} has no target")))?;
            let target = target as i64 + relocation.addend;
            let offset = relocation.offset as usize;
            match relocation.kind {
                Reloc::Abs8 => bytes[offset..][..8].copy_from_slice(&target.to_le_bytes()),
                Reloc::X86CallPCRel4 | Reloc::X86PCRel4 => {
                    let distance =
                        i32::try_from(target - (start + offset) as i64).map_err(failed)?;
                    bytes[offset..][..4].copy_from_slice(&distance.to_le_bytes());
                }
                other => return Err(failed(format_args!("{other} cannot be linked"))),
            }
        }
        // SAFETY: the room was made for so many bytes, and is writable until it is sealed.
        unsafe { room.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.functions[symbol.0 as usize].1 = Some(start);
        Ok(())
    }

    /// Makes the code that has been defined so far executable, and no longer writable.
    pub fn seal(&mut self) -> Compiled<()> {
        self.pieces
            .iter_mut()
            .try_for_each(|piece| piece.finalize(BranchProtection::None).map_err(failed))
    }

    pub fn address(&self, symbol: Symbol) -> Option<usize> {
        self.functions[symbol.0 as usize].1
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        for piece in &mut self.pieces {
            // SAFETY: the VM stops its generator only while no machine code runs, and forgets every
            // entry before it runs anything again.
            unsafe { JITMemoryProvider::free_memory(piece) };
        }
    }
}

/// Apple's systems may let a page be made executable, and then kill the process as it runs there. macOS does under the hardened runtime, and the others always do.
fn check_code_may_be_unsigned() -> Compiled<()> {
    let is_allowed = cfg_select! {
        target_os = "macos" => {{
            unsafe extern "C" {
                fn csops(process: i32, operation: u32, answer: *mut u32, bytes: usize) -> i32;
            }
            const STATUS: u32 = 0;
            const HARDENED_RUNTIME: u32 = 0x1_0000;
            let mut flags = 0;
            // SAFETY: the system writes no more than the bytes that it is told of.
            let outcome = unsafe { csops(std::process::id() as i32, STATUS, &raw mut flags, size_of::<u32>()) };
            outcome == 0 && flags & HARDENED_RUNTIME == 0
        }}
        _ => !cfg!(target_vendor = "apple"),
    };
    if is_allowed { Ok(()) } else { Err("this process may run only signed code".to_owned()) }
}

/// What Cranelift calls where the processor has no instruction, as x86 before SSE4.1 for rounding.
fn helper(call: LibCall) -> Option<usize> {
    extern "C" fn floor(number: f64) -> f64 {
        number.floor()
    }
    extern "C" fn ceil(number: f64) -> f64 {
        number.ceil()
    }
    extern "C" fn trunc(number: f64) -> f64 {
        number.trunc()
    }
    let function: extern "C" fn(f64) -> f64 = match call {
        LibCall::FloorF64 => floor,
        LibCall::CeilF64 => ceil,
        LibCall::TruncF64 => trunc,
        _ => return None,
    };
    Some((function as *const ()).expose_provenance())
}

#[cfg(test)]
mod tests {
    use cranelift_codegen::control::ControlPlane;
    use cranelift_codegen::ir::types::F64;
    use cranelift_codegen::ir::{InstBuilder, Value};
    use cranelift_codegen::{Context, settings};
    use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

    use super::Arena;
    use crate::shape::signature;

    /// Runs one operation on the plainest processor of this architecture.
    fn rounded(number: f64, round: fn(&mut FunctionBuilder<'_>, Value) -> Value) -> f64 {
        let plainest = cranelift_native::builder_with_options(false).unwrap();
        let isa = plainest.finish(settings::Flags::new(settings::builder())).unwrap();
        let mut context = Context::new();
        let mut variables = FunctionBuilderContext::new();
        context.func.signature = signature(isa.default_call_conv(), [], [F64]);
        let mut builder = FunctionBuilder::new(&mut context.func, &mut variables);
        let block = builder.create_block();
        builder.switch_to_block(block);
        let number = builder.ins().f64const(number);
        let result = round(&mut builder, number);
        builder.ins().return_(&[result]);
        builder.seal_all_blocks();
        builder.finalize(isa.frontend_config());
        context.compile(&*isa, &mut ControlPlane::default()).unwrap();
        let code = context.compiled_code().unwrap();
        assert_eq!(code.buffer.relocs().len(), usize::from(cfg!(target_arch = "x86_64")));

        let mut arena = Arena::reserve().unwrap();
        let symbol = arena.declare(context.func.signature.clone());
        arena.define(symbol, &context.func, code, 16).and_then(|()| arena.seal()).unwrap();
        let address = std::ptr::with_exposed_provenance::<()>(arena.address(symbol).unwrap());
        // SAFETY: the code has this signature, and is sealed in an arena that outlives the call.
        unsafe { std::mem::transmute::<*const (), extern "C" fn() -> f64>(address)() }
    }

    #[test]
    fn rounding_works_on_a_processor_with_no_instruction_for_it() {
        assert_eq!(rounded(-2.5, |builder, number| builder.ins().floor(number)), -3.0);
        assert_eq!(rounded(2.25, |builder, number| builder.ins().ceil(number)), 3.0);
        assert_eq!(rounded(-2.5, |builder, number| builder.ins().trunc(number)), -2.0);
    }
}
