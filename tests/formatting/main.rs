//! The formatter: its style, and its promises on the corpus and on generated programs.
//!
//! `FORMATTING_SEEDS=FIRST..END` chooses the programs; without it, a quick round is run.

#[path = "../differential"]
mod differential {
    pub mod generate;
    pub mod grammar;
    pub mod natives;
    pub mod types;
}
mod scramble;
mod style;

use std::ops::Range;

use bpvm::{Tier, Vm};
use bpvm_compiler::{FormatError, format};
use differential::{generate, grammar, natives, types};
use scramble::{scramble, words};

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("FORMATTING_SEEDS") else { return 0..20 };
    let parse = |(first, end): (&str, &str)| Some(first.parse().ok()?..end.parse().ok()?);
    text.split_once("..").and_then(parse).expect("FORMATTING_SEEDS is `FIRST..END`")
}

/// Formats, and checks what holds for every file.
#[track_caller]
fn formatted(label: &str, source: &str) -> String {
    let once = format("a.bp", source).unwrap_or_else(|error| panic!("{label}: {error:?}"));
    assert_eq!(words(source), words(&once), "{label}: a token or a comment changed");
    let twice = format("a.bp", &once).unwrap();
    let difference = once.lines().zip(twice.lines()).position(|(left, right)| left != right);
    let excerpt = |text: &str| {
        let lines = text.lines().skip(difference.unwrap_or(0).saturating_sub(6));
        lines.take(12).collect::<Vec<_>>().join("\n")
    };
    assert!(
        once == twice,
        "{label}: a second pass made\n{}\nof\n{}",
        excerpt(&twice),
        excerpt(&once)
    );
    once
}

/// The bytecode, without the places in the source.
fn meaning(source: &str) -> Vec<String> {
    let mut vm = Vm::builder().with_stdlib().module(natives::natives()).tier(Tier::Interp).build();
    let vm = vm.as_mut().unwrap();
    vm.load_source("a.bp", source).unwrap();
    let without_place = |line: &str| line.split("// line").next().unwrap().to_owned();
    vm.disassemble().lines().map(without_place).collect()
}

#[test]
fn generated_programs_keep_their_tokens_comments_and_bytecode() {
    for seed in seeds() {
        let source = generate::generate(seed);
        formatted(&format!("seed {seed}"), &source);
        let scrambled = formatted(&format!("seed {seed}, scrambled"), &scramble(&source, seed));
        assert_eq!(meaning(&source), meaning(&scrambled), "seed {seed}");
    }
}

#[test]
fn the_corpus_keeps_its_tokens_and_comments() {
    let mut accepted = 0;
    let mut refused = 0;
    for entry in walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts")) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|ending| ending != "bp") {
            continue;
        }
        let label = path.display();
        let source = std::fs::read_to_string(&path).unwrap();
        if let Err(FormatError::Syntax(_)) = format("a.bp", &source) {
            assert!(path.parent().unwrap().ends_with("mistakes"), "{label} was refused");
            refused += 1;
            continue;
        }
        formatted(&label.to_string(), &source);
        for seed in seeds().step_by(10) {
            formatted(&format!("{label}, seed {seed}"), &scramble(&source, seed));
        }
        accepted += 1;
    }
    assert!(accepted > 300 && refused > 3, "{accepted} accepted, {refused} refused");
}

#[test]
fn a_file_that_is_cut_anywhere_is_formatted_or_refused() {
    let source = include_str!("../../scripts/arena/quest.bp");
    let cuts = source.char_indices().map(|(at, _)| &source[..at]);
    let refusals = cuts.filter_map(|cut| format("a.bp", cut).err());
    let refusals: Vec<_> = refusals.collect();
    assert!(refusals.len() > 100 && refusals.iter().all(|it| matches!(it, FormatError::Syntax(_))));
}

#[test]
fn the_deepest_and_the_longest_code_is_formatted() {
    let deep = format!("{}1{}", "F(1, ".repeat(250), ")".repeat(250));
    let blocks = format!("{}{}", "{ A(); ".repeat(250), "}".repeat(250));
    let sum = "1 + ".repeat(10_000);
    let arms = "if A { B(); } else ".repeat(10_000);
    let text = formatted("large", &format!("event E() {{ {deep}; {blocks} {sum}1; {arms}{{}} }}"));
    assert!(text.lines().count() > 20_000);
}

#[test]
fn a_file_that_would_grow_past_the_limit_is_refused() {
    let source = format!("event E() {}{}{}", "{".repeat(250), "A;".repeat(20_000), "}".repeat(250));
    assert!(matches!(format("a.bp", &source), Err(FormatError::TooLarge)));
}
