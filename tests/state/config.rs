//! Defaults from config files.

use bpvm::{Mod, Result, Severity, Source, UClass, Vm};

use crate::{Game, NOTHING};

#[derive(UClass, Default)]
struct Gun {
    #[uproperty(config)]
    calibre: u8,
    #[uproperty]
    heat: u8,
}

const SCRIPT: &str = r#"
    enum Aim { Nearest, MostHealth }
    struct Stats { var Damage = 1; var Range = 2.0; }
    blueprint Tower {
        @Config var MaxLevel = 3;
        @Config var Stats = Stats(Damage: 5);
        @Config var Aim: Aim;
        @Config var Upgrade: Class<Tower>;
        var Level = 0;
        component Barrel: Gun;
        function Show() { Print("{MaxLevel} {Stats.Damage} {Stats.Range} {Aim} {Upgrade} {Barrel.Calibre}"); }
    }
    blueprint Sniper : Tower { default MaxLevel = 7; }
    function Show() { new Tower().Show(); new Sniper().Show(); }"#;

fn game() -> Game {
    Game::with(Vm::builder().register::<Gun>(), SCRIPT)
}

fn files(texts: &[&str]) -> Vec<Source> {
    texts.iter().map(|text| Source::new("config.toml", text)).collect()
}

#[test]
fn later_files_lie_over_earlier_ones_and_children_inherit() -> Result<()> {
    let mut game = game();
    let first = "[Tower]\nmax_level = 4\nstats.range = 9\naim = 'most_health'\nupgrade = 'Sniper'\n[Gun]\ncalibre = 20";
    game.load_config(&files(&[
        first,
        "[tower]\nMaxLevel = 5\n[Sniper]\nstats = { damage = 50 }\nbarrel.calibre = 7",
    ]))?;
    assert_eq!(game.run("Show"), ["5 5 9.0 MostHealth Sniper 20", "7 50 9.0 MostHealth Sniper 7"]);
    game.load_config(&[])?;
    assert_eq!(game.run("Show"), ["3 5 2.0 Nearest none 0", "7 5 2.0 Nearest none 0"]);
    Ok(())
}

#[test]
fn living_objects_follow_unless_they_have_their_own_value() -> Result<()> {
    let mut game = game();
    let plain = game.create("Tower")?;
    let changed = game.create("Tower")?;
    game.set_property(&changed, "MaxLevel", 99)?;
    let snapshot = game.snapshot()?;
    for level in [4, 6] {
        game.load_config(&files(&[&format!(
            "[Tower]\nmax_level = {level}\n[Gun]\ncalibre = {level}"
        )]))?;
        assert_eq!(game.edit(SCRIPT), NOTHING);
        game.eval_on(&plain, "Show()")?;
        game.eval_on(&changed, "Show()")?;
        assert_eq!(
            game.lines(),
            [level, 99].map(|first| format!("{first} 5 2.0 Nearest none {level}"))
        );
    }
    assert!(game.restore(&snapshot).is_err());
    Ok(())
}

#[test]
fn each_mistake_has_its_line_and_changes_nothing() {
    let mut game = game();
    let text = "stray = 1\n[Towr]\na = 1\n[Tower]\nmax_levl = 1\nlevel = 1\naim = 3\nstats = { damage = 1,\n range = 'far' }\nbarrel = 1\nupgrade = 'Actor'\nmax_level = 1\nMaxLevel = 2\n[Gun]\ncalibre = 256\nheat = 1";
    let error = game.load_config(&files(&[text, "\n[Tower"])).unwrap_err();
    let found: Vec<_> = error
        .diagnostics()
        .iter()
        .map(|it| format!("{}: {}", it.location().line(), it.message()))
        .collect();
    let expected = [
        "1: `stray` is in no class's table",
        "2: there is no class named `Towr`; did you mean `Tower`?",
        "5: `Tower` has no property named `max_levl`; did you mean `MaxLevel`?",
        "6: a config file cannot set `Level`, which is not declared with `@Config`",
        "7: `Aim`: invalid type: integer `3`, expected `Aim`",
        "9: `Stats`: invalid type: string \"far\", expected `float`",
        "10: `Barrel` is a component",
        "11: `Upgrade`: there is no `Tower` class named `Actor`",
        "13: `MaxLevel` is given twice",
        "15: `Calibre`: ",
        "16: a config file cannot set `Heat`, which is not declared with `#[uproperty(config)]`",
        "2: ",
    ];
    assert!(
        found.len() == expected.len()
            && found.iter().zip(expected).all(|(found, start)| found.starts_with(start)),
        "{found:#?}"
    );
    assert_eq!(game.run("Show")[0], "3 5 2.0 Nearest none 0");
}

#[test]
fn a_table_may_be_about_a_mod_or_a_property_that_is_not_there() -> Result<()> {
    let mut game = game();
    let loaded =
        game.load_config(&files(&["[frost.Cannon]\nmax_level = 8\n[Tower]\naim = 'MostHealth'"]))?;
    assert!(matches!(&loaded.warnings[..], [only] if only.severity() == Severity::Warning));
    assert!(
        game.load_mod(Mod::new("frost", &[Source::new("a.bp", "blueprint Cannon : Tower {}")]))?
            .is_empty()
    );
    game.eval("new Frost.Cannon().Show()")?;
    assert_eq!(game.lines(), ["8 5 2.0 MostHealth none 0"]);
    let reloaded = game.reload_source("game.bp", &SCRIPT.replace("@Config var Aim", "var Aim"))?;
    assert!(reloaded.to_string().contains("cannot set `Aim`"), "{reloaded}");
    Ok(())
}
