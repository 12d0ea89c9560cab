//! Values whose type is known only at run time, but holds only numbers and bools.
//!
//! Such values need no [`Value`](bpvm_model::value::Value), which allocates for each struct, so the host is given their slots.

use bpvm_model::registry::{Registry, StructForm};
use bpvm_model::types::{Slot, Type};

/// An `int`, a `float` or a `bool`, for [`DynamicFunction::flat`](crate::DynamicFunction::flat) and [`BoundProperty`](crate::BoundProperty).
///
/// It does not know which of them it is: the signature does. Read as another, it gives a meaningless value. The default is zero, or `false`.
/// Two are equal if their bits are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Scalar(pub(super) Slot);

impl Scalar {
    /// As an `int`.
    #[inline]
    pub fn to_int(self) -> i64 {
        self.0 as i64
    }

    /// As a `float`.
    #[inline]
    pub fn to_float(self) -> f64 {
        f64::from_bits(self.0)
    }

    /// As a `bool`.
    #[inline]
    pub fn to_bool(self) -> bool {
        self.0 != 0
    }

    /// The host may give any number for a `bool`, and scripts know only 0 and 1.
    #[inline]
    pub(crate) fn put_bools_right(slots: &mut [Slot], leaves: &[Type]) {
        for (slot, leaf) in slots.iter_mut().zip(leaves) {
            if matches!(leaf, Type::Bool) {
                *slot = (*slot != 0).into();
            }
        }
    }
}

impl From<i64> for Scalar {
    #[inline]
    fn from(number: i64) -> Self {
        Self(number as Slot)
    }
}

impl From<f64> for Scalar {
    #[inline]
    fn from(number: f64) -> Self {
        Self(number.to_bits())
    }
}

impl From<bool> for Scalar {
    #[inline]
    fn from(truth: bool) -> Self {
        Self(truth.into())
    }
}

/// Whether any row of scalars that is long enough is a value of the type.
pub(crate) fn is_made_of_scalars(registry: &Registry, ty: &Type) -> bool {
    match ty {
        Type::Int | Type::Float | Type::Bool => true,
        Type::Struct(id) => {
            let fields = &registry[*id].fields;
            // A struct with no fields has a slot all the same, which must stay zero.
            registry[*id].form == StructForm::Plain
                && !registry.is_task(*id)
                && !fields.is_empty()
                && fields.iter().all(|field| is_made_of_scalars(registry, &field.ty))
        }
        _ => false,
    }
}
