//! The rows, the work that Rust does in them, and how a runner reports.
//!
//! Each measurement is a process of its own: `RUNNER_PROGRAM measure RUNNER ROW` prints one line.
//! So the peers can be separate builds, warm-up is always included, and peak memory is the row's.

use std::time::Instant;

/// One of the twelve programs: its file's name, its title, and the size that `Run` is given.
pub const PROGRAMS: [(&str, &str, i64); 12] = [
    ("fib", "fib(32)", 32),
    ("n_body", "n-body", 400_000),
    ("sieve", "sieve", 10_000_000),
    ("spectral_norm", "spectral norm", 800),
    ("mandelbrot", "Mandelbrot", 600),
    ("quicksort", "quicksort", 500_000),
    ("virtual_calls", "virtual calls", 4_000),
    ("a_star", "A* on a grid", 20),
    ("particles", "particles", 600),
    ("binary_trees", "binary trees", 14),
    ("strings", "strings and maps", 400_000),
    ("state_machines", "state machines", 3_000),
];

/// Six programs that are more like a game's own code. They have no twins in Rust.
pub const GAME_PROGRAMS: [(&str, &str, i64); 6] = [
    ("town", "a town's economy", 1_000),
    ("inventory", "an inventory with queries", 150_000),
    ("behaviour_trees", "behaviour trees", 800),
    ("buffs", "buffs with tags and dispatchers", 1_000),
    ("spatial_hash", "a spatial hash", 80),
    ("dialogue", "a tokenizer for dialogue", 30_000),
];

pub const CALLS: i64 = 2_000_000;
pub const ACTORS: usize = 10_000;
/// The actors in the world of an [`Operation`].
pub const CROWD: usize = 1_000;
pub const FRAMES: usize = 100;
pub const DELTA: f64 = 1.0 / 60.0;

pub type Failure = Box<dyn std::error::Error>;

/// Does one small thing so many times, and gives what that came to.
pub type Operation = Box<dyn FnMut(usize) -> Result<f64, Failure>>;

/// The operation that calls `work` with 0, 1, 2 and so on, and adds up what it gives.
#[inline(always)]
pub fn repeated<T: Into<i64>, E: Into<Failure>>(
    mut work: impl FnMut(i64) -> Result<T, E> + 'static,
) -> Operation {
    Box::new(move |count| {
        let mut total = 0;
        for number in 0..count as i64 {
            total += work(number).map_err(Into::into)?.into();
        }
        Ok(total as f64)
    })
}

/// The nanoseconds for one operation.
pub fn time_operation(mut operation: Operation) -> Result<Measurement, Failure> {
    const COUNT: usize = 200 * CROWD;
    nanoseconds_each(COUNT, || operation(COUNT))
}

/// Runs an operation for a profiler, and prints what it came to.
pub fn repeat(operation: Option<Operation>, count: usize) -> Result<(), Failure> {
    let mut operation = operation.ok_or("this runner has no such operation")?;
    println!("{:?}", operation(count)?);
    Ok(())
}

pub struct Measurement {
    /// In the row's unit.
    pub figure: f64,
    /// What the work came to. All runners of a row must agree on it.
    pub result: f64,
}

/// The time that some work takes, in milliseconds.
pub fn milliseconds(work: impl FnOnce() -> Result<f64, Failure>) -> Result<Measurement, Failure> {
    let start = Instant::now();
    let result = work()?;
    Ok(Measurement { figure: start.elapsed().as_secs_f64() * 1e3, result })
}

/// The nanoseconds for each of the `count` things that some work does, the second time that it runs.
pub fn nanoseconds_each(
    count: usize,
    mut work: impl FnMut() -> Result<f64, Failure>,
) -> Result<Measurement, Failure> {
    work()?;
    let Measurement { figure, result } = milliseconds(work)?;
    Ok(Measurement { figure: figure * 1e6 / count as f64, result })
}

/// Times `CALLS` calls of an `Add`.
#[inline(always)]
pub fn time_calls<E: Into<Failure>>(
    mut add: impl FnMut(i64, i64) -> Result<i64, E>,
) -> Result<Measurement, Failure> {
    nanoseconds_each(CALLS as usize, || {
        Ok((0..CALLS).try_fold(0, &mut add).map_err(Into::into)? as f64)
    })
}

/// Times `FRAMES` frames of `ACTORS` things. The last frame gives the result.
pub fn time_frames(
    mut frame: impl FnMut() -> Result<f64, Failure>,
) -> Result<Measurement, Failure> {
    nanoseconds_each(FRAMES * ACTORS, || (0..FRAMES).try_fold(0.0, |_, _| frame()))
}

pub fn program_size(row: &str) -> Option<i64> {
    PROGRAMS.iter().chain(&GAME_PROGRAMS).find(|(name, ..)| *name == row).map(|(.., size)| *size)
}

pub fn read_program(language: &str, name: &str) -> Result<String, Failure> {
    let folder = env!("CARGO_MANIFEST_DIR");
    Ok(std::fs::read_to_string(format!("{folder}/../programs/{language}/{name}.{language}"))?)
}

pub fn unknown_row(row: &str) -> Result<Measurement, Failure> {
    Err(format!("this runner has no row `{row}`").into())
}

/// Prints a measurement, with the process's peak memory in KiB where the system tells it.
pub fn report(Measurement { figure, result }: Measurement) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{figure:?} {result:?} {}", peak.unwrap_or("NaN"));
}

/// The whole `main` of a peer.
pub fn serve(
    measure: impl FnOnce(&str, &str) -> Result<Measurement, Failure>,
) -> Result<(), Failure> {
    serve_with_operations(measure, |_| Ok(None))
}

/// The same for a peer that has operations too, which `prepare` sets up.
pub fn serve_with_operations(
    measure: impl FnOnce(&str, &str) -> Result<Measurement, Failure>,
    prepare: impl FnOnce(&str) -> Result<Option<Operation>, Failure>,
) -> Result<(), Failure> {
    match &std::env::args().collect::<Vec<_>>()[..] {
        [_, _, runner, row] => match prepare(row)? {
            Some(operation) => time_operation(operation).map(report),
            None => measure(runner, row).map(report),
        },
        [_, _, _, row, count] => repeat(prepare(row)?, count.parse()?),
        _ => Err("usage: measure RUNNER ROW, or repeat RUNNER ROW COUNT".into()),
    }
}

/// `Tick` reads seven of its fields and writes five.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Mover {
    pub x: f64,
    pub y: f64,
    pub speed_x: f64,
    pub speed_y: f64,
    pub drag: f64,
    pub weight: f64,
    pub frames: i64,
}

impl Mover {
    pub fn numbered(number: usize) -> Self {
        let seed = number as f64;
        let speed_x = seed % 7.0;
        let speed_y = seed % 11.0;
        let weight = 1.0 + seed % 3.0;
        Self { speed_x, speed_y, drag: 0.1, weight, ..Self::default() }
    }

    /// Each is an allocation of its own, as a game's actors are.
    pub fn all() -> Vec<Box<Self>> {
        (0..ACTORS).map(|number| Box::new(Self::numbered(number))).collect()
    }

    pub fn digest(&self) -> f64 {
        self.x + self.y + self.frames as f64
    }
}

/// A program of about this many lines: `unit` again and again, with `@` as its number and `$` as
/// that of the one before.
pub fn repeat_unit(unit: &str, lines: usize) -> String {
    let numbered = |number: usize| {
        unit.replace('@', &number.to_string()).replace('$', &number.saturating_sub(1).to_string())
    };
    (0..lines / unit.lines().count()).map(numbered).collect()
}

/// The lines of the compile row with this name.
pub fn lines_to_compile(row: &str) -> Option<usize> {
    row.strip_prefix("compile_")?.parse().ok()
}
