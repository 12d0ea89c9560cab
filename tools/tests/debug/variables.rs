//! Looking at values, and changing them.

use serde_json::json;

use crate::editor::{Editor, TIERS, list, text};

const WORLD: &str = r#"enum Mood { Calm, Fleeing(From: Vector) }
struct Item { var Name: string; var Count: int; }
blueprint Hero : Actor {
    private var Gold = 5;
    var Bag: Map<string, Item>;
    var Feeling = Mood.Calm;
    pure function Worth() -> int { return Gold * 2; }
    function Spend() -> int { Gold -= 1; return Gold; }
    function Shop(Price: int, Label: string) {
        var Steps: Array<int>;
        for Index in 0..10000 { Steps.Add(Index * 2); }
        var Maybe: int? = 4;
        Bag["rope"] = Item(Name: "a \"rope\"", Count: 2);
        Feeling = Mood.Fleeing(Vector(1.0, 2.0, 3.0));
        Print("{Price} {Label} {Gold} {Steps[9000]} {Maybe} {Bag["rope"].Count}"); // shop
    }
}
function Main() {
    var Note = "old";
    spawn Hero();
    spawn Hero().Shop(3, "x"); // main
    Print(Note);
}"#;

#[test]
fn locals_objects_and_pages() {
    for tier in TIERS {
        let mut editor = Editor::stopped_at(WORLD, tier, &["shop"]);
        let frame = editor.frame.clone();
        let mut locals = editor.locals(&frame);
        assert!(locals.remove(3).ends_with("… 10000 in all]"));
        assert_eq!(locals, ["self = Hero_1", "Price = 3", "Label = \"x\"", "Maybe = 4"]);
        let scope = editor.scope(&frame, "Locals");
        let steps = editor.child(&scope, "Steps");
        assert_eq!(
            (&steps["indexedVariables"], &steps["type"]),
            (&json!(10000), &json!("Array<int>"))
        );
        let page = editor.ask("variables", json!({ "variablesReference": steps["variablesReference"], "filter": "indexed", "start": 9998, "count": 100 }));
        let page: Vec<_> = list(page["variables"].clone())
            .iter()
            .map(|it| [text(&it["evaluateName"]), text(&it["value"])])
            .collect();
        assert_eq!(page, [["Steps[9998]", "19996"], ["Steps[9999]", "19998"]]);

        let actors = editor.scope(&frame, "Actors");
        let hero = editor.child(&actors, "Hero_1");
        assert_eq!(editor.child(&hero, "Gold")["value"], "5");
        assert_eq!(
            editor.child(&hero, "Feeling")["value"],
            "Fleeing(From: Vector(X: 1.0, Y: 2.0, Z: 3.0))"
        );
        let bag = editor.child(&hero, "Bag");
        let rope = editor.child(&bag, "[\"rope\"]");
        let name = editor.child(&rope, "Name");
        assert_eq!(
            [text(&name["evaluateName"]), text(&name["value"])],
            [r#"Hero_1.Bag["rope"].Name"#, r#""a \"rope\"""#]
        );
    }
}

#[test]
fn changes_reach_the_running_code() {
    for tier in TIERS {
        let mut editor = Editor::stopped_at(WORLD, tier, &["shop"]);
        let frame = editor.frame.clone();
        let scope = editor.scope(&frame, "Locals");
        let hero = editor.child(&scope, "self");
        let bag = editor.child(&hero, "Bag");
        let rope = editor.child(&bag, "[\"rope\"]");
        let steps = editor.child(&scope, "Steps");
        for (whole, name, value, shown) in [
            (&scope, "Price", "Price + 4", "7"),
            (&scope, "Maybe", "none", "none"),
            (&hero, "Gold", "Price * 10", "70"),
            (&rope, "Count", "9", "9"),
            (&steps, "[9000]", "-1", "-1"),
        ] {
            assert_eq!(editor.ask("setVariable", json!({ "variablesReference": whole["variablesReference"], "name": name, "value": value }))["value"], shown);
        }
        assert!(editor.refusal("setVariable", json!({ "variablesReference": scope["variablesReference"], "name": "Price", "value": "\"text\"" })).contains("`int`"));
        assert!(editor.refusal("setVariable", json!({ "variablesReference": scope["variablesReference"], "name": "Label", "value": "\"y\"" })).contains("lent"));
        let caller = editor.stack(1).remove(1);
        assert_eq!(
            editor.ask(
                "setExpression",
                json!({ "frameId": caller["id"], "expression": "Note", "value": "Note + \"er\"" })
            )["value"],
            "\"older\""
        );
        assert_eq!(editor.finish(), "7 x 70 -1 none 9\nolder\n");
    }
}

#[test]
fn a_hover_runs_only_what_is_pure() {
    for tier in TIERS {
        let mut editor = Editor::stopped_at(WORLD, tier, &["shop"]);
        let hover = |expression| json!({ "expression": expression, "frameId": editor.frame["id"], "context": "hover" });
        let [worth, spend, assignment] = ["Worth() + Price", "Spend()", "Price = 1"].map(hover);
        assert_eq!(editor.ask("evaluate", worth)["result"], "13");
        assert!(editor.refusal("evaluate", spend).contains("pure"));
        editor.refusal("evaluate", assignment);
        assert_eq!(editor.evaluate("let Left = Spend(); Print(Left)"), "");
        assert_eq!(editor.evaluate("Left + Hero_0.Worth()"), "14");
        assert!(
            editor.refusal("evaluate", json!({ "expression": "[1][2]" })).contains("OutOfRange")
        );
        assert!(
            editor
                .refusal("evaluate", json!({ "expression": "while true {}" }))
                .contains("BudgetExceeded")
        );
        assert_eq!(editor.finish(), "4\n3 x 4 18000 4 2\nold\n");
    }
}

#[test]
fn completions() {
    let mut editor = Editor::stopped_at(WORLD, "auto", &["shop"]);
    for (typed, wanted) in [
        ("1 + Pri", "Price"),
        ("Go", "Gold"),
        ("Bag[\"rope\"].Co", "Count"),
        ("Steps.Fi", "Filter"),
    ] {
        let targets = editor.ask(
            "completions",
            json!({ "text": typed, "column": typed.len() + 1, "frameId": editor.frame["id"] }),
        )["targets"]
            .take();
        assert!(list(targets.clone()).iter().any(|it| it["label"] == wanted), "{typed}: {targets}");
    }
}

#[test]
fn a_line_sees_what_the_call_sees() {
    let script = r#"module Frost;
private const Cold = 3;
struct Loot { var Count = 1; pure function Twice() -> int { return Count * 2; }
    ref function Add(N: int) {
        Count += N; // add
    }
}
blueprint Boss { private const Rank = 7; private var Secret = 2;
    static function Greet() {
        Print(Rank); // greet
    }
}
event Walk(Pace: int) {
    await NextFrame();
    var Rows = [["a": Loot(), "b": Loot(5)]];
    for ref Row in Rows {
        for Key, ref Item in Row {
            Item.Add(Key.Len()); // item
        }
    }
    await NextFrame();
    Boss.Greet();
    Print("{Rows} {Pace}");
}"#;
    for tier in TIERS {
        let mut editor = Editor::start(script);
        std::fs::write(
            editor.folder.path().join("main.bp"),
            "event Main() { await start Frost.Walk(1); }",
        )
        .unwrap();
        editor.ask("initialize", json!({}));
        editor.ask("launch", json!({ "program": editor.folder.path(), "tier": tier }));
        editor.break_at(&["item", "add", "greet"]);
        editor.run();
        editor.stop("breakpoint");
        assert_eq!(
            editor.locals(&editor.frame.clone()).last().unwrap(),
            "Item = Frost.Loot(Count: 1)"
        );
        editor.evaluate("Item.Count = Cold + new Boss().Secret; Pace = 9");
        editor.go("continue", "breakpoint");
        assert_eq!(editor.evaluate("self.Count + Twice()"), "15");
        editor.evaluate("Count = 20");
        editor.break_at(&["greet"]);
        editor.go("continue", "breakpoint");
        assert_eq!(editor.evaluate("Rank"), "7");
        assert_eq!(
            editor.finish(),
            "7\n[[\"a\": Frost.Loot(Count: 21), \"b\": Frost.Loot(Count: 6)]] 9\n"
        );
    }
}

#[test]
fn a_local_that_was_empty_is_released_after_a_hot_loop() {
    let script = "function Main() {\n var Text: string;\n var Sum = 0; // sum\n for Index in 0..30000000 { Sum += Index; }\n Text = \"{Sum}\"; Print(Text.Len());\n}";
    let mut editor = Editor::stopped_at(script, "auto", &["sum"]);
    editor.evaluate("Text = \"frame {FrameCount()}\"");
    assert_eq!(editor.finish(), "15\n");
    editor.ask("disconnect", json!({}));
    assert!(editor.process.as_mut().unwrap().wait().unwrap().success());
}

#[test]
fn nothing_is_changed_while_a_wait_is_handed_on() {
    let script = "blueprint Guard : Actor { latent function Rest() -> int {\n Print(1); // rest\n return 2;\n} }\nevent Main() {\n Print(await spawn Guard().Rest());\n}";
    for tier in TIERS {
        let mut editor = Editor::stopped_at(script, tier, &["rest"]);
        editor.go("stepOut", "step");
        assert!(
            editor
                .refusal("evaluate", json!({ "expression": "Guard_0.Destroy()" }))
                .contains("middle of a wait")
        );
        assert_eq!(editor.finish(), "1\n2\n");
    }
}
