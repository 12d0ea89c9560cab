//! Runs a script that has clients. In every mode, on a perfect network and on bad ones, and with all
//! ends reloaded along the way, each end must print what is expected of it.

use bpvm::Gameplay;
use bpvm::net::{Multiplayer, ServerOptions};
use libtest_mimic::Failed;

use crate::expectations::Expectations;
use crate::modes::Mode;
use crate::party::{End, Party, conditions};
use crate::{MOST_FRAMES, leaks};

pub fn check(name: &str, source: &str, expected: &Expectations) -> Result<(), Failed> {
    for (seed, mode) in
        (0..).zip(Mode::all()).filter(|(_, mode)| !(mode.is_stressed() && expected.avoids_stress))
    {
        run(name, source, expected, mode, seed)
            .map_err(|error| format!("{mode:?}, seed {seed}: {error}"))?;
    }
    Ok(())
}

fn run(
    name: &str,
    source: &str,
    expected: &Expectations,
    mode: Mode,
    seed: u64,
) -> Result<(), Box<dyn std::error::Error>> {
    let end = || End::new(|builder| mode.build(builder.limits(expected.limits)), name, source);
    let is_bad = seed % 2 == 1 && !expected.avoids_loss;
    let mut party = Party::new(
        end(),
        ServerOptions::default(),
        if is_bad { conditions(40, 30, 0.2) } else { conditions(0, 0, 0.0) },
        seed,
    );
    party.server.vm.collect_garbage();
    let before = party.server.vm.statistics();
    party.server.vm.start_main()?;
    while !party.server.vm.has_quit()? {
        let frame = party.server.vm.frame_count()?;
        if frame > MOST_FRAMES / 10 {
            return Err(format!("`Main` does not end: {:?}", party.server.take_lines()).into());
        }
        if party.clients.len() < expected.clients && !party.is_anyone_joining() {
            party.invite(end());
        }
        if seed == 2 && frame % 50 == 49 {
            for end in party.ends() {
                end.vm.reload_source(name, source)?;
            }
        }
        party.tick()?;
    }

    let mut output = Vec::new();
    let mut faults = Vec::new();
    for (index, end) in party.ends().enumerate() {
        let prefix = if index == 0 { "[server]".to_owned() } else { format!("[client {index}]") };
        output.extend(end.take_lines().iter().map(|line| format!("{prefix} {line}")));
        faults.extend(end.take_faults());
    }
    let mut places: Vec<_> = faults
        .iter()
        .map(|fault| (fault.location().map_or(0, |at| at.line()), fault.kind().to_string()))
        .collect();
    places.sort();
    places.dedup();
    let mut lines = expected.output.clone();
    lines.sort_by_key(|line| {
        (!line.starts_with("[server]"), line.split(']').next().map(str::to_owned))
    });
    if output != lines || places != expected.faults {
        let shown: Vec<_> = output
            .iter()
            .map(|line| {
                format!("{}// expect: {line}", if lines.contains(line) { "" } else { "? " })
            })
            .collect();
        return Err(format!("got other lines or faults:\n{}\n{faults:?}", shown.join("\n")).into());
    }
    for end in party.ends() {
        end.vm.disconnect()?;
        if seed != 2 {
            leaks::check_for_leaks(&mut end.vm, &before)?;
        }
    }
    Ok(())
}
