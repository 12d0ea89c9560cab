//! Calling a delegate that the host holds, with values whose types are known only at run time.
//!
//! The delegate may be from before a reload, so its function is looked up again and its parameters
//! are compared.

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::value::{DelegateValue, Value};

use crate::exec::host::FFrame;
use crate::exec::runtime::Runtime;

impl Runtime {
    /// Calls a delegate. As in script, arguments that its function has no use for are ignored.
    pub fn call_delegate(
        &mut self,
        delegate: &DelegateValue,
        arguments: &[Value],
    ) -> Result<Option<Value>> {
        let image = self.machine.linked_image();
        let function = image.function_link(image.registry.function_of_delegate(delegate)?);
        let (object, fixed) = delegate.bound.split_at(function.is_method().into());
        let target = object.first().map(Value::to).transpose()?;
        let is_older = delegate.edition != image.registry.edition;
        if is_older && function.definition.delegate_type(fixed.len()).is_none() {
            return Err(error!(
                ErrorKind::StaleHandle,
                "a reload has changed the parameters of `{}`", function.name
            ));
        }
        if function.is_latent() {
            return Err(error!(
                ErrorKind::WrongType,
                "`{}` is latent, so only a script can call a delegate to it", function.name
            ));
        }
        let needed = function.parameter_slots.len() - fixed.len();
        let given = arguments.len();
        if given < needed {
            return Err(error!(
                ErrorKind::WrongCount,
                "the delegate takes {needed} arguments, not {given}"
            ));
        }
        let mut resolved = self.machine.resolve_target(function, target)?;
        // A delegate has its override already, unless a reload has brought another.
        if !is_older {
            resolved.callee = function;
        }
        let fill = |(): &mut (), frame: &mut FFrame<'_>| {
            let mut values = fixed.iter().chain(&arguments[..needed]).enumerate();
            values.try_for_each(|(index, value)| frame.write_value(index, value))
        };
        self.machine.call(resolved, (), fill, |(), frame| frame.result_value())
    }
}
