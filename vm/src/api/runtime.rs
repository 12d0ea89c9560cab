//! The methods of `Runtime` that are about the VM as a whole: calls, limits, output and the
//! collector.
//!
//! Those about objects, properties and tasks are in files of their own.

use bpvm_model::bytecode::disassemble;
use bpvm_model::error::Result;
use bpvm_model::handle::Class;
use bpvm_model::registry::Global;

use crate::exec::Output;
use crate::exec::{InterruptHandle, Limits, Random, Runtime, Statistics};

impl Runtime {
    /// Runs `body` as one call from the host: all in it shares one budget of steps, and what it
    /// destroys keeps its members to the end. In a native, the call under way goes on.
    #[inline]
    pub fn as_one_call<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.machine.scope(|machine| body(Self::of(machine)))
    }

    /// While this is set, destroyed objects keep their members through the ends of calls, as they
    /// do between the phases of a frame.
    #[doc(hidden)]
    pub fn hold_destroyed(&mut self, holds: bool) {
        self.machine.population.set_holds_destroyed(holds);
    }

    /// Ends a call that was made on a script's behalf: an error goes to the fault handler, and
    /// gives `None`. Only a limit fault stays an error.
    #[inline]
    pub fn report<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.machine.report_unless_limit(Err(error)).map(|()| None),
        }
    }

    /// Counts a native's work against the step limit: one for each element, or 8 bytes of text.
    pub fn charge_steps(&mut self, steps: usize) -> Result<()> {
        self.machine.limited(|machine| machine.charge(steps))
    }

    /// Checks that a result of this size would fit in the script heap, before a native builds it.
    pub fn check_allocation(&mut self, bytes: usize) -> Result<()> {
        self.machine.limited(|machine| machine.reserve(bytes))
    }

    /// Counts bytes that a native is about to add to a reflected property towards the script heap.
    /// Otherwise they count only from the next collection on.
    pub fn count_allocation(&mut self, bytes: usize) -> Result<()> {
        self.check_allocation(bytes).map(|()| self.machine.add_host_bytes(bytes))
    }

    /// Sends a line to where `Print` goes.
    pub fn print(&mut self, line: &str) {
        let location = self.machine.take_caller();
        self.machine.handlers.write(&Output { text: line, is_warning: false, location });
    }

    /// Sends a line to where `Warn` goes.
    pub fn warn(&mut self, line: &str) {
        let location = self.machine.take_caller();
        self.machine.handlers.write(&Output { text: line, is_warning: true, location });
    }

    /// For a native of the library that has `meta(Caller = "checked")`: the mod that has called it. It has to ask before it runs any script.
    #[doc(hidden)]
    pub fn calling_mod(&mut self) -> Option<String> {
        self.machine.take_caller()?.mod_name().map(String::from)
    }

    /// Does work that a mod has asked for on that mod's steps. Says whether it has, which it does not if the mod is stopped or gone.
    #[doc(hidden)]
    pub fn for_mod(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<bool> {
        let Some(number) = self.machine.image().registry.mods.get_index_of(name) else {
            return Ok(false);
        };
        let mut has_run = false;
        let call = |machine: &mut crate::exec::Machine| {
            has_run = true;
            machine.scope(|machine| work(Self::of(machine)))
        };
        let outcome = self.machine.on_share_of(number, call, |_, _| Ok(()));
        self.report(outcome).map(|_| has_run)
    }

    /// Whether a mod may be given a class as a value. The game may be given any.
    #[doc(hidden)]
    pub fn is_class_open_to(&self, mod_name: Option<&str>, class: Class) -> bool {
        let registry = &self.machine.image().registry;
        mod_name.is_none_or(|name| {
            registry
                .class_of_handle(class)
                .is_ok_and(|id| registry.permits_global(name, Global::Class(id)))
        })
    }

    /// The generator behind `RandomInt`, `RandomFloat` and `Shuffle`. Assign to it to seed it.
    pub fn random(&mut self) -> &mut Random {
        &mut self.machine.random
    }

    /// Frees every object that nothing reaches, now. Inside a call, that costs a step for each
    /// object and reference that there is.
    pub fn collect_garbage(&mut self) {
        let work = self.machine.collect_everything();
        if self.machine.is_in_call() {
            // A limit fault is remembered, and ends the call.
            _ = self.charge_steps(work);
        }
    }

    /// Does a small, bounded part of a collection, if one is due. Allocation does this by itself;
    /// call it in idle time to get ahead.
    pub fn collect_garbage_slice(&mut self) {
        self.machine.collect_slice();
    }

    /// How many objects there are, garbage and class default objects included.
    pub fn object_count(&self) -> usize {
        self.machine.population.objects.count()
    }

    /// The limits that scripts run under.
    pub fn limits(&self) -> Limits {
        self.machine.budget.limits()
    }

    /// How many calls a limit fault has ended. Such a fault stops natives halfway too, so those
    /// that keep things in step can tell from this when they have to look again.
    #[doc(hidden)]
    pub fn limit_fault_count(&self) -> u64 {
        self.machine.budget.limit_fault_count()
    }

    /// Changes whenever a native has run that could reach the runtime. While it stays the same,
    /// scripts have changed nothing but properties and the structs of natives' own objects.
    #[doc(hidden)]
    #[inline(always)]
    pub fn activity(&self) -> u64 {
        self.machine.activity()
    }

    /// A handle with which another thread can stop a running script.
    pub fn interrupt_handle(&self) -> InterruptHandle {
        self.machine.budget.interrupt_handle()
    }

    /// What has been compiled, the steps of the last call, and the heap's size.
    pub fn statistics(&self) -> Statistics {
        self.machine.statistics()
    }

    /// The bytecode of every script function, as text for people. Its format may change.
    pub fn disassemble(&self) -> String {
        let image = &self.machine.image();
        let listings = image.script_functions().filter_map(|function| {
            Some(disassemble(&image.registry, function.id, &function.code()?.bytecode))
        });
        listings.collect::<Vec<_>>().join("\n")
    }
}
