//! What every command works with: the console, and the host's natives.
//!
//! The natives are a function that makes a builder, since some commands need more than one VM.

use std::path::Path;

use bpvm::{Diagnostic, LoadError, Severity, Vm, VmBuilder};

use crate::console::Console;
use crate::scripts::Scripts;

/// The process's exit status, when it is not 0.
#[derive(Clone, Copy)]
pub enum Status {
    Fault = 1,
    Refused = 2,
}

pub struct Session {
    pub console: Console,
    pub host: Box<dyn Fn() -> VmBuilder>,
}

impl Session {
    /// Begins a VM with the library and the host's natives.
    pub fn builder(&self) -> VmBuilder {
        (self.host)().with_stdlib()
    }

    pub fn refuse(&self, reason: impl std::fmt::Display) -> Status {
        self.console.say(format_args!("error: {reason}"));
        Status::Refused
    }

    pub fn build(&self, builder: VmBuilder) -> Result<Vm, Status> {
        builder.build().map_err(|error| self.refuse(error))
    }

    pub fn load(&self, builder: VmBuilder, scripts: &Scripts) -> Result<Vm, Status> {
        let mut vm = self.build(builder)?;
        let warnings = scripts.load_into(&mut vm).map_err(|error| self.explain(&error))?;
        self.console.show(&warnings);
        Ok(vm)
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
