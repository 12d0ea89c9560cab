//! The rows in plain Rust, whose results the other runners must match.

mod games;
mod numbers;

use std::hint::black_box;

use bpvm_bench_common::{
    DELTA, Failure, Measurement, Mover, milliseconds, program_size, time_calls, time_frames,
    unknown_row,
};

/// The generator that all the programs share.
fn next_seed(seed: &mut i64) -> i64 {
    *seed = *seed * 16807 % 2_147_483_647;
    *seed
}

fn tick(mover: &mut Mover, delta: f64) {
    let keep = 1.0 - mover.drag * delta;
    mover.speed_x *= keep;
    mover.speed_y = mover.speed_y * keep - mover.weight * delta;
    mover.x += mover.speed_x * delta;
    mover.y += mover.speed_y * delta;
    mover.frames += 1;
}

/// Calls go through a pointer that the optimiser cannot see through, as a script's must.
pub fn measure(row: &str) -> Result<Measurement, Failure> {
    let program: fn(usize) -> f64 = match row {
        "fib" => |size| numbers::fib(size) as f64,
        "n_body" => numbers::n_body,
        "sieve" => numbers::sieve,
        "spectral_norm" => numbers::spectral_norm,
        "mandelbrot" => numbers::mandelbrot,
        "quicksort" => numbers::quicksort,
        "virtual_calls" => games::virtual_calls,
        "a_star" => games::a_star,
        "particles" => games::particles,
        "binary_trees" => games::binary_trees,
        "strings" => games::strings,
        "state_machines" => games::state_machines,
        "typed_call" | "buffered_call" | "native_call" => {
            let add = black_box((|a, b| a + b) as fn(i64, i64) -> i64);
            return time_calls(|a, b| Ok::<_, Failure>(add(a, b)));
        }
        "tick" => {
            let tick = black_box(tick as fn(&mut Mover, f64));
            let mut movers = Mover::all();
            let timed = time_frames(|| {
                for mover in movers.iter_mut() {
                    tick(mover, DELTA);
                }
                Ok(0.0)
            })?;
            return Ok(Measurement {
                result: movers.iter().map(|mover| mover.digest()).sum(),
                ..timed
            });
        }
        _ => return unknown_row(row),
    };
    let size = program_size(row).ok_or("the program has no size")?;
    milliseconds(|| Ok(program(black_box(size as usize))))
}
