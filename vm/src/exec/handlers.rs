//! Where a VM's output goes: printed lines, warnings, and the faults that it has gone on from.
//!
//! They are the host's closures, so the VM itself never opens a file or a log.

use std::io::Write;

use bpvm_model::error::Error;
use bpvm_model::fault::Fault;
use bpvm_platform::catch_panic;

/// Takes one line of a script's output.
pub type TextHandler = Box<dyn FnMut(&str) + Send>;

/// Takes a fault that the runtime has reported and gone on from.
pub type FaultHandler = Box<dyn FnMut(&Fault) + Send>;

pub(crate) struct Handlers {
    pub on_print: TextHandler,
    pub on_warn: TextHandler,
    pub on_fault: FaultHandler,
}

impl Default for Handlers {
    fn default() -> Self {
        // Unlike `println!`, these do not panic when the stream is closed.
        Self {
            on_print: Box::new(|line| _ = writeln!(std::io::stdout(), "{line}")),
            on_warn: Box::new(|line| _ = writeln!(std::io::stderr(), "warning: {line}")),
            on_fault: Box::new(|fault| _ = writeln!(std::io::stderr(), "fault: {fault}")),
        }
    }
}

// If a handler itself panics, nobody is left to tell, so both of these ignore that.
impl Handlers {
    /// Gives a fault to the host.
    pub fn report(&mut self, error: Error) {
        let fault = error.into_fault();
        _ = catch_panic(|| (self.on_fault)(&fault));
    }

    /// Gives a warning of the VM's own to the host.
    pub fn warn(&mut self, warning: &str) {
        _ = catch_panic(|| (self.on_warn)(warning));
    }
}
