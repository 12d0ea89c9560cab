//! Holds the features that the compiler lowers against the code that a script would need without them.

use bpvm_bench_common::{CROWD, Failure};

use crate::instructions::instructions_and_output;
use crate::runners::Runner;

const HIGHEST_RATIO: f64 = 1.2;
const PASSES: usize = 20 * CROWD;

/// Each one's function in `language.bp`, whose twin ends in `ByHand`.
const FEATURES: [(&str, &str); 11] = [
    ("FilterSum", "`Filter(…).Sum(…)` over structs"),
    ("ObjectChain", "`Filter(…).Map(…).Sum()` over objects"),
    ("Gather", "`Filter(…).Map(…)` into an array"),
    ("Search", "`if let` on `FindBy`"),
    ("Best", "`MinBy`"),
    ("Chained", "`?.` and `??`"),
    ("Optional", "an `int?` as a property and as a result"),
    ("Lookup", "a map's `Find` with `??`"),
    ("Patterns", "`switch` on an enum with data, and making one"),
    ("Methods", "a struct's function and its `ref function`, on a property"),
    ("Loops", "`for ref`, and a range with `by`"),
];

/// The instructions of one pass, and what the passes came to.
fn each_pass(runner: Runner, function: &str) -> Result<(f64, String), Failure> {
    let row = format!("language_{function}");
    let (short, _) = instructions_and_output(runner, &row, PASSES)?;
    let (long, output) = instructions_and_output(runner, &row, 2 * PASSES)?;
    Ok((long.saturating_sub(short) as f64 / PASSES as f64, output))
}

/// Prints a table, and fails if a feature costs too much in either tier.
pub fn check(words: &[String]) -> Result<(), Failure> {
    println!(
        "| Instructions for each pass | `jit` | by hand | ratio | `interp` | by hand | ratio |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let mut misses = Vec::new();
    for (function, title) in FEATURES {
        if !words.is_empty() && !words.iter().any(|word| function.contains(word)) {
            continue;
        }
        let mut line = format!("| {title} |");
        for runner in [Runner::Jit, Runner::Interp] {
            let (feature, result) = each_pass(runner, function)?;
            let (by_hand, expected) = each_pass(runner, &format!("{function}ByHand"))?;
            if result != expected {
                return Err(format!("`{function}` and its twin disagree").into());
            }
            line += &format!(" {feature:.0} | {by_hand:.0} | {:.2} |", feature / by_hand);
            if feature > by_hand * HIGHEST_RATIO {
                misses.push(format!("`{function}` costs too much in `{}`", runner.name()?));
            }
        }
        println!("{line}");
    }
    if misses.is_empty() { Ok(()) } else { Err(misses.join("; ").into()) }
}
