//! One generation of machine code: all that is compiled between two reloads, and freed together.
//!
//! A call of a function that nothing overrides is compiled as a direct one. So each function's code is noted with what it
//! relies on, and a load takes out of use just the code that it makes wrong.
#![expect(unsafe_code, reason = "this is where addresses become entries")]

use std::collections::{HashMap, HashSet};
use std::ops::{Deref, DerefMut};

use bpvm_model::types::FunctionId;
use bpvm_vm::exec::abi::KeyHasher;
use bpvm_vm::exec::{CodeOwner, Job};
use bpvm_vm::image::{Function, Image};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use crate::arena::{Arena, Symbol};
use crate::emit::emit;
use crate::listeners::Listeners;
use crate::passes::{PASSES, Pass, optimise};
use crate::perf::PerfMap;
use crate::shape::{Shape, is_wide, signature};
use crate::stubs::{Stub, Target};
use crate::translate::{Entry, deserves_buffered_entry, is_leaf, translate};

/// Cranelift's time grows faster than a function does, so larger ones stay interpreted.
const MOST_INSTRUCTIONS: usize = 5000;
const MOST_REGISTERS: usize = 2000;
/// The VM leaves room for one frame of this size below its stack limit.
const LARGEST_FRAME_BYTES: u32 = 24 << 10;

/// `Err` completes "it stays interpreted because…".
pub type Compiled<T> = Result<T, String>;

pub const TOO_LARGE: &str = "it is too large to compile quickly";

pub struct Generation {
    code: Code,
    /// After a panic the linker cannot be trusted with more. Its code is still good.
    has_panicked: bool,
}

/// What the machine code of a function and of its loops relies on.
#[derive(Default)]
pub struct Reliance {
    /// The functions that it takes to have no override.
    pub not_overridden: HashSet<FunctionId>,
    /// Those whose machine code it calls by its address.
    pub called: HashSet<FunctionId>,
}

/// What the translator may refer to.
pub struct Linker<'a> {
    pub image: &'a Image,
    code: &'a mut Code,
}

impl Deref for Linker<'_> {
    type Target = Code;

    fn deref(&self) -> &Code {
        self.code
    }
}

impl DerefMut for Linker<'_> {
    fn deref_mut(&mut self) -> &mut Code {
        self.code
    }
}

/// The part of that which lasts through a load.
pub struct Code {
    pub target: Target,
    pub hasher: KeyHasher,
    perf_map: Option<PerfMap>,
    isa: OwnedTargetIsa,
    pub arena: Arena,
    /// The functions that have been inlined into the job at hand.
    pub inlined: Vec<FunctionId>,
    /// That of the job at hand.
    pub reliance: Reliance,
    reliances: HashMap<FunctionId, Reliance>,
    /// The functions that some child class overrides, each with its nearest overrides.
    pub overrides: HashMap<FunctionId, Vec<FunctionId>>,
    /// The direct entries that exist, or are being compiled now.
    pub entries: HashMap<FunctionId, Symbol>,
    stubs: HashMap<Stub, Symbol>,
    /// Found when the first broadcast is compiled.
    pub listeners: Option<Listeners>,
}

pub fn failed(error: impl std::fmt::Display) -> String {
    format!("Cranelift failed: {error}")
}

/// What a generation needs of the system. It is got on the VM's thread, which can warn of its lack.
pub struct Platform {
    isa: OwnedTargetIsa,
    arena: Arena,
}

impl Platform {
    pub fn acquire() -> Compiled<Self> {
        let processor = cranelift_native::builder()
            .map_err(|reason| format!("the processor is not supported: {reason}"))?;
        if !cfg!(all(target_pointer_width = "64", target_endian = "little")) {
            return Err("the JIT is for 64-bit little-endian processors".to_owned());
        }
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
        let isa = processor.finish(settings::Flags::new(flags)).map_err(failed)?;
        Ok(Self { isa, arena: Arena::reserve()? })
    }
}

impl Generation {
    pub fn new(
        Platform { isa, arena }: Platform,
        CodeOwner { machine, hasher }: CodeOwner,
        perf_map: Option<PerfMap>,
    ) -> Self {
        let code = Code {
            target: Target { machine, native: isa.default_call_conv() },
            hasher,
            perf_map,
            isa,
            arena,
            inlined: Vec::new(),
            reliance: Reliance::default(),
            reliances: HashMap::new(),
            overrides: HashMap::new(),
            entries: HashMap::new(),
            stubs: HashMap::new(),
            listeners: None,
        };
        Self { code, has_panicked: false }
    }

    /// Takes note of an image's overrides, and withdraws the code that they make wrong. Its memory stays until the generation ends.
    pub fn learn(&mut self, image: &Image) {
        self.code.listeners = None;
        let Code { overrides, reliances, entries, .. } = &mut self.code;
        overrides.clear();
        for (original, by) in image.overrides() {
            overrides.entry(original).or_default().push(by);
        }
        let mut callers = HashMap::<_, Vec<_>>::new();
        let mut wrong = Vec::new();
        for (id, Reliance { not_overridden, called }) in &*reliances {
            for callee in called {
                callers.entry(*callee).or_default().push(*id);
            }
            wrong.extend(not_overridden.iter().any(|it| overrides.contains_key(it)).then_some(*id));
        }
        while let Some(id) = wrong.pop() {
            reliances.remove(&id);
            entries.remove(&id);
            image.function(id).machine_code.forget();
            wrong.extend(callers.remove(&id).unwrap_or_default());
        }
    }

    /// A function's form after some passes, or why it has none. The alternate form of that leaves the slow paths out.
    pub fn describe(
        &mut self,
        image: &Image,
        function: &Function,
        passes: &[Pass],
    ) -> Compiled<impl std::fmt::Display + use<>> {
        check_size(function)?;
        let linker = &mut Linker { image, code: &mut self.code };
        let entry = if is_wide(function) { Entry::Buffered } else { Entry::Direct };
        let mut graph = translate(linker, &linker.signature_of(function, entry), function, entry)?;
        optimise(&mut graph, passes);
        Ok(graph)
    }

    pub fn compile(&mut self, image: &Image, jobs: &[Job]) {
        const PANICKED: &str = "Cranelift panicked";
        let outcome = if self.has_panicked {
            Err(PANICKED.to_owned())
        } else {
            bpvm_platform::catch_panic(|| Linker { image, code: &mut self.code }.compile(jobs))
                .unwrap_or_else(|_| {
                    self.has_panicked = true;
                    Err(PANICKED.to_owned())
                })
        };
        outcome.unwrap_or_else(|reason| crate::refuse(image, jobs, &reason));
    }
}

impl<'image> Linker<'image> {
    /// A job that fails is refused alone. `Err` is for all of them.
    fn compile(&mut self, jobs: &[Job]) -> Compiled<()> {
        let mut defined = Vec::new();
        for job in jobs {
            let functions = self.define_job(*job);
            let inlined = std::mem::take(&mut self.inlined);
            let (Job::Function(id) | Job::Loop(id, _)) = *job;
            let Reliance { not_overridden, called } = std::mem::take(&mut self.reliance);
            let known = self.reliances.entry(id).or_default();
            known.not_overridden.extend(not_overridden);
            known.called.extend(called);
            match functions {
                Ok(functions) => defined.push((*job, functions, inlined)),
                Err(reason) => crate::refuse(self.image, &[*job], &reason),
            }
        }
        self.arena.seal()?;
        for (job, functions, inlined) in defined {
            let entries =
                functions.map(|symbol| symbol.and_then(|it| self.arena.address(it)).unwrap_or(0));
            for id in inlined {
                self.image.function(id).machine_code.note_inlined();
            }
            // SAFETY: the code was translated from this function's verified bytecode, with the
            // signature of its kind of entry. It is freed only once the VM has stopped us.
            unsafe {
                match job {
                    Job::Function(id) => {
                        let function = self.image.function(id);
                        let is_leaf =
                            deserves_buffered_entry(self, function) && is_leaf(self, function);
                        function.machine_code.install(entries, is_leaf)
                    }
                    Job::Loop(id, position) => {
                        self.image.function(id).machine_code.install_loop(position, entries[0])
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives the entries that `MachineCode::install` takes, or first that of a loop.
    fn define_job(&mut self, job: Job) -> Compiled<[Option<Symbol>; 3]> {
        let (Job::Function(id) | Job::Loop(id, _)) = job;
        let function = self.image.function(id);
        check_size(function)?;
        if let Job::Loop(_, position) = job {
            return Ok([Some(self.define_entry(function, Entry::Loop(position))?), None, None]);
        }
        if is_wide(function) {
            return Ok([None, Some(self.define_entry(function, Entry::Buffered)?), None]);
        }
        let direct = self
            .define_entry(function, Entry::Direct)
            .inspect_err(|_| _ = self.entries.remove(&id))?;
        let shape = Shape::of(function);
        let for_delegates = shape
            .can_stand_behind_delegates()
            .then(|| self.stub(Stub::FromDelegate(shape.clone())))
            .transpose()?;
        let buffered = if deserves_buffered_entry(self, function) {
            self.define_entry(function, Entry::Buffered)?
        } else {
            self.stub(Stub::FromBuffer(shape))?
        };
        Ok([Some(direct), Some(buffered), for_delegates])
    }

    fn signature_of(&self, function: &Function, entry: Entry) -> Signature {
        match entry {
            Entry::Direct => Shape::of(function).signature(),
            Entry::Buffered => self.target.buffered_signature(),
            Entry::Loop(_) => signature(self.target.native, [I64; 2], [I64]),
        }
    }

    fn define_entry(&mut self, function: &'image Function, entry: Entry) -> Compiled<Symbol> {
        self.define(
            &function.name,
            self.signature_of(function, entry),
            |linker, builder, symbol| {
                if matches!(entry, Entry::Direct) {
                    linker.entries.insert(function.id, symbol);
                }
                let mut graph = translate(linker, &builder.func.signature, function, entry)?;
                optimise(&mut graph, PASSES);
                emit(linker, builder, &graph)
            },
        )
    }

    pub fn stub(&mut self, stub: Stub) -> Compiled<Symbol> {
        if let Some(id) = self.stubs.get(&stub) {
            return Ok(*id);
        }
        let id = self.define("stub", stub.signature(self.target), |linker, builder, _| {
            stub.build(builder, linker.target);
            Ok(())
        })?;
        self.stubs.insert(stub, id);
        Ok(id)
    }

    fn define(
        &mut self,
        name: &str,
        signature: Signature,
        build: impl FnOnce(&mut Self, &mut FunctionBuilder<'_>, Symbol) -> Compiled<()>,
    ) -> Compiled<Symbol> {
        let id = self.arena.declare(signature.clone());
        let mut context = Context::new();
        let mut variables = FunctionBuilderContext::new();
        context.func.signature = signature;
        let mut builder = FunctionBuilder::new(&mut context.func, &mut variables);
        build(self, &mut builder, id)?;
        builder.seal_all_blocks();
        builder.finalize(self.isa.frontend_config());
        context
            .compile(&*self.isa, &mut ControlPlane::default())
            .map_err(|error| failed(format_args!("{:?}", error.inner)))?;
        let code = context.compiled_code().expect("it has just been compiled");
        let frame = code.buffer.frame_layout();
        if frame.is_none_or(|frame| frame.frame_to_fp_offset > LARGEST_FRAME_BYTES) {
            return Err("its frame would take too much of the thread's stack".to_owned());
        }
        let alignment = self.isa.function_alignment().preferred;
        self.arena.define(id, &context.func, code, alignment)?;
        let start = self.arena.address(id);
        if let (Some(map), Some(start)) = (&mut self.perf_map, start) {
            map.add(start, code.code_buffer().len(), name);
        }
        Ok(id)
    }
}

fn check_size(function: &Function) -> Compiled<()> {
    let is_small = function.code().is_some_and(|code| {
        code.links.len() <= MOST_INSTRUCTIONS && code.kinds.len() <= MOST_REGISTERS
    });
    if is_small { Ok(()) } else { Err(TOO_LARGE.to_owned()) }
}
