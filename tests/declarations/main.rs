//! Declared natives, against the real ones.

mod natives;

use std::sync::mpsc::channel;

use bpvm::{FaultKind, LoadError, Tier, Vm, VmBuilder};

fn real(builder: VmBuilder) -> Vm {
    builder.with_stdlib().register_all_in(module_path!()).build().unwrap()
}

fn declare(vm: &mut Vm, text: &str) -> Result<(), LoadError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("game.bpi"), text).unwrap();
    vm.load_declarations([folder.path()]).map(|warnings| assert!(warnings.is_empty()))
}

fn exported() -> String {
    real(Vm::builder()).export_declarations()
}

fn declared(builder: VmBuilder) -> Vm {
    let mut vm = builder.with_stdlib().build().unwrap();
    declare(&mut vm, &exported()).unwrap();
    vm
}

#[test]
fn the_file_is_readable_and_says_everything() {
    insta::assert_snapshot!(exported());
    assert_eq!(declared(Vm::builder()).export_declarations(), exported());
}

#[test]
fn reflection_cannot_tell_them_apart() {
    let describe = |vm: Vm| {
        let mut lines = Vec::new();
        for class in vm.classes() {
            lines.push(format!(
                "{class:?} {} {:?} {:?} {:?}",
                class.module(),
                class.flags(),
                class.parent(),
                class.tooltip()
            ));
            lines.extend(
                class
                    .properties()
                    .map(|it| format!("{class:?} {it:?} {} {:?}", it.ty(), it.flags())),
            );
        }
        let methods: Vec<_> =
            vm.classes().flat_map(|it| it.functions().collect::<Vec<_>>()).collect();
        for function in vm.functions().chain(methods) {
            let parameters: Vec<_> = function.parameters().map(|it| it.flags()).collect();
            let owner = function.owner();
            let flags = function.flags();
            lines.push(format!(
                "{owner:?} {function} {flags:?} {parameters:?} {}",
                function.is_native()
            ));
        }
        lines.sort();
        lines
    };
    assert_eq!(describe(real(Vm::builder())), describe(declared(Vm::builder())));
}

#[test]
fn scripts_get_the_same_diagnostics() {
    let in_event = |body: &str| format!("event E(T: Turret) {{ {body} }}");
    let in_child = |members: &str| format!("blueprint Gun : Turret {{ {members} }}");
    let cases = [
        (
            in_event(
                "T.Reload(); T.Reload(From: Vector()); T.Tags(); T.Pitch += T.Heat; T.Wear = 1;",
            ),
            "",
        ),
        (in_event("var W = 0.0; var N = 0; T.Measure(out W, ref N); Print(await T.Turn(1));"), ""),
        (
            in_event(
                "Lerp([1]); Print(Nearest(Turret).Ammo); Print(\"a\".Shout()); spawn Decal();",
            ),
            "",
        ),
        (in_event("var C = Coin(); C.Melt(); Print(C.Doubled()); Print(await T.OnEmpty);"), ""),
        (in_event("T.Paint = Color(Index: 2); T.Glow.R = 1; Print(Turret.Least);"), ""),
        (in_child("component B: Barrel(Length: 2); default Ammo = 255; event OnOiled() { }"), ""),
        (in_child("override function Aim(ref At: Vector) -> bool { return true; }"), ""),
        (in_child("override pure function Damage() -> float { return super.Damage(); }"), ""),
        ("function Later() { } blueprint Decal { } blueprint Secret { }".to_owned(), ""),
        (in_event("T.Ammo = 1;"), "read-only"),
        (in_event("T.Heat = 1;"), "computed by the game"),
        (in_event("T.Turn(1);"), "await"),
        (in_event("new Decal();"), "spawn"),
        (in_event("Print(T.Friend);"), "nothing named `Friend`"),
        (in_event("Print(Ticket(1));"), "error"),
        (in_event("Shout(\"a\");"), "`Shout`"),
        (in_event("let C = Coin(); C.Melt();"), "error"),
        (in_event("T.Glow = Color();"), "hides a native one"),
        ("function F(M: Machinery) { }".to_owned(), "no type named"),
        ("pure function F(T: Turret) { T.Reload(); }".to_owned(), "is pure"),
        ("blueprint Lever : Usable { }".to_owned(), "no body for `Usable.Operate`"),
        (in_child("default Ammo = 256;"), "u8"),
        (in_child("default Pitch = 1;"), "computed"),
        (
            in_child("override function Reload(Rounds: int, From: Vector) { }"),
            "cannot be overridden",
        ),
        (in_child("override function Damage() -> float { return 1; }"), "is pure"),
        (in_child("event OnFired(Left: int) { }"), "hides the native"),
    ];
    for (script, words) in cases {
        let [real, declared] =
            [real, declared].map(|make| match make(Vm::builder()).load_source("a.bp", &script) {
                Ok(warnings) => warnings.iter().map(ToString::to_string).collect(),
                Err(error) => error.to_string(),
            });
        assert_eq!(real, declared, "{script}");
        assert!(real.contains(words) && real.is_empty() == words.is_empty(), "{script}\n{real}");
    }
}

#[test]
fn objects_start_with_the_same_values() {
    let script = "function Main() { let T = spawn Turret(); T.OnFired(1);
        Print(\"{T.Ammo} {T.Metal} {T.Range} {T.Prices} {T.Paint} {T.Glow} {T.Wear} {T.Location} {Coin()} {Unknown}\"); }";
    let [real, declared] = [real, declared].map(|make| {
        let (sender, printed) = channel();
        let mut vm = make(Vm::builder().on_print(move |line| _ = sender.send(line.to_owned())));
        vm.load_source("a.bp", script).unwrap();
        vm.call_by_name(None, "Main").unwrap();
        printed.try_recv().unwrap()
    });
    assert!(real == declared && real.starts_with("6 Gold -inf"), "{real}\n{declared}");
}

#[test]
fn a_call_is_a_fault_that_names_the_native() {
    for (body, native) in [
        ("T.Reload();", "Turret.Reload"),
        ("Print(T.Heat);", "Turret.Heat"),
        ("T.Pitch = 1;", "Turret.Pitch"),
        ("await T.Turn(1);", "Turret.Turn"),
        ("var C = Coin(); C.Melt();", "Melt"),
    ] {
        for tier in [Tier::Interp, Tier::Jit] {
            let mut vm = declared(Vm::builder().tier(tier));
            vm.load_source("a.bp", &format!("event Main() {{ let T = spawn Turret(); {body} }}"))
                .unwrap();
            let error = vm.call_by_name(None, "Main").unwrap_err();
            let fault = error.fault().unwrap();
            assert_eq!(fault.kind(), FaultKind::Native);
            assert!(fault.message().starts_with(&format!("`{native}` is the game's")), "{fault}");
        }
    }
}

#[test]
fn real_natives_win_over_their_file() {
    let stale = exported() + "function Removed();";
    let by_hand = "blueprint Turret { } function Planned(T: Turret);";
    let mut vm = real(Vm::builder());
    declare(&mut vm, &stale).unwrap();
    assert_eq!(vm.export_declarations(), exported());
    declare(&mut vm, by_hand).unwrap();
    assert!(vm.load_source("a.bp", "function F(T: Turret) { T.Reload(); Planned(T); }").is_ok());
}

#[test]
fn mistakes_are_diagnostics_and_change_nothing() {
    let mut vm = Vm::builder().with_stdlib().build().unwrap();
    for (text, words) in [
        ("function F() { }", "has its body in Rust"),
        ("event E();", "belongs inside a blueprint"),
        ("test \"t\" { }", "belongs in a script"),
        ("function F(); function F();", "declared twice"),
        ("@Method function F();", "first parameter"),
        ("@Printed(\"A\") function F(A: int);", "no `string` parameter `A`"),
        ("@Spawned function F();", "goes on a blueprint"),
        ("@Module function F();", "takes one string"),
        ("@Module(\"bpvm\") function F();", "library's own"),
        ("blueprint A { @Setter var X: int; }", "needs a `@Getter`"),
        ("blueprint A { @Stored(\"f32\") var X: int; }", "not a narrow integer"),
        ("blueprint A { override event Nothing(); }", "like this one to override"),
        ("blueprint A { var X: int; } blueprint B : A { var X: int; }", "declared twice"),
    ] {
        let error = declare(&mut vm, text).unwrap_err().to_string();
        assert!(error.contains(words), "{text}\n{error}");
    }
    assert_eq!(vm.export_declarations().lines().count(), 1);
    let error = vm.load_source("a.bp", "@Spawned blueprint A { }").unwrap_err();
    assert!(error.to_string().contains("there is no attribute"));
}

#[test]
fn a_file_that_has_lost_any_word_loads_or_has_diagnostics() {
    let text = exported();
    let words: Vec<_> = text.split_inclusive([' ', '\n']).collect();
    for lost in (0..words.len()).filter(|index| !words[*index].trim().is_empty()) {
        let damaged = [&words[..lost], &words[lost + 1..]].concat().concat();
        let outcome = declare(&mut Vm::builder().with_stdlib().build().unwrap(), &damaged);
        assert!(matches!(outcome, Ok(()) | Err(LoadError::Compile(_))), "{outcome:?}\n{damaged}");
    }
}

/// Users keep these files among their scripts. A fixture is never written again.
#[test]
fn a_file_of_each_release_declares_all_that_it_did() {
    let text = include_str!("fixtures/natives-1.bpi");
    let mut vm = Vm::builder().with_stdlib().build().unwrap();
    declare(&mut vm, text).unwrap();
    assert_eq!(
        Vec::from_iter(vm.export_declarations().lines()),
        Vec::from_iter(text.trim_end().lines())
    );
}
