//! What is in scope, and checking a function's body in it.
//!
//! A local cannot hide another, so one table of visible names is enough, and leaving a block only
//! removes names from it.

use bpvm_model::registry::{FunctionFlags, Member};
use bpvm_model::types::{ClassId, FunctionId, Type};
use foldhash::HashMap;

use super::Checker;
use super::lost_changes::Uses;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, LocalId};
use crate::source::Span;
use crate::syntax::tree::{BlockId, Function, Identifier, Passing};

pub(super) enum Context<'a> {
    /// An initial value, a default or a `const`.
    Constant,
    Function {
        name: &'a str,
        is_pure: bool,
        may_wait: bool,
        result: Checked<Option<Type>>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binding {
    Var,
    Let,
    Parameter,
    /// A `ref` or `out` parameter.
    WrittenBack,
    LoopVariable,
}

pub(super) struct Variable<'a> {
    pub name: Identifier<'a>,
    /// `Err` after a mistake in its declaration.
    pub ty: Checked<Type>,
    pub binding: Binding,
    pub is_read: bool,
    pub uses: Uses,
}

/// Counts of what may change things, so that an expression's share is a difference.
#[derive(Clone, Copy, Default)]
pub(super) struct ChangeCounts {
    pub locals: usize,
    pub objects: usize,
}

pub(super) struct Scope<'a> {
    pub class: Option<ClassId>,
    pub context: Context<'a>,
    /// Every local so far, by id. In a method the first is `self`.
    pub variables: Vec<Variable<'a>>,
    visible: HashMap<&'a str, LocalId>,
    /// The names in `visible`, in the order of their declarations.
    names: Vec<&'a str>,
    /// For each loop around here, whether a `break` leaves it. A `defer` starts with none.
    pub loops: Vec<bool>,
    /// How often a local has been read so far, and what that was as each loop around here began.
    pub read_count: usize,
    pub loop_starts: Vec<usize>,
    pub is_deferred: bool,
    /// Whether this is between a `select`'s `case` and its block.
    pub is_starting_arm: bool,
    /// The name of the call that the innermost `await` or `start` is for.
    pub awaited_callee: Option<Span>,
    /// Whether the body has waited so far.
    pub waits: bool,
    pub changes: ChangeCounts,
}

impl<'a> Scope<'a> {
    pub const SELF: LocalId = LocalId(0);

    pub fn new(class: Option<ClassId>, context: Context<'a>) -> Self {
        Self {
            class,
            context,
            variables: Vec::new(),
            visible: HashMap::default(),
            names: Vec::new(),
            loops: Vec::new(),
            read_count: 0,
            loop_starts: Vec::new(),
            is_deferred: false,
            is_starting_arm: false,
            awaited_callee: None,
            waits: false,
            changes: ChangeCounts::default(),
        }
    }

    pub fn local(&self, name: &str) -> Option<LocalId> {
        self.visible.get(name).copied()
    }

    pub fn local_names(&self) -> impl Iterator<Item = &'a str> + use<'_, 'a> {
        self.names.iter().copied()
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.context, Context::Constant)
    }
}

impl<'a> Checker<'a> {
    pub(super) fn declare_local(
        &mut self,
        name: Identifier<'a>,
        ty: Checked<Type>,
        binding: Binding,
    ) -> LocalId {
        let id = LocalId(self.scope.variables.len());
        let other = self.scope.local(name.text);
        self.scope.variables.push(Variable {
            name,
            ty,
            binding,
            is_read: other.is_some(),
            uses: Uses::default(),
        });
        self.note_local(id);
        if let Some(other) = other {
            // Nobody can say which of the two a use means, so neither is called unused.
            self.scope.variables[other.0].is_read = true;
            self.report(
                mistake!(name.span, "there is a local named `{}` already", name.text)
                    .hint("a local cannot hide another: rename one"),
            );
        } else {
            self.scope.visible.insert(name.text, id);
            self.scope.names.push(name.text);
        }
        id
    }

    /// Forgets, afterwards, the locals that `check` declares.
    pub(super) fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.names.len();
        let outcome = bpvm_model::with_stack(|| check(self));
        for name in self.scope.names.drain(outer..) {
            self.scope.visible.remove(name);
        }
        outcome
    }

    /// Notes something that a pure function may not do; `what` completes "it cannot…".
    pub(super) fn impure(&mut self, span: Span, what: impl FnOnce(&Self) -> String) -> Checked<()> {
        self.scope.changes.objects += 1;
        match self.scope.context {
            Context::Constant => self.not_constant(span),
            Context::Function { name, is_pure: true, .. } => self.fail(
                mistake!(span, "`{name}` is pure, so it cannot {}", what(self))
                    .hint("a pure function changes only its locals"),
            ),
            Context::Function { .. } => Ok(()),
        }
    }

    pub(super) fn function_body(
        &mut self,
        id: FunctionId,
        name: Identifier<'a>,
        function: &Function<'a>,
        block: BlockId,
    ) -> Checked<ir::Body> {
        let definition = self.registry[id].clone();
        let soundness = self.check_sound(Member::Function(id));
        let is_pure = definition.flags.contains(FunctionFlags::PURE);
        let context = Context::Function {
            name: name.text,
            is_pure,
            may_wait: definition.flags.intersects(FunctionFlags::EVENT | FunctionFlags::LATENT),
            result: soundness.map(|()| definition.result),
        };
        self.within(Scope::new(definition.owner, context), |checker| {
            if let Some(class) = definition.owner {
                checker.declare_local(
                    Identifier { text: "self", ..name },
                    Ok(Type::Object(class)),
                    Binding::Parameter,
                );
            }
            for (index, parameter) in function.parameters.iter().enumerate() {
                let binding = if parameter.passing == Passing::Value {
                    Binding::Parameter
                } else {
                    Binding::WrittenBack
                };
                if checker.scope.local(parameter.name.text).is_none() {
                    checker.declare_local(
                        parameter.name,
                        soundness.map(|()| definition.parameters[index].ty.clone()),
                        binding,
                    );
                }
            }
            checker.body(name, block)
        })
    }

    /// Checks a body whose inputs have been declared.
    pub(super) fn body(&mut self, name: Identifier<'a>, block: BlockId) -> Checked<ir::Body> {
        let input_count = self.scope.variables.len();
        let span = self.tree[block].span;
        let end = Span::new(span.end - 1, span.end);
        let (statements, can_end) = self.block(block);
        let Context::Function { result, .. } = &self.scope.context else { return Err(Reported) };
        let result = result.clone()?;
        if let Some(ty) = result.as_ref().filter(|_| can_end) {
            let mistake = mistake!(
                name.span,
                "`{}` can reach its end without giving its `{}`",
                name.text,
                self.show(ty)
            );
            return self.fail(mistake.hint("every path must `return` a value"));
        }
        let statements = statements?;
        self.warn_of_lost_changes();
        let mut locals = Vec::new();
        for Variable { name, ty, binding, is_read, .. } in std::mem::take(&mut self.scope.variables)
        {
            if !is_read
                && matches!(binding, Binding::Var | Binding::Let)
                && !name.text.starts_with('_')
            {
                let hint = format!("remove it, or name it `_{}`", name.text);
                self.diagnostics
                    .warn(mistake!(name.span, "`{}` is never read", name.text).hint(hint));
            }
            locals.push(ir::Local {
                name: name.text.into(),
                ty: ty?,
                is_fixed: !matches!(binding, Binding::Var | Binding::WrittenBack),
            });
        }
        Ok(ir::Body {
            locals,
            input_count,
            result,
            statements,
            waits: self.scope.waits,
            name: name.span,
            end,
        })
    }
}
