//! `bp run`, which loads scripts and calls their `Main`.
//!
//! This sets the VM up and reports how the run ended. The frames in between are in `simulate`.

mod options;
mod simulate;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bpvm::{Fault, FolderStore, Vm, Watcher};
pub use options::Run;
use simulate::{Ending, Simulation};

use crate::session::{Session, Status};

const NO_MAIN: &str = "the scripts have no `Main` to run: add `function Main() { … }`";

pub fn run(options: &Run, session: &Session) -> Result<(), Status> {
    let has_faulted = Arc::new(AtomicBool::new(false));
    let console = &session.console;
    let faults = session.console.clone();
    let reported = has_faulted.clone();
    let report = move |fault: &Fault| {
        reported.store(true, Ordering::Relaxed);
        faults.say(format_args!("fault: {fault}"));
    };
    let watcher =
        options.watch.then(|| Watcher::new(options.scripts.without_declarations())).transpose();
    let watcher = watcher.map_err(|error| session.explain(&error))?;
    let mut vm = prepare(options, session, report.clone())?;
    if let Some(path) = &options.load_state {
        vm.load_state(path).map_err(|error| session.refuse(error))?;
    }

    let mut simulation =
        Simulation { options, session, watcher, frames_left: options.frames.unwrap_or(u64::MAX) };
    loop {
        match simulation.run(&mut vm) {
            Ok(Ending::Finished) => break,
            Ok(Ending::Outdated) => {
                console.say("`Main` starts again, in a new world");
                vm = loop {
                    match prepare(options, session, report.clone()) {
                        Ok(vm) => break vm,
                        Err(_) => simulation.wait_for_edit(),
                    }
                };
            }
            Ok(Ending::Stuck(message)) => {
                has_faulted.store(true, Ordering::Relaxed);
                break console.say(format_args!("error: {message}"));
            }
            Err(error) => break report(error.fault().ok_or_else(|| session.refuse(&error))?),
        }
    }
    if let Some(path) = &options.save_state {
        vm.save_state(path).map_err(|error| session.refuse(error))?;
    }
    if options.stats {
        console.say(vm.statistics());
    }
    options.profiling.finish(&mut vm, session)?;
    if has_faulted.load(Ordering::Relaxed) { Err(Status::Fault) } else { Ok(()) }
}

/// A VM with the scripts, in which nothing has run.
fn prepare(
    options: &Run,
    session: &Session,
    report: impl FnMut(&Fault) + Send + 'static,
) -> Result<Vm, Status> {
    let output = session.console.clone();
    let warnings = session.console.clone();
    let mut builder = options
        .world
        .apply(session.builder())
        .on_print(move |line| output.print(line))
        .on_warn(move |line| warnings.say(format_args!("warning: {line}")))
        .on_fault(report);
    if let Some(folder) = &options.saves {
        builder = builder.save_store(FolderStore::new(folder));
    }
    let mut vm = session.load(builder, &options.scripts)?;
    vm.find_function("Main").map_err(|_| session.refuse(NO_MAIN))?;
    options.profiling.start(&mut vm);
    Ok(vm)
}
