//! Going back in time.
//!
//! A snapshot cannot hold a running call, so the frame under way is abandoned. Then each stretch of the history is replayed, the latest first, until one has the point that is wanted.
//! A last replay stops there. A replay is believed only if it ends as the game did.

use std::sync::Mutex;

use bpvm_vm::debugging::CallInfo;

use super::breakpoints::Visit;
use super::evaluate::Scope;
use super::halt::Cause;
use super::history::Point;
use super::program::Program;
use super::protocol::Outcome;
use super::search::{Present, Search, Wanted, hash_locals};
use super::session::Session;
use super::stack::all_calls;
use super::stepping::{ENTRY, Goal, PAUSE};
use super::transcript::{Printed, Speaker};
use super::traps::Plan;
use super::{keep_host_alive, lock};
use crate::{Console, Fault, Result, Runtime, Vm};

const DIFFERS: &str = "The replay differs from what happened, as the state hash shows: a native has given another result, a save slot has changed, or the host has changed the world between frames.";

/// Reading the locals of a call takes longer the deeper the stack is.
const MOST_COMPARED_CALLS: usize = 32;

/// Plays one frame of so many seconds.
pub type Play<'a> = dyn FnMut(&mut Vm, f64) -> Result<()> + 'a;

#[derive(Default)]
enum Mode {
    /// Breakpoints and steps stop the game, in new frames and in recorded ones.
    #[default]
    Live,
    Searching(Box<Search>),
    Arriving(Point, Cause),
}

#[derive(Default)]
pub struct Replay {
    mode: Mode,
    /// The frame that is being played.
    pub frame: Option<u64>,
    /// Whether every call is ended as soon as it is seen, until the frame is over.
    pub is_abandoning: bool,
    /// The latest point from which the game has gone back.
    pub furthest: Option<Point>,
    /// The first of the history's edits that has not been made again.
    next_edit: usize,
}

impl Replay {
    pub fn is_live(&self) -> bool {
        matches!(self.mode, Mode::Live)
    }
}

/// Plays a new frame. If the editor goes back in time, it plays on from there until the last recorded frame is over.
pub fn play_new_frame(
    session: &Mutex<Session>,
    vm: &mut Vm,
    seconds: f64,
    play: &mut Play<'_>,
) -> Result<()> {
    let mut frame = lock(session).history.begin_frame(vm, seconds);
    loop {
        let outcome = play_once(session, vm, frame, seconds, play);
        if matches!(lock(session).replay.mode, Mode::Searching(_)) {
            frame = search(session, vm, frame, play)?;
        } else if lock(session).history.record(frame + 1).is_some() {
            frame += 1;
        } else {
            let mut session = lock(session);
            session.replay = Replay::default();
            session.history.end_frame(vm);
            return outcome;
        }
        lock(session).enter(vm, frame)?;
    }
}

/// The session is not locked while scripts run, since their traps lock it.
fn play_once(
    session: &Mutex<Session>,
    vm: &mut Vm,
    frame: u64,
    seconds: f64,
    play: &mut Play<'_>,
) -> Result<()> {
    let seconds = lock(session).before_play(vm, frame).unwrap_or(seconds);
    let outcome = play(vm, seconds);
    lock(session).after_play(vm, frame);
    outcome
}

/// Searches back from a frame that has just been abandoned. Gives the frame to play next, and leaves the session ready to stop in or after that.
fn search(session: &Mutex<Session>, vm: &mut Vm, present: u64, play: &mut Play<'_>) -> Result<u64> {
    let mut hash = vm.state_hash().ok();
    let mut last = present;
    loop {
        let first = lock(session).history.stretch_of(last).unwrap_or(last);
        let mut prints_alike = true;
        for frame in first..=last {
            lock(session).enter(vm, frame)?;
            // If it ends in an error, so it did the first time, or the hash will differ.
            _ = play_once(session, vm, frame, 0.0, play);
            let session = &mut *lock(session);
            prints_alike &= frame == present
                || session
                    .history
                    .record(frame)
                    .is_some_and(|it| it.printed == lock(&session.transcript).printed);
        }
        let is_alike = prints_alike && hash.is_some() && hash == vm.state_hash().ok();
        let mut session = lock(session);
        if let Some(frame) = session.end_stretch(vm, first..=last, is_alike) {
            return Ok(frame);
        }
        hash = session.history.hash_before(first);
        last = first - 1;
        keep_host_alive();
    }
}

impl Session {
    /// Begins to go back from a stop. The frame is abandoned as the stop ends.
    pub fn go_back(
        &mut self,
        runtime: &mut Runtime,
        program: &Program,
        wanted: Wanted,
    ) -> Outcome<()> {
        let halt = self.halt.as_ref().ok_or("the game is not stopped")?;
        let point = halt.point.ok_or(
            "there is no going back from here, since the host is not in `Debugger::frame`",
        )?;
        if self.history.record(point.frame).is_none() {
            return Err(format!(
                "there is no going back: {}",
                self.history.trouble.as_deref().unwrap_or("no snapshot has been taken yet")
            ));
        }
        // Machine code shows only some of its calls.
        let interpreted = runtime.running_calls().filter(|call| call.is_interpreted).count();
        let calls = if interpreted as i64 == runtime.progress().depth {
            interpreted.min(MOST_COMPARED_CALLS)
        } else {
            1
        };
        let locals = hash_locals(runtime, program, calls);
        let present = Present {
            point,
            cause: halt.cause.clone(),
            printed: lock(&self.transcript).printed,
            calls,
            locals,
        };
        self.replay.furthest = self.replay.furthest.filter(|it| it.is_after(point)).or(Some(point));
        self.replay.mode = Mode::Searching(Box::new(Search::new(wanted, present)));
        self.replay.is_abandoning = true;
        self.halt = None;
        Ok(())
    }

    pub fn plan_replay(&self, program: &Program, plan: &mut Plan) {
        let end = match &self.replay.mode {
            Mode::Live => return,
            Mode::Searching(search) => {
                search.plan(program, plan);
                search.present.point
            }
            Mode::Arriving(point, _) => *point,
        };
        plan.holds_all = true;
        if self.replay.is_abandoning {
            plan.trap_all_stops(program);
        }
        for moment in self
            .history
            .edits
            .iter()
            .map(|edit| edit.point)
            .chain([end])
            .filter_map(|point| point.moment)
        {
            plan.trap(moment.function, [moment.position]);
        }
    }

    fn enter(&mut self, vm: &mut Vm, frame: u64) -> Result<()> {
        // The user is likely to go back further from there, and an old stretch may be long.
        let is_near_end = matches!(self.replay.mode, Mode::Arriving(end, _) if [0, 4, 60].contains(&(end.frame - frame)));
        if let Err(error) = self.history.enter(vm, frame, is_near_end) {
            self.replay = Replay::default();
            self.history.clear();
            self.plan(vm);
            return Err(error);
        }
        self.replay.next_edit = self.history.edits.partition_point(|edit| edit.point.frame < frame);
        if let Some(program) = self.current_program(vm) {
            self.wishes.breakpoints.forget_changes(vm, &program);
            // A wait that a replay has made has another id than it has in the snapshots.
            if let Goal::Step { call, stride, .. } = self.wishes.goal
                && vm.waiting_call(call).is_none()
            {
                self.wishes.goal = Goal::step(
                    all_calls(vm, &program).into_iter().find(|it| it.id.place() == call.place()),
                    stride,
                );
                self.plan(vm);
            }
        }
        Ok(())
    }

    /// Gives the frame's seconds, if it is recorded.
    fn before_play(&mut self, vm: &mut Vm, frame: u64) -> Option<f64> {
        self.replay.frame = Some(frame);
        vm.count_host_calls();
        let record = self.history.record(frame);
        let mut transcript = lock(&self.transcript);
        transcript.printed = Printed::default();
        transcript.shown = if self.replay.is_live() {
            record.as_ref().map_or(0, |it| it.printed.lines)
        } else {
            u64::MAX
        };
        record.map(|it| it.seconds)
    }

    fn after_play(&mut self, vm: &mut Vm, frame: u64) {
        self.wishes.is_pause_overdue = true;
        if let Some(program) = self.current_program(vm).filter(|_| !self.replay.is_abandoning) {
            self.aside(|session| session.arrive(vm, &program, None, None));
        }
        self.wishes.is_pause_overdue = false;
        if std::mem::take(&mut self.replay.is_abandoning) {
            self.plan(vm);
        }
        let mut transcript = lock(&self.transcript);
        // Only a live frame shows fewer lines than that.
        if let Some(record) =
            self.history.record(frame).filter(|_| transcript.printed.lines > transcript.shown)
        {
            record.printed = transcript.printed;
        }
        transcript.shown = 0;
        transcript.speaker = Speaker::Game;
        self.replay.frame = None;
    }

    /// Takes the place of `arrive` during a search, and on the way to what that has found.
    pub fn pass_in_replay(
        &mut self,
        runtime: &mut Runtime,
        program: &Program,
        here: Option<CallInfo>,
        fault: Option<&Fault>,
        point: Point,
    ) {
        self.repeat_edits(runtime, program, point);
        match &mut self.replay.mode {
            Mode::Searching(search) if search.present.point == point => {
                let Present { printed, calls, locals, .. } = search.present;
                search.has_matched = printed == lock(&self.transcript).printed
                    && locals == hash_locals(runtime, program, calls);
                self.replay.is_abandoning = true;
                self.plan(runtime);
            }
            Mode::Searching(search) if search.wanted != Wanted::Breakpoint => {
                if let Some(here) = here.filter(|_| fault.is_none()) {
                    search.at_trap(runtime, program, &here, point);
                }
            }
            Mode::Searching(_) => {
                let cause = self.find_cause(
                    runtime,
                    program,
                    fault,
                    Visit { scope: Scope::of(here), point: Some(point), is_repeated: true },
                );
                if let (Some(cause), Mode::Searching(search)) = (cause, &mut self.replay.mode) {
                    search.found = Some((point, cause));
                }
            }
            Mode::Arriving(end, cause) if *end == point => {
                let cause = cause.clone();
                self.become_live(runtime, program, point.frame);
                self.stop(runtime, cause, Some(point));
            }
            // It has passed the point, so this replay differs from the search's.
            Mode::Arriving(end, _) if point == Point { moment: None, ..*end } => {
                self.become_live(runtime, program, point.frame);
                self.forget_future(point.frame);
                self.history.clear();
                self.tell(&format!(
                    "{DIFFERS} The game is at the end of that replay, and the history is forgotten."
                ));
                self.stop(runtime, Cause::new(PAUSE), Some(point));
            }
            _ => {}
        }
    }

    fn repeat_edits(&mut self, runtime: &mut Runtime, program: &Program, point: Point) {
        let console = &mut Console::new();
        while let Some(edit) =
            self.history.edits.get(self.replay.next_edit).filter(|edit| edit.point == point)
        {
            self.replay.next_edit += 1;
            let call = edit.call.and_then(|index| all_calls(runtime, program).get(index).copied());
            let object = edit
                .object
                .as_ref()
                .and_then(|name| runtime.aside(|runtime| runtime.find_object(name)).ok());
            // If it fails now and did not then, the hash will differ.
            _ = Scope { call, object }
                .compile(runtime, program, console, &edit.text, false)
                .and_then(|line| line.run(runtime, console));
            self.wishes.breakpoints.forget_changes(runtime, program);
        }
    }

    /// Going back past a user's edit undoes it, and with it all that came after.
    fn become_live(&mut self, runtime: &mut Runtime, program: &Program, frame: u64) {
        if let Some(edit) = self.history.edits.split_off(self.replay.next_edit).first() {
            self.history.forget_after(edit.point.frame, edit.printed);
            self.replay.furthest = Some(edit.point);
        }
        self.replay.mode = Mode::Live;
        self.wishes.breakpoints.forget_changes(runtime, program);
        lock(&self.transcript).shown = self.history.record(frame).map_or(0, |it| it.printed.lines);
    }

    /// From here on the game goes another way than it did.
    pub fn forget_future(&mut self, frame: u64) {
        let mut transcript = lock(&self.transcript);
        self.history.forget_after(frame, transcript.printed);
        transcript.shown = transcript.printed.lines;
        self.replay.furthest = None;
    }

    /// Judges a stretch that has been searched. Gives the frame to play next, unless the search goes on.
    fn end_stretch(
        &mut self,
        vm: &mut Vm,
        frames: std::ops::RangeInclusive<u64>,
        is_alike: bool,
    ) -> Option<u64> {
        let Mode::Searching(search) = &mut self.replay.mode else { return Some(*frames.start()) };
        let present = search.present.clone();
        let first = *frames.start();
        let next = match search.found.take() {
            _ if !(is_alike && search.has_matched) && frames.contains(&present.point.frame) => {
                self.history.forget_before(first);
                self.history.forget_after(first, Printed::default());
                self.replay.furthest = None;
                self.stop_at_start(first, PAUSE);
                self.tell(&format!("{DIFFERS} The game goes on anew from its last snapshot, {} frames before the one that it was in.", frames.end() - first));
                first
            }
            _ if !is_alike => {
                self.history.forget_before(frames.end() + 1);
                self.tell(&format!("{DIFFERS} The game stays where it was, and the history now begins {} frames back.", present.point.frame - frames.end() - 1));
                self.replay.mode = Mode::Arriving(present.point, present.cause);
                self.history.stretch_of(present.point.frame)?
            }
            Some((point, cause)) => {
                self.replay.mode = Mode::Arriving(point, cause);
                first
            }
            None if first
                .checked_sub(1)
                .and_then(|before| self.history.stretch_of(before))
                .is_some() =>
            {
                return None;
            }
            None => {
                if let Some(edit) = self.history.edits.first() {
                    self.replay.furthest = Some(edit.point);
                    self.history.forget_after(edit.point.frame, edit.printed);
                }
                self.stop_at_start(first, ENTRY);
                self.tell("This is as far back as the history goes.");
                first
            }
        };
        self.plan(vm);
        Some(next)
    }

    fn stop_at_start(&mut self, frame: u64, reason: &'static str) {
        self.history.edits.retain(|edit| edit.point.frame < frame);
        self.replay.mode = Mode::Live;
        self.wishes.goal = Goal::Anywhere { reason };
    }

    fn tell(&self, text: &str) {
        if let Some(editor) = &self.editor {
            editor.output("important", text, None);
        }
    }
}
