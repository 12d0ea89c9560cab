//! Mods: what they may do, and what they cannot do to the game or to each other.

use std::sync::mpsc::channel;

use bpvm::{
    Gameplay, MemoryStore, Mod, ModState, Module, Permissions, Result, SaveStore, Source, Tier,
    UClass, Value, Vm, ufunction, ufunctions,
};

use crate::{in_every_mode, limit_steps, logged};

const GAME: &str = r#"
    blueprint Tower : Actor {
        var Shots = 0;
        function Damage() -> int { return 1; }
        override event PostReload() { Print("reloaded {self}"); }
    }
    function Total() -> int { return GetActorsOfClass(Tower).Map(It => It.Damage()).Sum(); }
    function SpawnAll() { for Kind in GetChildClasses(Tower) { spawn Kind(); } }"#;

fn named(name: &str, text: &str) -> Mod {
    Mod::new(name, &[Source::new("mod.bp", text)])
}

fn tower(name: &str, damage: &str) -> Mod {
    named(
        name,
        &format!(
            "blueprint Cannon : Tower {{ override function Damage() -> int {{ return {damage}; }} }} function Total() -> int {{ return 0; }}"
        ),
    )
}

#[test]
fn mods_with_the_same_names_come_and_go_alone() {
    logged(&Module::new(), GAME, |vm, log| {
        vm.spawn("Tower")?;
        assert_eq!(vm.eval("Total()")?, Value::Int(1));
        vm.load_mod(tower("frost-bite", "10"))?;
        vm.load_mod(tower("Fire", "100"))?;
        assert_eq!(vm.eval("SpawnAll(); Total()")?, Value::Int(111));
        vm.eval("Fire.Cannon_0.Shots = 5;")?;
        vm.reload_mod(tower("Fire", "200"))?;
        log.expect(&["reloaded Fire.Cannon_0"]);
        assert!(vm.reload_mod(tower("Fire", "oops")).is_err());
        assert_eq!(vm.eval("Total() + Fire.Cannon_0.Shots")?, Value::Int(216));
        let unloaded = vm.unload_mod("frost-bite")?;
        assert!(unloaded.to_string().contains("FrostBite.Cannon"), "{unloaded}");
        assert_eq!(vm.eval("Total()")?, Value::Int(201));
        assert_eq!(Vec::from_iter(vm.mod_names()), ["Fire"]);
        assert!(vm.unload_mod("FrostBite").is_err() && vm.load_mod(tower("fire", "1")).is_err());
        vm.reload_source("test.bp", GAME)?;
        log.expect(&["reloaded Tower_0", "reloaded Fire.Cannon_0"]);
        Ok(())
    });
}

#[test]
fn a_mod_that_does_not_compile_is_left_out_until_it_does() {
    in_every_mode(&Module::new(), GAME, |vm| {
        let user = || named("User", "use Base; function Twice() -> int { return Value() * 2; }");
        let base = || {
            named(
                "Base",
                "function Value() -> int { return 4; } function Back() -> int { return User.Twice(); }",
            )
        };
        assert!(vm.load_mod(user()).is_err());
        let report = vm.load_mods([
            named("Broken", "function F( {"),
            base(),
            named("Tower", ""),
            named("9", ""),
            named("Needy", "use Broken;"),
        ]);
        let mut left_out: Vec<_> = report.left_out.iter().map(|it| &*it.name).collect();
        left_out.sort_unstable();
        assert_eq!(left_out, ["9", "Broken", "Needy", "Tower"]);
        assert_eq!(vm.eval("Base.Back()")?, Value::Int(8));
        vm.unload_mod("Base")?;
        assert_eq!(vm.mod_state("User"), Some(ModState::LeftOut));
        vm.load_mod(base())?;
        assert_eq!(vm.mod_state("User"), Some(ModState::Running));
        assert!(vm.load_source("late.bp", "function F() -> int { return Base.Value(); }").is_err());
        Ok(())
    });
}

#[test]
fn nothing_that_a_mod_declares_changes_the_game_or_another_mod() {
    let game = "blueprint Session : GameInstance {} blueprint Old : Actor { var Mark = 1; } function Kind() -> string { return \"{GetGameInstance()} {FindClass(\"Intruder\")}\"; }";
    in_every_mode(&Module::new(), game, |vm| {
        vm.load_mod(named("Quiet", "function Size() -> int { return Abs(-2); }"))?;
        let text = "blueprint Intruder : Session {} @RenamedFrom(\"Old\") blueprint Heir : Actor {} function Abs(N: int) -> int { return 0; } function Main() {}";
        vm.load_mod(named("Loud", text))?;
        vm.spawn("Old")?;
        vm.reload_source("test.bp", &game.replace("Old", "Other"))?;
        assert_eq!(
            vm.eval("\"{Kind()} {Quiet.Size()} {GetActorsOfClass(Actor)}\"")?,
            Value::String("Session_0 none 2 []".into())
        );
        assert!(vm.find_function("Main").is_err());
        Ok(())
    });
}

#[derive(UClass, Default)]
struct Vault {
    #[uproperty]
    gold: i64,
}

#[ufunctions]
impl Vault {
    #[ufunction]
    fn empty(&mut self) {
        self.gold = 0;
    }
}

#[ufunction(category = "Cheats")]
fn win() {}

#[ufunction]
fn wave() {}

#[test]
fn a_mod_uses_only_the_natives_that_it_is_allowed() {
    let natives = Module::new().register::<Vault>().register::<win>().register::<wave>();
    in_every_mode(&natives, "blueprint Bank { var Safe: Vault; }", |vm| {
        let strict = Permissions::all().deny_category("Cheats").deny_class("Vault");
        for line in [
            "Win();",
            "let F = Win;",
            "new Vault();",
            "B.Safe.Empty();",
            "B.Safe.Gold = 1;",
            "new Bank(Safe: none).Safe.Gold += 1;",
        ] {
            let error = vm
                .load_mod(
                    named("Thief", &format!("function F(B: Bank) {{ {line} }}"))
                        .permissions(strict.clone()),
                )
                .unwrap_err();
            assert!(error.to_string().contains("the mod `Thief` may not use"), "{line}: {error}");
        }
        assert!(
            vm.load_mod(named("Thief", "blueprint Mine : Vault {}").permissions(strict.clone()))
                .is_err()
        );
        assert!(
            vm.load_mod(
                named("Thief", "function F() { Wave(); }").permissions(Permissions::library())
            )
            .is_err()
        );
        assert!(vm.load_mod(named("Thief", "function F() { let Find = FindClass; }")).is_err());
        let text = r#"function F() -> string { Wave(); return "{FindClass("Vault")} {GetChildClasses(Object).Any(It => "{It}" == "Vault")} {FindClass("Bank")}"; }"#;
        vm.load_mod(named("Thief", text).permissions(strict))?;
        assert_eq!(vm.eval("Thief.F()")?, Value::String("none false Bank".into()));
        assert_eq!(vm.eval("FindClass(\"Vault\") != none")?, Value::Bool(true));
        Ok(())
    });
}

#[test]
fn a_mod_that_loops_is_stopped_and_the_others_tick() {
    let ticker = |body: &str| {
        format!(
            "blueprint Cannon : Tower {{ override event Tick(Seconds: float) {{ Shots += 1; {body} }} }} function Deep() {{ Deep(); }}"
        )
    };
    logged(&Module::new(), GAME, |vm, log| {
        limit_steps(vm, 100_000);
        vm.load_mod(named("Bad", &ticker("while true { try { while true {} } catch {} }")))?;
        vm.load_mod(named(
            "Deep",
            &ticker("Deep.Deep();")
                .replace("function Deep() { Deep(); }", "function Down() { Down(); }")
                .replace("Deep.Deep", "Down"),
        ))?;
        vm.load_mod(named("Good", &ticker("for I in 0..5000 {}")))?;
        vm.eval("SpawnAll();")?;
        let before = vm.snapshot()?;
        for _ in 0..3 {
            vm.tick(0.1)?;
        }
        log.expect(&[
            "ModStopped: the mod `Bad` has been stopped: it used up its 10000 steps",
            "ModStopped: the mod `Deep` has been stopped",
        ]);
        assert_eq!(
            vm.eval("[Bad.Cannon_0.Shots, Good.Cannon_0.Shots]")?,
            Value::Array(vec![Value::Int(1), Value::Int(3)])
        );
        let after = vm.snapshot()?;
        vm.restore(&before)?;
        assert_eq!(vm.mod_state("Bad"), Some(ModState::Running));
        vm.restore(&after)?;
        assert_eq!(vm.mod_state("Bad"), Some(ModState::Stopped));
        vm.reload_mod(named("Bad", &ticker("")))?;
        log.expect(&["reloaded Bad.Cannon_0"]);
        vm.tick(0.1)?;
        assert_eq!(vm.eval("Bad.Cannon_0.Shots")?, Value::Int(2));
        Ok(())
    });
}

#[test]
fn a_mod_is_stopped_in_a_wait_a_timer_and_a_call_from_the_game() {
    let text = r#"
        blueprint Cannon : Tower {
            override event BeginPlay() { SetTimer(() => Print("timer"), 0.15); await Delay(0.1); while true {} }
            override function Damage() -> int { return 1; }
        }"#;
    let game = format!(
        "{GAME} function Careful() -> int {{ try {{ return Total(); }} catch {{ return -1; }} }}"
    );
    logged(&Module::new(), &game, |vm, log| {
        vm.load_mod(named("Bad", text).steps(500))?;
        assert_eq!(vm.eval("SpawnAll(); Careful()")?, Value::Int(1));
        vm.tick(0.1)?;
        vm.tick(0.1)?;
        log.expect(&["ModStopped: the mod `Bad` has been stopped: it used up its 500 steps"]);
        assert_eq!(vm.eval("Careful()")?, Value::Int(-1));
        vm.unload_mod("Bad")?;
        assert_eq!(vm.eval("Careful()")?, Value::Int(0));
        Ok(())
    });
}

#[test]
fn each_way_into_a_mod_is_paid_from_its_share() {
    let game = r#"
        interface Usable { function Use() -> int; }
        blueprint Part { var Hook: function() -> int; dispatcher OnPoke(); function Work() -> int { return 0; } latent function Rest() {} }
        event Try(Way: int) {
            let Kind = GetChildClasses(Part)[0];
            let It = new Kind();
            try {
                switch Way {
                    case 0 { It.Work(); }
                    case 1 { (It as Usable).Use(); }
                    case 2 { It.Hook(); }
                    case 3 { It.OnPoke.Broadcast(); }
                    case 4 { await It.Rest(); }
                }
            } catch {}
        }"#;
    let text = r#"
        function Spin() -> int { while true {} return 0; }
        blueprint Bad : Part, Usable {
            default Hook = Spin;
            override event Construct() { OnPoke.Bind(() => { Spin(); }); }
            override function Work() -> int { return Spin(); }
            override function Use() -> int { return Spin(); }
            override latent function Rest() { Spin(); }
        }"#;
    logged(&Module::new(), game, |vm, log| {
        limit_steps(vm, 10_000);
        vm.load_mod(named("Bad", text))?;
        for way in 0..5 {
            vm.call_by_name(None, &format!("Try {way}"))?;
            assert_eq!(vm.mod_state("Bad"), Some(ModState::Stopped), "{way}");
            log.expect(if way == 3 { &["ModStopped"] } else { &[] });
            vm.reload_mod(named("Bad", text))?;
        }
        Ok(())
    });
}

#[test]
fn output_faults_and_slots_are_each_mods_own() -> Result<()> {
    for tier in [Tier::Interp, Tier::Jit] {
        let (sender, lines) = channel();
        let mut store = MemoryStore::new();
        let builder = Vm::builder().with_stdlib().tier(tier).save_store(store.clone());
        let mut vm = builder
            .on_output(move |line| {
                _ = sender.send((line.text.to_owned(), line.location.clone().unwrap()))
            })
            .build()?;
        let text = "function Save() {\n Print(DoesSaveGameExist(\"a\")); SaveGameToSlot(new SaveGame(), \"a\"); }\nfunction Fail() { Assert(false); }";
        vm.load_source("game.bp", text)?;
        vm.load_mods([named("One", text), named("Two", text)]);
        vm.eval("Save(); One.Save(); Two.Save(); One.Save();")?;
        let seen: Vec<_> = lines
            .try_iter()
            .map(|(text, at)| format!("{text} {}:{} {:?}", at.file(), at.line(), at.mod_name()))
            .collect();
        assert_eq!(
            seen,
            [
                "false game.bp:2 None",
                "false mod.bp:2 Some(\"One\")",
                "false mod.bp:2 Some(\"Two\")",
                "true mod.bp:2 Some(\"One\")"
            ]
        );
        assert!(["a", "One/a", "Two/a"].iter().all(|slot| store.contains(slot).unwrap()));
        let error = vm.eval("Two.Fail();").unwrap_err();
        assert_eq!(error.fault().and_then(|it| it.mod_name()), Some("Two"));
        assert!(error.to_string().contains("mod.bp:3:19, in the mod Two"), "{error}");
    }
    Ok(())
}

#[test]
#[cfg(feature = "jit")]
fn loading_keeps_the_machine_code_that_is_still_right() -> Result<()> {
    let mut vm = Vm::builder().with_stdlib().tier(Tier::Auto).build()?;
    vm.load_source("a.bp", &format!("{GAME} function Alone() -> int {{ var N = 0; for I in 0..200000 {{ N += I; }} return N; }} function Sum(T: Tower) -> int {{ var N = 0; for I in 0..200000 {{ N += T.Damage(); }} return N; }}"))?;
    for _ in 0..2 {
        vm.eval("Alone() + Sum(spawn Tower())")?;
        vm.finish_compiling();
    }
    let is_compiled = |vm: &Vm, name: &str| {
        vm.statistics()
            .functions
            .iter()
            .any(|it| it.name == name && it.interpreted_because.is_none())
    };
    assert!(is_compiled(&vm, "Alone") && is_compiled(&vm, "Sum"));
    vm.load_mod(tower("Fire", "2"))?;
    assert!(is_compiled(&vm, "Alone") && !is_compiled(&vm, "Sum"));
    assert_eq!(vm.eval("Sum(spawn Fire.Cannon())")?, Value::Int(400_000));
    Ok(())
}

#[test]
fn a_snapshot_fits_the_same_mods_in_any_order() -> Result<()> {
    let world = |names: &[&str]| {
        let mut vm = Vm::builder().with_stdlib().build()?;
        vm.load_source("a.bp", GAME)?;
        for name in names {
            vm.load_mod(tower(name, "2"))?;
        }
        Ok::<_, bpvm::Error>(vm)
    };
    let mut first = world(&["A", "B"])?;
    first.eval("SpawnAll();")?;
    let snapshot = bpvm::Snapshot::from_bytes(&first.snapshot()?.to_bytes()?)?;
    let mut second = world(&["B", "A"])?;
    second.restore(&snapshot)?;
    assert_eq!(second.eval("Total()")?, Value::Int(4));
    let mut fewer = world(&["B"])?;
    assert!(fewer.restore(&snapshot).is_err());
    assert!(fewer.migrate(&snapshot)?.to_string().contains("A.Cannon"));
    assert_eq!(fewer.eval("Total()")?, Value::Int(2));
    Ok(())
}

#[test]
fn a_mod_pays_for_its_timers() {
    let text =
        "function Arm() { for I in 0..20 { SetTimer(SetPaused.With(false), 0.00001, true); } }";
    logged(&Module::new(), GAME, |vm, log| {
        vm.load_mod(named("Bad", text).steps(500))?;
        limit_steps(vm, 2000);
        vm.eval("Bad.Arm();")?;
        vm.tick(0.1)?;
        vm.tick(0.1)?;
        log.expect(&["ModStopped: the mod `Bad` has been stopped"]);
        assert!(vm.is_idle()?);
        Ok(())
    });
}

#[test]
fn what_awaits_a_mod_goes_on_when_that_is_stopped() {
    let game = "abstract blueprint Job : Actor { abstract latent function Go(); }
        event Run(It: Job) { try { await It.Go(); } catch Trouble { Print(Trouble.Kind); } }";
    let text = "blueprint Stuck : Job {
        override event Tick(Seconds: float) { while true {} }
        override latent function Go() { await OnDestroyed; }
    }";
    logged(&Module::new(), game, |vm, log| {
        vm.load_mod(named("Bad", text).steps(500))?;
        vm.eval("Run(spawn Bad.Stuck());")?;
        vm.tick(0.1)?;
        log.expect(&["ModStopped", "ModStopped: the mod `Bad` has been stopped"]);
        // A patch gives it another try.
        let snapshot = vm.snapshot()?;
        vm.reload_source("test.bp", &format!("{game} // patched"))?;
        vm.migrate(&snapshot)?;
        assert_eq!(vm.mod_state("Bad"), Some(ModState::Running));
        Ok(())
    });
}

#[test]
fn a_mod_is_not_blamed_for_the_games_recursion() {
    let game =
        format!("{GAME} function Deep(It: Tower) -> int {{ return It.Damage() + Deep(It); }}");
    in_every_mode(&Module::new(), &game, |vm| {
        vm.load_mod(tower("Inn", "1"))?;
        crate::assert_fails(
            vm.eval("Deep(spawn Inn.Cannon())"),
            bpvm::FaultKind::StackOverflow,
            "",
        );
        assert_eq!(vm.mod_state("Inn"), Some(ModState::Running));
        Ok(())
    });
}
