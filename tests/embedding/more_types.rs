//! Optionals, enums with data, newtypes, arrays and generic structs, between Rust and scripts.

use std::time::Duration;

use bpvm::glam::{IVec2, IVec3};
use bpvm::{
    ErrorKind, FaultKind, IntoValue, Module, Result, UClass, UEnum, UStruct, Vm, ufunction,
    ufunctions,
};

use crate::{assert_fails, in_every_mode, logged, run};

#[derive(UEnum, Clone, Debug, Default, PartialEq)]
enum Order {
    #[default]
    Rest,
    Walk {
        to: IVec2,
        speed: Option<f32>,
    },
    Say(String),
}

#[derive(UStruct, Clone, Copy, Debug, Default, PartialEq)]
struct Gold(u32);

#[derive(UStruct, Clone, Debug, Default, PartialEq)]
#[ustruct(instances(IntSpan = Span<i32>, TextSpan = Span<String>))]
struct Span<T> {
    low: T,
    high: T,
}

#[derive(UStruct, Clone, Debug, Default, PartialEq)]
struct Kit {
    slots: [u8; 3],
    letter: char,
    rest: Duration,
    cell: IVec3,
    price: Option<Gold>,
    #[uproperty(skip)]
    cache: std::cell::Cell<u8>,
}

#[derive(UClass, Default)]
struct Soldier {
    #[uproperty]
    order: Order,
    #[uproperty]
    ammo: Option<u8>,
    #[uproperty]
    kit: Kit,
    #[uproperty]
    plans: Vec<Option<Order>>,
}

#[ufunctions]
impl Soldier {
    #[ufunction]
    fn obey(&mut self, order: Order) -> Order {
        std::mem::replace(&mut self.order, order)
    }
}

#[ufunctions]
impl Soldier {
    #[ufunction(pure)]
    fn halve(number: Option<i64>) -> Option<String> {
        number.filter(|it| it % 2 == 0).map(|it| (it / 2).to_string())
    }
}

#[ufunction(pure)]
fn widen(span: Span<i32>, by: Gold) -> Span<String> {
    Span { low: (span.low - by.0 as i32).to_string(), high: (span.high + by.0 as i32).to_string() }
}

#[ufunction(pure)]
fn echo(kit: Kit) -> Kit {
    kit
}

fn natives() -> Module {
    Module::new().register::<Soldier>().register::<widen>().register::<echo>()
}

#[test]
fn they_cross_in_calls_and_properties() {
    let script = r#"
        function Play() -> Soldier {
            let S = new Soldier();
            for I in 0..3 { Print(S.Obey(Order.Walk(IntVector2(I, 2), none))); }
            S.Ammo = 3;
            S.Ammo = (S.Ammo ?? 0) + 1;
            S.Kit.Slots[1] = 7;
            S.Kit.Cell.Z += 2;
            S.Kit.Rest = 1.5;
            S.Kit.Letter = "é";
            S.Kit.Price = 12;
            S.Plans.Add(Order.Say("hi"));
            S.Plans.Add(none);
            Print("{Halve(8)} {Halve(3)} {Halve(none)} {Widen(IntSpan(1, 2), 1)}");
            Print(Echo(S.Kit) == S.Kit);
            return S;
        }
        function Flip(Given: Order?) -> Order? { return Given == none ? Order.Say("x") : none; }"#;
    logged(&natives(), script, |vm, log| {
        let soldier = run::<bpvm::Obj<Soldier>>(vm, "Play")?;
        log.expect(&[
            "Rest",
            "Walk(To: IntVector2(X: 0, Y: 2), Speed: none)",
            "Walk(To: IntVector2(X: 1",
            "4 none none TextSpan(Low: \"0\", High: \"3\")",
            "true",
        ]);
        let Soldier { order, ammo, kit, plans } = vm.get(soldier)?;
        assert_eq!((order, *ammo), (&Order::Walk { to: IVec2::new(2, 2), speed: None }, Some(4)));
        let rest = Duration::from_millis(1500);
        assert_eq!(
            *kit,
            Kit {
                slots: [0, 7, 0],
                letter: 'é',
                rest,
                cell: IVec3::Z * 2,
                price: Some(Gold(12)),
                cache: 0.into()
            }
        );
        assert_eq!(*plans, [Some(Order::Say("hi".into())), None]);
        let flip = vm.find_function("Flip")?.typed::<(Option<Order>,), Option<Order>>()?;
        assert_eq!(flip.call(vm, None, (None,))?, Some(Order::Say("x".into())));
        assert_eq!(flip.call(vm, None, (Some(Order::Rest),))?, None);
        Ok(())
    });
}

#[test]
fn what_the_rust_type_cannot_hold_is_a_fault() {
    let cases = [
        "S.Ammo = 256",
        "S.Kit.Slots.Add(1)",
        "S.Kit.Letter = \"ab\"",
        "S.Kit.Rest = -1.0",
        "S.Kit.Cell.X = 1 << 40",
        "S.Kit.Price = -1",
        "S.Kit.Slots[3] = 1",
    ];
    let script: String = cases
        .iter()
        .enumerate()
        .map(|(n, case)| format!("function Case{n}(S: Soldier) {{ {case}; }}\n"))
        .collect();
    in_every_mode(&natives(), &script, |vm| {
        let soldier = vm.create_native::<Soldier>()?;
        for number in 0..cases.len() {
            let case =
                vm.find_function(&format!("Case{number}"))?.typed::<(bpvm::Obj<Soldier>,), ()>()?;
            assert_fails(case.call(vm, None, (*soldier,)), FaultKind::OutOfRange, "");
            assert_eq!((&vm.get(&soldier)?.kit, vm.get(&soldier)?.ammo), (&Kit::default(), None));
        }
        Ok(())
    });
}

#[test]
fn they_last_through_values_saves_snapshots_and_reloads() {
    in_every_mode(&natives(), "blueprint Guard : Soldier {}", |vm| {
        let guard = vm.create("Guard")?;
        let order = Order::Walk { to: IVec2::ONE, speed: Some(0.5) };
        let kit = Kit { slots: [1, 2, 3], letter: '字', price: Some(Gold(1)), ..Kit::default() };
        vm.set_property(&guard, "Order", order.clone())?;
        vm.set_property(&guard, "Kit", kit.clone())?;
        assert_eq!(order.clone().into_value()?.to::<Order>()?, order);
        let json = vm.save_object_json(&guard)?;
        let snapshot = bpvm::Snapshot::from_bytes(&vm.snapshot()?.to_bytes()?)?;
        vm.restore(&snapshot)?;
        vm.reload_source("test.bp", "blueprint Guard : Soldier { var Rank = 1; }")?;
        let _loaded = vm.load_object_json(&json)?;
        let guards = vm.objects_of("Guard")?;
        assert_eq!(guards.len(), 2);
        for guard in guards {
            let soldier = vm.get(vm.cast::<Soldier>(guard)?)?;
            assert_eq!((&soldier.order, &soldier.kit), (&order, &kit));
        }
        Ok(())
    });
}

#[test]
fn an_optional_of_an_optional_is_refused() {
    #[ufunction]
    fn nested(_value: Option<Option<i32>>) {}
    assert_fails(Vm::builder().register::<nested>().build(), ErrorKind::Registration, "ption");
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it needs a folder")]
fn declarations_have_them_all() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let text = Vm::builder().with_stdlib().module(natives()).build()?.export_declarations();
    std::fs::write(folder.path().join("game.bpi"), &text).unwrap();
    let mut vm = Vm::builder().with_stdlib().build()?;
    vm.load_declarations([folder.path()])?;
    assert_eq!(vm.export_declarations(), text);
    Ok(())
}
