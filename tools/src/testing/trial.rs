//! Running each test in a world of its own.
//!
//! Compiling again for each test would be slow, so the untouched world is restored from a snapshot,
//! where the game's natives allow one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bpvm::__tooling::{Edit, start_test};
use bpvm::{Fault, Gameplay, LoadedMods, Runtime, Snapshot, Task, Vm};
use bpvm_compiler::Test;

use super::Options;
use crate::console::output_line;
use crate::session::{Session, Status};

/// Scripts decide how much they print. At least this much of the end is kept.
const KEPT_OUTPUT_BYTES: usize = 64 << 10;
/// In one frame, every actor may fault alike.
const MOST_FAILURES: usize = 8;

/// A test that has run.
pub struct Trial {
    pub test: Test,
    /// What it printed and warned of.
    pub output: String,
    pub failures: Vec<Failure>,
    pub duration: Duration,
}

pub struct Failure {
    /// A fault's kind, or one word for why the test did not end.
    pub kind: String,
    pub message: String,
    /// The message with its stack.
    pub text: String,
}

/// What the VM's handlers have heard.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<(String, Vec<Failure>)>>);

/// A VM with the scripts. They are compiled once, and each test begins with a snapshot.
pub struct Rig<'a> {
    vm: Vm,
    /// `None` if the game's natives allow no snapshot. Each test then gets a new VM.
    untouched: Option<Snapshot>,
    log: Log,
    sources: &'a Edit,
    options: &'a Options,
    session: &'a Session,
}

impl<'a> Rig<'a> {
    /// Also gives the tests, and what loading has to say.
    pub fn new(
        sources: &'a Edit,
        options: &'a Options,
        session: &'a Session,
    ) -> Result<(Self, Vec<Test>, LoadedMods), Status> {
        let log = Log::default();
        let output = log.clone();

        let faults = log.clone();
        let builder = options
            .world
            .apply(session.builder())
            .on_output(move |line| output.write(&output_line(line)))
            .on_fault(move |fault| faults.fail(Failure::of_fault(fault)));
        let mut vm = session.build(builder)?;
        let mut tests = Vec::new();
        let report = options.scripts.load_read(&mut vm, sources, Some(&mut tests));
        let report = report.map_err(|error| session.explain(&error))?;
        let untouched = vm.snapshot().ok();
        Ok((Self { vm, untouched, log, sources, options, session }, tests, report))
    }

    pub fn run(&mut self, test: Test) -> Result<Trial, Status> {
        if self.untouched.as_ref().is_none_or(|snapshot| self.vm.restore(snapshot).is_err()) {
            *self = Self::new(self.sources, self.options, self.session)?.0;
        }
        let began = Instant::now();
        let outcome = self.session.in_new_world(|contexts| {
            Ok(self.vm.with_contexts(contexts, |runtime| {
                simulate(runtime, &test, self.options, &self.log, self.session)
            }))
        });
        if let Err(error) = outcome? {
            let fault = error.fault().ok_or_else(|| self.session.refuse(&error))?;
            self.log.fail(Failure::of_fault(fault));
        }
        let (output, failures) = std::mem::take(&mut *self.log.lock());
        Ok(Trial { test, output, failures, duration: began.elapsed() })
    }
}

impl Trial {
    pub fn has_passed(&self) -> bool {
        self.failures.is_empty()
    }

    /// One line, whatever the title holds.
    pub fn heading(&self) -> String {
        format!("{} ({})", self.test.title.replace(char::is_control, " "), self.test.location)
    }
}

/// Runs frames until the test ends, or until the end of the first that has a fault.
fn simulate(
    vm: &mut Runtime,
    test: &Test,
    options: &Options,
    log: &Log,
    session: &Session,
) -> bpvm::Result<()> {
    let task = start_test(vm, test)?;
    let mut frames = 0;
    while task.is_running(vm) && log.lock().1.is_empty() {
        let (kind, message) = if vm.has_quit()? {
            ("Quit", "`Quit` was called before the test had ended".to_owned())
        } else if vm.is_idle()? {
            ("Stuck", "the test is waiting, and nothing is left that could wake it".to_owned())
        } else if frames == options.max_frames {
            (
                "TimedOut",
                format!(
                    "the test is still waiting after {frames} frames; `--max-frames` allows more"
                ),
            )
        } else {
            (session.host.frame)(vm, options.world.frame_seconds())?;
            frames += 1;
            continue;
        };
        log.fail(Failure::of_wait(kind, message, task, vm));
    }
    Ok(())
}

impl Failure {
    fn of_fault(fault: &Fault) -> Self {
        let kind = fault.kind().to_string();
        let message = fault.message().to_owned();
        Self { kind, message, text: fault.to_string() }
    }

    fn of_wait(kind: &str, message: String, task: Task, vm: &Runtime) -> Self {
        const MOST_CALLS: usize = 32;
        let stack = task.stack(vm).into_iter().take(MOST_CALLS);
        let stack: String = stack.map(|entry| format!("\n  in {entry}")).collect();
        Self { kind: kind.to_owned(), text: format!("{kind}: {message}{stack}"), message }
    }
}

impl Log {
    fn lock(&self) -> MutexGuard<'_, (String, Vec<Failure>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, line: &str) {
        let (output, _) = &mut *self.lock();
        output.extend([line, "\n"]);
        if output.len() > 2 * KEPT_OUTPUT_BYTES {
            *output = format!(
                "…{}",
                &output[output.floor_char_boundary(output.len() - KEPT_OUTPUT_BYTES)..]
            );
        }
    }

    fn fail(&self, failure: Failure) {
        let (_, failures) = &mut *self.lock();
        if failures.len() < MOST_FAILURES {
            failures.push(failure);
        }
    }
}
