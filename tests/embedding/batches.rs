//! Many calls as one: `call_each`, bound functions and batches.

use bpvm::{
    BoundFunction, ErrorKind, FaultKind, Module, Obj, Result, Root, TypedFunction, UClass, Vm,
};

use crate::{assert_fails, in_every_mode, limit_steps, logged};

#[derive(UClass, Default)]
struct Ant {
    #[uproperty]
    is_asleep: bool,
    #[uproperty]
    load: i64,
}

const SCRIPT: &str = r#"
    blueprint Worker : Ant {
        var Victim: Worker;
        function Carry(Amount: int) {
            if IsValid(Victim) { Victim.Destroy(); }
            for _Grain in 0..Amount { Load += 1; }
        }
    }
    blueprint Soldier : Worker { override function Carry(Amount: int) { Load += 100; } }
    blueprint Clumsy : Worker { override function Carry(Amount: int) { Assert(false, "dropped"); } }"#;

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

fn ants(vm: &mut Vm, classes: &[&str]) -> Result<Vec<Root<Ant>>> {
    let create = |class: &&str| {
        let ant = vm.create(*class)?;
        let ant = vm.cast(&ant)?;
        vm.root(ant)
    };
    classes.iter().map(create).collect()
}

fn carry(vm: &Vm) -> Result<TypedFunction<(i64,)>> {
    vm.find_class("Worker")?.find_function("Carry")?.typed()
}

fn loads(vm: &Vm, ants: &[Root<Ant>]) -> Vec<Option<i64>> {
    ants.iter().map(|ant| vm.get_valid(ant).map(|ant| ant.load)).collect()
}

/// Says for each whether it was called.
fn carry_all(vm: &mut Vm, calls: &mut [BoundFunction<Ant, (i64,)>]) -> Result<Vec<bool>> {
    vm.batch(|batch| {
        let call =
            |call| Ok(batch.call(call, |ant: &Ant| (!ant.is_asleep).then_some((1,)))?.is_some());
        calls.iter_mut().map(call).collect()
    })
}

#[test]
fn call_each_dispatches_reports_faults_and_passes_over_the_destroyed() {
    logged(&natives(), SCRIPT, |vm, log| {
        let ants = ants(vm, &["Worker", "Clumsy", "Worker", "Soldier"])?;
        vm.set_property(&ants[0], "Victim", *ants[2])?;
        carry(vm)?.call_each(vm, &ants, (3,))?;
        log.expect(&["AssertFailed"]);
        assert_eq!(loads(vm, &ants), [Some(3), Some(0), None, Some(100)]);
        Ok(())
    });
}

#[test]
fn the_calls_share_one_budget_and_stop_at_its_end() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let ants = ants(vm, &["Worker"; 3])?;
        let carry = carry(vm)?;
        limit_steps(vm, 1500);
        assert_fails(carry.call_each(vm, &ants, (1000,)), FaultKind::BudgetExceeded, "1500");
        assert_eq!((vm.get(&ants[0])?.load, vm.get(&ants[2])?.load), (1000, 0));

        let mut greedy = carry.bind(vm, &ants[0])?;
        let mut modest = carry.bind(vm, &ants[2])?;
        let outcome = vm.batch(|batch| {
            _ = batch.call(&mut greedy, |_| Some((2000,)));
            _ = batch.call(&mut modest, |_| Some((1,)));
            Ok(())
        });
        assert_fails(outcome, FaultKind::BudgetExceeded, "1500");
        assert_eq!(vm.get(&ants[2])?.load, 0);
        modest.call(vm, (1000,))
    });
}

#[test]
fn a_bound_function_lasts_through_collections_restores_and_reloads() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let mut ants = ants(vm, &["Worker", "Soldier", "Worker", "Worker"])?;
        let carry = carry(vm)?;
        let mut calls = ants.iter().map(|ant| carry.bind(vm, ant)).collect::<Result<Vec<_>>>()?;
        vm.get_mut(&ants[2])?.is_asleep = true;
        assert_eq!(carry_all(vm, &mut calls)?, [true, true, false, true]);

        // A bound function keeps nothing alive, and is not fooled by what takes the memory.
        ants.pop();
        vm.collect_garbage();
        let newcomer = vm.create("Worker")?;
        assert_eq!(carry_all(vm, &mut calls)?, [true, true, false, false]);
        assert_fails(calls[3].call(vm, (1,)), ErrorKind::StaleHandle, "stale");
        assert_eq!(vm.export_property(&newcomer, "Load")?, "0");

        let snapshot = vm.snapshot()?;
        vm.destroy(&ants[1])?;
        assert_eq!(carry_all(vm, &mut calls)?, [true, false, false, false]);
        assert_fails(calls[1].call(vm, (1,)), FaultKind::Destroyed, "destroyed");
        vm.restore(&snapshot)?;
        assert_eq!(carry_all(vm, &mut calls)?, [true, true, false, false]);
        assert_eq!(loads(vm, &ants), [Some(3), Some(300), Some(0)]);

        vm.reload_source("test.bp", &SCRIPT.replace("+= 100", "= -1"))?;
        carry_all(vm, &mut calls)?;
        assert_eq!(loads(vm, &ants), [Some(4), Some(-1), Some(0)]);
        vm.reload_source("test.bp", &SCRIPT.replace("Amount: int", "Amount: int, More: int"))?;
        assert_fails(carry_all(vm, &mut calls), ErrorKind::StaleHandle, "Carry");
        Ok(())
    });
}

#[test]
fn another_vm_and_another_class_are_refused() -> Result<()> {
    let mut vms = Vec::new();
    for _ in 0..2 {
        let mut vm = Vm::builder().with_stdlib().module(natives()).build()?;
        vm.load_source("test.bp", SCRIPT)?;
        vms.push(vm);
    }
    let [home, abroad] = &mut vms[..] else { unreachable!() };
    let ours = ants(home, &["Worker", "Ant"])?;
    let theirs = ants(abroad, &["Worker"])?;
    let carry = carry(home)?;
    assert_fails(carry.bind(home, &ours[1]), ErrorKind::WrongClass, "not a `Worker`");
    assert_fails(carry.bind(home, &theirs[0]), ErrorKind::ForeignHandle, "another VM");
    let mut call = carry.bind(home, &ours[0])?;
    assert_fails(call.call(abroad, (1,)), ErrorKind::ForeignHandle, "another VM");
    assert_fails(carry_all(abroad, &mut [call.clone()]), ErrorKind::ForeignHandle, "another VM");
    assert_fails(carry.call_each(abroad, &theirs, (1,)), ErrorKind::ForeignHandle, "another VM");
    call.call(home, (1,))?;
    assert_eq!(
        (loads(home, &ours), loads(abroad, &theirs)),
        (vec![Some(1), Some(0)], vec![Some(0)])
    );
    Ok(())
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it catches a panic")]
fn a_panic_in_a_batch_is_an_error_and_leaves_the_vm_usable() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let ant: Obj<Ant> = *ants(vm, &["Worker"])?[0];
        vm.add_to_root(ant)?;
        let mut call = carry(vm)?.bind(vm, ant)?;
        let outcome = vm.batch(|batch| batch.call(&mut call, |_| panic!("no arguments today")));
        assert_fails(outcome, FaultKind::Native, "no arguments today");
        call.call(vm, (2,))?;
        assert_eq!(vm.get(ant)?.load, 2);
        vm.snapshot().map(drop)
    });
}
