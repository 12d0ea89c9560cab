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
    let mut sum = left[0] * right[0];
    for axis in 1..WIDTH {
        sum += left[axis] * right[axis];
    }
    sum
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
    pub fn apply<const WIDTH: usize>(
        self,
        left: [f64; WIDTH],
        right: [f64; WIDTH],
    ) -> [f64; WIDTH] {
        self.apply_usually(left, right).unwrap_or_else(|| normalize_extreme(left))
    }

    /// The same, or `None` for a vector that cannot just be divided by its length.
    // It has plain loops, since `map` is not always inlined, and the interpreter is then twice as slow.
    #[inline(always)]
    pub fn apply_usually<const WIDTH: usize>(
        self,
        left: [f64; WIDTH],
        right: [f64; WIDTH],
    ) -> Option<[f64; WIDTH]> {
        let turn = |from: usize, to: usize| left[from] * right[to] - right[from] * left[to];
        let mut result = left;
        match self {
            Self::Dot => result[0] = dot(left, right),
            Self::Cross if WIDTH == 2 => result[0] = turn(0, 1),
            Self::Cross => {
                for (axis, value) in result.iter_mut().enumerate() {
                    *value = turn((axis + 1) % 3, (axis + 2) % 3);
                }
            }
            Self::Length => result[0] = dot(left, left).sqrt(),
            Self::Distance => {
                for axis in 0..WIDTH {
                    result[axis] -= right[axis];
                }
                result[0] = dot(result, result).sqrt();
            }
            Self::Normalize => {
                let square = dot(left, left);
                if !Self::PLAIN_SQUARES.contains(&square) {
                    return None;
                }
                for value in &mut result {
                    *value /= square.sqrt();
                }
            }
        }
        Some(result)
    }
}
