//! Walking types, and getting and setting properties, for native and script types alike.

use bpvm::{
    ClassFlags, CreateOptions, ErrorKind, FaultKind, FunctionFlags, Module, PropertyFlags,
    TypeKind, UClass, UEnum, Value, Visibility, ufunctions,
};

use crate::{assert_fails, in_every_mode, in_every_tier};

/// Anything on legs.
#[derive(UClass, Default)]
#[uclass(abstract, meta(Icon = "boot"))]
#[repr(C)]
struct Walker {
    /// Metres a second.
    #[uproperty(read_only, transient, category = "Movement")]
    top_speed: f32,
    #[uproperty]
    gait: Gait,
}

#[ufunctions]
impl Walker {
    /// Takes some steps.
    #[ufunction(pure)]
    fn stride_length(
        &self,
        #[uparam(default = 2)] steps: u8,
        #[uparam(out)] is_fast: &mut bool,
    ) -> f32 {
        *is_fast = self.gait == Gait::Run;
        f32::from(steps)
    }
}

#[derive(UEnum, Clone, Copy, Default, PartialEq)]
enum Gait {
    /// Slowly.
    #[default]
    Walk,
    Run = 4,
}

const SCRIPT: &str = r#"
    enum Rarity { Common, /** no tooltip */ Rare = 5 }
    struct Item { /// How many.
        var Count = 1; var Kind: Rarity; }
    struct Bag { var Items: Map<string, Item>; }
    interface Named { function Label() -> string; }
    blueprint Stats { var Max = 10; }
    /// The player.
    /// Has bags.
    @Meta(Icon: "crown", Order: "1")
    blueprint Hero : Walker, Named {
        @Category("Gear") @RenamedFrom("Sacks") var Bags: Array<Bag> = [Bag(), Bag(), Bag(["gold": Item(7)])];
        private var Friend: Walker;
        var Seen = 0;
        component Vitals: Stats;
        dispatcher OnHit(Damage: float);
        override function Label() -> string { return "hero"; }
        override event Construct() { Seen = Vitals.Max; }
    }
    blueprint Knight : Hero { }"#;

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

#[test]
fn classes_are_found_listed_and_related() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        let walker = vm.find_class("embedding.walker")?;
        let hero = vm.find_class("test.HERO")?;
        let named = vm.find_class("Named")?;
        assert_fails(
            vm.find_class("other.Hero"),
            ErrorKind::NotFound,
            "no class named `other.Hero`",
        );
        let scripted: Vec<_> = vm
            .classes()
            .filter(|class| !class.is_native())
            .map(|class| class.name().to_owned())
            .collect();
        assert_eq!(scripted, ["Named", "Stats", "Hero", "Knight"]);
        assert_eq!(
            (hero.parent(), walker.flags(), named.flags()),
            (Some(walker.clone()), ClassFlags::ABSTRACT, ClassFlags::INTERFACE)
        );
        let knight = hero.children().next().expect("it has a child");
        assert_eq!(knight.interfaces().collect::<Vec<_>>(), std::slice::from_ref(&named));
        assert!(
            knight.is_a(&walker)
                && knight.is_a(&named)
                && !walker.is_a(&knight)
                && !walker.is_a(&named)
        );
        assert_eq!(
            hero.all_metadata().collect::<Vec<_>>(),
            [("Tooltip", "The player.\nHas bags."), ("Icon", "crown"), ("Order", "1")]
        );
        assert_eq!(
            (walker.tooltip(), walker.metadata("icon")),
            (Some("Anything on legs."), Some("boot"))
        );
        assert_fails(vm.create(&walker), ErrorKind::WrongClass, "abstract");
        Ok(())
    });
}

#[test]
fn members_have_types_flags_and_metadata() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        let knight = vm.find_class("Knight")?;
        let properties: Vec<_> =
            knight.properties().map(|it| format!("{}: {}", it.name(), it.ty())).collect();
        let expected = [
            "TopSpeed: float",
            "Gait: Gait",
            "Bags: Array<Bag>",
            "Friend: Walker",
            "Seen: int",
            "Vitals: Stats",
            "OnHit: Array<function(float)>",
        ];
        assert_eq!(properties, expected);
        let speed = knight.find_property("topspeed")?;
        let bags = knight.find_property("Bags")?;
        assert_eq!(
            (speed.flags(), speed.size(), speed.offset()),
            (PropertyFlags::READ_ONLY | PropertyFlags::TRANSIENT, 4, Some(32))
        );
        assert_eq!(
            (speed.tooltip(), speed.metadata("Category")),
            (Some("Metres a second."), Some("Movement"))
        );
        assert_eq!(
            (bags.metadata("RenamedFrom"), bags.offset(), bags.owner()),
            (Some("Sacks"), Some(40), knight.parent())
        );
        assert_eq!(bags.ty().kind(), TypeKind::Array(vm.find_struct("Bag")?.ty()));
        assert_eq!(knight.find_property("Friend")?.visibility(), Visibility::Private);
        assert_eq!(
            knight
                .find_property("OnHit")?
                .dispatcher_parameters()
                .map(|it| it.name().to_owned())
                .collect::<Vec<_>>(),
            ["Damage"]
        );

        let stride = knight.find_function("StrideLength")?;
        assert_eq!(stride.to_string(), "StrideLength(Steps: int, out IsFast: bool) -> float");
        assert_eq!(
            (stride.flags(), stride.tooltip()),
            (FunctionFlags::PURE, Some("Takes some steps."))
        );
        let parameters: Vec<_> =
            stride.parameters().map(|it| (it.offset(), it.default_value().cloned())).collect();
        assert_eq!(parameters, [(Some(8), Some(Value::Int(2))), (Some(16), None)]);
        let scripted: Vec<_> = knight
            .functions()
            .filter(|it| !it.is_native())
            .map(|it| it.name().to_owned())
            .collect();
        assert_eq!(scripted, ["Construct", "Label"]);
        Ok(())
    });
}

#[test]
fn structs_and_enums_are_described() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        let item = vm.find_struct("item")?;
        let rarity = vm.find_enum("Rarity")?;
        let gait = vm.find_enum("Gait")?;
        assert_eq!((item.size(), item.find_property("Count")?.tooltip()), (16, Some("How many.")));
        assert_eq!(item.default_value().field("kind"), Some(&Value::Enum("Common".into())));
        assert_eq!(
            (rarity.value_of("rare")?, rarity.name_of(0), rarity.name_of(1)),
            (5, Some("Common"), None)
        );
        assert_fails(rarity.value_of("Rar"), ErrorKind::NotFound, "did you mean `Rare`");
        let entries: Vec<_> = gait
            .entries()
            .map(|it| (it.name().to_owned(), it.value(), it.tooltip().map(str::to_owned)))
            .collect();
        assert_eq!(
            entries,
            [("Walk".to_owned(), 0, Some("Slowly.".to_owned())), ("Run".to_owned(), 4, None)]
        );
        assert_eq!(
            vm.enums().filter(|it| it.module() != "bpvm").collect::<Vec<_>>(),
            [gait, rarity]
        );
        assert!(vm.structs().any(|it| it.name() == "Vector" && it.module() == "bpvm"));
        Ok(())
    });
}

#[test]
fn properties_are_reached_down_paths() {
    const GOLD: &str = r#"Bags[2].Items["gold"].Count"#;
    in_every_mode(&natives(), SCRIPT, |vm| {
        let hero = vm.create("Hero")?;
        let other = vm.create("Knight")?;
        vm.set_property(&hero, GOLD, 8)?;
        assert_eq!(
            [vm.get_property(&hero, GOLD)?, vm.get_property(&other, GOLD)?],
            [Value::Int(8), Value::Int(7)]
        );
        let gold = vm.class("Hero")?.find_path(GOLD)?.typed::<u8>()?;
        gold.set(vm, &other, 9)?;
        assert_eq!((gold.get(vm, &hero)?, gold.get(vm, &other)?), (8, 9));

        // `Friend` is declared as a `Walker`, but a path follows the object's own class.
        assert_fails(vm.get_property(&hero, "Friend.Gait"), FaultKind::NoneAccess, "`Friend`");
        vm.set_property(&hero, "friend", &other)?;
        vm.import_property(&hero, r#"Friend.Bags[0].Items["a.b"]"#, "(Kind: Rare)")?;
        assert_eq!(
            vm.export_property(&other, "Bags[0]")?,
            r#"Bag(Items: ["a.b": Item(Count: 1, Kind: Rare)])"#
        );
        let speed = vm.class("Walker")?.find_property("TopSpeed")?.typed::<f32>()?;
        speed.set(vm, &other, 1.5)?;
        assert_eq!(
            vm.class("Hero")?.find_path("Friend.TopSpeed")?.get(vm, &hero)?,
            Value::Float(1.5)
        );

        assert_fails(vm.get_property(&hero, "Bags[3]"), FaultKind::OutOfRange, "index 3");
        assert_fails(
            vm.get_property(&hero, r#"Bags[0].Items["x"]"#),
            FaultKind::MissingKey,
            "\"x\"",
        );
        assert_fails(
            vm.get_property(&hero, "Bags[0].Itms"),
            ErrorKind::NotFound,
            "did you mean `Items`",
        );
        assert_fails(vm.get_property(&hero, "Bags[x]"), ErrorKind::Syntax, "expected an `int`");
        assert_fails(vm.get_property(&hero, "Vitals."), ErrorKind::Syntax, "a property's name");
        assert_fails(
            vm.set_property(&hero, "Seen", 1.5),
            ErrorKind::WrongType,
            "`Seen`: expected `int`",
        );
        assert_fails(
            vm.set_property(&hero, "Vitals", Value::None),
            ErrorKind::ReadOnly,
            "component",
        );
        assert_fails(
            vm.class("Hero")?.find_path("Seen")?.typed::<String>(),
            ErrorKind::WrongType,
            "`Seen`: it is `int`",
        );
        let stats = vm.create("Stats")?;
        assert_fails(speed.get(vm, &stats), ErrorKind::WrongClass, "has no `Walker.TopSpeed`");
        Ok(())
    });
}

#[test]
fn the_default_object_is_what_new_objects_start_as() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let before = vm.create("Hero")?;
        let defaults = vm.default_object("Hero")?;
        vm.set_property(defaults, "Vitals.Max", 99)?;
        let walker = vm.cast::<Walker>(defaults)?;
        vm.get_mut(walker)?.top_speed = 3.0;
        vm.destroy(defaults)?;
        let after = vm.create("Hero")?;
        assert_eq!(
            [vm.export_property(&before, "Seen")?, vm.export_property(&after, "Seen")?],
            ["10", "99"]
        );
        assert_eq!(
            (vm.get_property(&after, "TopSpeed")?, vm.name_of(defaults)?.as_str()),
            (Value::Float(3.0), "Default__Hero")
        );
        Ok(())
    });
}

#[test]
fn objects_have_names_and_outers_and_can_be_listed() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let knight = vm.create("Knight")?;
        let hero = vm.create("Hero")?;
        let ada = vm.create_with(
            "Hero",
            &CreateOptions::new().name("Ada").outer(&hero).set("Vitals.Max", 5),
        )?;
        assert_eq!(
            (vm.name_of(&ada)?.as_str(), vm.outer_of(&ada)?, vm.get_property(&ada, "Seen")?),
            ("Ada", Some(*hero), Value::Int(5))
        );
        assert_eq!([vm.find_object("ada")?, vm.find_object("Knight_0")?], [*ada, *knight]);
        assert_eq!(
            (vm.objects_of("Named")?, vm.objects_of("Knight")?),
            (vec![*hero, *ada, *knight], vec![*knight])
        );
        assert_fails(vm.find_object("Hero_1"), ErrorKind::NotFound, "no object named `Hero_1`");
        for taken in ["ADA", "Hero_7", "none", "two words"] {
            assert_fails(
                vm.create_with("Hero", &CreateOptions::new().name(taken)),
                ErrorKind::Syntax,
                taken,
            );
        }
        Ok(())
    });
}

#[test]
fn a_scripts_interface_struct_and_enum_are_used_from_rust() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let label = vm.find_class("Named")?.find_function("Label")?;
        let knight = vm.create("Knight")?;
        assert_eq!(label.typed::<(), String>()?.call(vm, &knight, ())?, "hero");
        let rare = Value::Struct(vec![("kind".into(), Value::Enum("Rare".into()))]);
        vm.set_property(&knight, r#"Bags[0].Items["gem"]"#, rare)?;
        assert_eq!(
            vm.export_property(&knight, "Bags[0].Items")?,
            r#"["gem": Item(Count: 1, Kind: Rare)]"#
        );
        Ok(())
    });
}
