//! `run`, `check` and `disasm`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bpvm::{LoadError, Severity, Tier, Vm, VmBuilder};

use crate::arguments::{Command, Run, Scripts};
use crate::console::Console;
use crate::simulate::{Ending, simulate};

/// The process's exit status.
#[derive(Clone, Copy)]
pub enum Status {
    Success = 0,
    Fault = 1,
    Refused = 2,
}

pub fn run(command: Command, console: &Console) -> Status {
    let compiled = |scripts| load(Vm::builder().tier(Tier::Interp), scripts, console);
    let outcome = match &command {
        Command::Run(options) => run_main(options, console),
        Command::Check(scripts) => compiled(scripts).map(drop),
        Command::Disasm(scripts) => {
            compiled(scripts).map(|vm| console.print(vm.disassemble().trim_end()))
        }
    };
    outcome.err().unwrap_or(Status::Success)
}

fn refuse(console: &Console, reason: impl std::fmt::Display) -> Status {
    console.say(format_args!("error: {reason}"));
    Status::Refused
}

fn load(builder: VmBuilder, scripts: &Scripts, console: &Console) -> Result<Vm, Status> {
    let mut vm = builder.with_stdlib().build().map_err(|error| refuse(console, error))?;
    match vm.load_paths(&scripts.paths) {
        Ok(warnings) => console.show(&warnings),
        Err(LoadError::Compile(diagnostics)) => {
            console.show(&diagnostics);
            let count = diagnostics
                .iter()
                .filter(|diagnostic| diagnostic.severity() == Severity::Error)
                .count();
            return Err(refuse(
                console,
                format_args!(
                    "the scripts have {count} mistake{}",
                    if count == 1 { "" } else { "s" }
                ),
            ));
        }
        Err(other) => return Err(refuse(console, other)),
    }
    Ok(vm)
}

fn run_main(options: &Run, console: &Console) -> Result<(), Status> {
    let has_faulted = Arc::new(AtomicBool::new(false));
    let (output, warnings, faults, reported) =
        (console.clone(), console.clone(), console.clone(), has_faulted.clone());
    let report = move |fault: &bpvm::Fault| {
        reported.store(true, Ordering::Relaxed);
        faults.say(format_args!("fault: {fault}"));
    };
    let builder = Vm::builder()
        .tier(options.tier.into())
        .limits(options.limits())
        .seed(options.seed)
        .on_print(move |line| output.print(line))
        .on_warn(move |line| warnings.say(format_args!("warning: {line}")))
        .on_fault(report.clone());
    let mut vm = load(builder, &options.scripts, console)?;

    let no_main =
        |_| refuse(console, "the scripts have no `Main` to run: add `function Main() { … }`");
    vm.find_function("Main").map_err(no_main)?;
    match simulate(&mut vm, options, console) {
        Ok(Ending::Finished) => {}
        Ok(Ending::Stuck(message)) => {
            has_faulted.store(true, Ordering::Relaxed);
            console.say(format_args!("error: {message}"));
        }
        Err(error) => report(error.fault().ok_or_else(|| refuse(console, &error))?),
    }
    if options.stats {
        console.say(vm.statistics());
    }
    if has_faulted.load(Ordering::Relaxed) { Err(Status::Fault) } else { Ok(()) }
}
