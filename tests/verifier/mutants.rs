//! Whatever the verifier accepts has to be safe to run. The subjects are the scripts of the corpus.

use std::cell::Cell;
use std::ops::Range;
use std::path::Path;

use bpvm::Random;

use crate::mutation::try_mutant;

thread_local!(static HAS_PANICKED: Cell<bool> = const { Cell::new(false) });

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("MUTANT_SEEDS") else { return 0..400 };
    let parse = |(first, end): (&str, &str)| Some(first.parse().ok()?..end.parse().ok()?);
    text.split_once("..").and_then(parse).expect("MUTANT_SEEDS is `FIRST..END`")
}

/// Each script's name and text. Those that test limits would only run into the mutants' own.
fn scripts() -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts");
    let entries = walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter();
    let mut scripts = Vec::new();
    for entry in
        entries.filter_entry(|it| it.file_name() != "mistakes" && it.file_name() != "limits")
    {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let name = path.strip_prefix(&folder).unwrap().display().to_string();
            scripts.push((name, std::fs::read_to_string(path).unwrap()));
        }
    }
    scripts
}

#[test]
fn accepted_mutants_run_without_a_panic() {
    // The VM turns a panic into a fault, which would hide a failed check.
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.set(true);
        usual_hook(panic);
    }));
    let scripts = scripts();
    let mut accepted = 0;
    let mut refused = 0;
    for seed in seeds() {
        let mut random = Random::new(seed);
        let mut choose = |count: usize| random.up_to(count as u64 - 1) as usize;
        let (name, script) = &scripts[choose(scripts.len())];
        println!("seed {seed}, {name}");
        let trial = try_mutant(script, &mut choose);
        assert!(!HAS_PANICKED.get(), "seed {seed}, {name}: {trial:#?}");
        accepted += trial.accepted.len();
        refused += trial.refused;
    }
    println!("{accepted} changes were accepted, and {refused} refused");
    assert!(seeds().count() < 100 || accepted.min(refused) > 50, "the changes test too little");
}
