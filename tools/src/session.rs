//! What every command works with: the console, and the host's natives.
//!
//! The natives are a function that makes a builder, since some commands need more than one VM.

use std::path::Path;

use bpvm::{Contexts, Diagnostic, LoadError, LoadedMods, Runtime, Severity, Task, Vm, VmBuilder};

use crate::console::Console;
use crate::debug::Debugging;
use crate::game::Host;
use crate::scripts::Scripts;

/// The process's exit status, when it is not 0.
#[derive(Clone, Copy)]
pub enum Status {
    Fault = 1,
    Refused = 2,
}

pub struct Session {
    pub console: Console,
    pub host: Host,
    pub debugging: Option<Debugging>,
}

impl Session {
    /// Begins a VM with the library and the host's natives.
    pub fn builder(&self) -> VmBuilder {
        (self.host.builder)().with_stdlib()
    }

    /// Runs `body` with the contexts of a new world.
    pub fn in_new_world<T>(
        &self,
        body: impl FnOnce(&mut Contexts<'_>) -> Result<T, Status>,
    ) -> Result<T, Status> {
        let mut body = Some(body);
        let mut outcome = None;
        (self.host.new_world)()(&mut |contexts| {
            outcome = outcome.take().or(body.take().map(|body| body(contexts)))
        });
        outcome.unwrap_or_else(|| Err(self.refuse("the game's `lend` has not called its closure")))
    }

    /// Plays a frame of the game. One of no seconds calls `start` instead, so that a debugger can go back through that as through any other.
    pub fn play(
        &self,
        vm: &mut Vm,
        contexts: &mut Contexts<'_>,
        seconds: f64,
        start: impl Fn(&mut Runtime) -> bpvm::Result<Task>,
    ) -> bpvm::Result<()> {
        let mut play = |vm: &mut Vm, seconds: f64| {
            vm.with_contexts(contexts, |runtime| {
                if seconds == 0.0 {
                    start(runtime).map(drop)
                } else {
                    (self.host.frame)(runtime, seconds)
                }
            })
        };
        match &self.debugging {
            Some(debugging) => debugging.frame(vm, seconds, play),
            None => play(vm, seconds),
        }
    }

    pub fn refuse(&self, reason: impl std::fmt::Display) -> Status {
        self.console.say(format_args!("error: {reason}"));
        Status::Refused
    }

    pub fn build(&self, builder: VmBuilder) -> Result<Vm, Status> {
        builder.build().map_err(|error| self.refuse(error))
    }

    /// A mod that does not compile is left out.
    pub fn load(&self, builder: VmBuilder, scripts: &Scripts) -> Result<Vm, Status> {
        let mut vm = self.build(builder)?;
        let report = scripts.load_into(&mut vm, self).map_err(|error| self.explain(&error))?;
        self.show(&report);
        Ok(vm)
    }

    fn show(&self, report: &LoadedMods) {
        self.console.show(&report.warnings);
        for left_out in &report.left_out {
            self.console.show(left_out.error.diagnostics());
            match &left_out.error {
                LoadError::Compile(_) => self
                    .console
                    .say(format_args!("warning: the mod `{}` is left out", left_out.name)),
                _ => self.console.say(left_out),
            }
        }
    }

    /// For a command whose status is a verdict on the mods too.
    pub fn require_mods(&self, report: &LoadedMods) -> Result<(), Status> {
        self.show(report);
        match report.left_out.len() {
            0 => Ok(()),
            1 => Err(self.refuse("1 mod has mistakes")),
            count => Err(self.refuse(format_args!("{count} mods have mistakes"))),
        }
    }

    /// Says why scripts could not be loaded.
    pub fn explain(&self, error: &LoadError) -> Status {
        let LoadError::Compile(diagnostics) = error else { return self.refuse(error) };
        self.console.show(diagnostics);
        let is_error = |it: &&Diagnostic| it.severity() == Severity::Error;
        match diagnostics.iter().filter(is_error).count() {
            1 => self.refuse("the scripts have 1 mistake"),
            count => self.refuse(format_args!("the scripts have {count} mistakes")),
        }
    }

    pub fn write(&self, path: &Path, text: &str) -> Result<(), Status> {
        bpvm::__tooling::write_file(path, text.as_bytes())
            .map_err(|error| self.refuse(format_args!("cannot write {}: {error}", path.display())))
    }

    /// Writes to a file if one is given, and otherwise to standard output.
    pub fn deliver(&self, path: Option<&Path>, text: &str) -> Result<(), Status> {
        match path {
            Some(path) => self.write(path, text),
            None => {
                self.console.print(text.trim_end());
                Ok(())
            }
        }
    }
}
