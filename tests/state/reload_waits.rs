//! What a reload does to code that is waiting.

use bpvm::{Gameplay, Latent, Result, Runtime, Source, Vm, ufunction};

use crate::{Game, TIERS};

/// Runs `Go` for so many frames, edits it, and gives the mismatches and all that follows.
#[track_caller]
fn edited(script: &str, frames: usize, edits: &[(&str, &str)]) -> Vec<String> {
    let new = edits.iter().fold(script.to_owned(), |script, (from, to)| {
        assert!(script.contains(from), "`{from}` is not there");
        script.replace(from, to)
    });
    let [first, second] = TIERS.map(|tier| {
        let mut game = Game::with(Vm::builder().tier(tier), script);
        game.run("Go");
        game.frames(frames);
        [game.edit(&new), game.frames(6)].concat()
    });
    assert_eq!(first, second);
    first
}

const CANCELLED: &str = "`Go`: its wait does not match the new code, so it was cancelled";

const LOOP: &str = r#"event Go() {
    defer { Print("old end"); }
    var Sum = 10;
    for I in 0..3 { await Delay(1.0); Sum += I; Print("old {Sum}"); }
}"#;

#[test]
fn a_loop_goes_on_in_the_new_code_with_its_locals() {
    assert_eq!(edited(LOOP, 1, &[("old", "new")]), ["new 11", "new 13", "new end"]);
    assert_eq!(
        edited(LOOP, 2, &[("Sum = 10", "Sum = 0.0"), ("1.0", "2.0")]),
        ["old 13.0", "old end"]
    );
    let unread = ("var Sum", "let Text = \"t\"; Print(Text); var Sum");
    assert_eq!(edited(LOOP, 2, &[unread]), ["old 13", "old end"]);
}

#[test]
fn a_wait_that_does_not_match_is_cancelled_under_the_old_code() {
    let needs_more =
        [("old", "new"), ("var Sum", "var Step = 2; var Sum"), ("+= I", "+= I * Step")];
    let other_type = [("old", "new"), ("= 10", "= \"\""), ("+= I", "+= \"{I}\"")];
    let other_wait = [("old", "new"), ("Delay(1.0)", "NextFrame()")];
    let removed = [("Go", "Other")];
    for edits in [&needs_more[..], &other_type, &other_wait, &removed] {
        assert_eq!(edited(LOOP, 1, edits), [CANCELLED, "old end"]);
    }
}

#[test]
fn a_wait_is_found_again_among_others_like_it() {
    let script =
        r#"event Go() { Print(1); await Delay(1.0); Print(2); await Delay(1.0); Print(3); }"#;
    assert_eq!(edited(script, 1, &[("Print(1);", "Print(0); await Delay(1.0); Print(1);")]), ["3"]);
    assert_eq!(
        edited(script, 0, &[("Print(3);", "Print(3); await Delay(1.0); Print(4);")]),
        ["2", "3", "4"]
    );
    assert_eq!(edited(script, 1, &[("Print(1); await Delay(1.0);", "")]), ["3"]);
    assert_eq!(edited(script, 0, &[("Print(1); await Delay(1.0);", "")]), [CANCELLED]);
}

#[test]
fn an_unchanged_event_goes_on_while_its_types_change() {
    let script = r#"
        struct S { var N = 1; }
        blueprint Bell : Actor { dispatcher OnRung(With: S); override event BeginPlay() { await Delay(2.0); OnRung.Broadcast(S()); } }
        function Pair(A: S, B: S) { Print("{A} {B}"); }
        event Go() {
            var All = ["a": S(), "b": S(), "c": S(), "d": S()];
            All.Remove("a");
            for Key, Value in All {
                if Key == "b" { Pair(All[Key], await (spawn Bell()).OnRung); } else { Print("{Key} {Value}"); }
            }
        }"#;
    let lines = edited(script, 1, &[("var N = 1;", r#"var Word = "w"; var N = 2.0;"#)]);
    assert_eq!(
        lines,
        [
            r#"S(Word: "w", N: 1.0) S(Word: "w", N: 2.0)"#,
            r#"c S(Word: "w", N: 1.0)"#,
            r#"d S(Word: "w", N: 1.0)"#
        ]
    );
}

#[test]
fn an_awaited_call_that_does_not_match_is_called_again() {
    let script = r#"
        latent function Walk(Goal: string) -> string { defer { Print("stop"); } Print("to {Goal}"); await Delay(3.0); return Goal; }
        event Go() {
            select {
                case await Delay(9.0) {}
                case let Place = await Walk("home") { Print("at {Place}"); }
                case await Delay(8.0) {}
            }
        }"#;
    let again =
        "`Walk`: its wait does not match the new code, so it was cancelled and called again";
    for wait in ["await NextFrame();", ""] {
        let edits = [
            ("await Delay(3.0);", wait),
            ("Goal: string", "Goal: string, Mark: string = \"!\""),
            ("return Goal", "return Goal + Mark"),
        ];
        assert_eq!(edited(script, 1, &edits), [again, "stop", "to home", "stop", "at home!"]);
    }
    let lines = edited(
        script,
        1,
        &[("Goal: string", "Goal: int"), ("return Goal", "return \"\""), ("\"home\"", "1")],
    );
    assert_eq!(
        lines,
        ["`Walk`: its wait does not match the new code, so it was cancelled, with `Go`", "stop"]
    );
}

#[test]
fn the_game_goes_on_without_a_cancelled_main() -> bpvm::Result<()> {
    let mut game = Game::new("event Main() { await Delay(9.0); }");
    game.start_main()?;
    assert_eq!(game.edit("event Main() { await NextFrame(); }").len(), 1);
    assert_eq!((game.has_quit()?, game.main_task()?), (false, None));
    Ok(())
}

#[test]
fn a_result_that_the_new_code_does_not_take_is_dropped() -> bpvm::Result<()> {
    let script = "blueprint Door { latent function Open() -> int { await Delay(1.0); return 1; } }
        blueprint Chest { latent function Open() { await Delay(1.0); } }
        latent function Now() -> int { return 2; }
        event Go() { await (new Door()).Open(); Print(await Now()); }";
    for script in [script, &script.replace("await Now()", "2")] {
        let mut game = Game::new(script);
        game.run("Go");
        game.edit(&script.replace("new Door", "new Chest"));
        assert_eq!(game.frames(1), ["2"]);
        let snapshot = game.snapshot()?;
        game.restore(&snapshot)?;
    }
    Ok(())
}

#[bpvm::ufunction(method)]
fn echo(_text: &str, _wait: bpvm::Latent) {}

#[test]
fn a_latent_method_of_a_value_goes_on_waiting() -> bpvm::Result<()> {
    let script = r#"event Go() { await "a".Echo(); } function Echo() {}"#;
    let mut game = Game::with(Vm::builder().register::<echo>(), script);
    game.run("Go");
    let snapshot = game.snapshot()?;
    game.restore(&snapshot)?;
    assert_eq!((game.edit(script).len(), game.tasks().len()), (0, 1));
    Ok(())
}

#[test]
fn a_local_whose_object_is_not_of_its_new_class_does_not_match() {
    let script = "blueprint A {} blueprint B {} event Go() { let It = new A(); await Delay(1.0); Print(It); }";
    assert_eq!(edited(script, 0, &[("new A", "new B")]), [CANCELLED]);
    assert_eq!(edited(script, 0, &[("It = new A", "It: Object = new B")]), ["A_0"]);
}

#[test]
fn all_that_a_reload_runs_gets_the_context() -> Result<()> {
    type Log = Vec<String>;

    #[ufunction]
    fn note(#[context] log: &mut Log, text: String) {
        log.push(text);
    }

    #[ufunction(on_cancel = stop_clip)]
    fn play_clip(_done: Latent) {}

    fn stop_clip(runtime: &mut Runtime, _done: Latent) -> Result<()> {
        runtime.context::<Log>()?.push("cancelled".to_owned());
        Ok(())
    }

    let old = r#"blueprint Kept : Actor { }
        blueprint Gone : Actor { override event EndPlay() { Note("ends"); } }
        event Go() { spawn Kept(); spawn Gone(); defer { Note("defers"); } await PlayClip(); }"#;
    let new = r#"blueprint Kept : Actor { component Added: Part; }
        blueprint Part : ActorComponent {
            override event Construct() { Note("constructs"); }
            override event BeginPlay() { Note("begins"); }
        }"#;
    for tier in TIERS {
        let builder = Vm::builder().tier(tier).register::<note>().register::<play_clip>();
        let mut game = Game::with(builder, old);
        let mut log = Log::new();
        game.run("Go");
        game.reload_with_context(&mut log, &[Source::new("game.bp", new)])?;
        log.sort();
        assert_eq!(log, ["begins", "cancelled", "constructs", "defers", "ends"]);
        assert!(game.lines().is_empty() && game.context::<Log>().is_err());
    }
    Ok(())
}

#[test]
fn a_removed_wait_is_not_taken_for_an_added_one_further_on() {
    let script = r#"latent function Say(Text: string) { await Delay(1.0); Print(Text); }
        event Go() { await Say("B"); await Say("C"); Print("reward"); Print("end"); }"#;
    let edits =
        [(r#"await Say("B");"#, ""), (r#"Print("end")"#, r#"await Say("D"); Print("end")"#)];
    assert_eq!(edited(script, 0, &edits), [CANCELLED]);
    assert_eq!(edited(script, 1, &edits), ["C", "reward", "D", "end"]);
}

#[test]
fn arms_that_change_places_do_not_run_each_others_blocks() {
    let short = r#"case await Delay(1.0) { Print("short"); }"#;
    let long = r#"case await Delay(60.0) { Print("long"); }"#;
    let arms = format!("{short} {long}");
    let swapped = format!("{long} {short}");
    let script = format!("event Go() {{ select {{ {arms} }} }}");
    assert_eq!(edited(&script, 0, &[(&arms, &swapped)]), [CANCELLED]);
    assert_eq!(edited(&script, 0, &[("short", "quick")]), ["quick"]);
}
