//! `bp run`.

mod options;
mod simulate;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use options::Run;
use simulate::{Ending, simulate};

use crate::session::{Session, Status};

pub fn run(options: &Run, session: &Session) -> Result<(), Status> {
    let console = &session.console;
    let has_faulted = Arc::new(AtomicBool::new(false));
    let (output, warnings, faults, reported) =
        (console.clone(), console.clone(), console.clone(), has_faulted.clone());
    let report = move |fault: &bpvm::Fault| {
        reported.store(true, Ordering::Relaxed);
        faults.say(format_args!("fault: {fault}"));
    };
    let builder = session
        .builder()
        .tier(options.tier.into())
        .limits(options.limits())
        .seed(options.seed)
        .on_print(move |line| output.print(line))
        .on_warn(move |line| warnings.say(format_args!("warning: {line}")))
        .on_fault(report.clone());
    let mut vm = session.load(builder, &options.scripts)?;

    let no_main =
        |_| session.refuse("the scripts have no `Main` to run: add `function Main() { … }`");
    vm.find_function("Main").map_err(no_main)?;
    options.profiling.start(&mut vm);
    match simulate(&mut vm, options, console) {
        Ok(Ending::Finished) => {}
        Ok(Ending::Stuck(message)) => {
            has_faulted.store(true, Ordering::Relaxed);
            console.say(format_args!("error: {message}"));
        }
        Err(error) => report(error.fault().ok_or_else(|| session.refuse(&error))?),
    }
    if options.stats {
        console.say(vm.statistics());
    }
    options.profiling.finish(&mut vm, session)?;
    if has_faulted.load(Ordering::Relaxed) { Err(Status::Fault) } else { Ok(()) }
}
