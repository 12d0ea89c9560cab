//! Calls on stacks that are small, or that the system does not know of.

use bpvm::{FaultKind, Module, Result, Runtime, Vm, ufunction, with_stack_size};
use corosensei::stack::DefaultStack;

use crate::{assert_fails, in_every_tier, run};

#[ufunction]
fn bounce(runtime: &mut Runtime, left: i64) -> Result<i64> {
    runtime.find_function("Through")?.typed::<(i64,), i64>()?.call(runtime, None, (left,))
}

const SCRIPT: &str = r#"
    function Dive(Left: int) -> int { return Left == 0 ? 0 : 1 + Dive(Left - 1); }
    function Through(Left: int) -> int { return Left == 0 ? 0 : 1 + Bounce(Left - 1); }
    function Deep() -> int { return Dive(9000) + Through(2000); }
    function Endless() { Print(Dive(-1)); }
    function EndlessThrough() { Print(Through(-1)); }

    blueprint Segment : Actor {
        var Next: Segment;
        override event EndPlay() { if let Other = Next { Other.Destroy(); } }
    }
    function Chain(Length: int) -> bool {
        let Tail = spawn Segment();
        var Head = Tail;
        for _Link in 1..Length { Head = spawn Segment(Next: Head); }
        Head.Destroy();
        return IsValid(Tail);
    }"#;

fn natives() -> Module {
    Module::new().register::<bounce>()
}

fn exercise(vm: &mut Vm) -> Result<()> {
    assert_eq!(run::<i64>(vm, "Deep")?, 11_000);
    assert_fails(run::<()>(vm, "Endless"), FaultKind::StackOverflow, "Dive");
    assert_fails(run::<()>(vm, "EndlessThrough"), FaultKind::StackOverflow, "Through");
    let snapshot = vm.snapshot()?;
    vm.restore(&snapshot)?;
    vm.reload_source("test.bp", SCRIPT)?;
    assert_eq!(run::<i64>(vm, "Deep")?, 11_000);
    Ok(())
}

const FIBER_BYTES: usize = 256 << 10;

#[test]
fn a_fiber_is_safe_whether_or_not_its_size_is_stated() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        let mut stack = DefaultStack::new(FIBER_BYTES).unwrap();
        corosensei::on_stack(&mut stack, || exercise(vm))?;
        let room = FIBER_BYTES - (16 << 10);
        corosensei::on_stack(&mut stack, || with_stack_size(room, || exercise(vm)))?;
        exercise(vm)
    });
}

#[test]
fn how_deep_calls_may_go_depends_on_neither_the_tier_nor_the_stack() {
    let check = || {
        in_every_tier(&natives(), SCRIPT, |vm| {
            let chain = vm.find_function("Chain")?.typed::<(i64,), bool>()?;
            assert!(!chain.call(vm, None, (4750,))?);
            assert_fails(chain.call(vm, None, (20_000,)), FaultKind::StackOverflow, "EndPlay");
            Ok(())
        })
    };
    for bytes in [512 << 10, 16 << 20] {
        std::thread::Builder::new().stack_size(bytes).spawn(check).unwrap().join().unwrap();
    }
}
