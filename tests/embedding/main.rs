//! The Rust API, as a game uses it. Each test runs in every tier and collector stress mode.

mod batches;
mod bound_data;
mod built_natives;
mod calls;
mod console;
mod contexts;
#[cfg(feature = "serde")]
mod data;
mod dispatchers;
mod errors;
mod events;
mod fast_calls;
mod fast_natives;
mod foreign_handles;
mod foreign_types;
mod frames;
mod geometry;
mod growth;
mod handles;
mod host_builds;
mod host_types;
mod latent;
#[path = "../common/leaks.rs"]
mod leaks;
mod lent_values;
mod lifetime;
mod limits;
mod loading;
#[path = "../common/modes.rs"]
mod modes;
mod mods;
mod modules;
mod more_types;
#[cfg(panic = "unwind")]
mod panics;
mod reflection;
mod registration;
mod scaling;
#[cfg(not(target_family = "wasm"))]
mod stacks;
mod sums;
mod tasks;
mod text;
#[cfg(not(target_family = "wasm"))]
mod threads;
mod world;

use std::sync::mpsc::{Receiver, channel};

use bpvm::{ErrorKind, Module, Outcome, Result, Task, Vm};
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
        mode.check_loops_were_entered(&vm).unwrap();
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

#[test]
fn the_modes_that_should_enter_loops_do() -> Result<()> {
    modes::check_that_modes_enter_loops()
}

/// WebAssembly has no threads, and its stack is small as it is.
fn on_a_small_stack<T: Send + 'static>(test: impl FnOnce() -> T + Send + 'static) -> T {
    if cfg!(target_family = "wasm") {
        return test();
    }
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap()
}

/// What scripts have printed, and the faults that were reported, as `Kind: message`.
struct Log(Receiver<String>);

impl Log {
    /// Checks the lines since the last check. Each must begin with its expected text.
    #[track_caller]
    fn expect(&self, expected: &[&str]) {
        let lines: Vec<_> = self.0.try_iter().collect();
        let begins = |(line, start): (&String, &&str)| line.starts_with(start);
        let matches = lines.len() == expected.len() && lines.iter().zip(expected).all(begins);
        assert!(matches, "expected {expected:?}, but got {lines:?}");
    }
}

/// As `in_every_mode`, with a log.
#[track_caller]
fn logged(natives: &Module, script: &str, test: impl Fn(&mut Vm, &Log) -> Result<()>) {
    for mode in Mode::all() {
        println!("{mode:?}");
        let (printer, lines) = channel();
        let reporter = printer.clone();
        let builder = Vm::builder()
            .module(natives.clone())
            .on_print(move |line| _ = printer.send(line.to_owned()))
            .on_fault(move |fault| _ = reporter.send(fault.to_string()));
        let mut vm = mode.build(builder).unwrap();
        let log = Log(lines);
        vm.load_source("test.bp", script).unwrap();
        test(&mut vm, &log).unwrap();
        log.expect(&[]);
        mode.check_loops_were_entered(&vm).unwrap();
    }
}

/// Starts a global event or latent function that takes nothing.
fn start(vm: &mut Vm, name: &str) -> Result<Task> {
    let function = vm.find_function(name)?;
    vm.start(None, &function, &mut function.params())
}

fn limit_steps(vm: &mut Vm, steps: u64) {
    let mut limits = vm.limits();
    limits.steps = steps;
    vm.set_limits(limits);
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
