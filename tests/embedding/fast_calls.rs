//! Each quick way from Rust into a script, with all that can go wrong on it. A way is taken twice
//! before anything goes wrong, so that whatever it remembers is in use.

use bpvm::glam::Vec3;
use bpvm::{
    Delegate, ErrorKind, FaultKind, Module, Name, Obj, Result, UClass, UStruct, Value, Vm,
    ufunction, ufunctions,
};

use crate::{assert_fails, in_every_mode, in_every_tier, limit_steps};

#[derive(UClass, Default)]
struct Dummy {
    #[uproperty]
    health: f32,
}

#[ufunctions]
impl Dummy {
    #[ufunction(implementable_event)]
    fn on_hit(damage: f32, source: Obj<Dummy>, push: Vec3) -> bool;
}

#[derive(UStruct, Clone, Default)]
struct Blow {
    damage: f32,
    source: Option<Obj<Dummy>>,
    cry: String,
}

#[ufunction]
fn explode() {
    panic!("the native has exploded");
}

/// The damage chooses what goes wrong.
const SCRIPT: &str = r#"
    blueprint Knight : Dummy {
        var Heard = "";
        override function OnHit(Damage: float, Source: Dummy, Push: Vector) -> bool {
            if Damage == -1 { Assert(false, "the script has failed"); }
            if Damage == -2 { Explode(); }
            while Damage == -3 {}
            Health += Damage + Push.Y;
            return Source != self;
        }
        function Cry(Damage: float, Line: string, Source: Dummy, Tag: name) -> bool {
            Heard = Line;
            return OnHit(Damage, Source, Vector(0, 1, 0)) && Tag == "loud";
        }
        function Suffer(Blow: Blow) -> bool { return Cry(Blow.Damage, Blow.Cry, Blow.Source, "Loud"); }
        function Each(Damages: Array<float>, Source: Dummy) -> bool { return OnHit(Damages[0], Source, Vector(0, 1, 0)); }
        function Hitter() -> function(float, Dummy, Vector) -> bool { return OnHit; }
        function Length(Line: string) -> int { return Line.Len(); }
        function Keep(Line: string) { Heard = Line; }
        function Grow(Line: string) -> string { var Copy = Line; Copy += "!"; return Line + Copy; }
        function Tally(Damage: float, Source: Dummy, ref Count: int, out Push: Vector) -> string {
            Count += 1;
            Push.Y += 1;
            return OnHit(Damage, Source, Push) ? "hit" : "missed";
        }
    }
    blueprint Stranger {}"#;

type Way = Box<dyn FnMut(&mut Vm, Obj<Dummy>, f32, Obj<Dummy>) -> Result<bool>>;

/// Each calls `OnHit` of a target, with a damage and a source, and so adds the damage and 1.
fn ways(vm: &mut Vm) -> Result<Vec<(&'static str, Way)>> {
    let class = vm.find_class("Knight")?;
    let hit = class.find_function("OnHit")?;
    let cry = class.find_function("Cry")?;
    let each = class.find_function("Each")?;
    let typed = hit.typed::<(f32, Obj<Dummy>, Vec3), bool>()?;
    let bound = typed.clone();
    let with_text = cry.typed::<(f32, &str, Obj<Dummy>, Name), bool>()?;
    let with_struct = class.find_function("Suffer")?.typed::<(Blow,), bool>()?;
    let with_slice = each.typed::<(&[f32], Obj<Dummy>), bool>()?;
    let hitter = class.find_function("Hitter")?;
    let hitter = hitter.typed::<(), Delegate<(f32, Obj<Dummy>, Vec3), bool>>()?;
    let mut hit_params = hit.params();
    let mut cry_params = cry.params();
    let mut each_params = each.params();
    let tally = class.find_function("Tally")?;
    let mut tally_params = tally.params();
    let ways: [(_, Way); _] = [
        ("typed", Box::new(move |vm, it, damage, by| typed.call(vm, it, (damage, by, Vec3::Y)))),
        ("event", Box::new(|vm, it, damage, by| it.on_hit(vm, damage, by, Vec3::Y))),
        (
            "bound",
            Box::new(move |vm, it, damage, by| bound.bind(vm, it)?.call(vm, (damage, by, Vec3::Y))),
        ),
        (
            "text",
            Box::new(move |vm, it, damage, by| {
                with_text.call(vm, it, (damage, "ouch", by, Name::new("LOUD")))
            }),
        ),
        (
            "struct",
            Box::new(move |vm, it, damage, by| {
                with_struct.call(vm, it, (Blow { damage, source: Some(by), cry: "ouch".into() },))
            }),
        ),
        ("slice", Box::new(move |vm, it, damage, by| with_slice.call(vm, it, (&[damage], by)))),
        (
            "delegate",
            Box::new(move |vm, it, damage, by| {
                hitter.call(vm, it, ())?.call(vm, (damage, by, Vec3::Y))
            }),
        ),
        (
            "buffer",
            Box::new(move |vm, it, damage, by| {
                hit_params.set("Damage", damage)?.set("source", by)?.set_at(2, Vec3::Y)?;
                vm.process_event(it, &hit, &mut hit_params)?;
                hit_params.return_value()
            }),
        ),
        (
            "buffer with text",
            Box::new(move |vm, it, damage, by| {
                cry_params.set_at(0, damage)?.set_at(1, "ouch")?.set_at(2, by)?;
                vm.process_event(it, &cry, cry_params.set("Tag", "Loud")?)?;
                cry_params.return_value()
            }),
        ),
        (
            "buffer with a slice",
            Box::new(move |vm, it, damage, by| {
                each_params.set_at(0, &[damage][..])?.set_at(1, by)?;
                vm.process_event(it, &each, &mut each_params)?;
                each_params.return_value()
            }),
        ),
        (
            "buffer with a `ref`, an `out` and a text result",
            Box::new(move |vm, it, damage, by| {
                tally_params.set_at(0, damage)?.set_at(1, by)?.set_at(2, 5)?.set_at(3, Vec3::X)?;
                let outcome = vm.process_event(it, &tally, &mut tally_params);
                let written = (tally_params.get("Count")?, tally_params.get("Push")?);
                assert_eq!(written, if outcome.is_ok() { (6, Vec3::Y) } else { (5, Vec3::X) });
                outcome?;
                Ok(tally_params.return_value::<String>()? == "hit")
            }),
        ),
    ];
    Ok(ways.into())
}

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

fn knight(vm: &mut Vm) -> Result<Obj<Dummy>> {
    let knight = vm.create("Knight")?;
    vm.add_to_root(&knight)?;
    vm.cast(&knight)
}

/// Tries `trouble` on each way. The way has to work before and after it, and leave nothing behind.
fn on_each_way(trouble: impl Fn(&mut Vm, &mut Way, [Obj<Dummy>; 2]) -> Result<()>) {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let pair @ [target, source] = [knight(vm)?, knight(vm)?];
        let work = |vm: &mut Vm, way: &mut Way| {
            vm.get_mut(target)?.health = 0.0;
            assert!(way(vm, target, 2.0, source)?);
            assert!(!way(vm, target, 3.0, target)?);
            assert_eq!(vm.get(target)?.health, 7.0);
            vm.set_property(target, "Heard", "")?;
            vm.collect_garbage();
            Result::<_>::Ok(vm.statistics().heap_bytes)
        };
        for (name, mut way) in ways(vm)? {
            println!("{name}");
            let bytes = work(vm, &mut way)?;
            trouble(vm, &mut way, pair)?;
            assert_eq!(work(vm, &mut way)?, bytes);
        }
        Ok(())
    });
}

#[test]
fn stale_and_foreign_handles_are_refused_as_targets_and_as_arguments() -> Result<()> {
    let mut other = Vm::builder().module(natives()).build()?;
    let foreign = *other.create_native::<Dummy>()?;
    on_each_way(|vm, way, [target, source]| {
        let stale = *vm.create_native::<Dummy>()?;
        vm.collect_garbage();
        // It takes the stale one's place in the table.
        let _heir = vm.create("Knight")?;
        for (handle, kind) in [(stale, ErrorKind::StaleHandle), (foreign, ErrorKind::ForeignHandle)]
        {
            assert_fails(way(vm, handle, 1.0, source), kind, "handle");
            assert_fails(way(vm, target, 1.0, handle), kind, "handle");
        }
        assert_eq!(vm.get(target)?.health, 7.0);
        Ok(())
    });
    Ok(())
}

#[test]
fn a_destroyed_target_is_refused() {
    on_each_way(|vm, way, [_, source]| {
        let dead = knight(vm)?;
        assert!(way(vm, dead, 1.0, source)?);
        vm.destroy(dead)?;
        assert_fails(way(vm, dead, 1.0, source), FaultKind::Destroyed, "destroyed");
        Ok(())
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it catches a panic")]
fn faults_panics_and_limits_come_back_as_errors() {
    on_each_way(|vm, way, [target, source]| {
        assert_fails(way(vm, target, -1.0, source), FaultKind::AssertFailed, "has failed");
        assert_fails(way(vm, target, -2.0, source), FaultKind::Native, "has exploded");
        limit_steps(vm, 10_000);
        assert_fails(way(vm, target, -3.0, source), FaultKind::BudgetExceeded, "10000 steps");
        Ok(())
    });
}

#[test]
fn each_way_goes_on_after_a_restore_and_finds_the_code_of_a_reload() {
    on_each_way(|vm, way, [target, source]| {
        let snapshot = vm.snapshot()?;
        way(vm, target, 100.0, source)?;
        vm.restore(&snapshot)?;
        way(vm, target, 2.0, source)?;
        assert_eq!(vm.get(target)?.health, 10.0);

        vm.reload_source("test.bp", &SCRIPT.replace("Health +=", "Health -="))?;
        way(vm, target, 2.0, source)?;
        assert_eq!(vm.get(target)?.health, 7.0);
        vm.reload_source("test.bp", SCRIPT)?;
        Ok(())
    });
}

#[test]
fn a_buffer_checks_classes_at_the_call_and_keeps_its_values_after_an_error() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let target = knight(vm)?;
        let stranger = vm.create("Stranger")?;
        let cry = vm.class_of(target)?.find_function("Cry")?;
        let mut params = cry.params();
        params.set("Damage", 1.0)?.set("Line", "hello")?.set("Tag", "loud")?;
        assert_fails(vm.process_event(target, &cry, &mut params), ErrorKind::WrongCount, "Source");
        params.set("Source", *stranger)?;
        assert_fails(vm.process_event(target, &cry, &mut params), ErrorKind::WrongType, "`Source`");
        assert_fails(vm.process_event(&stranger, &cry, &mut params), ErrorKind::WrongClass, "Cry");
        assert_fails(params.set("Line", 3), ErrorKind::WrongType, "`Line`");

        vm.process_event(target, &cry, params.set("Source", Value::None)?)?;
        assert!(params.return_value::<bool>()?);
        assert_eq!(vm.export_property(target, "Heard")?, "hello");
        assert_eq!(params.get::<String>("Line")?, "hello");
        Ok(())
    });
}

#[test]
fn a_buffer_follows_a_reload_until_its_signature_changes() {
    let script = "struct Pair { var A = 1; } function Sum(Two: Pair, Extra: int) -> int { return Two.A + Extra; }";
    in_every_tier(&natives(), script, |vm| {
        let sum = vm.find_function("Sum")?;
        let mut params = sum.params();
        params
            .set("Two", vm.call_by_name(None, "Sum Pair(A:5) 0")?.value("Two")?)?
            .set("Extra", 2)?;
        vm.process_event(None, &sum, &mut params)?;
        assert_eq!(params.return_value::<i64>()?, 7);

        vm.reload_source("test.bp", &script.replace("+ Extra", "* Extra"))?;
        vm.process_event(None, &sum, &mut params)?;
        assert_eq!(params.return_value::<i64>()?, 10);

        vm.reload_source("test.bp", &script.replace("Extra: int", "Extra: int, More: int"))?;
        assert_fails(vm.process_event(None, &sum, &mut params), ErrorKind::StaleHandle, "Sum");
        Ok(())
    });
}

#[test]
fn text_that_is_lent_can_be_kept_and_changed_at_any_length() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let target = knight(vm)?;
        let class = vm.class_of(target)?;
        let length = class.find_function("Length")?.typed::<(&str,), usize>()?;
        let keep = class.find_function("Keep")?.typed::<(&str,), ()>()?;
        let grow = class.find_function("Grow")?.typed::<(&str,), String>()?;
        vm.collect_garbage();
        let bytes = vm.statistics().heap_bytes;
        for count in 0..80 {
            let line = "x".repeat(count);
            keep.call(vm, target, (&line,))?;
            // The same cell would be lent again for this, if the script did not have it.
            assert_eq!(grow.call(vm, target, (&"y".repeat(count),))?, "y".repeat(2 * count) + "!");
            assert_eq!(vm.get_property(target, "Heard")?, Value::String(line.clone()));
            for position in 0..=count {
                let accented = format!("{}é{}", &line[..position], &line[position..]);
                assert_eq!(length.call(vm, target, (&accented,))?, count + 1);
            }
        }
        keep.call(vm, target, ("",))?;
        assert_eq!(vm.statistics().heap_bytes, bytes);
        Ok(())
    });
}

#[test]
fn text_is_paid_for_whether_or_not_a_cell_is_at_hand() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        let target = knight(vm)?;
        let length = vm.class_of(target)?.find_function("Length")?.typed::<(&str,), usize>()?;
        let line = "x".repeat(64);
        let mut steps = Vec::new();
        for _ in 0..3 {
            length.call(vm, target, (&line,))?;
            steps.push(vm.statistics().steps);
        }
        assert_eq!(steps, [steps[0]; 3]);
        limit_steps(vm, steps[0]);
        length.call(vm, target, (&line,))?;
        for limit in 0..steps[0] {
            limit_steps(vm, limit);
            assert_fails(length.call(vm, target, (&line,)), FaultKind::BudgetExceeded, "steps");
        }
        Ok(())
    });
}
