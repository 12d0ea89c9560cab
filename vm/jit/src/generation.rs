//! One generation of machine code: all that is compiled for one image, and freed together.
#![expect(unsafe_code, reason = "this is where addresses become entries, and code is freed")]

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bpvm_vm::image::{Function, Image};
use bpvm_vm::tiers::Job;
use bpvm_vm::types::FunctionId;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use region::Protection;

use crate::shape::{Shape, WIDEST_BUFFER, signature};
use crate::stubs::{Stub, Target};
use crate::translate::{Entry, deserves_buffered_entry, is_leaf, translate};

/// Address space for a generation. In one piece, since calls reach only 2 GiB.
const ARENA_BYTES: usize = 256 << 20;
/// Cranelift's time grows faster than a function does, so larger ones stay interpreted.
const MOST_INSTRUCTIONS: usize = 5000;
const MOST_REGISTERS: usize = 2000;
/// The VM leaves room for one frame of this size below its stack limit.
const LARGEST_FRAME_BYTES: u32 = 24 << 10;

/// `Err` completes "it stays interpreted because…".
pub type Compiled<T> = Result<T, String>;

pub const TOO_LARGE: &str = "it is too large to compile quickly";

pub struct Generation<'a> {
    image: &'a Image,
    linker: Compiled<Linker<'a>>,
    /// After a panic the module cannot be trusted with more. Its code is still good.
    has_panicked: bool,
}

/// What the translator may refer to.
pub struct Linker<'a> {
    pub image: &'a Image,
    pub target: Target,
    /// `None` only while it is dropped.
    module: Option<JITModule>,
    /// The functions that some child class overrides, each with its nearest overrides.
    pub overrides: HashMap<FunctionId, Vec<FunctionId>>,
    /// The direct entries that exist, or are being compiled now.
    pub entries: HashMap<FunctionId, FuncId>,
    stubs: HashMap<Stub, FuncId>,
}

fn failed(error: impl std::fmt::Display) -> String {
    format!("Cranelift failed: {error}")
}

/// Finds out what Cranelift would otherwise find out by a panic, which not every host survives.
pub fn check_platform() -> Compiled<()> {
    cranelift_native::builder()
        .map_err(|reason| format!("the processor is not supported: {reason}"))?;
    if !cfg!(all(target_pointer_width = "64", target_endian = "little")) {
        return Err("the JIT is for 64-bit little-endian processors".to_owned());
    }
    let arena = region::alloc(ARENA_BYTES, Protection::NONE)
        .map_err(|error| format!("no memory could be reserved for code: {error}"))?;
    // SAFETY: the page is our own, and nothing is in it.
    let protect = |protection| unsafe { region::protect(arena.as_ptr::<u8>(), 1, protection) };
    protect(Protection::READ_WRITE)
        .and_then(|()| protect(Protection::READ_EXECUTE))
        .map_err(|error| format!("executable memory is refused: {error}"))
}

impl<'a> Generation<'a> {
    pub fn new(image: &'a Image, machine: usize) -> Self {
        Self { image, linker: Linker::new(image, machine), has_panicked: false }
    }

    pub fn compile(&mut self, jobs: &[Job]) {
        const PANICKED: &str = "Cranelift panicked";
        let outcome = match &mut self.linker {
            Err(reason) => Err(reason.clone()),
            Ok(_) if self.has_panicked => Err(PANICKED.to_owned()),
            Ok(linker) => {
                catch_unwind(AssertUnwindSafe(|| linker.compile(jobs))).unwrap_or_else(|_| {
                    self.has_panicked = true;
                    Err(PANICKED.to_owned())
                })
            }
        };
        outcome.unwrap_or_else(|reason| crate::refuse(self.image, jobs, &reason));
    }
}

impl<'a> Linker<'a> {
    fn new(image: &'a Image, machine: usize) -> Compiled<Self> {
        let mut flags = settings::builder();
        let verifies = if cfg!(debug_assertions) { "true" } else { "false" };
        for (name, value) in [
            ("opt_level", "speed"),
            ("enable_verifier", verifies),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("enable_multi_ret_implicit_sret", "true"),
            ("unwind_info", "false"),
            ("use_colocated_libcalls", "false"),
            ("is_pic", "false"),
        ] {
            flags.set(name, value).map_err(failed)?;
        }
        let processor = cranelift_native::builder().map_err(failed)?;
        let isa = processor.finish(settings::Flags::new(flags)).map_err(failed)?;
        let target = Target { machine, native: isa.default_call_conv() };
        let memory = ArenaMemoryProvider::new_with_size(ARENA_BYTES);
        let mut builder = JITBuilder::with_isa(isa, default_libcall_names());
        builder.memory_provider(Box::new(memory.map_err(failed)?));
        let (module, mut overrides) = (Some(JITModule::new(builder)), HashMap::<_, Vec<_>>::new());
        image
            .overrides()
            .for_each(|(original, by)| overrides.entry(original).or_default().push(by));
        Ok(Self {
            image,
            target,
            module,
            overrides,
            entries: HashMap::new(),
            stubs: HashMap::new(),
        })
    }

    pub fn module(&mut self) -> &mut JITModule {
        self.module.as_mut().expect("the module is there until the linker is dropped")
    }

    /// A job that fails is refused alone. `Err` is for all of them.
    fn compile(&mut self, jobs: &[Job]) -> Compiled<()> {
        let mut defined = Vec::new();
        for job in jobs {
            match self.define_job(*job) {
                Ok(functions) => defined.push((*job, functions)),
                Err(reason) => crate::refuse(self.image, &[*job], &reason),
            }
        }
        self.module().finalize_definitions().map_err(failed)?;
        for (job, functions) in defined {
            let [entry, from_buffer] =
                functions.map(|id| self.module().get_finalized_function(id).expose_provenance());
            // SAFETY: the code was translated from this function's verified bytecode, with the
            // signature of its kind of entry. It is freed only once the VM has stopped us.
            unsafe {
                match job {
                    Job::Function(id) => {
                        let function = self.image.function(id);
                        let is_leaf =
                            deserves_buffered_entry(self, function) && is_leaf(self, function);
                        function.machine_code.install(entry, from_buffer, is_leaf)
                    }
                    Job::Loop(id, position) => {
                        self.image.function(id).machine_code.install_loop(position, entry)
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives the entry, and for a whole function its entry from a buffer.
    fn define_job(&mut self, job: Job) -> Compiled<[FuncId; 2]> {
        let (Job::Function(id) | Job::Loop(id, _)) = job;
        let function = self.image.function(id);
        check_size(function)?;
        if let Job::Loop(_, position) = job {
            let signature = signature(self.target.native, [I64; 2], [I64]);
            let entry = self.define(signature, |linker, builder, _| {
                translate(linker, builder, function, Entry::Loop(position))
            })?;
            return Ok([entry; 2]);
        }
        let shape = Shape::of(function);
        let entry = self.define(shape.signature(), |linker, builder, entry| {
            linker.entries.insert(id, entry);
            translate(linker, builder, function, Entry::Direct)
        });
        let entry = entry.inspect_err(|_| _ = self.entries.remove(&id))?;
        if deserves_buffered_entry(self, function) {
            let buffered = self
                .define(self.target.buffered_signature(), |linker, builder, _| {
                    translate(linker, builder, function, Entry::Buffered)
                })?;
            return Ok([entry, buffered]);
        }
        Ok([entry, self.stub(Stub::FromBuffer(shape))?])
    }

    pub fn stub(&mut self, stub: Stub) -> Compiled<FuncId> {
        if let Some(id) = self.stubs.get(&stub) {
            return Ok(*id);
        }
        let id = self.define(stub.signature(self.target), |linker, builder, _| {
            Ok(stub.build(builder, linker.target))
        })?;
        self.stubs.insert(stub, id);
        Ok(id)
    }

    fn define(
        &mut self,
        signature: Signature,
        build: impl FnOnce(&mut Self, &mut FunctionBuilder<'_>, FuncId) -> Compiled<()>,
    ) -> Compiled<FuncId> {
        let id = self.module().declare_anonymous_function(&signature).map_err(failed)?;
        let (mut context, mut variables) = (Context::new(), FunctionBuilderContext::new());
        context.func.signature = signature;
        let mut builder = FunctionBuilder::new(&mut context.func, &mut variables);
        build(self, &mut builder, id)?;
        builder.seal_all_blocks();
        builder.finalize(self.module().target_config());
        self.module()
            .define_function(id, &mut context)
            .map_err(|error| failed(format_args!("{error:?}")))?;
        let frame = context.compiled_code().and_then(|code| code.buffer.frame_layout());
        if frame.is_none_or(|frame| frame.frame_to_fp_offset > LARGEST_FRAME_BYTES) {
            return Err("its frame would take too much of the thread's stack".to_owned());
        }
        Ok(id)
    }
}

fn check_size(function: &Function) -> Compiled<()> {
    let is_small = function.code().is_some_and(|code| {
        code.links.len() <= MOST_INSTRUCTIONS
            && code.kinds.len() <= MOST_REGISTERS
            && function.buffer_slots() <= WIDEST_BUFFER
    });
    if is_small { Ok(()) } else { Err(TOO_LARGE.to_owned()) }
}

impl Drop for Linker<'_> {
    fn drop(&mut self) {
        if let Some(module) = self.module.take() {
            // SAFETY: the VM stops its generator only while no machine code runs, and forgets
            // every entry before it runs anything again.
            unsafe { module.free_memory() };
        }
    }
}
