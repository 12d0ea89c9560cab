//! Mistakes by the host, and natives that fail.

use bpvm::{ErrorKind, FaultKind, Module, Obj, Ref, Result, UClass, Vm, ufunction};

use crate::{assert_fails, in_every_mode, in_every_tier, run};

#[ufunction]
fn explode(fuse: i32) -> i32 {
    assert!(fuse > 0, "the fuse is out");
    fuse
}

#[ufunction]
fn explode_with(text: &str) -> String {
    panic!("{text}")
}

#[ufunction]
fn parse(text: &str) -> std::result::Result<u64, std::num::ParseIntError> {
    text.parse()
}

#[derive(UClass, Default)]
struct Dial {
    #[uproperty]
    level: u8,
    #[uproperty]
    huge: u64,
    #[uproperty]
    target: Option<Obj>,
}

const SCRIPT: &str = r#"
blueprint Door { function Open(Speed: float, Loud: bool) -> bool { return Loud; } }
blueprint Window { function Knock(With: Door) { } }
function Burn(Fuse: int) -> int { return Explode(Fuse); }
function Countdown() -> int { let Held = ["a{1}"]; for I in 0..9 { Burn(3 - I); } return Held.Len(); }
function Shout() { ExplodeWith("loud {Burn(1)}"); }
function Read(Text: string) -> int { return Parse(Text); }
function Set(Given: Dial, Level: int) -> int { Given.Level = Level; return Given.Huge; }
function Aim(Given: Dial) -> bool { return Given.Target == none; }
"#;

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

#[test]
fn wrong_names_types_and_counts_name_the_cause() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        let door = vm.create("Door")?;
        assert_fails(vm.create("Dor"), ErrorKind::NotFound, "did you mean `Door`");
        assert_fails(
            vm.class("Door")?.find_function("Opne"),
            ErrorKind::NotFound,
            "did you mean `Open`",
        );
        let open = vm.class("Door")?.find_function("Open")?;
        let mut params = open.params();
        assert_fails(
            params.set("Sped", 1.0),
            ErrorKind::NotFound,
            "no parameter named `Sped`; did you mean `Speed`",
        );
        assert_fails(
            params.set("Speed", "fast"),
            ErrorKind::WrongType,
            "`Speed`: expected `float`, found a `string`",
        );
        assert_fails(params.set_at(2, 1), ErrorKind::WrongCount, "has 2 parameters");
        assert_fails(
            vm.process_event(&door, &open, params.set("Speed", 1)?),
            ErrorKind::WrongCount,
            "a value for `Loud`",
        );
        assert_fails(
            params.return_value::<i32>(),
            ErrorKind::WrongType,
            "the result of `Door.Open`",
        );

        assert_fails(
            open.typed::<(f64,), bool>(),
            ErrorKind::WrongCount,
            "has 2 parameters, but the Rust signature has 1",
        );
        assert_fails(
            open.typed::<(i64, bool), bool>(),
            ErrorKind::WrongType,
            "`Speed`: it is `float`",
        );
        assert_fails(open.typed::<(Ref<f64>, bool), bool>(), ErrorKind::WrongType, "not `ref`");
        assert_fails(open.typed::<(f64, bool), ()>(), ErrorKind::WrongType, "gives a result");
        assert_fails(
            open.typed::<(f64, bool), String>(),
            ErrorKind::WrongType,
            "the result: it is `bool`",
        );
        Ok(())
    });
}

#[test]
fn a_function_of_another_class_is_refused() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        let window = vm.create("Window")?;
        let burn = vm.find_function("Burn")?;
        let open = vm.class("Door")?.find_function("Open")?.typed::<(f64, bool), bool>()?;
        assert_fails(
            open.call(vm, &window, (1.0, true)),
            ErrorKind::WrongClass,
            "`Door.Open` on Window_0",
        );
        assert_fails(open.call(vm, None, (1.0, true)), ErrorKind::WrongClass, "needs an object");
        assert_fails(
            burn.typed::<(i64,), i64>()?.call(vm, &window, (1,)),
            ErrorKind::WrongClass,
            "global function",
        );
        assert_fails(
            vm.process_event(None, &burn, &mut open.function().params()),
            ErrorKind::WrongType,
            "are for `Door.Open`",
        );
        let knock = vm.class("Window")?.find_function("Knock")?.typed::<(Obj,), ()>()?;
        assert_fails(
            knock.call(vm, &window, (*window,)),
            ErrorKind::WrongType,
            "`With`: expected `Door`, found `Window`",
        );
        assert_fails(vm.cast::<Dial>(&window), ErrorKind::WrongClass, "Window_0 is not a");
        Ok(())
    });
}

#[test]
fn stale_and_foreign_handles_are_errors() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let open = vm.class("Door")?.find_function("Open")?.typed::<(f64, bool), bool>()?;
        let stale = *vm.create("Door")?;
        vm.collect_garbage();
        let door = vm.create("Door")?;
        let dial = vm.create_native::<Dial>()?;
        assert_fails(open.call(vm, stale, (1.0, true)), ErrorKind::StaleHandle, "stale");

        let mut other = Vm::builder().module(natives()).build()?;
        other.load_source("test.bp", SCRIPT)?;
        let foreign = other.create("Door")?;
        assert_fails(open.call(vm, &foreign, (1.0, true)), ErrorKind::ForeignHandle, "another VM");
        assert_fails(
            open.call(&mut other, &foreign, (1.0, true)),
            ErrorKind::ForeignHandle,
            "`Door.Open` belongs to another VM",
        );
        assert_fails(other.create(&vm.class("Door")?), ErrorKind::ForeignHandle, "another VM");

        let aim = vm.find_function("Aim")?.typed::<(Obj<Dial>,), bool>()?;
        for (target, kind, words) in
            [(stale, FaultKind::Destroyed, "stale"), (*foreign, FaultKind::Native, "another VM")]
        {
            vm.get_mut(&dial)?.target = Some(target);
            vm.collect_garbage();
            assert_fails(aim.call(vm, None, (*dial,)), kind, words);
        }
        assert!(open.call(vm, &door, (1.0, true))?);
        Ok(())
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it catches a panic")]
fn a_panicking_native_is_a_fault_and_the_next_call_works() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let fault = run::<i64>(vm, "Countdown").unwrap_err();
        let expected = "Native: native code panicked: the fuse is out\n  in Explode (native)\n  in Burn (test.bp:4:42)\n  in Countdown (test.bp:5:68)";
        assert_eq!(fault.to_string(), expected);
        assert_fails(run::<()>(vm, "Shout"), FaultKind::Native, "panicked: loud 1");
        assert_eq!(vm.call_by_name(None, "Burn 5")?.return_value::<i32>()?, 5);
        Ok(())
    });
}

#[test]
fn a_natives_error_is_a_fault() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        assert_fails(vm.call_by_name(None, "Read x"), FaultKind::Native, "invalid digit");
        assert_eq!(vm.call_by_name(None, "Read 12")?.return_value::<u8>()?, 12);
        Ok(())
    });
}

#[test]
fn narrower_integers_are_checked() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let dial = vm.create_native::<Dial>()?;
        let set = vm.find_function("Set")?.typed::<(Obj<Dial>, i64), i64>()?;
        set.call(vm, None, (*dial, 255))?;
        for level in [256, -1] {
            assert_fails(
                set.call(vm, None, (*dial, level)),
                FaultKind::OutOfRange,
                &format!("`Level`: {level} does not fit in `u8`"),
            );
        }
        assert_eq!(vm.get(&dial)?.level, 255);
        vm.get_mut(&dial)?.huge = u64::MAX;
        assert_fails(
            set.call(vm, None, (*dial, 0)),
            FaultKind::OutOfRange,
            "`Huge`: 18446744073709551615 does not fit in `int`",
        );
        assert_fails(
            vm.call_by_name(None, "Burn 3000000000"),
            FaultKind::OutOfRange,
            "argument `Fuse`: 3000000000 does not fit in `i32`",
        );
        assert_fails(
            vm.call_by_name(None, "Read 18446744073709551615"),
            FaultKind::OutOfRange,
            "the result",
        );
        Ok(())
    });
}

#[test]
fn what_a_native_field_cannot_take_is_a_compile_error() -> Result<()> {
    let mut vm = Vm::builder().module(natives()).build()?;
    let error =
        vm.load_source("a.bp", "blueprint Loud : Dial { default Level = 300; }").unwrap_err();
    assert_eq!(error.diagnostics()[0].message(), "300 does not fit in `u8`");
    Ok(())
}

#[test]
fn mistakes_of_the_host_point_to_their_cure() -> bpvm::Result<()> {
    let error = bpvm::Vm::builder().register::<bpvm::gameplay::Pawn>().build().unwrap_err();
    assert!(error.message().contains("with_stdlib"), "{error}");

    let mut vm = bpvm::Vm::builder().build()?;
    vm.load_source("a.bp", "blueprint Door { var IsOpen = false; dispatcher OnOpened(); }")?;
    let door = vm.create("Door")?;
    let error = vm.broadcast(&door, "OnOpen", &[]).unwrap_err();
    assert!(error.message().contains("did you mean `OnOpened`"), "{error}");
    Ok(())
}
