//! `--mod`, `--config` and `--migrate`.

use crate::{assert_ran, bp_in, folder_with};

const GAME: &[u8] = br#"
    blueprint Tower : Actor { @Config var Range = 1; }
    event Main() { for Kind in GetChildClasses(Tower) { spawn Kind(); } await Delay(1.0); Print((spawn Tower()).Range); }"#;
const FROST: &[u8] = br#"
    blueprint Cannon : Tower { override event BeginPlay() { Print(Range); } }
    test "it is a tower" { Assert((spawn Cannon()).Range > 0); }"#;

#[test]
fn a_broken_mod_is_left_out_of_a_run_and_fails_a_check() {
    let folder = folder_with(&[
        ("game/a.bp", GAME),
        ("game/mods/frost/cannon.bp", FROST),
        ("bad/a.bp", b"function F( {"),
    ]);
    let bp = |arguments: &str| bp_in(folder.path(), &format!("{arguments} --mod game/mods/frost/"));
    assert_ran(
        &bp("run game --mod bad"),
        0,
        "[Frost: cannon.bp] 1\n1\n",
        "the mod `Bad` is left out",
    );
    assert_ran(&bp("check game --mod bad"), 2, "", "bad/a.bp:1");
    assert_ran(&bp("check game"), 0, "", "");
    assert_ran(&bp("run game --mod missing"), 2, "", "cannot read missing");
    assert!(bp("check game --format json --mod bad").output.contains("\"file\": \"bad/a.bp\""));
    assert!(bp("test game").output.contains("1 passed"));
    assert!(
        bp("doc game").output.contains("Frost.Cannon")
            && bp("disasm game").output.contains("Frost.Cannon")
    );
}

#[test]
fn config_files_lie_over_the_one_beside_the_scripts() {
    let folder = folder_with(&[
        ("a.bp", GAME),
        ("config.toml", b"\xEF\xBB\xBF[Tower]\r\nrange = 2\r\n"),
        ("hard.toml", b"[Tower]\nrange = 3"),
        ("wrong.toml", b"[Tower]\n\nrange = 'far'"),
    ]);
    assert_ran(&bp_in(folder.path(), "run a.bp"), 0, "2\n", "");
    assert_ran(&bp_in(folder.path(), "run . --config hard.toml"), 0, "3\n", "");
    assert_ran(&bp_in(folder.path(), "check . --config wrong.toml"), 2, "", "wrong.toml:3:9");
    assert_ran(
        &bp_in(folder.path(), "run . --config missing.toml"),
        2,
        "",
        "cannot read missing.toml",
    );
}

#[test]
fn a_config_toml_that_is_about_something_else_stops_no_script() {
    let folder = folder_with(&[
        ("a.bp", b"function Main() { Print(1); }"),
        ("config.toml", b"[window]\nwidth = 3"),
    ]);
    assert_ran(
        &bp_in(folder.path(), "run a.bp"),
        0,
        "1\n",
        "warning: there is no class named `window`",
    );
}

#[test]
fn a_state_is_migrated_on_request() {
    let patched = String::from_utf8_lossy(GAME).replace("Range = 1", "Range = 5");
    let folder = folder_with(&[("a.bp", GAME), ("b.bp", patched.as_bytes())]);
    assert_ran(&bp_in(folder.path(), "run a.bp --frames 5 --save-state s"), 0, "", "");
    assert_ran(&bp_in(folder.path(), "run b.bp --load-state s"), 2, "", "migrate");
    assert_ran(
        &bp_in(folder.path(), "run b.bp --load-state s --migrate --frames 55"),
        0,
        "5\n",
        "",
    );
}
