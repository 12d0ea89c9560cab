//! Ten times the work costs about ten times the steps, and a step pays for only so much work.

use bpvm::{Gameplay, Module, Result, Vm};

use crate::{in_every_tier, run};

const WORK: &str = r#"
    blueprint Bus { dispatcher OnAlarm(); }
    blueprint Guard : Actor { function Hear() {} }
    blueprint Link : Actor { component Place: SceneComponent(RelativeLocation: Vector(X: 1)); }
    function Walk(Path: Array<int>) { Print(Path.Len()); }
    function Guards(Count: int) -> Array<Guard> {
        var All: Array<Guard>;
        for _Number in 0..Count { All.Add(spawn Guard()); }
        return All;
    }

    function Listeners(Count: int) {
        let Events = new Bus();
        let All = Guards(Count);
        for One in All { Events.OnAlarm.Bind(One.Hear); Events.OnAlarm.Bind(One.Hear); }
        for One in All { Assert(Events.OnAlarm.IsBound()); Events.OnAlarm.Unbind(One.Hear); }
        Assert(!Events.OnAlarm.IsBound());
    }
    function Inputs(Count: int) {
        let All = Guards(Count);
        for One in All { One.EnableInput(); }
        for One in All { One.DisableInput(); }
    }
    function Queue(Count: int) {
        var Items: Array<int>;
        for Number in 0..Count { Items.Insert(0, Number); }
        for Number in 0..Count { AssertEqual(Items[0], Count - 1 - Number); Items.RemoveAt(0); }
    }
    function Text(Count: int) {
        var All = "";
        for _Number in 0..Count { All = All + "é" + "a"; }
        for Position in 0..Count { AssertEqual(All.Substring(All.Len() - 2 * Position - 2, 2), "éa"); }
    }
    function Chain(Count: int) {
        var All = [spawn Link()];
        for _Number in 1..Count { let Next = spawn Link(); Next.Place.AttachTo(All.Last().Place); All.Add(Next); }
        for Number in 0..Count { AssertEqual(Round(All[Number].Place.WorldLocation.X), Number + 1); }
    }
    function Timers(Count: int) {
        var Path: Array<int>;
        Path.Resize(Count, 0);
        for _Number in 0..Count { SetTimer(Walk.With(Path), 1.0).Cancel(); }
    }"#;

#[test]
fn steps_grow_as_the_work_does() {
    for name in ["Listeners", "Inputs", "Queue", "Text", "Chain", "Timers"] {
        in_every_tier(&Module::new(), WORK, |vm| {
            let work = vm.find_function(name)?.typed::<(i64,), ()>()?;
            let mut steps = |count| work.call(vm, None, (count,)).map(|()| vm.statistics().steps);
            let few = steps(500)?;
            let many = steps(5000)?;
            assert!(many < 14 * few, "{name}: {few} and {many}");
            Ok(())
        });
    }
}

#[test]
fn a_long_body_and_wide_values_cost_more_than_a_step_a_pass() {
    let fields: String = (0..1000).map(|number| format!("var F{number}: int;")).collect();
    let script = format!(
        "struct Wide {{ {fields} }}
        function Short() {{ var _Sum = 1; for Pass in 0..100 {{ {} }} }}
        function Long() {{ var _Sum = 1; for Pass in 0..100 {{ {} }} }}
        function Remainders() {{ var _Sum = 1; for _Pass in 0..100 {{ {} }} }}
        function Copies() {{ var _All = [Wide(), Wide()]; for _Pass in 0..100 {{ _All[0] = _All[1]; }} }}",
        "_Sum = _Sum * 3 + Pass;".repeat(20),
        "_Sum = _Sum * 3 + Pass;".repeat(1280),
        "_Sum = _Sum % 7;".repeat(1280),
    );
    in_every_tier(&Module::new(), &script, |vm| {
        let mut steps_a_pass = |name| run::<()>(vm, name).map(|()| vm.statistics().steps / 100);
        assert_eq!(steps_a_pass("Short")?, 1);
        assert!(steps_a_pass("Long")? >= 20 && steps_a_pass("Copies")? >= 6);
        assert!(steps_a_pass("Remainders")? >= 40);
        Ok(())
    });
}

#[test]
fn each_class_may_have_an_interface_of_its_own() -> Result<()> {
    let class = |number| {
        format!(
            "interface I{number} {{ function Get() -> int; }}
            blueprint B{number} : Object, I{number} {{ override function Get() -> int {{ return {number}; }} }}"
        )
    };
    let classes: String = (0..5000).map(class).collect();
    let last = "function Last() -> int { let It: I4999 = new B4999(); return It.Get(); }";
    let vm = &mut Vm::builder().build()?;
    vm.load_source("test.bp", &(classes + last))?;
    assert_eq!(run::<i64>(vm, "Last")?, 4999);
    Ok(())
}

#[test]
fn cancelled_timers_do_not_keep_the_world_busy_and_a_live_one_among_them_does() {
    let script = "function Ring() {}
        function Set() { for Number in 0..3000 { let Alarm = SetTimer(Ring, 9.0); if Number != 1500 { Alarm.Cancel(); } } }";
    in_every_tier(&Module::new(), script, |vm| {
        run::<()>(vm, "Set")?;
        for _ in 0..9 {
            assert!(!vm.is_idle()?);
            vm.tick(1.0)?;
        }
        assert!(vm.is_idle()?);
        Ok(())
    });
}
