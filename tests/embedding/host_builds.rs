//! What a game's own crate brings along: conditional code, error libraries, and types that it never registers.

use anyhow::Context;
use bpvm::{
    ErrorKind, FaultKind, Module, Obj, Runtime, UClass, UEnum, UStruct, ufunction, ufunctions,
};

use crate::{assert_fails, in_every_tier, run};

#[derive(UClass, Default)]
struct Cheats {}

#[ufunctions]
impl Cheats {
    #[cfg(test)]
    #[ufunction]
    fn mode() -> i64 {
        1
    }

    #[cfg(not(test))]
    #[ufunction]
    fn mode() -> NoSuchType {
        no_such_function()
    }

    #[cfg(not(test))]
    #[ufunction(implementable_event)]
    fn on_shipped(build: NoSuchType);

    #[cfg_attr(test, ufunction(pure))]
    fn lives(&self) -> i64 {
        9
    }
}

#[test]
fn conditions_on_methods_hold() {
    let script = "function Sum() -> int { return Mode() + new Cheats().Lives(); }";
    in_every_tier(&Module::new().register::<Cheats>(), script, |vm| {
        assert_fails(vm.find_class("Cheats")?.find_function("OnShipped"), ErrorKind::NotFound, "");
        assert_eq!(run::<i64>(vm, "Sum")?, 10);
        Ok(())
    });
}

#[derive(UEnum, Clone, Copy, Default, PartialEq)]
enum Element {
    #[default]
    Fire,
    Ice,
}

#[ufunctions(value)]
impl Element {
    #[ufunction(pure)]
    fn burns(self) -> bool {
        self == Self::Fire
    }
}

#[derive(UStruct, Clone, Default)]
struct Blow {
    amount: i64,
    element: Element,
}

#[ufunctions(value)]
impl Blow {
    #[ufunction(pure)]
    fn doubled(&self) -> i64 {
        2 * self.amount
    }

    #[ufunction]
    fn deal(&self, _target: Obj<Cheats>) {}
}

#[ufunction]
fn strike() -> Blow {
    Blow { amount: 4, element: Element::Fire }
}

#[test]
fn a_value_that_comes_with_a_signature_brings_its_methods() {
    let script =
        "function Use() -> int { return Strike().Element.Burns() ? Strike().Doubled() : 0; }";
    in_every_tier(&Module::new().register::<strike>(), script, |vm| {
        assert_eq!(run::<i64>(vm, "Use")?, 8);
        let dealing = "function Again() -> int { Strike().Deal(new Cheats()); return Use(); }";
        vm.add_module(&Module::new().register::<Cheats>().register::<Blow>())?;
        vm.load_source("later.bp", dealing)?;
        assert_eq!(run::<i64>(vm, "Again")?, 8);
        Ok(())
    });
}

#[ufunction]
fn read_level() -> anyhow::Result<i64> {
    "x".parse().context("the size is no number").context("cannot read the level")
}

#[ufunction]
fn relay(runtime: &mut Runtime, name: &str) -> anyhow::Result<()> {
    runtime.call_by_name(None, name).context("while relaying")?;
    Ok(())
}

#[test]
fn an_anyhow_error_keeps_its_causes_and_a_fault_its_kind_and_place() {
    let script = r#"function Read() { Print(ReadLevel()); }
        function Divide(By: int = 0) { Print(1 / By); }
        function Outer() { Relay("Divide"); }"#;
    in_every_tier(&Module::new().register::<read_level>().register::<relay>(), script, |vm| {
        let causes = "cannot read the level: the size is no number: invalid digit";
        assert_fails(run::<()>(vm, "Read"), FaultKind::Native, causes);
        let error = run::<()>(vm, "Outer").unwrap_err();
        assert_eq!(error.fault().and_then(|it| it.location()).map(|it| it.line()), Some(2));
        assert_fails(Err::<(), _>(error), FaultKind::DivideByZero, "while relaying");
        Ok(())
    });
}

#[cfg(feature = "jit")]
#[test]
fn a_function_that_runs_inlined_counts_as_machine_code() -> bpvm::Result<()> {
    let vm = &mut bpvm::Vm::builder().build()?;
    vm.enter_every_loop();
    vm.load_source(
        "test.bp",
        "function Twice(N: int) -> int { return 2 * N; }
        function Unused() {}
        function Sum() -> int { var All = 0; for I in 0..9 { All += Twice(I); } return All; }",
    )?;
    assert_eq!(run::<i64>(vm, "Sum")?, 72);
    assert_eq!(vm.loops_entered(), 1);
    let functions = vm.statistics().functions;
    let interpreted = functions.iter().filter(|it| it.interpreted_because.is_some());
    assert_eq!(Vec::from_iter(interpreted.map(|it| &it.name)), ["Unused"]);
    Ok(())
}

#[cfg(feature = "jit")]
#[test]
fn compiling_writes_nothing_to_the_games_log_at_info() -> bpvm::Result<()> {
    struct Recorder(std::sync::Mutex<Vec<String>>);

    impl log::Log for Recorder {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            self.0.lock().unwrap().push(record.args().to_string());
        }

        fn flush(&self) {}
    }

    static RECORDER: Recorder = Recorder(std::sync::Mutex::new(Vec::new()));
    log::set_logger(&RECORDER).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    log::info!("the game starts");
    let vm = &mut bpvm::Vm::builder().tier(bpvm::Tier::Jit).build()?;
    vm.load_source("test.bp", "function Answer() -> int { return 42; }")?;
    assert_eq!(run::<i64>(vm, "Answer")?, 42);
    assert!(vm.statistics().functions.iter().all(|it| it.interpreted_because.is_none()));
    assert_eq!(*RECORDER.0.lock().unwrap(), ["the game starts"]);
    Ok(())
}
