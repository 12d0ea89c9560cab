//! [`IntoValue`]: what the host may give where a value of any type is wanted.
//!
//! A Rust type that matches the parameter is written as it is. Only the others become a [`Value`] first.

use bpvm_model::error::Result;
use bpvm_model::handle::Obj;
use bpvm_model::value::Value;

use super::params::Setting;
use crate::exec::handles::{Handle, Root};
use crate::exec::host::HostType;

/// Anything that can be turned into a [`Value`]: a host type, a borrow of one, or a `Value`.
pub trait IntoValue {
    /// Fails only for an unsigned integer above `MaxInt`.
    fn into_value(self) -> Result<Value>;

    /// Makes it an argument in a parameter buffer.
    #[doc(hidden)]
    fn set_argument(self, setting: Setting<'_>) -> Result<()>
    where
        Self: Sized,
    {
        setting.value(self.into_value())
    }
}

impl<T: HostType> IntoValue for T {
    #[inline]
    fn into_value(self) -> Result<Value> {
        self.to_value()
    }

    #[inline(always)]
    fn set_argument(self, setting: Setting<'_>) -> Result<()> {
        setting.typed::<T>(self)
    }
}

impl IntoValue for Value {
    fn into_value(self) -> Result<Value> {
        Ok(self)
    }
}

impl IntoValue for &Value {
    fn into_value(self) -> Result<Value> {
        Ok(self.clone())
    }
}

impl IntoValue for &str {
    fn into_value(self) -> Result<Value> {
        Ok(Value::String(self.to_owned()))
    }

    #[inline(always)]
    fn set_argument(self, setting: Setting<'_>) -> Result<()> {
        setting.typed::<&str>(self)
    }
}

impl<T: HostType> IntoValue for &[T] {
    fn into_value(self) -> Result<Value> {
        self.iter().map(T::to_value).collect::<Result<_>>().map(Value::Array)
    }

    #[inline(always)]
    fn set_argument(self, setting: Setting<'_>) -> Result<()> {
        setting.typed::<&[T]>(self)
    }
}

impl<T> IntoValue for &Root<T> {
    fn into_value(self) -> Result<Value> {
        Ok(Value::Object(self.handle().untyped()))
    }

    #[inline(always)]
    fn set_argument(self, setting: Setting<'_>) -> Result<()> {
        setting.typed::<Obj>(self.handle().untyped())
    }
}
