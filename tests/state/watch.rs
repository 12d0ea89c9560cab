//! Reloading as files are saved.

use std::fs;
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
    let (file, temporary) = (folder.path().join("a.bp"), folder.path().join("a.bp.tmp"));
    for watched in [folder.path(), &file] {
        fs::write(&file, script(0))?;
        let (mut watcher, mut game) = (Watcher::new([watched])?, Game::new(&script(0)));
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
    let (mut watcher, mut game) = (Watcher::new([folder.path()])?, Game::new(""));
    fs::create_dir(folder.path().join("new"))?;
    fs::write(folder.path().join("new/b.BP"), "function Other() { Show(); }")?;
    next(&mut watcher, &mut game)?;
    Ok(assert_eq!(game.run("Other"), ["3"]))
}
