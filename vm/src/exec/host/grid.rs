//! `IntVector2` and `IntVector`, for the cells of a grid.
//!
//! They hold only ints, so they can be keys. Their operators are instructions, as `Vector`'s are.

use bpvm_macros::{UStruct, ufunctions};
use glam::{DVec2, DVec3};

/// A cell of a flat grid. It has `+`, `-` and `*` axis by axis, and `*` and `/` by an `int`.
#[derive(UStruct, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[ustruct(meta(Vector = ""))]
pub struct IntVector2 {
    /// The first axis.
    pub x: i64,
    /// The second axis.
    pub y: i64,
}

#[ufunctions(value)]
impl IntVector2 {
    /// The same in floats.
    #[ufunction(pure, name = "ToVector")]
    fn in_floats(&self) -> DVec2 {
        DVec2::new(self.x as f64, self.y as f64)
    }
}

/// A cell of a grid in space. It has `+`, `-` and `*` axis by axis, and `*` and `/` by an `int`.
#[derive(UStruct, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[ustruct(meta(Vector = ""))]
pub struct IntVector {
    /// The first axis.
    pub x: i64,
    /// The second axis.
    pub y: i64,
    /// The third axis.
    pub z: i64,
}

#[ufunctions(value)]
impl IntVector {
    /// The same in floats.
    #[ufunction(pure, name = "ToVector")]
    fn in_floats(&self) -> DVec3 {
        DVec3::new(self.x as f64, self.y as f64, self.z as f64)
    }
}
