//! Colours, inferred types and quick fixes.

use serde_json::{Value, json};

use crate::client::Client;
use crate::{covered, offset, start_with_cast, with_edits};

fn about_all(client: &mut Client, method: &str, text: &str) -> Value {
    client.open("a.bp", text);
    let range =
        json!({ "start": { "line": 0, "character": 0 }, "end": { "line": 999, "character": 0 } });
    let parameters = json!({ "textDocument": { "uri": client.uri("a.bp") }, "range": range, "context": { "diagnostics": [] } });
    client.request(&format!("textDocument/{method}"), parameters).unwrap()
}

#[test]
fn each_word_has_the_colour_of_its_meaning() {
    let mut client = start_with_cast();
    let text = "/* é😀\n so */ @Meta(A: \"b\")\nevent E(Who: Hero, N: int) {\n let Loot = Who.Heal(2) + Hero.Reach; // x\n Print(\"a{Mood.Calm}\"); Who.OnDied.Broadcast(Who";
    let text = &format!("{text});\n}}");
    let data: Vec<usize> =
        serde_json::from_value(about_all(&mut client, "semanticTokens/full", text)["data"].take())
            .unwrap();
    let legend = &client.greeting["capabilities"]["semanticTokensProvider"]["legend"]["tokenTypes"];
    let mut line = 0;
    let mut column = 0;
    let mut found = Vec::new();
    for token in data.chunks(5) {
        line += token[0];
        column = token[1] + if token[0] == 0 { column } else { 0 };
        let range = json!({ "start": { "line": line, "character": column }, "end": { "line": line, "character": column + token[2] } });
        found.push(format!("{}={}", covered(text, &range), legend[token[3]].as_str().unwrap()));
    }
    let wanted = "/* é😀=comment| so */=comment|Meta=decorator|event=keyword|E=function|Who=parameter|Hero=class|int=type|Loot=variable|Heal=method|2=number|// x=comment|a=string|Mood=enum|Calm=enumMember|OnDied=event";
    for token in wanted.split('|') {
        assert!(found.iter().any(|it| it == token), "{token} is not in {found:?}");
    }
}

#[test]
fn types_that_are_not_written_are_shown() {
    let text = "const Rate = 1.5;\nblueprint B { var Bad = Nothing; var Good = [1]; }\nevent E(N: int) { let Who = Find(); var Known: int = N; for Item in Who.Bag { Print([Known].Map((It) => It + Item.Count)); } }";
    let hints = about_all(&mut start_with_cast(), "inlayHint", text);
    let shown = hints.as_array().unwrap().iter().map(|hint| {
        let name = text[..offset(text, &hint["position"])].rsplit([' ', '(']).next().unwrap();
        format!("{name}{}", hint["label"].as_str().unwrap())
    });
    assert_eq!(
        shown.collect::<Vec<_>>(),
        ["Rate: float", "Good: Array<int>", "Who: Hero", "Item: Loot", "It: int"]
    );
}

#[test]
fn each_quick_fix_mends_its_mistake() {
    let mut client = start_with_cast();
    let statements = [
        "Find().Helth = 1;",
        "Prnt(1);",
        "let Fixed = 1;\n Fixed += 1; Print(Fixed);",
        "Find().Feeling = Calm;",
        "Print(Find() == null);",
        "Print(Find().Bag.Length());",
        "Print(Find().Bag.Len + 1);",
        "let Unused = 1;",
        "Print(new Hero());",
        "let Later: int; Later = 1; Print(Later);",
        "Print(1)\n Print(2);",
        "if Find().Health = 1 {}",
        "Delay(1.0);",
        "Find().Health = Mood.Calm;",
        "for Letter in \"ab\" { Print(Letter); }",
        "var N = 1; Bump(N);",
        "var N = 1; Print(Find().Heal(ref N));",
        "let Far: Weak<Hero> = Find(); let Near: Hero = Far; Print(Near);",
        "[new Walker()][0].Walk();",
        "switch Find().Feeling {\n case Mood.Calm { Print(\"{1}\"); }\n }",
        "switch Shape.Dot {}",
    ];
    let declarations = [
        "blueprint B : Actor { event Tick(DeltaSeconds: float) {} }",
        "blueprint B { override event Nothing() {} }",
        "blueprint B : Usable {}",
        "function F() { await NextFrame(); }",
        "interface Many { pure function A() -> Loot; event C(N: int); latent function D(ref_: string) -> Map<int, Hero>; function F() -> Mood; function G() -> int?; function H() -> Shape; function I() -> name; }\nblueprint B : Many {\n    var X = 1; // x\n}",
    ];
    let wrapped = statements.map(|it| format!("event E() {{\n {it}\n}}"));
    for case in wrapped.iter().map(String::as_str).chain(declarations) {
        let text = &format!(
            "enum Shape {{ Dot, Line(Length: int) }} function Bump(ref N: int) {{ N += 1; }} blueprint Walker {{ latent function Walk() {{ await NextFrame(); }} }}\n{case}"
        );
        let actions = about_all(&mut client, "codeAction", text);
        assert!(
            !actions.as_array().unwrap().is_empty(),
            "{case}: {:?}",
            client.diagnostics("a.bp")
        );
        for action in actions.as_array().unwrap() {
            let mended = with_edits(text, &action["edit"]["changes"][client.uri("a.bp")]);
            client.open("a.bp", &mended);
            assert_eq!(client.diagnostics("a.bp"), [] as [Value; 0], "{mended}");
        }
    }
}

#[test]
fn an_editor_learns_what_to_launch() {
    let mut client = start_with_cast();
    client.open("a.bp", "\ntest \"a\" {}\n\ntest \"b\" {}");
    let facts = client
        .request("bp/program", json!({ "textDocument": { "uri": client.uri("a.bp") } }))
        .unwrap();
    assert_eq!(facts["testLines"], json!([1, 3]));
    assert_eq!(std::path::Path::new(facts["program"].as_str().unwrap()), client.folder.path());
}
