//! `Vector`, `Vector2`, `Quat`, `Transform` and `Color`. Scripts hold them in 64-bit floats;
//! glam's 32-bit and 64-bit types are both accepted for them.

use bpvm_macros::UStruct;
use bpvm_model::error::Result;
use bpvm_model::from_value::AXES;
use bpvm_model::registry::PropertyFlags;
use bpvm_model::types::{SLOT_BYTES, Slot};
use bpvm_model::value::Value;
use glam::{DQuat, DVec2, DVec3, Quat, Vec2, Vec3, Vec3A};

use super::access::{HostType, access_of};
use super::convert::{Footprint, Sink, Source};
use super::spec::{FieldSpec, InfoSpec, Members, RustType, StructSpec, TypeSpec};
use crate::image::{HostForm, Shape};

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

fn struct_of_floats(name: &'static str, tooltip: &'static str, defaults: &[f64]) -> StructSpec {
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
        members: Members::default,
    }
}

macro_rules! glam_types {
    ($($name:literal, $tooltip:literal, $canonical:ident, $width:literal { $($ty:ident: $float:ident,)* })*) => {$($(
        // SAFETY: glam's types begin with their components in order, also those that use SIMD.
        unsafe impl HostType for $ty {
            type Wide = Slot;
            const FOOTPRINT: Footprint = Footprint::of_struct(&[Footprint::SCALAR; $width]);
            const IS_LIKE_AN_ELEMENT: bool = <$float>::IS_LIKE_AN_ELEMENT
                && size_of::<Self>() == $width * SLOT_BYTES
                && align_of::<Self>() <= SLOT_BYTES;
            const IS_ALWAYS_READ: bool = true;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                shape.is::<$canonical>()
            }

            fn spec() -> TypeSpec {
                TypeSpec::Struct(RustType::of::<$canonical>(), || {
                    struct_of_floats($name, $tooltip, &$canonical::default().to_array())
                })
            }

            fn form() -> HostForm {
                let axes = 0..Self::default().to_array().len();
                HostForm::Struct(axes.map(|axis| (axis * size_of::<$float>(), access_of::<$float>())).collect())
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                let components: [$float; $width] = self.to_array();
                for component in components {
                    sink.bits(f64::from(component).to_bits());
                }
                Ok(())
            }

            #[inline(always)]
            fn from_script(source: &mut impl Source) -> Result<Self> {
                let mut components = [0.0; $width];
                for component in &mut components {
                    *component = f64::from_bits(source.bits()) as $float;
                }
                Ok(Self::from_array(components))
            }

            fn to_value(&self) -> Result<Value> {
                let fields = AXES.into_iter().zip(self.to_array());
                Ok(Value::Struct(fields.map(|(axis, it)| (axis.into(), Value::Float(it.into()))).collect()))
            }

        }
    )*)*};
}

glam_types! {
    "Vector", "A point or a direction: right-handed, with Y up and -Z forward.", DVec3, 3 {
        DVec3: f64, Vec3: f32, Vec3A: f32,
    }
    "Vector2", "A point or a direction in a plane.", DVec2, 2 { DVec2: f64, Vec2: f32, }
    "Quat", "A rotation. The default turns nothing.", DQuat, 4 { DQuat: f64, Quat: f32, }
}
