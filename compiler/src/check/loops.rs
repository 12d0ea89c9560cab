//! Checks `while`, `for`, `break` and `continue`.
//!
//! Each loop notes whether a `break` leaves it, since the code after `while true` can be reached
//! only then.

use bpvm_model::Value;
use bpvm_model::types::Type;

use super::Checker;
use super::scope::Binding;
use super::statements::Flowing;
use crate::diagnostic::{Checked, mistake};
use crate::ir;
use crate::source::Span;
use crate::syntax::tree::{BlockId, ForSource, Identifier, IfArm};

impl<'a> Checker<'a> {
    /// Gives the body, and whether a `break` leaves it. `first_read` is the count of reads before
    /// all that each pass repeats.
    fn loop_body(&mut self, body: BlockId, first_read: usize) -> Flowing<ir::Block> {
        self.scope.loops.push(false);
        self.scope.loop_starts.push(first_read);
        let (body, _) = self.block(body);
        self.scope.loop_starts.pop();
        (body, self.scope.loops.pop().unwrap_or_default())
    }

    pub(super) fn leave_pass(&mut self, span: Span, is_break: bool) -> Checked<()> {
        let word = if is_break { "break" } else { "continue" };
        match self.scope.loops.last_mut() {
            Some(is_left) => {
                *is_left |= is_break;
                Ok(())
            }
            None if self.scope.is_deferred => {
                self.fail(mistake!(span, "`{word}` cannot leave a `defer` block"))
            }
            None => self.fail(mistake!(span, "`{word}` is not inside a loop")),
        }
    }

    pub(super) fn while_loop(&mut self, arm: &IfArm<'a>) -> Flowing<ir::Statement> {
        let first_read = self.scope.read_count;
        let head = self.condition(arm);
        let is_endless = head
            .as_ref()
            .is_ok_and(|(_, condition)| condition.as_constant() == Some(&Value::Bool(true)));
        let (body, is_left) = self.loop_body(arm.body, first_read);
        let checked =
            head.and_then(|(binding, condition)| Ok(ir::Arm { binding, condition, body: body? }));
        (checked.map(ir::Statement::While), is_left || !is_endless)
    }

    pub(super) fn for_loop(
        &mut self,
        first_name: Identifier<'a>,
        second_name: Option<Identifier<'a>>,
        source: ForSource,
        body: BlockId,
    ) -> Checked<ir::Statement> {
        self.scoped(|checker| match source {
            ForSource::Range { first, end, includes_end } => {
                let first = checker.typed(first, &Type::Int);
                let end = checker.typed(end, &Type::Int);
                let counter =
                    checker.declare_local(first_name, Ok(Type::Int), Binding::LoopVariable);
                if let Some(name) = second_name {
                    let reported =
                        checker.fail(mistake!(name.span, "a range gives one value for each pass"));
                    checker.declare_local(name, reported, Binding::LoopVariable);
                }
                let (body, _) = checker.loop_body(body, checker.scope.read_count);
                Ok(ir::Statement::ForRange {
                    counter,
                    first: first?,
                    end: end?,
                    includes_end,
                    body: body?,
                })
            }
            ForSource::Container(container) => {
                let container = checker.value(container, None);
                let types = container
                    .as_ref()
                    .map_err(|it| *it)
                    .and_then(|it| checker.pass_types(it, second_name.is_some()));
                let position = second_name.map(|_| {
                    checker.declare_local(
                        first_name,
                        types.clone().map(|it| it.0),
                        Binding::LoopVariable,
                    )
                });
                let item = checker.declare_local(
                    second_name.unwrap_or(first_name),
                    types.clone().map(|it| it.1),
                    Binding::LoopVariable,
                );
                let (body, _) = checker.loop_body(body, checker.scope.read_count);
                Ok(ir::Statement::ForEach {
                    position,
                    item,
                    container: types.and(container)?,
                    body: body?,
                })
            }
        })
    }

    /// The types of the position and the item in each pass.
    fn pass_types(
        &mut self,
        container: &ir::Expression,
        has_two_names: bool,
    ) -> Checked<(Type, Type)> {
        let span = container.span;
        match &container.ty {
            Type::Array(element) | Type::Set(element) => Ok((Type::Int, Type::clone(element))),
            Type::Map(entry) if has_two_names => Ok((entry.0.clone(), entry.1.clone())),
            Type::Map(_) => self.fail(
                mistake!(span, "a map gives a key and a value")
                    .hint("write `for Key, Value in …`, or add `.Keys()`"),
            ),
            Type::String => {
                self.fail(mistake!(span, "`for` cannot walk a `string`").hint("add `.Chars()`"))
            }
            Type::Int => self.fail(
                mistake!(span, "`for` cannot walk an `int`")
                    .hint("to count up to it, write `0..` before it"),
            ),
            other => self.fail(mistake!(span, "`for` cannot walk `{}`", self.show(other))),
        }
    }
}
