//! Limits as the host meets them. The corpus has each from both sides.

use bpvm::{FaultKind, Limits, Module, Result, Runtime, ufunction};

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
    let test = || {
        in_every_tier(&natives(), SCRIPT, |vm| {
            run::<i64>(vm, "Deep").map(|depth| assert_eq!(depth, 9000))
        })
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}
