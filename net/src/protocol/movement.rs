//! An actor's transform on the wire.
//!
//! A location is counted in hundredths. Their lowest ten bits, the *fine* part, change with each move, and the rest, the *cell*,
//! only every 10.24 units, so the two are sent apart. A rotation takes 32 bits. An actor that has come to rest is sent exactly.

use bpvm::replication::{Input, Output};
use bpvm::stable::glam::{DQuat, DVec3};
use bpvm::stable::{Result, Transform};

const STEPS_IN_A_UNIT: f64 = 100.0;
const FINE_BITS: usize = 10;
const FINE_MASK: i64 = (1 << FINE_BITS) - 1;
/// An odd number of steps, so that zero is one of them.
const HALF_TURN_STEPS: f64 = 511.0;

/// Which parts of a movement a record has, in the order of their bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Parts(pub u8);

impl Parts {
    pub const FINE: usize = 0;
    pub const CELL: usize = 1;
    pub const ROTATION: usize = 2;
    pub const SCALE: usize = 3;
    /// The location and the rotation, with all their bits.
    pub const EXACT: usize = 4;
    pub const TELEPORT: usize = 5;
    pub const COUNT: usize = 6;

    pub fn has(self, part: usize) -> bool {
        self.0 >> part & 1 == 1
    }

    pub fn set(&mut self, part: usize, is_there: bool) {
        self.0 = self.0 & !(1 << part) | u8::from(is_there) << part;
    }
}

/// A location and a rotation, rounded.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Rounded {
    pub fine: u32,
    pub cell: [i64; 3],
    pub rotation: u32,
}

impl Rounded {
    pub fn new(transform: &Transform) -> Self {
        let steps =
            (transform.location * STEPS_IN_A_UNIT).round().to_array().map(|steps| steps as i64);
        let fine = steps
            .iter()
            .rev()
            .fold(0, |fine, steps| fine << FINE_BITS | (steps & FINE_MASK) as u32);
        Self {
            fine,
            cell: steps.map(|steps| steps >> FINE_BITS),
            rotation: pack(transform.rotation),
        }
    }

    fn location(&self) -> DVec3 {
        let steps = |axis: usize| {
            self.cell[axis] << FINE_BITS | i64::from(self.fine >> (axis * FINE_BITS)) & FINE_MASK
        };
        DVec3::from_array([0, 1, 2].map(|axis| steps(axis) as f64 / STEPS_IN_A_UNIT))
    }
}

/// Leaves out the largest of the four numbers, which follows from the others. Those are within ±√½.
fn pack(rotation: DQuat) -> u32 {
    let numbers = rotation.to_array();
    let largest = (0..4)
        .max_by(|left, right| numbers[*left].abs().total_cmp(&numbers[*right].abs()))
        .unwrap_or(3);
    let scale =
        numbers[largest].signum() / rotation.length() * std::f64::consts::SQRT_2 * HALF_TURN_STEPS;
    let others = (0..4).filter(|index| *index != largest);
    others.fold(largest as u32, |bits, index| {
        bits << 10 | (((numbers[index] * scale).round() as i32).clamp(-511, 511) + 511) as u32
    })
}

fn unpack(bits: u32) -> DQuat {
    let number = |shift: u32| {
        (f64::from(bits >> shift & 1023) - HALF_TURN_STEPS)
            / (std::f64::consts::SQRT_2 * HALF_TURN_STEPS)
    };
    let others = DVec3::new(number(20), number(10), number(0));
    let mut numbers = others.extend((1.0 - others.length_squared()).max(0.0).sqrt()).to_array();
    numbers[(bits >> 30) as usize..].rotate_right(1);
    DQuat::from_array(numbers).normalize()
}

const USUAL_POSE: [f64; 7] = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0];
const USUAL_SCALE: [f64; 3] = [1.0; 3];

/// A byte that says which of them are not as usual, and then those.
fn write_floats<const N: usize>(output: &mut Output, floats: [f64; N], usual: [f64; N]) {
    let unusual = (0..N).filter(|index| floats[*index].to_bits() != usual[*index].to_bits());
    output.count(unusual.clone().map(|index| 1 << index).sum());
    for index in unusual {
        output.bits(floats[index].to_bits());
    }
}

fn read_floats<const N: usize>(input: &mut Input<'_>, mut floats: [f64; N]) -> Result<[f64; N]> {
    let unusual = input.index(1 << N)?;
    for index in (0..N).filter(|index| unusual >> index & 1 == 1) {
        floats[index] = f64::from_bits(input.bits()?);
    }
    Ok(floats)
}

pub fn write(
    output: &mut Output,
    parts: Parts,
    exact: &Transform,
    rounded: &Rounded,
    teleport_age: u64,
) {
    if parts.has(Parts::FINE) {
        output.0.extend(rounded.fine.to_le_bytes());
    }
    if parts.has(Parts::CELL) {
        for steps in rounded.cell {
            output.int(steps);
        }
    }
    if parts.has(Parts::ROTATION) {
        output.0.extend(rounded.rotation.to_le_bytes());
    }
    if parts.has(Parts::SCALE) {
        write_floats(output, exact.scale.to_array(), USUAL_SCALE);
    }
    if parts.has(Parts::EXACT) {
        let Transform { location, rotation, .. } = exact;
        write_floats(
            output,
            [location.x, location.y, location.z, rotation.x, rotation.y, rotation.z, rotation.w],
            USUAL_POSE,
        );
    }
    if parts.has(Parts::TELEPORT) {
        output.number(teleport_age);
    }
}

/// What a record says of a transform.
pub struct Movement {
    fine: Option<u32>,
    cell: Option<[i64; 3]>,
    rotation: Option<u32>,
    scale: Option<[f64; 3]>,
    exact: Option<[f64; 7]>,
    /// How many ticks before the record the actor was last teleported.
    pub teleport_age: Option<u64>,
}

impl Movement {
    pub fn read(parts: Parts, input: &mut Input<'_>) -> Result<Self> {
        let word = |input: &mut Input<'_>| input.field_length().map(|word| word as u32);
        Ok(Self {
            fine: parts.has(Parts::FINE).then(|| word(input)).transpose()?,
            cell: parts
                .has(Parts::CELL)
                .then(|| Ok([input.int()?, input.int()?, input.int()?]) as Result<_>)
                .transpose()?,
            rotation: parts.has(Parts::ROTATION).then(|| word(input)).transpose()?,
            scale: parts.has(Parts::SCALE).then(|| read_floats(input, USUAL_SCALE)).transpose()?,
            exact: parts.has(Parts::EXACT).then(|| read_floats(input, USUAL_POSE)).transpose()?,
            teleport_age: parts.has(Parts::TELEPORT).then(|| input.number()).transpose()?,
        })
    }

    /// Changes what a client knows of a transform, and says whether there was anything to it.
    pub fn apply(&self, transform: &mut Transform, rounded: &mut Rounded) -> bool {
        let has_moved = self.fine.is_some() || self.cell.is_some();
        if has_moved {
            rounded.fine = self.fine.unwrap_or(rounded.fine);
            rounded.cell = self.cell.unwrap_or(rounded.cell);
            transform.location = rounded.location();
        }
        transform.rotation = self.rotation.map_or(transform.rotation, unpack);
        transform.scale = self.scale.map_or(transform.scale, DVec3::from_array);
        if let Some(pose) = &self.exact {
            transform.location = DVec3::from_slice(&pose[..3]);
            transform.rotation = DQuat::from_slice(&pose[3..]);
            *rounded = Rounded::new(transform);
        }
        has_moved
            || self.rotation.is_some()
            || self.scale.is_some()
            || self.exact.is_some()
            || self.teleport_age.is_some()
    }
}

#[cfg(test)]
mod tests {
    use bpvm::stable::Random;

    use super::*;

    #[test]
    fn rounding_stays_within_half_a_step() {
        let mut random = Random::new(1);
        for _ in 0..10_000 {
            let mut signed = || random.fraction() * 2.0 - 1.0;
            let location = DVec3::new(signed(), signed() * 1e3, signed() * 1e9);
            let rotation = DQuat::from_xyzw(signed(), signed(), signed(), signed()).normalize();
            let rounded = Rounded::new(&Transform { location, rotation, ..Transform::default() });
            assert!(rounded.location().abs_diff_eq(location, 0.005001), "{location}");
            assert!(
                unpack(rounded.rotation).angle_between(rotation) < 0.3f64.to_radians(),
                "{rotation}"
            );
        }
        assert_eq!(unpack(pack(DQuat::IDENTITY)), DQuat::IDENTITY);
    }
}
