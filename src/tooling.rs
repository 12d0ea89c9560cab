//! What the `bp` command needs beyond the public API. None of it is stable.

use bpvm_compiler::{Compilation, Outline, Test, compile_tests};
use bpvm_model::registry::Registry;

pub use crate::files::{
    DECLARATIONS, SCRIPT, files_in, has_ending, identity, is_file_with, is_hidden, read_text,
    scripts_at, walk,
};
pub use crate::writing::{is_unfinished, write_file};
use crate::{Diagnostic, LoadError, MemoryStore, Result, Source, Task, Vm};

/// Everything that is defined so far.
pub fn definitions(vm: &Vm) -> &Registry {
    vm.engine.registry()
}

/// The definitions, with the classes' defaults.
pub fn outline(vm: &mut Vm) -> Outline {
    Outline::new(definitions(vm).clone(), |class, property| {
        let defaults = vm.default_object(definitions(vm).class_handle(class)).ok()?;
        vm.get_property(defaults, property).ok()
    })
}

/// Loads a program with its tests, and lists them.
pub fn load_with_tests(
    vm: &mut Vm,
    sources: &[Source],
) -> Result<(Vec<Test>, Vec<Diagnostic>), LoadError> {
    let (Compilation { program, diagnostics }, tests) = compile_tests(definitions(vm), sources);
    let Some(program) = program else { return Err(LoadError::Compile(diagnostics)) };
    vm.engine.install(program).map_err(LoadError::Link)?;
    Ok((tests, diagnostics))
}

/// Starts a test as `Main`, so that it outlasts levels and its end is the game's. It gets save slots
/// of its own, and never those of the game.
pub fn start_test(vm: &mut Vm, test: &Test) -> Result<Task> {
    bpvm_stdlib::gameplay::create_world(vm, Some(Box::new(MemoryStore::new())))?;
    bpvm_stdlib::gameplay::start_as_main(vm, &test.function)
}
