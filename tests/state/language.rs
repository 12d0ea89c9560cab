//! Lambdas, optionals, enums with data and modules through saves, snapshots and reloads.

use bpvm::{Gameplay, Result, Snapshot, Source};

use crate::saves::migrated;
use crate::{Game, NOTHING, fixture};

const SCRIPT: &str = include_str!("fixtures/language.bp");
const SHOWN: &str = r#"true ["dawn": Calm, "dusk": Saying(Words: ["howl"])] 0 [none, "Grey"]"#;

#[test]
fn saves_of_the_second_format_load_whole() -> Result<()> {
    let mut game = Game::new(SCRIPT);
    let wolf = game.create("Wild.Wolf")?;
    game.call_by_name(&wolf, "Fill")?;
    let bytes = fixture("save-2.sav", || game.save_object(&wolf).unwrap());
    let json = fixture("save-2.json", || game.save_object_json(&wolf).unwrap().into());
    let today = game.save_object_json(&wolf)?;
    for loaded in [
        game.load_object(&bytes)?,
        game.load_object_json(str::from_utf8(&json).unwrap())?,
        game.load_object_json(&today)?,
    ] {
        assert_eq!(loaded.mismatches.len(), 0);
        game.call_by_name(&loaded.object, "Show")?;
        assert_eq!(game.lines(), [SHOWN]);
    }
    Ok(())
}

#[test]
fn a_snapshot_of_the_second_format_goes_on() -> Result<()> {
    let mut game = Game::new(SCRIPT);
    game.start_main()?;
    game.frames(2);
    let bytes =
        fixture("world-2.snapshot", || game.snapshot().and_then(|it| it.to_bytes()).unwrap());
    let mut other = Game::new(SCRIPT);
    other.restore(&Snapshot::from_bytes(&bytes)?)?;
    assert_eq!(other.frames(4), ["timer 5", "5", SHOWN, "timer 1", "1", SHOWN]);
    Ok(())
}

#[test]
fn a_value_becomes_an_optional_and_back_unless_it_is_none() {
    let old = "blueprint P { var A = 0; var B: int?; var C: int? = 1; var D: Array<int>;
        function Fill() { A = 5; B = 6; C = none; D = [7]; } }";
    let new = r#"blueprint P { var A: float?; var B = 0; var C = 9; var D: Array<int?>;
        function Show() { Print("{A} {B} {C} {D}"); } }"#;
    let lines = migrated(old, new);
    assert!(lines[0].contains("P.C"), "{lines:?}");
    assert_eq!(lines[1..], ["5.0 6 9 [7]"]);
}

#[test]
fn entries_and_their_fields_go_by_name() {
    let old = r#"enum E { Gone(N: int), Walk(To: string, Speed: int), Rest } enum Plain { A, B }
        blueprint P { var One: E; var Two: E; var Three: E; var Four: Plain;
        function Fill() { One = E.Walk("home", 2); Two = E.Gone(1); Three = E.Rest; Four = Plain.B; } }"#;
    let new = r#"enum E { Idle, Rest(For: int = 3), @RenamedFrom("Walk") Run(Speed: float, Loud: bool = true, To: string) }
        enum Plain { A(N: int), B(N: int = 4) }
        blueprint P { var One: E; var Two: E; var Three: E; var Four: Plain;
        function Show() { Print("{One} {Two} {Three} {Four}"); } }"#;
    let lines = migrated(old, new);
    assert!(lines[0].contains("Gone"), "{lines:?}");
    assert_eq!(
        lines[1..],
        [r#"Run(Speed: 2.0, Loud: true, To: "home") Idle Rest(For: 3) B(N: 4)"#]
    );
}

#[test]
fn a_type_is_followed_into_a_module_and_out_of_it() {
    let body = |mark: &str| {
        format!(
            r#"{mark} blueprint P {{ var Kind: Class<Object>; function Fill() {{ Kind = P; }} function Show() {{ Print(Kind); }} }}"#
        )
    };
    let moved = |module: &str, former: &str| {
        format!("{module} {}", body(&format!("@RenamedFrom(\"{former}\")")))
    };
    assert_eq!(migrated(&body(""), &moved("module Frost;", "P")), ["Frost.P"]);
    assert_eq!(migrated(&body("module Frost;"), &moved("module Ember;", "Frost.P")), ["Ember.P"]);
    assert_eq!(migrated(&body("module Frost;"), &moved("", "Frost.P")), ["P"]);
}

const BELL: &str = r#"
    blueprint Bell : GameInstance { dispatcher OnRung(); }
    function Ring() { GetGameInstance(Bell).OnRung.Broadcast(); }
    function Listen() {
        let Alarm = GetGameInstance(Bell);
        let Who = "Ada";
        let Times = 2;
        Alarm.OnRung.Bind(() => Print("{Who} hears {Times}"));
        Alarm.OnRung.Bind(() => Print("the dog barks"));
    }"#;

/// The mismatches of an edit to the lambdas that are bound, and what they print after it.
fn rung_after(from: &str, to: &str) -> (Vec<String>, Vec<String>) {
    let mut game = Game::new(BELL);
    game.run("Listen");
    assert!(BELL.contains(from));
    (game.edit(&BELL.replace(from, to)), game.run("Ring"))
}

#[test]
fn a_lambda_follows_its_place_through_an_edit() {
    for (from, to, first) in [
        ("hears", "heard", "Ada heard 2"),
        (
            "let Who = \"Ada\";\n        let Times = 2;",
            "let Times = 2.5; let Who = \"Bob\";",
            "Ada hears 2.0",
        ),
        ("{Who} hears {Times}\"));", "{Times}\")); Print(Who);", "2"),
        (
            "let Times = 2;",
            "let Times = 2; Alarm.OnRung.Bind(() => Print(\"new\"));",
            "Ada hears 2",
        ),
    ] {
        let (mismatches, lines) = rung_after(from, to);
        assert_eq!(mismatches, NOTHING, "{to}");
        assert_eq!(lines, [first, "the dog barks"]);
    }
}

#[test]
fn a_lambda_that_is_gone_or_in_doubt_or_copies_more_is_dropped_and_reported() {
    let first = r#"Alarm.OnRung.Bind(() => Print("{Who} hears {Times}"));"#;
    for (from, to) in [
        (first, "Print(Who); Print(Times);"),
        (first, "Alarm.OnRung.Bind(() => Print(Who)); Alarm.OnRung.Bind(() => Print(Times));"),
        ("{Who} hears", "{Who} {Alarm} hears"),
        ("let Times = 2;", "let Times = [2];"),
    ] {
        let (mismatches, lines) = rung_after(from, to);
        assert!(
            matches!(&mismatches[..], [one] if one.contains("lambda in Listen")),
            "{to}: {mismatches:?}"
        );
        assert_eq!(lines, ["the dog barks"]);
    }
}

#[test]
fn a_table_of_behaviour_is_updated_and_waiting_code_goes_on() -> Result<()> {
    let script = r#"
        struct Spell { var Cast: latent function(int); }
        const Spells = [Spell(N => { await Delay(2.0); Print("fire {N}"); }), Spell(N => Print("ice {N}"))];
        event Main() {
            let Held = Spells[1];
            for Round in 0..4 by 2 { await Spells[0].Cast(Round); await Held.Cast(Round); }
        }"#;
    let mut game = Game::new(script);
    game.start_main()?;
    game.frames(1);
    let edited = script
        .replace("fire", "flame")
        .replace("ice", "frost")
        .replace("let Held", "Print(1); let Held");
    assert_eq!(game.edit(&edited), NOTHING);
    assert_eq!(game.frames(3), ["flame 0", "frost 0", "flame 2", "frost 2"]);
    Ok(())
}

#[test]
fn each_object_hears_of_a_reload_and_gets_its_new_component() -> Result<()> {
    let script = r#"blueprint Brain {} blueprint Smart : Brain {} blueprint Foe { component Mind: Brain; }
        blueprint Mage : Foe { override event PostReload() { Print("{self} {Mind.GetClass()}"); } }"#;
    let mut game = Game::new(script);
    let _mages = [game.create("Mage")?, game.create("Mage")?];
    game.edit(&script.replace("Mage : Foe {", "Mage : Foe { override component Mind: Smart;"));
    assert_eq!(game.lines(), ["Mage_0 Smart", "Mage_1 Smart"]);
    Ok(())
}

#[test]
fn a_mod_of_a_later_load_changes_no_earlier_name_in_a_reload() -> Result<()> {
    let sources = [
        Source::new("game.bp", "use A; function Say() { Print(Word()); }"),
        Source::new("a.bp", "module A; function Word() -> int { return 1; }"),
        Source::new(
            "b.bp",
            "module B; function Word() -> int { return 2; } function Say() { Print(Word()); }",
        ),
    ];
    let mut game = Game::new("");
    game.load(&sources[..2])?;
    game.load(&sources[2..])?;
    game.reload(&sources)?;
    assert_eq!([game.run("Say"), game.run("B.Say")], [["1"], ["2"]]);
    Ok(())
}

#[test]
fn a_subsystem_outlives_levels_with_its_waits_and_timers() -> Result<()> {
    let mut game = Game::new(
        r#"blueprint Quests : Subsystem {
            var Done = 0;
            override event Construct() { SetTimer(() => { Done += 1; }, 2.0); await Delay(3.0); Done += 10; }
        }
        blueprint Town : LevelScript {}
        function Travel() { Print(GetSubsystem(Quests)); OpenLevel(Town); }
        function Show() { Print(GetSubsystem(Quests).Done); }"#,
    );
    for _ in 0..2 {
        assert_eq!(game.run("Travel"), ["Quests_0"]);
        game.frames(2);
        let snapshot = Snapshot::from_bytes(&game.snapshot()?.to_bytes()?)?;
        game.restore(&snapshot)?;
        game.collect_garbage();
    }
    assert_eq!(game.run("Show"), ["11"]);
    Ok(())
}

#[test]
fn a_loop_whose_step_is_edited_is_cancelled_and_reported() -> Result<()> {
    let script =
        |range| format!("event Main() {{ for I in {range} {{ await NextFrame(); Print(I); }} }}");
    for (before, after) in
        [("0..9", "0..9 by 2"), ("0..9 by 2", "0..9"), ("0..9 by 2", "0..9 by 3")]
    {
        let mut game = Game::new(&script(before));
        game.start_main()?;
        assert_eq!(game.frames(1), ["0"]);
        assert_eq!(game.reload_source("game.bp", &script(before))?.mismatches.len(), 0);
        assert_eq!(game.reload_source("game.bp", &script(after))?.mismatches.len(), 1);
        assert_eq!(game.frames(2), NOTHING);
    }
    Ok(())
}

#[test]
fn a_loop_over_an_enum_passes_over_a_removed_entry() -> Result<()> {
    let script = |entries| {
        format!(
            "enum R {{ {entries} }} event Main() {{ for K in R {{ await NextFrame(); Print(K); }} }}"
        )
    };
    let mut game = Game::new(&script("A, B, C, D"));
    game.start_main()?;
    assert_eq!(game.frames(1), ["A"]);
    game.reload_source("game.bp", &script("D, B"))?;
    assert_eq!(game.frames(4), ["B", "D"]);
    Ok(())
}

#[test]
fn binding_lambdas_that_copy_arrays_or_lambdas_costs_steps_in_proportion() -> Result<()> {
    let mut game = Game::new(
        "blueprint Bell { dispatcher OnRung(); }
        function Fill(Count: int) {
            let Tower = new Bell();
            for I in 0..Count {
                let Items = [I];
                let Inner = () => I;
                Tower.OnRung.Bind(() => { Print(Items); });
                Tower.OnRung.Bind(() => { Print(Inner()); });
            }
        }",
    );
    let [few, many] = ["Fill 200", "Fill 2000"].map(|line| {
        game.run(line);
        game.statistics().steps
    });
    assert!(many < 12 * few, "{few} and {many}");
    Ok(())
}
