//! What a reload does to objects.

use bpvm::{Gameplay, Result, Vm};

use crate::{Game, NOTHING, TIERS};

#[test]
fn a_mistake_changes_nothing_and_the_next_edit_applies() -> Result<()> {
    for tier in TIERS {
        let script = r#"blueprint A : Actor { var N = 0; override event Tick(DeltaSeconds: float) { N += 1; Print("old {N}"); } }"#;
        let mut game = Game::with(Vm::builder().tier(tier), script);
        game.spawn("A")?;
        assert_eq!(game.frames(1), ["old 1"]);
        assert_eq!(
            game.reload_source("game.bp", &script.replace("N +=", "M +="))
                .unwrap_err()
                .diagnostics()
                .len(),
            1
        );
        // This one compiles, and would destroy the actor, but its default objects do not fit.
        let mut limits = game.limits();
        limits.heap_bytes = 50_000;
        game.set_limits(limits);
        let large: String = (1..11)
            .map(|n| {
                format!("blueprint B{n} {{ component X: B{0}(); component Y: B{0}(); }}", n - 1)
            })
            .collect();
        let error =
            game.reload_source("game.bp", &format!("blueprint B0 {{}} {large}")).unwrap_err();
        assert!(error.to_string().contains("past its limit"), "{error}");
        assert_eq!(game.frames(1), ["old 2"]);
        assert_eq!(
            (game.edit(&script.replace("old", "new")), game.frames(1)),
            (vec![], vec!["new 3".to_owned()])
        );
        let statistics = game.statistics();
        assert_eq!(
            statistics.compiled_functions(),
            usize::from(cfg!(feature = "jit") && tier == bpvm::Tier::Jit)
        );
    }
    Ok(())
}

#[test]
fn values_migrate_and_untouched_defaults_follow_the_script() {
    let mut game = Game::new(
        r#"enum E { A, B } struct S { var N = 1; var Kind: E; var Gone = "g"; }
        blueprint Part { var Max = 1; var Min = 1; }
        blueprint P : Actor {
            default Scale = Vector(2, 2, 2);
            component Body: Part(Max: 5, Min: 5);
            var Speed = 1; var Hp = 10; var Word = "w"; var Dropped: Array<S>; var All: Map<string, Array<S>>;
            @Transient var Cache = 0;
        }
        function Fill() {
            spawn P();
            let Shared = [S(3, E.B)];
            let It = spawn P(Speed: 2, Hp: 7, Word: "x", Dropped: Shared, All: ["a": Shared, "b": Shared], Cache: 4, Scale: Vector());
            It.Body.Min = 0;
        }"#,
    );
    game.run("Fill");
    let mismatches = game.edit(
        r#"enum E { Z, B, A } struct S { var New = true; var Kind: E; var N = 0.0; }
        blueprint Part { var Max = 1; var Min = 1; }
        @RenamedFrom("P") blueprint Q : Actor {
            default Scale = Vector(3, 3, 3);
            component Body: Part(Max: 6, Min: 6);
            var Added = 9; var Speed = 1.5; @RenamedFrom("Hp") var Health = 20; var Word = 8; var All: Map<string, Array<S>>;
            @Transient var Cache = 0;
        }
        function Show() {
            spawn Q();
            for It in GetActorsOfClass(Q) {
                Print("{It} {It.Scale.X} {It.Body.Max} {It.Body.Min} {It.Added} {It.Speed} {It.Health} {It.Word} {It.Cache} {It.All}");
            }
        }"#,
    );
    assert_eq!(mismatches, ["`P.Word`: `string` cannot become `int`"]);
    let all = r#"["a": [S(New: true, Kind: B, N: 3.0)], "b": [S(New: true, Kind: B, N: 3.0)]]"#;
    let changed = format!("Q_1 0.0 6 0 9 2.0 7 8 4 {all}");
    assert_eq!(
        game.run("Show"),
        ["Q_0 3.0 6 6 9 1.5 20 8 0 []", &changed, "Q_2 3.0 6 6 9 1.5 20 8 0 []"]
    );
}

#[test]
fn bindings_and_timers_follow_their_functions() {
    let mut game = Game::new(
        r#"blueprint Base : Actor { function Hear(N: int) { Print("base {N}"); } }
        blueprint P : Base {
            dispatcher OnPing(N: int);
            var Lost: Timer;
            function Ring(Word: string) { Print("old {Word}"); }
            function Gone() {}
            function Changed(N: int) {}
            override event BeginPlay() {
                OnPing.Bind(Gone); OnPing.Bind(Hear); OnPing.Bind(Changed); OnPing.Bind(Ring.With("bound"));
                SetTimer(Ring.With("timer"), 2.0, Looping: true);
                Lost = SetTimer(Gone, 1.0, Looping: true);
            }
        }
        function Begin() { spawn P(); }"#,
    );
    game.run("Begin");
    assert_eq!(game.frames(3), ["old timer"]);
    let mismatches = game.edit(
        r#"blueprint Base : Actor { function Hear(N: int) { Print("base {N}"); } }
        blueprint P : Base {
            @RenamedFrom("OnPing") dispatcher OnPong(N: int);
            var Lost: Timer;
            @RenamedFrom("Ring") function Chime(Word: string) { Print("new {Word}"); }
            function Changed(N: string) {}
            override function Hear(N: int) { Print("child {N}"); }
        }
        function Ping() { let It = GetActorsOfClass(P)[0]; It.OnPong.Broadcast(1); Print(It.Lost.IsActive()); }"#,
    );
    assert_eq!(
        mismatches,
        [
            "`P.OnPing`: the function `Gone` is gone",
            "`P.OnPing`: the function `Changed` has other parameters",
            "`Alarm.OnDue`: the function `Gone` is gone"
        ]
    );
    assert_eq!(
        [game.run("Ping"), game.frames(1)].concat(),
        ["child 1", "new bound", "false", "new timer"]
    );
}

#[test]
fn objects_of_a_removed_class_end_under_their_old_code() {
    let holder = "blueprint Holder : Actor { var Target: Actor; var Seen: Weak<Actor>; }";
    let mut game = Game::new(&format!(
        r#"{holder} blueprint Plain {{}} blueprint Rules : GameMode {{}}
        blueprint Foe : Pawn {{
            override event BeginPlay() {{ defer {{ Print("cleaned up"); }} await Delay(9.0); }}
            override event EndPlay() {{ Print("{{self}} ends"); }}
        }}
        function Begin() {{
            new Plain();
            let It = spawn Foe();
            spawn Holder(Target: It, Seen: It, Owner: It);
            spawn Rules(PawnClass: Foe);
        }}"#
    ));
    game.run("Begin");
    let show = r#"blueprint Rules : GameMode {} function Show() {
        let It = GetActorsOfClass(Holder)[0];
        Print("{It.Target} {IsValid(It.Target)} {It.Seen.Get()} {It.Owner} {GetActorsOfClass(Pawn)} {GetActorsOfClass(Rules)[0].PawnClass}");
    }"#;
    assert_eq!(
        game.edit(&format!("{holder} {show}")),
        [
            "`Foe`: the class is gone, abstract, or on another Rust class, so its objects were destroyed",
            "`Rules.PawnClass`: a reload has removed the class"
        ]
    );
    assert_eq!(game.run("Show"), ["Foe_0 ends", "cleaned up", "Foe_0 false none Foe_0 [] none"]);
    assert_eq!(game.frames(10), NOTHING);
}

#[test]
fn what_keeps_coming_back_as_it_ends_is_ended_for_good() -> Result<()> {
    let mut game =
        Game::new("blueprint Hydra : Actor { override event EndPlay() { spawn Hydra(); } }");
    game.spawn("Hydra")?;
    assert!(game.edit("blueprint Hydra {}")[0].ends_with("(9 times)"));
    assert_eq!(game.actors_of("Actor")?, []);
    Ok(())
}

#[test]
fn components_and_ticks_come_and_go() -> Result<()> {
    let part = r#"blueprint Part : ActorComponent { var N = 0;
        override event Construct() { Print("construct {N}"); }
        override event BeginPlay() { Print("begin {N}"); }
        override event Tick(DeltaSeconds: float) { Print("tick {N}"); }
        override event EndPlay() { Print("end {N}"); } }"#;
    let mut game = Game::new(&format!("{part} blueprint P : Actor {{ component A: Part(N: 1); }}"));
    game.spawn("P")?;
    assert_eq!(game.frames(1), ["construct 1", "begin 1", "tick 1"]);
    let ticking = r#"blueprint P : Actor { component B: Part(N: 2); override event Tick(DeltaSeconds: float) { Print(B.N); } }"#;
    assert_eq!(
        game.edit(&format!("{part} {ticking}")),
        ["`Part`: its owner has no such component any more, so it was destroyed"]
    );
    assert_eq!(game.frames(1), ["end 1", "construct 2", "begin 2", "2", "tick 2"]);
    game.edit("blueprint Part : ActorComponent {} blueprint P : Actor { component B: Part(); }");
    assert!(game.is_idle()?);
    Ok(())
}

#[test]
fn reloading_again_and_again_leaves_nothing_behind() -> Result<()> {
    let mut game = crate::snapshots::world_after(4, bpvm::Tier::Interp);
    let mut sizes = Vec::new();
    for round in 0..6 {
        let extra = if round % 2 == 0 { r#"blueprint Extra { var Text = "text"; }"# } else { "" };
        assert_eq!(game.edit(&format!("{extra} {}", crate::snapshots::WORLD)), NOTHING);
        sizes.push((
            game.statistics().heap_bytes,
            game.object_count(),
            game.snapshot()?.to_bytes()?.len(),
        ));
    }
    assert_eq!(sizes[2..4], sizes[4..6]);
    assert_eq!(game.frames(20), crate::snapshots::world_after(4, bpvm::Tier::Interp).frames(20));
    Ok(())
}

#[test]
fn nothing_ends_for_scripts_whose_objects_would_not_fit() -> Result<()> {
    let mut game = Game::new(
        "blueprint Gone : Actor {} blueprint Many : Actor {} function Fill() { spawn Gone(); for _I in 0..500 { spawn Many(); } }",
    );
    game.run("Fill");
    let mut limits = game.limits();
    limits.heap_bytes = 300_000;
    game.set_limits(limits);
    let wide: String = (0..100).map(|number| format!("var V{number}: int;")).collect();
    assert!(
        game.reload_source("game.bp", &format!("blueprint Many : Actor {{ {wide} }}")).is_err()
    );
    assert_eq!(game.actors_of("Actor")?.len(), 501);
    Ok(())
}

#[test]
fn objects_go_with_their_handles_when_an_old_name_is_used_again() -> Result<()> {
    let mut game = Game::new("blueprint Enemy : Actor {}");
    let enemy = game.spawn("Enemy")?;
    let class = game.find_class("Enemy")?;
    game.edit(r#"@RenamedFrom("Enemy") blueprint Grunt : Actor {} blueprint Enemy : Actor {}"#);
    assert!(game.class_of(enemy)? == class && game.name_of(enemy)? == "Grunt_0");
    assert_eq!((game.actors_of("Grunt")?, game.actors_of("Enemy")?), (vec![enemy], vec![]));
    Ok(())
}

#[test]
fn a_value_that_only_equals_its_default_is_not_at_it() {
    let script = r#"blueprint P : Actor { var Zero = 0.0; var Tag: name = "a"; var Order = [1: 1, 2: 2]; var Word = "old"; }
        function Fill() { spawn P(Zero: -0.0, Tag: "A", Order: [2: 2, 1: 1], Word: "OLD".ToLower()); }
        function Show() { for It in GetActorsOfClass(P) { Print("{It.Zero} {It.Tag} {It.Order} {It.Word}"); } }"#;
    let mut game = Game::new(script);
    game.run("Fill");
    game.edit(&script.replace("old", "new"));
    assert_eq!(game.run("Show"), ["-0.0 A [2: 2, 1: 1] new"]);
}
