//! How long `bp lsp` takes to answer an edit in a program of 20,000 lines, through its pipes.
//!
//! `cargo run --release -p bpvm-cli --example edit_latency`
//!
//! With a number, it makes only that many edits of one file, and waits for the diagnostics of each. That is for counting instructions.

#[expect(dead_code, reason = "only the tests send broken messages")]
#[path = "../tests/lsp/client.rs"]
mod client;

use std::process::ExitCode;
use std::time::Instant;

use client::Client;
use serde_json::json;

const LINES: usize = 20_000;
const EDITS: usize = 21;

/// `@` is its number, and `$` the one before. Edits go on its empty line.
const UNIT: &str = "\
blueprint Unit@ {
    var Health = 100;
    var Items: Array<int>;
    function Hurt(Amount: int, Source: string) -> bool {
        let Left = Max(Health - Amount * 2, 0);
        if Left == 0 && Source != \"fall\" { Print(\"unit @ is killed by {Source}\"); }
        Health = Left;
        return Left == 0;
    }
    function Weigh(Other: Unit$) -> float {
        var Total = 0.0;
        for Index, Item in Items {
            if Item % 2 == 0 { Total += Item * 2.5; } else { Total -= Index; }
        }

        while Total > 100.0 && !Other.Hurt(1, \"weight\") { Total = Total / 2.0 + Other.Health; }
        Items.Add(Health + @);
        return Total;
    }
}
";

fn main() -> ExitCode {
    // It is its own server.
    let argument = std::env::args().nth(1);
    if argument.as_deref() == Some("lsp") {
        return bpvm_cli::main(bpvm::Vm::builder);
    }
    let units = (0..LINES / UNIT.lines().count()).map(|number: usize| {
        UNIT.replace('@', &number.to_string()).replace('$', &number.saturating_sub(1).to_string())
    });
    let units: Vec<_> = units.collect();
    if let Some(count) = argument {
        let (mut client, line) = open(&[("0.bp".to_owned(), units.concat())]);
        for edit in 0..count.parse::<usize>().expect("a number of edits") {
            client.edit("0.bp", [(line, 0), (line, 999)], &format!("Other.Hurt(); // {edit}"));
            assert_eq!(client.diagnostics("0.bp").len(), 1);
        }
        return ExitCode::SUCCESS;
    }
    println!("| Files | After an edit | Median, ms | Slowest, ms |\n|---|---|---|---|");
    for count in [1, 100] {
        let files = units.chunks(units.len() / count).enumerate();
        measure(&files.map(|(at, units)| (format!("{at}.bp"), units.concat())).collect::<Vec<_>>());
    }
    ExitCode::SUCCESS
}

/// A server with the first file open, and the line that is edited.
fn open(files: &[(String, String)]) -> (Client, usize) {
    let files: Vec<_> = files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    let mut client = Client::start(&std::env::current_exe().unwrap(), &files, json!({}));
    let (name, text) = files[0];
    let line = UNIT.lines().position(str::is_empty).unwrap();
    client.open(name, text);
    assert!(client.diagnostics(name).is_empty());
    (client, line)
}

fn measure(files: &[(String, String)]) {
    let (mut client, line) = open(files);
    let name = &*files[0].0;

    let mut row = |label: &str, typed: &str, is_right: &dyn Fn(&mut Client) -> bool| {
        let times = (0..EDITS).map(|edit| {
            let began = Instant::now();
            client.edit(name, [(line, 0), (line, 999)], &format!("{typed} // {edit}"));
            assert!(is_right(&mut client), "{label} is wrong");
            let milliseconds = began.elapsed().as_secs_f64() * 1e3;
            client.diagnostics(name);
            milliseconds
        });
        let mut times: Vec<_> = times.collect();
        times.sort_by(f64::total_cmp);
        println!(
            "| {} | {label} | {:.0} | {:.0} |",
            files.len(),
            times[EDITS / 2],
            times[EDITS - 1]
        );
    };
    let answers = |client: &mut Client, method: &str, column, word: &str| {
        let items = client.request(method, client.at(name, (line, column))).unwrap();
        items.as_array().unwrap().iter().any(|item| item["label"] == word)
    };
    row("diagnostics", "Other.Hurt();", &|client| client.diagnostics(name).len() == 1);
    row("completion of a member", "Other.", &|it| {
        answers(it, "textDocument/completion", 6, "Hurt")
    });
    row("completion of any name", "U", &|it| answers(it, "textDocument/completion", 1, "Unit999"));
    let hovers = |client: &mut Client| {
        let hover = client.request("textDocument/hover", client.at(name, (line, 8))).unwrap();
        hover.to_string().contains("var Health")
    };
    row("hover", "Other.Health = 1;", &hovers);
    row("hover in a half-typed line", "Other.Health = (", &hovers);
}
