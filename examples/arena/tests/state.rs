//! The bot's match, cut and rolled back.

use std::sync::mpsc::{Receiver, channel};

use bpvm::{Gameplay, MemoryStore, Random, Result, Snapshot, Tier, Vm};

fn game(tier: Tier) -> Result<(Vm, Receiver<String>)> {
    let (printer, log) = channel();
    let reporter = printer.clone();
    let builder = Vm::builder()
        .tier(tier)
        .on_print(move |line| _ = printer.send(line.to_owned()))
        .on_fault(move |fault| _ = reporter.send(format!("fault: {fault}")));
    Ok((arena::load(builder)?, log))
}

/// What some frames print, and the hash after them.
fn play((vm, log): &mut (Vm, Receiver<String>), frames: u64) -> Result<(Vec<String>, u64)> {
    for _ in 0..frames {
        arena::step(vm)?;
    }
    Ok((log.try_iter().collect(), vm.state_hash()?))
}

#[test]
fn a_match_that_is_cut_goes_on_in_a_fresh_vm_of_another_tier() -> Result<()> {
    let mut whole = game(Tier::Interp)?;
    let mut moving = game(Tier::Auto)?;
    let mut random = Random::new(1);
    whole.0.start_main().and(moving.0.start_main())?;
    let mut cuts = 0;
    while !whole.0.has_quit()? {
        let frames = 1 + random.up_to(300);
        assert_eq!(play(&mut moving, frames)?, play(&mut whole, frames)?, "after {cuts} cuts");
        let bytes = moving.0.snapshot()?.to_bytes()?;
        // Compiling everything takes a while in a test's build.
        moving =
            game(if cuts % 8 == 0 { Tier::Jit } else { [Tier::Auto, Tier::Interp][cuts % 2] })?;
        moving.0.restore(&Snapshot::from_bytes(&bytes)?)?;
        cuts += 1;
    }
    assert!(cuts >= 15, "{cuts}");
    Ok(())
}

/// `ROLLBACK=full` does this for the whole match, and not only for a busy stretch of it.
#[test]
fn eight_frames_can_be_rolled_back_and_replayed_on_every_frame() -> Result<()> {
    let is_full = std::env::var("ROLLBACK").is_ok_and(|it| it == "full");
    let mut straight = game(Tier::Interp)?;
    let mut rolling = game(Tier::Jit)?;
    straight.0.start_main().and(rolling.0.start_main())?;
    let skipped = if is_full { 0 } else { 600 };
    assert_eq!(play(&mut rolling, skipped)?, play(&mut straight, skipped)?);
    let mut snapshots = Vec::new();
    let mut expected = Vec::new();
    while !straight.0.has_quit()? && (is_full || expected.len() < 300) {
        snapshots.push(rolling.0.snapshot()?);
        expected.push(play(&mut straight, 1)?);
        assert_eq!(Some(&play(&mut rolling, 1)?), expected.last());
        if snapshots.len() == 8 {
            rolling.0.restore(&snapshots.remove(0))?;
            let replayed = &expected[expected.len() - 8..];
            let lines = replayed.iter().flat_map(|it| it.0.clone()).collect();
            assert_eq!(
                play(&mut rolling, 8)?,
                (lines, replayed[7].1),
                "at frame {}",
                expected.len()
            );
        }
    }
    assert!(expected.iter().any(|it| !it.0.is_empty()));
    Ok(())
}

#[test]
fn the_high_score_outlasts_the_game_and_a_reload() -> Result<()> {
    let store = MemoryStore::new();
    let builder = || Vm::builder().save_store(store.clone()).on_print(|_| {});
    let best =
        |vm: &mut Vm| vm.game_instance().and_then(|it| vm.get_property(it, "Best")?.to::<i64>());
    let mut first = arena::load(builder())?;
    assert!(!arena::play_with_bot(&mut first, 700)?);
    assert_eq!(first.reload_path(arena::scripts())?.mismatches, []);
    while !first.has_quit()? {
        arena::step(&mut first)?;
    }
    assert!(best(&mut first)? > 0);
    assert_eq!(best(&mut arena::load(builder())?)?, best(&mut first)?);
    Ok(())
}
