//! A VM: the engine, with the compiler and the JIT attached.
//!
//! The engine knows neither of the two, so that it can be built without Cranelift. This is where
//! they meet.

use std::ops::{Deref, DerefMut};
use std::path::Path;

use bpvm_compiler::{Compilation, compile};
use bpvm_vm::Engine;
use bpvm_vm::exec::CodeGenerator;

use crate::contents::Contents;
use crate::files::read_scripts;
use crate::{
    CollectorStress, Diagnostic, Limits, LoadError, Module, Result, Runtime, Source, Tier,
    VmBuilder,
};

/// One world of scripts and objects. VMs share nothing, and each can move between threads.
///
/// It derefs to [`Runtime`], which creates objects and calls functions. What is on `Vm` itself
/// cannot be done while a script runs.
pub struct Vm {
    pub(crate) engine: Engine,
    pub(crate) contents: Contents,
    pub(crate) writes_perf_map: bool,
}

impl Vm {
    /// Begins a VM with no natives and the default limits.
    pub fn builder() -> VmBuilder {
        VmBuilder::default()
    }

    /// Loads a `.bp` file, or all those in a folder and the folders inside it. See [`load`](Self::load).
    pub fn load_path(&mut self, path: impl AsRef<Path>) -> Result<Vec<Diagnostic>, LoadError> {
        self.load_paths([path])
    }

    /// Loads files and folders as one program. See [`load`](Self::load).
    pub fn load_paths(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Vec<Diagnostic>, LoadError> {
        self.load(&read_scripts(paths)?)
    }

    /// Loads one script; `name` is what messages call it. See [`load`](Self::load).
    pub fn load_source(&mut self, name: &str, text: &str) -> Result<Vec<Diagnostic>, LoadError> {
        self.load(&[Source::new(name, text)])
    }

    /// Compiles sources as one program, adds it to the VM, and gives the warnings. It may use and
    /// inherit from what was loaded before. After an error the VM is as it was.
    pub fn load(&mut self, sources: &[Source]) -> Result<Vec<Diagnostic>, LoadError> {
        let Compilation { program, diagnostics } = compile(self.engine.registry(), sources);
        let Some(mut program) = program else { return Err(LoadError::Compile(diagnostics)) };
        // Their mistakes have been reported when they were loaded.
        self.contents.configure(&mut program.registry, crate::Severity::Warning);
        let load = self.engine.registry().load_count;
        self.engine.install(program).map_err(LoadError::Link)?;
        self.contents.loads.add(sources, load);
        self.contents.describe_to(&mut self.engine);
        Ok(diagnostics)
    }

    /// Adds natives for the scripts that are loaded from now on. After an error the VM is as it was.
    pub fn add_module(&mut self, module: &Module) -> Result<()> {
        self.engine.add_module(module)
    }

    /// Changes how scripts run, and drops the machine code made so far.
    pub fn set_tier(&mut self, tier: Tier) {
        self.engine
            .set_tier(tier, code_generator(self.writes_perf_map).filter(|_| tier != Tier::Interp));
    }

    /// Every script function as the JIT's optimiser leaves it, as text for people. Its format may change. Fails where there is no JIT.
    pub fn disassemble_optimised(&mut self) -> Result<String> {
        self.describe_optimised(None, true)
    }

    /// The same for the optimiser's tests, which can skip a pass and leave out the slow paths.
    #[doc(hidden)]
    #[cfg_attr(
        not(all(feature = "jit", not(target_family = "wasm"))),
        expect(unused_variables, reason = "there is no optimiser")
    )]
    pub fn describe_optimised(
        &mut self,
        skipped_pass: Option<&str>,
        shows_slow_paths: bool,
    ) -> Result<String> {
        let (image, owner) = self.engine.code_target();
        let listing = cfg_select! {
        all(feature = "jit", not(target_family = "wasm")) => bpvm_jit::describe(&image, owner, skipped_pass, shows_slow_paths),
        _ => Err::<String, _>("this build has no `jit` feature"),
        };
        listing.map_err(|reason| {
            crate::Error::new(
                crate::FaultKind::Native,
                format!("nothing can be optimised, because {reason}"),
            )
        })
    }

    /// Changes the limits.
    pub fn set_limits(&mut self, limits: Limits) {
        self.engine.set_limits(limits);
    }

    /// Waits until the functions that have turned hot so far are compiled, as on a loading screen.
    pub fn finish_compiling(&mut self) {
        self.engine.finish_compiling();
    }

    #[doc(hidden)]
    pub fn enter_every_loop(&mut self) {
        self.engine.enter_every_loop();
    }

    #[doc(hidden)]
    pub fn loops_entered(&self) -> u64 {
        self.engine.loops_entered()
    }

    #[doc(hidden)]
    pub fn set_collector_stress(&mut self, stress: CollectorStress) {
        self.engine.set_collector_stress(stress);
    }
}

#[cfg_attr(
    not(all(feature = "jit", not(target_family = "wasm"))),
    expect(unused_variables, reason = "there is no machine code to name")
)]
fn code_generator(writes_perf_map: bool) -> Option<Box<dyn CodeGenerator>> {
    cfg_select! {
        all(feature = "jit", not(target_family = "wasm")) => Some(Box::new(bpvm_jit::Cranelift::new(writes_perf_map))),
        _ => None,
    }
}

impl Deref for Vm {
    type Target = Runtime;

    #[inline]
    fn deref(&self) -> &Runtime {
        &self.engine
    }
}

impl DerefMut for Vm {
    #[inline]
    fn deref_mut(&mut self) -> &mut Runtime {
        &mut self.engine
    }
}

impl std::fmt::Debug for Vm {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Vm").field("objects", &self.object_count()).finish_non_exhaustive()
    }
}
