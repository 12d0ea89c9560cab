//! Runs every script under `tests/scripts`, and every example in the docs, in every mode, with
//! frames simulated while `Main` waits. Each
//! must do what its comments expect, agree with the interpreter on faults and steps, and leak nothing.

mod agreement;
mod expectations;
#[path = "../common/leaks.rs"]
mod leaks;
#[path = "../common/modes.rs"]
mod modes;
#[cfg(feature = "udp")]
mod network;
#[cfg(feature = "udp")]
#[path = "../common/party.rs"]
mod party;
#[path = "../common/upheaval.rs"]
mod upheaval;

use std::path::Path;
use std::sync::mpsc::channel;

use bpvm::{Diagnostic, Fault, Gameplay, Severity, Tier, Vm};
use expectations::Expectations;
use libtest_mimic::{Arguments, Failed, Trial};
use modes::Mode;
use upheaval::Upheaval;

const MOST_FRAMES: u64 = 100_000;

fn main() -> Result<std::process::ExitCode, Box<dyn std::error::Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut trials = Vec::new();
    let mut add = |name: String, source: String| {
        let lacks_network = source.contains("// clients:") && !cfg!(feature = "udp");
        trials.push(
            Trial::test(name.clone(), move || check(&name, &source))
                .with_ignored_flag(lacks_network),
        )
    };
    for folder in ["tests/scripts", "docs"] {
        for entry in walkdir::WalkDir::new(root.join(folder)).sort_by_file_name() {
            let path = entry?.into_path();
            let name = path.strip_prefix(root.join(folder))?.to_string_lossy().replace('\\', "/");
            match path.extension().and_then(|ending| ending.to_str()) {
                Some("bp") => add(name, std::fs::read_to_string(&path)?),
                Some("md") => {
                    let page = std::fs::read_to_string(&path)?;
                    for (index, rest) in page.split("```bp").skip(1).enumerate() {
                        add(
                            format!("docs/{name}/{index}"),
                            rest.split("```").next().unwrap_or(rest).to_owned(),
                        );
                    }
                }
                _ => {}
            }
        }
    }
    trials.push(Trial::test("modes enter loops", || Ok(modes::check_that_modes_enter_loops()?)));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

/// All that can be seen of one run.
#[derive(Debug, PartialEq)]
struct Run {
    output: Vec<String>,
    faults: Vec<Fault>,
    steps: u64,
}

fn check(name: &str, source: &str) -> Result<(), Failed> {
    let expected = Expectations::read(source)?;
    let loaded = Vm::builder().with_stdlib().build()?.load_source(name, source);
    check_diagnostics(
        name,
        loaded.as_deref().unwrap_or_else(|error| error.diagnostics()),
        &expected,
    )?;
    if let Err(error) = loaded {
        return if error.diagnostics().is_empty() { Err(error.into()) } else { Ok(()) };
    }
    if expected.clients > 0 {
        #[cfg(feature = "udp")]
        return network::check(name, source, &expected);
        #[cfg(not(feature = "udp"))]
        unreachable!("it is ignored");
    }
    let mut first: Option<Run> = None;
    let upheavals = Mode::all().take(1).flat_map(|mode| Upheaval::ALL.map(|it| (mode, Some(it))));
    for mode in Mode::all().map(|mode| (mode, None)).chain(upheavals) {
        let collects_early = mode.0.is_stressed() || mode.1 == Some(Upheaval::Reload);
        if collects_early && expected.avoids_stress || mode.1.is_some() && !source.contains("await")
        {
            continue;
        }
        let mut run =
            run(name, source, mode, &expected).map_err(|error| format!("{mode:?}: {error}"))?;
        let faults = run
            .faults
            .iter()
            .map(|fault| (fault.location().map_or(0, |at| at.line()), fault.kind().to_string()));
        let mut faults: Vec<_> = faults.collect();
        faults.sort_by_key(|(line, _)| *line);
        if run.output != expected.output || faults != expected.faults {
            return Err(format!(
                "{mode:?}: expected {:?} and {:?}, but got {run:#?}",
                expected.output, expected.faults
            )
            .into());
        }
        let Some(first) = &first else {
            first = Some(run);
            continue;
        };
        // A collection that is under way can cause a copy, and so steps.
        run.steps = if collects_early { first.steps } else { run.steps };
        if run != *first {
            return Err(
                format!("{mode:?} gave {run:#?}, but the interpreter gave {first:#?}").into()
            );
        }
    }
    Ok(())
}

fn check_diagnostics(
    name: &str,
    diagnostics: &[Diagnostic],
    expected: &Expectations,
) -> Result<(), Failed> {
    let matches = |(found, (line, severity, word)): (&Diagnostic, &(u32, &str, String))| {
        found.location().line() == *line
            && (found.severity() == Severity::Error) == (*severity == "error")
            && format!("{} {}", found.message(), found.hint().unwrap_or_default()).contains(word)
    };
    let text = diagnostics.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n");
    if diagnostics.len() != expected.diagnostics.len()
        || !diagnostics.iter().zip(&expected.diagnostics).all(matches)
    {
        let lines: Vec<_> = diagnostics.iter().map(|found| found.location().line()).collect();
        return Err(format!(
            "expected {:?}, but got these at lines {lines:?}:\n{text}",
            expected.diagnostics
        )
        .into());
    }
    if !diagnostics.is_empty() && !name.starts_with("docs/") {
        insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!(name.trim_end_matches(".bp").replace('/', "-"), text);
        });
    }
    Ok(())
}

fn run(
    name: &str,
    source: &str,
    (mode, upheaval): (Mode, Option<Upheaval>),
    expected: &Expectations,
) -> Result<Run, Box<dyn std::error::Error>> {
    let (printer, output) = channel();
    let (reporter, reported) = channel();
    let builder = Vm::builder()
        .limits(expected.limits)
        .on_print(move |text| {
            for line in text.split('\n') {
                _ = printer.send(line.to_owned());
            }
        })
        .on_fault(move |fault| _ = reporter.send(fault.clone()));
    let mut vm = mode.build(builder)?;
    vm.load_source(name, source)?;
    vm.collect_garbage();
    let before = vm.statistics();
    if cfg!(feature = "jit")
        && mode.tier == Tier::Jit
        && before.compiled_functions() < before.functions.len()
    {
        return Err(format!("not everything was compiled:\n{before}").into());
    }

    let mut trace = agreement::Trace::new(name, mode, upheaval.is_some());
    let mut steps = 0;
    let mut outcome = vm.start_main().map(drop);
    loop {
        steps += vm.statistics().steps;
        trace.note(&mut vm)?;
        if outcome.is_err() || vm.has_quit()? {
            break;
        }
        if vm.is_idle()? || vm.frame_count()? > MOST_FRAMES {
            return Err(
                format!("`Main` does not end: {:?}", Vec::from_iter(output.try_iter())).into()
            );
        }
        let frame = vm.frame_count()?;
        if let Some(upheaval) = upheaval.filter(|_| frame < 4 || frame.is_power_of_two()) {
            upheaval.befall(&mut vm, name, source)?;
        }
        outcome = vm.tick(1.0 / expected.frame_rate);
    }
    let mut faults: Vec<_> = reported.try_iter().collect();
    if let Err(error) = outcome {
        faults.push(error.fault().ok_or(error.clone())?.clone());
    }
    let run = Run { output: output.try_iter().collect(), faults, steps };

    trace.settle(&run.output)?;
    mode.check_loops_were_entered(&vm)?;
    leaks::check_for_leaks(&mut vm, &before)?;
    Ok(run)
}
