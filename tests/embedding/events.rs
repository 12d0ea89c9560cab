//! Events, native inheritance, interfaces, and calls that go back and forth.

use bpvm::{FaultKind, Module, Obj, Result, Runtime, UClass, ufunctions};

use crate::{assert_fails, in_every_mode, run};

#[derive(UClass, Default)]
#[repr(C)]
struct Turret {
    #[uproperty(read_only)]
    ammo: i32,
    #[uproperty]
    log: Vec<String>,
}

#[ufunctions]
impl Turret {
    #[ufunction(implementable_event)]
    fn on_fired(rounds_left: i32);

    #[ufunction(implementable_event)]
    fn describe(prefix: &str, mood: &mut String) -> String;

    #[ufunction(native_event)]
    fn damage_at_implementation(&self, distance: f32) -> f32 {
        10.0 - distance
    }

    #[ufunction]
    fn fire(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let turret = runtime.get_mut(this)?;
        turret.ammo -= 1;
        turret.log.push(format!("fire {}", turret.ammo));
        let left = turret.ammo;
        this.on_fired(runtime, left)?;
        runtime.get_mut(this)?.log.push(format!("done {left}"));
        Ok(())
    }
}

#[derive(UClass, Default)]
#[uclass(interface)]
struct Usable;

#[ufunctions]
impl Usable {
    #[ufunction(abstract)]
    fn label() -> String;
}

#[derive(UClass, Default)]
#[uclass(implements(Usable))]
#[repr(C)]
struct Cannon {
    #[uparent]
    base: Turret,
    #[uproperty]
    calibre: f32,
}

#[ufunctions]
impl Cannon {
    #[ufunction(override)]
    fn damage_at(&self, distance: f32) -> f32 {
        self.base.damage_at_implementation(distance) + self.calibre
    }

    #[ufunction(override)]
    fn label(&self) -> &str {
        "cannon"
    }
}

const SCRIPT: &str = r#"
    blueprint Quiet : Turret { }
    blueprint Burst : Turret {
        default Ammo = 3;
        override event OnFired(RoundsLeft: int) {
            Log.Add("heard {RoundsLeft}");
            if RoundsLeft > 0 { Fire(); }
        }
        override function DamageAt(Distance: float) -> float { return super.DamageAt(Distance) * 2; }
        override function Describe(Prefix: string, ref Mood: string) -> string { Mood += "!"; return Prefix + GetName(); }
    }
    blueprint Mortar : Cannon {
        default Calibre = 100;
        var Shells = ["a"];
        override function DamageAt(Distance: float) -> float { return super.DamageAt(Distance) + Shells.Len(); }
    }
    blueprint Lever : Usable { override function Label() -> string { return "lever"; } }
    function Damages() -> Array<float> {
        var All: Array<float>;
        for Each in [new Quiet(), new Burst(), new Cannon(Calibre: 5), new Mortar()] { All.Add(Each.DamageAt(4)); }
        return All;
    }
    function Labels() -> string {
        let Things: Array<Usable> = [new Mortar(), new Lever()];
        return Things[0].Label() + Things[1].Label();
    }"#;

fn natives() -> Module {
    Module::new().register::<Cannon>().register::<Usable>().register::<Turret>()
}

fn create<T: bpvm::NativeClass>(runtime: &mut Runtime, class: &str) -> Result<bpvm::Root<T>> {
    let created = runtime.create(class)?;
    runtime.root(runtime.cast(&created)?)
}

#[test]
fn an_implementable_event_does_nothing_until_a_script_gives_it_a_body() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let quiet = create::<Turret>(vm, "Quiet")?;
        let burst = create::<Turret>(vm, "Burst")?;
        let mut mood = "calm".to_owned();
        quiet.on_fired(vm, 0)?;
        assert_eq!(
            (quiet.describe(vm, "a ", &mut mood)?, vm.get(&quiet)?.log.len()),
            (String::new(), 0)
        );
        burst.on_fired(vm, 0)?;
        assert_eq!(vm.get(&burst)?.log, ["heard 0"]);
        assert_eq!(
            (burst.describe(vm, "a ", &mut mood)?.as_str(), mood.as_str()),
            ("a Burst_0", "calm!")
        );
        Ok(())
    });
}

#[test]
fn a_native_event_runs_its_default_an_override_and_the_default_through_super() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        assert_eq!(create::<Turret>(vm, "Quiet")?.damage_at(vm, 4.0)?, 6.0);
        assert_eq!(create::<Turret>(vm, "Burst")?.damage_at(vm, 4.0)?, 12.0);
        assert_eq!(create::<Cannon>(vm, "Mortar")?.damage_at(vm, 4.0)?, 107.0);
        assert_eq!(run::<Vec<f64>>(vm, "Damages")?, [6.0, 12.0, 11.0, 107.0]);
        Ok(())
    });
}

#[test]
fn rust_calls_script_calls_rust_calls_script_on_one_object() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let burst = create::<Turret>(vm, "Burst")?;
        vm.call_by_name(&burst, "Fire")?;
        let expected = [
            "fire 2", "heard 2", "fire 1", "heard 1", "fire 0", "heard 0", "done 0", "done 1",
            "done 2",
        ];
        assert_eq!(vm.get(&burst)?.log, expected);
        Ok(())
    });
}

#[test]
fn a_handle_found_on_one_class_dispatches_on_its_siblings() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let damage_at = vm.class("Burst")?.find_function("DamageAt")?.typed::<(f64,), f64>()?;
        let mortar = vm.create("Mortar")?;
        assert_eq!(damage_at.call(vm, &mortar, (4.0,))?, 107.0);
        Ok(())
    });
}

#[test]
fn a_rust_interface_is_implemented_and_called_on_both_sides() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        assert_eq!(run::<String>(vm, "Labels")?, "cannonlever");
        assert_eq!(create::<Usable>(vm, "Lever")?.label(vm)?, "lever");
        assert_eq!(vm.create_native::<Cannon>()?.upcast::<Usable>().label(vm)?, "cannon");
        Ok(())
    });
}

#[test]
fn endless_recursion_through_rust_is_a_stack_overflow() {
    let script = "blueprint Loop : Turret { override event OnFired(Left: int) { Fire(); } }";
    let test = move || {
        crate::in_every_tier(&natives(), script, |vm| {
            let turret = create::<Turret>(vm, "Loop")?;
            assert_fails(
                turret.on_fired(vm, 0),
                FaultKind::StackOverflow,
                "Loop.OnFired (test.bp:1:63)",
            );
            assert_eq!(turret.damage_at(vm, 1.0)?, 9.0);
            Ok(())
        });
    };
    crate::on_a_small_stack(test);
}
