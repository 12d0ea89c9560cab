//! The game, played without a window.

use std::sync::mpsc::channel;

use bpvm::{Gameplay, Result, Tier, Vm};

const FIVE_MINUTES: u64 = 5 * 60 * 60;

/// Gives all that is printed, warned of or reported while `play` runs.
fn log_of(tier: Tier, seed: u64, play: impl FnOnce(&mut Vm) -> Result<()>) -> Vec<String> {
    let (printer, log) = channel();
    let warner = printer.clone();
    let reporter = printer.clone();
    let builder = Vm::builder()
        .tier(tier)
        .seed(seed)
        .on_print(move |line| _ = printer.send(line.to_owned()))
        .on_warn(move |line| _ = warner.send(format!("warning: {line}")))
        .on_fault(move |fault| _ = reporter.send(format!("fault: {fault}")));
    arena::load(builder).and_then(|mut vm| play(&mut vm)).unwrap();
    let lines: Vec<_> = log.try_iter().collect();
    assert!(
        !lines.iter().any(|it| it.starts_with("fault") || it.starts_with("warning")),
        "{lines:#?}"
    );
    lines
}

fn bots_match(tier: Tier, seed: u64) -> Vec<String> {
    log_of(tier, seed, |vm| {
        assert!(arena::play_with_bot(vm, FIVE_MINUTES)?, "the match did not end");
        let statistics = vm.statistics();
        let is_all_compiled = statistics.compiled_functions() == statistics.functions.len();
        assert!(tier != Tier::Jit || is_all_compiled, "{statistics}");
        Ok(())
    })
}

fn count(log: &[String], words: &str) -> usize {
    log.iter().filter(|line| line.contains(words)).count()
}

#[test]
fn the_bots_match_is_the_same_in_every_tier() {
    let log = bots_match(Tier::Interp, 0);
    for milestone in ["attack is interrupted", "The runes are yours", "The keep", "Victory"] {
        assert!(count(&log, milestone) > 0, "`{milestone}` is not in {log:#?}");
    }
    assert_eq!(bots_match(Tier::Jit, 0), log);
    assert_eq!(bots_match(Tier::Auto, 0), log);
    assert_ne!(bots_match(Tier::Auto, 1), log);
}

#[test]
fn a_player_who_stands_still_loses_and_can_play_again() {
    let log = log_of(Tier::Interp, 0, |vm| {
        let campaign = vm.game_instance()?;
        vm.call_by_name(campaign, "Begin")?;
        let player = vm.add_player("Statue")?.unwrap();
        // Too early, and so it does nothing.
        vm.press_action(player, "Restart")?;
        for _ in 0..40 * 60 {
            arena::step(vm)?;
        }
        assert_eq!(vm.actors_of("Hero")?.len(), 0);
        vm.press_action(player, "Restart")?;
        arena::step(vm)?;
        assert_eq!((vm.actors_of("Hero")?.len(), vm.actors_of("Monster")?.len()), (1, 0));
        Ok(())
    });
    assert_eq!((count(&log, "Game over"), count(&log, "The courtyard")), (1, 2), "{log:#?}");
}
