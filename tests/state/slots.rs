//! The slot functions, and their stores.

use std::fs;

use bpvm::{FolderStore, MemoryStore, SaveStore, Vm};

use crate::Game;

const SCRIPT: &str = r#"
    blueprint Records : SaveGame { var Best = 0; }
    function Save(Slot: string, Best: int) { Print(SaveGameToSlot(new Records(Best: Best), Slot)); }
    function Load(Slot: string) {
        if let It = LoadGameFromSlot(Slot, Records) { Print(It.Best); } else { Print(DoesSaveGameExist(Slot)); }
    }
    function Delete(Slot: string) { Print(DeleteGameInSlot(Slot)); }
    function Flood() { var Count = 0; while SaveGameToSlot(new Records(), "{Count}") { Count += 1; } Print(Count); }"#;

fn game(store: impl SaveStore) -> Game {
    Game::with(Vm::builder().save_store(store), SCRIPT)
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it needs a folder")]
fn a_slot_outlasts_its_vm() {
    fn check(store: impl SaveStore + Clone) {
        let mut first = game(store.clone());
        let mut second = game(store);
        assert_eq!(
            [first.run("Load a"), first.run("Save a 1"), first.run("Save a 2")].concat(),
            ["false", "true", "true"]
        );
        let lines = ["Load a", "Delete a", "Delete a", "Load a"].map(|command| second.run(command));
        assert_eq!(lines.concat(), ["2", "true", "false", "false"]);
    }
    check(MemoryStore::new());
    check(FolderStore::new(tempfile::tempdir().unwrap().path().join("not/there/yet")));
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it needs a folder")]
fn no_name_leaves_the_folder_or_meets_another() {
    let top = tempfile::tempdir().unwrap();
    let mut game = game(FolderStore::new(top.path().join("saves")));
    let longest = "é".repeat(40);
    let names = [
        "../up",
        "/tmp/x",
        "..",
        ".",
        "",
        "a/b",
        "a\\\\b",
        "a%2Fb",
        "C:x",
        "CON",
        "nul\\u{0}",
        " ",
        &longest,
    ];
    for (best, name) in names.iter().enumerate() {
        assert_eq!(game.run(&format!("Save \"{name}\" {best}")), ["true"]);
    }
    for (best, name) in names.iter().enumerate() {
        assert_eq!(game.run(&format!("Load \"{name}\"")), [best.to_string()]);
    }
    let count = |folder| fs::read_dir(folder).unwrap().count();
    assert_eq!((count(top.path().to_owned()), count(top.path().join("saves"))), (1, names.len()));
    let lines = game.run(&format!("Save \"{longest}x\" 0"));
    assert!(lines[0].ends_with("longer than 80 bytes") && lines[1] == "false", "{lines:?}");
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it needs a folder")]
fn a_bad_slot_or_folder_is_a_warning_and_stays_as_it_is() {
    let top = tempfile::tempdir().unwrap();
    let store = FolderStore::new(top.path());
    let path = store.path_of("a");
    let mut game = game(store);
    fs::write(&path, "hello").unwrap();
    assert_eq!(
        game.run("Load a"),
        [r#"warning: cannot load the slot "a": this is not a bpvm save game"#, "true"]
    );
    assert_eq!(fs::read(&path).unwrap(), b"hello");
    fs::File::create(&path).and_then(|file| file.set_len(1 << 30)).unwrap();
    assert!(game.run("Load a")[0].ends_with("larger than the limit of 64 MiB"));
    let lines = self::game(FolderStore::new(&path)).run("Save a 1");
    assert!(lines[0].starts_with("warning: cannot save") && lines[1] == "false", "{lines:?}");
}

#[test]
fn a_script_cannot_fill_the_store() {
    assert_eq!(Game::new(SCRIPT).run("Flood")[1], "1000");
}

#[test]
fn the_store_stays_through_a_restore_from_another_vm() -> bpvm::Result<()> {
    let mut first = Game::new(SCRIPT);
    let mut second = Game::new(SCRIPT);
    second.run("Save a 3");
    second.restore(&first.snapshot()?)?;
    assert_eq!([first.run("Load a"), second.run("Load a")].concat(), ["false", "3"]);
    Ok(())
}
