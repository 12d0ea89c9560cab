//! Where a VM's output goes: printed lines, warnings, and the faults that it has gone on from.
//!
//! They are the host's closures, so the VM itself never opens a file or a log.

use std::io::Write;

use bpvm_model::error::Error;
use bpvm_model::fault::Fault;
use bpvm_model::fault::Location;
use bpvm_platform::catch_panic;

/// Takes one line of a script's output.
pub type TextHandler = Box<dyn FnMut(&str) + Send>;

/// Takes a fault that the runtime has reported and gone on from.
pub type FaultHandler = Box<dyn FnMut(&Fault) + Send>;

/// Takes each line of a script's output, with where it comes from.
pub type OutputHandler = Box<dyn FnMut(&Output<'_>) + Send>;

/// One line of `Print` or `Warn`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output<'a> {
    /// The line.
    pub text: &'a str,
    /// Whether it is a warning.
    pub is_warning: bool,
    /// The call of `Print` or `Warn`, with its mod. `None` if that was through a delegate, or the line is not a script's.
    pub location: Option<Location>,
}

/// What is about to go to one of the host's handlers.
#[derive(Clone, Copy)]
pub enum Said<'a> {
    /// A line of `Print` or `Warn`.
    Line(&'a Output<'a>),
    /// A fault that is reported.
    Fault(&'a Fault),
}

/// A debugger's. It says whether the host is to hear that too.
pub type Tap = Box<dyn FnMut(Said<'_>) -> bool + Send>;

pub(crate) struct Handlers {
    /// If there is one, it takes the place of the next two.
    pub on_output: Option<OutputHandler>,
    pub on_print: TextHandler,
    pub on_warn: TextHandler,
    pub on_fault: FaultHandler,
    pub tap: Option<Tap>,
}

impl Default for Handlers {
    fn default() -> Self {
        // Unlike `println!`, these do not panic when the stream is closed.
        Self {
            on_output: None,
            tap: None,
            on_print: Box::new(|line| _ = writeln!(std::io::stdout(), "{line}")),
            on_warn: Box::new(|line| _ = writeln!(std::io::stderr(), "warning: {line}")),
            on_fault: Box::new(|fault| _ = writeln!(std::io::stderr(), "fault: {fault}")),
        }
    }
}

// If a handler itself panics, nobody is left to tell, so the first two of these ignore that.
impl Handlers {
    /// Gives a fault to the host.
    pub fn report(&mut self, error: Error) {
        let fault = error.into_fault();
        if self.tap.as_mut().is_none_or(|tap| tap(Said::Fault(&fault))) {
            _ = catch_panic(|| (self.on_fault)(&fault));
        }
    }

    /// Gives a warning of the VM's own to the host.
    pub fn warn(&mut self, warning: &str) {
        _ = catch_panic(|| self.write(&Output { text: warning, is_warning: true, location: None }));
    }

    pub fn write(&mut self, output: &Output<'_>) {
        if self.tap.as_mut().is_some_and(|tap| !tap(Said::Line(output))) {
            return;
        }
        match &mut self.on_output {
            Some(on_output) => on_output(output),
            None if output.is_warning => (self.on_warn)(output.text),
            None => (self.on_print)(output.text),
        }
    }
}
