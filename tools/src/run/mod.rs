//! `bp run`, which loads scripts and calls their `Main`.
//!
//! This sets the VM up and reports how the run ended. The frames in between are in `simulate`.

mod network;
mod options;
mod simulate;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bpvm::net::{Multiplayer, NetworkStatistics};
use bpvm::{Contexts, Fault, FolderStore, Gameplay, Vm};
pub use options::Run;
use simulate::{Ending, Simulation};

use crate::console::{Console, prefixed};
use crate::party::client_prefix;
use crate::session::{Session, Status};

const NO_MAIN: &str = "the scripts have no `Main` to run: add `function Main() { … }`";

/// Shows faults, and remembers that there has been one.
#[derive(Clone)]
struct Reporter {
    console: Console,
    has_faulted: Arc<AtomicBool>,
}

impl Reporter {
    fn report(&self, prefix: &str, fault: &Fault) {
        self.has_faulted.store(true, Ordering::Relaxed);
        self.console.say(prefixed(prefix, format!("fault: {fault}").into()));
    }
}

pub fn run(options: &Run, session: &Session) -> Result<(), Status> {
    let console = &session.console;
    let reporter = Reporter { console: console.clone(), has_faulted: Arc::default() };
    let watcher = options.watch.then(|| options.scripts.watch(session)).transpose();
    let watcher = watcher.map_err(|error| session.explain(&error))?;
    let (mut vm, mut clients) = prepare(options, session, &reporter)?;
    let mut state = options.load_state.as_deref();
    let mut simulation = Simulation {
        options,
        session,
        watcher,
        frames_left: options.frames.unwrap_or(u64::MAX),
        party: None,
    };
    let mut traffic = NetworkStatistics::default();
    loop {
        let ending = session.in_new_world(|contexts| {
            if let Some(path) = state.take() {
                load_state(&mut vm, contexts, path, options.migrate, session)?;
            }
            simulation.party = options.network.open(
                &mut vm,
                std::mem::take(&mut clients),
                options.world.seed,
                session,
            )?;
            let ending = simulation.run(&mut vm, contexts);
            traffic = vm.network_statistics();
            let closing = vm.with_contexts(contexts, |runtime| {
                options.network.close(runtime, options.save_state.is_some())
            });
            Ok(ending.and_then(|ending| closing.map(|()| ending)))
        });
        let (prefix, error) = match ending? {
            Ok(Ending::Finished) => break,
            Ok(Ending::Outdated) => {
                console.say("`Main` starts again, in a new world");
                (vm, clients) = loop {
                    match prepare(options, session, &reporter) {
                        Ok(vms) => break vms,
                        Err(_) => simulation.wait_for_edit(&vm),
                    }
                };
                continue;
            }
            Ok(Ending::Stuck(message)) => {
                reporter.has_faulted.store(true, Ordering::Relaxed);
                break console.say(format_args!("error: {message}"));
            }
            Ok(Ending::ClientFailed(number, error)) => (client_prefix(number), error),
            Err(error) => (options.network.prefix().to_owned(), error),
        };
        break reporter.report(&prefix, error.fault().ok_or_else(|| session.refuse(&error))?);
    }
    if let Some(path) = &options.save_state {
        vm.save_state(path).map_err(|error| session.refuse(error))?;
    }
    if options.stats {
        console.say(vm.statistics());
        if options.network.is_real() || options.network.clients.is_some() {
            console.say(traffic);
        }
    }
    options.profiling.finish(&mut vm, session)?;
    if reporter.has_faulted.load(Ordering::Relaxed) { Err(Status::Fault) } else { Ok(()) }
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

/// A VM with the scripts, and one for each of `--clients`. Nothing has run in them.
fn prepare(options: &Run, session: &Session, reporter: &Reporter) -> Result<(Vm, Vec<Vm>), Status> {
    let builder = |prefix: String| {
        let console = session.console.clone();
        let output_prefix = prefix.clone();
        let reporter = reporter.clone();
        let builder = options.world.apply(session.builder());
        builder
            .on_output(move |line| console.write_after(&output_prefix, line))
            .on_fault(move |fault| reporter.report(&prefix, fault))
    };
    let mut first = builder(options.network.prefix().to_owned());
    if let Some(folder) = &options.saves {
        first = first.save_store(FolderStore::new(folder));
    }
    let mut vm = session.load(first, &options.scripts)?;
    if options.network.connect.is_none() {
        vm.find_function("Main").map_err(|_| session.refuse(NO_MAIN))?;
    }
    options.profiling.start(&mut vm);
    let mut clients = Vec::new();
    for number in 1..=options.network.clients.unwrap_or(0) {
        let mut client = session.build(builder(client_prefix(number.into())))?;
        // Its warnings are the server's, which have been shown.
        options.scripts.load_into(&mut client, session).map_err(|error| session.explain(&error))?;
        clients.push(client);
    }
    Ok((vm, clients))
}
