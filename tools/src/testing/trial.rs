//! Running each test in a world of its own.
//!
//! Compiling again for each test would be slow, so the untouched world is restored from a snapshot,
//! where the game's natives allow one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bpvm::__tooling::{Edit, start_test};
use bpvm::net::{Conditions, Multiplayer, NetworkEvent};
use bpvm::{Contexts, Fault, Gameplay, LoadedMods, Runtime, Snapshot, Task, Vm};
use bpvm_compiler::Test;

use super::Options;
use crate::console::{output_line, prefixed};
use crate::party::{Party, SERVER_PREFIX, client_prefix};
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
struct Log(Arc<Mutex<Heard>>);

#[derive(Default)]
struct Heard {
    output: String,
    failures: Vec<Failure>,
    has_clients: bool,
}

impl Heard {
    fn prefix(&self, client: Option<usize>) -> String {
        client.map_or_else(
            || if self.has_clients { SERVER_PREFIX } else { "" }.to_owned(),
            client_prefix,
        )
    }
}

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
        let mut vm = log.build(None, options, session)?;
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
        let mut party = (test.clients > 0).then(|| self.gather(test.clients)).transpose()?;
        self.log.lock().has_clients = party.is_some();
        let began = Instant::now();
        let outcome = self.session.in_new_world(|contexts| {
            Ok(simulate(
                &mut self.vm,
                contexts,
                party.as_mut(),
                &test,
                self.options,
                &self.log,
                self.session,
            ))
        });
        if let Err(error) = outcome? {
            let fault = error.fault().ok_or_else(|| self.session.refuse(&error))?;
            self.log.fail(None, Failure::of_fault(fault));
        }
        let Heard { output, failures, .. } = std::mem::take(&mut *self.log.lock());
        Ok(Trial { test, output, failures, duration: began.elapsed() })
    }

    /// Makes the VM a server, and so one that the next test cannot use.
    fn gather(&mut self, count: usize) -> Result<Party, Status> {
        let Self { sources, options, session, .. } = *self;
        self.untouched = None;
        let mut clients = Vec::new();
        for number in 1..=count {
            let mut client = self.log.build(Some(number), options, session)?;
            options
                .scripts
                .load_read(&mut client, sources, Some(&mut Vec::new()))
                .map_err(|error| session.explain(&error))?;
            clients.push(client);
        }
        Party::gather(
            &mut self.vm,
            clients,
            &session.host,
            Conditions::default(),
            options.world.seed,
        )
        .map_err(|error| session.refuse(error))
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
    vm: &mut Vm,
    contexts: &mut Contexts<'_>,
    mut party: Option<&mut Party>,
    test: &Test,
    options: &Options,
    log: &Log,
    session: &Session,
) -> bpvm::Result<()> {
    let start = |runtime: &mut Runtime| start_test(runtime, test);
    session.play(vm, contexts, 0.0, start)?;
    // A replay gives the task another id.
    let task = |vm: &Vm| vm.main_task().map(Option::unwrap_or_default);
    let mut frames = 0;
    while task(vm)?.is_running(vm) && log.lock().failures.is_empty() {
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
            session.play(vm, contexts, options.world.frame_seconds(), start)?;
            if let Some(Err((number, error))) = party
                .as_mut()
                .map(|party| party.run_frame(&session.host, options.world.frame_seconds()))
            {
                log.fail(
                    Some(number),
                    Failure::of_fault(error.fault().ok_or_else(|| error.clone())?),
                );
            }
            for event in vm
                .take_network_events()
                .iter()
                .filter(|event| !matches!(event, NetworkEvent::Joined { .. }))
            {
                log.write(None, &event.to_string());
            }
            frames += 1;
            continue;
        };
        log.fail(None, Failure::of_wait(kind, message, task(vm)?, vm));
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
    /// A VM that reports here, as the client with a number or else as the test's own.
    fn build(
        &self,
        client: Option<usize>,
        options: &Options,
        session: &Session,
    ) -> Result<Vm, Status> {
        let output = self.clone();
        let faults = self.clone();
        let builder = options.world.apply(session.builder());
        let builder = builder.on_output(move |line| output.write(client, &output_line(line)));
        session.build(builder.on_fault(move |fault| faults.fail(client, Failure::of_fault(fault))))
    }

    fn lock(&self) -> MutexGuard<'_, Heard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, client: Option<usize>, line: &str) {
        let mut heard = self.lock();
        let line = prefixed(&heard.prefix(client), line.into());
        let output = &mut heard.output;
        output.extend([&line, "\n"]);
        if output.len() > 2 * KEPT_OUTPUT_BYTES {
            *output = format!(
                "…{}",
                &output[output.floor_char_boundary(output.len() - KEPT_OUTPUT_BYTES)..]
            );
        }
    }

    fn fail(&self, client: Option<usize>, mut failure: Failure) {
        let mut heard = self.lock();
        failure.text.insert_str(0, &heard.prefix(client));
        if heard.failures.len() < MOST_FAILURES {
            heard.failures.push(failure);
        }
    }
}
