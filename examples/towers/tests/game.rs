//! The whole game without a window: with its mods, through a reload, and from a save in mid-wave.

use std::process::Command;
use std::sync::mpsc::channel;

use bpvm::{Gameplay, ModState, Result, Source, Tier, Value, read_scripts};
use bpvm_cli::Game as _;
use towers::{Data, Game, folder};

/// The scripts, with one text in place of another.
fn patched(old: &str, new: &str) -> Result<Vec<Source>> {
    let scripts = read_scripts([folder("scripts")])?;
    assert!(scripts.iter().any(|it| it.text().contains(old)));
    Ok(scripts.iter().map(|it| Source::new(it.name(), &it.text().replace(old, new))).collect())
}

fn quiet(scripts: &[Source]) -> Result<Game> {
    Game::new(Data::builder().on_fault(|_| {}), scripts)
}

fn in_second_wave() -> Result<Game> {
    let mut game = quiet(&read_scripts([folder("scripts")])?)?;
    game.start()?;
    while game.data.score.spawned < 9 {
        game.frame()?;
    }
    assert!(game.data.world.len() > 2);
    game.data.announcements.clear();
    Ok(game)
}

fn finish(game: &mut Game) -> Result<Vec<String>> {
    while !game.vm.has_quit()? {
        assert!(game.vm.frame_count()? < 10_000);
        game.frame()?;
    }
    Ok(std::mem::take(&mut game.data.announcements))
}

#[test]
fn the_mod_that_loops_is_stopped_and_the_game_ends_alike_in_each_tier() -> Result<()> {
    let mut outcomes = Vec::new();
    for tier in [Tier::Interp, Tier::Jit] {
        let (sender, faults) = channel();
        let builder = Data::builder()
            .tier(tier)
            .on_fault(move |fault| _ = sender.send(fault.message().to_owned()));
        let mut game = Game::new(builder, &read_scripts([folder("scripts")])?)?;
        game.start()?;
        outcomes.push(finish(&mut game)?);
        assert_eq!(
            Vec::from_iter(faults.try_iter()),
            ["the mod `Greedy` has been stopped: it used up its 10000 steps"]
        );
        assert_eq!(
            [game.vm.mod_state("Frost"), game.vm.mod_state("Greedy")],
            [Some(ModState::Running), Some(ModState::Stopped)]
        );
        assert_eq!(game.vm.eval("Cannon_0.Damage + Frost.Cannon_0.Reach")?, Value::Float(10.0));
        let score = game.data.score;
        assert!(
            score.defeated + score.escaped == 22 && score.defeated > 4 && score.escaped > 0,
            "{score:?}"
        );
    }
    assert!(outcomes[0].len() == 3 && outcomes[0] == outcomes[1], "{outcomes:?}");
    Ok(())
}

#[test]
fn a_reload_in_mid_wave_takes_effect() -> Result<()> {
    let mut game = in_second_wave()?;
    assert_eq!(game.reload(&patched("-= Damage", "-= Damage * 100")?)?.to_string(), "reloaded");
    finish(&mut game)?;
    assert_eq!(game.data.score.escaped, 0);
    Ok(())
}

#[test]
fn a_save_in_mid_wave_goes_on_alike_also_after_a_patch() -> Result<()> {
    let mut game = in_second_wave()?;
    let save = game.save()?;
    let expected = finish(&mut game)?;
    for scripts in [
        read_scripts([folder("scripts")])?,
        patched("var Number = 0;", "var Number = 0; var Bonus = 1;")?,
    ] {
        let mut other = quiet(&scripts)?;
        assert_eq!(other.load(&save)?.to_string(), "reloaded");
        assert_eq!(finish(&mut other)?, expected);
    }
    Ok(())
}

#[test]
fn the_games_own_bp_lends_its_contexts() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_towers-bp"));
    let ran = command
        .current_dir(folder(""))
        .args(["test", "scripts", "--mod", "mods/frost"])
        .output()
        .unwrap();
    assert!(ran.status.success() && ran.stderr.is_empty(), "{ran:?}");
}
