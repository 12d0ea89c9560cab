//! Reloading as files are saved.

use std::fs;
use std::path::Path;
use std::time::Duration;

use bpvm::{LoadError, Reloaded, Watcher};

use crate::Game;

fn next(watcher: &mut Watcher, game: &mut Game) -> Result<Reloaded, LoadError> {
    let polled = (0..6000).find_map(|_| {
        std::thread::sleep(Duration::from_millis(10));
        watcher.poll(game)
    });
    polled.expect("the edit was not noticed")
}

#[test]
fn each_way_of_saving_is_noticed() -> Result<(), Box<dyn std::error::Error>> {
    let script = |number: usize| format!("function Show() {{ Print({number}); }}");
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("a.bp");
    let temporary = folder.path().join("a.bp.tmp");
    for watched in [folder.path(), &file] {
        fs::write(&file, script(0))?;
        let mut watcher = Watcher::new([watched])?;
        let mut game = Game::new(&script(0));
        for number in 1..=3 {
            fs::write(&file, "function (")?;
            assert!(next(&mut watcher, &mut game).is_err());
            assert_eq!(game.run("Show"), [(number - 1).to_string()]);
            fs::write(&temporary, script(number))?;
            fs::rename(&temporary, &file)?;
            next(&mut watcher, &mut game)?;
            assert_eq!(game.run("Show"), [number.to_string()]);
        }
    }
    let mut watcher = Watcher::new([folder.path()])?;
    let mut game = Game::new("");
    fs::create_dir(folder.path().join("new"))?;
    fs::write(folder.path().join("new/b.BP"), "function Other() { Show(); }")?;
    next(&mut watcher, &mut game)?;
    assert_eq!(game.run("Other"), ["3"]);
    Ok(())
}

fn showing(number: usize) -> String {
    format!("function Show() {{ Print({number}); }}")
}

#[test]
fn a_folder_that_is_replaced_is_still_watched() -> Result<(), Box<dyn std::error::Error>> {
    let root = tempfile::tempdir()?;
    let [scripts, fresh] = ["mod.v2", "fresh"].map(|name| root.path().join(name));
    let fill = |folder: &Path, number| {
        fs::create_dir_all(folder.join("ai.old"))?;
        fs::write(folder.join("ai.old/a.bp"), showing(number))
    };
    fill(&scripts, 0)?;
    let mut watcher = Watcher::new([&scripts])?;
    let mut game = Game::new(&showing(0));
    for number in 1..=2 {
        fs::remove_dir_all(&scripts)?;
        assert!(next(&mut watcher, &mut game).is_err());
        fill(&fresh, number)?;
        fs::rename(&fresh, &scripts)?;
        next(&mut watcher, &mut game)?;
        assert_eq!(game.run("Show"), [number.to_string()]);
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn links_are_followed_and_each_file_counts_once() -> Result<(), Box<dyn std::error::Error>> {
    use std::os::unix::fs::symlink;

    let root = tempfile::tempdir()?;
    let [scripts, shared] = ["scripts", "shared"].map(|name| root.path().join(name));
    [&scripts, &shared].into_iter().try_for_each(fs::create_dir)?;
    fs::write(shared.join("a.bp"), showing(0))?;
    fs::write(shared.join("b.bp"), "function Other() { Show(); }")?;
    symlink(&shared, scripts.join("linked"))?;
    symlink(shared.join("a.bp"), scripts.join("again.bp"))?;
    symlink(&scripts, scripts.join("circle"))?;
    assert_eq!(bpvm::read_scripts([&scripts])?.len(), 2);

    let mut watcher = Watcher::new([&scripts])?;
    let mut game = Game::new("");
    fs::write(shared.join("a.bp"), showing(1))?;
    next(&mut watcher, &mut game)?;
    assert_eq!(game.run("Other"), ["1"]);
    Ok(())
}

#[test]
fn a_busy_log_file_holds_nothing_up() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("a.bp"), showing(0))?;
    let mut watcher = Watcher::new([folder.path()])?;
    let mut game = Game::new(&showing(0));
    fs::write(folder.path().join("a.bp"), showing(1))?;
    let reloaded = (0..12_000).find_map(|line| {
        fs::write(folder.path().join("game.log"), line.to_string()).unwrap();
        std::thread::sleep(Duration::from_millis(5));
        watcher.poll(&mut game)
    });
    reloaded.expect("the edit was not noticed")?;
    assert_eq!(game.run("Show"), ["1"]);
    Ok(())
}

#[test]
#[cfg(feature = "config")]
fn mods_and_config_files_are_watched() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let [script, config, extra] =
        ["game.bp", "config.toml", "extra"].map(|name| folder.path().join(name));
    let text = "blueprint Rules { @Config var Lives = 1; }";
    fs::create_dir(&extra)?;
    fs::write(&script, text)?;
    fs::write(extra.join("a.bp"), showing(1))?;
    let extra_mod = bpvm::Mod::from_folder(&extra)?;
    let mut watcher = Watcher::new([&script])?.with_mod(&extra_mod).with_config(&config);
    let mut game = Game::new(text);
    game.load_mod(extra_mod)?;
    let mut after = |path: &Path, text: &str| {
        fs::write(path, text).unwrap();
        let has_worked = next(&mut watcher, &mut game).is_ok();
        game.eval("Extra.Show(); Print(new Rules().Lives);").unwrap();
        (has_worked, game.lines().join(" "))
    };
    assert_eq!(after(&config, "[Rules]\nlives = 3"), (true, "1 3".into()));
    assert_eq!(after(&extra.join("a.bp"), "function ("), (false, "1 3".into()));
    assert_eq!(after(&extra.join("a.bp"), &showing(2)), (true, "2 3".into()));
    assert_eq!(after(&config, "[Rules]\nlives = 4\nbonus = 1"), (false, "2 3".into()));
    assert_eq!(
        after(&script, &text.replace('}', "@Config var Bonus = 0; }")),
        (true, "2 4".into())
    );
    Ok(())
}
