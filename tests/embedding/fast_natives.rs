//! Natives that machine code enters directly, with a game's types, and all that can go wrong there.

use bpvm::glam::Vec3;
use bpvm::{
    Error, FaultKind, Module, Name, Obj, Result, Runtime, UClass, UEnum, UStruct, Vm, ufunctions,
};

use crate::{assert_fails, in_every_mode, in_every_tier, limit_steps, run};

#[derive(UEnum, Clone, Copy, Default, PartialEq)]
enum Element {
    #[default]
    Fire,
    Ice,
}

#[derive(UStruct, Clone, Default)]
struct Spell {
    power: u8,
    push: Vec3,
    element: Element,
}

struct Rules {
    bonus: i64,
}

#[derive(UClass, Default)]
struct Mage {
    #[uproperty]
    place: Vec3,
    #[ustate(kept)]
    rival: Option<Obj<Mage>>,
}

#[ufunctions]
impl Mage {
    #[ufunction]
    fn step(&mut self, by: Vec3) -> f32 {
        assert!(by.x >= 0.0, "no way back");
        self.place += by;
        self.place.x
    }

    #[ufunction]
    fn cast(spell: Spell) -> Result<Spell> {
        if spell.element == Element::Ice {
            return Err(Error::new(FaultKind::Native, "too cold"));
        }
        Ok(Spell { push: spell.push * f32::from(spell.power), element: Element::Ice, ..spell })
    }

    #[ufunction]
    fn swap_rival(&mut self, rival: Obj<Mage>) -> Option<Obj<Mage>> {
        self.rival.replace(rival)
    }

    #[ufunction]
    fn chant(words: &str, tag: Name, notes: &[f32], total: &mut f32) -> String {
        assert!(!words.is_empty(), "silence");
        *total += notes.iter().sum::<f32>();
        format!("{words} {tag}")
    }

    #[ufunction]
    fn count_bytes(text: &str) -> usize {
        text.len()
    }

    #[ufunction]
    fn with_bonus(#[context] rules: &Rules, score: i64) -> i64 {
        score + rules.bonus
    }

    #[ufunction]
    fn vanish(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        runtime.destroy(this)?;
        runtime.collect_garbage();
        Ok(())
    }
}

const SCRIPT: &str = r#"
    function Works() -> string {
        let It = new Mage();
        var Total = 0.5;
        var Said = "";
        for _Turn in 0..3 {
            let Back = Cast(Spell(2, Vector(1, 2, 3)));
            It.Step(Back.Push);
            Said += "{Back.Element} {Chant("la", "Do", [1, 2], ref Total)},";
        }
        It.SwapRival(It);
        return "{Said} {Total} {It.Place.Z} {It.SwapRival(It) == It} {CountBytes("é")}";
    }
    function Panics() { new Mage().Step(Vector(-1, 0, 0)); }
    function PanicsWithCells() { var Total = 0.0; Chant("", "Do", [Total], ref Total); }
    function Refuses() { Cast(Spell(1, Vector(), Element.Ice)); }
    function TooStrong() { Cast(Spell(256)); }
    function OnNone() { var It: Mage; It.Step(Vector()); }
    function GivesNone() { new Mage().SwapRival(none); }
    function GetsStale() {
        let It = new Mage();
        Befriend(It);
        CollectGarbage();
        It.SwapRival(It);
    }
    function Befriend(It: Mage) { It.SwapRival(new Mage()); }
    function Vanishes() -> bool { let It = new Mage(); It.Vanish(); It.Step(Vector(1, 0, 0)); return IsValid(It); }
    function Bonus() -> int { var Sum = 0; for Score in 0..3 { Sum += WithBonus(Score); } return Sum; }
    function Reads() { var Long = "x"; for _Turn in 0..10 { Long += Long; } for _Turn in 0..10 { CountBytes(Long); } }"#;

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

fn check_that_it_works(vm: &mut Vm) -> Result<()> {
    assert_eq!(run::<String>(vm, "Works")?, "Ice la Do,Ice la Do,Ice la Do, 9.5 18.0 true 2");
    Ok(())
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it catches a panic")]
fn what_goes_wrong_in_a_native_is_a_fault_that_leaves_nothing_behind() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        check_that_it_works(vm)?;
        vm.collect_garbage();
        let bytes = vm.statistics().heap_bytes;
        assert_fails(run::<()>(vm, "Panics"), FaultKind::Native, "no way back");
        assert_fails(run::<()>(vm, "PanicsWithCells"), FaultKind::Native, "silence");
        assert_fails(run::<()>(vm, "Refuses"), FaultKind::Native, "too cold");
        assert_fails(run::<()>(vm, "TooStrong"), FaultKind::OutOfRange, "256");
        assert_fails(run::<()>(vm, "OnNone"), FaultKind::NoneAccess, "Step");
        assert_fails(run::<()>(vm, "GivesNone"), FaultKind::NoneAccess, "`Rival`");
        assert_fails(run::<()>(vm, "GetsStale"), FaultKind::Destroyed, "stale");
        assert!(!run::<bool>(vm, "Vanishes")?);
        check_that_it_works(vm)?;
        vm.collect_garbage();
        assert_eq!(vm.statistics().heap_bytes, bytes);

        vm.reload_source("test.bp", SCRIPT)?;
        check_that_it_works(vm)
    });
}

#[test]
fn a_native_gets_the_context_of_this_call_and_never_that_of_the_last() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let bonus = vm.find_function("Bonus")?.typed::<(), i64>()?;
        let sums = vm.with_context(&mut Rules { bonus: 1 }, |runtime| {
            let outer = bonus.call(runtime, None, ())?;
            let inner =
                runtime.with_context(&mut Rules { bonus: 10 }, |it| bonus.call(it, None, ()));
            let other = runtime.with_context(&mut "no rules", |it| bonus.call(it, None, ()));
            Result::<_>::Ok([outer, inner?, other?, bonus.call(runtime, None, ())?])
        });
        assert_eq!(sums?, [6, 33, 6, 6]);
        assert_fails(bonus.call(vm, None, ()), FaultKind::Native, "Rules");
        Ok(())
    });
}

#[test]
fn a_borrowed_argument_costs_the_same_steps_in_each_tier_up_to_the_limit() {
    let first = std::sync::OnceLock::new();
    in_every_tier(&natives(), SCRIPT, |vm| {
        run::<()>(vm, "Reads")?;
        let steps = vm.statistics().steps;
        assert_eq!(steps, *first.get_or_init(|| steps));
        limit_steps(vm, steps);
        run::<()>(vm, "Reads")?;
        limit_steps(vm, steps - 1);
        assert_fails(run::<()>(vm, "Reads"), FaultKind::BudgetExceeded, "steps");
        Ok(())
    });
}
