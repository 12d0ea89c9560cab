//! Natives that are built at run time.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bpvm::{
    DynamicEnum, DynamicFunction, DynamicStruct, DynamicType, ErrorKind, FaultKind, Module, Result,
    Runtime, Value, Vm,
};

use crate::{assert_fails, in_every_mode, logged, run};

#[test]
fn a_closure_keeps_its_state() {
    let total = Arc::new(AtomicI64::new(0));
    let counted = total.clone();
    let prefix = "Sir".to_owned();
    let natives = Module::new()
        .function(DynamicFunction::closure("Count", &["By"], move |by: i64| {
            counted.fetch_add(by, Ordering::Relaxed)
        }))
        .function(
            DynamicFunction::closure("Greet", &["Who", "Times"], move |who: &str, times: u8| {
                format!("{prefix} {}", who.repeat(times.into()))
            })
            .default_argument("Times", 1)
            .pure(),
        )
        .function(DynamicFunction::closure(
            "Again",
            &["Depth"],
            |runtime: &mut Runtime, depth: i64| {
                runtime.find_function("Descend")?.typed::<(i64,), i64>()?.call(
                    runtime,
                    None,
                    (depth - 1,),
                )
            },
        ));
    let script = r#"
        function Descend(Depth: int) -> int { return Depth == 0 ? 0 : Again(Depth) + Count(0) * 0 + 1; }
        function Play() { for I in 0..100 { Count(2); } let Bound = Greet; Print("{Greet("a")} {Bound("b", 2)} {Descend(3)}"); }
        function TooMany() { Greet("a", 300); }"#;
    logged(&natives, script, |vm, log| {
        total.store(0, Ordering::Relaxed);
        run::<()>(vm, "Play")?;
        log.expect(&["Sir a Sir bb 3"]);
        assert_eq!(total.load(Ordering::Relaxed), 200);
        assert_fails(run::<()>(vm, "TooMany"), FaultKind::OutOfRange, "Times");
        Ok(())
    });
}

/// Each entity's components, by name.
#[derive(Default)]
struct Store(HashMap<(i64, &'static str), Value>);

/// As a game would make them from its registry of components.
fn generated() -> Module {
    let int = DynamicType::of::<i64>;
    let handle = || DynamicType::named("Thing");
    let number = |thing: &Value| thing.field("Id").map_or(Ok(0), Value::to::<i64>);
    let mut module = Module::new()
        .structure(DynamicStruct::new("Thing").hidden_field("Id", int()))
        .structure(
            DynamicStruct::new("Health")
                .field_with_default("Current", int(), 10)
                .field("Most", int())
                .tooltip("How well it is."),
        )
        .enumeration(
            DynamicEnum::new("Stance")
                .entry("Idle")
                .entry_with_fields("Chase", [("Prey", handle())]),
        )
        .function(
            DynamicFunction::new("ThingAt", |_, arguments| {
                Ok(Value::Struct(vec![("Id".into(), arguments[0].clone())]))
            })
            .parameter("Id", int())
            .result(handle()),
        )
        .function(DynamicFunction::new("Wrong", |_, _| Ok(Value::Bool(true))).result(int()));
    for (name, default) in
        [("Health", Value::Struct(Vec::new())), ("Stance", Value::Enum("Idle".into()))]
    {
        let get = move |runtime: &mut Runtime, arguments: &[Value]| {
            Ok(runtime
                .context::<Store>()?
                .0
                .get(&(number(&arguments[0])?, name))
                .unwrap_or(&default)
                .clone())
        };
        let set = move |runtime: &mut Runtime, arguments: &[Value]| {
            runtime
                .context::<Store>()?
                .0
                .insert((number(&arguments[0])?, name), arguments[1].clone());
            Ok(Value::None)
        };
        module = module
            .function(
                DynamicFunction::new(name, get)
                    .parameter("Of", handle())
                    .result(DynamicType::named(name))
                    .getter(),
            )
            .function(
                DynamicFunction::new(name, set)
                    .parameter("Of", handle())
                    .parameter("Value", DynamicType::named(name))
                    .setter(),
            );
    }
    module
}

const HUNT: &str = r#"
    function Hunt() -> int {
        let Target = ThingAt(7);
        for I in 0..2 { Target.Health.Current -= 4; }
        ThingAt(1).Stance = Stance.Chase(Target);
        switch ThingAt(1).Stance {
            case Stance.Chase(Prey) { return Prey.Health.Current; }
            default { return -1; }
        }
    }
    function Rest(Of: Thing) -> int { Of.Health.Most = 50; return 1; }
    function Mend() -> int { let Target = ThingAt(2); Target.Health.Current += Rest(Target); return Target.Health.Current + Target.Health.Most; }
    function Misled() -> int { return Wrong(); }"#;

#[test]
fn a_registry_of_components_generates_its_bindings() {
    in_every_mode(&generated(), HUNT, |vm| {
        let mut store = Store::default();
        let hunt = vm.find_function("Hunt")?.typed::<(), i64>()?;
        assert_eq!(vm.with_context(&mut store, |it| hunt.call(it, None, ()))?, 2);
        assert_eq!(store.0[&(7, "Health")].field("Current"), Some(&Value::Int(2)));
        // What the right side changes in the same component is not lost.
        assert_eq!(
            vm.with_context(&mut store, |it| it.call_by_name(None, "Mend"))?
                .return_value::<i64>()?,
            61
        );
        assert_fails(run::<i64>(vm, "Misled"), FaultKind::Native, "expected `int`");
        vm.reload_source("test.bp", HUNT)?;
        assert_eq!(vm.with_context(&mut store, |it| hunt.call(it, None, ()))?, -6);
        Ok(())
    });
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it needs a folder")]
fn they_appear_in_declarations() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let text = Vm::builder().module(generated()).build()?.export_declarations();
    assert!(text.contains("/// How well it is."), "{text}");
    std::fs::write(folder.path().join("game.bpi"), text).unwrap();
    let mut vm = Vm::builder().build()?;
    vm.load_declarations([folder.path()])?;
    vm.load_source("a.bp", HUNT)?;
    Ok(())
}

#[test]
fn a_mistake_in_one_is_an_error_of_registration() {
    let nothing = || DynamicFunction::new("F", |_, _| Ok(Value::None));
    let cases = [
        (DynamicFunction::closure("F", &[], |_: i64| ()), "1 parameters"),
        (
            DynamicFunction::closure("F", &[], || 1).result(DynamicType::of::<String>()),
            "cannot be added to",
        ),
        (nothing().parameter("A", DynamicType::named("Missing")), "Missing"),
        (nothing().parameter("A", DynamicType::of::<i64>()).default_argument("A", "text"), "`int`"),
        (nothing().getter(), "`F`"),
        (DynamicFunction::new("not a name", |_, _| Ok(Value::None)), "not a name"),
    ];
    for (function, words) in cases {
        assert_fails(
            Vm::builder().module(Module::new().function(function)).build(),
            ErrorKind::Registration,
            words,
        );
    }
}

#[test]
fn a_built_native_can_be_latent() {
    for tier in [bpvm::Tier::Interp, bpvm::Tier::Jit] {
        let (sender, tokens) = std::sync::mpsc::channel();
        let ask =
            DynamicFunction::latent("Ask", move |runtime, arguments, token| match &arguments[0] {
                Value::Int(0) => {
                    token.complete(runtime, &Value::String("at once".to_owned())).map(drop)
                }
                _ => {
                    sender.send(token).unwrap();
                    Ok(())
                }
            });
        let ask =
            ask.parameter("Number", DynamicType::of::<i64>()).result(DynamicType::of::<String>());
        assert!(Vm::builder().module(Module::new().function(ask.clone().pure())).build().is_err());
        let mut vm = Vm::builder().tier(tier).module(Module::new().function(ask)).build().unwrap();
        let script = "blueprint Ear { var Heard: Array<string>; event Listen() { for Number in 0..3 { let Answer = await Ask(Number); Heard.Add(Answer); } } }";
        vm.load_source("ear.bp", script).unwrap();
        let ear = vm.create("Ear").unwrap();
        vm.call_by_name(&ear, "Listen").unwrap();
        let token = tokens.try_recv().unwrap();
        assert!(token.complete(&mut vm, &Value::Int(1)).is_err() && token.is_pending(&vm));
        vm.reload_source("ear.bp", script).unwrap();
        assert!(token.complete(&mut vm, &Value::String("later".to_owned())).unwrap());
        assert!(!token.is_pending(&vm) && tokens.try_recv().unwrap().is_pending(&vm));
        assert_eq!(vm.export_property(&ear, "Heard").unwrap(), r#"["at once", "later"]"#);
    }
}

#[test]
fn a_flat_native_gets_and_gives_the_scalars_of_its_structs() {
    let shot = DynamicStruct::new("Shot")
        .field("From", DynamicType::of::<bpvm::glam::DVec2>())
        .field("Hits", DynamicType::of::<i64>())
        .field("IsHot", DynamicType::of::<bool>());
    let advance = DynamicFunction::flat("Advance", |_, given, result| {
        let [x, y, hits, is_hot, by] = given else { panic!("{given:?}") };
        if by.to_float() < 0.0 {
            return Err(bpvm::Error::new(bpvm::FaultKind::Native, "backwards"));
        }
        // An int where a bool belongs must not make a third truth value.
        result.copy_from_slice(&[
            (x.to_float() + by.to_float()).into(),
            *y,
            (hits.to_int() - 1).into(),
            (if is_hot.to_bool() { 0 } else { 6 }).into(),
        ]);
        Ok(())
    });
    let advance = advance
        .parameter("It", DynamicType::named("Shot"))
        .parameter("By", DynamicType::of::<f64>())
        .result(DynamicType::named("Shot"));
    let mut wide = DynamicFunction::flat("Sum", |_, given, result| {
        result[0] = given.iter().map(|it| it.to_float()).sum::<f64>().into();
        Ok(())
    });
    for name in ["A", "B"] {
        wide = wide.parameter(name, DynamicType::of::<bpvm::Transform>());
    }
    let natives = Module::new()
        .structure(shot)
        .function(advance.clone().method())
        .function(wide.result(DynamicType::of::<f64>()));
    let script = r#"
        function Fly() -> string {
            var It = Shot(Vector2(1, 2));
            for Turn in 0..3 { It = It.Advance(0.5); }
            return "{It.From.X} {It.From.Y} {It.Hits} {It.IsHot == true} {Sum(Transform(), Transform(Location: Vector(X: 2)))}";
        }
        function Back() { let It = Shot().Advance(-1); }"#;
    crate::in_every_mode(&natives, script, |vm| {
        assert_eq!(crate::run::<String>(vm, "Fly")?, "2.5 2.0 -3 true 10.0");
        assert!(crate::run::<()>(vm, "Back").unwrap_err().to_string().contains("backwards"));
        Ok(())
    });
    for ty in [
        DynamicType::of::<String>(),
        DynamicType::of::<Option<i64>>(),
        DynamicType::of::<bpvm::Task>(),
        DynamicType::of::<Vec<f64>>(),
    ] {
        let bad = DynamicFunction::flat("Bad", |_, _, _| Ok(()));
        for bad in [bad.clone().parameter("It", ty.clone()), bad.result(ty)] {
            let error = Vm::builder().module(Module::new().function(bad)).build().err().unwrap();
            assert!(error.to_string().contains("it is flat"), "{error}");
        }
    }
}
