//! Whatever old values lose in new scripts is reported, by a save game and by a reload alike.

use bpvm::{Result, UClass, Vm};

use crate::Game;

/// Takes a `P` with the old declarations and a `Value` to the new ones, and checks what it shows then
/// and that the one mismatch holds these words.
#[track_caller]
fn assert_reported([old, new]: [&str; 2], fill: &str, shown: &str, words: &str) -> Result<()> {
    let script = |declared: &str, fill: &str| {
        format!("{declared} function Fill() {{ {fill} }} function Show() {{ Print(Value); }} }}")
    };
    let mut before = Game::new(&script(old, fill));
    let new = script(new, "");
    let object = before.create("P")?;
    before.call_by_name(&object, "Fill")?;
    let bytes = before.save_object(&object)?;
    let json = before.save_object_json(&object)?;

    let mut after = Game::new(&new);
    let mut outcomes = Vec::new();
    for loaded in [after.load_object(&bytes)?, after.load_object_json(&json)?] {
        after.call_by_name(&loaded.object, "Show")?;
        outcomes.push((loaded.mismatches.iter().map(ToString::to_string).collect(), after.lines()));
    }
    let mismatches = before.edit(&new);
    before.call_by_name(&object, "Show")?;
    outcomes.push((mismatches, before.lines()));
    for (mismatches, lines) in outcomes {
        assert_eq!(lines, [shown]);
        assert!(matches!(&mismatches[..], [only] if only.contains(words)), "{mismatches:?}");
    }
    Ok(())
}

const MERGED: &str = "a key is now equal to an earlier one";

#[test]
fn keys_that_become_equal() -> Result<()> {
    let map = "blueprint P { var Value: Map<Cell, int>;";
    assert_reported(
        [
            &format!("struct Cell {{ var X: int; var Floor: int; }} {map}"),
            &format!("struct Cell {{ var X: int; }} {map}"),
        ],
        "Value = [Cell(1, 0): 10, Cell(1, 1): 20];",
        "[Cell(X: 1): 10]",
        MERGED,
    )?;
    assert_reported(
        ["blueprint P { var Value: Set<string>;", "blueprint P { var Value: Set<name>;"],
        r#"Value = ["ada", "Ada", "Bob"];"#,
        r#"["ada", "Bob"]"#,
        MERGED,
    )
}

#[test]
fn an_int_that_no_float_holds() -> Result<()> {
    assert_reported(
        ["blueprint P { var Value: Array<int>;", "blueprint P { var Value: Array<float>;"],
        "Value = [1, 9007199254740993];",
        "[1.0, 9007199254740992.0]",
        "was rounded",
    )
}

#[test]
fn a_property_that_becomes_one_that_is_not_saved() -> Result<()> {
    let mut before = Game::new("blueprint P { var Value = 7; }");
    let object = before.create("P")?;
    let mut after = Game::new("blueprint P { var Value: Actor; }");
    let loaded = after.load_object(&before.save_object(&object)?)?;
    assert!(loaded.mismatches[0].to_string().contains("cannot take its saved `int`"));
    Ok(())
}

#[derive(UClass, Default)]
#[uclass(name = "Gauge")]
struct WideGauge {
    #[uproperty]
    level: f64,
}

#[derive(UClass, Default)]
#[uclass(name = "Gauge")]
struct NarrowGauge {
    #[uproperty]
    level: f32,
}

#[test]
fn a_float_that_no_f32_holds() -> Result<()> {
    let mut before = Vm::builder().register::<WideGauge>().build()?;
    let gauge = before.create("Gauge")?;
    before.set_property(&gauge, "Level", 1e300)?;
    let mut after = Vm::builder().register::<NarrowGauge>().build()?;
    let loaded = after.load_object(&before.save_object(&gauge)?)?;
    assert!(loaded.mismatches[0].to_string().contains("does not fit in an `f32`"));
    assert_eq!(after.export_property(&loaded.object, "Level")?, "0.0");
    Ok(())
}
