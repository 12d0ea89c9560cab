//! Counts each operation's instructions under callgrind, and holds them against their budgets.
//!
//! A row runs twice, for two lengths. The difference leaves out starting, loading and warming up.

use std::process::Command;

use bpvm_bench_common::{CROWD, Failure};

use crate::operations::{OPERATIONS, OperationRow};
use crate::runners::Runner;

/// Prints a table, and fails if any row is over its budget, or slower interpreted than through mlua.
pub fn check(words: &[String], only: &[Runner]) -> Result<(), Failure> {
    let is_wanted = |runner| only.is_empty() || only.contains(&runner);
    println!("| Instructions each | `jit` | Budget | `interp` | LuaJIT through mlua |");
    println!("|---|--:|--:|--:|--:|");
    let mut misses = Vec::new();
    for row in OPERATIONS {
        if !words.is_empty() && !words.iter().any(|word| row.name.contains(word)) {
            continue;
        }
        let count = |runner, exists: bool| {
            (exists && is_wanted(runner)).then(|| instructions_each(runner, row)).transpose()
        };
        let jit = count(Runner::Jit, true)?;
        let interp = count(Runner::Interp, true)?;
        let lua = count(Runner::Luajit, row.has_lua_twin)?;
        let cells = [jit, Some(row.budget), interp, lua]
            .map(|cell| cell.map(|figure| figure.to_string()).unwrap_or_default());
        println!("| {} | {} |", row.title, cells.join(" | "));
        if jit.is_some_and(|jit| jit > row.budget) {
            misses.push(format!("`{}` is over its budget", row.name));
        }
        if interp.zip(lua).is_some_and(|(interp, lua)| interp > lua) {
            misses.push(format!("`{}` is slower interpreted than through mlua", row.name));
        }
    }
    if misses.is_empty() { Ok(()) } else { Err(misses.join("; ").into()) }
}

fn instructions_each(runner: Runner, row: &OperationRow) -> Result<u64, Failure> {
    runner.build(row.name)?;
    let length = row.thousands * CROWD;
    let (short, _) = instructions_and_output(runner, row.name, length)?;
    let (long, _) = instructions_and_output(runner, row.name, 2 * length)?;
    Ok((long.saturating_sub(short) as f64 / length as f64).round() as u64)
}

pub fn instructions_and_output(
    runner: Runner,
    row: &str,
    length: usize,
) -> Result<(u64, String), Failure> {
    let program = runner.program()?;
    // Left beside the program, for `callgrind_annotate`.
    let profile = program.with_file_name(format!("callgrind.{}.{row}", runner.name()?));
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--fair-sched=yes", "--smc-check=all-non-file"]);
    valgrind.arg(format!("--callgrind-out-file={}", profile.display()));
    valgrind.arg(&program).args(["repeat", &runner.name()?, row, &length.to_string()]);
    let output =
        crate::runners::output_of(&mut valgrind).map_err(|error| format!("valgrind: {error}"))?;
    let profile = std::fs::read_to_string(profile)?;
    let total = profile.lines().find_map(|line| line.strip_prefix("summary: "));
    Ok((total.ok_or("callgrind's profile has no summary")?.trim().parse()?, output))
}
