//! `Vector`, `Vector2`, `Quat`, `Transform` and `Color`. Scripts hold them in 64-bit floats;
//! glam's 32-bit and 64-bit types are both accepted for them.

use bpvm_macros::UStruct;
use bpvm_model::from_value::AXES;
use bpvm_model::registry::PropertyFlags;
use bpvm_model::value::Value;
use glam::{DQuat, DVec3};

use super::spec::{FieldSpec, InfoSpec, Members, StructSpec, TypeSpec};

/// A place, a turn and a size. Scale applies first, then rotation, then location.
#[derive(UStruct, Clone, Copy, Debug, PartialEq)]
pub struct Transform {
    /// Where it is.
    pub location: DVec3,
    /// How it is turned.
    pub rotation: DQuat,
    /// How it is stretched along its own axes.
    pub scale: DVec3,
}

impl Default for Transform {
    fn default() -> Self {
        Self { location: DVec3::ZERO, rotation: DQuat::IDENTITY, scale: DVec3::ONE }
    }
}

/// A colour with channels from 0 to 1. The default is opaque black.
#[derive(UStruct, Clone, Copy, Debug, PartialEq)]
pub struct Color {
    /// Red.
    pub r: f64,
    /// Green.
    pub g: f64,
    /// Blue.
    pub b: f64,
    /// Opacity.
    pub a: f64,
}

impl Default for Color {
    fn default() -> Self {
        Self { r: 0.0, g: 0.0, b: 0.0, a: 1.0 }
    }
}

pub(super) fn struct_of_floats(
    name: &'static str,
    tooltip: &'static str,
    defaults: &[f64],
) -> StructSpec {
    let field = |(name, default): (&'static str, &f64)| FieldSpec {
        info: InfoSpec::new(name, module_path!(), Vec::new()),
        spec: TypeSpec::Float,
        flags: PropertyFlags::empty(),
        default: Some(Ok(Value::Float(*default))),
    };
    StructSpec {
        info: InfoSpec::new(name, module_path!(), vec![("Tooltip", tooltip)]),
        fields: AXES.into_iter().zip(defaults).map(field).collect(),
        is_vector: name != "Quat",
        describe: None,
        members: Members::default,
    }
}
