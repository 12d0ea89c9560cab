//! A game's natives, known from the declaration file that `bp new` writes.

use serde_json::json;

use crate::{covered, start, strings};

const DECLARED: &str = include_str!("../../template/scripts/game.bpi");

#[test]
fn they_are_completed_described_and_found() {
    let mut client = start(&[("game.bpi", DECLARED)]);
    let labels = strings(&client.ask("completion", "event E(Foe: Creature) { Foe.¦"), "label");
    assert_eq!(labels[..3], ["Health", "TakeDamage", "OnDefeated"]);
    let help = client.ask("signatureHelp", "event E(Foe: Creature) { Foe.TakeDamage(¦");
    assert!(help["signatures"][0]["label"].to_string().contains("TakeDamage(Amount: int)"));

    let call = "event E(Foe: Creature) { Foe.Take¦Damage(1); }";
    assert!(client.ask("hover", call).to_string().contains("Takes health away"));
    assert!(client.diagnostics("a.bp").is_empty());
    let place = client.ask("definition", call);
    assert_eq!(place["uri"], client.uri("game.bpi"));
    assert_eq!(covered(DECLARED, &place["range"]), "TakeDamage");
    let place = client.point(call);
    assert!(client.request("textDocument/prepareRename", place).is_err());
}

#[test]
fn diagnostics_follow_the_file_although_the_editor_reports_no_change() {
    let mut client = start(&[("game.bpi", DECLARED)]);
    client.open("a.bp", "const A = Pi; event E() { Ring(); }");
    assert_eq!(client.diagnostics("a.bp").len(), 1);
    for (added, mistakes) in [("function Ring();", 0), ("function Ring(;;", 1)] {
        client.save("game.bpi", &format!("{DECLARED}{added}\n{}", " ".repeat(mistakes)));
        let found =
            client.report_that("a.bp", |it| (it["diagnostics"] == json!([])) == (mistakes == 0));
        // Even a broken file leaves the library.
        assert_eq!(found.len(), mistakes);
    }
}

#[test]
fn the_setting_mods_makes_folders_modules_of_the_game() {
    let cannon = "blueprint Cannon : Tower {}";
    let mut client = start(&[
        ("scripts/game.bp", "blueprint Tower {}"),
        ("mods/fire/a.bp", cannon),
        ("mods/frost/a.bp", cannon),
    ]);
    client.open("mods/frost/a.bp", "blueprint Cannon : Tower { var Other: Fire.Cannon; }");
    assert!(!client.diagnostics("mods/frost/a.bp").is_empty());
    client.notify(
        "workspace/didChangeConfiguration",
        json!({ "settings": { "bpvm": { "mods": ["mods/fire", "./mods/frost"] } } }),
    );
    assert!(client.report_that("mods/frost/a.bp", |it| it["diagnostics"] == json!([])).is_empty());
    client.open("scripts/game.bp", "blueprint Tower { var Wrong: Fire.Cannon; }");
    assert!(client.diagnostics("scripts/game.bp")[0].to_string().contains("cannot depend on"));
}

#[test]
fn a_mistake_in_declarations_is_shown_in_their_file() {
    let broken = format!("{DECLARED}function Ring(Times: Nothing);");
    let mut client = start(&[
        ("copy.bpi", DECLARED),
        ("copy2.bpi", DECLARED),
        ("game.bpi", "function Ring(Times: Nothing);"),
    ]);
    client.open("a.bp", "");
    assert_eq!(
        covered(
            "function Ring(Times: Nothing);",
            &client.report_that("game.bpi", |_| true)[0]["range"]
        ),
        "Nothing"
    );

    let mut client = start(&[("game.bpi", DECLARED)]);
    client.open("game.bpi", &broken);
    assert_eq!(covered(&broken, &client.diagnostics("game.bpi")[0]["range"]), "Nothing");
    client.open("game.bpi", DECLARED);
    assert!(client.diagnostics("game.bpi").is_empty());
}
