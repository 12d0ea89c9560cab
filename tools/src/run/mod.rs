//! `bp run`, which loads scripts and calls their `Main`.
//!
//! This sets the VM up and reports how the run ended. The frames in between are in `simulate`.

mod options;
mod simulate;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bpvm::{Contexts, Fault, FolderStore, Gameplay, Vm};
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
    let watcher = options.watch.then(|| options.scripts.watch(session)).transpose();
    let watcher = watcher.map_err(|error| session.explain(&error))?;
    let mut vm = prepare(options, session, report.clone())?;
    let mut state = options.load_state.as_deref();
    let mut simulation =
        Simulation { options, session, watcher, frames_left: options.frames.unwrap_or(u64::MAX) };
    loop {
        let ending = session.in_new_world(|contexts| {
            if let Some(path) = state.take() {
                load_state(&mut vm, contexts, path, options.migrate, session)?;
            }
            Ok(simulation.run(&mut vm, contexts))
        });
        match ending? {
            Ok(Ending::Finished) => break,
            Ok(Ending::Outdated) => {
                console.say("`Main` starts again, in a new world");
                vm = loop {
                    match prepare(options, session, report.clone()) {
                        Ok(vm) => break vm,
                        Err(_) => simulation.wait_for_edit(&vm),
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

fn load_state(
    vm: &mut Vm,
    contexts: &mut Contexts<'_>,
    path: &Path,
    migrates: bool,
    session: &Session,
) -> Result<(), Status> {
    if !migrates {
        return vm.load_state(path).map_err(|error| session.refuse(error));
    }

    for mismatch in
        vm.lending(contexts).migrate_state(path).map_err(|error| session.refuse(error))?.mismatches
    {
        session.console.say(format_args!("warning: {mismatch}"));
    }
    if vm.main_task().is_ok_and(|main| main.is_none()) {
        session
            .console
            .say("`Main` cannot go on where it was, and starts again in the loaded world");
    }
    Ok(())
}

/// A VM with the scripts, in which nothing has run.
fn prepare(
    options: &Run,
    session: &Session,
    report: impl FnMut(&Fault) + Send + 'static,
) -> Result<Vm, Status> {
    let output = session.console.clone();

    let mut builder = options
        .world
        .apply(session.builder())
        .on_output(move |line| output.write(line))
        .on_fault(report);
    if let Some(folder) = &options.saves {
        builder = builder.save_store(FolderStore::new(folder));
    }
    let mut vm = session.load(builder, &options.scripts)?;
    vm.find_function("Main").map_err(|_| session.refuse(NO_MAIN))?;
    options.profiling.start(&mut vm);
    Ok(vm)
}
