//! Warns of a change to a local copy that nothing reads afterwards.
//!
//! Structs and containers are values, so `var Copy = Log["a"]; Copy.Kills += 1;` leaves `Log` as it
//! was. Whoever comes from a language with references expects otherwise, and gets no fault.

use bpvm_model::bytecode::ContainerOperation;
use bpvm_model::registry::FunctionFlags;
use bpvm_model::registry::Registry;
use bpvm_model::types::Type;

use super::Checker;
use super::scope::Scope;
use crate::diagnostic::mistake;
use crate::ir::{self, Kind, LocalId};
use crate::syntax::tree::{Expression, ExpressionId, Passing};

/// What is known of the uses of a local. Times are counts of the reads so far in the function.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    /// Whether it began as a copy of a struct or a container that is kept elsewhere.
    is_copy: bool,
    /// How many loops are around its declaration.
    loops: usize,
    last_read: usize,
    /// A `defer` block reads it after every statement that follows.
    is_read_at_exit: bool,
    /// A part of it has been changed, and a read at this time or later can see that.
    changed: Option<usize>,
}

fn is_kept_elsewhere(registry: &Registry, value: &ir::Expression) -> bool {
    let is_stored = match &value.kind {
        Kind::Container(ContainerOperation::Get | ContainerOperation::Last, container, _) => {
            matches!(container.root().kind, Kind::Local(_) | Kind::Property(..))
        }
        _ => {
            matches!(value.root().kind, Kind::Local(_) | Kind::Property(..))
                || super::value_property(registry, value.root()).is_some()
        }
    };
    is_stored && matches!(value.ty, Type::Struct(_) | Type::Array(_) | Type::Map(_) | Type::Set(_))
}

impl Scope<'_> {
    pub fn note_read(&mut self, local: LocalId) {
        self.read_count += 1;
        let variable = &mut self.variables[local.0];
        variable.is_read = true;
        variable.uses.last_read = self.read_count;
        variable.uses.is_read_at_exit |= self.is_deferred;
    }

    pub fn note_initial_value(
        &mut self,
        registry: &Registry,
        local: LocalId,
        value: &ir::Expression,
    ) {
        let uses = &mut self.variables[local.0].uses;
        uses.is_copy = is_kept_elsewhere(registry, value);
        uses.loops = self.loop_starts.len();
    }

    /// Comes after a statement that changes a part of the local. `before` is what was known of the
    /// local before that statement.
    fn note_change(&mut self, local: LocalId, before: Uses, is_read_too: bool) {
        let uses = &mut self.variables[local.0].uses;
        if !is_read_too {
            *uses = before;
        }
        // In a loop, the next pass sees the change.
        let loop_start = self.loop_starts.get(uses.loops).copied();
        uses.changed = Some(loop_start.unwrap_or(self.read_count) + 1);
    }
}

impl Checker<'_> {
    /// The local that a path such as `Copy.Items[0].Count` begins at.
    fn local_at_start(&self, mut path: ExpressionId) -> Option<LocalId> {
        loop {
            match self.tree[path].kind {
                Expression::Member(base, _) | Expression::Index(base, _) => path = base,
                Expression::Name(name) => return self.scope.local(name),
                _ => return None,
            }
        }
    }

    /// Checks a statement that may change a part of the local at the start of `path`.
    pub(super) fn watching_for_change<E>(
        &mut self,
        path: ExpressionId,
        check: impl FnOnce(&mut Self) -> Result<ir::Statement, E>,
    ) -> Result<ir::Statement, E> {
        let Some(local) = self.local_at_start(path) else { return check(self) };
        let before = self.scope.variables[local.0].uses;
        // The path's start is the first thing that is checked.
        let own_read = self.scope.read_count + 1;
        let statement = check(self)?;
        let changed = match &statement {
            ir::Statement::Assign { target, .. }
            | ir::Statement::Update { target, .. }
            | ir::Statement::Append { target, .. } => {
                Some(target).filter(|it| !matches!(it.kind, Kind::Local(_)))
            }
            ir::Statement::Evaluate(call) => match &call.kind {
                Kind::Container(operation, target, _) if operation.mutates() => Some(&**target),
                Kind::Call(function, _, arguments)
                    if self.registry[*function].home.is_some() && !call.has_value =>
                {
                    arguments
                        .first()
                        .filter(|it| {
                            it.passing == Passing::Ref
                                && self.registry[*function].flags.contains(FunctionFlags::EXTENSION)
                        })
                        .map(|it| &it.value)
                }
                _ => None,
            },
            _ => None,
        };
        if changed.is_some_and(|place| matches!(place.root().kind, Kind::Local(_))) {
            let is_read_too = self.scope.variables[local.0].uses.last_read > own_read;
            self.scope.note_change(local, before, is_read_too);
        }
        Ok(statement)
    }

    /// Comes at the end of a function.
    pub(super) fn warn_of_lost_changes(&mut self) {
        for variable in &self.scope.variables {
            let name = variable.name;
            let uses = variable.uses;
            let is_lost = uses.changed.is_some_and(|time| uses.last_read < time);
            if is_lost && uses.is_copy && !uses.is_read_at_exit && !name.text.starts_with('_') {
                self.diagnostics.warn(
                    mistake!(
                        name.span,
                        "`{}` is a copy, and a change to it is never read",
                        name.text
                    )
                    .hint("change the original in place, or assign the copy back to it"),
                );
            }
        }
    }
}
