//! The methods of `Vector`, `Vector2` and `Color`. The vectors' operators are instructions. So are
//! calls from script of the methods that name one, which must give the same bits as these bodies.

use bpvm::glam::{DVec2, DVec3};
use bpvm::{Color, ufunctions};

use crate::math::Math;

/// Whether the square of its length neither overflows nor loses digits.
pub fn has_plain_square(vector: DVec3) -> bool {
    (1e-280..=1e280).contains(&vector.length_squared())
}

/// The length, also of a very long or very short vector.
pub fn magnitude(vector: DVec3) -> f64 {
    if has_plain_square(vector) {
        return vector.length();
    }
    libm::hypot(libm::hypot(vector.x, vector.y), vector.z)
}

pub struct Vectors;

#[ufunctions(library)]
impl Vectors {
    /// How long it is.
    #[ufunction(pure, method, meta(Instruction = "Length"))]
    fn length(vector: DVec3) -> f64 {
        vector.length()
    }

    /// Its length times itself, which needs no square root.
    #[ufunction(pure, method, meta(Instruction = "Dot"))]
    fn length_squared(vector: DVec3) -> f64 {
        vector.length_squared()
    }

    /// Its direction, with a length of 1. Zero stays zero.
    #[ufunction(pure, method, meta(Instruction = "Normalize"))]
    pub fn normalized(vector: DVec3) -> DVec3 {
        if has_plain_square(vector) {
            return vector / vector.length();
        }
        // Scaled first, since the square of a very long or very short vector is not a float.
        let scaled = vector / vector.abs().max_element();
        if vector == DVec3::ZERO { DVec3::ZERO } else { scaled / scaled.length() }
    }

    /// Itself, shortened if it is longer than `Max`.
    #[ufunction(pure, method)]
    fn clamp_length(vector: DVec3, max: f64) -> DVec3 {
        if magnitude(vector) > max { Self::normalized(vector) * max.max(0.0) } else { vector }
    }

    /// The dot product.
    #[ufunction(pure, method, meta(Instruction = "Dot"))]
    fn dot(vector: DVec3, other: DVec3) -> f64 {
        vector.dot(other)
    }

    /// The cross product.
    #[ufunction(pure, method, meta(Instruction = "Cross"))]
    fn cross(vector: DVec3, other: DVec3) -> DVec3 {
        vector.cross(other)
    }

    /// How far it is from the other.
    #[ufunction(pure, method, meta(Instruction = "Distance"))]
    fn distance(vector: DVec3, other: DVec3) -> f64 {
        vector.distance(other)
    }

    /// Itself at an alpha of 0, and the other at 1.
    #[ufunction(pure, method)]
    fn lerp(vector: DVec3, other: DVec3, alpha: f64) -> DVec3 {
        DVec3::from_array([0, 1, 2].map(|axis| Math::lerp(vector[axis], other[axis], alpha)))
    }

    /// Goes towards the target by at most `MaxStep`, and never past it.
    #[ufunction(pure, method)]
    pub fn move_towards(vector: DVec3, target: DVec3, max_step: f64) -> DVec3 {
        let gap = target - vector;
        if magnitude(gap) <= max_step { target } else { vector + Self::normalized(gap) * max_step }
    }

    /// How long it is.
    #[ufunction(pure, method, name = "Length", meta(Instruction = "Length"))]
    fn length_2d(vector: DVec2) -> f64 {
        vector.length()
    }

    /// Its length times itself, which needs no square root.
    #[ufunction(pure, method, name = "LengthSquared", meta(Instruction = "Dot"))]
    fn length_squared_2d(vector: DVec2) -> f64 {
        vector.length_squared()
    }

    /// Its direction, with a length of 1. Zero stays zero.
    #[ufunction(pure, method, name = "Normalized", meta(Instruction = "Normalize"))]
    fn normalized_2d(vector: DVec2) -> DVec2 {
        Self::normalized(vector.extend(0.0)).truncate()
    }

    /// Itself, shortened if it is longer than `Max`.
    #[ufunction(pure, method, name = "ClampLength")]
    fn clamp_length_2d(vector: DVec2, max: f64) -> DVec2 {
        Self::clamp_length(vector.extend(0.0), max).truncate()
    }

    /// The dot product.
    #[ufunction(pure, method, name = "Dot", meta(Instruction = "Dot"))]
    fn dot_2d(vector: DVec2, other: DVec2) -> f64 {
        vector.dot(other)
    }

    /// The cross product's one component: positive if Other is counter-clockwise from it.
    #[ufunction(pure, method, name = "Cross", meta(Instruction = "Cross"))]
    fn cross_2d(vector: DVec2, other: DVec2) -> f64 {
        vector.perp_dot(other)
    }

    /// How far it is from the other.
    #[ufunction(pure, method, name = "Distance", meta(Instruction = "Distance"))]
    fn distance_2d(vector: DVec2, other: DVec2) -> f64 {
        vector.distance(other)
    }

    /// Itself at an alpha of 0, and the other at 1.
    #[ufunction(pure, method, name = "Lerp")]
    fn lerp_2d(vector: DVec2, other: DVec2, alpha: f64) -> DVec2 {
        Self::lerp(vector.extend(0.0), other.extend(0.0), alpha).truncate()
    }

    /// Goes towards the target by at most `MaxStep`, and never past it.
    #[ufunction(pure, method, name = "MoveTowards")]
    fn move_towards_2d(vector: DVec2, target: DVec2, max_step: f64) -> DVec2 {
        Self::move_towards(vector.extend(0.0), target.extend(0.0), max_step).truncate()
    }

    /// Itself at an alpha of 0, and the other at 1, channel by channel.
    #[ufunction(pure, method, name = "Lerp")]
    fn lerp_color(color: Color, other: Color, alpha: f64) -> Color {
        let mix = |channel: fn(&Color) -> f64| Math::lerp(channel(&color), channel(&other), alpha);
        Color { r: mix(|it| it.r), g: mix(|it| it.g), b: mix(|it| it.b), a: mix(|it| it.a) }
    }
}
