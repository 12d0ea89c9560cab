//! Hover, definitions, references and symbols.

use serde_json::{Value, json};

use crate::{CAST, covered, offset, start, start_with, start_with_cast, strings};

#[test]
fn hover_shows_the_declaration_and_its_docs() {
    let mut client = start_with_cast();
    for (statement, expected) in [
        (
            "H.He¦al(1);",
            "function Heal(Amount: int, Loudly: bool = false) -> int\n```\n\nGives health back.\n\nIn `Hero`.",
        ),
        ("H.Health¦ = 1;", "var Health: int = 100\n```\n\nWhat is left."),
        ("Print(¦H);", "H: Hero"),
        ("let ¦All = [H.Bag];", "let All: Array<Array<Loot>>"),
        ("for I, L in H.Bag { Print(L.¦Count); }", "var Count: int = 1"),
        ("var A: ¦Hero;", "blueprint Hero : Actor, Usable\n```\n\nThe player."),
        ("Print(¦Mood.Calm);", "enum Mood {\n    Calm,\n    Angry,\n}"),
        ("Print(Mood.¦Angry);", "Angry = 1"),
        ("Print(Hero.¦Reach);", "const Reach: float = 2.0"),
        ("Print(H.¦Feeling);", "var Feeling: Mood = Mood.Calm"),
        ("await H.¦OnDied;", "dispatcher OnDied(Killer: Hero)"),
        (
            "await ¦Delay(1.0);",
            "latent function Delay(Seconds: float, Unscaled: bool = false)\n```\n\nWaits",
        ),
        ("H.Bag.¦Pop();", "function Pop() -> Loot\n```\n\nRemoves the last"),
        ("H.Heal(¦Amount: 1);", "Amount: int"),
        ("if H.¦Health > \n Print(", "var Health"),
    ] {
        let hover = client.ask("hover", &format!("event E(H: Hero) {{ {statement} }}"));
        let text = hover["contents"]["value"].as_str().unwrap_or_default();
        assert!(text.starts_with(&format!("```bp\n{expected}")), "{statement}: {text}");
    }
    let script =
        "blueprint K : Hero { override function ¦Heal(A: int, B: bool) -> int { return A; } }";
    assert!(client.ask("hover", script).to_string().contains("Gives health back."));
    assert!(client.ask("hover", "event E() { ¦ }").is_null());
}

#[test]
fn a_definition_is_found_in_a_file_that_is_not_open() {
    let mut client = start_with_cast();
    for (script, expected) in [
        ("event E() { Find().¦Heal(1); }", "Heal(Amount"),
        ("event E() { Find().Heal(1, ¦Loudly: true); }", "Loudly: bool"),
        ("const L = Loot(¦Count: 2);", "Count = 1"),
        ("blueprint K : ¦Hero {}", "Hero : Actor"),
        ("blueprint K : Hero { default Vitals.¦Most = 1; }", "Most = 5"),
        (
            "blueprint K : Hero { override function ¦Heal(A: int, B: bool) -> int {} }",
            "Heal(Amount",
        ),
    ] {
        let location = client.ask("definition", script);
        assert_eq!(location["uri"], client.uri("cast.bp"), "{script}");
        assert!(
            CAST[offset(CAST, &location["range"]["start"])..].starts_with(expected),
            "{script}"
        );
    }
    assert!(client.ask("definition", "event E() { ¦Print(1); }").is_null());
}

#[test]
fn a_native_s_definition_is_in_the_declaration_file() {
    let declarations = "blueprint Other { event Tick(); }\nblueprint Actor {\n event Tick(DeltaSeconds: float);\n}";
    let mut client = start(&[("game.bpi", declarations)]);
    let script = "blueprint K : Actor { override event ¦Tick(DeltaSeconds: float) {} }";
    let location = client.ask("definition", script);
    assert_eq!(location["uri"], client.uri("game.bpi"));
    assert_eq!(location["range"]["start"], json!({ "line": 2, "character": 7 }));
}

#[test]
fn references_follow_overrides_and_not_spelling() {
    let mut client = start_with_cast();
    let script = "event E(U: Usable) {\n let Use = 1;\n U.¦Use(Use);\n Find().Use(2); // Use\n}";
    let mut lines = |with_declarations| {
        let mut parameters = client.point(script);
        parameters["context"] = json!({ "includeDeclaration": with_declarations });
        let found = client.request("textDocument/references", parameters).unwrap();
        let line = |location: &Value| location["range"]["start"]["line"].as_u64().unwrap();
        found.as_array().unwrap().iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!((lines(false), lines(true)), (vec![2, 3], vec![2, 3, 2, 17]));
    assert_eq!(client.ask("documentHighlight", script).as_array().unwrap().len(), 2);
}

#[test]
fn symbols_are_nested_and_survive_syntax_errors() {
    let nested = json!({ "documentSymbol": { "hierarchicalDocumentSymbolSupport": true } });
    let mut client = start_with(&[], json!({ "textDocument": nested }));
    let script = "enum E { A = 1, B }\nblueprint K : Actor {\n  @Transient var X: int = 1;\n  \
        event Open() { if X. {\n  function F(N: int) { }\ntest \"it works\" { }";
    let symbols = client.ask("documentSymbol", &format!("{script}¦"));
    assert_eq!(strings(&symbols, "name"), ["E", "K", "test \"it works\""]);
    assert_eq!(covered(script, &symbols[0]["children"][0]["range"]), "A = 1");
    let members = &symbols[1]["children"];
    assert_eq!(strings(members, "name"), ["X", "Open", "F"]);
    assert_eq!(strings(members, "detail"), ["int", "()", "(N: int)"]);
    assert_eq!(covered(script, &members[0]["range"]), "@Transient var X: int = 1;");
    assert_eq!(covered(script, &members[2]["selectionRange"]), "F");
}

#[test]
fn workspace_symbols_match_letters_in_order() {
    let mut client = start_with_cast();
    client.open("a.bp", "const Height = 1;");
    let found = client.request("workspace/symbol", json!({ "query": "het" })).unwrap();
    assert_eq!(strings(&found, "name"), ["Height", "Health"]);
    assert_eq!(strings(&found, "containerName"), ["", "Hero"]);
}
