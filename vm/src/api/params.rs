//! The reflected parameter buffer that `process_event` takes.

use super::UFunction;
use crate::error::{Error, ErrorKind, Result, error};
use crate::host::{FFrame, HostType, ScalarType, about_argument};
use crate::image::Function;
use crate::registry::{Field, PropertyFlags};
use crate::types::{Slot, Type};
use crate::value::{IntoValue, Value};

/// The arguments and the result of one function, by name. It can be used for many calls.
///
/// It starts with the default arguments. Every other parameter but an `out` must be set.
#[derive(Clone)]
pub struct Params {
    pub(super) function: UFunction,
    storage: Storage,
    /// The parameters that have no value yet.
    unset: Vec<usize>,
    /// Where the storage is slots, the types of the parameters and of the result, but for enums.
    scalar_types: (Box<[Option<ScalarType>]>, Option<ScalarType>),
}

/// One entry for each parameter, and then one for the result.
#[derive(Clone)]
enum Storage {
    /// With only scalars this is the call's own buffer. It always has a slot for an object before
    /// them, and one for a result.
    Slots(Vec<Slot>),
    /// Script memory never leaves its VM, so anything else is converted at each call.
    Values(Vec<Value>),
}

impl UFunction {
    /// A parameter buffer for [`process_event`](crate::Runtime::process_event).
    pub fn params(&self) -> Params {
        let (registry, definition) = (&self.image.registry, &self.linked().definition);
        let arguments = definition.parameters.iter().map(|it| (registry.initial_value(it), &it.ty));
        let values =
            arguments.chain(definition.result.iter().map(|ty| (registry.default_value(ty), ty)));
        let storage = if self.linked().is_scalar {
            let bits =
                |(value, ty)| registry.scalar_bits(&value, ty).and_then(Result::ok).unwrap_or(0);
            let mut slots: Vec<_> = [0].into_iter().chain(values.map(bits)).collect();
            slots.resize(definition.parameters.len() + 2, 0);
            Storage::Slots(slots)
        } else {
            Storage::Values(values.map(|(value, _)| value).collect())
        };
        let is_required =
            |it: &Field| it.default.is_none() && !it.flags.contains(PropertyFlags::OUT);
        let unset = definition.parameters.iter().enumerate().filter(|(_, it)| is_required(it));
        let scalar_types = (
            definition.parameters.iter().map(|it| ScalarType::of(&it.ty)).collect(),
            definition.result.as_ref().and_then(ScalarType::of),
        );
        Params {
            function: self.clone(),
            storage,
            scalar_types,
            unset: unset.map(|(index, _)| index).collect(),
        }
    }
}

impl Params {
    /// The function that it is for.
    pub fn function(&self) -> &UFunction {
        &self.function
    }

    fn parameters(&self) -> &[Field] {
        &self.function.linked().definition.parameters
    }

    fn index_of(&self, name: &str) -> Result<usize> {
        let names = || self.parameters().iter().map(|parameter| &parameter.info.name);
        names().position(|other| other == name).ok_or_else(|| {
            let what = format_args!("`{}` has no parameter", self.function.linked().name);
            Error::not_found(what, name, names().map(|name| name.as_str()))
        })
    }

    /// Sets an argument by name, whatever its case.
    pub fn set(&mut self, name: &str, value: impl IntoValue) -> Result<&mut Self> {
        self.set_at(self.index_of(name)?, value)
    }

    /// Sets an argument by position, from 0.
    #[inline(always)]
    pub fn set_at(&mut self, index: usize, value: impl IntoValue) -> Result<&mut Self> {
        if let Some((ty, bits)) = value.as_scalar()
            && let Storage::Slots(slots) = &mut self.storage
            && self.scalar_types.0.get(index) == Some(&Some(ty))
            && self.unset.is_empty()
        {
            slots[1 + index] = bits;
            return Ok(self);
        }
        self.set_value(index, value.into_value()).map(|()| self)
    }

    fn set_value(&mut self, index: usize, value: Result<Value>) -> Result<()> {
        let (function, registry) = (self.function.linked(), &self.function.image.registry);
        let Some(Field { ty, info, .. }) = function.definition.parameters.get(index) else {
            let count = function.definition.parameters.len();
            return Err(error!(
                ErrorKind::WrongCount,
                "`{}` has {count} parameters, and none at {index}", function.name
            ));
        };
        let stored = value.and_then(|value| match &mut self.storage {
            Storage::Slots(slots) => registry
                .scalar_bits(&value, ty)
                .unwrap_or(Ok(0))
                .map(|bits| slots[1 + index] = bits),
            Storage::Values(values) => {
                registry.check_value(&value, ty).map(|()| values[index] = value)
            }
        });
        stored.map_err(|error| about_argument(error, &info.name))?;
        self.unset.retain(|other| *other != index);
        Ok(())
    }

    #[inline]
    fn value_at(&self, index: usize, ty: &Type) -> Value {
        match &self.storage {
            Storage::Slots(slots) => self
                .function
                .image
                .registry
                .scalar_value(slots[1 + index], ty)
                .unwrap_or(Value::None),
            Storage::Values(values) => values[index].clone(),
        }
    }

    /// A parameter's value: after a call, what a `ref` or an `out` was left as.
    pub fn value(&self, name: &str) -> Result<Value> {
        self.index_of(name).map(|index| self.value_at(index, &self.parameters()[index].ty))
    }

    /// [`value`](Self::value), as a Rust type.
    pub fn get<T: HostType>(&self, name: &str) -> Result<T> {
        self.value(name)?.to().map_err(|error| about_argument(error, name))
    }

    /// The last call's result; `None` if the function gives none.
    #[inline]
    pub fn result(&self) -> Option<Value> {
        let ty = self.function.linked().definition.result.as_ref()?;
        Some(self.value_at(self.parameters().len(), ty))
    }

    /// [`result`](Self::result), as a Rust type.
    #[inline(always)]
    pub fn return_value<T: HostType>(&self) -> Result<T> {
        if let Storage::Slots(slots) = &self.storage
            && let Some(bits) =
                slots.last().filter(|_| T::SCALAR.is_some() && T::SCALAR == self.scalar_types.1)
            && let Ok(value) = T::from_scalar(*bits)
        {
            return Ok(value);
        }
        self.convert_result()
    }

    fn convert_result<T: HostType>(&self) -> Result<T> {
        let name = &self.function.linked().name;
        let result = self
            .result()
            .ok_or_else(|| error!(ErrorKind::WrongType, "`{name}` gives no result"))?;
        result.to().map_err(|error| error.about(format_args!("the result of `{name}`")))
    }

    /// Its slots, if they can be the buffer for a call of this function.
    #[inline(always)]
    pub(super) fn scalars(&mut self, function: &Function) -> Option<&mut [Slot]> {
        let Storage::Slots(slots) = &mut self.storage else { return None };
        let fits = function.scalar_arguments == slots.len().wrapping_sub(2);
        (fits && self.unset.is_empty()).then_some(slots)
    }

    #[inline]
    pub(super) fn fill(&self, frame: &mut FFrame<'_>) -> Result<()> {
        let function = self.function.linked();
        if let Some(index) = self.unset.first() {
            let name = &self.parameters()[*index].info.name;
            return Err(error!(
                ErrorKind::WrongCount,
                "`{}` needs a value for `{name}`", function.name
            ));
        }
        let mut indices = 0..function.parameter_slots.len();
        match &self.storage {
            Storage::Values(values) => {
                indices.try_for_each(|index| frame.pass(index, true, |it| it.value(&values[index])))
            }
            Storage::Slots(slots) if function.written.is_empty() => {
                frame.scalars().iter_mut().zip(&slots[1..]).for_each(|(to, from)| *to = *from);
                Ok(())
            }
            Storage::Slots(slots) => indices
                .try_for_each(|index| frame.pass(index, true, |it| it.bits(slots[1 + index]))),
        }
    }

    #[inline]
    pub(super) fn read_back(&mut self, frame: &mut FFrame<'_>) -> Result<()> {
        let definition = &self.function.linked().definition;
        match &mut self.storage {
            Storage::Slots(slots) => {
                slots[1..].iter_mut().zip(frame.scalars()).for_each(|(to, from)| *to = *from)
            }
            Storage::Values(values) => {
                for (index, _) in
                    definition.parameters.iter().enumerate().filter(|(_, it)| it.is_written_back())
                {
                    values[index] = frame.read(index, |reader| reader.value())?;
                }
                if definition.result.is_some() {
                    values[definition.parameters.len()] = frame.result_reader()?.value()?;
                }
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for Params {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut text = formatter.debug_struct(self.function.name());
        for (index, parameter) in self.parameters().iter().enumerate() {
            text.field(&parameter.info.name, &self.value_at(index, &parameter.ty));
        }
        text.field("result", &self.result()).finish()
    }
}
