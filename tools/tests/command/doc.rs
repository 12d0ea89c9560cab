//! `bp doc`.

use std::fs;
use std::path::Path;

use crate::{assert_ran, bp};

#[test]
fn the_librarys_reference_is_fresh() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference.md");
    let ran = bp("", "doc --library");
    assert_eq!((ran.status, ran.error.as_str()), (0, ""));
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        fs::write(&path, &ran.output).unwrap();
    }
    let is_fresh = fs::read_to_string(path).is_ok_and(|text| text.lines().eq(ran.output.lines()));
    assert!(is_fresh, "docs/reference.md is stale: run this test with UPDATE_REFERENCE=1");
}

#[test]
fn a_program_is_described_without_its_private_parts() {
    let script = r#"
        const Reach = 2.5;
        enum Team { Red, /** plain */ Blue = 5 }
        struct Loot { var Count = 1; }
        interface Usable { function Use() -> bool; }
        /// Opens.
        ///
        /// And shuts.
        blueprint Door : Actor, Usable {
            default TickEnabled = false;
            /// Whose it is.
            @ReadOnly @Category("Rules") var Side = Team.Blue;
            private var Secret = 1;
            dispatcher OnOpened(By: Actor);
            override function Use() -> bool { return Secret > 0; }
        }
        latent function Fill(Bag: Array<Loot> = [Loot(3)]) { }
        test "not part of it" { }"#;
    let page = "# Doors

**Blueprints:** [Door](#door)

**Interfaces:** [Usable](#usable)

**Structs:** [Loot](#loot)

**Enums:** [Team](#team)

## Constants

- `const Reach: float = 2.5`

## Functions

- `latent function Fill(Bag: Array<Loot> = [Loot(Count: 3)])`

## Blueprints

### Door

`blueprint Door : Actor, Usable`

Opens.

And shuts. Created with `spawn`.

- `default TickEnabled = false`
- `var Side: Team = Team.Blue`: Whose it is. Read-only. Category: Rules.
- `dispatcher OnOpened(By: Actor)`
- `override function Use() -> bool`

## Interfaces

### Usable

`interface Usable`

- `abstract function Use() -> bool`

## Structs

### Loot

`struct Loot`

- `var Count: int = 1`

## Enums

### Team

`enum Team`

- `Red = 0`
- `Blue = 5`
";
    assert_ran(&bp(script, "doc a.bp --title Doors"), 0, page, "");
}

#[test]
fn comments_and_values_cannot_become_markup() {
    let script = "/// <b>[x](y)</b> `Array<int>` *a* `open\n///\n/// 1. one\n///\n/// # two\nconst Tick = \"`\\n\";";
    let item = r#"- `` const Tick: string = "`\n" ``: \<b\>\[x\](y)\</b\> `Array<int>` \*a\* \`open

  1\. one

  \# two
"#;
    let page = format!("# \\<i\\>\n\n## Constants\n\n{item}");
    assert_ran(&bp(script, "doc a.bp --title <i>"), 0, &page, "");
}

#[test]
fn nothing_to_describe_or_nowhere_to_write_is_an_error() {
    assert_ran(&bp("", "doc"), 2, "", "nothing to describe");
    assert_ran(&bp("", "doc --library --output no/such.md"), 2, "", "cannot write no/such.md");
}
