//! One editor's hold on a game: what happens at each trap, and while the game is stopped.
//!
//! All of it runs on the VM's thread. Requests are in `requests`, and going back in time is in `rewind`.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bpvm_model::bytecode::Instruction;
use bpvm_model::types::FunctionId;
use bpvm_vm::debugging::{CallInfo, Sight};
use serde_json::json;

use super::breakpoints::{Breakpoints, Kind, Visit};
use super::evaluate::Scope;
use super::halt::{Cause, DATA_BREAKPOINT, Halt, Shown};
use super::history::{History, Moment, Point, USUAL_LIMIT};
use super::program::Program;
use super::protocol::{CAUGHT_FAULTS, FAULTS};
use super::rewind::Replay;
use super::stack::{GAME_THREAD, Threads, will_be_caught};
use super::stepping::{Goal, STEP};
use super::transcript::{Speaker, Transcript};
use super::traps::{Plan, Traps};
use super::wire::{Editor, Message};
use super::{keep_host_alive, lock};
use crate::{Fault, Runtime, Vm};

/// How often the host gets a turn during a stop.
const HOST_INTERVAL: Duration = Duration::from_millis(15);

pub struct Session {
    pub inbox: Receiver<Message>,
    /// They come before those in the inbox.
    pub put_off: VecDeque<Message>,
    pub attention: Arc<AtomicBool>,
    pub transcript: Arc<Mutex<Transcript>>,
    /// Set where the editor has started the process. It is called as that editor leaves.
    pub on_leave: Option<fn()>,
    /// Whether the host sends its output to the editor itself.
    pub is_output_forwarded: bool,
    pub editor: Option<Editor>,
    pub wishes: Wishes,
    pub program: Option<Arc<Program>>,
    traps: Traps,
    /// Those that may loop for ever. Each is interpreted until it has been seen to return, so that a pause can reach it.
    spinners: HashSet<FunctionId>,
    pub halt: Option<Halt>,
    pub shown: Shown,
    pub history: History,
    pub replay: Replay,
}

/// All that goes with the editor.
#[derive(Default)]
pub struct Wishes {
    /// Whether `launch` or `attach` has come.
    pub has_started: bool,
    pub is_configured: bool,
    /// The editor only wants the game run.
    pub is_passive: bool,
    pub breakpoints: Breakpoints,
    pub fault_filters: Vec<String>,
    pub goal: Goal,
    /// Whether the scripts have had a frame in which to stop for a pause.
    pub is_pause_overdue: bool,
    pub threads: Threads,
}

impl Session {
    pub fn new(inbox: Receiver<Message>, attention: Arc<AtomicBool>) -> Self {
        Self {
            inbox,
            put_off: VecDeque::new(),
            attention,
            transcript: Arc::default(),
            on_leave: None,
            is_output_forwarded: false,
            editor: None,
            wishes: Wishes::default(),
            program: None,
            traps: Traps::default(),
            spinners: HashSet::new(),
            halt: None,
            shown: Shown::default(),
            history: History::new(USUAL_LIMIT),
            replay: Replay::default(),
        }
    }

    /// The program, unless the scripts have changed since it was last looked at.
    pub fn current_program(&self, runtime: &Runtime) -> Option<Arc<Program>> {
        self.program.clone().filter(|program| Arc::ptr_eq(&program.image, &runtime.image()))
    }

    /// Catches up with a load or a reload.
    pub fn follow(&mut self, vm: &mut Vm) {
        if self.current_program(vm).is_some() {
            return;
        }
        self.release(vm);
        let program = Program::of(vm);
        self.spinners = program.spinners();
        if let Some(editor) = &self.editor {
            self.wishes.breakpoints.follow(vm, &program, editor);
        }
        if let Goal::Step { call, stride, .. } = self.wishes.goal {
            self.wishes.goal = Goal::step(vm.waiting_call(call), stride);
        }
        self.program = Some(program.into());
        self.plan(vm);
    }

    /// Leaves the program as if there had been no debugger.
    pub fn release(&mut self, runtime: &mut Runtime) {
        self.traps.clear(runtime);
        self.history.clear();
        self.shown = Shown::default();
        self.program = None;
    }

    /// Gives the VM the traps that are needed now.
    pub fn plan(&mut self, runtime: &mut Runtime) {
        let Some(program) = self.current_program(runtime) else { return };
        let mut plan = Plan::default();
        if self.editor.is_some() && !self.wishes.is_passive {
            self.wishes.breakpoints.plan(&mut plan);
            self.wishes.goal.plan(&program, &mut plan);
            plan.holds_all = !self.wishes.fault_filters.is_empty();
            for function in &self.spinners {
                plan.trap(
                    *function,
                    program.positions(*function, |it| matches!(it, Instruction::Return { .. })),
                );
                plan.hold(*function);
            }
        }
        self.plan_replay(&program, &mut plan);
        self.traps.carry_out(runtime, &program, plan);
    }

    /// Answers the requests that have come.
    pub fn serve(&mut self, runtime: &mut Runtime) {
        self.attention.store(false, Ordering::SeqCst);
        let mut has_served = false;
        while let Some(message) = self.put_off.pop_front().or_else(|| self.inbox.try_recv().ok()) {
            self.receive(runtime, message);
            has_served = true;
        }
        if has_served {
            self.plan(runtime);
        }
    }

    /// Does work during which only a user's lines can print.
    pub fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        lock(&self.transcript).speaker =
            if self.replay.is_live() { Speaker::User } else { Speaker::Nobody };
        let outcome = work(self);
        lock(&self.transcript).speaker =
            if self.replay.is_abandoning { Speaker::Nobody } else { Speaker::Game };
        outcome
    }

    /// Says whether the call goes on.
    pub fn observe(&mut self, runtime: &mut Runtime, sight: Sight<'_>) -> bool {
        let (Some(program), Some(here)) =
            (self.current_program(runtime), runtime.running_calls().next())
        else {
            return true;
        };
        if self.replay.is_abandoning {
            return !matches!(sight, Sight::Trap);
        }
        match sight {
            Sight::Trap => self.arrive(runtime, &program, Some(here), None),
            Sight::Fault(fault) => self.arrive(runtime, &program, Some(here), Some(fault)),
            Sight::Attention if self.replay.is_live() => self.serve(runtime),
            Sight::Attention => {}
            Sight::Unwinding => {
                let goal = self.wishes.goal;
                self.wishes.goal.leave(runtime, &here);
                if self.wishes.goal != goal {
                    self.plan(runtime);
                }
            }
        }
        !self.replay.is_abandoning
    }

    /// The game is at a trap, at a fault, or with no call between two frames.
    pub fn arrive(
        &mut self,
        runtime: &mut Runtime,
        program: &Program,
        here: Option<CallInfo>,
        fault: Option<&Fault>,
    ) {
        let point = self.replay.frame.map(|frame| Point {
            frame,
            moment: here.map(|call| Moment::of(runtime, &call, fault.is_some())),
        });
        if let Some(point) = point.filter(|_| !self.replay.is_live()) {
            return self.pass_in_replay(runtime, program, here, fault, point);
        }
        if self.wishes.is_passive {
            return;
        }
        // A loop with a trap in it may take long to use up its quantum.
        if here.is_some_and(|here| program.stop_at(here.function, here.position).is_some())
            && self.attention.load(Ordering::Relaxed)
        {
            self.serve(runtime);
        }
        let goal = self.wishes.goal;
        let reached = match (here, goal) {
            _ if fault.is_some() => None,
            (Some(here), _) => self.wishes.goal.at_trap(runtime, program, &here),
            (None, Goal::Anywhere { reason }) => {
                Some(reason).filter(|_| reason != STEP && self.wishes.is_pause_overdue)
            }
            (None, _) => {
                self.wishes.goal.between_frames(runtime);
                None
            }
        };
        let has_returned = here.is_some_and(|here| {
            matches!(
                program.instruction(here.function, here.position),
                Some(Instruction::Return { .. })
            ) && runtime.coming_wait().is_none()
                && self.spinners.remove(&here.function)
        });
        let is_repeated = point
            .zip(self.replay.furthest)
            .is_some_and(|(point, furthest)| !point.is_after(furthest));
        match self
            .find_cause(
                runtime,
                program,
                fault,
                Visit { scope: Scope::of(here), point, is_repeated },
            )
            .or(reached.map(Cause::new))
        {
            Some(cause) => self.stop(runtime, cause, point),
            None if has_returned || self.wishes.goal != goal => self.plan(runtime),
            None => {}
        }
    }

    /// The breakpoints or the filter that stop the game here.
    pub fn find_cause(
        &mut self,
        runtime: &mut Runtime,
        program: &Program,
        fault: Option<&Fault>,
        visit: Visit,
    ) -> Option<Cause> {
        let editor = self.editor.as_ref()?;
        if let Some(fault) = fault {
            let filter =
                if will_be_caught(runtime, program, fault) { CAUGHT_FAULTS } else { FAULTS };
            let description = Some(format!("{}: {}", fault.kind(), fault.message()));
            return self.wishes.fault_filters.iter().any(|it| it == filter).then(|| Cause {
                description,
                fault: Some(fault.clone()),
                ..Cause::new("exception")
            });
        }
        let hits = self.wishes.breakpoints.hit(runtime, program, editor, visit);
        let cause = match &hits.first()?.kind {
            Kind::Line { .. } => Cause::new("breakpoint"),
            Kind::Function(_) => Cause::new("function breakpoint"),
            Kind::Data { id, .. } => Cause {
                description: Some(format!("{id} has changed")),
                ..Cause::new(DATA_BREAKPOINT)
            },
        };
        Some(Cause { breakpoints: hits.iter().map(|it| it.id).collect(), ..cause })
    }

    /// Answers requests until one lets the game go on.
    pub fn stop(&mut self, runtime: &mut Runtime, cause: Cause, point: Option<Point>) {
        if let Some(editor) = &self.editor {
            let mut body = json!({ "reason": cause.reason, "threadId": GAME_THREAD, "allThreadsStopped": true, "hitBreakpointIds": cause.breakpoints });
            if let Some(description) = &cause.description {
                body["description"] = description.as_str().into();
                body["text"] = description.as_str().into();
            }
            editor.event("stopped", body);
            self.halt = Some(Halt { cause, point });
        }
        lock(&self.transcript).speaker = Speaker::User;
        self.wishes.goal = Goal::Nowhere;
        self.wishes.is_pause_overdue = false;
        self.shown = Shown::default();
        self.serve_while(runtime, |session| session.halt.is_some());
        self.shown = Shown::default();
    }

    /// Waits for requests and answers them, and gives the host its turns meanwhile.
    pub fn serve_while(&mut self, runtime: &mut Runtime, goes_on: fn(&Self) -> bool) {
        let mut next_turn = Instant::now();
        while goes_on(self) {
            if Instant::now() >= next_turn {
                keep_host_alive();
                next_turn = Instant::now() + HOST_INTERVAL;
            }
            if let Some(message) =
                self.put_off.pop_front().or_else(|| self.inbox.recv_timeout(HOST_INTERVAL).ok())
            {
                self.receive(runtime, message);
            }
        }
        self.plan(runtime);
    }

    /// Forgets the editor, so that the game runs on.
    pub fn detach(&mut self) {
        if let Some(editor) = self.editor.take() {
            editor.hang_up();
        }
        lock(&self.transcript).editor = None;
        self.wishes = Wishes::default();
        self.halt = None;
        if let Some(on_leave) = self.on_leave {
            on_leave();
        }
    }
}
