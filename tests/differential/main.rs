//! Runs generated programs in the interpreter and as machine code, and compares their output,
//! faults and steps. What differs is shrunk and printed.
//!
//! `DIFFERENTIAL_SEEDS=FIRST..END` chooses the programs; without it, a quick round is run.

mod generate;
mod grammar;
#[path = "../common/leaks.rs"]
mod leaks;
mod natives;
mod run;
mod shrink;
mod types;
#[path = "../common/upheaval.rs"]
mod upheaval;

use std::ops::Range;

use generate::generate;
use run::{Plan, Verdict, compare};

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("DIFFERENTIAL_SEEDS") else { return 0..40 };
    let parse = |(first, end): (&str, &str)| Some(first.parse().ok()?..end.parse().ok()?);
    text.split_once("..").and_then(parse).expect("DIFFERENTIAL_SEEDS is `FIRST..END`")
}

#[test]
fn the_tiers_agree_on_generated_programs() {
    let mut lines = 0;
    let mut faults = std::collections::BTreeMap::new();
    let mut steps = 0;
    let mut entering_plans = 0;
    let mut loops_entered = 0;
    for seed in seeds() {
        let source = generate(seed);
        let plan = Plan::of(seed);
        // A crash leaves no other trace.
        if seed % 1000 == 0 {
            println!("from seed {seed}");
        }
        match compare(&source, plan) {
            Verdict::Agreed(run) => {
                entering_plans += u64::from(plan.enters_loops);
                loops_entered += run.loops_entered;
                lines += run.output.len();
                steps += run.steps.iter().sum::<u64>();
                for it in &run.faults {
                    *faults.entry(it.kind().to_string()).or_insert(0) += 1;
                }
            }
            Verdict::Refused(error) => panic!("seed {seed} does not compile:\n{source}\n{error}"),
            Verdict::Differed(_) => {
                let differs = |source: &str| matches!(compare(source, plan), Verdict::Differed(_));
                let small = shrink::shrink(&source, differs);
                panic!("seed {seed}, {plan:?}:\n{small}\n{}", compare(&small, plan));
            }
        }
    }
    println!("seeds {:?}: {lines} lines printed, {steps} steps, faults {faults:?}", seeds());
    assert!(lines > 0, "the programs showed nothing");
    // A single program may have no loop that runs.
    if cfg!(feature = "jit") && entering_plans >= 5 {
        assert!(loops_entered > 0, "no program entered a loop in mid-call");
    }
}
