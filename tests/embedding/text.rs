//! Values as text, and console commands.

use std::cell::RefCell;

use bpvm::{ErrorKind, Module, Name, Runtime, TypeKind, UType, Value, Vm};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{assert_fails, in_every_tier};

const SCRIPT: &str = r#"
    enum Größe { Klein = -3, Groß }
    struct Key { var Tag: name; var Size: Größe; var Flag: bool; }
    struct Marker { }
    struct Everything {
        var A: bool; var B: int; var C: float; var D: string; var E: name; var F: Größe; var G: Vector; var H: Marker;
        var I: Array<Array<float>>; var J: Map<Key, Set<string>>; var K: Set<Talker>; var L: Talker; var M: Weak<Talker>;
        var N: Class<Object>; var O: Array<function(int) -> string>; var P: Array<bool>; var Q: Map<int, Transform>;
    }
    function Spell(N: int) -> string { return "{N}"; }
    blueprint Talker {
        function Say(Text: string, Times: int = 1, Loud: bool = false) -> string { return "{Text}x{Times} {Loud}"; }
        function Whisper(Text: string, Times: int) -> string { return Text; }
        function Walk(To: Vector, out Steps: int, Via: Array<Größe>, With: Talker) { Steps = Round(To.X) + Via.Len(); }
    }"#;

/// Any value of a type. `references` has the objects, classes and delegates to choose from.
fn values_of(ty: &UType, references: &[Value]) -> BoxedStrategy<Value> {
    let many = |ty: &UType| prop::collection::vec(values_of(ty, references), 0..4);
    let text = || {
        prop::collection::vec(
            prop_oneof![any::<char>(), prop::sample::select(&['"', '\\', '{', ',', ']', '\n'][..])],
            0..8,
        )
    };
    let one_of = |is_wanted: fn(&Value) -> bool| {
        prop::sample::select(
            references
                .iter()
                .filter(|it| is_wanted(it))
                .cloned()
                .chain([Value::None])
                .collect::<Vec<_>>(),
        )
        .boxed()
    };
    match ty.kind() {
        TypeKind::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
        TypeKind::Int => prop_oneof![any::<i64>(), Just(i64::MIN)].prop_map(Value::Int).boxed(),
        TypeKind::Float => {
            prop_oneof![any::<f64>(), Just(f64::NEG_INFINITY)].prop_map(Value::Float).boxed()
        }
        TypeKind::String => {
            text().prop_map(|text| Value::String(text.into_iter().collect())).boxed()
        }
        TypeKind::Name => {
            text().prop_map(|text| Value::Name(String::from_iter(text).into())).boxed()
        }
        TypeKind::Enum(entries) => prop::sample::select(
            entries.entries().map(|it| Value::Enum(it.name().into())).collect::<Vec<_>>(),
        )
        .boxed(),
        TypeKind::Struct(fields) => {
            let fields: Vec<_> = fields
                .properties()
                .map(|it| (Just(Name::new(it.name())), values_of(&it.ty(), references)))
                .collect();
            fields.prop_map(Value::Struct).boxed()
        }
        TypeKind::Array(element) => many(&element).prop_map(Value::Array).boxed(),
        TypeKind::Set(element) => {
            many(&element).prop_map(|items| Value::Set(distinct(items, |item| item))).boxed()
        }
        TypeKind::Map(key, value) => (many(&key), many(&value))
            .prop_map(|(keys, values)| {
                Value::Map(distinct(keys.into_iter().zip(values).collect(), |entry| &entry.0))
            })
            .boxed(),
        TypeKind::Object(_) | TypeKind::Weak(_) => one_of(|it| matches!(it, Value::Object(_))),
        TypeKind::Class(_) => one_of(|it| matches!(it, Value::Class(_))),
        TypeKind::Delegate(..) => one_of(|it| matches!(it, Value::Delegate(_))),
        other => panic!("{other:?} is new, and needs values"),
    }
}

fn distinct<T>(items: Vec<T>, key: fn(&T) -> &Value) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        let is_new = kept.iter().all(|other| key(other) != key(&item));
        kept.extend(is_new.then_some(item));
        kept
    })
}

fn type_of(runtime: &Runtime, field: &str) -> bpvm::Result<UType> {
    Ok(runtime.find_struct("Everything")?.find_property(field)?.ty())
}

#[test]
fn export_then_import_gives_an_equal_value() -> bpvm::Result<()> {
    let mut vm = Vm::builder().with_stdlib().build()?;
    vm.load_source("a.bp", SCRIPT)?;
    let first = vm.create("Talker")?;
    let second = vm.create_with("Talker", &bpvm::CreateOptions::new().name("Zoë"))?;
    let delegates = type_of(&vm, "O")?;
    let Value::Array(mut references) =
        vm.import_text(r#"[Spell, Zoë.Whisper.With("a\")")]"#, &delegates)?
    else {
        panic!("it is an array")
    };
    references.extend([
        Value::Object(*first),
        Value::Object(*second),
        Value::Class(vm.class("Talker")?.handle()),
    ]);

    let everything = vm.find_struct("Everything")?;
    let vm = RefCell::new(vm);
    for ty in everything.properties().map(|field| field.ty()).chain([everything.ty()]) {
        let config = Config {
            cases: 64,
            rng_seed: RngSeed::Fixed(2026),
            failure_persistence: None,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(&values_of(&ty, &references), |value| {
            let vm = &mut vm.borrow_mut();
            let text = vm.export_text(&value, &ty)?;
            let imported = vm.import_text(&text, &ty)?;
            // The text again, since values compare names whatever their case.
            prop_assert_eq!((vm.export_text(&imported, &ty)?, imported), (text, value));
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{ty}: {failure}"));
    }
    Ok(())
}

#[test]
fn import_is_lenient_about_spelling_and_strict_about_sense() {
    in_every_tier(&Module::new(), SCRIPT, |vm| {
        let mut reprinted = |field, text| {
            let ty = type_of(vm, field)?;
            let value = vm.import_text(text, &ty)?;
            vm.export_text(&value, &ty)
        };
        assert_eq!(reprinted("G", " ( 1, z: 2e0, ) ")?, "Vector(X: 1.0, Y: 0.0, Z: 2.0)");
        assert_eq!(
            [reprinted("F", "Größe.groß")?, reprinted("B", "0xFF")?, reprinted("C", "NaN")?],
            ["Groß", "255", "NaN"]
        );
        assert_fails(reprinted("B", "1.5"), ErrorKind::Syntax, "expected an `int`, found `1.5`");
        assert_fails(reprinted("B", "1 2"), ErrorKind::Syntax, "expected the end");
        assert_fails(reprinted("G", "(1, 2, 3, 4)"), ErrorKind::Syntax, "expected `)`");
        assert_fails(
            reprinted("I", "[[1], [2"),
            ErrorKind::Syntax,
            "expected `,` or `]`, found nothing",
        );
        assert_fails(
            reprinted("J", r#"[(Tag: "a\q"): []]"#),
            ErrorKind::Syntax,
            "field `Tag`: expected an escape",
        );
        assert_fails(
            reprinted("L", "Default__Object"),
            ErrorKind::WrongType,
            "expected `Talker`, found `Object`",
        );
        assert_fails(
            reprinted("O", "[Sin]"),
            ErrorKind::WrongType,
            "expected `function(int) -> string`",
        );
        Ok(())
    });
}

#[test]
fn console_lines_are_parsed_by_the_functions_signature() {
    in_every_tier(&Module::new(), SCRIPT, |vm| {
        let talker = vm.create("Talker")?;
        let mut say = |line| vm.call_by_name(&talker, line)?.return_value::<String>();
        assert_eq!(say(r#"Say "hello there" 3"#)?, "hello therex3 false");
        assert_eq!(
            [say("  say hi! ")?, say("Say \"\" -2 TRUE")?, say("Spell 7")?],
            ["hi!x1 false", "x-2 true", "7"]
        );
        assert_fails(
            say("Say hi often"),
            ErrorKind::Syntax,
            "argument `Times`: expected an `int`, found `often`",
        );
        assert_fails(say("Say \"open"), ErrorKind::Syntax, "argument `Text`: expected a closing");
        assert_fails(say("Say"), ErrorKind::WrongCount, "needs a value for `Text`");
        assert_fails(say("Say a 1 true more"), ErrorKind::WrongCount, "no parameter for `more`");
        assert_fails(say("Sya a"), ErrorKind::NotFound, "did you mean `Say`");
        assert_fails(say(""), ErrorKind::Syntax, "a function's name");
        assert_fails(say("Walk (1) [] Nobody"), ErrorKind::NotFound, "argument `With`");
        assert_eq!(
            vm.call_by_name(&talker, "Walk Vector(X: 4) [Klein, Groß] Talker_0")?
                .get::<i64>("Steps")?,
            6
        );
        Ok(())
    });
}
