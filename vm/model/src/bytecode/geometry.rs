//! What the vector methods that are instructions mean.
//!
//! Floats round differently in another order, so the order of operations here is part of the
//! language, and machine code follows it.

use std::ops::RangeInclusive;

/// An operation on one or two vectors of two or three floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GeometryOperation {
    Dot,
    Cross,
    Length,
    Distance,
    Normalize,
}

#[inline(always)]
fn dot<const WIDTH: usize>(left: [f64; WIDTH], right: [f64; WIDTH]) -> f64 {
    (1..WIDTH).fold(left[0] * right[0], |sum, axis| sum + left[axis] * right[axis])
}

/// For a vector whose square overflows or loses digits.
#[cold]
fn normalize_extreme<const WIDTH: usize>(vector: [f64; WIDTH]) -> [f64; WIDTH] {
    if vector == [0.0; WIDTH] {
        return [0.0; WIDTH];
    }
    let largest = vector.iter().fold(0.0, |largest, it| it.abs().max(largest));
    let scaled = vector.map(|it| it / largest);
    scaled.map(|it| it / dot(scaled, scaled).sqrt())
}

impl GeometryOperation {
    /// A vector whose length squared is in this range is normalised by dividing it by its length.
    pub const PLAIN_SQUARES: RangeInclusive<f64> = 1e-280..=1e280;

    /// How many floats it gives for vectors of this width.
    #[inline(always)]
    pub fn result_width(self, width: usize) -> usize {
        if self == Self::Normalize || self == Self::Cross && width == 3 { width } else { 1 }
    }

    /// The result, in the first [`result_width`](Self::result_width) floats. `Length` and
    /// `Normalize` ignore `right`. Sums go from the first axis to the last.
    #[inline(always)]
    pub fn apply<const WIDTH: usize>(
        self,
        left: [f64; WIDTH],
        right: [f64; WIDTH],
    ) -> [f64; WIDTH] {
        let turn = |from: usize, to: usize| left[from] * right[to] - right[from] * left[to];
        match self {
            Self::Dot => [dot(left, right); WIDTH],
            Self::Cross if WIDTH == 2 => [turn(0, 1); WIDTH],
            Self::Cross => std::array::from_fn(|axis| turn((axis + 1) % 3, (axis + 2) % 3)),
            Self::Length => [dot(left, left).sqrt(); WIDTH],
            Self::Distance => {
                let difference: [f64; WIDTH] = std::array::from_fn(|axis| left[axis] - right[axis]);
                [dot(difference, difference).sqrt(); WIDTH]
            }
            Self::Normalize => match dot(left, left) {
                square if Self::PLAIN_SQUARES.contains(&square) => {
                    left.map(|it| it / square.sqrt())
                }
                _ => normalize_extreme(left),
            },
        }
    }
}
