//! Calling a delegate that the host holds.

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::value::{DelegateValue, Value};

use super::calls::Resolved;
use super::runtime::Runtime;
use crate::exec::{Arguments, FFrame, Outcome, Receiver, rarely};
use crate::image::{Function, Linked};

impl Runtime {
    /// Calls a delegate. As in script, arguments that its function has no use for are ignored.
    pub fn call_delegate(
        &mut self,
        delegate: &DelegateValue,
        arguments: &[Value],
    ) -> Result<Option<Value>> {
        let image = self.machine.image();
        let function = image.function(image.registry.function_of_delegate(delegate)?);
        let (object, fixed) = delegate.bound.split_at(function.is_method().into());
        let target = object.first().map(Value::to).transpose()?;
        let is_older = delegate.edition != image.registry.edition;
        if is_older && function.definition.delegate_type(fixed.len()).is_none() {
            return Err(error!(
                ErrorKind::StaleHandle,
                "a reload has changed the parameters of `{}`", function.name
            ));
        }
        let (needed, given) = (function.parameter_slots.len() - fixed.len(), arguments.len());
        if given < needed {
            return Err(error!(
                ErrorKind::WrongCount,
                "the delegate takes {needed} arguments, not {given}"
            ));
        }
        let mut resolved = self.machine.resolve_target(function, target)?;
        // A delegate has its override already, unless a reload has brought another.
        if !is_older {
            resolved.callee = Linked::to(function);
        }
        let fill = |(): &mut (), frame: &mut FFrame<'_>| {
            let mut values = fixed.iter().chain(&arguments[..needed]).enumerate();
            values.try_for_each(|(index, value)| frame.write_value(index, value))
        };
        self.machine.call(resolved, (), fill, |(), frame| frame.result_value())
    }

    #[inline(always)]
    pub(crate) fn call_typed_delegate<A: Arguments, R: Outcome>(
        &mut self,
        delegate: &DelegateValue,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        match self.resolve_plain_delegate::<A, R>(delegate) {
            // SAFETY: the function's parameters and result have been compared with these types.
            Some(resolved) => unsafe { self.machine.call_typed::<A, R>(resolved, arguments) },
            None => rarely(arguments, |it| self.call_unusual_delegate::<A, R>(delegate, it)),
        }
    }

    /// Resolves a delegate of this edition that has nothing bound but its object, if its function
    /// takes and gives just these types.
    #[inline(always)]
    fn resolve_plain_delegate<A: Arguments, R: Outcome>(
        &self,
        delegate: &DelegateValue,
    ) -> Option<Resolved> {
        let image = self.machine.image();
        let registry = &image.registry;
        if delegate.vm != registry.vm || delegate.edition != registry.edition {
            return None;
        }
        let function: &Function = image.functions.get(delegate.function.index())?;
        let plan = function.plan(registry);
        if !function.written.is_empty()
            || !A::fit(&plan.parameters)
            || !R::fits_result(plan.result.as_ref())
        {
            return None;
        }
        let object = match (&delegate.bound[..], function.definition.owner) {
            ([Value::Object(handle)], Some(owner)) => {
                Receiver::Object(self.machine.find_receiver(*handle, owner)?)
            }
            ([], None) => Receiver::Global,
            _ => return None,
        };
        Some(Resolved { callee: Linked::to(function), object })
    }

    #[inline(never)]
    fn call_unusual_delegate<A: Arguments, R: Outcome>(
        &mut self,
        delegate: &DelegateValue,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        R::from_result(self.call_delegate(delegate, &A::to_values(&arguments)?)?)
    }
}
