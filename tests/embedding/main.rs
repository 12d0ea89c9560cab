//! The Rust API, as a game uses it. Each test runs in every tier and collector stress mode.

mod calls;
mod dispatchers;
mod errors;
mod events;
mod host_types;
mod lifetime;
mod limits;
mod loading;
#[path = "../common/modes.rs"]
mod modes;
mod reflection;
mod registration;
mod text;

use bpvm::{ErrorKind, Module, Outcome, Result, Vm};
use modes::Mode;

/// Runs `test` on a fresh VM with these natives and this script, in each of some modes.
#[track_caller]
fn in_modes(
    modes: impl Iterator<Item = Mode>,
    natives: &Module,
    script: &str,
    test: impl Fn(&mut Vm) -> Result<()>,
) {
    for mode in modes {
        // Shown if the test fails.
        println!("{mode:?}");
        let mut vm = mode.build(Vm::builder().module(natives.clone())).unwrap();
        vm.load_source("test.bp", script).unwrap();
        test(&mut vm).unwrap();
    }
}

#[track_caller]
fn in_every_mode(natives: &Module, script: &str, test: impl Fn(&mut Vm) -> Result<()>) {
    in_modes(Mode::all(), natives, script, test);
}

#[track_caller]
fn in_every_tier(natives: &Module, script: &str, test: impl Fn(&mut Vm) -> Result<()>) {
    in_modes(Mode::all().filter(|mode| !mode.is_stressed()), natives, script, test);
}

/// Compares a diagnostic that the corpus cannot hold with its snapshot.
fn snapshot(name: &str, diagnostic: &bpvm::Diagnostic) {
    let name: String = name.chars().map(|it| if it.is_alphanumeric() { it } else { '_' }).collect();
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::allow_duplicates!(insta::assert_snapshot!(name, diagnostic));
    });
}

/// Calls a global function that takes nothing.
fn run<R: Outcome>(vm: &mut Vm, name: &str) -> Result<R> {
    vm.find_function(name)?.typed::<(), R>()?.call(vm, None, ())
}

/// Checks that something failed, with this kind and a message that holds these words.
#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: impl Into<ErrorKind>, words: &str) {
    let Err(error) = outcome else { panic!("it worked, but should have failed with `{words}`") };
    assert_eq!(error.kind(), kind.into(), "{error}");
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
}
