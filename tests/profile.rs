//! The profiler, in every tier.

use std::collections::BTreeMap;
use std::time::Duration;

use bpvm::{FaultKind, Gameplay, Profile, Tier, Vm, ufunction};

/// Machine code would call this one directly.
#[ufunction(pure)]
fn twice(number: i64) -> i64 {
    number * 2
}

const SCRIPT: &str = r#"
    blueprint Shape { function Area() -> int { return 1; } event Touched(); }
    blueprint Square : Shape { override function Area() -> int { return Twice(2); } override event Touched() { } }
    function Fib(N: int) -> int { if N < 2 { return N; } return Fib(N - 1) + Fib(N - 2); }
    function Small(N: int) -> int { return N + 1; }
    function Grow(ref Text: string) { Text += "a"; }
    function Work() -> int {
        let Shapes: Array<Shape> = [new Shape(), new Square()];
        let Next: function(int) -> int = Small;
        var Sum = Fib(15);
        var Text = "";
        for I in 0..3000 { Sum += Shapes[I % 2].Area() + Small(I) + Next(I); Shapes[I % 2].Touched(); Grow(ref Text); }
        return Sum + Text.Len();
    }
    function Dive(N: int) -> int { return N == 0 ? 1 / N : Twice(Dive(N - 1)); }
    latent function Nap() { await NextFrame(); await NextFrame(); }
    event Main() { await Nap(); await Nap(); }
"#;

fn in_each_tier(test: impl Fn(&mut Vm)) {
    for (tier, enters_loops) in
        [(Tier::Interp, false), (Tier::Jit, false), (Tier::Auto, false), (Tier::Auto, true)]
    {
        let mut vm = Vm::builder().with_stdlib().register::<twice>().tier(tier).build().unwrap();
        if enters_loops {
            vm.enter_every_loop();
        }
        vm.load_source("a.bp", SCRIPT).unwrap();
        if enters_loops && cfg!(feature = "jit") {
            work(&mut vm);
            assert!(vm.loops_entered() > 0);
        }
        test(&mut vm);
    }
}

fn calls(profile: &Profile) -> BTreeMap<&str, u64> {
    profile.functions().iter().map(|function| (function.name.as_str(), function.calls)).collect()
}

/// The result, and the steps that it took.
fn work(vm: &mut Vm) -> (i64, u64) {
    (vm.call_by_name(None, "Work").unwrap().return_value().unwrap(), vm.statistics().steps)
}

#[test]
fn every_call_is_counted_and_nothing_else_changes() {
    in_each_tier(|vm| {
        let plain = work(vm);
        vm.finish_compiling();
        let has_machine_code = vm.statistics().compiled_functions() > 0;
        vm.start_profiling();
        assert_eq!(work(vm), plain);
        vm.finish_compiling();
        assert_eq!(work(vm), plain);
        assert_eq!(vm.statistics().compiled_functions() > 0, has_machine_code);
        let profile = vm.stop_profiling().unwrap();
        let once = [
            ("Work", 1),
            ("Fib", 1973),
            ("Small", 6000),
            ("Grow", 3000),
            ("Shape.Area", 1500),
            ("Square.Area", 1500),
            ("Square.Touched", 1500),
            ("Twice", 1500),
            ("string.Len", 1),
        ];
        assert_eq!(calls(&profile), once.map(|(name, calls)| (name, 2 * calls)).into());
        assert!(work(vm) == plain && vm.stop_profiling().is_none());
    });
}

#[test]
fn own_times_add_up_to_the_outermost_total() {
    in_each_tier(|vm| {
        vm.start_profiling();
        work(vm);
        let profile = vm.stop_profiling().unwrap();
        let named = |name| profile.functions().iter().find(|it| it.name == name).unwrap();
        let own: Duration = profile.functions().iter().map(|function| function.own_time).sum();
        assert!(own == named("Work").total_time && own <= profile.duration());
        assert_eq!(named("Fib").own_time, named("Fib").total_time);
        assert_eq!(
            (named("Fib").file.as_deref(), named("Twice").file.as_deref()),
            (Some("a.bp"), None)
        );
        assert!(profile.functions().is_sorted_by(|first, next| first.own_time >= next.own_time));
        assert!(format!("{profile:.2}").contains("\nand 7 more\n"));
    });
}

#[test]
fn deep_calls_and_faults_are_counted_alike() {
    in_each_tier(|vm| {
        for (depth, kind, count) in
            [(9999, FaultKind::DivideByZero, 10_000), (20_000, FaultKind::StackOverflow, 10_001)]
        {
            vm.start_profiling();
            let error = vm.call_by_name(None, &format!("Dive {depth}")).unwrap_err();
            assert_eq!(error.fault().unwrap().kind(), kind);
            assert_eq!(calls(&vm.stop_profiling().unwrap()), [("Dive", count)].into());
        }
    });
}

#[test]
fn a_profile_lasts_through_waits_loads_and_changes_of_tier() {
    in_each_tier(|vm| {
        vm.start_profiling();
        vm.start_main().unwrap();
        vm.tick(0.1).unwrap();
        vm.load_source("b.bp", "function Late() { Small(1); }").unwrap();
        vm.load_source("c.bp", "function Broken() { Nope(); }").unwrap_err();
        vm.call_by_name(None, "Late").unwrap();
        vm.set_tier(Tier::Interp);
        for _ in 0..3 {
            vm.tick(0.1).unwrap();
        }
        let expected = [("Main", 1), ("Nap", 2), ("NextFrame", 4), ("Late", 1), ("Small", 1)];
        assert_eq!(calls(&vm.stop_profiling().unwrap()), expected.into());
    });
}
