//! Running frames.

use bpvm::{ErrorKind, FaultKind, Gameplay, Module, Result, Runtime, Vm, ufunction};

use crate::{assert_fails, limit_steps, logged, start};

const ORDER: &str = r#"
    blueprint Target : Actor { var Health = 3; }
    blueprint Witness : Actor {
        var Victim: Target;
        override event BeginPlay() {
            Victim = spawn Target();
            BindAction("Fire", Fire);
            EnableInput();
            await NextFrame();
            Print("timers {Victim.Health}");
        }
        function Fire() { Print("input"); Victim.Destroy(); }
        override event Tick(DeltaSeconds: float) { Print("tick {Victim.Health} {DeltaSeconds}"); }
    }"#;

#[test]
fn phases_do_what_a_whole_frame_does() {
    logged(&Module::new(), ORDER, |vm, log| {
        vm.spawn("Witness")?;
        let player = vm.add_player("Ada")?.unwrap();
        vm.press_action(player, "Fire")?;
        vm.begin_frame(0.25f32)?;
        assert_eq!((vm.frame_count()?, vm.game_time()?), (1, 0.25));
        log.expect(&[]);
        vm.deliver_input()?;
        log.expect(&["input"]);
        // What was destroyed keeps its members until the frame's end, also between phases.
        vm.tick_actors()?;
        log.expect(&["tick 3 0.25"]);
        vm.run_timers()?;
        log.expect(&["timers 3"]);
        vm.end_frame()?;
        vm.tick(0.25)?;
        log.expect(&["Destroyed: cannot use `Health`"]);
        Ok(())
    });
}

#[ufunction]
fn tick_again(runtime: &mut Runtime) -> Result<()> {
    runtime.tick(0.1)
}

#[test]
fn phases_keep_their_order() {
    let script = "event Nested() { await NextFrame(); TickAgain(); }";
    logged(&Module::new().register::<tick_again>(), script, |vm, log| {
        assert_fails(vm.run_timers(), ErrorKind::WrongOrder, "`begin_frame` is next");
        start(vm, "Nested")?;
        vm.begin_frame(0.1)?;
        assert_fails(vm.tick(0.1), ErrorKind::WrongOrder, "`deliver_input` is next");
        vm.deliver_input().and_then(|()| vm.tick_actors()).and_then(|()| vm.run_timers())?;
        log.expect(&["Native: a frame cannot be run from inside a frame"]);
        vm.end_frame()?;
        assert_eq!(vm.frame_count()?, 1);
        Ok(())
    });
}

#[test]
fn a_bad_delta_time_changes_nothing() -> Result<()> {
    let mut vm = Vm::builder().with_stdlib().build()?;
    for seconds in [-0.001, f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert_fails(vm.tick(seconds), FaultKind::OutOfRange, "a frame cannot take");
        assert_fails(vm.begin_frame(seconds), FaultKind::OutOfRange, "a frame cannot take");
    }
    vm.set_time_scale(1e300)?;
    assert_fails(vm.tick(1e300), FaultKind::OutOfRange, "overflow");
    vm.tick(0.0)?;
    assert_eq!((vm.frame_count()?, vm.game_time()?), (1, 0.0));
    Ok(())
}

#[test]
fn a_second_is_exact_after_a_week() -> Result<()> {
    for rate in [30u32, 60, 144] {
        let mut vm = Vm::builder().with_stdlib().build()?;
        vm.load_source("test.bp", "event Second() { await Delay(1.0); }")?;
        vm.tick(7.0 * 24.0 * 3600.0)?;
        for _ in 0..100 {
            let task = start(&mut vm, "Second")?;
            let first = vm.frame_count()?;
            while task.is_running(&vm) {
                vm.tick(1.0 / f64::from(rate))?;
            }
            assert_eq!(vm.frame_count()? - first, u64::from(rate));
        }
        // Added up plainly, these frames would be off by far more.
        assert!((vm.game_time()? - 604_900.0).abs() < 2e-10);
    }
    Ok(())
}

#[test]
fn a_frame_too_long_for_its_timers_does_not_spoil_the_next() {
    let script = r#"
        blueprint Drip : Actor {
            var Drops = 0;
            function Fall() { Drops += 1; }
            override event BeginPlay() { SetTimer(Fall, 0.5, Looping: true); }
        }"#;
    logged(&Module::new(), script, |vm, _| {
        let drip = vm.spawn("Drip")?;
        limit_steps(vm, 200);
        assert_fails(vm.tick(1e9), FaultKind::BudgetExceeded, "200 steps");
        vm.tick(1.0)?;
        vm.set_property(drip, "Drops", 0)?;
        vm.tick(1.0)?;
        assert_eq!(vm.export_property(drip, "Drops")?, "2");
        Ok(())
    });
}

#[test]
fn idle_means_that_no_frame_would_run_a_script() {
    let script = r#"
        blueprint Bell { dispatcher OnRung(); }
        blueprint Spinner : Actor { override event Tick(DeltaSeconds: float) {} }
        event Deaf() { await new Bell().OnRung; }
        event Forever() { await Delay(1.0 / 0.0); }
        event Scaled() { await Delay(5.0); }
        event Unscaled() { await Delay(5.0, Unscaled: true); }"#;
    logged(&Module::new(), script, |vm, _| {
        for (event, is_idle) in [
            ("Deaf", [true, true]),
            ("Forever", [true, true]),
            ("Scaled", [false, true]),
            ("Unscaled", [false, false]),
        ] {
            let task = start(vm, event)?;
            let mut idle_when = |is_paused| vm.set_paused(is_paused).and_then(|()| vm.is_idle());
            assert_eq!([idle_when(false)?, idle_when(true)?], is_idle, "{event}");
            task.cancel(vm)?;
        }
        let spinner = vm.spawn("Spinner")?;
        assert!(vm.is_idle()?);
        vm.set_paused(false)?;
        assert!(!vm.is_idle()?);
        vm.destroy(spinner)?;
        assert!(vm.is_idle()?);
        Ok(())
    });
}

#[test]
fn sleepers_and_still_actors_take_no_steps() {
    let script = "blueprint Rock : Actor { override event BeginPlay() { await Delay(9.0); } }";
    logged(&Module::new(), script, |vm, _| {
        for _ in 0..20 {
            vm.spawn("Rock").map(drop)?;
        }
        vm.tick(0.1)?;
        assert_eq!(vm.statistics().steps, 0);
        Ok(())
    });
}

#[test]
fn the_core_library_needs_no_framework() -> Result<()> {
    let mut vm = Vm::builder().with_core_library().build()?;
    let script = r#"
        blueprint Actor { var Heard = 0.0; dispatcher OnRung(); event Listen() { await OnRung; Heard = Sin(Pi / 2); } }
        function Ring() -> float { let One = new Actor(); One.Listen(); One.OnRung.Broadcast(); return One.Heard; }"#;
    vm.load_source("test.bp", script)?;
    assert_eq!(crate::run::<f64>(&mut vm, "Ring")?, 1.0);
    assert_fails(vm.tick(0.1), ErrorKind::NotFound, "`with_stdlib`");
    Ok(())
}

#[test]
fn many_delays_end_in_the_order_of_their_times_and_then_of_their_starts() -> bpvm::Result<()> {
    // A short frame, and one so long that its times have to be compared.
    for unit in [0.0001, 0.01] {
        let script = format!(
            "blueprint Race {{
                var Order: Array<int>;
                event Run(Number: int) {{ await Delay((1 + Number * 37 % 100) * {unit}); Order.Add(Number); }}
                override event Construct() {{ for Number in 0..500 {{ Run(Number); }} }}
            }}"
        );
        let mut vm = bpvm::Vm::builder().with_stdlib().build()?;
        vm.load_source("race.bp", &script)?;
        let race = vm.create("Race")?;
        vm.tick(unit * 101.0)?;
        let mut expected: Vec<i64> = (0..500).collect();
        expected.sort_by_key(|number| number * 37 % 100);
        assert_eq!(vm.get_property(&race, "Order")?.to::<Vec<i64>>()?, expected);
    }
    Ok(())
}
