//! Random numbers: the VM's own sequence, and streams that a script keeps.
//!
//! Both are plain state that a snapshot holds, so a replay draws the same numbers.

use bpvm::{Error, FaultKind, Random, Result, Runtime, UStruct, ufunctions};

#[cold]
#[inline(never)]
fn empty_range(min: impl std::fmt::Debug, max: impl std::fmt::Debug) -> Error {
    Error::new(FaultKind::OutOfRange, format!("there is no number from {min:?} to {max:?}"))
}

fn int_between(random: &mut Random, min: i64, max: i64) -> Result<i64> {
    if min > max {
        return Err(empty_range(min, max));
    }
    Ok(min.wrapping_add_unsigned(random.up_to(max.abs_diff(min))))
}

#[inline(always)]
fn float_between(random: &mut Random, min: f64, max: f64) -> Result<f64> {
    if !(min.is_finite() && max.is_finite() && min <= max) {
        return Err(empty_range(min, max));
    }
    // Weighted, since `max - min` can overflow.
    let alpha = random.fraction();
    Ok((min * (1.0 - alpha) + max * alpha).clamp(min, max))
}

pub struct RandomNumbers;

#[ufunctions(library)]
impl RandomNumbers {
    /// An int from Min to Max, both included.
    #[ufunction]
    fn random_int(runtime: &mut Runtime, min: i64, max: i64) -> Result<i64> {
        int_between(runtime.random(), min, max)
    }

    /// A float from Min to Max.
    #[ufunction]
    fn random_float(runtime: &mut Runtime, min: f64, max: f64) -> Result<f64> {
        float_between(runtime.random(), min, max)
    }
}

/// A sequence of random numbers of its own. A copy goes on as the original would.
#[derive(UStruct, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RandomStream {
    /// Decides the numbers to come, and changes with each.
    pub seed: i64,
}

#[ufunctions(value)]
impl RandomStream {
    fn draw<T>(&mut self, draw: impl FnOnce(&mut Random) -> T) -> T {
        let mut random = Random::new(self.seed as u64);
        let drawn = draw(&mut random);
        self.seed = random.state() as i64;
        drawn
    }

    /// An int from Min to Max, both included.
    #[ufunction]
    pub fn random_int(&mut self, min: i64, max: i64) -> Result<i64> {
        self.draw(|random| int_between(random, min, max))
    }

    /// A float from Min to Max.
    #[ufunction]
    pub fn random_float(&mut self, min: f64, max: f64) -> Result<f64> {
        self.draw(|random| float_between(random, min, max))
    }
}
