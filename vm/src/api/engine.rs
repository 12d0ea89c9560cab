//! The owner of a machine. What only it can do happens while no frame is live.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bpvm_model::bytecode::Program;
use bpvm_model::error::Result;
use bpvm_model::handle::{Obj, Object};
use bpvm_model::registry::Registry;

use super::runtime::Runtime;
use super::tasks::Task;
use crate::exec::{
    CodeGenerator, FaultHandler, Limits, Listener, Machine, Module, Profile, Profiler, TextHandler,
    Tier, Tiering,
};
use crate::heap::CollectorStress;
use crate::state::{Migration, Snapshot};

/// A VM without a compiler. `bpvm::Vm` adds one.
// Not a `Box`, which would claim to be the only pointer: machine code has one too.
pub struct Engine(NonNull<Machine>);

// SAFETY: no counted cell or object pointer ever leaves the machine, host structs and handlers
// are `Send`, and contexts are listed only while the machine is borrowed.
unsafe impl Send for Engine {}

impl Default for Engine {
    fn default() -> Self {
        let mut engine = Self(NonNull::from(Box::leak(Box::new(Machine::new()))));
        let core = Module::new().register::<Object>().register::<Listener>().register::<Task>();
        engine.add_module(&core).expect("the core classes are valid");
        engine
    }
}

impl Engine {
    /// Everything that is defined so far, for the compiler.
    pub fn registry(&self) -> &Registry {
        &self.machine.image.registry
    }

    /// Adds native types and functions: all of them, or none.
    pub fn add_module(&mut self, module: &Module) -> Result<()> {
        self.machine.add_natives(|registry| module.add_to(registry))
    }

    /// Verifies and links a program compiled against [`registry`](Self::registry): all of it, or none.
    pub fn install(&mut self, program: Program) -> Result<()> {
        self.machine.install(program)
    }

    /// Says what the scripts were compiled from, so that a snapshot of other scripts is refused.
    /// The order of the texts does not matter.
    pub fn add_source_text(&mut self, text: &str) {
        let hash = xxhash_rust::xxh3::xxh3_64(text.as_bytes());
        self.machine.fingerprint = self.machine.fingerprint.wrapping_add(hash);
    }

    /// The natives alone, for compiling a program that is to replace all scripts.
    pub fn registry_for_reload(&self) -> Registry {
        self.machine.registry_for_reload()
    }

    /// Puts such a program in place of the scripts, and moves the world over to it.
    // The context is a parameter, since a closure that got the engine could move it, and the loan, away.
    pub fn reload<C: 'static>(&mut self, program: Program, context: &mut C) -> Result<Migration> {
        let outcome = self.with_context(context, |runtime| runtime.machine.reload(program));
        outcome.inspect(|_| self.machine.fingerprint = 0)
    }

    /// Runs `Construct` on a component that a reload has added.
    pub fn construct_component<C: 'static>(
        &mut self,
        component: Obj,
        context: &mut C,
    ) -> Result<()> {
        self.with_context(context, |it| it.with_object(component, Machine::construct_parts))
    }

    /// Gives any error to the fault handler, a limit fault too.
    pub fn report_any(&mut self, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| self.machine.report(error));
    }

    /// Takes a snapshot.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.machine.snapshot()
    }

    /// Restores a snapshot: all of it, or none.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.machine.restore_snapshot(snapshot)
    }

    /// A hash of all that can be reached.
    pub fn state_hash(&mut self) -> Result<u64> {
        self.machine.state_hash()
    }

    /// Chooses how scripts run. Without a generator they are interpreted, whatever the tier.
    pub fn set_tier(&mut self, tier: Tier, generator: Option<Box<dyn CodeGenerator>>) {
        self.machine.stop_compiling();
        self.machine.tiering = Tiering { tier, generator, ..Tiering::default() };
        self.machine.start_compiling();
    }

    /// Waits until what has turned hot so far is compiled.
    pub fn finish_compiling(&mut self) {
        self.machine.tiering.generator.iter_mut().for_each(|generator| generator.wait());
    }

    /// Sets the limits for the calls to come.
    pub fn set_limits(&mut self, limits: Limits) {
        self.machine.set_limits(limits);
    }

    /// Sets where `Print` goes.
    pub fn on_print(&mut self, handler: TextHandler) {
        self.machine.on_print = handler;
    }

    /// Sets where `Warn` goes.
    pub fn on_warn(&mut self, handler: TextHandler) {
        self.machine.on_warn = handler;
    }

    /// Sets where reported faults go.
    pub fn on_fault(&mut self, handler: FaultHandler) {
        self.machine.on_fault = handler;
    }

    /// Makes the `auto` tier enter every loop in mid-call, for tests.
    pub fn enter_every_loop(&mut self) {
        self.machine.tiering.enters_every_loop = true;
        let limits = self.limits();
        self.machine.set_limits(limits);
    }

    /// Makes the collector run far too often, for tests.
    pub fn set_collector_stress(&mut self, stress: CollectorStress) {
        self.machine.collector.stress = stress;
        self.machine.update_unchecked_bytes();
    }
}

impl Deref for Engine {
    type Target = Runtime;

    #[inline(always)]
    fn deref(&self) -> &Runtime {
        // SAFETY: the engine owns the machine, and is borrowed for as long as the result.
        unsafe { &*Runtime::pointer(self.0.as_ptr()) }
    }
}

impl DerefMut for Engine {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Runtime {
        // SAFETY: as for `deref`.
        unsafe { &mut *Runtime::pointer(self.0.as_ptr()) }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and is not used again.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl Engine {
    /// Begins a profile, in place of any that is running. Drops the machine code made so far.
    pub fn start_profiling(&mut self) {
        self.machine.stop_compiling();
        self.machine.profiler = Some(Box::new(Profiler::new()));
        self.machine.start_compiling();
    }

    /// Ends the profile, if one is running, and drops the machine code made for it.
    pub fn stop_profiling(&mut self) -> Option<Profile> {
        let profile = self.machine.profiler.as_ref()?.profile();
        self.machine.stop_compiling();
        self.machine.profiler = None;
        self.machine.start_compiling();
        Some(profile)
    }
}
