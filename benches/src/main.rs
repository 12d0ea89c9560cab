//! Builds the peers, times them and plain Rust beside bpvm's tiers, and checks every result.

mod allocator;
mod chart;
mod instructions;
mod language;
mod operations;
mod ours;
mod results;
mod runners;
mod rust;
mod tables;

use std::path::PathBuf;

use bpvm_bench_common::{Failure, program_size, repeat, report};
use clap::{Parser, Subcommand};
use results::Results;
use runners::Runner;

/// Times bpvm beside plain Rust, LuaJIT, Luau and Roto
#[derive(Parser)]
struct Options {
    /// Keep only the rows whose names or titles hold one of these
    words: Vec<String>,

    /// How often to measure each
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,

    /// Keep only these runners
    #[arg(long, value_delimiter = ',', global = true)]
    only: Vec<Runner>,

    /// Write a chart of the programs to this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Measure one row once, in this process, as under a profiler
    Measure { runner: Runner, row: String },
    /// Count instructions under valgrind, and fail if an operation is over its budget
    Instructions {
        /// Keep only the rows whose names hold one of these
        words: Vec<String>,
    },
    /// Count the instructions of lambdas, optionals and the like, and fail if one costs more than plain code
    Language {
        /// Keep only the rows whose functions hold one of these
        words: Vec<String>,
    },
    /// Do one operation so many times, in this process, as under a profiler
    Repeat { runner: Runner, row: String, count: usize },
}

fn main() -> Result<(), Failure> {
    let options = Options::parse();
    match options.command {
        Some(Command::Measure { runner: Runner::Rust, row }) => rust::measure(&row).map(report),
        Some(Command::Measure { runner, row }) => ours::measure(runner.tier()?, &row).map(report),
        Some(Command::Instructions { words }) => instructions::check(&words, &options.only),
        Some(Command::Language { words }) => language::check(&words),
        Some(Command::Repeat { runner, row, count }) => {
            repeat(ours::operations::prepare(runner.tier()?, &row)?, count)
        }
        None => compare(&options),
    }
}

fn compare(Options { words, rounds, only, chart, .. }: &Options) -> Result<(), Failure> {
    println!(
        "Medians of {rounds} rounds, each with its ratio to the first and half its interquartile range.\n"
    );
    let mut programs = Vec::new();
    for mut table in tables::all() {
        table.rows.retain(|row| {
            words.is_empty()
                || words.iter().any(|word| {
                    [row.name, row.title, table.title].iter().any(|it| it.contains(word))
                })
        });
        let Some(is_programs) = table.rows.first().map(|row| program_size(row.name).is_some())
        else {
            continue;
        };
        let results =
            Results::measure(table, (*rounds).into(), |it| only.is_empty() || only.contains(&it))?;
        results.print();
        if is_programs {
            results::print_means(std::slice::from_ref(&results));
            results.print_memory();
            programs.push(results);
        }
    }
    if programs.len() > 1 {
        println!("All the programs together:\n");
        results::print_means(&programs);
    }
    if let Some(path) = chart {
        std::fs::write(path, chart::svg(&programs))?;
    }
    Ok(())
}
