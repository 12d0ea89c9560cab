//! Placing one transform within another, also where that one is mirrored or stretched.
//!
//! Turning something within a stretched parent shears it, which a `Transform` cannot hold. So a
//! chain is worked out in a type that can.

use bpvm::Transform;
use bpvm::glam::{DMat3, DQuat, DVec3};

use crate::rotation::Rotations;
use crate::vector::magnitude;

/// What a chain of transforms comes to.
#[derive(Clone, Copy)]
pub struct Space {
    /// All of it, unless it is sheared. Then its location and the lengths of its axes are right.
    pub transform: Transform,
    /// Where its axes really point, once something has been turned within a stretched parent.
    skewed_axes: Option<DMat3>,
}

/// -1 for each axis that a scale mirrors, and 1 for the others.
fn signs(scale: DVec3) -> DVec3 {
    DVec3::select(scale.cmplt(DVec3::ZERO), DVec3::NEG_ONE, DVec3::ONE)
}

/// A rotation as it looks in the mirror of a scale. Each mirrored axis reverses the turns about
/// the other two.
fn mirrored(rotation: DQuat, scale: DVec3) -> DQuat {
    let DVec3 { x, y, z } = signs(scale);
    DQuat::from_vec4((rotation.xyz() * DVec3::new(y * z, x * z, x * y)).extend(rotation.w))
}

fn turned_axes(rotation: DQuat) -> DMat3 {
    let turn = |axis| Rotations::rotate(rotation, axis);
    DMat3::from_cols(turn(DVec3::X), turn(DVec3::Y), turn(DVec3::Z))
}

/// An axis that has been flattened gives 0.
fn unscaled(vector: DVec3, scale: DVec3) -> DVec3 {
    DVec3::select(scale.cmpeq(DVec3::ZERO), DVec3::ZERO, vector / scale)
}

impl Space {
    pub fn of(transform: Transform) -> Self {
        Self { transform, skewed_axes: None }
    }

    /// The space of something that has this transform within this one.
    pub fn place(&self, inner: Transform) -> Self {
        let outer = self.transform;
        let location = match self.skewed_axes {
            Some(axes) => outer.location + axes * inner.location,
            None => Rotations::transform_point(outer, inner.location),
        };
        let axes = self.axes_turned_by(inner.rotation);
        Self {
            transform: Transform {
                location,
                rotation: Rotations::then(mirrored(inner.rotation, outer.scale), outer.rotation),
                scale: inner.scale * self.stretch(axes),
            },
            skewed_axes: axes.map(|axes| axes * DMat3::from_diagonal(inner.scale)),
        }
    }

    /// The transform that [`place`](Self::place) would turn into this one.
    pub fn relative(&self, placed: Transform) -> Transform {
        let outer = self.transform;
        let offset = placed.location - outer.location;
        let unturned = Rotations::inverse(outer.rotation);
        let location = match self.skewed_axes.and_then(|axes| axes.try_inverse()) {
            Some(inverse) => inverse * offset,
            None => unscaled(Rotations::rotate(unturned, offset), outer.scale),
        };
        let rotation = mirrored(Rotations::then(placed.rotation, unturned), outer.scale);
        let scale = unscaled(placed.scale, self.stretch(self.axes_turned_by(rotation)));
        Transform { location, rotation, scale }
    }

    /// Where the axes of something with this rotation come to point; `None` if they are only
    /// scaled as this space's own are.
    fn axes_turned_by(&self, rotation: DQuat) -> Option<DMat3> {
        let Transform { rotation: own, scale, .. } = self.transform;
        let is_even = scale.abs().min_element() == scale.abs().max_element();
        let axes = match self.skewed_axes {
            Some(axes) => axes,
            None if is_even || rotation.xyz() == DVec3::ZERO => return None,
            None => turned_axes(own) * DMat3::from_diagonal(scale),
        };
        Some(axes * turned_axes(rotation))
    }

    /// What the space multiplies a scale by, along such axes.
    fn stretch(&self, axes: Option<DMat3>) -> DVec3 {
        let scale = self.transform.scale;
        axes.map_or(scale, |axes| {
            signs(scale) * DVec3::from_array([0, 1, 2].map(|axis| magnitude(axes.col(axis))))
        })
    }
}
