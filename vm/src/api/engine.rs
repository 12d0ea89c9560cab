//! The owner of a machine. What only it can do happens while no frame is live.
//!
//! Loading, reloading and restoring replace what running code points at. A native gets only a
//! `Runtime`, and so cannot reach them.

use std::ops::{Deref, DerefMut};

use bpvm_model::bytecode::Program;
use bpvm_model::error::Result;
use bpvm_model::handle::{Obj, Object};
use bpvm_model::registry::Registry;

use crate::exec::{
    CodeGenerator, FaultHandler, Limits, Listener, Machine, Module, OwnedMachine, Profile, Runtime,
    Task, TextHandler, Tier,
};
use crate::exec::{Contexts, OutputHandler};
use crate::heap::CollectorStress;
use crate::state::Losses;
use crate::state::{Migration, Snapshot, Snapshots, reload};

/// A VM without a compiler. `bpvm::Vm` adds one.
pub struct Engine {
    owned: OwnedMachine,
    snapshots: Snapshots,
}

impl Deref for Engine {
    type Target = Runtime;

    #[inline(always)]
    fn deref(&self) -> &Runtime {
        &self.owned
    }
}

impl DerefMut for Engine {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Runtime {
        &mut self.owned
    }
}

impl Default for Engine {
    fn default() -> Self {
        let mut engine = Self { owned: OwnedMachine::new(), snapshots: Snapshots::default() };
        let core = Module::new().register::<Object>().register::<Listener>().register::<Task>();
        engine.add_module(&core).expect("the core classes are valid");
        engine
    }
}

impl Engine {
    /// Everything that is defined so far, for the compiler.
    pub fn registry(&self) -> &Registry {
        &self.machine.image().registry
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
    pub fn set_source_texts(&mut self, texts: impl Iterator<Item = String>) {
        let hashes = texts.map(|text| xxhash_rust::xxh3::xxh3_64(text.as_bytes()));
        self.snapshots.set_fingerprint(hashes.fold(0, u64::wrapping_add));
    }

    /// The natives alone, for compiling a program that is to replace all scripts.
    pub fn registry_for_reload(&self) -> Registry {
        self.machine.edition.registry_for_reload()
    }

    /// Puts such a program in place of the scripts, and moves the world over to it.
    // The contexts are a parameter, since a closure that got the engine could move it, and the loan, away.
    pub fn reload(&mut self, program: Program, contexts: &mut Contexts<'_>) -> Result<Migration> {
        let outcome = self.with_contexts(contexts, |runtime| reload(&mut runtime.machine, program));
        outcome.inspect(|_| self.snapshots = Snapshots::default())
    }

    /// Runs `Construct` on a component that a reload has added.
    pub fn construct_component(
        &mut self,
        component: Obj,
        contexts: &mut Contexts<'_>,
    ) -> Result<()> {
        self.with_contexts(contexts, |it| {
            it.machine.with_object(component, Machine::construct_parts)
        })
    }

    /// Raises `PostReload` on each object, or on those of some mods. Each has a budget of its own, and any fault is reported.
    pub fn announce_reload(&mut self, only_mods: Option<&[&str]>, contexts: &mut Contexts<'_>) {
        for object in self.machine.listeners_for_reload() {
            let is_chosen = only_mods.is_none_or(|names| {
                self.class_of(object)
                    .is_ok_and(|class| class.mod_name().is_some_and(|name| names.contains(&name)))
            });
            if is_chosen && self.is_valid(object) {
                let outcome = self.with_contexts(contexts, |it| {
                    it.machine.with_object(object, Machine::raise_post_reload)
                });
                self.report_any(outcome);
            }
        }
    }

    /// Whether a mod has met a limit, and runs no more code.
    pub fn is_mod_stopped(&self, name: &str) -> bool {
        self.machine.shares.stopped.contains(name)
    }

    /// Lets such a mod run again.
    pub fn restart_mod(&mut self, name: &str) {
        self.machine.shares.stopped.remove(name);
    }

    /// Gives any error to the fault handler, a limit fault too.
    pub fn report_any(&mut self, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| self.machine.handlers.report(error));
    }

    /// What a code generator is started with.
    pub fn code_target(&mut self) -> (std::sync::Arc<crate::image::Image>, crate::exec::CodeOwner) {
        (self.machine.edition.shared_image(), self.machine.as_code_owner())
    }

    /// Takes a snapshot.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.snapshots.take(&mut self.owned.machine)
    }

    /// Restores a snapshot: all of it, or none.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.snapshots.restore(&mut self.owned.machine, snapshot)
    }

    /// Restores a snapshot of other scripts, as far as it fits. A reload has to follow, which brings in the new defaults and components.
    pub fn restore_loosely(
        &mut self,
        snapshot: &Snapshot,
        contexts: &mut Contexts<'_>,
    ) -> Result<Losses> {
        let snapshots = &mut self.snapshots;
        self.owned.with_contexts(contexts, |runtime| {
            snapshots.restore_loosely(&mut runtime.machine, snapshot)
        })
    }

    /// A hash of all that can be reached.
    pub fn state_hash(&mut self) -> Result<u64> {
        self.snapshots.hash(&mut self.owned.machine)
    }

    /// Chooses how scripts run. Without a generator they are interpreted, whatever the tier.
    pub fn set_tier(&mut self, tier: Tier, generator: Option<Box<dyn CodeGenerator>>) {
        self.machine.set_tier(tier, generator);
    }

    /// Waits until what has turned hot so far is compiled.
    pub fn finish_compiling(&mut self) {
        self.machine.finish_compiling();
    }

    /// Sets the limits for the calls to come.
    pub fn set_limits(&mut self, limits: Limits) {
        self.machine.set_limits(limits);
    }

    /// Sets where `Print` goes.
    pub fn on_print(&mut self, handler: TextHandler) {
        self.machine.handlers.on_print = handler;
    }

    /// Sets where `Warn` goes.
    pub fn on_warn(&mut self, handler: TextHandler) {
        self.machine.handlers.on_warn = handler;
    }

    /// Sets where both go, with their origins.
    pub fn on_output(&mut self, handler: OutputHandler) {
        self.machine.handlers.on_output = Some(handler);
    }

    /// Sets where reported faults go.
    pub fn on_fault(&mut self, handler: FaultHandler) {
        self.machine.handlers.on_fault = handler;
    }

    /// Makes the `auto` tier enter every loop in mid-call, for tests.
    pub fn enter_every_loop(&mut self) {
        self.machine.enter_every_loop();
    }

    /// How often a call has gone over to machine code in the middle of a loop, for tests.
    pub fn loops_entered(&self) -> u64 {
        self.machine.loops_entered()
    }

    /// Makes the collector run far too often, for tests.
    pub fn set_collector_stress(&mut self, stress: CollectorStress) {
        self.machine.set_collector_stress(stress);
    }
}

impl Engine {
    /// Begins a profile, in place of any that is running. Drops the machine code made so far.
    pub fn start_profiling(&mut self) {
        self.machine.start_profiling();
    }

    /// Ends the profile, if one is running, and drops the machine code made for it.
    pub fn stop_profiling(&mut self) -> Option<Profile> {
        self.machine.stop_profiling()
    }
}

#[cfg(test)]
mod tests {
    use crate::{Engine, Object};

    #[test]
    fn a_suspended_collector_frees_nothing_however_it_is_asked() {
        let mut engine = Engine::default();
        let garbage = *engine.create_native::<Object>().unwrap();
        // Enough for a slice to begin a collection.
        engine.machine.add_host_bytes(4 << 20);
        engine.machine.collector.set_suspended(true);
        for _ in 0..4 {
            engine.machine.collect_slice();
            engine.machine.keep_marking_half_done();
            engine.machine.collect_everything();
        }
        assert!(engine.is_valid(garbage));
        engine.machine.collector.set_suspended(false);
        engine.machine.collect_slice();
        assert!(!engine.is_valid(garbage));
    }
}
