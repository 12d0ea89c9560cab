//! Lines of script against a live world.

use bpvm::{
    Console, CreateOptions, ErrorKind, FaultKind, Gameplay, Module, Result, Tier, Value, Vm,
};

use crate::{assert_fails, in_every_mode, limit_steps, logged};

const WORLD: &str = r#"
    enum Mood { Calm, Wild }
    blueprint Hero : Actor {
        var Health = 10;
        private var Secret = "x";
        function Hurt(By: int) -> int { Health -= By; return Health; }
        latent function Rest() { await Delay(0.1); Health = 100; }
    }"#;

#[test]
fn a_line_reaches_objects_by_their_names() {
    logged(&Module::new(), WORLD, |vm, log| {
        let hero = vm.spawn("Hero")?;
        vm.spawn_with("Hero", &CreateOptions::new().name("Hero"))?;
        assert_eq!(vm.eval("1 + 2")?, Value::Int(3));
        assert_eq!(vm.eval("Hero_0.Hurt(3); Hero_0.Health * 2")?, Value::Int(14));
        assert_eq!(vm.eval("for I in 0..2 { Print(Hero.Hurt(1)); }")?, Value::None);
        log.expect(&["9", "8"]);
        assert_eq!(vm.eval("GetActorsOfClass(Hero).Map(It => It.Health).Sum()")?, Value::Int(15));
        assert_eq!(vm.eval_on(hero, "Secret += \"y\"; Secret")?, Value::String("xy".into()));
        assert_eq!(vm.eval_on(hero, "self")?, Value::Object(hero.untyped()));
        vm.eval("start Hero_0.Rest();")?;
        vm.tick(0.2)?;
        assert_eq!(vm.eval("Hero_0.Health")?, Value::Int(100));
        Ok(())
    });
}

#[test]
fn a_bad_line_is_an_error() {
    in_every_mode(&Module::new(), WORLD, |vm| {
        vm.spawn("Hero")?;
        limit_steps(vm, 10_000);
        assert_fails(vm.eval("1 +\n Hero_0.Helth"), ErrorKind::Load, "console:2:9");
        assert_fails(vm.eval("Hero_0.Secret"), ErrorKind::Load, "private");
        assert_fails(vm.eval("await Delay(1.0);"), ErrorKind::Load, "wait");
        assert_fails(vm.eval("} function F() {"), ErrorKind::Load, "error");
        assert_fails(
            vm.eval("let N = 1; Hero_0.OnDestroyed.Bind(() => Print(N));"),
            ErrorKind::Load,
            "outlast",
        );
        assert_fails(vm.eval("[1][Hero_0.Health]"), FaultKind::OutOfRange, "console");
        assert_fails(vm.eval("while true {}"), FaultKind::BudgetExceeded, "");
        for text in [
            "",
            "//",
            "\"",
            "/*",
            "(",
            "é\r\n",
            "let",
            "return 1;",
            "break;",
            "Hero_0.",
            "\u{FEFF}1",
            "{",
            "}",
        ] {
            _ = vm.eval(text);
        }
        assert_eq!(vm.eval("Hero_0.Health")?, Value::Int(10));
        Ok(())
    });
}

#[test]
fn variables_last_between_lines_and_through_a_reload() {
    in_every_mode(&Module::new(), WORLD, |vm| {
        let mut console = Console::new();
        let mut show = |vm: &mut Vm, line: &str| {
            console.eval(vm, line).map(|answer| answer.map(|it| it.text).unwrap_or_default())
        };
        show(vm, "let Kept = new Object(); var Moods: Array<Mood?> = [Mood.Wild]; var Count = 1")?;
        show(vm, "Count += 1; Moods.Add(none);")?;
        vm.collect_garbage();
        vm.reload_source("test.bp", "struct First { var A: int?; } enum Mood { Sad, Wild }")?;
        assert_eq!(show(vm, "\"{Count} {Moods} {IsValid(Kept)}\"")?, r#""2 [Wild, none] true""#);
        assert_eq!(show(vm, "let Count = \"many\"; Count")?, r#""many""#);
        vm.reload_source("test.bp", "")?;
        assert_fails(show(vm, "Moods"), ErrorKind::NotFound, "no longer");
        assert_eq!(show(vm, "Count")?, r#""many""#);
        Ok(())
    });
}

#[test]
fn it_leaks_nothing_and_keeps_machine_code_and_snapshots() -> Result<()> {
    let mut vm = Vm::builder().with_stdlib().tier(Tier::Jit).build()?;
    vm.load_source("a.bp", WORLD)?;
    vm.spawn("Hero")?;
    let line = |vm: &mut Vm, number: usize| {
        vm.eval(&format!("var A: Array<Array<float?>?> = [[1.0]]; var B = [\"b{number}\", \"a\"]; B.SortBy((L, R) => L < R); Hero_0.Hurt(0) + B.Len()"))
    };
    line(&mut vm, 0)?;
    vm.collect_garbage();
    let snapshot = vm.snapshot()?;
    let state = |vm: &mut Vm| {
        Ok::<_, bpvm::Error>((
            vm.statistics().heap_bytes,
            vm.state_hash()?,
            vm.disassemble(),
            vm.statistics().compiled_functions(),
        ))
    };
    let before = state(&mut vm)?;
    for number in 0..200 {
        assert_eq!(line(&mut vm, number)?, Value::Int(12));
    }
    vm.collect_garbage();
    assert_eq!(state(&mut vm)?, before);
    vm.restore(&snapshot)
}

#[test]
fn names_are_completed() -> Result<()> {
    let mut vm = Vm::builder().with_stdlib().build()?;
    vm.load_source("a.bp", WORLD)?;
    vm.spawn("Hero")?;
    let mut console = Console::new();
    console.eval(&mut vm, "let Heroes = [Hero_0];")?;
    let mut complete = |text| console.complete(&mut vm, text);
    assert_eq!(complete("1 + her"), (4, vec!["Hero".into(), "Hero_0".into(), "Heroes".into()]));
    assert_eq!(complete("Print(Heroes[0].Hu").1, ["Hurt"]);
    assert_eq!(complete("Mood.").1, ["Calm", "Wild"]);
    assert_eq!(complete("Nothing.").1, [""; 0]);
    Ok(())
}
