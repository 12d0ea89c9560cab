//! Every sort of Rust type, as a field and as an argument.

use std::collections::{BTreeMap, HashMap, HashSet};

use bpvm::glam::{DVec3, Quat, Vec2, Vec3, Vec3A};
use bpvm::{
    Class, Delegate, FaultKind, HostType, Module, Name, Obj, Result, Runtime, UClass, UEnum,
    UStruct, Value, WeakObj, ufunction, ufunctions,
};
use indexmap::{IndexMap, IndexSet};

use crate::{assert_fails, in_every_mode, run};

#[derive(UEnum, Clone, Copy, Debug, Default, PartialEq)]
enum Rarity {
    #[default]
    Common = 2,
    Rare = -5,
}

#[derive(UStruct, Clone, Debug, PartialEq)]
struct Loot {
    item: Name,
    count: u16,
    rarity: Rarity,
    at: Vec3,
    notes: Vec<String>,
}

impl Default for Loot {
    fn default() -> Self {
        Self {
            item: "Gold".into(),
            count: 1,
            rarity: Rarity::Rare,
            at: Vec3::ZERO,
            notes: Vec::new(),
        }
    }
}

#[ufunctions(value)]
impl Loot {
    #[ufunction(pure)]
    fn worth(&self, price: f32) -> f32 {
        f32::from(self.count) * price
    }

    #[ufunction]
    fn double(&mut self) {
        self.count *= 2;
    }
}

#[derive(UClass, Default)]
struct Chest {
    #[uproperty]
    flag: bool,
    #[uproperty]
    tiny: i8,
    #[uproperty]
    wide: u128,
    #[uproperty]
    size: usize,
    #[uproperty]
    ratio: f32,
    #[uproperty]
    label: String,
    #[uproperty]
    aim: Vec3A,
    #[uproperty]
    turn: Quat,
    #[uproperty]
    loot: Vec<Loot>,
    #[uproperty]
    numbers: Vec<u8>,
    #[uproperty]
    stock: HashMap<String, Vec<i32>>,
    #[uproperty]
    seen: HashSet<u8>,
    #[uproperty]
    friends: Vec<Obj<Chest>>,
    #[uproperty]
    on_open: Option<Delegate<(i32,), String>>,
    speed: Vec2,
}

#[ufunctions]
impl Chest {
    #[uconstant]
    const MOST_ITEMS: u8 = 12;

    #[ufunction(getter)]
    fn speed(&self) -> Vec2 {
        self.speed
    }

    #[ufunction(setter)]
    fn set_speed(&mut self, speed: Vec2) {
        self.speed = speed.clamp(Vec2::ZERO, Vec2::splat(10.0));
    }

    #[ufunction(getter)]
    fn loot_count(&self) -> usize {
        self.loot.len()
    }
}

#[ufunction]
fn total(runtime: &mut Runtime, values: &[i16], each: Delegate<(i16,), i64>) -> Result<i64> {
    values.iter().map(|value| each.call(runtime, (*value,))).sum()
}

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

/// Checks how a value prints in script, and that it comes back the same by both sorts of call.
#[track_caller]
fn assert_round_trip<T: HostType + PartialEq + std::fmt::Debug>(ty: &str, value: T, printed: &str) {
    let script = format!(
        "function Echo(X: {ty}) -> {ty} {{ return X; }} function Show(X: {ty}) -> string {{ return \"{{X}}\"; }}"
    );
    in_every_mode(&natives(), &script, |vm| {
        let echo = vm.find_function("Echo")?;
        assert_eq!(echo.typed::<(T,), T>()?.call(vm, None, (value.clone(),))?, value);
        let mut params = echo.params();
        vm.process_event(None, &echo, params.set("X", value.clone())?)?;
        assert_eq!(params.return_value::<T>()?, value);
        assert_eq!(
            vm.find_function("Show")?.typed::<(T,), String>()?.call(vm, None, (value.clone(),))?,
            printed
        );
        Ok(())
    });
}

#[test]
fn values_cross_the_boundary_unchanged() {
    assert_round_trip("int", i128::from(i64::MIN), "-9223372036854775808");
    assert_round_trip("float", 0.5f32, "0.5");
    assert_round_trip("name", Name::new("GoLd"), "GoLd");
    assert_round_trip("Rarity", Rarity::Rare, "Rare");
    assert_round_trip("Vector", DVec3::new(0.1, 2.0, 3.0), "Vector(X: 0.1, Y: 2.0, Z: 3.0)");
    assert_round_trip("Array<Array<bool>>", vec![vec![true, false], vec![]], "[[true, false], []]");
    assert_round_trip(
        "Map<string, int>",
        IndexMap::from([("b".to_owned(), 1u8), ("a".to_owned(), 2)]),
        r#"["b": 1, "a": 2]"#,
    );
    assert_round_trip(
        "Map<int, Rarity>",
        BTreeMap::from([(2, Rarity::Rare), (1, Rarity::Common)]),
        "[1: Common, 2: Rare]",
    );
    assert_round_trip("Set<int>", IndexSet::from([3, 1]), "[3, 1]");
    assert_round_trip("Set<int>", (0..6).collect::<HashSet<u32>>(), "[0, 1, 2, 3, 4, 5]");
    assert_round_trip("Chest", None::<Obj<Chest>>, "none");
    assert_round_trip(
        "Loot",
        Loot::default(),
        r#"Loot(Item: "Gold", Count: 1, Rarity: Rare, At: Vector(X: 0.0, Y: 0.0, Z: 0.0), Notes: [])"#,
    );
}

#[test]
fn fields_are_changed_in_place_through_any_path() {
    let script = r#"
        function Fill(C: Chest) -> string {
            C.Flag = !C.Flag; C.Tiny -= 128; C.Wide += 7; C.Size = Chest.MostItems; C.Ratio = 0.25;
            C.Label += "a"; C.Label += "b";
            C.Aim = Vector(1, 2, 3); C.Aim.Y *= 4; C.Turn.X = C.Turn.W;
            C.Loot.Add(Loot(Count: 2)); C.Loot[0].Double(); C.Loot[0].At.Z = 9; C.Loot[0].Notes.Add("old"); C.Loot[0].Notes[0] += "er";
            C.Numbers = [3, 1, 2, 9]; C.Numbers.Pop(); C.Numbers.Sort(); C.Numbers.Insert(0, 7); C.Numbers.RemoveAtSwap(1); C.Numbers[0] += 1;
            C.Stock["b"] = [1]; C.Stock["a"] = []; C.Stock["b"].Add(2); C.Stock["gone"] = []; C.Stock.Remove("gone");
            C.Seen.Add(4);
            C.Friends.Add(new Chest(Tiny: 5)); CollectGarbage();
            return "{C.Loot[0].Worth(0.5)} {C.Stock} {C.Stock.Get("z", [0])} {C.Seen.Contains(999)} {C.Numbers.Len()} {C.Friends[0].Tiny}";
        }"#;
    in_every_mode(&natives(), script, |vm| {
        let chest = vm.create_native::<Chest>()?;
        let summary = vm.find_function("Fill")?.typed::<(Obj<Chest>,), String>()?.call(
            vm,
            None,
            (*chest,),
        )?;
        assert_eq!(summary, r#"2.0 ["a": [], "b": [1, 2]] [0] false 3 5"#);
        let chest = vm.get(&chest)?;
        assert_eq!(
            (chest.flag, chest.tiny, chest.wide, chest.size, chest.ratio),
            (true, -128, 7, 12, 0.25)
        );
        assert_eq!(
            (chest.label.as_str(), chest.aim, chest.turn.x),
            ("ab", Vec3A::new(1.0, 8.0, 3.0), 1.0)
        );
        assert_eq!(
            chest.loot,
            [Loot { count: 4, at: Vec3::Z * 9.0, notes: vec!["older".into()], ..Loot::default() }]
        );
        assert_eq!((&chest.numbers[..], &chest.seen), (&[8, 3, 2][..], &HashSet::from([4])));
        Ok(())
    });
}

#[test]
fn a_host_container_is_indexed_without_a_copy() {
    let script = "function Poke(C: Chest) { for I in 0..100 { C.Numbers[I] = C.Numbers[I] + 1; C.Numbers.Add(C.Numbers.Len() % 2); } }";
    in_every_mode(&natives(), script, |vm| {
        let chest = vm.create_native::<Chest>()?;
        vm.get_mut(&chest)?.numbers = vec![0; 100_000];
        vm.find_function("Poke")?.typed::<(Obj<Chest>,), ()>()?.call(vm, None, (*chest,))?;
        assert_eq!((vm.statistics().steps, vm.get(&chest)?.numbers.len()), (100, 100_100));
        Ok(())
    });
}

#[test]
fn a_failed_change_leaves_a_host_container_as_it_was() {
    let script = "function Spoil(C: Chest, How: int) {
        switch How { case 0 { C.Numbers = [2, 256]; } case 1 { C.Numbers.Insert(0, -1); } case 2 { C.Numbers[1] = 1; }
            case 3 { C.Friends.Add(none); } default { Print(C.Stock[\"x\"]); } } }";
    in_every_mode(&natives(), script, |vm| {
        let chest = vm.create_native::<Chest>()?;
        let spoil = vm.find_function("Spoil")?.typed::<(Obj<Chest>, usize), ()>()?;
        vm.get_mut(&chest)?.numbers = vec![1];
        use FaultKind::{MissingKey, NoneAccess, OutOfRange};
        let failures = [
            (OutOfRange, "256"),
            (OutOfRange, "-1"),
            (OutOfRange, "index 1"),
            (NoneAccess, "`Friends`"),
            (MissingKey, "\"x\""),
        ];
        for (how, (kind, words)) in failures.into_iter().enumerate() {
            assert_fails(spoil.call(vm, None, (*chest, how)), kind, words);
            assert_eq!(vm.get(&chest)?.numbers, [1]);
        }
        Ok(())
    });
}

#[test]
fn getters_and_setters_stand_behind_a_property() {
    let script = r#"function Push() -> string { let C = new Chest(Speed: Vector2(1, 2)); C.Speed.X += 50; C.Speed *= 0.5; return "{C.Speed} {C.LootCount}"; }"#;
    in_every_mode(&natives(), script, |vm| {
        assert_eq!(run::<String>(vm, "Push")?, "Vector2(X: 5.0, Y: 1.0) 0");
        let chest = vm.create("Chest")?;
        vm.set_property(&chest, "Speed.Y", 99)?;
        assert_eq!(vm.get_property(&chest, "speed")?.to::<Vec2>()?, Vec2::new(0.0, 10.0));
        assert_fails(
            vm.set_property(&chest, "LootCount", 1),
            bpvm::ErrorKind::ReadOnly,
            "no setter",
        );
        let error = vm.load_source("b.bp", "function F(C: Chest) { C.LootCount = 1; }\nblueprint B : Chest { default Speed = Vector2(); }").unwrap_err();
        let [no_setter, no_default] = error.diagnostics() else { panic!("{error}") };
        crate::snapshot("no setter", no_setter);
        crate::snapshot("no default", no_default);
        Ok(())
    });
}

#[test]
fn rust_holds_and_calls_delegates() {
    let script = r#"
        blueprint Greeter { var Word = "hi"; function Greet(Mark: string, Times: int) -> string { return "{Word}{Mark}{Times}"; } }
        function Times(A: int, B: int) -> int { return A * B; }
        function Sum() -> int { return Total([1, 2, 3], Times.With(10)); }
        function Hook(C: Chest) { C.OnOpen = new Greeter().Greet.With("!"); }
        function Open(C: Chest) -> string { return C.OnOpen(2); }"#;
    in_every_mode(&natives(), script, |vm| {
        assert_eq!(run::<i64>(vm, "Sum")?, 60);
        let chest = vm.create_native::<Chest>()?;
        vm.call_by_name(None, "Hook Chest_0")?;
        vm.collect_garbage();
        let on_open = vm.get(&chest)?.on_open.clone().expect("the script has set it");
        assert_eq!(on_open.call(vm, (1,))?, "hi!1");
        assert_eq!(vm.call_by_name(None, "Open Chest_0")?.return_value::<String>()?, "hi!2");
        let wrong = Value::Delegate(vm.delegate(None, "Times")?);
        assert_fails(
            vm.set_property(&chest, "OnOpen", wrong),
            bpvm::ErrorKind::WrongType,
            "expected `function(int) -> string`",
        );
        Ok(())
    });
}

#[test]
fn classes_and_weak_references_cross_the_boundary() {
    let script = "blueprint Crate : Chest { } function Make(Kind: Class<Chest>) -> Weak<Chest> { return new Kind(); } function Best() -> Class<Crate> { return Crate; }";
    in_every_mode(&natives(), script, |vm| {
        let kind = run::<Class<Chest>>(vm, "Best")?;
        let made = vm.find_function("Make")?.typed::<(Class<Chest>,), WeakObj<Chest>>()?.call(
            vm,
            None,
            (kind,),
        )?;
        assert_eq!(vm.class_of(made.get(vm).expect("nothing has collected it"))?, vm.class(kind)?);
        vm.collect_garbage();
        assert_eq!(made.get(vm), None);
        Ok(())
    });
}
