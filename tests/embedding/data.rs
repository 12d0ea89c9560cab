//! Values and objects in serde formats.

use bpvm::{ErrorKind, Result, UClass, UType, Value, Vm};
use serde_json::json;

use crate::assert_fails;

#[derive(UClass, Default)]
struct Engine {
    #[uproperty]
    gear: u8,
}

fn vm() -> Result<Vm> {
    let mut vm = Vm::builder().with_stdlib().register::<Engine>().build()?;
    let script = r#"
        enum Kind { Small, VeryLarge }
        enum Reward { Nothing, Coins(Count: int) }
        struct Wave { var EnemyCount = 3; var Kind: Kind; var Pause: float?; var Reward: Reward; var Boss: Class<Actor>; var Leader: Actor; }
        struct Level { var Title: name; var Waves: Array<Wave>; var Start: Vector2; var Gates: Map<int, Set<string>>; var Tiles: Map<IntVector2, bool>; }
        blueprint Cart { var MaxLoad = 1.0; var First: Wave; @Transient var Cache = 0; var Driver: Actor; component Motor: Engine; }"#;
    vm.load_source("a.bp", script)?;
    Ok(vm)
}

fn level() -> Result<UType> {
    Ok(vm()?.find_struct("Level")?.ty())
}

fn sample() -> serde_json::Value {
    json!({
        "title": "one", "start": [1, 2.5], "gates": { "-3": ["a"] }, "tiles": [[{ "x": 1 }, true]],
        "waves": [{ "kind": "very_large", "pause": 2, "reward": { "coins": { "count": 4 } }, "boss": "Pawn" }, { "enemy-count": 9, "reward": "Nothing" }],
    })
}

#[test]
fn a_value_is_read_by_its_type_and_written_back() -> Result<()> {
    let level = level()?;
    let value = level.deserialize(sample())?;
    let written = serde_json::to_value(level.serializable(&value)).unwrap();
    assert_eq!(written["Start"], json!({ "X": 1.0, "Y": 2.5 }));
    assert_eq!(written["Gates"], json!({ "-3": ["a"] }));
    assert_eq!(
        written["Waves"][0],
        json!({ "EnemyCount": 3, "Kind": "VeryLarge", "Pause": 2.0, "Reward": { "Coins": { "Count": 4 } }, "Boss": "Pawn" })
    );
    assert_eq!(
        written["Waves"][1],
        json!({ "EnemyCount": 9, "Kind": "Small", "Pause": null, "Reward": "Nothing", "Boss": null })
    );
    assert_eq!(level.deserialize(written)?, value);
    let bytes = postcard::to_stdvec(&level.serializable(&value)).unwrap();
    assert_eq!(level.deserialize(&mut postcard::Deserializer::from_bytes(&bytes))?, value);
    for length in 0..bytes.len() {
        assert!(
            level.deserialize(&mut postcard::Deserializer::from_bytes(&bytes[..length])).is_err()
        );
    }
    assert!(serde_json::to_value(level.serializable(&Value::Int(1))).is_err());
    Ok(())
}

#[test]
fn an_error_gives_the_path() -> Result<()> {
    let cases = [
        (
            json!({ "waves": [{}, { "enemy_count": 1.5 }] }),
            "at `waves[1].enemy_count`: invalid type: floating point `1.5`, expected `int`",
        ),
        (json!({ "waves": [{ "enemy_cont": 1 }] }), "did you mean `EnemyCount`?"),
        (json!({ "waves": [{ "kind": "huge" }] }), "`Kind` has no entry named `huge`"),
        (json!({ "waves": [{ "boss": "Cart" }] }), "there is no `Actor` class named `Cart`"),
        (json!({ "waves": [{ "enemy_count": u64::MAX }] }), "invalid value"),
        (json!({ "title": "a", "Title": "b" }), "given twice"),
        (json!({ "start": [1, 2, 3] }), "too many values"),
        (json!({ "title": null }), "at `title`"),
    ];
    for (input, words) in cases {
        assert_fails(level()?.deserialize(input), ErrorKind::WrongType, words);
    }
    Ok(())
}

#[test]
fn an_object_takes_what_is_given_and_keeps_the_rest() -> Result<()> {
    let mut vm = vm()?;
    let cart = vm.create("Cart")?;
    vm.set_property(&cart, "First.EnemyCount", 8)?;
    vm.deserialize_into(
        &cart,
        json!({ "max_load": 5, "first": { "pause": 1 }, "motor": { "gear": 2 } }),
    )?;
    assert_fails(
        vm.deserialize_into(&cart, json!({ "max_load": 6, "motor": { "gear": 300 } })),
        ErrorKind::WrongType,
        "at `motor`: `gear`",
    );
    assert_fails(
        vm.deserialize_into(&cart, json!({ "driver": null })),
        ErrorKind::WrongType,
        "plain data",
    );
    let written = serde_json::to_value(vm.serializable_object(&cart)?).unwrap();
    let first = json!({ "EnemyCount": 8, "Kind": "Small", "Pause": 1.0, "Reward": "Nothing", "Boss": null });
    assert_eq!(written, json!({ "MaxLoad": 5.0, "First": first, "Motor": { "Gear": 2 } }));
    Ok(())
}
