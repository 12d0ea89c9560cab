//! Lending the host's own data to natives.

use bpvm::{
    Contexts, ErrorKind, FaultKind, Module, Result, Runtime, Source, UContext, UStruct, Value, Vm,
    ufunction, ufunctions,
};

use crate::{assert_fails, in_every_mode, logged, run};

struct Rules {
    bonus: i64,
}

#[derive(Default)]
struct Score(i64);

trait Speaker {
    fn say(&mut self, line: &str);
}

impl Speaker for Vec<String> {
    fn say(&mut self, line: &str) {
        self.push(line.to_owned());
    }
}

#[derive(UContext)]
struct Frame<'a> {
    health: &'a mut [i64],
    names: &'a [&'static str],
}

#[ufunction]
fn award(
    #[context] rules: &Rules,
    points: i64,
    #[context] score: &mut Score,
    #[context] speaker: &mut dyn Speaker,
) -> i64 {
    score.0 += points + rules.bonus;
    speaker.say("awarded");
    score.0
}

#[ufunction]
fn peek(#[context] score: &Score) -> i64 {
    score.0
}

#[ufunction]
fn through_runtime(runtime: &mut Runtime) -> Result<i64> {
    let bonus = runtime.shared_context::<Rules>()?.bonus;
    runtime.visit_context::<Frame<'_>, _>(|frame| frame.health[0] + bonus)
}

#[derive(UStruct, Clone, Default)]
struct Unit {
    #[uproperty(hidden)]
    index: u32,
}

#[derive(UStruct, Clone, Default)]
struct Health {
    current: i64,
    most: i64,
}

#[ufunctions(value)]
impl Unit {
    #[ufunction(getter)]
    fn health(&self, #[context] frame: &Frame<'_>) -> Health {
        Health { current: frame.health[self.index as usize], most: 10 }
    }

    #[ufunction(setter)]
    fn set_health(&self, #[context] frame: &mut Frame<'_>, health: Health) {
        frame.health[self.index as usize] = health.current;
    }
}

#[ufunctions(value)]
impl Unit {
    #[ufunction(getter)]
    fn title(&self, #[context] frame: &Frame<'_>) -> String {
        frame.names[self.index as usize].to_owned()
    }

    #[ufunction(getter)]
    fn slot(&self) -> u32 {
        self.index
    }

    #[ufunction(setter)]
    fn set_slot(&mut self, slot: u32) {
        self.index = slot;
    }
}

#[ufunction(pure)]
fn unit_at(index: u32) -> Unit {
    Unit { index }
}

fn natives() -> Module {
    Module::new()
        .register::<award>()
        .register::<peek>()
        .register::<through_runtime>()
        .register::<unit_at>()
}

#[test]
fn a_native_takes_several_contexts() {
    let script = "function Play() -> int { for I in 0..100 { Award(1); } return Peek(); }";
    in_every_mode(&natives(), script, |vm| {
        let mut score = Score(0);
        let mut lines = Vec::new();
        let mut contexts = Contexts::new()
            .with(&Rules { bonus: 2 })
            .with_mut(&mut score)
            .with_mut::<dyn Speaker>(&mut lines);
        let play = vm.find_function("Play")?.typed::<(), i64>()?;
        assert_eq!(vm.with_contexts(&mut contexts, |it| play.call(it, None, ()))?, 300);
        assert_eq!(vm.with_contexts(&mut contexts, |it| play.call(it, None, ()))?, 600);
        drop(contexts);
        assert_eq!((score.0, lines.len()), (600, 200));
        assert_fails(run::<i64>(vm, "Play"), FaultKind::Native, "Rules`");
        let mut contexts = Contexts::new().with(&Rules { bonus: 2 }).with(&score);
        assert_fails(
            vm.with_contexts(&mut contexts, |it| play.call(it, None, ())),
            FaultKind::Native,
            "Score` is lent only to be read",
        );
        Ok(())
    });
}

#[test]
fn a_context_that_is_asked_for_twice_is_named() {
    type Same = Score;
    #[ufunction]
    fn twice(#[context] first: &mut Score, #[context] second: &Same) {
        first.0 += second.0;
    }
    assert_fails(Vm::builder().register::<twice>().build(), ErrorKind::Registration, "Score");
}

#[test]
fn a_handles_properties_reach_the_hosts_data() {
    let script = r#"
        struct Aim { var Target: Unit; }
        function Hit(Target: Unit) { Target.Health.Current -= 4; }
        function Play() {
            let Target = UnitAt(1);
            Hit(Target);
            let All = [UnitAt(0), Target];
            for I in 0..2 { All[I].Health.Current += 1; }
            var Held = Aim(Target);
            Held.Target.Slot -= 1;
            Print("{Target.Title} {Target.Health} {Held.Target.Title} {ThroughRuntime()}");
        }"#;
    logged(&natives(), script, |vm, log| {
        let mut health = [5, 9];
        let mut frame = Frame { health: &mut health, names: &["imp", "orc"] };
        let play = vm.find_function("Play")?.typed::<(), ()>()?;
        vm.with_contexts(
            &mut Contexts::new().with_borrows(&mut frame).with(&Rules { bonus: 1 }),
            |it| play.call(it, None, ()),
        )?;
        log.expect(&["orc Health(Current: 6, Most: 10) imp 7"]);
        assert_eq!(health, [6, 6]);
        for (line, words) in
            [("UnitAt(0).Title = \"x\";", "Title"), ("let U = UnitAt(0); U.Slot = 1;", "`U`")]
        {
            let error =
                vm.load_source("bad.bp", &format!("function Bad() {{ {line} }}")).unwrap_err();
            assert!(error.diagnostics()[0].message().contains(words), "{error}");
        }
        Ok(())
    });
}

#[test]
fn a_reload_and_a_console_are_lent_them_all() {
    in_every_mode(
        &natives(),
        "blueprint Imp : Actor { override event EndPlay() { Award(5); } }",
        |vm| {
            let mut score = Score(0);
            let mut lines = Vec::new();
            let mut contexts = Contexts::new()
                .with(&Rules { bonus: 2 })
                .with_mut(&mut score)
                .with_mut::<dyn Speaker>(&mut lines);
            vm.eval("spawn Imp();")?;
            vm.lending(&mut contexts).reload(&[Source::new("test.bp", "")])?;
            assert_eq!(vm.lending(&mut contexts).eval("Peek()")?, Value::Int(7));
            Ok(())
        },
    );
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it needs a folder")]
fn declarations_have_the_properties_of_values() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("game.bpi"),
        Vm::builder().module(natives()).build()?.export_declarations(),
    )
    .unwrap();
    let mut vm = Vm::builder().build()?;
    vm.load_declarations([folder.path()])?;
    vm.load_source("a.bp", "function Hit(Target: Unit) { Target.Health.Current -= 4; }")?;
    assert!(
        vm.load_source("b.bp", "function Call(Target: Unit) { Target.Title = \"x\"; }").is_err()
    );
    assert!(vm.load_source("c.bp", "function Move(Target: Unit) { Target.Slot = 1; }").is_err());
    Ok(())
}
