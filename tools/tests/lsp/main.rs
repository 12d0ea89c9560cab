//! `bp lsp`, as an editor uses it. In a script here, `¦` is the cursor.

mod client;
mod completion;
mod decorations;
mod incremental;
mod natives;
mod navigation;
mod rename;
mod session;
mod typing;

use client::Client;
use serde_json::{Value, json};

fn start_with(files: &[(&str, &str)], capabilities: Value) -> Client {
    Client::start(env!("CARGO_BIN_EXE_bp").as_ref(), files, capabilities)
}

fn start(files: &[(&str, &str)]) -> Client {
    let markdown = json!(["markdown", "plaintext"]);
    let capabilities = json!({ "textDocument": {
        "hover": { "contentFormat": markdown },
        "completion": { "completionItem": { "documentationFormat": markdown } },
    } });
    start_with(files, capabilities)
}

/// The line and the UTF-16 column at which a text ends.
fn end_of(text: &str) -> (usize, usize) {
    (text.matches('\n').count(), text.rsplit('\n').next().unwrap().encode_utf16().count())
}

fn offset(text: &str, position: &Value) -> usize {
    let number = |key: &str| position[key].as_u64().unwrap() as usize;
    let wanted = (number("line"), number("character"));
    let mut offsets = (0..=text.len()).filter(|at| text.is_char_boundary(*at));
    offsets.find(|at| end_of(&text[..*at]) == wanted).expect("a position is in its file")
}

fn covered<'a>(text: &'a str, range: &Value) -> &'a str {
    &text[offset(text, &range["start"])..offset(text, &range["end"])]
}

fn with_edits(text: &str, edits: &Value) -> String {
    let mut changed = text.to_owned();
    for edit in edits.as_array().unwrap().iter().rev() {
        let range = offset(text, &edit["range"]["start"])..offset(text, &edit["range"]["end"]);
        changed.replace_range(range, edit["newText"].as_str().unwrap());
    }
    changed
}

fn strings(list: &Value, key: &str) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

impl Client {
    /// Opens `a.bp` with this text, and gives the parameters of a request at its cursor.
    fn point(&mut self, marked: &str) -> Value {
        self.open("a.bp", &marked.replace('¦', ""));
        self.at("a.bp", end_of(marked.split_once('¦').unwrap().0))
    }

    fn ask(&mut self, method: &str, marked: &str) -> Value {
        let place = self.point(marked);
        self.request(&format!("textDocument/{method}"), place).unwrap()
    }
}

/// The other file of most tests.
const CAST: &str = "\
enum Mood { Calm, Angry }
struct Loot { var Item: name; var Count = 1; }
interface Usable { function Use(Times: int) -> bool; }
blueprint Stats { var Most = 5; }
/// The player.
blueprint Hero : Actor, Usable {
    const Reach = 2.0;
    /// What is left.
    var Health = 100;
    var Bag: Array<Loot>;
    var Feeling = Mood.Calm;
    private var Secret = 1;
    protected var Shared = 1;
    component Vitals: Stats(Most: 7);
    dispatcher OnDied(Killer: Hero);
    /// Gives health back.
    function Heal(Amount: int, Loudly: bool = false) -> int { return Loudly ? Amount : Health; }
    override function Use(Times: int) -> bool { return Times > Secret + Shared; }
}
function Find() -> Hero { return spawn Hero(Health: 1); }
";

fn start_with_cast() -> Client {
    start(&[("cast.bp", CAST)])
}
