//! Properties that natives give a value, such as `Target.Health` of an entity's handle.
//!
//! Reading one is a call of its getter. That call also counts as a place, which is changed through the setter.

use bpvm_model::bytecode::Dispatch;
use bpvm_model::registry::{FunctionFlags, Member, Registry};
use bpvm_model::types::FunctionId;

use super::Checker;
use super::lowering::in_order;
use crate::diagnostic::{Checked, mistake};
use crate::ir::{self, Kind};
use crate::source::Span;

/// The getter that an expression calls, and the value whose property that is.
pub(crate) fn value_property<'e>(
    registry: &Registry,
    expression: &'e ir::Expression,
) -> Option<(FunctionId, &'e ir::Expression)> {
    let Kind::Call(getter, _, arguments) = &expression.kind else { return None };
    let owner =
        arguments.first().filter(|_| registry[*getter].flags.contains(FunctionFlags::GETTER))?;
    Some((*getter, &owner.value))
}

impl Checker<'_> {
    pub(super) fn read_value_property(
        &mut self,
        getter: FunctionId,
        owner: ir::Expression,
        span: Span,
    ) -> Checked<ir::Expression> {
        if self.scope.is_constant() {
            return self.not_constant(span);
        }
        self.check_usable(Member::Function(getter), span)?;
        let owner_span = owner.span;
        let owner =
            self.convert(owner, &self.registry[getter].parameters[0].ty.clone(), owner_span)?;
        let changes = owner.changes;
        let call = Kind::Call(getter, Dispatch::Direct, in_order([owner]));
        Ok(ir::Expression {
            changes,
            ..ir::Expression::call(call, self.registry[getter].result.clone(), span)
        })
    }

    pub(super) fn check_value_property_changeable(
        &mut self,
        getter: FunctionId,
        owner: &ir::Expression,
        span: Span,
    ) -> Checked<()> {
        let name = self.registry[getter].info.name.clone();
        let Some(setter) = self.registry.setter_of(getter) else {
            return self
                .fail(mistake!(span, "`{name}` is read-only").hint("it is computed by the game"));
        };
        self.check_permitted(Member::Function(setter), span)?;
        if !self.registry[setter].flags.contains(FunctionFlags::PURE) {
            self.impure(span, |_| format!("change `{name}`"))?;
        }
        // A setter that does not change its value works on what that is a handle for.
        if self.registry[setter].parameters[0].is_written_back() {
            self.check_changeable(owner, span)
        } else {
            Ok(())
        }
    }
}
