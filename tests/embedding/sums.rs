//! Optionals, enums with data and lambdas as the host sees them: as `Value`s, as text and by reflection.

use bpvm::{Result, TypeKind, Value, Vm};

const SCRIPT: &str = r#"
    enum Mood { Calm, Hunting(Prey: string, Since: float = 1.0) }
    blueprint Wolf {
        var State: Mood;
        var Age: int?;
        var Word: string?;
        var Plans: Array<Mood?>;
        var Action: function(int) -> int;
        var Plan: latent function() -> bool;
        function Arm(By: int) { Action = N => N + By + (Age ?? 0); }
        function Act() -> int { return Action(1); }
        function Older(By: int?, State: Mood) -> int? { return State == Mood.Calm ? none : (By ?? 0) + 1; }
    }"#;

fn loaded() -> Result<Vm> {
    let mut vm = Vm::builder().with_stdlib().build()?;
    vm.load_source("wolf.bp", SCRIPT)?;
    Ok(vm)
}

fn hunting(fields: &[(&str, Value)]) -> Value {
    Value::Variant(
        "Hunting".into(),
        fields.iter().map(|(name, value)| ((*name).into(), value.clone())).collect(),
    )
}

#[test]
fn they_cross_as_values() -> Result<()> {
    let mut vm = loaded()?;
    let wolf = vm.create("Wolf")?;
    assert_eq!(vm.get_property(&wolf, "Age")?, Value::None);
    vm.set_property(&wolf, "Age", Value::Int(0))?;
    assert_eq!(vm.get_property(&wolf, "Age")?, Value::Int(0));
    let prey = ("Prey", Value::String("hare".into()));
    vm.set_property(&wolf, "State", hunting(std::slice::from_ref(&prey)))?;
    let whole = hunting(&[prey, ("Since", Value::Float(1.0))]);
    assert_eq!(vm.get_property(&wolf, "State")?, whole);
    for wrong in [
        hunting(&[("Pray", Value::None)]),
        Value::Variant("Calm".into(), vec![("A".into(), Value::None)]),
        Value::Struct(Vec::new()),
    ] {
        assert!(vm.set_property(&wolf, "State", wrong).is_err());
    }
    assert_eq!(vm.get_property(&wolf, "State")?, whole);

    let older = vm.class_of(&wolf)?.find_function("Older")?;
    let mut params = older.params();
    params.set("By", Value::Int(2))?.set("State", whole)?;
    vm.process_event(&wolf, &older, &mut params)?;
    assert_eq!(params.result().unwrap(), Value::Int(3));
    params.set("State", Value::Enum("Calm".into()))?;
    vm.process_event(&wolf, &older, &mut params)?;
    assert_eq!(params.result().unwrap(), Value::None);
    Ok(())
}

#[test]
fn what_is_exported_is_imported_again() -> Result<()> {
    let mut vm = loaded()?;
    let wolf = vm.create("Wolf")?;
    for (property, text) in [
        ("Age", "3"),
        ("Age", "none"),
        ("Word", "\"none\""),
        ("Word", "none"),
        ("State", "Calm"),
        ("Plans", r#"[none, Calm, Hunting(Prey: "a", Since: 2.0)]"#),
    ] {
        vm.import_property(&wolf, property, text)?;
        assert_eq!(vm.export_property(&wolf, property)?, text);
    }
    assert!(vm.import_property(&wolf, "State", "Calm(A: 1)").is_err());
    assert_eq!(
        vm.call_by_name(&wolf, r#"Older none Hunting("a")"#)?.result().unwrap(),
        Value::Int(1)
    );
    Ok(())
}

#[test]
fn a_lambda_that_the_host_holds_follows_a_reload() -> Result<()> {
    let mut vm = loaded()?;
    let wolf = vm.create("Wolf")?;
    vm.call_by_name(&wolf, "Arm 5")?;
    let action = vm.get_property(&wolf, "Action")?;
    vm.set_property(&wolf, "Action", Value::None)?;
    vm.reload_source("wolf.bp", &SCRIPT.replace("N + By", "N * 100 + By"))?;
    vm.set_property(&wolf, "Action", action)?;
    assert_eq!(vm.call_by_name(&wolf, "Act")?.result().unwrap(), Value::Int(105));
    Ok(())
}

#[test]
fn reflection_shows_them_as_what_they_are() -> Result<()> {
    let vm = loaded()?;
    let class = vm.find_class("Wolf")?;
    let kind = |name| class.find_property(name).map(|property| property.ty().kind());
    assert!(matches!(kind("Age")?, TypeKind::Optional(inner) if inner.to_string() == "int"));
    assert!(matches!(kind("Plan")?, TypeKind::LatentDelegate(..)));
    let TypeKind::Enum(mood) = kind("State")? else { panic!("`State` is no enum") };
    let fields: Vec<_> = mood
        .fields_of("Hunting")?
        .unwrap()
        .properties()
        .map(|field| field.name().to_owned())
        .collect();
    assert_eq!(fields, ["Prey", "Since"]);
    Ok(())
}
