//! The rows of the table, and each in plain Rust, whose result every other runner must match.

use std::hint::black_box;

use bpvm::{UClass, ufunction, ufunctions};

pub const FIB: i64 = 32;
pub const SIEVE_LIMIT: i64 = 10_000_000;
pub const CALLS: i64 = 1_000_000;
pub const MOVERS: usize = 10_000;
pub const FRAMES: usize = 20;
pub const DELTA: f64 = 1.0 / 60.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Fib,
    Sieve,
    TypedCall,
    BufferedCall,
    NativeCall,
    Tick,
}

impl Work {
    pub const ALL: [Self; 6] =
        [Self::Fib, Self::Sieve, Self::TypedCall, Self::BufferedCall, Self::NativeCall, Self::Tick];

    /// Its title, its unit, and how many of that unit are in a second of one run.
    pub fn describe(self) -> (&'static str, &'static str, f64) {
        let per_call = 1e9 / CALLS as f64;
        match self {
            Self::Fib => ("fib(32)", "ms", 1e3),
            Self::Sieve => ("sieve to 10,000,000", "ms", 1e3),
            Self::TypedCall => ("Rust calls script `Add`, typed handle", "ns", per_call),
            Self::BufferedCall => ("Rust calls script `Add`, `process_event`", "ns", per_call),
            Self::NativeCall => ("script calls native `Add`", "ns", per_call),
            Self::Tick => ("script `Tick` on a Rust struct", "ns", 1e9 / (MOVERS * FRAMES) as f64),
        }
    }
}

/// Something that can do every row. What it gives is checked, and only `run` is timed.
pub trait Runner {
    fn run(&mut self, work: Work) -> i64;
    /// A digest of the movers, which `Work::Tick` changes.
    fn movers(&mut self) -> u64;
}

/// `Tick` reads seven of its fields and writes five.
#[derive(UClass, Clone, Default)]
#[repr(C)]
pub struct Mover {
    #[uproperty]
    x: f64,
    #[uproperty]
    y: f64,
    #[uproperty]
    speed_x: f64,
    #[uproperty]
    speed_y: f64,
    #[uproperty]
    drag: f64,
    #[uproperty]
    weight: f64,
    #[uproperty]
    frames: i64,
}

#[ufunctions]
impl Mover {
    #[ufunction(implementable_event)]
    fn tick(delta: f64);

    pub fn numbered(number: usize) -> Self {
        let seed = number as f64;
        Self {
            speed_x: seed % 7.0,
            speed_y: seed % 11.0,
            drag: 0.1,
            weight: 1.0 + seed % 3.0,
            ..Self::default()
        }
    }

    pub fn digest<'a>(movers: impl Iterator<Item = &'a Self>) -> u64 {
        let fields =
            movers.flat_map(|mover| [mover.x.to_bits(), mover.y.to_bits(), mover.frames as u64]);
        fields.fold(0, |digest, bits| digest.wrapping_mul(31).wrapping_add(bits))
    }

    fn tick_in_rust(&mut self, delta: f64) {
        let keep = 1.0 - self.drag * delta;
        self.speed_x *= keep;
        self.speed_y = self.speed_y * keep - self.weight * delta;
        self.x += self.speed_x * delta;
        self.y += self.speed_y * delta;
        self.frames += 1;
    }
}

#[ufunction(pure)]
pub fn add(a: i64, b: i64) -> i64 {
    a + b
}

/// Folds 0, 1, 2… through `add`, `CALLS` times.
pub fn sum_with(add: impl FnMut(i64, i64) -> i64) -> i64 {
    (0..CALLS).fold(0, add)
}

fn fib(n: i64) -> i64 {
    if n < 2 { n } else { fib(n - 1) + fib(n - 2) }
}

fn sieve(limit: usize) -> i64 {
    let (mut composite, mut primes) = (vec![false; limit + 1], 0);
    for n in 2..=limit {
        if composite[n] {
            continue;
        }
        primes += 1;
        let mut multiple = n * n;
        while multiple <= limit {
            composite[multiple] = true;
            multiple += n;
        }
    }
    primes
}

/// Calls go through a pointer that the optimiser cannot see through, as a script's must.
#[expect(clippy::vec_box, reason = "each is an object of its own, as in a VM")]
pub struct PlainRust(Vec<Box<Mover>>);

impl PlainRust {
    pub fn new() -> Self {
        Self((0..MOVERS).map(|number| Box::new(Mover::numbered(number))).collect())
    }
}

impl Runner for PlainRust {
    fn run(&mut self, work: Work) -> i64 {
        match work {
            Work::Fib => fib(black_box(FIB)),
            Work::Sieve => sieve(black_box(SIEVE_LIMIT as usize)),
            Work::TypedCall | Work::BufferedCall | Work::NativeCall => {
                sum_with(black_box(add as fn(i64, i64) -> i64))
            }
            Work::Tick => {
                let tick = black_box(Mover::tick_in_rust as fn(&mut Mover, f64));
                (0..FRAMES).for_each(|_| self.0.iter_mut().for_each(|mover| tick(mover, DELTA)));
                0
            }
        }
    }

    fn movers(&mut self) -> u64 {
        Mover::digest(self.0.iter().map(Box::as_ref))
    }
}
