//! Renaming, and refusing to.

use serde_json::json;

use crate::{CAST, Client, covered, start_with_cast, with_edits};

/// Gives `a.bp` and `cast.bp` as they would be.
fn rename(client: &mut Client, marked: &str, name: &str) -> Result<[String; 2], String> {
    let mut parameters = client.point(marked);
    parameters["newName"] = json!(name);
    let edit = client.request("textDocument/rename", parameters).map_err(|error| error.message)?;
    Ok([("a.bp", marked.replace('¦', "").as_str()), ("cast.bp", CAST)].map(|(file, text)| {
        with_edits(text, edit["changes"].get(client.uri(file)).unwrap_or(&json!([])))
    }))
}

const USER: &str = "\
blueprint Knight : Hero {
    default Health = 3;
    default Vitals.Most = 9;
    override function Use(Times: int) -> bool { return super.Use(Times: Times); }
    event Fight(Other: Usable) {
        let Prize = Loot(Count: Hero.Defaults.Health);
        Print(\"é😀 {Prize.Count} {Other.Use(Times: 1)} {Mood.Calm} {Use.With(1)()}\");
        OnDied.Broadcast(Killer: spawn Hero(Health: Find().Health));
        if let Friend = Other as Hero { await Friend.OnDied; }
        var Kinds: Map<Mood, Class<Hero>> = [Mood.Angry: Hero];
        for Key, Kind in Kinds { Print(Key == Feeling ? Kind.Reach : Reach); }
    }
}
test \"t\" { Find().Heal(Amount: 1); }
";

#[test]
fn every_use_in_every_file_is_renamed() {
    let mut client = start_with_cast();
    let names = "Health Most Vitals Use Times Usable Prize Loot Count Hero Mood Calm OnDied Killer \
        Find Friend Key Reach Amount Heal";
    for name in names.split(' ') {
        let replaced = |text: &str| {
            let words = text.split_inclusive(|letter: char| !letter.is_alphanumeric());
            let is_name =
                |word: &str| word.trim_end_matches(|it: char| !it.is_alphanumeric()) == name;
            let replace = |word: &str| {
                if is_name(word) { word.replace(name, "Größe") } else { word.into() }
            };
            words.map(replace).collect::<String>()
        };
        let mut marked = USER.to_owned();
        marked.insert(replaced(USER).find("Größe").unwrap(), '¦');
        assert_eq!(rename(&mut client, &marked, "Größe"), Ok([USER, CAST].map(replaced)), "{name}");
    }
}

#[test]
fn others_of_the_same_spelling_stay() {
    let script =
        "event E() { { let ¦Health = 1; Find().Health = Health; } let Health = \"Health\"; }";
    let expected = "event E() { { let Life = 1; Find().Health = Life; } let Health = \"Health\"; }";
    assert_eq!(rename(&mut start_with_cast(), script, "Life"), Ok([expected.into(), CAST.into()]));
}

#[test]
fn a_parameter_of_a_native_s_override_is_the_script_s_own() {
    let script = "blueprint K : Actor { override event Tick(¦DeltaSeconds: float) { Print(DeltaSeconds); } }";
    let [renamed, _] = rename(&mut start_with_cast(), script, "Step").unwrap();
    assert_eq!(renamed, script.replace('¦', "").replace("DeltaSeconds", "Step"));
}

#[test]
fn a_rename_reaches_into_half_typed_code() {
    let script = "event E() { Find().¦Heal(1);\n if Find().Heal(";
    let [renamed, _] = rename(&mut start_with_cast(), script, "Mend").unwrap();
    assert_eq!(renamed, "event E() { Find().Mend(1);\n if Find().Mend(");
}

#[test]
fn what_would_break_the_program_is_refused() {
    let mut client = start_with_cast();
    let local =
        "blueprint K : Hero { event E() { let ¦A = 1; let B = 2; Print(A + B + Health); } }";
    for (script, name, reason) in [
        ("event E() { ¦Print(1); }", "Say", "not declared in the scripts"),
        ("event E() { Find().¦Location.X = 1; }", "Place", "not declared in the scripts"),
        ("event E() { Find().Bag.¦Clear(); }", "Wipe", "not declared in the scripts"),
        ("blueprint K : Actor { override event ¦BeginPlay() {} }", "Begin", "overrides a native"),
        ("event E() { ¦ }", "A", "nothing to rename"),
        ("event E() { Find().¦Heal(1); Lost.Heal(1); }", "Mend", "fix it first"),
        ("event E() { Find().¦Heal(1); }", "health", "only in case"),
        ("const ¦Limit = 1; blueprint K : Hero { const C = Limit; }", "Reach", "would hide"),
        (local, "B", "a local named `B`"),
        (local, "Health", "would hide"),
        (local, "while", "reserved word"),
        (local, "", "not a name"),
        (local, "1A", "not a name"),
        (local, "A B", "not a name"),
        (local, "A//", "not a name"),
    ] {
        let refusal = rename(&mut client, script, name).expect_err(script);
        assert!(refusal.contains(reason), "{script}, `{name}`: {refusal}");
    }
}

#[test]
fn preparing_gives_the_name_or_the_reason() {
    let mut client = start_with_cast();
    let range = client.ask("prepareRename", "event E() { Fi¦nd(); }");
    assert_eq!(covered("event E() { Find(); }", &range), "Find");
    let place = client.point("event E() { ¦Print(1); }");
    assert!(client.request("textDocument/prepareRename", place).is_err());
}
