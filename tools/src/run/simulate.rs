//! Running frames while `Main` waits.
//!
//! There is no game to drive the frames, so this stands in for its loop. It stops when nothing is
//! left that could wake `Main`.

use std::time::{Duration, Instant};

use bpvm::__tooling::Edit;
use bpvm::net::Multiplayer;
use bpvm::{Contexts, Gameplay, Result, Runtime, Source, Task, Vm, Watcher};

use super::{NO_MAIN, Run};
use crate::party::{Party, client_prefix};
use crate::session::Session;

pub enum Ending {
    Finished,
    /// `Main` would wait for ever, or a client cannot join. The text says where, or why.
    Stuck(String),
    /// A reload has cancelled `Main`.
    Outdated,
    /// A frame of the client with this number has ended in an error.
    ClientFailed(usize, bpvm::Error),
}

pub struct Simulation<'a> {
    pub options: &'a Run,
    pub session: &'a Session,
    pub watcher: Option<Watcher>,
    pub frames_left: u64,
    pub party: Option<Party>,
}

impl Simulation<'_> {
    /// Calls `Main`, unless a snapshot has brought it or this is a client.
    pub fn run(&mut self, vm: &mut Vm, contexts: &mut Contexts<'_>) -> Result<Ending> {
        let network = &self.options.network;
        let is_client = network.connect.is_some();
        if vm.main_task()?.is_none() && !is_client {
            self.session.play(vm, contexts, 0.0, Runtime::start_main)?;
        }
        let mut has_joined = false;
        let seconds = self.options.world.frame_seconds();
        let mut next_frame = Instant::now();
        while self.frames_left > 0 && !vm.has_quit()? && (!is_client || vm.connection_count() > 0) {
            // An edit could still wake it.
            if self.watcher.is_none() && vm.is_idle()? {
                return Ok(Ending::Stuck(describe_wait(vm, vm.main_task()?.unwrap_or_default())));
            }
            if self.options.realtime || network.is_real() || self.watcher.is_some() {
                self.session.console.flush();
                // After a stall it goes on at the same pace, rather than racing to catch up.
                next_frame = (next_frame + Duration::from_secs_f64(seconds)).max(Instant::now());
                std::thread::sleep(next_frame.saturating_duration_since(Instant::now()));
            }
            if self.reload_if_saved(vm, contexts) && !is_client && vm.main_task()?.is_none() {
                return Ok(Ending::Outdated);
            }
            self.frames_left -= 1;
            self.session.play(vm, contexts, seconds, Runtime::start_main)?;
            if let Some(Err((number, error))) =
                self.party.as_mut().map(|party| party.run_frame(&self.session.host, seconds))
            {
                return Ok(Ending::ClientFailed(number, error));
            }
            for (number, event) in self.party.iter_mut().flat_map(Party::take_farewells) {
                self.session.console.say(format_args!("{}{event}", client_prefix(number)));
            }
            if let Some(message) = network.report(vm, &mut has_joined, self.session) {
                return Ok(Ending::Stuck(message));
            }
        }
        Ok(Ending::Finished)
    }

    fn reload_if_saved(&mut self, vm: &mut Vm, contexts: &mut Contexts<'_>) -> bool {
        let Some(edit) = self.watcher.as_mut().and_then(|watcher| watcher.next_edit(vm)) else {
            return false;
        };
        let edit = edit.map(|edit| Edit {
            scripts: edit.scripts.map(|all| self.options.scripts.without_mods(all)),
            ..edit
        });
        // An editor may save a file empty on its way to saving it whole.
        let outcome = match edit {
            Ok(Edit { scripts: Some(sources), .. })
                if self.options.network.connect.is_none() && !sources.iter().any(mentions_main) =>
            {
                Err(self.session.refuse(NO_MAIN))
            }
            edit => edit
                .and_then(|edit| {
                    let reloaded = vm.lending(contexts).apply(&edit)?;
                    if let Some(party) = &mut self.party {
                        party.apply(&edit);
                    }
                    Ok(reloaded)
                })
                .map_err(|error| self.session.explain(&error)),
        };
        match &outcome {
            Ok(reloaded) => self.session.console.say(reloaded),
            Err(_) => self.session.console.say("the old scripts run on"),
        }
        outcome.is_ok()
    }

    /// Waits until the scripts have been edited again.
    pub fn wait_for_edit(&mut self, vm: &Vm) {
        self.session.console.flush();
        while self.watcher.as_mut().is_some_and(|watcher| watcher.next_edit(vm).is_none()) {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// Whether a file may declare `Main`. If it only seems to, the world ends, and waits for an edit.
fn mentions_main(source: &Source) -> bool {
    let is_part_of_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    source.text().split(|letter| !is_part_of_name(letter)).any(|it| it.eq_ignore_ascii_case("Main"))
}

fn describe_wait(vm: &Vm, main: Task) -> String {
    const MOST_FRAMES: usize = 32;
    let is_paused = vm.is_paused().unwrap_or_default();
    let mut text = "`Main` is waiting, and nothing is left that could wake it".to_owned();
    text += if is_paused { " while the game is paused" } else { "" };
    for entry in main.stack(vm).iter().take(MOST_FRAMES) {
        text += &format!("\n  in {entry}");
    }
    text
}
