//! What both ends do alike: finding their state in the world, and running scripts.
//!
//! A script may call a remote event, and that needs the end's state. So the state is out of the world only while no script runs,
//! and the code that runs scripts borrows it anew between them.

use std::any::Any;

use bpvm::stable::{Error, ErrorKind, Fault, FaultKind, Result, Runtime};
use bpvm_stdlib::gameplay::bridge;

/// A server's or a client's state.
pub trait End: Any + Send + Sized {
    /// What is said if the world is not such an end.
    const ABSENT: &'static str;

    /// Follows a change of the program, if there has been one.
    fn refresh(&mut self, runtime: &mut Runtime) -> Result<()>;

    fn of(runtime: &Runtime) -> Option<&Self> {
        bridge::role_seen_by(runtime).ok()?.state.as_ref()?.downcast_ref()
    }

    /// Lends the state beside the runtime. The work must run no script.
    fn with<T>(
        runtime: &mut Runtime,
        work: impl FnOnce(&mut Runtime, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let state = bridge::role(runtime)?.state.take_if(|state| state.is::<Self>());
        let Some(mut end) = state.and_then(|state| state.downcast::<Self>().ok()) else {
            return Err(Error::new(ErrorKind::WrongOrder, Self::ABSENT));
        };
        let outcome = end.refresh(runtime).and_then(|()| work(runtime, &mut end));
        bridge::role(runtime)?.state = Some(end);
        outcome
    }
}

/// Runs scripts on steps of their own and reports any fault, so that the network's work is never left half done. Gives the steps that were used.
pub fn run_scripts(
    runtime: &mut Runtime,
    steps: u64,
    work: impl FnOnce(&mut Runtime) -> Result<()>,
) -> Result<u64> {
    let (outcome, used) = runtime.on_own_steps(steps, work)?;
    if let Err(error) = outcome {
        runtime.report_fault(error);
    }
    Ok(used)
}

/// Does the network's own work, which runs no script, without using up the frame's steps.
pub fn without_steps<T>(
    runtime: &mut Runtime,
    work: impl FnOnce(&mut Runtime) -> Result<T>,
) -> Result<T> {
    runtime.on_own_steps(1 << 60, work)?.0
}

/// An error of the network's own work, as the fault handler gets it.
pub fn as_fault(error: &Error, context: &str) -> Error {
    let kind = error.fault().map_or(FaultKind::OutOfRange, Fault::kind);
    let message =
        error.fault().map_or_else(|| error.to_string(), |fault| fault.message().to_owned());
    Error::new(ErrorKind::Fault(kind), format!("{context}: {message}"))
}
