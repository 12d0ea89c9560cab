//! The analysis under the server, on the corpus: whole, and as it looks while it is typed.

use std::fs;
use std::path::Path;

use bpvm::{Random, Vm};
use bpvm_compiler::analysis::{Analysis, Cursor, Script, outline};

/// Each script's path and text.
fn corpus() -> Vec<(String, String)> {
    let paths = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let folders = paths(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/scripts"));
    let files = folders.flat_map(|folder| paths(&folder)).filter(|path| path.is_file());
    let mut scripts: Vec<_> =
        files.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap())).collect();
    scripts.sort();
    scripts
}

fn analyse(vm: &Vm, text: &str) -> Analysis {
    Analysis::new(bpvm::__tooling::definitions(vm), vec![Script::new("a.bp", text)])
}

/// With its whole pass made, so that it answers any number of questions from that.
fn analyse_whole(vm: &Vm, text: &str) -> Analysis {
    let analysis = analyse(vm, text);
    analysis.references(at(0), true);
    analysis
}

fn at(offset: usize) -> Cursor {
    Cursor { script: 0, offset }
}

/// How many places are tried in each script. `TYPING_ROUNDS` asks for more.
fn rounds() -> usize {
    std::env::var("TYPING_ROUNDS").map_or(1, |count| count.parse().unwrap())
}

#[test]
fn mending_changes_the_meaning_of_no_name_in_sound_code() {
    let vm = Vm::builder().with_stdlib().build().unwrap();
    let mut names = 0;
    for (path, text) in corpus().iter().filter(|(path, _)| !path.contains("mistakes")) {
        let sound = analyse_whole(&vm, text);
        let broken = analyse_whole(&vm, &format!("{text}\n#"));
        for offset in 0..text.len() {
            let meaning = |it: &Analysis| it.describe(at(offset)).map(|it| it.1.declaration);
            assert_eq!(meaning(&sound), meaning(&broken), "{path}, offset {offset}");
            names += usize::from(meaning(&sound).is_some());
        }
    }
    assert!(names > 10_000);
}

#[test]
fn a_name_is_offered_where_it_was_typed_and_can_be_renamed() {
    let vm = Vm::builder().with_stdlib().build().unwrap();
    let mut random = Random::new(1);
    let mut failures = Vec::new();
    let mut tried = 0;
    for (path, text) in corpus().iter().filter(|(path, _)| !path.contains("mistakes")) {
        let whole = analyse_whole(&vm, text);
        let script = Script::new("a.bp", text);
        let text = script.text();
        let places = (0..text.len()).filter_map(|offset| whole.describe(at(offset)));
        let mut places: Vec<_> = places.map(|(place, _)| place).collect();
        places.dedup();
        for _ in 0..rounds() {
            let place = &places[random.up_to(places.len() as u64 - 1) as usize];
            let start = place.range.start;
            let name = &text[place.range.clone()];
            let line = text[..start].matches('\n').count() + 1;
            if let (Ok(_), Err(reason)) =
                (whole.renamable(at(start)), whole.rename(at(start), "Renamed_1"))
            {
                failures.push(format!("{path}:{line}: renaming `{name}`: {reason}"));
            }
            if whole.references(at(start), false).contains(place) {
                let cut = format!("{}{}", &text[..start], &text[place.range.end..]);
                let items =
                    analyse(&vm, &cut).complete(at(start)).map_or(Vec::new(), |it| it.items);
                if !items.iter().any(|item| item.label.trim_end_matches(':') == name) {
                    failures.push(format!("{path}:{line}: `{name}` is not offered"));
                }
                tried += 1;
            }
        }
    }
    assert!(tried > 100 && failures.is_empty(), "of {tried}:\n{}", failures.join("\n"));
}

#[test]
fn checking_one_function_tells_as_much_of_a_name_as_checking_all() {
    let vm = Vm::builder().with_stdlib().build().unwrap();
    let mut random = Random::new(3);
    let corpus = corpus();
    let mut names = 0;
    for (path, text) in corpus.iter().cycle().take(corpus.len() * rounds()) {
        let mut below = |count: usize| random.up_to(count as u64) as usize;
        for text in [text, &text[..text.floor_char_boundary(below(text.len()))]] {
            let whole = analyse_whole(&vm, text);
            let fresh = analyse(&vm, text);
            let named: Vec<_> =
                (0..=text.len()).filter(|offset| whole.describe(at(*offset)).is_some()).collect();
            // It may know more, where a syntax error in another function hides this one.
            let Some(&offset) = named.get(below(named.len().saturating_sub(1))) else { continue };
            let answers = |it: &Analysis| {
                let meaning = it.describe(at(offset)).map(|it| (it.0, it.1.declaration));
                (meaning, it.definition(at(offset)))
            };
            assert_eq!(answers(&fresh), answers(&whole), "{path}: {offset} of {}", text.len());
            names += 1;
        }
    }
    assert!(names > 300);
}

#[test]
fn a_half_typed_line_hides_no_name_however_many_functions_come_first() {
    let vm = Vm::builder().with_stdlib().build().unwrap();
    let others: String =
        (0..300).map(|number| format!("function F{number}() -> int {{ return 1; }}\n")).collect();
    for typed in ["Count = (", "Count = 2 * ((", "switch Count { cas", "Count; select { ca"] {
        let text = format!("{others}event Last() {{\n    var Count = 1;\n    {typed}");
        for analysis in [analyse(&vm, &text), analyse_whole(&vm, &text)] {
            let found = analysis.describe(at(text.rfind("Count").unwrap()));
            assert_eq!(
                found.map(|it| it.1.declaration).as_deref(),
                Some("var Count: int"),
                "{typed}"
            );
        }
    }
}

#[test]
fn every_question_has_an_answer_in_its_file_however_that_is_mangled() {
    let vm = Vm::builder().with_stdlib().build().unwrap();
    let mut random = Random::new(2);
    let corpus = corpus();
    for (path, text) in corpus.iter().cycle().take(corpus.len() * rounds()) {
        let mut somewhere = || text.floor_char_boundary(random.up_to(text.len() as u64) as usize);
        let end = somewhere();
        let start = somewhere();
        let script = Script::new("a.bp", &format!("{}{}", &text[..end], &text[start..]));
        let analysis = analyse(&vm, script.text());
        let text = script.text();
        let mut ranges: Vec<_> = analysis.problems().iter().map(|it| it.0.range.clone()).collect();
        ranges.extend(analysis.complete(at(end)).map(|completions| completions.word));
        ranges.extend(analysis.references(at(end), true).into_iter().map(|place| place.range));
        ranges.extend(analysis.rename(at(end), "A").into_iter().flatten().map(|place| place.range));
        ranges.extend(outline(&script).into_iter().map(|heading| heading.range));
        assert!(
            ranges.into_iter().all(|range| text.get(range).is_some()),
            "{path}: {end}, {start}"
        );
        assert!(analysis.signature(at(end)).is_none_or(|it| it.label.contains('(')));
    }
}

#[test]
fn code_that_nests_without_end_is_answered() {
    let vm = Vm::builder().with_stdlib().build().unwrap();
    for opener in
        ["(", "{", "[", "\"{", "F(", "Array<", "A ? ", "-", "if A {", "blueprint B {", "A."]
    {
        let text = format!("event E() {{ {}", opener.repeat(20_000));
        let analysis = analyse(&vm, &text);
        assert!(!analysis.problems().is_empty() && analysis.describe(at(text.len())).is_none());
        assert!(analysis.complete(at(text.len())).is_none_or(|it| it.word.end == text.len()));
    }
}
