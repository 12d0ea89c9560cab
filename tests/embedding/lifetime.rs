//! Roots, the host's references, destruction, and collecting in slices.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bpvm::{
    CollectorStress, FaultKind, Module, Obj, Result, Runtime, UClass, UStruct, Vm, ufunctions,
};

use crate::{assert_fails, in_every_mode, run};

#[derive(UStruct, Clone, Default)]
struct Pocket {
    held: Option<Obj>,
}

#[derive(UStruct, Clone)]
struct Note {
    text: String,
}

impl Default for Note {
    fn default() -> Self {
        Self { text: "blank".to_owned() }
    }
}

#[derive(UClass, Default)]
struct Keeper {
    #[uproperty]
    pockets: Vec<Pocket>,
    unreflected: Option<Obj>,
    drops: Option<Arc<AtomicUsize>>,
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Some(drops) = &self.drops {
            _ = drops.fetch_add(1, Ordering::Relaxed);
        }
    }
}

#[ufunctions]
impl Keeper {
    #[ufunction]
    fn take(&mut self, #[context] hand: &mut Vec<Pocket>) {
        hand.append(&mut self.pockets);
    }

    #[ufunction]
    fn take_by_handle(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let taken = std::mem::take(&mut runtime.get_mut(this)?.pockets);
        runtime.context().map(|hand| *hand = taken)
    }

    #[ufunction]
    fn keep(&mut self, #[context] hand: &mut Vec<Pocket>) {
        self.pockets = std::mem::take(hand);
    }

    #[ufunction]
    fn put(&mut self, held: Obj) {
        self.pockets.push(Pocket { held: Some(held) });
    }

    /// With no override, its result is a default that has to be allocated.
    #[ufunction(implementable_event)]
    fn inspect(given: &mut Vec<Obj>) -> Note;

    /// The reference that it is given is all that is left of the object.
    #[ufunction]
    fn name_after_collecting(
        runtime: &mut Runtime,
        this: Obj<Self>,
        given: &mut Vec<Obj>,
    ) -> Result<String> {
        let last = given.pop().expect("the script gives one");
        runtime.collect_garbage();
        Ok(runtime.name_of(this)? + &runtime.name_of(last)?)
    }
}

const SCRIPT: &str = r#"
    blueprint Foe : Keeper {
        var Health = 5;
        var Loot: Object;
        function Kill() -> int { Destroy(); Health -= 1; return Health + Pockets.Len(); }
    }
    function Touch(Given: Foe) -> int { return Given.Health; }
    function Poke(Given: Foe) { Given.Kill(); }
    function Harmless(Given: Foe) -> string { Given.Destroy(); return "{Given} {Given == none} {IsValid(Given)}"; }
    // The end of a long list is marked late. Rust moves a reference from there to the start,
    // which was marked early, and the VM never sees it go.
    blueprint Link : Keeper { var Next: Link; }
    function Last(First: Link) -> Link { return First.Next == none ? First : Last(First.Next); }
    function Allocate(Count: int) { for I in 0..Count { new Object(); } }
    function CountKept() -> int {
        var First = new Link();
        for I in 0..20 { First = new Link(Next: First); }
        var Kept = 0;
        for Round in 0..20 {
            Last(First).Put(new Object());
            Allocate(100 + Round * 3);
            if Round % 2 == 0 { Last(First).Take(); } else { Last(First).TakeByHandle(); }
            First.Keep();
            Allocate(100);
            if IsValid(First.Pockets[0].Held) { Kept += 1; }
        }
        return Kept;
    }
    function Inspected() -> string { var Given = [new Object()]; return new Keeper().Inspect(ref Given).Text + "{Given}"; }
    function Names() -> string { var Given = [new Object()]; return new Keeper().NameAfterCollecting(ref Given); }"#;

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

#[test]
fn roots_and_reflected_fields_keep_objects_and_nothing_else_does() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let keeper = vm.create_native::<Keeper>()?;
        let kept = vm.create("Object")?;
        let loose = vm.create("Object")?;
        let handles = [keeper.untyped(), *kept, *loose];
        vm.get_mut(&keeper)?.put(*kept);
        vm.get_mut(&keeper)?.unreflected = Some(*loose);
        let second_guard = keeper.clone();
        drop((keeper, kept, loose));
        vm.collect_garbage();
        assert_eq!(handles.map(|handle| vm.is_valid(handle)), [true, true, false]);
        drop(second_guard);
        vm.collect_garbage();
        assert_eq!(handles.map(|handle| vm.is_valid(handle)), [false; 3]);
        Ok(())
    });
}

#[test]
fn references_survive_moving_through_host_fields_and_natives() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        assert_eq!(crate::run::<String>(vm, "Names")?, "Keeper_0Object_0");
        assert_eq!(crate::run::<String>(vm, "Inspected")?, "blank[Object_1]");
        let kept =
            vm.with_context(&mut Vec::<Pocket>::new(), |it| it.call_by_name(None, "CountKept"))?;
        assert_eq!(kept.return_value::<i64>()?, 20);
        Ok(())
    });
}

#[test]
fn a_destroyed_object_is_usable_until_the_outermost_call_returns() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let foe = vm.create("Foe")?;
        let loot = *vm.create("Object")?;
        vm.set_property(&foe, "Loot", loot)?;
        assert_eq!(vm.call_by_name(&foe, "Kill")?.return_value::<i64>()?, 4);
        assert_fails(
            vm.call_by_name(None, "Touch Foe_0"),
            FaultKind::Destroyed,
            "`Health` of Foe_0",
        );
        assert_fails(vm.call_by_name(None, "Poke Foe_0"), FaultKind::Destroyed, "`Kill` of Foe_0");
        assert_fails(vm.call_by_name(&foe, "Kill"), FaultKind::Destroyed, "`Kill` of Foe_0");
        assert_fails(vm.get(vm.cast::<Keeper>(&foe)?), FaultKind::Destroyed, "Foe_0");
        assert_eq!(
            vm.call_by_name(None, "Harmless Foe_0")?.return_value::<String>()?,
            "Foe_0 false false"
        );
        vm.collect_garbage();
        assert!(!vm.is_valid(loot), "the dead hold nothing");
        Ok(())
    });
}

#[test]
fn drop_runs_exactly_once() -> Result<()> {
    let mut vm = Vm::builder().module(natives()).build()?;
    let drops = Arc::new(AtomicUsize::new(0));
    let mut counted = || {
        let keeper = vm.create_native::<Keeper>()?;
        vm.get_mut(&keeper).map(|it| it.drops = Some(drops.clone())).map(|()| keeper)
    };
    let collected = counted()?;
    let destroyed = counted()?;
    let _left = counted()?;
    vm.destroy(&destroyed)?;
    assert_eq!(drops.load(Ordering::Relaxed), 1);
    drop((collected, destroyed));
    vm.collect_garbage();
    assert_eq!(drops.load(Ordering::Relaxed), 2);
    drop(vm);
    assert_eq!(drops.load(Ordering::Relaxed), 3);
    Ok(())
}

#[test]
fn a_collection_is_spread_over_many_slices() -> Result<()> {
    let mut vm = Vm::builder().build()?;
    let script = "blueprint World { var All: Array<Object>; function Fill() { for I in 0..100_000 { All.Add(new Object()); } }
        function Thin() { for I in 0..50_000 { All[I * 2] = none; } } }";
    vm.load_source("a.bp", script)?;
    let world = vm.create("World")?;
    vm.call_by_name(&world, "Fill")?;
    vm.collect_garbage();
    vm.call_by_name(&world, "Thin")?;
    // Any allocation now begins a collection, which the slices then have to finish.
    vm.set_collector_stress(CollectorStress::AlwaysMarking);
    vm.load_source("b.bp", "function Begin() { new Object(); }")?;
    vm.call_by_name(None, "Begin")?;
    vm.set_collector_stress(CollectorStress::Off);

    let before = vm.object_count();
    let mut counts = Vec::new();
    for _ in 0..200 {
        vm.collect_garbage_slice();
        counts.push(vm.object_count());
    }
    assert_eq!(counts[20], before, "marking takes many slices");
    assert!(counts.windows(2).all(|pair| pair[0] - pair[1] <= 4096), "so does sweeping");
    assert_eq!(before - vm.object_count(), 50_000);
    Ok(())
}

#[derive(UClass)]
struct Fragile;

thread_local!(static BREAKS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

impl Default for Fragile {
    fn default() -> Self {
        assert!(!BREAKS.get(), "cannot make it");
        Self
    }
}

impl Drop for Fragile {
    fn drop(&mut self) {
        assert!(!BREAKS.get(), "cannot drop it");
    }
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it catches a panic")]
fn panics_in_default_and_drop_are_faults() -> Result<()> {
    let (sender, reported) = std::sync::mpsc::channel();
    let mut vm = Vm::builder()
        .register::<Fragile>()
        .on_fault(move |fault| _ = sender.send(fault.to_string()))
        .build()?;
    vm.create("Fragile")?;
    BREAKS.set(true);
    assert_fails(
        vm.create("Fragile"),
        FaultKind::Native,
        "creating `Fragile`: native code panicked: cannot make it",
    );
    let script = "const Word = [\"kept\"]; blueprint Vase : Fragile { } function Get() -> string { return Word[0]; }";
    assert!(vm.load_source("a.bp", script).unwrap_err().to_string().contains("creating `Vase`"));
    BREAKS.set(false);
    assert_eq!(
        reported.try_iter().collect::<Vec<_>>(),
        ["Native: dropping Fragile_0: native code panicked: cannot drop it"]
    );
    vm.load_source("a.bp", script)?;
    assert_eq!(crate::run::<String>(&mut vm, "Get")?, "kept");
    Ok(())
}

#[test]
fn the_marker_does_not_cause_a_copy_of_a_large_array() -> bpvm::Result<()> {
    let script = "blueprint Item {}
        blueprint Shelf {
            var Items: Array<Item>;
            function Fill() { for _Item in 0..20000 { Items.Add(new Item()); } }
            function Churn() { Items[0] = new Item(); }
        }";
    let vm = &mut bpvm::Vm::builder().build()?;
    vm.load_source("test.bp", script)?;
    let class = vm.find_class("Shelf")?;
    let shelf = vm.create("Shelf")?;
    class.find_function("Fill")?.typed::<(), ()>()?.call(vm, &shelf, ())?;
    let churn = class.find_function("Churn")?.typed::<(), ()>()?;
    let before = vm.statistics();
    while vm.statistics().collections < before.collections + 2 {
        churn.call(vm, &shelf, ())?;
        // A copy costs a step for each element.
        assert_eq!(vm.statistics().steps, 1);
    }
    Ok(())
}

#[test]
fn only_an_object_that_may_leave_its_function_takes_memory() {
    let script = "blueprint Pair { var A = 1; var B = 2; function Sum() -> int { return A + B; } }
        function Stays() -> int { let It = new Pair(A: 5); It.B += 1; return It.A * It.B; }
        function IsCalled() -> int { let It = new Pair(A: 13); return It.Sum(); }
        function IsCopied() -> int { let It = new Pair(); var Other = It; Other.A = 15; return It.A; }
        function IsReplaced() -> int { var It = new Pair(); It = new Pair(A: 15); return It.A; }";
    in_every_mode(&Module::new(), script, |vm| {
        for (name, is_allocated) in
            [("Stays", false), ("IsCalled", true), ("IsCopied", true), ("IsReplaced", true)]
        {
            vm.collect_garbage();
            let before = vm.statistics().heap_bytes;
            assert_eq!(run::<i64>(vm, name)?, 15, "{name}");
            assert_eq!(vm.statistics().heap_bytes > before, is_allocated, "{name}");
        }
        Ok(())
    });
}
