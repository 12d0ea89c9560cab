//! Limits as the host meets them. The corpus has each from both sides.

use std::collections::HashMap;

use bpvm::{FaultKind, Gameplay, Limits, Module, Result, Runtime, UClass, Vm, ufunction};

use crate::leaks::check_for_leaks;
use crate::{assert_fails, in_every_tier, run};

/// Calls a script function, and ignores whatever becomes of it.
#[ufunction]
fn shrug(runtime: &mut Runtime, function: &str) {
    _ = runtime.call_by_name(None, function);
}

#[ufunction]
fn interrupt_from_another_thread(runtime: &mut Runtime) -> Result<()> {
    let handle = runtime.interrupt_handle();
    std::thread::spawn(move || handle.interrupt())
        .join()
        .map_err(|_| bpvm::Error::new(FaultKind::Native, "no thread"))
}

/// Calls a script function that takes an int.
#[ufunction]
fn bounce(runtime: &mut Runtime, function: &str, left: i64) -> Result<i64> {
    runtime.find_function(function)?.typed::<(i64,), i64>()?.call(runtime, None, (left,))
}

#[derive(UClass, Default)]
struct Ledger {
    #[uproperty]
    lines: Vec<String>,
    #[uproperty]
    note: String,
    #[uproperty]
    index: HashMap<i64, String>,
}

const SCRIPT: &str = r#"
    function Spin() { while true { } }
    function Fail() { Assert(false); }
    function Swallow() -> int { Shrug("Fail"); return 1; }
    function TrySwallow() -> int { Shrug("Spin"); return 1; }
    function Count() -> int { var N = 0; for I in 0..100_000 { N += 1; } return N; }
    function Interrupted() { InterruptFromAnotherThread(); Spin(); }
    function Dive(Left: int) -> int { return Left == 0 ? 0 : Dive(Left - 1) + 1; }
    function Deep() -> int { return Dive(9_000); }"#;

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

#[test]
fn a_native_cannot_swallow_a_limit_fault_and_each_call_has_its_own_budget() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        let mut limits = Limits::default();
        limits.steps = 100_000;
        vm.set_limits(limits);
        assert_eq!(run::<i64>(vm, "Swallow")?, 1);
        assert_fails(run::<i64>(vm, "TrySwallow"), FaultKind::BudgetExceeded, "in Shrug (native)");
        assert_eq!([run::<i64>(vm, "Count")?, run(vm, "Count")?], [100_000; 2]);
        Ok(())
    });
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it needs threads")]
fn an_interrupt_stops_only_the_call_that_is_running() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        assert_fails(run::<()>(vm, "Interrupted"), FaultKind::Interrupted, "in Interrupted");
        vm.interrupt_handle().interrupt();
        assert_eq!(run::<i64>(vm, "Count")?, 100_000);
        Ok(())
    });
}

#[test]
fn deep_recursion_works_on_a_small_stack() {
    crate::on_a_small_stack(|| {
        in_every_tier(&natives(), SCRIPT, |vm| {
            run::<i64>(vm, "Deep").map(|depth| assert_eq!(depth, 9000))
        })
    });
}

fn limit(vm: &mut Vm, change: impl FnOnce(&mut Limits)) {
    let mut limits = Limits::default();
    change(&mut limits);
    vm.set_limits(limits);
}

#[test]
fn depth_and_steps_count_through_natives_from_both_sides() {
    let script = r#"function Rally(Left: int) -> int { return Left == 0 ? 0 : Bounce("Rally", Left - 1) + 1; }"#;
    in_every_tier(&natives(), script, |vm| {
        let rally = vm.find_function("Rally")?.typed::<(i64,), i64>()?;
        limit(vm, |limits| limits.call_depth = 20);
        assert_eq!(rally.call(vm, None, (19,))?, 19);
        assert_fails(rally.call(vm, None, (20,)), FaultKind::StackOverflow, "more than 20 deep");
        limit(vm, |limits| limits.steps = 21);
        assert_eq!(rally.call(vm, None, (10,))?, 10);
        limit(vm, |limits| limits.steps = 20);
        assert_fails(rally.call(vm, None, (10,)), FaultKind::BudgetExceeded, "20 steps");
        Ok(())
    });
}

#[test]
fn the_heap_limit_is_exact_for_each_thing_that_it_counts() {
    let script = r#"
        blueprint Thing {}
        event Nap() { await Delay(1.0); }
        function Objects() { let First = new Thing(); let Second = new Thing(); Assert(First != Second); }
        function Text() { let _Kept = "frame {FrameCount()}"; }
        function Names() { let _Kept = ToName("frame {FrameCount()}"); }
        function Containers() { let _Kept = [FrameCount(): [FrameCount()]]; }
        function Waits() { Nap(); }"#;
    for function in ["Objects", "Text", "Names", "Containers", "Waits"] {
        let least = std::cell::OnceCell::new();
        in_every_tier(&Module::new(), script, |vm| {
            vm.collect_garbage();
            let before = vm.statistics();
            let mut run_with = |spare| {
                limit(vm, |limits| limits.heap_bytes = before.heap_bytes + spare);
                let outcome = run::<()>(vm, function);
                check_for_leaks(vm, &before).unwrap();
                outcome
            };
            let least = *least.get_or_init(|| (0..1000).find(|it| run_with(*it).is_ok()).unwrap());
            assert!(least > 40, "`{function}` needs only {least} bytes");
            assert_fails(run_with(least - 1), FaultKind::OutOfMemory, "past its limit");
            run_with(least)
        });
    }
}

/// Each `Go` must end in this fault within a few frames, and leave the VM usable and clean.
const RUNAWAYS: [(FaultKind, &str); 15] = [
    (
        FaultKind::StackOverflow,
        r#"function Again(N: int) -> int { return Bounce("Again", N); } event Go() { Again(0); }"#,
    ),
    (
        FaultKind::StackOverflow,
        "blueprint Cell : Actor { override event BeginPlay() { spawn Cell(); } } event Go() { spawn Cell(); }",
    ),
    (
        FaultKind::StackOverflow,
        "blueprint Doll { override event Construct() { new Doll(); } } event Go() { new Doll(); }",
    ),
    (
        FaultKind::StackOverflow,
        "blueprint Ghost : Actor { override event EndPlay() { spawn Ghost().Destroy(); } } event Go() { spawn Ghost().Destroy(); }",
    ),
    (
        FaultKind::StackOverflow,
        "blueprint Echo { dispatcher OnHeard(); function Shout() { OnHeard.Broadcast(); } }
        event Go() { let It = new Echo(); It.OnHeard.Bind(It.Shout); It.Shout(); }",
    ),
    (
        FaultKind::StackOverflow,
        "function Less(A: int, B: int) -> bool { var Two = [A, B]; Two.SortBy(Less); return true; } event Go() { Less(1, 2); }",
    ),
    (
        FaultKind::StackOverflow,
        "latent function Sink() { await Sink(); } event Go() { await Sink(); }",
    ),
    (
        FaultKind::BudgetExceeded,
        "function Ring() {} event Go() { SetTimer(Ring, 0.000001, true); }",
    ),
    (
        FaultKind::BudgetExceeded,
        "event Go() { var Items: Array<int>; Items.Resize(50000, 0); while true { Items.Reverse(); } }",
    ),
    (
        FaultKind::OutOfMemory,
        "function Ring() { SetTimer(Ring, 0.0); SetTimer(Ring, 0.0); } event Go() { Ring(); }",
    ),
    (
        FaultKind::OutOfMemory,
        "blueprint Weed : Actor { override event Tick(DeltaSeconds: float) { spawn Weed(); } } event Go() { spawn Weed(); }",
    ),
    (
        FaultKind::OutOfMemory,
        r#"event Go() { let It = spawn Actor(); while true { It.Tags.Add("tag"); } }"#,
    ),
    (
        FaultKind::OutOfMemory,
        r#"event Go() { let It = new Ledger(); while true { It.Lines.Add("{1.0:.30}"); } }"#,
    ),
    (
        FaultKind::OutOfMemory,
        r#"event Go() { let It = new Ledger(); while true { It.Note += "1234567"; } }"#,
    ),
    (
        FaultKind::OutOfMemory,
        r#"event Go() { let It = new Ledger(); for Key in 0..MaxInt { It.Index[Key] = "text"; } }"#,
    ),
];

#[test]
fn whatever_runs_away_meets_a_limit_even_on_a_small_stack() {
    crate::on_a_small_stack(|| {
        for (kind, script) in RUNAWAYS {
            println!("{script}");
            in_every_tier(
                &natives(),
                &format!("{script} function Answer() -> int {{ return 42; }}"),
                |vm| {
                    vm.collect_garbage();
                    let before = vm.statistics();
                    limit(vm, |limits| {
                        limits.steps = 200_000;
                        limits.heap_bytes = 500_000;
                        limits.call_depth = 1000;
                    });
                    let outcome =
                        run::<()>(vm, "Go").and_then(|()| (0..30).try_for_each(|_| vm.tick(1.0)));
                    assert_fails(outcome, kind, "");
                    assert_eq!(run::<i64>(vm, "Answer")?, 42);
                    check_for_leaks(vm, &before).unwrap();
                    Ok(())
                },
            );
        }
    });
}

#[test]
fn what_rust_properties_hold_counts_towards_the_heap() {
    let script = r#"
        blueprint Library {
            var Kept: Array<Ledger>;
            function Fill(Count: int, Keeps: bool) {
                var Page = "0123456789";
                for _Doubling in 0..10 { Page += Page; }
                for _Ledger in 0..Count {
                    let One = new Ledger(Note: Page, Lines: [Page]);
                    if Keeps { Kept.Add(One); }
                }
            }
        }"#;
    in_every_tier(&natives(), script, |vm| {
        limit(vm, |limits| limits.heap_bytes = 1 << 20);
        let library = vm.create("Library")?;
        vm.call_by_name(&library, "Fill 500 false")?;
        vm.call_by_name(&library, "Fill 48 true")?;
        assert_fails(
            vm.call_by_name(&library, "Fill 4 true"),
            FaultKind::OutOfMemory,
            "past its limit",
        );

        let ledger = vm.create_native::<Ledger>()?;
        drop(library);
        vm.get_mut(&ledger)?.lines = vec!["x".repeat(300_000); 2];
        vm.collect_garbage();
        assert!((600_000..650_000).contains(&vm.statistics().heap_bytes));
        Ok(())
    });
}

#[test]
fn collecting_a_nearly_full_heap_costs_steps() {
    let script = "blueprint Link { var Next: Link; }
        function Hoard() -> Link { var Last: Link; for _Link in 0..5000 { Last = new Link(Next: Last); } return Last; }
        function Litter() { for _Piece in 0..1000 { new Link(); } }";
    in_every_tier(&Module::new(), script, |vm| {
        let hoard = run::<bpvm::Obj>(vm, "Hoard")?;
        let _kept = vm.root(hoard)?;
        vm.collect_garbage();
        let used = vm.statistics().heap_bytes;
        limit(vm, |limits| {
            limits.steps = 100_000;
            limits.heap_bytes = 2 * used;
        });
        run::<()>(vm, "Litter")?;
        vm.collect_garbage();
        limit(vm, |limits| {
            limits.steps = 100_000;
            limits.heap_bytes = used + 100;
        });
        assert_fails(run::<()>(vm, "Litter"), FaultKind::BudgetExceeded, "in Litter");
        Ok(())
    });
}
