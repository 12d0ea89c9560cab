//! Completion and signature help, in code that does not parse.

use serde_json::json;

use crate::{CAST, Client, covered, start_with, start_with_cast, strings};

/// `expected` lists labels; one that begins with `-` must not be offered.
#[track_caller]
fn assert_offers(client: &mut Client, marked: &str, expected: &str) {
    let labels = strings(&client.ask("completion", marked), "label");
    for word in expected.split(' ') {
        let is_offered = labels.iter().any(|label| label == word.trim_start_matches('-'));
        assert_eq!(is_offered, !word.starts_with('-'), "`{word}` in `{marked}`: {labels:?}");
    }
}

#[test]
fn members_are_offered_however_the_statement_is_cut_off() {
    let mut client = start_with_cast();
    for statement in [
        "H.¦",
        "H.He¦",
        "H.¦.Len();",
        "H.He¦al(1);",
        "let X = H.¦\nPrint(1);",
        "H.¦\nH.Heal(1);",
        "if H.¦",
        "if H.¦ { }",
        "if true { } else if 1 < H.¦",
        "while H.Health > 0 && Find().¦",
        "for I in 0..H.¦",
        "switch H.¦",
        "switch 1 { case H.¦ }",
        "select { case await H.¦",
        "await H.¦",
        "Print(H.¦",
        "Print(Max(1, [H.¦));",
        "Print(\"é😀 {H.¦}\");",
        "Print(\"{H.¦\");",
        "Print(true ? H.¦",
        "Unknown(1, H.¦",
        "spawn Hero(Health: H.¦",
        "[H][0].¦",
        "(H as Hero)\n.¦",
        "Print(1\nlet Y = H\nY.¦",
        "Print(\"open\nH.¦",
        "H.;\nif let Y = H { for Z in [Y] { Z.¦",
    ] {
        for ending in ["", "\n}", "\n}\nfunction After() {}", "\nfunction After() {}"] {
            let script = format!("event E(H: Hero) {{\n{statement}{ending}");
            assert_offers(
                &mut client,
                &script,
                "Health Heal OnDied Location -Secret -Shared -Print",
            );
        }
    }
}

#[test]
fn each_sort_of_base_has_its_own_members() {
    let mut client = start_with_cast();
    for (statement, expected) in [
        ("Bag.¦", "Add Len SortBy -Sort -Keys"),
        ("Bag[0].¦", "Item Count -Health"),
        ("\"text\".¦", "Split Len -Add"),
        ("Location.¦", "X Normalized"),
        ("Mood.¦", "Calm Angry"),
        ("let Mood = Feeling; Print(Mood.¦", "Calm Angry"),
        ("OnDied.¦", "Bind Broadcast -Add"),
        ("Find().OnDied.¦", "Bind Broadcast"),
        ("Hero.¦", "Reach Defaults -Health"),
        ("Hero.Defaults.¦", "Health -Heal -OnDied"),
        ("Hero.Defaults.Vitals.¦", "Most -Destroy"),
        ("Heal.¦", "With"),
        ("self.¦", "Own Shared Health -Secret"),
        ("super.¦", "Heal -Health -Own"),
        ("Unknown.¦", "-Print -Health"),
    ] {
        let script =
            format!("blueprint Knight : Hero {{\n event E() {{\n{statement}\n var Own = 1;");
        let script = script.replace(" var Own", " private var Own");
        assert_offers(&mut client, &script, expected);
    }
}

#[test]
fn what_is_offered_follows_from_the_place() {
    let mut client = start_with_cast();
    for (script, expected) in [
        (
            "event E(P: int) { let A = 1; { let Gone = 1; } for I in 0..2 { ¦ } let Later = 1; }",
            "P A I Find Print Max Hero while -Gone -Later -self -Health",
        ),
        ("blueprint K : Hero { event E() { let A = He¦ } }", "Health Heal self -A -while -Secret"),
        ("event E() { Lat¦\nfunction Later() {}", "Later"),
        ("test \"t\" { let A = 1; Print(¦", "A Value:"),
        ("event E(A: Vec<int>) { var B: Vec<int>; ¦ }", "A B"),
        ("event E(A: Unknown, B: int) { ¦ }", "A B"),
        ("¦", "blueprint function -Print -var"),
        ("blueprint K { va¦ }", "var override -blueprint -Print"),
        ("blueprint K { @¦", "ReadOnly -Print"),
        ("blueprint K : ¦", "Hero Actor Usable -Loot -int"),
        ("blueprint K { component C: ¦ }", "Stats -Loot"),
        ("blueprint K { component C: Stats(¦ }", "Most: -Print"),
        ("blueprint K : Hero { default ¦ }", "Health Vitals -Heal"),
        ("blueprint K : Hero { default Vitals.¦ }", "Most -Health"),
        ("blueprint K : Hero { default Feeling = ¦ }", "Mood.Calm"),
        ("blueprint K { var A: Map<int, Array<¦ }", "Loot int -Find"),
        ("struct S { var A: in¦ }", "int Mood -Find"),
        ("function F(A: int, B: ¦", "Hero float -Find"),
        ("function F(A: int, ¦", "ref -Hero"),
        ("function F() -> ¦ { }", "Hero -Find"),
        ("const C: ¦", "int -Find"),
        ("event E() { Print(Find() as ¦", "Hero -Find"),
        ("event E() { spawn ¦", "Hero -Stats -Usable -Find"),
        ("event E(Kind: Class<Stats>) { new ¦", "Stats Kind -Hero"),
        ("event E() { spawn Hero(Health: 1, ¦", "Feeling: Location: -Health: -Vitals: -Secret:"),
        ("event E() { Find().Heal(1, ¦", "Loudly: true -Amount:"),
        ("event E() { Print(Loot(¦", "Item: Count:"),
        ("event E() { if Find().Feeling == ¦", "Mood.Angry"),
        ("event E() { switch Find().Feeling { case ¦", "Mood.Angry"),
        ("event E() { switch Find().Feeling { cas¦", "case default"),
        ("event E(Kinds: Array<Class<Stats>>) { new Kinds[0](¦", "Most:"),
        ("event E() { for I ¦", "in -Print"),
        ("event E() { var ¦", "-Print"),
        ("event E() { // Pri¦\n}", "-Print"),
        ("event E() { /* ¦ */ }", "-Print"),
        ("event E() { Print(\"Pri¦\"); }", "-Print"),
        ("event E() { Print(\"Pri¦", "-Print"),
        ("event E() { Print(12¦", "-Print"),
    ] {
        assert_offers(&mut client, script, expected);
    }
}

#[test]
fn an_override_is_completed_with_its_whole_header() {
    let mut client = start_with_cast();
    let mut texts = |member: &str| {
        let script =
            format!("blueprint K : Hero {{\n {member}\n override event BeginPlay() {{}} }}");
        let items = client.ask("completion", &script);
        let edits = items.as_array().unwrap().iter().map(|item| item["textEdit"].clone());
        strings(&edits.collect(), "newText")
    };
    let all = texts("override ¦");
    let events = texts("override event Ti¦");
    assert!(all.contains(&"function Heal(Amount: int, Loudly: bool) -> int".into()), "{all:?}");
    assert!(events.contains(&"Tick(DeltaSeconds: float)".into()), "{events:?}");
    assert!(!events.iter().any(|text| text.contains("Heal") || text.contains("BeginPlay")));
}

#[test]
fn an_item_replaces_the_word_and_has_its_declaration_and_docs() {
    let marked = "event E() { Print(\"😀{Find().He¦lth}\"); }";
    let items = start_with_cast().ask("completion", marked);
    let item = items.as_array().unwrap().iter().find(|item| item["label"] == "Health").unwrap();
    assert_eq!(covered(&marked.replace('¦', ""), &item["textEdit"]["range"]), "Helth");
    assert_eq!(item["detail"], "var Health: int = 100");
    assert_eq!(item["documentation"]["value"], "What is left.");
}

#[test]
fn signature_help_marks_the_parameter_that_is_being_given() {
    let mut client = start_with_cast();
    for (statement, label, active) in [
        ("H.Heal(¦", "Heal(Amount: int, Loudly: bool = false) -> int", "Amount: int"),
        ("H.Heal(Max(1, 2), ¦);", "Heal(", "Loudly: bool = false"),
        ("H.Heal(Loudly: true, Amount: 1¦", "Heal(", "Amount: int"),
        ("H.Heal(\n1,\n¦\n);", "Heal(", "Loudly: bool = false"),
        ("H.Heal((1 + [1, 2][¦", "Heal(", "Amount: int"),
        ("H.Heal(Max(1, ¦), true);", "Max(A: number, B: number) -> number", "B: number"),
        ("H.Heal(1, true, ¦", "Heal(", ""),
        ("Print(\"a, ¦b\");", "Print(Value: any)", "Value: any"),
        ("H.Bag.Insert(0, ¦", "Insert(Index: int, Item: Loot)", "Item: Loot"),
        ("H.OnDied.Broadcast(¦", "Broadcast(Killer: Hero)", "Killer: Hero"),
        ("H.Location.Dot(¦", "Dot(", "Other: Vector"),
        ("Loot(\"a\", ¦", "Loot(Item: name, Count: int = 1)", "Count: int = 1"),
        ("new Stats(Most: ¦", "Stats(Most: int)", "Most: int"),
        ("let F = H.Heal; F(1, ¦", "F(int, bool) -> int", "bool"),
        ("let All = [[H.Heal]]; All[[0][0]][0](1, ¦", "All(int, bool) -> int", "bool"),
    ] {
        let help = client.ask("signatureHelp", &format!("event E(H: Hero) {{ {statement}\n}}"));
        let signature = &help["signatures"][0];
        let is_right = signature["label"].as_str().is_some_and(|it| it.starts_with(label));
        assert!(is_right, "{statement}: {help}");
        let marked =
            help["activeParameter"].as_u64().map(|it| &signature["parameters"][it as usize]);
        assert_eq!(marked.map_or("", |it| it["label"].as_str().unwrap()), active, "{statement}");
    }
    assert!(client.ask("signatureHelp", "event E() { Print(1 ¦").is_object());
    assert!(client.ask("signatureHelp", "event E() { Print(1); ¦ }").is_null());
    assert!(client.ask("signatureHelp", "event E(A: int, ¦) { }").is_null());
}

#[test]
fn signature_help_gives_offsets_to_a_client_that_takes_them() {
    let information = json!({ "parameterInformation": { "labelOffsetSupport": true } });
    let help = json!({ "signatureHelp": { "signatureInformation": information } });
    let mut client = start_with(&[("cast.bp", CAST)], json!({ "textDocument": help }));
    let help = client.ask("signatureHelp", "/// Hot.\nevent Été(A: int) { Été(¦ }");
    assert_eq!(help["signatures"][0]["parameters"][0]["label"], json!([4, 10]));
    assert_eq!(help["signatures"][0]["documentation"]["value"], "Hot.");
}

#[test]
fn lambdas_optionals_and_the_functions_of_types_are_completed() {
    let mut client = start_with_cast();
    let types = "struct Pile { var Items: Array<int>; function Top() {} private function Own() {} static function Of() {} }
    enum Plan { Rest, Chase(Prey: Hero); static function Usual() {} function Cost() {} }";
    for (statement, expected) in [
        ("[H].Filter(It => It.¦", "Health -Filter"),
        ("[H].Filter(It => true).¦", "Sum MinBy SortByKey"),
        ("H.OnDied.Bind(() => { let Inner = H; Inner.¦", "Health"),
        ("[H].Map(It => ¦", "It H"),
        ("H?.¦", "Health Heal"),
        ("Heap?.¦", "Items Top -Own -Of -HasValue"),
        ("Heap.¦", "-Items -Value -HasValue"),
        ("Pile.¦", "Of -Top -Items"),
        ("Plan.¦", "Rest Chase Usual -Cost"),
        ("Next.¦", "Cost -Chase -Entry"),
        ("Plan.Chase(¦", "Prey:"),
        ("if let Chase(Prey) = Next, Prey.¦", "Health"),
        ("switch Next { case ¦", "Plan.Rest Plan.Chase"),
        ("try {} catch Trouble { Trouble.¦", "Kind Message"),
        ("\"1\".¦", "ToInt"),
    ] {
        let script =
            format!("{types}\nevent E(H: Hero, Heap: Pile?, Next: Plan) {{\n{statement}\n}}");
        assert_offers(&mut client, &script, expected);
    }
    assert_offers(
        &mut client,
        &types.replace("function Top() {}", "function Top() { ¦ }"),
        "Items Own Of self -super",
    );
}

#[test]
fn a_modules_names_are_offered_as_they_have_to_be_written() {
    let mut client =
        crate::start(&[("frost.bp", "module Frost; blueprint Boss {} private const Secret = 1;")]);
    for (script, expected) in [
        ("event E() { ¦ }", "Frost.Boss -Boss -Frost.Secret"),
        ("event E() { Frost.¦ }", "Boss -Secret -Print"),
        ("event E(A: Frost.¦) {}", "Boss"),
        ("use Frost; event E() { ¦ }", "Boss -Secret"),
        ("module Frost; event E() { ¦ }", "Boss Secret"),
        ("use ¦", "Frost -Print"),
    ] {
        assert_offers(&mut client, script, expected);
    }
}
