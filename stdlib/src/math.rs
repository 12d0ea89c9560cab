//! Math on floats. What is not exact in IEEE comes from `libm`, so it is the same everywhere.

use std::f64::consts::PI;

use bpvm::ufunctions;

pub struct Math;

#[ufunctions(library)]
impl Math {
    /// Half a turn, in radians.
    #[uconstant]
    const PI: f64 = PI;
    /// A float that is larger than any other.
    #[uconstant]
    const INFINITY: f64 = f64::INFINITY;
    /// The smallest `int`.
    #[uconstant]
    const MIN_INT: i64 = i64::MIN;
    /// The largest `int`.
    #[uconstant]
    const MAX_INT: i64 = i64::MAX;

    /// The base, raised to the exponent.
    #[ufunction(pure)]
    fn pow(base: f64, exponent: f64) -> f64 {
        libm::pow(base, exponent)
    }

    /// e, raised to the value.
    #[ufunction(pure)]
    fn exp(value: f64) -> f64 {
        libm::exp(value)
    }

    /// The natural logarithm.
    #[ufunction(pure)]
    fn log(value: f64) -> f64 {
        libm::log(value)
    }

    /// The sine of an angle in radians.
    #[ufunction(pure)]
    fn sin(angle: f64) -> f64 {
        libm::sin(angle)
    }

    /// The cosine of an angle in radians.
    #[ufunction(pure)]
    fn cos(angle: f64) -> f64 {
        libm::cos(angle)
    }

    /// The tangent of an angle in radians.
    #[ufunction(pure)]
    fn tan(angle: f64) -> f64 {
        libm::tan(angle)
    }

    /// The angle with this sine.
    #[ufunction(pure)]
    fn asin(value: f64) -> f64 {
        libm::asin(value)
    }

    /// The angle with this cosine.
    #[ufunction(pure)]
    fn acos(value: f64) -> f64 {
        libm::acos(value)
    }

    /// The angle with this tangent.
    #[ufunction(pure)]
    fn atan(value: f64) -> f64 {
        libm::atan(value)
    }

    /// The angle from the X axis to the point, from -Pi to Pi.
    #[ufunction(pure)]
    fn atan2(y: f64, x: f64) -> f64 {
        libm::atan2(y, x)
    }

    /// A at an alpha of 0, B at 1, and on the same line beyond them.
    #[ufunction(pure)]
    pub fn lerp(a: f64, b: f64, alpha: f64) -> f64 {
        if alpha == 1.0 { b } else { a + (b - a) * alpha }
    }

    /// Eases towards the target, covering `DeltaSeconds * Speed` of what is left. A speed of zero
    /// or less arrives at once.
    #[ufunction(pure)]
    fn interp_to(current: f64, target: f64, delta_seconds: f64, speed: f64) -> f64 {
        if speed <= 0.0 {
            target
        } else {
            Self::lerp(current, target, (delta_seconds * speed).clamp(0.0, 1.0))
        }
    }

    /// Goes towards the target by at most `MaxStep`, and never past it.
    #[ufunction(pure)]
    fn move_towards(current: f64, target: f64, max_step: f64) -> f64 {
        let gap = target - current;
        // At the target, a step backwards has no direction.
        if gap.abs() <= max_step.max(0.0) { target } else { current + max_step * gap.signum() }
    }

    /// Where the value lies in the first range, carried over to the second.
    #[ufunction(pure)]
    fn map_range(
        value: f64,
        from_min: f64,
        from_max: f64,
        to_min: f64,
        to_max: f64,
        #[uparam(default = false)] clamped: bool,
    ) -> f64 {
        let alpha = if from_min == from_max {
            f64::from(value >= from_max)
        } else {
            (value - from_min) / (from_max - from_min)
        };
        Self::lerp(to_min, to_max, if clamped { alpha.clamp(0.0, 1.0) } else { alpha })
    }

    /// Whether the two differ by at most the tolerance.
    #[ufunction(pure)]
    fn nearly_equal(a: f64, b: f64, #[uparam(default = 1e-6)] tolerance: f64) -> bool {
        a == b || (a - b).abs() <= tolerance
    }

    /// An angle in degrees, in radians.
    #[ufunction(pure)]
    fn radians(degrees: f64) -> f64 {
        degrees * (PI / 180.0)
    }

    /// An angle in radians, in degrees.
    #[ufunction(pure)]
    fn degrees(radians: f64) -> f64 {
        radians * (180.0 / PI)
    }
}
