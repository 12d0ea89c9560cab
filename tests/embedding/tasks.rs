//! Starting, cancelling and looking into tasks.

use bpvm::{ErrorKind, FaultKind, FunctionFlags, Gameplay, Module, Name, Value};

use crate::{assert_fails, limit_steps, logged, start};

const GUARD: &str = r#"
    blueprint Guard {
        latent function Walk(Steps: int) -> int {
            for Step in 0..Steps { await Delay(1.0); }
            return Steps;
        }
        event Patrol(Route: string) {
            defer { Print("off {Route}"); }
            { let _Gone = 1; }
            let Seen = [Vector2(1, 2)];
            Print(await Walk(Seen.Len() + 1));
        }
    }"#;

#[test]
fn a_waiting_frame_is_reflected() {
    logged(&Module::new(), GUARD, |vm, log| {
        let guard = vm.create("Guard")?;
        let patrol = vm.class_of(&guard)?.find_function("Patrol")?;
        let mut params = patrol.params();
        params.set("Route", "north")?;
        let task = vm.start(&guard, &patrol, &mut params)?;
        vm.tick(1.0)?;
        assert_eq!((vm.tasks(), task.object(vm)), (vec![task], Some(*guard)));

        let stack: Vec<_> = task.stack(vm).iter().map(ToString::to_string).collect();
        assert_eq!(stack, ["Guard.Walk (test.bp:4:36)", "Guard.Patrol (test.bp:11:19)"]);
        let local = |name: &str, value| (Name::from(name), value);
        let this = local("self", Value::Object(*guard));
        assert_eq!(
            task.locals(vm, 0)?,
            [this.clone(), local("Steps", Value::Int(2)), local("Step", Value::Int(1))]
        );
        let seen =
            Value::Struct(vec![local("X", Value::Float(1.0)), local("Y", Value::Float(2.0))]);
        let route = local("Route", Value::String("north".to_owned()));
        assert_eq!(task.locals(vm, 1)?, [this, route, local("Seen", Value::Array(vec![seen]))]);
        assert_fails(task.locals(vm, 2), ErrorKind::NotFound, "no entry 2");

        task.cancel(vm)?;
        log.expect(&["off north"]);
        assert_eq!((task.is_running(vm), task.stack(vm), vm.tasks()), (false, vec![], vec![]));
        Ok(())
    });
}

#[test]
fn a_latent_function_is_only_started() {
    logged(&Module::new(), GUARD, |vm, _| {
        let guard = vm.create("Guard")?;
        let walk = vm.class_of(&guard)?.find_function("Walk")?;
        assert!(walk.flags().contains(FunctionFlags::LATENT));
        let mut params = walk.params();
        params.set("Steps", 0)?;
        assert_fails(vm.process_event(&guard, &walk, &mut params), ErrorKind::WrongType, "latent");
        assert_fails(walk.typed::<(i64,), i64>(), ErrorKind::WrongType, "latent");
        assert_fails(vm.delegate(&guard, "Walk"), ErrorKind::WrongType, "latent");
        assert!(!vm.start(&guard, &walk, &mut params)?.is_running(vm));
        vm.call_by_name(&guard, "Walk 3")?;
        assert_eq!(vm.tasks().len(), 1);
        Ok(())
    });
}

#[test]
fn tasks_go_on_across_a_load_and_a_change_of_tier() {
    logged(&Module::new(), GUARD, |vm, log| {
        let guard = vm.create("Guard")?;
        vm.call_by_name(&guard, "Patrol east")?;
        vm.load_source("more.bp", "blueprint Sleeper : Guard { override latent function Walk(Steps: int) -> int { return 0; } }")?;
        vm.tick(1.0)?;
        vm.set_tier(bpvm::Tier::Jit);
        vm.tick(1.0)?;
        log.expect(&["2", "off east"]);
        // Or the machine code of this tier would pass for loops that were never entered.
        vm.set_tier(bpvm::Tier::Interp);
        Ok(())
    });
}

#[test]
fn a_limit_fault_ends_one_task_and_the_rest_go_on() {
    let script = r#"
        latent function Spin() { defer { Print("skipped"); } await NextFrame(); while true {} }
        event Runaway() { defer { Print("skipped"); } await Spin(); }
        event Follow(Job: Task) { await Job; Print("followed in frame {FrameCount()}"); }
        event Bystander() { await NextFrame(); Print("bystander in frame {FrameCount()}"); }
        event Begin() { Follow(start Runaway()); Bystander(); }"#;
    logged(&Module::new(), script, |vm, log| {
        limit_steps(vm, 3000);
        start(vm, "Begin")?;
        assert_fails(
            vm.tick(0.1),
            FaultKind::BudgetExceeded,
            "in Spin (test.bp:2:81)\n  in Runaway (test.bp:3:55)",
        );
        log.expect(&[]);
        assert!(!vm.is_idle()?);
        vm.tick(0.1)?;
        log.expect(&["followed in frame 1", "bystander in frame 2"]);
        assert!(vm.tasks().is_empty() && vm.is_idle()?);
        Ok(())
    });
}

#[test]
fn a_limit_fault_in_a_predicate_ends_the_task_that_waits_for_it() {
    let script = r#"
        function Spin() -> bool { while true {} }
        event Watch() { defer { Print("skipped"); } await WaitUntil(Spin); }"#;
    logged(&Module::new(), script, |vm, _| {
        limit_steps(vm, 3000);
        start(vm, "Watch")?;
        assert_fails(vm.tick(0.1), FaultKind::BudgetExceeded, "in Spin");
        assert_eq!(vm.tasks(), []);
        vm.tick(0.1)
    });
}

#[test]
fn a_limit_fault_in_a_defer_still_ends_the_task() {
    let script = r#"
        latent function Inner() { defer { while true {} } await Delay(1.0); }
        event Outer() { defer { Print("skipped"); } await Inner(); }"#;
    logged(&Module::new(), script, |vm, _| {
        limit_steps(vm, 3000);
        vm.collect_garbage();
        let before = vm.statistics().heap_bytes;
        let task = start(vm, "Outer")?;
        assert_fails(task.cancel(vm), FaultKind::BudgetExceeded, "in Inner");
        vm.collect_garbage();
        assert_eq!((vm.tasks(), vm.statistics().heap_bytes), (vec![], before));
        Ok(())
    });
}

#[test]
fn each_allocation_of_a_wait_may_meet_the_heap_limit() {
    let script = r#"
        blueprint Bell { dispatcher OnRung(Text: string); }
        latent function Inner(Text: string) -> string { await NextFrame(); return Text + "!"; }
        event Race() {
            let Alarm = new Bell();
            select { case await Alarm.OnRung {} case await Inner("a") {} case await start Delay(0.5) {} }
            await Inner("b");
        }"#;
    logged(&Module::new(), script, |vm, _| {
        vm.collect_garbage();
        let before = vm.statistics().heap_bytes;
        let mut limits = vm.limits();
        let mut faults = 0;
        for room in (0..1200).step_by(24) {
            limits.heap_bytes = before + room;
            vm.set_limits(limits);
            let mut outcomes = vec![start(vm, "Race").map(drop)];
            outcomes.extend((0..3).map(|_| vm.tick(1.0)));
            for error in outcomes.into_iter().filter_map(Result::err) {
                assert_eq!(error.kind(), FaultKind::OutOfMemory.into());
                faults += 1;
            }
            vm.collect_garbage();
            assert_eq!((room, vm.tasks(), vm.statistics().heap_bytes), (room, vec![], before));
        }
        assert!((10..50).contains(&faults), "{faults} of 50 rounds met the limit");
        Ok(())
    });
}
