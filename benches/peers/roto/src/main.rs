//! The boundary rows in Roto.

use bpvm_bench_common::{
    CALLS, DELTA, Failure, Measurement, Mover, nanoseconds_each, read_program, serve, time_calls,
    time_frames, unknown_row,
};
use roto::{FileTree, Runtime, Val, library};

/// Roto's values are copied, so a game's struct is reached through its address.
#[derive(Clone, Copy, PartialEq)]
struct Address(usize);

impl Address {
    fn mover<'call>(self) -> &'call mut Mover {
        // SAFETY: the movers outlive the calls, and each of these borrows ends within one accessor.
        unsafe { &mut *std::ptr::with_exposed_provenance_mut(self.0) }
    }
}

fn main() -> Result<(), Failure> {
    serve(|_, row| measure(row))
}

fn measure(row: &str) -> Result<Measurement, Failure> {
    let natives = library! {
        #[copy] type Mover = Val<Address>;

        fn add(a: i64, b: i64) -> i64 { a + b }

        impl Val<Address> {
            fn x(it: Val<Address>) -> f64 { it.0.mover().x }
            fn y(it: Val<Address>) -> f64 { it.0.mover().y }
            fn speed_x(it: Val<Address>) -> f64 { it.0.mover().speed_x }
            fn speed_y(it: Val<Address>) -> f64 { it.0.mover().speed_y }
            fn drag(it: Val<Address>) -> f64 { it.0.mover().drag }
            fn weight(it: Val<Address>) -> f64 { it.0.mover().weight }
            fn frames(it: Val<Address>) -> i64 { it.0.mover().frames }
            fn set_x(it: Val<Address>, value: f64) { it.0.mover().x = value }
            fn set_y(it: Val<Address>, value: f64) { it.0.mover().y = value }
            fn set_speed_x(it: Val<Address>, value: f64) { it.0.mover().speed_x = value }
            fn set_speed_y(it: Val<Address>, value: f64) { it.0.mover().speed_y = value }
            fn set_frames(it: Val<Address>, value: i64) { it.0.mover().frames = value }
        }
    };
    let runtime = Runtime::from_lib(natives).map_err(|error| error.to_string())?;
    let files = FileTree::test_file("boundary.roto", &read_program("roto", "boundary")?, 0);
    let mut package = files.compile(&runtime).map_err(|error| error.to_string())?;
    match row {
        "typed_call" => {
            let add = package.get_function::<fn(i64, i64) -> i64>("script_add")?;
            time_calls(|a, b| Ok::<_, Failure>(add.call(a, b)))
        }
        "native_call" => {
            let run = package.get_function::<fn(i64) -> i64>("call_native")?;
            nanoseconds_each(CALLS as usize, || Ok(run.call(CALLS) as f64))
        }
        "tick" => {
            let tick = package.get_function::<fn(Val<Address>, f64)>("tick")?;
            let mut movers = Mover::all();
            let timed = time_frames(|| {
                for mover in &mut movers {
                    tick.call(
                        Val(Address(std::ptr::from_mut(&mut **mover).expose_provenance())),
                        DELTA,
                    );
                }
                Ok(0.0)
            })?;
            Ok(Measurement { result: movers.iter().map(|mover| mover.digest()).sum(), ..timed })
        }
        _ => unknown_row(row),
    }
}
