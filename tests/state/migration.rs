//! Snapshots that are loaded into changed scripts.

use bpvm::{Gameplay, Latent, Result, Snapshot, Tier, Vm, ufunction};

use crate::snapshots::world_after;
use crate::{Game, NOTHING, TIERS, fixture};

const WORLD: &str = include_str!("fixtures/world.bp");

fn file_of(game: &mut Game) -> Result<Snapshot> {
    Snapshot::from_bytes(&game.snapshot()?.to_bytes()?)
}

#[test]
fn a_comment_loses_nothing_in_either_format() -> Result<()> {
    let first = Snapshot::from_bytes(&fixture("world-1.snapshot", Vec::new))?;
    for (tier, snapshot) in
        TIERS.into_iter().zip([first, file_of(&mut world_after(4, Tier::Interp))?])
    {
        let mut game = world_after(4, Tier::Interp);
        let mut patched = Game::with(Vm::builder().tier(tier), &format!("// A patch.\n{WORLD}"));
        assert!(patched.restore(&snapshot).is_err());
        assert_eq!(patched.migrate(&snapshot)?.to_string(), "reloaded");
        assert_eq!(patched.frames(20), game.frames(20));
    }
    Ok(())
}

const BEFORE: &str = r#"
    enum Mood { Calm, Wild }
    blueprint Lamp : ActorComponent { var Watts = 1; }
    blueprint Ghost : Actor { component Glow: Lamp; override event BeginPlay() { await Delay(50.0); } }
    blueprint Imp : Actor {
        var Health = 10;
        var Speed = 1;
        var Title = "imp";
        var Mood = Mood.Calm;
        var Friend: Actor;
        component Old: Lamp;
        event Pace() { var Steps = 0; while true { await Delay(1.0); Steps += 1; Print("step {Steps}"); } }
        event Doze() { await Delay(2.0); Print("awake"); }
    }
    event Main() {
        let Hero = spawn Imp(Health: 7, Title: "boss", Mood: Mood.Wild, Friend: spawn Ghost());
        Hero.Pace();
        Hero.Doze();
        SetTimer(() => Print("ring {Hero}"), 2.0);
        await Delay(3.0);
        Print("{Hero.Health} {Hero.Speed} {Hero.Mood} {IsValid(Hero.Friend)} {Hero.GetComponents(Lamp).Len()}");
    }"#;

#[test]
fn it_follows_the_rules_of_a_reload_and_gives_its_reports() -> Result<()> {
    let edits: [&[(&str, &str)]; 9] = [
        &[("Print(\"ring", "Print(\"rang")],
        &[("Speed = 1", "Speed = 4"), ("Health = 10", "Health = 20")],
        &[("var Title = \"imp\"", "var Title = 0"), ("Title: \"boss\", ", "")],
        &[("Calm, Wild", "Sad, Wild, Calm"), ("Print(\"step", "Print(\"pace")],
        &[
            ("blueprint Ghost", "@RenamedFrom(\"Ghost\") blueprint Spirit"),
            ("spawn Ghost", "spawn Spirit"),
        ],
        &[("blueprint Ghost", "blueprint Spirit"), ("spawn Ghost", "spawn Spirit")],
        &[("component Old: Lamp;", "component A: Lamp; component B: Lamp;")],
        &[("event Doze() { await Delay(2.0);", "event Doze() {")],
        &[("await Delay(3.0);", "await NextFrame();")],
    ];
    for edit in edits {
        let after = edit.iter().fold(BEFORE.to_owned(), |text, (old, new)| text.replace(old, new));
        let mut reloaded = Game::new(BEFORE);
        reloaded.start_main()?;
        reloaded.frames(1);
        let snapshot = file_of(&mut reloaded)?;
        let mut migrated = Game::new(&after);
        let mut reports = [
            reloaded.edit(&after),
            migrated.migrate(&snapshot)?.mismatches.iter().map(ToString::to_string).collect(),
        ];
        reports[0].sort();
        reports[1].sort();
        assert_eq!(reports[0], reports[1], "{edit:?}");
        assert_eq!(migrated.frames(3), reloaded.frames(3), "{edit:?}");
        assert_eq!(migrated.main_task()?.is_some(), reloaded.main_task()?.is_some(), "{edit:?}");
        let again = file_of(&mut migrated)?;
        Game::new(&after).restore(&again)?;
    }
    Ok(())
}

#[test]
fn a_damaged_file_or_other_scripts_altogether_panic_nothing() -> Result<()> {
    let bytes = world_after(4, Tier::Interp).snapshot()?.to_bytes()?;
    let mut empty = Game::new("");
    assert!(!empty.migrate(&Snapshot::from_bytes(&bytes)?)?.mismatches.is_empty());
    assert_eq!(empty.frames(20), NOTHING);
    let mut refused = 0;
    for position in (20..bytes.len() - 4).step_by(bytes.len() / 150) {
        let mut damaged = bytes.clone();
        damaged[position] ^= 1 << (position % 3);
        let (sealed, checksum) = damaged.split_last_chunk_mut::<4>().unwrap();
        *checksum = crc32fast::hash(sealed).to_le_bytes();
        let mut game = Game::new(
            &WORLD.replace("var Ticks = 0;", "var Ticks = 0.0;").replace("await Delay(4.0);", ""),
        );
        let hash = game.state_hash()?;
        if Snapshot::from_bytes(&damaged).and_then(|snapshot| game.migrate(&snapshot)).is_err() {
            assert_eq!(game.state_hash()?, hash);
            refused += 1;
        }
        for _ in 0..3 {
            _ = game.tick(1.0);
        }
    }
    assert!(refused > 20, "{refused}");
    Ok(())
}

#[ufunction]
fn ask(#[context] open: &mut Vec<Latent<i64>>, answer: Latent<i64>) {
    open.push(answer);
}

#[test]
fn a_latent_outside_the_vm_is_stored_and_found_again() -> Result<()> {
    let script = "event Quiz() { Print(await Ask()); }";
    let world = |script: &str| Game::with(Vm::builder().register::<ask>(), script);
    let mut first = world(script);
    let mut open = Vec::<Latent<i64>>::new();
    first.with_context(&mut open, |it| it.call_by_name(None, "Quiz"))?;
    let bits = open[0].to_bits(&first).unwrap();
    let snapshot = file_of(&mut first)?;
    for script in [script.to_owned(), script.replace("Ask())", "Ask()); Print(\"end\")")] {
        let mut second = world(&script);
        assert!(Latent::<i64>::from_bits(&second, bits).is_none());
        second.migrate(&snapshot)?;
        assert!(Latent::<String>::from_bits(&second, bits).is_none());
        Latent::<i64>::from_bits(&second, bits).unwrap().complete(&mut second, 42)?;
        assert_eq!(second.lines()[0], "42");
        assert!(Latent::<i64>::from_bits(&second, bits).is_none());
    }
    Ok(())
}
