//! Save games, snapshots and hot reload, as a game uses them.

#[cfg(feature = "config")]
mod config;
mod damage;
mod handles;
mod language;
mod losses;
mod migration;
mod reload;
mod reload_loads;
mod reload_random_edits;
mod reload_waits;
mod saves;
mod slots;
mod snapshots;
mod survivors;
#[cfg(feature = "watch")]
mod watch;

use std::ops::{Deref, DerefMut};
use std::sync::mpsc::{Receiver, channel};

use bpvm::{ErrorKind, Gameplay, Result, Tier, Vm, VmBuilder};

const TIERS: [Tier; 2] = [Tier::Interp, Tier::Jit];

/// A VM, and all that it has printed, warned of or reported.
struct Game {
    vm: Vm,
    log: Receiver<String>,
}

impl Game {
    fn new(script: &str) -> Self {
        Self::with(Vm::builder(), script)
    }

    fn with(builder: VmBuilder, script: &str) -> Self {
        let (printer, log) = channel();
        let warner = printer.clone();
        let reporter = printer.clone();
        let builder = builder
            .with_stdlib()
            .on_print(move |line| _ = printer.send(line.to_owned()))
            .on_warn(move |line| _ = warner.send(format!("warning: {line}")))
            .on_fault(move |fault| _ = reporter.send(format!("fault: {}", fault.message())));
        let mut vm = builder.build().unwrap();
        vm.load_source("game.bp", script).unwrap();
        Self { vm, log }
    }

    fn lines(&self) -> Vec<String> {
        self.log.try_iter().collect()
    }

    /// Runs a console command, and gives the lines since they were last taken.
    #[track_caller]
    fn run(&mut self, command: &str) -> Vec<String> {
        self.vm.call_by_name(None, command).unwrap();
        self.lines()
    }

    /// The same for frames of one second.
    #[track_caller]
    fn frames(&mut self, count: usize) -> Vec<String> {
        for _ in 0..count {
            self.vm.tick(1.0).unwrap();
        }
        self.lines()
    }

    /// Gives the mismatches.
    #[track_caller]
    fn edit(&mut self, script: &str) -> Vec<String> {
        self.vm
            .reload_source("game.bp", script)
            .unwrap()
            .mismatches
            .iter()
            .map(ToString::to_string)
            .collect()
    }
}

impl Deref for Game {
    type Target = Vm;

    fn deref(&self) -> &Vm {
        &self.vm
    }
}

impl DerefMut for Game {
    fn deref_mut(&mut self) -> &mut Vm {
        &mut self.vm
    }
}

const NOTHING: [&str; 0] = [];

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let Err(error) = outcome else { panic!("it worked, but should have failed with `{words}`") };
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{:?}: {error}",
        error.kind()
    );
}

/// A file that every later release must read. It is never written again: a new version of a format
/// gets a new name, and `NEW_FIXTURES=1` makes the files that are missing.
fn fixture(name: &str, make: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    let path =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/state/fixtures").join(name);
    if !path.exists() && std::env::var_os("NEW_FIXTURES").is_some() {
        std::fs::write(&path, make()).unwrap();
    }
    std::fs::read(path).unwrap()
}
