//! What the `bp` command needs beyond the public API. None of it is stable.

use bpvm_compiler::{Outline, Test, compile, compile_tests};
use bpvm_model::registry::Registry;

pub use crate::contents::Edit;
#[cfg(feature = "debug")]
pub use crate::debug::{Editor, Launch};
pub use crate::files::{
    DECLARATIONS, SCRIPT, files_in, has_ending, identity, is_file_with, is_hidden, read_files,
    read_text, scripts_at, walk,
};
pub use crate::mods::folder_name;
pub use crate::writing::{is_unfinished, write_file};
use crate::{Contexts, LoadError, LoadedMods, MemoryStore, Result, Severity, Source, Task, Vm};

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

/// Loads a whole program into a VM that has none, and compiles it only once. If there is a list for them, it has its tests.
/// `severity` is that of mistakes in the config files.
pub fn load_program(
    vm: &mut Vm,
    edit: &Edit,
    severity: Severity,
    mut tests: Option<&mut Vec<Test>>,
) -> Result<LoadedMods, LoadError> {
    let mut compile = |registry: &Registry, sources: &[Source]| match &mut tests {
        Some(tests) => {
            let (compilation, found) = compile_tests(registry, sources);
            tests.extend(found);
            compilation
        }
        None => compile(registry, sources),
    };
    let contents = vm.contents.edited(edit, definitions(vm).load_count);
    // The natives' default objects are there already, and only a reload makes them anew.
    let is_reload = !contents.config.is_empty();
    let natives = if is_reload { vm.engine.registry_for_reload() } else { definitions(vm).clone() };
    let (program, report) = contents.compile(&natives, severity, &mut compile)?;
    let outcome = if is_reload {
        vm.engine.reload(program, &mut Contexts::new()).map(drop)
    } else {
        vm.engine.install(program)
    };
    outcome.map_err(LoadError::Link)?;
    contents.describe_to(&mut vm.engine);
    vm.contents = contents;
    Ok(report)
}

/// Starts a test as `Main`, so that it outlasts levels and its end is the game's. It gets save slots
/// of its own, and never those of the game.
pub fn start_test(vm: &mut crate::Runtime, test: &Test) -> Result<Task> {
    bpvm_stdlib::gameplay::create_world(vm, Some(Box::new(MemoryStore::new())))?;
    bpvm_stdlib::gameplay::start_as_main(vm, &test.function)
}

/// A mod's permissions and steps.
pub fn mod_rules(of: &crate::Mod) -> bpvm_model::registry::ModRules {
    of.rules.clone()
}
