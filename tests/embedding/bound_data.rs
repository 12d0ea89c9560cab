//! Objects and flat properties that a host binds once, and then looks at in each frame.

use bpvm::{
    BoundObject, BoundProperty, ErrorKind, FaultKind, Handle, Module, Result, Scalar, UClass, Vm,
};

use crate::{assert_fails, in_every_mode};

#[derive(UClass, Default)]
struct Probe {
    #[uproperty]
    fuel: i64,
}

const SCRIPT: &str = r#"
    struct Course { var Heading: Vector2; var IsSet: bool; var Legs: int; }
    enum Mode { Idle, Busy }
    blueprint Rover : Probe {
        var Call = "rover";
        var Plan = Course(Legs: 2);
        var State: Mode;
        var Partner: Rover;
        function Drive() { Plan.Heading.X += 1.5; if Plan.IsSet == true { Plan.Legs += 1; } }
    }
    blueprint Digger : Rover { var Depth = 0.0; }"#;

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

fn bind(vm: &mut Vm, name: &str, object: impl Handle) -> Result<BoundProperty> {
    vm.find_class("Rover")?.find_property(name)?.bind_flat(vm, object)
}

fn course(x: f64, is_set: bool, legs: i64) -> [Scalar; 4] {
    [x.into(), 0.0.into(), is_set.into(), legs.into()]
}

#[test]
fn the_host_and_scripts_see_what_the_other_has_assigned() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let digger = vm.create("Digger")?;
        let drive = vm.find_class("Rover")?.find_function("Drive")?.typed::<(), ()>()?;
        let mut plan = bind(vm, "Plan", &digger)?;
        assert_eq!(plan.object(), *digger);
        drive.call(vm, &digger, ())?;
        assert_eq!(plan.get(vm)?, course(1.5, false, 2));

        // Any number but zero is `true`.
        let mut row = course(4.0, true, 7);
        row[2] = 256_i64.into();
        plan.set(vm, &row)?;
        drive.call(vm, &digger, ())?;
        assert_eq!(plan.get(vm)?, course(5.5, true, 8));

        assert_fails(plan.set(vm, &row[..3]), ErrorKind::WrongType, "has 4 scalars, and not 3");
        assert_eq!(plan.get(vm)?, course(5.5, true, 8));
        Ok(())
    });
}

#[test]
fn only_a_flat_property_of_a_script_is_bound_and_only_to_an_object_that_has_it() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let rover = vm.create("Rover")?;
        for name in ["Call", "State", "Partner", "Fuel"] {
            assert_fails(bind(vm, name, &rover), ErrorKind::WrongType, "ints, floats and bools");
        }
        let probe = vm.create("Probe")?;
        assert_fails(bind(vm, "Plan", &probe), ErrorKind::WrongClass, "a `Probe` has no `Plan`");

        let mut abroad = Vm::builder().with_stdlib().module(natives()).build()?;
        abroad.load_source("test.bp", SCRIPT)?;
        let mut plan = bind(vm, "Plan", &rover)?;
        assert_fails(plan.get(&mut abroad), ErrorKind::ForeignHandle, "another VM");
        let rover = vm.cast::<Probe>(&rover)?;
        assert!(BoundObject::new(vm, rover)?.get_valid(&mut abroad).is_none());
        Ok(())
    });
}

#[test]
fn a_property_lasts_through_collections_and_restores_but_not_reloads() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let kept = vm.create("Rover")?;
        let dropped = vm.create("Rover")?;
        let mut plan = bind(vm, "Plan", &kept)?;
        let mut lost = bind(vm, "Plan", &dropped)?;
        plan.set(vm, &course(1.0, true, 1))?;

        // It keeps nothing alive, and is not fooled by what takes the memory.
        drop(dropped);
        vm.collect_garbage();
        let newcomer = vm.create("Rover")?;
        assert_fails(lost.set(vm, &course(9.0, true, 9)), ErrorKind::StaleHandle, "stale");
        assert_eq!(bind(vm, "Plan", &newcomer)?.get(vm)?, course(0.0, false, 2));

        let snapshot = vm.snapshot()?;
        plan.set(vm, &course(2.0, false, 2))?;
        vm.destroy(&kept)?;
        assert_fails(plan.get(vm), FaultKind::Destroyed, "destroyed");
        vm.restore(&snapshot)?;
        assert_eq!(plan.get(vm)?, course(1.0, true, 1));

        vm.reload_source("test.bp", &SCRIPT.replace("Legs: int;", "Legs: int; var Log: string;"))?;
        assert_fails(plan.set(vm, &course(3.0, true, 3)), ErrorKind::StaleHandle, "Plan");
        Ok(())
    });
}

#[test]
fn an_object_lasts_through_collections_restores_and_reloads() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let roots = [vm.create("Rover")?, vm.create("Rover")?];
        let mut bound = Vec::new();
        for (fuel, root) in (1..).zip(&roots) {
            let probe = vm.cast::<Probe>(root)?;
            vm.get_mut(probe)?.fuel = fuel;
            bound.push(BoundObject::new(vm, probe)?);
        }
        let mut fuels = |vm: &mut Vm| -> Vec<_> {
            bound.iter_mut().map(|probe| probe.get_valid(vm).map(|it| it.fuel)).collect()
        };
        assert_eq!(fuels(vm), [Some(1), Some(2)]);

        let [kept, dropped] = roots;
        drop(dropped);
        vm.collect_garbage();
        let _newcomer = vm.create("Rover")?;
        assert_eq!(fuels(vm), [Some(1), None]);

        let snapshot = vm.snapshot()?;
        vm.destroy(&kept)?;
        assert_eq!(fuels(vm), [None, None]);
        vm.restore(&snapshot)?;
        assert_eq!(fuels(vm), [Some(1), None]);

        vm.reload_source("test.bp", &SCRIPT.replace("var State", "var More: Vector; var State"))?;
        vm.set_property(&kept, "Fuel", 5)?;
        assert_eq!(fuels(vm), [Some(5), None]);
        Ok(())
    });
}
