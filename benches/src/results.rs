//! Measuring a table in interleaved rounds, and printing it as Markdown.

use bpvm_bench_common::Failure;

use crate::runners::{Runner, Sample};
use crate::tables::{Row, Table};

/// One runner's samples of one row.
#[derive(Clone, Copy)]
pub struct Cell {
    pub runner: Runner,
    pub median: f64,
    /// Half the interquartile range, as a share of the median.
    spread: f64,
    peak_mebibytes: f64,
}

pub struct Results {
    pub table: Table,
    /// For each row, in the order of its runners.
    pub cells: Vec<Vec<Cell>>,
}

fn check(row: &Row, runner: Runner, result: f64, expected: f64) -> Result<(), Failure> {
    // Luau's vectors are 32-bit. Otherwise only the order of a sum may differ.
    let is_narrow = row.name == "particles" && matches!(runner, Runner::Luau | Runner::LuauNative);
    if (result - expected).abs() <= expected.abs() * if is_narrow { 1e-4 } else { 1e-12 } {
        return Ok(());
    }
    Err(format!("{} got {result} in `{}`, but {expected} is right", runner.title(), row.name)
        .into())
}

fn summarise(runner: Runner, mut samples: Vec<Sample>) -> Cell {
    samples.sort_by(|left, right| left.figure.total_cmp(&right.figure));
    let quartile = |number: usize| samples[samples.len() * number / 4];
    let Sample { figure: median, peak_mebibytes, .. } = quartile(2);
    Cell {
        runner,
        median,
        spread: (quartile(3).figure - quartile(1).figure) / 2.0 / median,
        peak_mebibytes,
    }
}

impl Results {
    /// Each round runs every runner of every row once, so that drift hits them alike.
    pub fn measure(
        table: Table,
        rounds: usize,
        is_wanted: impl Fn(Runner) -> bool,
    ) -> Result<Self, Failure> {
        let runners = |row: &Row| {
            row.runners.iter().filter(|it| is_wanted(**it)).map(|it| (*it, Vec::new())).collect()
        };
        let mut samples: Vec<Vec<(Runner, Vec<Sample>)>> = table.rows.iter().map(runners).collect();
        for round in 0..rounds {
            for (row, samples) in table.rows.iter().zip(&mut samples) {
                let mut expected = None;
                for (runner, samples) in samples {
                    if round == 0 {
                        runner.build(row.name)?;
                    }
                    let sample = runner.sample(row.name)?;
                    check(row, *runner, sample.result, *expected.get_or_insert(sample.result))?;
                    samples.push(sample);
                }
            }
        }
        let cells = |row: Vec<_>| {
            row.into_iter().map(|(runner, samples)| summarise(runner, samples)).collect()
        };
        Ok(Self { table, cells: samples.into_iter().map(cells).collect() })
    }

    fn print_with(&self, corner: &str, text: impl Fn(&[Cell], &Cell) -> String) {
        let mut runners: Vec<Runner> = Vec::new();
        for cell in self.cells.iter().flatten() {
            runners.extend(Some(cell.runner).filter(|runner| !runners.contains(runner)));
        }
        println!(
            "| {corner} | {} |",
            runners.iter().map(|it| it.title()).collect::<Vec<_>>().join(" | ")
        );
        println!("|---|{}", "---|".repeat(runners.len()));
        for (row, cells) in self.table.rows.iter().zip(&self.cells) {
            let text_of = |runner: &Runner| {
                cells.iter().find(|it| it.runner == *runner).map(|it| text(cells, it))
            };
            let texts: Vec<_> =
                runners.iter().map(|runner| text_of(runner).unwrap_or_default()).collect();
            println!("| {} | {} |", row.title, texts.join(" | "));
        }
        println!();
    }

    pub fn print(&self) {
        self.print_with(&format!("{}, {}", self.table.title, self.table.unit), |row, cell| {
            let base = if self.table.compares_rows { &self.cells[0] } else { row };
            let ratio = cell.median / base.first().map_or(f64::NAN, |base| base.median);
            let decimals = usize::from(cell.median < 100.0);
            format!("{:.decimals$} ({ratio:.2}x ±{:.0}%)", cell.median, cell.spread * 100.0)
        });
    }

    pub fn print_memory(&self) {
        self.print_with("Peak memory of the process, MiB", |_, cell| {
            format!("{:.1}", cell.peak_mebibytes)
        });
    }

    /// How many times as fast one runner is as another, in each row that has both.
    pub fn speed_ups(&self, runner: Runner, peer: Runner) -> Vec<(&'static str, f64)> {
        let speed_up = |(row, cells): (&Row, &Vec<Cell>)| {
            let time =
                |runner| cells.iter().find(|cell| cell.runner == runner).map(|cell| cell.median);
            Some((row.title, time(peer)? / time(runner)?))
        };
        self.table.rows.iter().zip(&self.cells).filter_map(speed_up).collect()
    }
}

/// The means over the rows of some tables.
pub fn print_means(tables: &[Results]) {
    println!("| Times as fast | Geometric mean | Worst row |\n|---|---|---|");
    for (runner, peer) in [
        (Runner::Auto, Runner::Rust),
        (Runner::Auto, Runner::Luajit),
        (Runner::Auto, Runner::LuauNative),
        (Runner::Interp, Runner::Luau),
    ] {
        let all: Vec<_> = tables.iter().flat_map(|it| it.speed_ups(runner, peer)).collect();
        let mean = (all.iter().map(|(_, ratio)| ratio.ln()).sum::<f64>() / all.len() as f64).exp();
        if let Some((row, worst)) = all.iter().min_by(|left, right| left.1.total_cmp(&right.1)) {
            println!("| {} as {} | {mean:.2} | {worst:.2}, {row} |", runner.title(), peer.title());
        }
    }
    println!();
}
