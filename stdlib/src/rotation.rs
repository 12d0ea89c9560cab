//! `Quat` and `Transform`. The angles go through `libm`, not glam, to be the same everywhere.

use bpvm::glam::{DMat3, DQuat, DVec3};
use bpvm::{Transform, ufunctions};

use crate::space::Space;
use crate::vector::{Vectors, has_plain_square};

/// `None` for a vector that is zero or not finite.
fn direction(vector: DVec3) -> Option<DVec3> {
    if has_plain_square(vector) { vector } else { Vectors::normalized(vector) }.try_normalize()
}

/// The axis at a right angle to both. `back` has a length of 1.
fn right_of(up: DVec3, back: DVec3) -> Option<DVec3> {
    let unit_right = direction(up)?.cross(back);
    match unit_right.length() {
        // So near to parallel, the product is nothing but rounding error.
        ..1e-12 => None,
        // The error is then large beside the product, and tilts it towards `back`.
        ..1e-3 => direction(unit_right.reject_from_normalized(back)),
        _ if has_plain_square(up) => direction(up.cross(back)),
        _ => direction(unit_right),
    }
}

pub struct Rotations;

#[ufunctions(library)]
impl Rotations {
    /// A turn about an axis, counter-clockwise as seen from its tip. A zero axis turns nothing.
    #[ufunction(pure)]
    fn quat_from_axis_angle(axis: DVec3, angle: f64) -> DQuat {
        let (sine, cosine) = libm::sincos(angle / 2.0);
        direction(axis)
            .map_or(DQuat::IDENTITY, |axis| DQuat::from_vec4((axis * sine).extend(cosine)))
    }

    /// Rolls about Z, then pitches about X, then yaws about Y.
    #[ufunction(pure)]
    fn quat_from_euler(
        yaw: f64,
        #[uparam(default = 0.0)] pitch: f64,
        #[uparam(default = 0.0)] roll: f64,
    ) -> DQuat {
        let about = Self::quat_from_axis_angle;
        about(DVec3::Y, yaw) * about(DVec3::X, pitch) * about(DVec3::Z, roll)
    }

    /// The rotation whose forward is this direction, with its up as near to Up as can be.
    #[ufunction(pure)]
    pub fn look_rotation(forward: DVec3, #[uparam(default = DVec3::Y)] up: DVec3) -> DQuat {
        let Some(back) = direction(-forward) else { return DQuat::IDENTITY };
        let right = right_of(up, back).unwrap_or_else(|| back.any_orthonormal_vector());
        DQuat::from_mat3(&DMat3::from_cols(right, back.cross(right), back))
    }

    /// The vector, turned.
    #[ufunction(pure, method)]
    pub fn rotate(rotation: DQuat, vector: DVec3) -> DVec3 {
        Self::normalized(rotation) * vector
    }

    /// This rotation, and after it the next.
    #[ufunction(pure, method)]
    pub fn then(rotation: DQuat, next: DQuat) -> DQuat {
        Self::normalized(next) * Self::normalized(rotation)
    }

    /// The rotation that undoes this one.
    #[ufunction(pure, method)]
    pub fn inverse(rotation: DQuat) -> DQuat {
        Self::normalized(rotation).conjugate()
    }

    /// It, with a length of 1. One that cannot be given that turns nothing.
    #[ufunction(pure, method)]
    fn normalized(rotation: DQuat) -> DQuat {
        bpvm::glam::DVec4::from(rotation).try_normalize().map_or(DQuat::IDENTITY, DQuat::from_vec4)
    }

    /// Where -Z points once it is turned.
    #[ufunction(pure, method)]
    fn forward(rotation: DQuat) -> DVec3 {
        Self::rotate(rotation, DVec3::NEG_Z)
    }

    /// Where X points once it is turned.
    #[ufunction(pure, method)]
    fn right(rotation: DQuat) -> DVec3 {
        Self::rotate(rotation, DVec3::X)
    }

    /// Where Y points once it is turned.
    #[ufunction(pure, method)]
    fn up(rotation: DQuat) -> DVec3 {
        Self::rotate(rotation, DVec3::Y)
    }

    /// The smallest angle that turns it into the other.
    #[ufunction(pure, method)]
    fn angle_to(rotation: DQuat, other: DQuat) -> f64 {
        let turn = Self::then(Self::inverse(rotation), other);
        2.0 * libm::atan2(turn.xyz().length(), turn.w.abs())
    }

    /// Itself at an alpha of 0 and the other at 1, turning evenly by the shorter way.
    #[ufunction(pure, method)]
    fn slerp(rotation: DQuat, other: DQuat, alpha: f64) -> DQuat {
        let turn = Self::then(Self::inverse(rotation), other);
        let axis = if turn.w < 0.0 { -turn.xyz() } else { turn.xyz() };
        Self::then(
            rotation,
            Self::quat_from_axis_angle(axis, Self::angle_to(rotation, other) * alpha),
        )
    }

    /// A point of its own space, in the space around it.
    #[ufunction(pure, method)]
    pub fn transform_point(transform: Transform, point: DVec3) -> DVec3 {
        transform.location + Self::rotate(transform.rotation, point * transform.scale)
    }

    /// A direction of its own space, in the space around it: only turned.
    #[ufunction(pure, method)]
    fn transform_direction(transform: Transform, direction: DVec3) -> DVec3 {
        Self::rotate(transform.rotation, direction)
    }

    /// A point of the space around it, in its own space.
    #[ufunction(pure, method)]
    fn inverse_transform_point(transform: Transform, point: DVec3) -> DVec3 {
        Self::rotate(Self::inverse(transform.rotation), point - transform.location)
            / transform.scale
    }

    /// This transform, placed within its parent's space. A parent that is stretched across this
    /// one's axes would shear it, which no transform can hold: then only the location and the
    /// lengths of the axes are exact.
    #[ufunction(pure, method, name = "Then")]
    fn then_transform(transform: Transform, parent: Transform) -> Transform {
        Space::of(parent).place(transform).transform
    }
}
