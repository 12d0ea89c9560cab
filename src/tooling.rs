//! What the `bp` command needs beyond the public API. None of it is stable.

use bpvm_compiler::{Compilation, Outline, Test, compile_tests};
use bpvm_vm::registry::Registry;

pub use crate::files::{
    DECLARATIONS, SCRIPT, files_in, has_ending, is_hidden, read_text, scripts_at,
};
pub use crate::store::write_atomically;
use crate::{Diagnostic, LoadError, Source, Vm};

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

/// Loads a program with its tests, and lists them. `start_main` then runs the one at the
/// position `chosen`.
pub fn load_with_tests(
    vm: &mut Vm,
    sources: &[Source],
    chosen: Option<usize>,
) -> Result<(Vec<Test>, Vec<Diagnostic>), LoadError> {
    let (Compilation { program, diagnostics }, tests) =
        compile_tests(definitions(vm), sources, chosen);
    let Some(program) = program else { return Err(LoadError::Compile(diagnostics)) };
    vm.engine.install(program).map_err(LoadError::Link)?;
    Ok((tests, diagnostics))
}
