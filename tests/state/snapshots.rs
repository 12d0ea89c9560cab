//! Snapshots: what follows them, and what they do with the host's own things.

use std::collections::HashMap;

use bpvm::{
    ErrorKind, Gameplay, Latent, Obj, Result, Runtime, Snapshot, Stored, Tier, UClass, Vm,
    ufunctions,
};

use crate::{Game, NOTHING, TIERS, assert_fails, fixture};

pub const WORLD: &str = include_str!("fixtures/world.bp");
const FRAMES: usize = 20;

pub fn world_after(frames: usize, tier: Tier) -> Game {
    let mut game = Game::with(Vm::builder().tier(tier), WORLD);
    game.start_main().unwrap();
    game.frames(frames);
    game
}

/// What each frame prints, and the steps, the heap and the hash after it.
fn course(game: &mut Game, frames: usize) -> Vec<(Vec<String>, u64, usize, u64)> {
    let frame = |_| {
        (
            game.frames(1),
            game.statistics().steps,
            game.statistics().heap_bytes,
            game.state_hash().unwrap(),
        )
    };
    (0..frames).map(frame).collect()
}

#[test]
fn what_follows_a_restore_is_what_would_have_followed() -> Result<()> {
    let mut game = world_after(0, Tier::Interp);
    let mut other = Game::with(Vm::builder().tier(Tier::Jit), WORLD);
    let expected = course(&mut world_after(0, Tier::Interp), FRAMES);
    assert!(
        game.has_quit().is_ok_and(|it| !it)
            && expected.iter().map(|it| it.0.len()).sum::<usize>() > 15
    );
    for frame in 0..FRAMES {
        let snapshot = game.snapshot()?;
        other.restore(&Snapshot::from_bytes(&snapshot.to_bytes()?)?)?;
        for game in [&mut other, &mut game] {
            assert_eq!(course(game, FRAMES - frame), expected[frame..], "from frame {frame}");
        }
        game.restore(&snapshot)?;
        game.frames(1);
    }
    assert!(game.has_quit()?);
    Ok(())
}

#[test]
fn a_snapshot_of_the_first_format_goes_on() -> Result<()> {
    let mut game = world_after(4, Tier::Interp);
    let bytes =
        fixture("world-1.snapshot", || game.snapshot().and_then(|it| it.to_bytes()).unwrap());
    let mut other = Game::new(WORLD);
    other.restore(&Snapshot::from_bytes(&bytes)?)?;
    assert_eq!(other.frames(FRAMES), game.frames(FRAMES));
    Ok(())
}

#[test]
fn the_collector_keeps_its_pace() -> Result<()> {
    let script = r#"
        const Filler = [1, 2, 3];
        blueprint Junk { var Numbers = Filler; var Text = "x"; }
        event Main() {
            while true {
                let Seen: Weak<Junk> = new Junk();
                for _Frame in 0..9 {
                    for I in 0..1500 { new Junk(Text: "{I}"); }
                    await NextFrame();
                }
                Print(IsValid(Seen.Get()));
            }
        }"#;
    let mut game = Game::new(script);
    let mut other = Game::new(script);
    game.start_main()?;
    game.frames(12);
    other.restore(&game.snapshot()?)?;
    let expected = course(&mut game, 20);
    assert!(expected.windows(2).any(|pair| pair[1].2 < pair[0].2), "nothing was collected");
    assert_eq!(course(&mut other, 20), expected);
    Ok(())
}

#[test]
fn the_hash_sees_what_scripts_can_reach_and_nothing_else() -> Result<()> {
    let mut game = world_after(4, Tier::Interp);
    let snapshot = game.snapshot()?;
    let hash = game.state_hash()?;
    let guard = game.actors_of("Guard")?[0];
    game.collect_garbage();
    game.is_idle()?;
    game.bind(guard, "OnAlarm", |_, _| Ok(()))?;
    game.export_property(guard, "Rounds")?;
    assert_eq!(game.state_hash()?, hash);
    type Change<'a> = &'a dyn Fn(&mut Vm) -> Result<()>;
    let changes: [Change<'_>; 6] = [
        &|vm| vm.set_property(guard, r#"Rounds["d"]"#, 5),
        &|vm| vm.set_property(guard, "Light.RelativeLocation.Y", 1e-300),
        &|vm| {
            _ = vm.random().fraction();
            Ok(())
        },
        &|vm| vm.press_action(0, "Jump"),
        &|vm| vm.tasks()[1].cancel(vm),
        &|vm| vm.set_time_scale(2.0),
    ];
    for change in changes {
        change(&mut game)?;
        assert_ne!(game.state_hash()?, hash);
        game.restore(&snapshot)?;
        assert_eq!(game.state_hash()?, hash);
    }
    Ok(())
}

#[test]
fn sharing_that_doubles_takes_no_time() -> Result<()> {
    let levels = if cfg!(target_family = "wasm") { "100" } else { "20000" };
    let mut game = Game::new(
        &"function Both(A: function(), B: function()) {} function Rest() {}
        blueprint Knot : Actor { var It: function(); override event BeginPlay() { It = Rest; for _I in 0..LEVELS { It = Both.With(It, It); } } }".replace("LEVELS", levels),
    );
    game.spawn("Knot")?;
    let snapshot = game.snapshot()?;
    let hash = game.state_hash()?;
    let bytes = game.statistics().heap_bytes;
    game.restore(&snapshot)?;
    assert_eq!((game.state_hash()?, game.statistics().heap_bytes), (hash, bytes));
    Ok(())
}

#[test]
fn other_scripts_and_other_natives_are_refused() -> Result<()> {
    let snapshot = world_after(4, Tier::Interp).snapshot()?;
    let mut other = Game::new(&WORLD.replace("9.0", "8.0"));
    assert_fails(other.restore(&snapshot), ErrorKind::Incompatible, "other scripts");
    let mut host = Game::with(Vm::builder().register::<Speaker>(), "");
    Game::new("").restore(&host.snapshot()?)?;
    host.restore(&Game::new("").snapshot()?)?;
    let _speaker = host.create("Speaker")?;
    assert_fails(
        Game::new("").restore(&host.snapshot()?),
        ErrorKind::Incompatible,
        "has a `Speaker`",
    );
    Ok(())
}

#[derive(Stored, Clone, Debug, Default, PartialEq)]
enum Mood {
    #[default]
    Quiet,
    Following(Obj, f32),
    Counting {
        seen: HashMap<String, (i8, char)>,
        next: Option<Box<Mood>>,
    },
}

#[derive(UClass, Default)]
struct Speaker {
    #[uproperty]
    seed: u64,
    #[ustate(stored)]
    mood: Mood,
    #[ustate(stored)]
    playing: Option<Latent<i64>>,
    #[ustate(kept)]
    channel: u32,
    marker: std::marker::PhantomData<u8>,
}

#[ufunctions]
impl Speaker {
    #[ufunction]
    fn play(&mut self, wait: Latent<i64>) {
        self.playing = Some(wait);
    }
}

#[derive(UClass, Default)]
#[ustate(cloned)]
struct Cloning {
    notes: Vec<&'static str>,
}

#[derive(UClass, Default)]
struct Careless {
    socket: u32,
}

fn host(tier: Tier) -> Game {
    let builder =
        Vm::builder().tier(tier).register::<Speaker>().register::<Cloning>().register::<Careless>();
    Game::with(
        builder,
        "blueprint Radio : Speaker { dispatcher OnDone(); event Sing() { Print(await Play()); OnDone.Broadcast(); } }",
    )
}

#[test]
fn each_unreflected_field_is_treated_as_it_is_declared() -> Result<()> {
    let mut game = host(Tier::Interp);
    let speaker = game.create_native::<Speaker>()?;
    let cloning = game.create_native::<Cloning>()?;
    let mood = |object: Obj| Mood::Counting {
        seen: [("a".into(), (-3, 'é'))].into(),
        next: Some(Mood::Following(object, 0.1).into()),
    };
    *game.get_mut(&speaker)? =
        Speaker { seed: u64::MAX, mood: mood(speaker.untyped()), channel: 1, ..Speaker::default() };
    game.get_mut(&cloning)?.notes.push("before");
    let snapshot = game.snapshot()?;
    *game.get_mut(&speaker)? = Speaker { channel: 2, ..Speaker::default() };
    game.get_mut(&cloning)?.notes.push("after");
    game.restore(&snapshot)?;
    let found = game.get(&speaker)?;
    assert_eq!((found.seed, &found.mood, found.channel), (u64::MAX, &mood(speaker.untyped()), 2));
    assert_eq!(game.get(&cloning)?.notes, ["before"]);

    assert_fails(
        snapshot.to_bytes(),
        ErrorKind::Unstorable,
        "`Cloning.notes` is declared `cloned`",
    );
    game.destroy(&cloning)?;
    let mut other = host(Tier::Interp);
    other.restore(&Snapshot::from_bytes(&game.snapshot()?.to_bytes()?)?)?;
    other.collect_garbage();
    assert_eq!(other.state_hash()?, game.state_hash()?);
    let moved = other.find_object("Speaker_0")?;
    let found = other.get(other.cast::<Speaker>(moved)?)?;
    assert_eq!((&found.mood, found.channel), (&mood(moved), 0));
    drop(other.root(moved)?);
    other.collect_garbage();
    assert!(!other.is_valid(moved), "the root was taken over, and then dropped");

    let _careless = game.create("Careless")?;
    assert_fails(game.snapshot(), ErrorKind::Unstorable, "`Careless.socket` is not a property");
    Ok(())
}

#[test]
fn a_latent_native_is_pending_again_and_a_later_one_is_gone() -> Result<()> {
    for tier in TIERS {
        let mut game = host(tier);
        let radio = game.create("Radio")?;
        let token = |vm: &mut Runtime, radio| {
            Ok::<_, bpvm::Error>(vm.get(vm.cast::<Speaker>(radio)?)?.playing.unwrap())
        };
        game.bind(&radio, "OnDone", |runtime, _| {
            runtime.print("done");
            Ok(())
        })?;
        game.call_by_name(&radio, "Sing")?;
        let snapshot = game.snapshot()?;
        let first = token(&mut game, *radio)?;
        first.complete(&mut game, 1)?;
        game.call_by_name(&radio, "Sing")?;
        let later = token(&mut game, *radio)?;
        let later_task = game.tasks()[0];
        game.restore(&snapshot)?;
        assert!(first.complete(&mut game, 2)?);
        game.call_by_name(&radio, "Sing")?;
        assert!(!later.complete(&mut game, 3)? && !later_task.is_running(&game));
        assert_eq!(game.lines(), ["1", "done", "2", "done"]);

        let mut other = host(tier);
        other.restore(&Snapshot::from_bytes(&snapshot.to_bytes()?)?)?;
        let radio = other.find_object("Radio_0")?;
        token(&mut other, radio)?.complete(&mut other, 4)?;
        assert_eq!(other.lines(), ["4"]);
    }
    Ok(())
}

#[test]
fn handles_from_after_a_snapshot_never_come_back() -> Result<()> {
    let mut game = Game::new("blueprint Thing {}");
    let kept = game.create("Thing")?;
    let doomed = game.spawn("Actor")?;
    let snapshot = game.snapshot()?;
    let mut later = Vec::new();
    for round in 0..20 {
        game.destroy(doomed)?;
        game.collect_garbage();
        let made: Vec<_> = (0..round % 7).map(|_| game.create("Thing")).collect::<Result<_>>()?;
        assert!(later.iter().all(|it| !game.is_valid(it)));
        later.extend(made);
        game.restore(&snapshot)?;
        assert!(later.iter().all(|it| !game.is_valid(it)) && game.is_valid(doomed));
    }
    game.collect_garbage();
    assert_eq!(game.name_of(&kept)?, "Thing_0");
    // A file's objects are new, also to the VM that wrote it.
    game.restore(&Snapshot::from_bytes(&snapshot.to_bytes()?)?)?;
    assert!(
        !game.is_valid(&kept)
            && !game.is_valid(doomed)
            && later.iter().all(|it| !game.is_valid(it))
    );
    assert_eq!(game.lines(), NOTHING);
    Ok(())
}

#[test]
fn a_snapshot_can_be_taken_between_the_phases_of_a_frame() -> Result<()> {
    let mut game = Game::new("");
    let actor = game.spawn("Actor")?;
    game.begin_frame(1.0)?;
    game.destroy(actor)?;
    let snapshot = game.snapshot()?;
    for _ in 0..2 {
        assert!(game.get(actor).is_ok());
        game.deliver_input().and_then(|()| game.tick_actors()).and_then(|()| game.run_timers())?;
        game.end_frame()?;
        assert!(game.get(actor).is_err());
        game.restore(&snapshot)?;
    }
    Ok(())
}

#[test]
fn delegates_that_nest_without_end_are_refused() -> Result<()> {
    let mut game = Game::new("function Call(Next: function()) {} function Rest() {}
        blueprint Knot : Actor { var It: function(); override event BeginPlay() { It = Rest; for _I in 0..50000 { It = Call.With(It); } } }");
    game.spawn("Knot")?;
    let words = if cfg!(target_family = "wasm") {
        "nested more than"
    } else {
        "nested more than 50000 deep"
    };
    assert_fails(game.snapshot(), ErrorKind::TooLarge, words);
    Ok(())
}

#[test]
fn a_hash_in_mid_collection_loses_no_object() -> Result<()> {
    let mut game = Game::new("blueprint Holder { var It: Holder; var Many: Array<Holder>;
        function Fill() { It = new Holder(It: new Holder()); for _I in 0..50 { Many.Add(new Holder()); } }
        function Take() { let Old = It; It = Old.It; Old.Destroy(); } }");
    game.set_collector_stress(bpvm::CollectorStress::AlwaysMarking);
    for _ in 0..40 {
        let holder = game.create("Holder")?;
        game.call_by_name(&holder, "Fill")?;
        game.hold_destroyed(true);
        game.call_by_name(&holder, "Take")?;
        game.hold_destroyed(false);
        let hash = game.state_hash()?;
        game.collect_garbage();
        assert_eq!(game.state_hash()?, hash);
        assert!(game.get_property(&holder, "It.Many").is_ok());
    }
    Ok(())
}

#[test]
fn an_object_that_a_limit_left_half_made_shares_no_component_with_its_class() -> Result<()> {
    let mut game = Game::new(
        "blueprint Part {} blueprint Whole { component A: Part(); component B: Part(); }",
    );
    let usual = game.limits();
    let mut limits = usual;
    limits.steps = 1;
    game.set_limits(limits);
    assert!(game.create("Whole").is_err());
    game.set_limits(usual);
    let half = game.objects_of("Whole")?[0];
    assert_eq!(
        [game.export_property(half, "A")?, game.export_property(half, "B")?],
        ["Part_0", "none"]
    );
    let snapshot = game.snapshot()?;
    game.restore(&snapshot)
}
