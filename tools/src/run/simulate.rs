//! Calling `Main`, and running frames while it waits.

use std::time::{Duration, Instant};

use bpvm::{Gameplay, Result, Task, Vm};

use super::Run;
use crate::console::Console;

pub enum Ending {
    Finished,
    /// `Main` would wait for ever. The text says where.
    Stuck(String),
}

pub fn simulate(vm: &mut Vm, options: &Run, console: &Console) -> Result<Ending> {
    let main = vm.start_main()?;
    let (seconds, mut next_frame) = (1.0 / options.fps, Instant::now());
    for _ in 0..options.frames.unwrap_or(u64::MAX) {
        if vm.has_quit()? {
            break;
        }
        if vm.is_idle()? {
            return Ok(Ending::Stuck(describe_wait(vm, main)));
        }
        if options.realtime {
            console.flush();
            // After a stall it goes on at the same pace, rather than racing to catch up.
            next_frame = (next_frame + Duration::from_secs_f64(seconds)).max(Instant::now());
            std::thread::sleep(next_frame.saturating_duration_since(Instant::now()));
        }
        vm.tick(seconds)?;
    }
    Ok(Ending::Finished)
}

fn describe_wait(vm: &mut Vm, main: Task) -> String {
    const MOST_FRAMES: usize = 32;
    let is_paused = vm.is_paused().unwrap_or_default();
    let mut text = "`Main` is waiting, and nothing is left that could wake it".to_owned();
    text += if is_paused { " while the game is paused" } else { "" };
    for entry in main.stack(vm).iter().take(MOST_FRAMES) {
        text += &format!("\n  in {entry}");
    }
    text
}
