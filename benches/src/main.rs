//! Times bpvm's tiers beside plain Rust and LuaJIT, in interleaved rounds, and checks every result.
//!
//! Arguments keep only the rows whose titles hold one of them.

#[cfg(feature = "luajit")]
mod luajit;
mod ours;
mod work;

use std::time::Instant;

use bpvm::Tier;
use work::{PlainRust, Runner, Work};

const ROUNDS: usize = 15;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let filters: Vec<String> = std::env::args().skip(1).collect();
    let mut runners = [
        ("Rust", Box::new(PlainRust::new()) as Box<dyn Runner>),
        ("bpvm `jit`", Box::new(ours::Bpvm::new(Tier::Jit)?)),
        ("bpvm `interp`", Box::new(ours::Bpvm::new(Tier::Interp)?)),
        #[cfg(feature = "luajit")]
        ("LuaJIT", Box::new(luajit::LuaJit::new()?)),
    ];
    println!(
        "Medians of {ROUNDS} rounds, with the ratio to Rust and half the interquartile range.\n"
    );
    println!("| Work | {} |", runners.each_ref().map(|(name, _)| *name).join(" | "));
    println!("|---|{}", "---|".repeat(runners.len()));
    for work in Work::ALL {
        let (title, unit, scale) = work.describe();
        if filters.is_empty() || filters.iter().any(|filter| title.contains(filter.as_str())) {
            let times = measure(work, &mut runners);
            let rust = times[0][ROUNDS / 2];
            let cells = times.map(|times| {
                let (median, spread) =
                    (times[ROUNDS / 2], (times[ROUNDS * 3 / 4] - times[ROUNDS / 4]) / 2.0);
                format!(
                    "{:.1} {unit} ({:.1}x, ±{:.0}%)",
                    median * scale,
                    median / rust,
                    100.0 * spread / median
                )
            });
            println!("| {title} | {} |", cells.join(" | "));
        }
    }
    Ok(())
}

/// Each runner's times in seconds, sorted. The first runner's result is the right one.
fn measure<const N: usize>(
    work: Work,
    runners: &mut [(&str, Box<dyn Runner>); N],
) -> [Vec<f64>; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        let mut expected = None;
        for ((name, runner), times) in runners.iter_mut().zip(&mut times) {
            let start = Instant::now();
            let result = runner.run(work);
            times.push(start.elapsed().as_secs_f64());
            let result = (result, runner.movers());
            assert_eq!(result, *expected.get_or_insert(result), "{name} got {work:?} wrong");
        }
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    times
}
