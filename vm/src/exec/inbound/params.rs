//! The reflected parameter buffer that `process_event` takes.
//!
//! A value is checked once, when it is set, and kept in the slots that the function will read. Only
//! handles are left for the call to check, since their objects may be gone by then.

use std::sync::Arc;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::registry::Field;
use bpvm_model::types::{Slot, Type};
use bpvm_model::value::Value;

use super::into_value::IntoValue;
use super::resolve::UFunction;
use crate::exec::host::{Argument, HostType, about_argument, read_value, write_value};
use crate::image::{LendingPlan, ObjectSlot, Packed, PlannedParameter, Position, Shape};

/// The arguments and the result of one function, by name. It can be used for many calls, and
/// allocates only when an argument is longer than any before it.
///
/// It starts with the default arguments. Every other parameter but an `out` must be set.
#[derive(Clone)]
pub struct Params {
    pub(super) function: UFunction,
    /// One that is missing has a shape that no Rust type fits, so that setting tests only that.
    pub(super) parameters: Box<[PlannedParameter]>,
    /// How many of those are missing.
    pub(super) missing: usize,
    /// Laid out by the function's plan.
    pub(super) buffer: Packed,
    /// Kept apart, so that a call that fails leaves the last result as it was.
    pub(super) result: Packed,
    /// With no result, one that no Rust type fits.
    pub(super) result_shape: Shape,
    /// As in the plan, once no parameter is missing.
    pub(super) objects_in_place: Option<Box<[ObjectSlot]>>,
    /// The same.
    pub(super) lending: Option<Arc<LendingPlan>>,
    /// What the `ref` and `out` arguments were before the call, in case it fails.
    pub(super) overwritten: Vec<Slot>,
}

impl UFunction {
    /// A parameter buffer for `process_event`.
    pub fn params(&self) -> Params {
        let plan = self.linked().plan(&self.image.registry);
        let missing = plan.parameters.iter().filter(|parameter| parameter.is_missing).count();
        let mut parameters = plan.parameters.clone();
        for parameter in parameters.iter_mut().filter(|parameter| parameter.is_missing) {
            parameter.shape = Shape::Script;
        }
        Params {
            function: self.clone(),
            parameters,
            missing,
            buffer: plan.buffer.clone(),
            result: plan.default_result.clone(),
            result_shape: plan.result.clone().unwrap_or(Shape::Script),
            objects_in_place: plan.objects_in_place.clone().filter(|_| missing == 0),
            lending: plan.lending.clone().filter(|_| missing == 0),
            overwritten: vec![0; self.linked().written.len()],
        }
    }
}

/// One argument that is about to be set. [`IntoValue`] chooses how.
pub struct Setting<'a> {
    pub(super) params: &'a mut Params,
    pub(super) index: usize,
}

impl Setting<'_> {
    /// Checks the value against the parameter's type, and converts what can be converted.
    pub(crate) fn value(self, value: Result<Value>) -> Result<()> {
        let Params { function, parameters, buffer, .. } = self.params;
        let registry = &function.image.registry;
        let function = function.linked();
        let Some(Field { ty, info, .. }) = function.definition.parameters.get(self.index) else {
            let count = parameters.len();
            let index = self.index;
            return Err(error!(
                ErrorKind::WrongCount,
                "`{}` has {count} parameters, and none at {index}", function.name
            ));
        };
        let written = value.and_then(|value| {
            registry.check_value(&value, ty)?;
            write_value(registry, ty, &value, &mut buffer.packer(parameters[self.index].position))
        });
        written.map_err(|error| about_argument(error, &info.name))?;
        self.params.note_given(self.index);
        Ok(())
    }

    /// The parameter has had no value so far, or the argument has to be converted.
    #[cold]
    pub(super) fn unusual<T: Argument>(self, passed: T::Passed<'_>) -> Result<()> {
        let UFunction { image, route, .. } = &self.params.function;
        if let Some(planned) = route.function.plan(&image.registry).parameters.get(self.index)
            && T::fits_parameter(&planned.shape)
            && T::write(&passed, &mut self.params.buffer.trial()).is_ok()
        {
            T::write(&passed, &mut self.params.buffer.packer(planned.position))?;
            self.params.note_given(self.index);
            return Ok(());
        }
        self.value(T::value(&passed))
    }
}

impl Params {
    /// The function that it is for.
    pub fn function(&self) -> &UFunction {
        &self.function
    }

    pub(super) fn fields(&self) -> &[Field] {
        &self.function.linked().definition.parameters
    }

    #[cold]
    fn note_given(&mut self, index: usize) {
        if std::mem::take(&mut self.parameters[index].is_missing) {
            let plan = self.function.linked().plan(&self.function.image.registry);
            self.parameters[index].shape = plan.parameters[index].shape.clone();
            self.missing -= 1;
            if self.missing == 0 {
                self.objects_in_place.clone_from(&plan.objects_in_place);
                self.lending.clone_from(&plan.lending);
            }
        }
    }

    #[inline(always)]
    fn index_of(&self, name: &str) -> Result<usize> {
        // The host nearly always spells it as the script does, and usually as a literal, which
        // makes this a comparison of a few words.
        let exact = self.parameters.iter().position(|parameter| parameter.name.as_str() == name);
        exact.map_or_else(|| self.index_in_any_case(name), Ok)
    }

    fn index_in_any_case(&self, name: &str) -> Result<usize> {
        let names = || self.parameters.iter().map(|parameter| &parameter.name);
        names().position(|other| other == name).ok_or_else(|| {
            let what = format_args!("`{}` has no parameter", self.function.linked().name);
            Error::not_found(what, name, names().map(|name| name.as_str()))
        })
    }

    /// Sets an argument by name, whatever its case.
    #[inline(always)]
    pub fn set(&mut self, name: &str, value: impl IntoValue) -> Result<&mut Self> {
        self.set_at(self.index_of(name)?, value)
    }

    /// Sets an argument by position, from 0.
    #[inline(always)]
    pub fn set_at(&mut self, index: usize, value: impl IntoValue) -> Result<&mut Self> {
        value.set_argument(Setting { params: self, index })?;
        Ok(self)
    }

    fn value_in(&self, packed: &Packed, position: Position, ty: &Type) -> Value {
        let value = read_value(&self.function.image.registry, ty, &mut packed.unpacker(position));
        value.expect("reading the host's own memory meets no limit")
    }

    pub(crate) fn value_at(&self, index: usize) -> Value {
        self.value_in(&self.buffer, self.parameters[index].position, &self.fields()[index].ty)
    }

    /// A parameter's value: after a call, what a `ref` or an `out` was left as.
    pub fn value(&self, name: &str) -> Result<Value> {
        self.index_of(name).map(|index| self.value_at(index))
    }

    /// [`value`](Self::value), as a Rust type.
    #[inline]
    pub fn get<T: HostType>(&self, name: &str) -> Result<T> {
        let index = self.index_of(name)?;
        let parameter = &self.parameters[index];
        let value = if T::fits(&parameter.shape) {
            T::from_script(&mut self.buffer.unpacker(parameter.position))
        } else {
            self.value_at(index).to()
        };
        value.map_err(|error| about_argument(error, name))
    }

    /// The last call's result; `None` if the function gives none.
    pub fn result(&self) -> Option<Value> {
        let ty = self.function.linked().definition.result.as_ref()?;
        Some(self.value_in(&self.result, Position::default(), ty))
    }

    #[cold]
    pub(super) fn convert_result<T: HostType>(&self) -> Result<T> {
        let name = &self.function.linked().name;
        let result = self
            .result()
            .ok_or_else(|| error!(ErrorKind::WrongType, "`{name}` gives no result"))?;
        result.to().map_err(|error| error.about(format_args!("the result of `{name}`")))
    }

    /// The same values for what stands for the function after a reload, whose structs may have
    /// other fields.
    pub(super) fn moved_to(&self, successor: &UFunction) -> Result<Self> {
        let mut moved = successor.params();
        for (index, parameter) in self.parameters.iter().enumerate() {
            if parameter.is_out {
                // What the last call gave is kept where it still fits, and is no obstacle otherwise.
                _ = moved.set_at(index, self.value_at(index));
            } else if !parameter.is_missing {
                moved.set_at(index, self.value_at(index))?;
            }
        }
        let registry = &successor.image.registry;
        if let Some((ty, result)) = successor.linked().definition.result.as_ref().zip(self.result())
            && registry.check_value(&result, ty).is_ok()
        {
            write_value(registry, ty, &result, &mut moved.result.packer(Position::default()))?;
        }
        Ok(moved)
    }
}

impl std::fmt::Debug for Params {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut text = formatter.debug_struct(&self.function.linked().definition.info.name);
        for (index, parameter) in self.parameters.iter().enumerate() {
            text.field(&parameter.name, &self.value_at(index));
        }
        text.field("result", &self.result()).finish()
    }
}
