//! How the commands find `.bpi` files.

use std::path::Path;

use crate::{assert_ran, bp_in, folder_with};

const API: &[u8] = b"/// Gives light.\nblueprint Lamp { var Watts: int = 40; function Flash(); }";
const SCRIPT: &[u8] =
    b"function Main() { let Light = new Lamp(); Print(Light.Watts); Light.Flash(); }
test \"dark\" { AssertEqual(new Lamp().Watts, 40); }";

#[test]
fn they_are_found_in_folders_beside_files_and_by_name() {
    let files = [
        ("game/main.bp", SCRIPT),
        ("game/game.bpi", API),
        ("game/copy/game.bpi", API),
        ("game/.#game.bpi", b"junk"),
        ("alone/main.bp", SCRIPT),
    ];
    let folder = folder_with(&files);
    for paths in ["game", "game/main.bp", "game/main.bp game/game.bpi", "alone game/copy"] {
        assert_ran(&bp_in(folder.path(), &format!("check {paths}")), 0, "", "");
    }
    assert_ran(&bp_in(&folder.path().join("game"), "check main.bp"), 0, "", "");
    assert_ran(&bp_in(folder.path(), "check alone"), 2, "", "`Lamp`");
    assert_ran(&bp_in(folder.path(), "check alone gone.bpi"), 2, "", "cannot read gone.bpi");
}

#[test]
fn every_command_knows_them_and_a_call_faults() {
    let folder = folder_with(&[("main.bp", SCRIPT), ("game.bpi", API)]);
    let fault = "Native: `Lamp.Flash` is the game's, and game.bpi only declares it";
    assert_ran(&bp_in(folder.path(), "run main.bp"), 1, "40\n", fault);
    for (command, words) in [("test", "1 passed"), ("doc", "Gives light."), ("disasm", "Flash")] {
        let ran = bp_in(folder.path(), &format!("{command} main.bp"));
        assert!(ran.status == 0 && ran.output.contains(words), "{}{}", ran.output, ran.error);
    }
}

#[test]
fn a_mistake_in_one_has_its_place() {
    let folder = folder_with(&[("main.bp", SCRIPT), ("game.bpi", b"function F() { }")]);
    assert_ran(&bp_in(folder.path(), "check main.bp"), 2, "", "game.bpi:1:10");
}

#[test]
fn the_arenas_scripts_check_without_the_arena() {
    let ran = bp_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), "check scripts/arena");
    assert_eq!((ran.status, ran.error.as_str()), (0, ""));
}

#[test]
fn no_slip_writes_over_a_script_or_a_declaration_file() {
    let folder = folder_with(&[("main.bp", SCRIPT), ("game.bpi", API)]);
    for flag in
        ["doc . -o", "run . --save-state", "run . --profile-output", "test . --junit", "declare -o"]
    {
        for file in ["main.bp", "game.bpi"] {
            assert_ran(&bp_in(folder.path(), &format!("{flag} {file}")), 2, "", "error: ");
        }
    }
    let read = |name| std::fs::read(folder.path().join(name)).unwrap();
    assert_eq!([read("main.bp"), read("game.bpi")], [SCRIPT, API]);
}
