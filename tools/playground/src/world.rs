//! A script that is running, a frame at a time, and what the page is shown of it.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use bpvm::gameplay::{Controller, GameMode, GameState, LevelScript, PlayerState};
use bpvm::glam::DVec3;
use bpvm::{Actor, Gameplay, Limits, Obj, Result, Vm};
use serde_json::{Value, json};

use crate::FILE;

const FRAME_SECONDS: f64 = 1.0 / 60.0;
/// A page could not show more than these in a frame.
const MOST_LINES: usize = 1000;
const LONGEST_LINE: usize = 4000;
const MOST_ACTORS: usize = 5000;

/// A line of output, and its kind.
type Line = (&'static str, String);

#[derive(Clone)]
struct Log(SyncSender<Line>);

impl Log {
    fn write(&self, kind: &'static str, text: &str) {
        _ = self.0.try_send((kind, text[..text.floor_char_boundary(LONGEST_LINE)].to_owned()));
    }
}

pub struct World {
    vm: Vm,
    log: Log,
    lines: Receiver<Line>,
    has_failed: bool,
}

impl World {
    pub fn start(text: &str) -> Result<Self> {
        let (sender, lines) = sync_channel(MOST_LINES);
        let log = Log(sender);
        let [output, faults] = [log.clone(), log.clone()];
        let mut limits = Limits::default();
        limits.steps = 100_000_000;
        limits.heap_bytes = 256 << 20;
        let builder = Vm::builder()
            .with_stdlib()
            .limits(limits)
            .on_output(move |line| {
                output.write(if line.is_warning { "warning" } else { "print" }, line.text)
            })
            .on_fault(move |fault| faults.write("fault", &fault.to_string()));
        let mut world = Self { vm: builder.build()?, log, lines, has_failed: false };
        world.vm.load_source(FILE, text)?;
        let outcome = world.vm.start_main().map(drop);
        world.note(outcome);
        Ok(world)
    }

    fn note(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.log.write("fault", &error.to_string());
            self.has_failed = true;
        }
    }

    pub fn reload(&mut self, text: &str) -> Value {
        match self.vm.reload_source(FILE, text) {
            Ok(reloaded) => {
                for mismatch in &reloaded.mismatches {
                    self.log.write("warning", &mismatch.to_string());
                }
            }
            Err(error) => self.log.write("fault", &error.to_string()),
        }
        self.report(true)
    }

    pub fn play_frame(&mut self) -> Value {
        let outcome = self.vm.tick(FRAME_SECONDS);
        self.note(outcome);
        self.report(false)
    }

    /// Its name, its class, where it is, and where it faces. The framework's own actors are nowhere.
    fn describe(&self, actor: Obj<Actor>) -> Option<Value> {
        let vm = &self.vm;
        let is_unseen = vm.try_cast::<Controller>(actor).is_some()
            || vm.try_cast::<GameMode>(actor).is_some()
            || vm.try_cast::<GameState>(actor).is_some()
            || vm.try_cast::<PlayerState>(actor).is_some()
            || vm.try_cast::<LevelScript>(actor).is_some();
        let Actor { location, rotation, scale, .. } =
            *vm.get(actor).ok().filter(|it| !is_unseen && it.location.is_finite())?;
        let facing = rotation * DVec3::NEG_Z;
        Some(
            json!({ "name": vm.name_of(actor).ok()?, "class": vm.class_of(actor).ok()?.name(), "x": location.x, "z": location.z, "angle": facing.z.atan2(facing.x), "size": scale.x.abs() }),
        )
    }

    pub fn report(&mut self, has_new_code: bool) -> Value {
        let state = match self.vm.main_task() {
            _ if self.has_failed || self.vm.has_quit().unwrap_or(true) => "ended",
            Ok(None) => "outdated",
            _ => "running",
        };
        let actors = self.vm.actors_of("Actor").unwrap_or_default();
        json!({
            "state": state,
            "seconds": self.vm.game_time().unwrap_or_default(),
            "lines": self.lines.try_iter().collect::<Vec<_>>(),
            "actors": actors.into_iter().filter_map(|actor| self.describe(actor)).take(MOST_ACTORS).collect::<Value>(),
            "bytecode": has_new_code.then(|| self.vm.disassemble()),
        })
    }
}
