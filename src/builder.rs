//! `VmBuilder`, which sets a VM up.
//!
//! It only collects the choices. `build` registers the library before the game's natives, whatever
//! the order of the calls, so that those can use and hide it.

use bpvm_vm::Engine;

use crate::contents::Contents;
use crate::{Fault, Limits, Module, Output, Random, Register, Result, SaveStore, Tier, Vm};

/// Says what a [`Vm`] starts with. Made by [`Vm::builder`].
#[derive(Default)]
#[must_use]
pub struct VmBuilder {
    engine: Engine,
    has_core_library: bool,
    has_gameplay: bool,
    natives: Module,
    tier: Tier,
    writes_perf_map: bool,
    store: Option<Box<dyn SaveStore>>,
}

impl VmBuilder {
    /// Adds the whole standard library: the core, time, and the [gameplay](crate::gameplay) framework.
    pub fn with_stdlib(self) -> Self {
        Self { has_gameplay: true, ..self.with_core_library() }
    }

    /// Adds only the library's core: `Print`, math, text, random numbers, vectors and rotations.
    pub fn with_core_library(self) -> Self {
        Self { has_core_library: true, ..self }
    }

    /// Adds a native class, struct, enum, function or library. The order does not matter.
    pub fn register<T: Register>(self) -> Self {
        self.module(Module::new().register::<T>())
    }

    /// Adds everything declared in a Rust crate or module, such as `module_path!()`.
    pub fn register_all_in(self, module_path: &str) -> Self {
        self.module(Module::new().register_all_in(module_path))
    }

    /// Adds a group of natives.
    pub fn module(self, module: Module) -> Self {
        Self { natives: self.natives.merge(module), ..self }
    }

    /// Chooses how scripts run. The default is [`Tier::Auto`]. Without the `jit` feature every
    /// tier interprets.
    pub fn tier(self, tier: Tier) -> Self {
        Self { tier, ..self }
    }

    /// Names each function's machine code in `/tmp/perf-PID.map`, where Linux's `perf` looks for such names.
    pub fn with_perf_map(self) -> Self {
        Self { writes_perf_map: true, ..self }
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.engine.set_limits(limits);
        self
    }

    /// Seeds the random numbers. The default seed is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        *self.engine.random() = Random::new(seed);
        self
    }

    /// Chooses where `SaveGameToSlot` and its kin keep their slots. The default is memory.
    pub fn save_store(self, store: impl SaveStore) -> Self {
        Self { store: Some(Box::new(store)), ..self }
    }

    /// Takes each line of `Print`, instead of standard output.
    pub fn on_print(mut self, handler: impl FnMut(&str) + Send + 'static) -> Self {
        self.engine.on_print(Box::new(handler));
        self
    }

    /// Takes each line of `Warn`, instead of standard error.
    pub fn on_warn(mut self, handler: impl FnMut(&str) + Send + 'static) -> Self {
        self.engine.on_warn(Box::new(handler));
        self
    }

    /// Takes each line of both, with the script and the mod that it comes from, instead of those two handlers.
    pub fn on_output(mut self, handler: impl FnMut(&Output<'_>) + Send + 'static) -> Self {
        self.engine.on_output(Box::new(handler));
        self
    }

    /// Takes, instead of standard error, each fault that the runtime reports and goes on from,
    /// such as one in a `Tick`, in a listener, or after a wait. Other faults are the errors of the host's calls.
    pub fn on_fault(mut self, handler: impl FnMut(&Fault) + Send + 'static) -> Self {
        self.engine.on_fault(Box::new(handler));
        self
    }

    /// Links the natives. Fails if two names clash, or if a class that is needed is missing.
    pub fn build(mut self) -> Result<Vm> {
        if self.has_core_library {
            self.engine.add_module(&bpvm_stdlib::core())?;
        }
        if self.has_gameplay {
            self.engine.add_module(&bpvm_stdlib::gameplay::module())?;
            bpvm_stdlib::gameplay::create_world(&mut self.engine, self.store)?;
        }
        self.engine.add_module(&self.natives)?;
        let mut vm = Vm {
            engine: self.engine,
            contents: Contents::default(),
            writes_perf_map: self.writes_perf_map,
        };
        vm.set_tier(self.tier);
        Ok(vm)
    }
}
